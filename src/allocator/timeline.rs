//! An allocator's tracks in a trace. Only waits are drawn, so a first attempt pays nothing.

use super::Backend;
use super::shell::{Shared, State};
use super::wait::now;
use super::waiters::Ticket;
use crate::observe::trace::{self, Name, Track};

/// Waits are drawn for so many waiters at once. The graphs count all.
const LANES: usize = 64;

const WAIT: &Name = &Name("wait for memory", "bytes");
const BYTES: &Name = &Name("bytes", "bytes");

pub(super) struct Tracks {
    lanes: [Track; LANES],
    waiting: Track,
    in_use: Track,
}

impl Default for Tracks {
    fn default() -> Self {
        let lanes = std::array::from_fn(|_| Track::default());
        Self { lanes, waiting: Track::default(), in_use: Track::default() }
    }
}

impl<B: Backend> Shared<B> {
    /// A waiter has joined, asking for `size`; or without a size, has left.
    #[cold]
    pub fn trace_wait(&self, state: &State, ticket: Ticket, size: Option<u64>) {
        let Some(mut recorder) = trace::recorder() else { return };
        let (tracks, listing, time) = (&state.tracks, &self.listing, now());
        if let Some(lane) = tracks.lanes.get(ticket.slot) {
            let lane = recorder.track(lane, listing, format_args!("waiter {}", ticket.slot));
            match size {
                Some(size) => recorder.begin(lane, time, WAIT, size),
                None => recorder.end(lane, time, WAIT),
            }
        }
        for (track, name, bytes) in [
            (&tracks.waiting, "bytes waited for", state.line.waiters().bytes()),
            (&tracks.in_use, "bytes in use", self.ledger.in_use()),
        ] {
            let track = recorder.track(track, listing, format_args!("{name}"));
            recorder.count(track, time, BYTES, bytes);
        }
    }
}

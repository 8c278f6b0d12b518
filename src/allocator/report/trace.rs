//! An allocator's tracks in a trace. Only waits are drawn, so a first attempt pays nothing.

use crate::allocator::wait::now;
use crate::common::arena::Slot;
use crate::observe::Listing;
use crate::observe::trace::{self, Name, Track};
use crate::sync::check_heap;

/// Waits are drawn for this many waiters at once. The graphs count all of them.
const WAITERS_DRAWN: usize = 64;

const WAIT: &Name = &Name("wait for memory", "bytes");
const BYTES: &Name = &Name("bytes", "bytes");
const GRAPHS: [&str; 2] = ["bytes waited for", "bytes in use"];

pub struct Tracks {
    waiters: [Track; WAITERS_DRAWN],
    graphs: [Track; 2],
}

impl Default for Tracks {
    fn default() -> Self {
        Self { waiters: std::array::from_fn(|_| Track::default()), graphs: Default::default() }
    }
}

impl Tracks {
    /// A waiter has joined, asking for `size`. Without a size, it has left. `levels` are the bytes
    /// waited for and the bytes in use.
    pub fn record(&self, listing: &Listing, slot: Slot, size: Option<u64>, levels: [u64; 2]) {
        // A track's first event needs the heap, which may be what has run out.
        let Some(mut recorder) = trace::recorder().filter(|_| check_heap().is_ok()) else { return };
        let time = now();
        if let Some(track) = self.waiters.get(slot as usize) {
            let track = recorder.track(track, listing, format_args!("waiter {slot}"));
            match size {
                Some(size) => recorder.begin(track, time, WAIT, size),
                None => recorder.end(track, time, WAIT),
            }
        }
        for ((track, name), bytes) in self.graphs.iter().zip(GRAPHS).zip(levels) {
            let track = recorder.track(track, listing, format_args!("{name}"));
            recorder.count(track, time, BYTES, bytes);
        }
    }
}

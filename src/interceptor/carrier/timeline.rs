//! A carrier in a trace: a track for each interceptor and for posts, and an arrow for each message.

use super::core::Core;
use crate::interceptor::{Host, Kind, Message};
use crate::observe::trace::{self, Name, Recorder, TrackId};
use crate::sync::Instant;
use crate::sync::atomic::Ordering::Relaxed;

/// A call of the host, as a trace shows it.
pub(in crate::interceptor) struct Call {
    name: &'static Name,
    micro_batch: i64,
    arrow: Option<u32>,
}

impl Call {
    #[cold]
    pub fn handle<B: Default>(message: &Message<B>) -> Self {
        let name = match message.kind {
            Kind::START => &Name("start", ""),
            Kind::READY => &Name("ready", "micro_batch"),
            Kind::USELESS => &Name("useless", "micro_batch"),
            Kind::RESUME => &Name("resume", ""),
            _ => &Name("handle", "micro_batch"),
        };
        Self { name, micro_batch: message.micro_batch, arrow: message.arrow() }
    }

    pub fn fire(micro_batch: i64) -> Self {
        Self { name: &Name("fire", "micro_batch"), micro_batch, arrow: None }
    }
}

impl<H: Host> Core<H> {
    fn track_of(&self, recorder: &mut Recorder, index: usize) -> TrackId {
        let (track, route) = (&self.mailboxes[index].meter.track, &self.plan.routes[index]);
        recorder.track(track, &self.listing, format_args!("{route}"))
    }

    /// Starts an arrow at an interceptor, or else outside.
    pub(super) fn trace_departure(&self, sender: Option<usize>, message: &mut Message<H::Body>) {
        let Some(mut recorder) = trace::recorder() else { return };
        let (track, name) = match sender {
            Some(index) => (self.track_of(&mut recorder, index), &Name("send", "")),
            None => {
                let track = recorder.track(&self.busy.posts, &self.listing, format_args!("posts"));
                (track, &Name("post", ""))
            }
        };
        // Relaxed: the numbers need only differ.
        message.set_arrow(self.busy.arrows.fetch_add(1, Relaxed).wrapping_add(1));
        if let Some(arrow) = message.arrow() {
            recorder.depart(track, Instant::now(), name, arrow.into());
        }
    }

    pub(super) fn trace_begin(&self, index: usize, now: Instant, call: &Call) {
        let Some(mut recorder) = trace::recorder() else { return };
        let track = self.track_of(&mut recorder, index);
        recorder.begin(track, now, call.name, call.micro_batch as u64);
        if let Some(arrow) = call.arrow {
            recorder.arrive(track, now, arrow.into());
        }
    }

    pub(super) fn trace_end(&self, index: usize, now: Instant, call: &Call) {
        let Some(mut recorder) = trace::recorder() else { return };
        let track = self.track_of(&mut recorder, index);
        recorder.end(track, now, call.name);
    }
}

//! A carrier in a trace. Each interceptor has a track, and so have the host's posts. Each message
//! within the rank is an arrow from its send to its handling.

use super::shared::Shared;
use crate::interceptor::host::Host;
use crate::interceptor::message::{Kind, Message};
use crate::observe::trace::{self, Name, Recorder, TrackId};
use crate::sync::Instant;
use crate::sync::atomic::Ordering::Relaxed;

/// A call of the host, as a trace shows it.
#[derive(Clone, Copy)]
pub struct Call {
    name: &'static Name,
    pub micro_batch: i64,
    arrow: Option<u32>,
}

impl Call {
    pub fn handle<B: Default>(message: &Message<B>) -> Self {
        let name = match message.kind {
            Kind::START => &Name("start", ""),
            Kind::READY => &Name("ready", "micro_batch"),
            Kind::USELESS => &Name("useless", "micro_batch"),
            _ => &Name("handle", "micro_batch"),
        };
        Self { name, micro_batch: message.micro_batch, arrow: message.arrow() }
    }

    pub fn fire(micro_batch: i64) -> Self {
        Self { name: &Name("fire", "micro_batch"), micro_batch, arrow: None }
    }
}

impl<H: Host> Shared<H> {
    fn track_of(&self, recorder: &mut Recorder, index: usize) -> TrackId {
        let (track, route) = (&self.counters[index].track, &self.plan.routes[index]);
        recorder.track(track, &self.listing, format_args!("{route}"))
    }

    /// Starts a message's arrow at the interceptor that sends it, or else at the host's posts.
    #[cold]
    pub fn trace_departure(&self, sender: Option<usize>, message: &mut Message<H::Body>) {
        let Some(mut recorder) = trace::recorder() else { return };
        let (track, name) = match sender {
            Some(index) => (self.track_of(&mut recorder, index), &Name("send", "")),
            None => {
                let track = recorder.track(&self.posts_track, &self.listing, format_args!("posts"));
                (track, &Name("post", ""))
            }
        };
        // Relaxed: the numbers need only differ.
        message.set_arrow(self.arrows.fetch_add(1, Relaxed).wrapping_add(1));
        if let Some(arrow) = message.arrow() {
            recorder.depart(track, Instant::now(), name, arrow.into());
        }
    }

    /// Shows that a stage has taken a message, which calls no host code.
    pub fn trace_receipt(&self, index: usize, message: &Message<H::Body>) {
        if trace::is_on() {
            self.trace_begin(index, Instant::now(), Call::handle(message));
            self.trace_end(index, Instant::now(), Call::handle(message));
        }
    }

    #[cold]
    pub fn trace_begin(&self, index: usize, now: Instant, call: Call) {
        let Some(mut recorder) = trace::recorder() else { return };
        let track = self.track_of(&mut recorder, index);
        recorder.begin(track, now, call.name, call.micro_batch as u64);
        if let Some(arrow) = call.arrow {
            recorder.arrive(track, now, arrow.into());
        }
    }

    #[cold]
    pub fn trace_end(&self, index: usize, now: Instant, call: Call) {
        let Some(mut recorder) = trace::recorder() else { return };
        let track = self.track_of(&mut recorder, index);
        recorder.end(track, now, call.name);
    }
}

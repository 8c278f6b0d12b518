//! The scheduler's events on the timeline, and its log line about dropped payloads.

use super::Shown;
use crate::error::Status;
use crate::observe::log::{self, Level};
use crate::observe::trace::{self, Name, Recorder, TrackId};
use crate::scheduler::Instance;
use crate::scheduler::group::Seat;
use crate::scheduler::model::{self, State};
use crate::scheduler::options::Ticket;
use crate::scheduler::policy::Taken;
use crate::sync::Instant;

const ENQUEUE: &Name = &Name("enqueue", "");
const DROP: &Name = &Name("drop", "payloads");
const BATCH: &Name = &Name("batch", "payloads");
const USED: &Name = &Name("used", "units");

impl model::Shared {
    pub(in crate::scheduler) fn trace_enqueue(&self, state: &mut State, ticket: Ticket) {
        let Some(mut recorder) = trace::recorder() else { return };
        let now = state.time_event();
        let track = self.queue_track(&mut recorder);
        recorder.depart(track, now, ENQUEUE, ticket);
    }

    pub(in crate::scheduler) fn observe_drops(&self, outcomes: &[(usize, Option<Status>)]) {
        let count = outcomes.iter().filter(|it| it.1.is_some()).count();
        if let Some(mut recorder) = trace::recorder().filter(|_| count > 0) {
            let track = self.queue_track(&mut recorder);
            recorder.mark(track, Instant::now(), DROP, count as u64);
        }
        if let outgrown @ 1.. = outcomes.iter().filter(|it| it.1 == Some(Status::TooLarge)).count()
        {
            let listing = &self.listing;
            log::write(
                Level::Warning,
                listing,
                format_args!("dropped {outgrown} that no pool can hold any more"),
            );
        }
    }

    fn queue_track(&self, recorder: &mut Recorder) -> TrackId {
        recorder.track(&self.queue_track, &self.listing, format_args!("queue"))
    }
}

impl Instance {
    pub(in crate::scheduler) fn trace_start(
        &self,
        state: &mut State,
        seat: Option<&mut Seat<'_>>,
        taken: &Taken,
    ) {
        let Some(mut recorder) = trace::recorder() else { return };
        let now = state.time_event();
        let track = self.track(&mut recorder);
        recorder.begin(track, now, BATCH, taken.data.len() as u64);
        for index in 0..taken.data.len() {
            recorder.arrive(track, now, state.policy.ticket(taken, index));
        }
        if let Some(seat) = seat {
            self.trace_pools(&mut recorder, state, seat, now);
        }
    }

    pub(in crate::scheduler) fn trace_end(&self, state: &mut State, seat: Option<&mut Seat<'_>>) {
        let Some(mut recorder) = trace::recorder() else { return };
        let now = state.time_event();
        let track = self.track(&mut recorder);
        recorder.end(track, now, BATCH);
        if let Some(seat) = seat {
            self.trace_pools(&mut recorder, state, seat, now);
        }
    }

    fn track(&self, recorder: &mut Recorder) -> TrackId {
        recorder.known(&self.0.port.track).unwrap_or_else(|| self.new_track(recorder))
    }

    #[cold]
    fn new_track(&self, recorder: &mut Recorder) -> TrackId {
        let port = &self.0.port;
        recorder.track(&port.track, &self.0.model.0.listing, format_args!("{}", port.name()))
    }

    fn trace_pools(
        &self,
        recorder: &mut Recorder,
        state: &State,
        seat: &mut Seat<'_>,
        now: Instant,
    ) {
        let Some(claim) = state.policy.claim(self.0.id) else { return };
        let scheduler = &self.0.model.0.scheduler.listing;
        for (pool, _) in seat.arbiter().amounts(claim).1 {
            let track =
                recorder.track(&pool.track, scheduler, format_args!("{}", Shown(&pool.name)));
            recorder.count(track, now, USED, pool.used);
        }
    }
}

//! The scheduler's events on the timeline, and its log line about dropped payloads.

use crate::error::Status;
use crate::observe::log::{self, Level};
use crate::observe::trace::{self, Name, Recorder, TrackId};
use crate::scheduler::options::Ticket;
use crate::scheduler::policy::{ArbiterAccess, Contents};
use crate::scheduler::state::{InstanceCore, ModelCore, ModelState};
use crate::scheduler::waker::Waker;
use crate::sync::{Arc, Instant};

const ENQUEUE: &Name = &Name("enqueue", "");
const DROP: &Name = &Name("drop", "payloads");
const BATCH: &Name = &Name("batch", "payloads");
const USED: &Name = &Name("used", "units");

pub fn trace_enqueue(model: &ModelCore, state: &ModelState, ticket: Ticket) {
    if let Some(mut recorder) = trace::recorder() {
        let track = queue_track(model, &mut recorder);
        recorder.depart(track, state.policy.queue.now(), ENQUEUE, ticket);
    }
}

pub fn trace_start(
    instance: &InstanceCore,
    state: &ModelState,
    access: &mut impl ArbiterAccess<Arc<Waker>>,
    batch: &Contents,
) {
    if let Some(mut recorder) = trace::recorder() {
        let (track, now) = (instance_track(instance, &mut recorder), batch.started);
        recorder.begin(track, now, BATCH, batch.data.len() as u64);
        state.policy.queue.tickets(batch).for_each(|ticket| recorder.arrive(track, now, ticket));
        drop(recorder);
        trace_pools(instance, state, access);
    }
}

pub fn trace_end(
    instance: &InstanceCore,
    state: &ModelState,
    access: &mut impl ArbiterAccess<Arc<Waker>>,
) {
    if let Some(mut recorder) = trace::recorder() {
        let track = instance_track(instance, &mut recorder);
        recorder.end(track, state.policy.queue.now(), BATCH);
        drop(recorder);
        trace_pools(instance, state, access);
    }
}

fn trace_pools(
    instance: &InstanceCore,
    state: &ModelState,
    access: &mut impl ArbiterAccess<Arc<Waker>>,
) {
    let Some(claim) = state.policy.claim(instance.id) else { return };
    // The arbiter comes first, since no lock may be taken under the recorder's. Its time orders the
    // events of all the models that share a pool.
    let arbiter = access.arbiter();
    let now = arbiter.now().max(state.policy.queue.now());
    let Some(mut recorder) = trace::recorder() else { return };
    for (_, pool, _) in arbiter.amounts(claim) {
        let scheduler = &instance.model.scheduler.listing;
        let track = recorder.track(&pool.track, scheduler, format_args!("{}", pool.name.short()));
        recorder.count(track, now, USED, pool.used);
    }
}

fn queue_track(model: &ModelCore, recorder: &mut Recorder) -> TrackId {
    recorder.track(&model.queue_track, &model.listing, format_args!("queue"))
}

fn instance_track(instance: &InstanceCore, recorder: &mut Recorder) -> TrackId {
    let waker = &instance.waker;
    recorder.track(&waker.track, &instance.model.listing, format_args!("{}", waker.name()))
}

/// The drops whose callbacks one call has run.
#[derive(Default)]
pub struct DropCounts {
    all: u64,
    too_large: u64,
}

impl DropCounts {
    pub fn add(&mut self, reason: Option<Status>) {
        self.all += u64::from(reason.is_some());
        self.too_large += u64::from(reason == Some(Status::TooLarge));
    }

    pub fn report(self, model: &ModelCore) {
        if let Some(mut recorder) = trace::recorder().filter(|_| self.all > 0) {
            let track = queue_track(model, &mut recorder);
            recorder.mark(track, Instant::now(), DROP, self.all);
        }
        if self.too_large > 0 {
            log::write(
                Level::Warning,
                &model.listing,
                format_args!("dropped {} that no pool can hold any more", self.too_large),
            );
        }
    }
}

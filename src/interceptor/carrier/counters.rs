//! What the workers record for `report.rs`: counts, times, and which call each of them is in.
//!
//! A worker holds no lock while it runs a handler, and its figures must be readable while that
//! handler is stuck. So they are atomics. Each has one writer at a time and orders nothing else, so
//! all accesses are Relaxed, and an addition needs no read-modify-write instruction.

use crate::error::Status;
use crate::interceptor::outcome::Outcome;
use crate::observe::trace::Track;
use crate::observe::{BUCKETS, Durations};
use crate::sync::Instant;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicU32, AtomicU64};

/// So many of a rank's interceptors have series of their own in the metrics. The rest share one.
pub const OWN_SERIES: usize = 256;

fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

/// One interceptor's figures. Only the worker that has the interceptor writes them.
#[derive(Default)]
#[repr(align(64))]
pub struct Counters {
    handled: AtomicU64,
    busy_ns: AtomicU64,
    /// Present if it has a series of its own.
    pub times: Option<Box<Buckets>>,
    pub track: Track,
}

impl Counters {
    pub fn new(has_own_series: bool) -> Self {
        Self { times: has_own_series.then(Box::default), ..Self::default() }
    }

    pub fn count_message(&self) {
        add(&self.handled, 1);
    }

    pub fn count_call(&self, nanos: u64, worker: &WorkerStatus) {
        add(&self.busy_ns, nanos);
        let times = self.times.as_deref().unwrap_or(&worker.other_times);
        add(&times.0[Durations::bucket_of(nanos)], 1);
    }

    pub fn handled(&self) -> u64 {
        self.handled.load(Relaxed)
    }

    pub fn busy_ns(&self) -> u64 {
        self.busy_ns.load(Relaxed)
    }
}

/// The buckets of a histogram of handler times.
#[derive(Default)]
#[repr(align(64))]
pub struct Buckets([AtomicU64; BUCKETS]);

impl Buckets {
    pub fn add_to(&self, histogram: &mut Durations) {
        for (sum, bucket) in histogram.buckets.iter_mut().zip(&self.0) {
            *sum += bucket.load(Relaxed);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Idle,
    /// Anything but a turn, such as the end of a run.
    Housekeeping,
    /// The turn of the interceptor at this index.
    Turn(usize),
}

/// What other threads can see of a worker. Only the worker writes it.
#[derive(Default)]
#[repr(align(128))]
pub struct WorkerStatus {
    task: AtomicU32,
    since: AtomicU64,
    /// The index plus one of the interceptor that it means to run next, or else 0.
    next: AtomicU32,
    /// Its calls of the interceptors that share a series.
    pub other_times: Buckets,
}

impl WorkerStatus {
    pub fn set_task(&self, task: Task, since: Instant) {
        let code = match task {
            Task::Idle => 0,
            Task::Housekeeping => 1,
            Task::Turn(index) => 2 + index as u32,
        };
        self.since.store(since.0, Relaxed);
        self.task.store(code, Relaxed);
    }

    /// What it is doing, and when its present call began.
    pub fn task(&self) -> (Task, Instant) {
        let task = match self.task.load(Relaxed) {
            0 => Task::Idle,
            1 => Task::Housekeeping,
            code => Task::Turn(code as usize - 2),
        };
        (task, Instant(self.since.load(Relaxed)))
    }

    /// For other threads this is only a hint. The interceptor's mailbox has the truth.
    pub fn next(&self) -> Option<usize> {
        (self.next.load(Relaxed) as usize).checked_sub(1)
    }

    /// Returns the one that was to run next until now.
    pub fn replace_next(&self, index: Option<usize>) -> Option<usize> {
        let earlier = self.next();
        self.next.store(index.map_or(0, |index| index as u32 + 1), Relaxed);
        earlier
    }
}

/// How many runs have ended in each way.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub complete: u64,
    pub failed: u64,
    pub stalled: u64,
    pub cancelled: u64,
    pub closed: u64,
}

impl Outcomes {
    pub(super) fn count(&mut self, outcome: &Outcome) {
        *match outcome.as_ref().map_err(|failure| failure.error.status) {
            Ok(()) => &mut self.complete,
            Err(Status::Stalled) => &mut self.stalled,
            Err(Status::Cancelled) => &mut self.cancelled,
            Err(Status::Closed) => &mut self.closed,
            Err(_) => &mut self.failed,
        } += 1;
    }
}

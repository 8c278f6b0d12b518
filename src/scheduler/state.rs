//! What the handles point to. A child keeps its parent alive, so the host may destroy the handles
//! in any order: a batch holds its instance, an instance its model, and a model its scheduler.

use foldhash::HashSet;
use slab::Slab;

use super::dequeues::Dequeues;
use super::options::{Payload, PoolName, SchedulerOptions, Ticket};
use super::policy::{Arbiter, Contents, Dispatcher, InstanceId, ModelStats, PoolStats};
use super::waker::Waker;
use crate::common::waits::{WaitId, Waits};
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::observe::trace::Track;
use crate::sync::atomic::{AtomicU64, AtomicUsize};
use crate::sync::fork::Loan;
use crate::sync::{Alarm, Arc, Instant, Mutex, OnceLock, ThreadId, Timeout, Weak};

pub type Policy = Dispatcher<Arc<Waker>>;

pub struct SchedulerCore {
    pub options: SchedulerOptions,
    pub listing: Listing,
    pub arbiter: Mutex<Arbiter<Arc<Waker>>>,
    /// This rings when pools have waited long enough for a worker.
    pub alarm: Alarm,
    /// No other lock of the scheduler's is taken under this one.
    pub children: Mutex<Children>,
    /// While the scheduler drains, this counts the models that still have work.
    pub busy_models: AtomicUsize,
}

#[derive(Default)]
pub struct Children {
    pub models: Slab<Weak<ModelCore>>,
    /// Each of these makes one selector close once its last member has.
    pub selectors: Slab<Arc<Box<dyn Fn() + Send + Sync>>>,
    pub is_closed: bool,
    /// The scheduler's closes that end in a callback. Each waits for one model at a time, and has
    /// that model's wait here.
    pub closes: Waits<Option<(Weak<ModelCore>, WaitId)>, Result<()>>,
}

impl Children {
    pub fn check_open(&self) -> Result<()> {
        match self.is_closed {
            true => Err(Status::Closed.because(c"the scheduler is closed")),
            false => Ok(()),
        }
    }
}

impl SchedulerCore {
    /// This makes a copy, so that the arbiter is not locked while the figures are written out.
    pub fn pool_stats(&self) -> Vec<(PoolName, PoolStats)> {
        self.arbiter.lock().pools.iter().map(|pool| (pool.name.clone(), pool.stats())).collect()
    }

    pub fn models(&self) -> Vec<Arc<ModelCore>> {
        self.children.lock().models.iter().filter_map(|(_, model)| model.upgrade()).collect()
    }
}

/// How a model tells its host the outcomes that no batch does.
pub trait Callbacks: Send + Sync {
    fn dropped(&self, data: usize, reason: Status);
    /// This is called only with ordered completion.
    fn completed(&self, data: usize);
}

pub struct ModelCore {
    pub state: Mutex<ModelState>,
    /// This rings when a delay ends, or a payload, a stream or a callback's wait times out.
    pub alarm: Alarm,
    /// This rings to run the callbacks that are no caller's job. It is a second alarm so that a
    /// slow callback does not delay the first.
    pub callback_alarm: Alarm,
    pub scheduler: Arc<SchedulerCore>,
    pub callbacks: Box<dyn Callbacks>,
    pub completes_in_order: bool,
    /// A copy of the queue's count, so that a worker can see without the lock that it has not risen.
    /// Relaxed throughout: a worker that sees it rise takes the lock.
    pub late_cancels: AtomicU64,
    pub listing: Listing,
    pub queue_track: Track,
    /// Its place among the scheduler's children.
    pub key: usize,
}

pub struct ModelState {
    pub policy: Policy,
    /// The storage of batches that were released. Each is boxed, because a box is the host's handle.
    #[allow(clippy::vec_box)]
    pub spare_leases: Vec<Box<Lease>>,
    pub enqueues: Waits<BlockedEnqueue, Result<Ticket>>,
    /// The streams of those enqueues, each of which has only one, and how many of them are nested.
    pub blocked_streams: HashSet<u64>,
    pub blocked_nested: usize,
    pub closes: Waits<CloseWait, Result<()>>,
    /// The threads that are running the model's callbacks, and whether one of them runs completions.
    pub callback_threads: Vec<ThreadId>,
    pub is_completing: bool,
    /// Once the host has destroyed the handle, the model may be gone before a timer's thread comes.
    /// So no callback is left to one.
    pub is_destroyed: bool,
    /// Whether the scheduler drains, and whether this model is then among its `busy_models`.
    pub is_in_drain: bool,
    pub is_counted_as_busy: bool,
}

#[derive(Clone, Copy, Default)]
pub struct BlockedEnqueue {
    pub payload: Payload,
    pub pin: Option<InstanceId>,
    pub since: Instant,
}

/// What a close waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum CloseWait {
    Instance(InstanceId),
    /// The model's batches. This is for a caller that is itself inside one of the model's callbacks.
    Batches,
    BatchesAndCallbacks,
}

impl ModelState {
    /// Whether anybody but a worker may have to be told of the latest changes.
    pub fn has_news_for_callers(&self) -> bool {
        let has_waiters =
            self.enqueues.has_ended() || self.closes.has_ended() || !self.closes.is_empty();
        has_waiters || self.is_in_drain || self.policy.queue.has_outcomes()
    }

    pub fn stats(&self) -> ModelStats {
        let blocked_callers = (self.enqueues.len() + self.closes.len()) as u64;
        ModelStats { blocked_callers, ..self.policy.stats() }
    }
}

impl Drop for ModelCore {
    fn drop(&mut self) {
        self.scheduler.children.lock().models.remove(self.key);
    }
}

/// Dequeues from an instance's selector.
pub type Select = Box<dyn Fn(Timeout) -> Result<Box<Lease>> + Send + Sync>;

pub type CallbackDequeues<Core> = Dequeues<Arc<Core>, Box<Lease>>;

pub struct InstanceCore {
    pub(super) model: Arc<ModelCore>,
    pub(super) id: InstanceId,
    pub(super) waker: Arc<Waker>,
    pub(super) select: Option<Arc<Select>>,
    /// This is made by the first dequeue that waits by a callback.
    pub(super) dequeues: OnceLock<Arc<CallbackDequeues<InstanceCore>>>,
    /// The host's pointer.
    pub(super) data: usize,
}

/// The storage of one batch.
#[derive(Default)]
pub struct Lease {
    pub contents: Contents,
    /// This is `Some` from the dequeue to the release.
    pub instance: Option<Arc<InstanceCore>>,
    pub loan: Loan,
    /// Which payloads had been cancelled when the model's `late_cancels` was `cancels_seen`. If it
    /// is empty, none had.
    pub cancelled: Vec<bool>,
    pub cancels_seen: Option<u64>,
}

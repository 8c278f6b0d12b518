//! A model: a queue of payloads, as the host's threads see it.

use super::Instance;
use super::batch::Lease;
use super::instance::Port;
use super::options::{BatchOptions, CloseMode, ModelOptions, Payload, QueueLimit, Ticket};
use super::policy::{Dispatcher, InstanceId, ModelStats, Room};
use super::registry::{self, Scheduler};
use super::transaction::Pools;
use crate::error::{Result, Status};
use crate::sync::{Alarm, Arc, Bell, Instant, Mutex, ThreadId, Timeout, Weak, timer};

/// How a model tells its host the outcomes that no batch does.
pub trait Callbacks: Send + Sync {
    fn dropped(&self, data: usize, reason: Status);
    /// Only with ordered completion.
    fn completed(&self, data: usize);
}

#[derive(Clone)]
pub struct Model(pub(super) Arc<Shared>);

// Aligned so that two models never write to one cache line.
#[repr(align(64))]
pub(super) struct Shared {
    pub state: Mutex<State>,
    pub scheduler: Arc<registry::Shared>,
    pub callbacks: Box<dyn Callbacks>,
    pub alarm: Alarm,
    /// Rings for the callers that are blocked in enqueue or close.
    pub progress: Bell,
    pub completes_in_order: bool,
    name: String,
    key: usize,
}

pub(super) struct State {
    pub policy: Dispatcher<Arc<Port>>,
    /// Whether anything has ever depended on the time. Until then the clock is not read.
    pub is_timed: bool,
    pub blocked_callers: u32,
    // Boxed, because a box is the host's handle.
    #[allow(clippy::vec_box)]
    pub spare_leases: Vec<Box<Lease>>,
    /// The threads that are running callbacks, and whether one of them runs completions.
    pub reporters: Vec<ThreadId>,
    pub is_completing: bool,
    pub spare_completions: Vec<usize>,
}

impl State {
    #[cold]
    fn start_timing(&mut self) -> Result<()> {
        timer::start()?;
        self.is_timed = true;
        Ok(())
    }
}

impl Model {
    pub fn new(
        scheduler: &Scheduler,
        options: ModelOptions,
        callbacks: Box<dyn Callbacks>,
    ) -> Result<Self> {
        options.check()?;
        let shares_time = scheduler.0.options.share_time;
        let mut state = State {
            policy: Dispatcher::new(&options, shares_time, first_serial()),
            is_timed: false,
            blocked_callers: 0,
            spare_leases: Vec::new(),
            reporters: Vec::new(),
            is_completing: false,
            spare_completions: Vec::new(),
        };
        let has_timeouts = options.levels.iter().any(|level| level.timeout != Timeout::FOREVER);
        if shares_time || has_timeouts || options.batch.max_delay.waits() {
            state.start_timing()?;
        }
        let mut children = scheduler.0.children.lock();
        children.check_open()?;
        let entry = children.models.vacant_entry();
        let shared = Arc::new_cyclic(|weak: Weak<Shared>| Shared {
            state: Mutex::new(state),
            scheduler: scheduler.0.clone(),
            callbacks,
            alarm: Alarm::new(move || weak.upgrade().map(Self).iter().for_each(Self::tick)),
            progress: Bell::default(),
            completes_in_order: options.ordered_completion,
            name: options.name,
            key: entry.key(),
        });
        entry.insert(Arc::downgrade(&shared));
        Ok(Self(shared))
    }

    fn tick(&self) {
        self.transact(|state, pools| state.read_clock(pools));
    }

    /// Accepts a payload, waiting up to `wait` for room in the queue.
    #[inline(always)]
    pub fn enqueue(
        &self,
        payload: &Payload,
        pin: Option<&Instance>,
        wait: Timeout,
    ) -> Result<Ticket> {
        let mut keep_alive = None;
        let outcome = self.transact(|state, pools| {
            let outcome = self.try_enqueue(state, pools, payload, pin);
            if is_full(&outcome) && wait.waits() {
                keep_alive = Some((self.clone(), pin.cloned()));
            }
            outcome
        });
        match keep_alive {
            Some((model, pin)) => model.enqueue_when_room(payload, pin.as_ref(), wait.deadline()),
            None => outcome,
        }
    }

    #[inline(always)]
    fn try_enqueue(
        &self,
        state: &mut State,
        pools: &mut Pools<'_>,
        payload: &Payload,
        pin: Option<&Instance>,
    ) -> Result<Ticket> {
        if payload.timeout.waits() && !state.is_timed {
            state.start_timing()?;
        }
        state.read_clock(pools);
        state.policy.enqueue(payload, self.own(pin)?, pools)
    }

    #[cold]
    fn enqueue_when_room(
        &self,
        payload: &Payload,
        pin: Option<&Instance>,
        deadline: Instant,
    ) -> Result<Ticket> {
        let outcome = self.block_until(deadline, |state, pools| {
            Some(self.try_enqueue(state, pools, payload, pin)).filter(|outcome| !is_full(outcome))
        });
        outcome.unwrap_or(Err(Status::Full.because(c"the queue stayed full until the timeout")))
    }

    #[inline]
    fn own(&self, instance: Option<&Instance>) -> Result<Option<InstanceId>> {
        if instance.is_some_and(|it| !Arc::ptr_eq(&it.0.model.0, &self.0)) {
            return Err(Status::InvalidArgument.because(c"payload.instance is of another model"));
        }
        Ok(instance.map(|it| it.0.id))
    }

    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        self.transact(|state, pools| state.policy.cancel(ticket, pools))
    }

    pub fn probe(&self, payload: &Payload, pin: Option<&Instance>) -> Result<Room> {
        self.transact(|state, pools| state.policy.probe(payload, self.own(pin)?, pools))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn stats(&self) -> ModelStats {
        let state = self.0.state.lock();
        ModelStats { blocked_callers: state.blocked_callers.into(), ..state.policy.stats() }
    }

    pub fn change_batching(&self, change: impl FnOnce(&mut BatchOptions)) -> Result<()> {
        self.transact(|state, pools| {
            let mut options = state.policy.batch_options().clone();
            change(&mut options);
            if options.max_delay.waits() {
                state.start_timing()?;
            }
            state.read_clock(pools);
            state.policy.set_batch_options(options, pools)
        })
    }

    pub fn set_queue_limit(&self, level: u32, limit: QueueLimit) -> Result<()> {
        self.transact(|state, _| state.policy.set_queue_limit(level, limit))
    }

    /// Refuses new payloads, and waits until every accepted one has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        this.begin_closing(mode, Status::Removed);
        this.wait_until_finished(None, deadline)
    }

    /// Closes without waiting for running batches.
    pub fn abort(&self) {
        self.begin_closing(CloseMode::Abort, Status::Removed);
    }

    pub(super) fn begin_closing(&self, mode: CloseMode, reason: Status) {
        self.transact(|state, pools| state.policy.close(mode, reason, pools));
    }

    /// Waits for one instance, or for the model and all its callbacks. A caller that is itself in
    /// a callback does not wait for callbacks.
    pub(super) fn wait_until_finished(
        &self,
        instance: Option<InstanceId>,
        deadline: Instant,
    ) -> Result<()> {
        let finished = self.block_until(deadline, |state, _| {
            let reporters = &state.reporters;
            let is_reported = reporters.is_empty() || reporters.contains(&ThreadId::current());
            let is_finished = match instance {
                Some(id) => state.policy.is_instance_finished(id),
                None => state.policy.is_finished() && is_reported,
            };
            is_finished.then_some(())
        });
        finished.ok_or(Status::Timeout.because(c"work is still waiting or running"))
    }

    /// Tries `attempt` after each step of progress, and once more at the deadline.
    fn block_until<R>(
        &self,
        deadline: Instant,
        mut attempt: impl FnMut(&mut State, &mut Pools<'_>) -> Option<R>,
    ) -> Option<R> {
        let (mut is_counted, mut may_wait) = (false, deadline != Instant::ZERO);
        loop {
            let (outcome, rings) = self.transact(|state, pools| {
                state.blocked_callers -= u32::from(is_counted);
                let outcome = attempt(state, pools);
                is_counted = outcome.is_none() && may_wait;
                state.blocked_callers += u32::from(is_counted);
                (outcome, self.0.progress.listen())
            });
            if !is_counted {
                return outcome;
            }
            may_wait = self.0.progress.wait(rings, deadline) && !deadline.has_passed();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.scheduler.children.lock().models.remove(self.key);
    }
}

#[inline]
fn is_full(outcome: &Result<Ticket>) -> bool {
    outcome.as_ref().is_err_and(|error| error.status == Status::Full)
}

/// Spreads the models' first serials over the bits that a ticket keeps.
fn first_serial() -> u64 {
    static MODELS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    // Relaxed: only a counter.
    let count = MODELS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    count.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 25
}

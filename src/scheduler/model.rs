//! A model: a queue of payloads, as the host's threads see it.

use super::Instance;
use super::batch::Lease;
use super::instance::Port;
use super::options::{BatchOptions, CloseMode, ModelOptions, Payload, QueueLimit, Ticket};
use super::policy::{Dispatcher, InstanceId, ModelStats, Room};
use super::registry::{self, Scheduler};
use super::transaction::Transaction;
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

pub(super) type Policy = Dispatcher<Arc<Port>>;

pub(super) struct State {
    pub policy: Policy,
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
        } else if options.ordered_completion {
            timer::start()?;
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
        let mut it = self.begin();
        it.read_clock();
        it.commit();
    }

    /// Accepts a payload, waiting up to `wait` for room in the queue.
    #[inline(always)]
    pub fn enqueue(
        &self,
        payload: Payload,
        pin: Option<&Instance>,
        wait: Timeout,
    ) -> Result<Ticket> {
        let pin_id = self.own(pin)?;
        let mut it = self.begin();
        match Self::try_enqueue(&mut it, &payload, pin_id) {
            Ok(ticket) => {
                it.commit();
                Ok(ticket)
            }
            Err(error) if error.status == Status::Full && wait.waits() => {
                let (model, _pin) = (self.clone(), pin.cloned());
                it.commit();
                model.enqueue_when_room(payload, pin_id, wait.deadline())
            }
            Err(error) => {
                it.commit();
                Err(error)
            }
        }
    }

    #[inline(always)]
    fn try_enqueue(
        it: &mut Transaction<'_>,
        payload: &Payload,
        pin: Option<InstanceId>,
    ) -> Result<Ticket> {
        if payload.timeout.waits() && !it.state.is_timed {
            it.state.start_timing()?;
        }
        it.read_clock();
        it.state.policy.enqueue(payload, pin, &mut it.pools)
    }

    #[cold]
    fn enqueue_when_room(
        &self,
        payload: Payload,
        pin: Option<InstanceId>,
        deadline: Instant,
    ) -> Result<Ticket> {
        let is_full = |it: &Result<_>| it.as_ref().is_err_and(|error| error.status == Status::Full);
        let attempt = |it: &mut Transaction<'_>| {
            Some(Self::try_enqueue(it, &payload, pin)).filter(|it| !is_full(it))
        };
        let timed_out = Status::Full.because(c"the queue stayed full until the timeout");
        self.block_until(deadline, attempt).unwrap_or(Err(timed_out))
    }

    #[inline]
    fn own(&self, instance: Option<&Instance>) -> Result<Option<InstanceId>> {
        if instance.is_some_and(|it| !Arc::ptr_eq(&it.0.model.0, &self.0)) {
            return Err(Status::InvalidArgument.because(c"payload.instance is of another model"));
        }
        Ok(instance.map(|it| it.0.id))
    }

    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        self.transact(|policy, pools| policy.cancel(ticket, pools))
    }

    pub fn probe(&self, payload: &Payload, pin: Option<&Instance>) -> Result<Room> {
        let has_workers =
            |port: &Arc<Port>| matches!(&**port, Port::Selector(it) if it.selector.competes());
        self.transact(|policy, pools| policy.probe(payload, self.own(pin)?, has_workers, pools))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn stats(&self) -> ModelStats {
        let state = self.0.state.lock();
        ModelStats { blocked_callers: state.blocked_callers.into(), ..state.policy.stats() }
    }

    pub fn change_batching(&self, change: impl FnOnce(&mut BatchOptions)) -> Result<()> {
        let mut it = self.begin();
        let mut options = it.state.policy.batch_options().clone();
        change(&mut options);
        let timing = if options.max_delay.waits() { it.state.start_timing() } else { Ok(()) };
        it.read_clock();
        let outcome =
            timing.and_then(|()| it.state.policy.set_batch_options(options, &mut it.pools));
        it.commit();
        outcome
    }

    pub fn set_queue_limit(&self, level: u32, limit: QueueLimit) -> Result<()> {
        self.transact(|policy, _| policy.set_queue_limit(level, limit))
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
        self.transact(|policy, pools| policy.close(mode, reason, pools));
    }

    /// Waits for one instance, or for the model and all its callbacks. A caller that is itself in
    /// a callback does not wait for callbacks.
    pub(super) fn wait_until_finished(
        &self,
        instance: Option<InstanceId>,
        deadline: Instant,
    ) -> Result<()> {
        let finished = self.block_until(deadline, |Transaction { state, .. }| {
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
        mut attempt: impl FnMut(&mut Transaction<'_>) -> Option<R>,
    ) -> Option<R> {
        let (mut is_counted, mut may_wait) = (false, deadline != Instant::ZERO);
        loop {
            let mut it = self.begin();
            it.state.blocked_callers -= u32::from(is_counted);
            let (outcome, rings) = (attempt(&mut it), self.0.progress.listen());
            is_counted = outcome.is_none() && may_wait;
            it.state.blocked_callers += u32::from(is_counted);
            it.commit();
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

/// Spreads the models' first serials over the bits that a ticket keeps.
fn first_serial() -> u64 {
    static MODELS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    // Relaxed: only a counter.
    let count = MODELS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    count.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 25
}

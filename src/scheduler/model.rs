//! A model: a queue of payloads, as the host's threads see it.

use std::sync::OnceLock;

use super::Instance;
use super::batch::Lease;
use super::group::Group;
use super::options::{BatchOptions, CloseMode, ModelOptions, Payload, QueueLimit, Ticket};
use super::pace::Pace;
use super::policy::{Dispatcher, InstanceId, ModelStats, Room};
use super::port::{Door, Port};
use super::registry::{self, Scheduler};
use super::transaction::Transaction;
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::observe::log::{self, Level};
use crate::observe::trace::{self, Track};
use crate::sync::{
    Alarm, Arc, Bell, Instant, OwnLine, SpinGuard, SpinLock, ThreadId, Timeout, Weak,
    prefetch_start_for_write, timer,
};

/// How a model tells its host the outcomes that no batch does.
pub trait Callbacks: Send + Sync {
    fn dropped(&self, data: usize, reason: Status);
    /// Only with ordered completion.
    fn completed(&self, data: usize);
}

#[derive(Clone)]
pub struct Model(pub(super) Arc<Shared>);

// In this order, so that the fields after the state, which each call reads, share a cache line.
#[repr(C)]
pub(super) struct Shared {
    pub state: OwnLine<SpinLock<State>>,
    /// Set when the first instance with needs is made.
    pub group: OnceLock<Arc<Group>>,
    pub alarm: Alarm,
    pub scheduler: Arc<registry::Shared>,
    pub callbacks: Box<dyn Callbacks>,
    /// Rings for the callers that are blocked in enqueue or close.
    pub progress: Bell,
    pub completes_in_order: bool,
    pub listing: Listing,
    pub queue_track: Track,
    key: usize,
}

pub(super) type Locked<'a> = SpinGuard<'a, State>;
pub(super) type Policy = Dispatcher<Arc<Port>>;

// In this order, so that what each call touches lies in the first `HOT_LINES` cache lines.
#[repr(C)]
pub(super) struct State {
    pub pace: Pace,
    pub blocked_callers: u32,
    // Boxed, because a box is the host's handle.
    #[allow(clippy::vec_box)]
    pub spare_leases: Vec<Box<Lease>>,
    pub policy: Policy,
    /// How many of its group's mergers its claims have been through.
    pub mergers_seen: usize,
    /// The threads that are running callbacks, and whether one of them runs completions.
    pub reporters: Vec<ThreadId>,
    pub is_completing: bool,
}

const HOT_LINES: usize = 6;

impl Model {
    pub fn new(
        scheduler: &Scheduler,
        options: ModelOptions,
        callbacks: Box<dyn Callbacks>,
    ) -> Result<Self> {
        options.check()?;
        let shares_time = scheduler.0.options.share_time;
        let state = State {
            policy: Dispatcher::new(&options, shares_time, first_serial())?,
            pace: Pace::default(),
            mergers_seen: 0,
            blocked_callers: 0,
            spare_leases: Vec::new(),
            reporters: Vec::new(),
            is_completing: false,
        };
        let has_timeouts = options.levels.iter().any(|level| level.timeout != Timeout::FOREVER);
        let is_timed = shares_time || has_timeouts || options.batch.max_delay.waits();
        if is_timed || options.ordered_completion {
            timer::start()?;
        }
        let listing = Listing::new("model", options.name.as_deref());
        let mut children = scheduler.0.children.lock();
        children.check_open()?;
        let entry = children.models.vacant_entry();
        let shared = Arc::new_cyclic(|weak: Weak<Shared>| Shared {
            state: OwnLine(SpinLock::new(state)),
            group: OnceLock::new(),
            scheduler: scheduler.0.clone(),
            callbacks,
            alarm: Alarm::new(move || weak.upgrade().map(Self).iter().for_each(Self::tick)),
            progress: Bell::default(),
            completes_in_order: options.ordered_completion,
            listing,
            queue_track: Track::default(),
            key: entry.key(),
        });
        entry.insert(Arc::downgrade(&shared));
        drop(children);
        if is_timed {
            shared.state.0.lock().start_timing()?;
        }
        shared.listing.publish(&shared);
        Ok(Self(shared))
    }

    fn tick(&self) {
        let mut it = self.begin();
        it.state.pace.is_hurried = false;
        let _ = it.run(|state, _| {
            state.read_true_clock();
            Ok(())
        });
        it.commit();
    }

    /// Fetches the state in one go, and not line after line, when it is likely not in the cache.
    pub(super) fn prefetch(&self) {
        prefetch_start_for_write(&self.0.state, HOT_LINES);
    }

    /// Accepts a payload, waiting up to `wait` for room in the queue.
    pub fn enqueue(
        &self,
        payload: &Payload,
        pin: Option<&Instance>,
        wait: Timeout,
    ) -> Result<Ticket> {
        self.own(pin)?;
        self.enqueue_in(self.begin(), payload, pin, wait)
    }

    pub(super) fn enqueue_in(
        &self,
        mut it: Transaction<'_>,
        payload: &Payload,
        pin: Option<&Instance>,
        wait: Timeout,
    ) -> Result<Ticket> {
        let outcome = self.try_enqueue(&mut it, payload, pin);
        match &outcome {
            Err(error) if error.status == Status::Full && wait.waits() => {
                let (model, pin) = (self.clone(), pin.cloned());
                it.commit_without_waiting();
                return model.enqueue_when_room(payload, pin.as_ref(), wait.deadline());
            }
            Err(error) => it.state.policy.ledger().note_refusal(error.status),
            Ok(_) => {}
        }
        it.commit_without_waiting();
        outcome
    }

    fn try_enqueue(
        &self,
        it: &mut Transaction<'_>,
        payload: &Payload,
        pin: Option<&Instance>,
    ) -> Result<Ticket> {
        it.run(|state, _| {
            if payload.timeout.waits() {
                state.start_timing()?;
            }
            state.keep_time(false);
            let stands_for = state.sample_arrival(&self.0);
            let ticket = state.policy.enqueue(payload, pin.map(|it| it.0.id), stands_for)?;
            if trace::is_on() {
                self.0.trace_enqueue(state, ticket);
            }
            Ok(ticket)
        })
    }

    #[cold]
    fn enqueue_when_room(
        &self,
        payload: &Payload,
        pin: Option<&Instance>,
        deadline: Instant,
    ) -> Result<Ticket> {
        let mut outcome = Err(Status::Full.because(c"the queue stayed full until the timeout"));
        self.block_until(deadline, &mut |it| match self.try_enqueue(it, payload, pin) {
            Err(error) if error.status == Status::Full => false,
            decided => {
                outcome = decided;
                true
            }
        });
        outcome.inspect_err(|error| self.begin().state.policy.ledger().note_refusal(error.status))
    }

    fn own(&self, instance: Option<&Instance>) -> Result<Option<InstanceId>> {
        if instance.is_some_and(|it| !Arc::ptr_eq(&it.0.model.0, &self.0)) {
            return Err(Status::InvalidArgument.because(c"payload.instance is of another model"));
        }
        Ok(instance.map(|it| it.0.id))
    }

    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        self.change(&mut |policy| policy.cancel(ticket))
    }

    pub fn probe(&self, payload: &Payload, pin: Option<&Instance>) -> Result<Room> {
        let has_workers =
            |port: &Arc<Port>| matches!(&port.door, Door::Selector(it) if it.selector.competes());
        let (pin, mut room) = (self.own(pin)?, Room::default());
        self.transact(&mut |policy, pools| {
            room = policy.probe(payload, pin, has_workers, pools)?;
            Ok(())
        })?;
        Ok(room)
    }

    pub fn stats(&self) -> ModelStats {
        self.0.stats()
    }

    pub fn change_batching(&self, change: &dyn Fn(&mut BatchOptions)) -> Result<()> {
        let mut it = self.begin().with_arbiter();
        let outcome = it.run(|state, pools| {
            let mut options = state.policy.batch_options().clone();
            change(&mut options);
            if options.max_delay.waits() {
                state.start_timing()?;
            }
            state.read_true_clock();
            state.policy.set_batch_options(options, pools)
        });
        it.commit();
        outcome
    }

    pub fn set_queue_limit(&self, level: u32, limit: QueueLimit) -> Result<()> {
        self.change(&mut |policy| policy.set_queue_limit(level, limit))
    }

    /// Refuses new payloads, and waits until every accepted one has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        this.begin_closing(mode, Status::Removed)?;
        this.wait_until_finished(None, deadline)
    }

    /// For the end of the handle: closes without waiting for running batches.
    pub fn abort(&self) {
        self.0.listing.withdraw();
        // It fails only by closing the model.
        let _ = self.begin_closing(CloseMode::Abort, Status::Removed);
    }

    pub(super) fn begin_closing(&self, mode: CloseMode, reason: Status) -> Result<()> {
        self.change(&mut |policy| {
            if policy.is_open() {
                let (listing, waiting) = (&self.0.listing, policy.waiting());
                log::write(Level::Info, listing, format_args!("closing, with {waiting} waiting"));
            }
            policy.close(mode, reason);
            Ok(())
        })
    }

    /// Waits for one instance, or for the model and all its callbacks. A caller that is itself in
    /// a callback does not wait for callbacks.
    pub(super) fn wait_until_finished(
        &self,
        instance: Option<InstanceId>,
        deadline: Instant,
    ) -> Result<()> {
        let is_finished = self.block_until(deadline, &mut |Transaction { state, .. }| {
            let reporters = &state.reporters;
            let is_reported = reporters.is_empty() || reporters.contains(&ThreadId::current());
            match instance {
                Some(id) => state.policy.is_instance_finished(id),
                None => state.policy.is_finished() && is_reported,
            }
        });
        match is_finished {
            true => Ok(()),
            false => Err(Status::Timeout.because(c"work is still waiting or running")),
        }
    }

    /// Tries `attempt` after each step of progress, and once more at the deadline.
    fn block_until(
        &self,
        deadline: Instant,
        attempt: &mut dyn FnMut(&mut Transaction<'_>) -> bool,
    ) -> bool {
        let (mut is_counted, mut may_wait) = (false, deadline != Instant::ZERO);
        loop {
            let mut it = self.begin();
            it.state.blocked_callers -= u32::from(is_counted);
            let (is_done, rings) = (attempt(&mut it), self.0.progress.listen());
            is_counted = !is_done && may_wait;
            it.state.blocked_callers += u32::from(is_counted);
            it.commit_without_waiting();
            if !is_counted {
                return is_done;
            }
            may_wait = self.0.progress.wait(rings, deadline) && !deadline.has_passed();
        }
    }
}

impl Shared {
    pub fn stats(&self) -> ModelStats {
        let state = self.state.0.lock();
        ModelStats { blocked_callers: state.blocked_callers.into(), ..state.policy.stats() }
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

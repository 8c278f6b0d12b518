//! A model: a queue of payloads, as the host's threads see it.

use super::closing;
use super::options::{BatchOptions, CloseMode, ModelOptions, Payload, QueueLimit, Ticket};
use super::outcomes::Duty;
use super::policy::{Dispatcher, InstanceId, ModelStats, Room};
use super::root::Scheduler;
use super::state::{Callbacks, CloseWait, InstanceCore, ModelCore, ModelState};
use super::transaction::transact;
use super::waiters::try_enqueue;
use crate::common::waits::{WaitId, Waiter, Waits, block};
use crate::error::{Error, Result, Status};
use crate::observe::Listing;
use crate::observe::trace::Track;
use crate::sync::{Alarm, Arc, Bell, Family, Instant, Mutex, Timeout, Weak, timer};

#[derive(Clone)]
pub struct Model(pub(super) Arc<ModelCore>);

/// How the first transaction of an enqueue ends.
enum Admission {
    Accepted(Ticket),
    /// The clones keep the model and the pinned instance alive through the wait.
    Waits(WaitId, Arc<Bell>, Model, Option<Arc<InstanceCore>>),
}

impl Model {
    pub fn new(
        scheduler: &Scheduler,
        options: ModelOptions,
        callbacks: Box<dyn Callbacks>,
    ) -> Result<Self> {
        options.check()?;
        let has_timeouts = options.levels.iter().any(|level| level.timeout != Timeout::FOREVER);
        if has_timeouts || options.batch.max_delay.waits() || options.ordered_completion {
            timer::start()?;
        }
        let state = ModelState {
            policy: Dispatcher::new(&options, scheduler.0.options.share_time, first_serial()),
            spare_leases: Vec::new(),
            enqueues: Waits::default(),
            closes: Waits::default(),
            callback_threads: Vec::new(),
            is_completing: false,
            is_destroyed: false,
            is_in_drain: false,
            is_counted_as_busy: false,
        };
        let family = scheduler.family();
        let listing = Listing::in_family(family, "model", options.name.as_deref());
        let mut children = scheduler.0.children.lock();
        children.check_open()?;
        let entry = children.models.vacant_entry();
        let core = Arc::new_cyclic(|weak: Weak<ModelCore>| ModelCore {
            state: Mutex::new(state),
            alarm: alarm(family, weak.clone(), Duty::Drops),
            callback_alarm: alarm(family, weak, Duty::AllUntil(Instant::NEVER)),
            scheduler: scheduler.0.clone(),
            callbacks,
            completes_in_order: options.ordered_completion,
            listing,
            queue_track: Track::default(),
            key: entry.key(),
        });
        entry.insert(Arc::downgrade(&core));
        drop(children);
        core.listing.publish(&core);
        Ok(Self(core))
    }

    pub fn family(&self) -> Family {
        self.0.listing.family()
    }

    /// Accepts a payload, waiting up to `timeout` for room in the queue.
    pub fn enqueue(
        &self,
        payload: &Payload,
        pin: Option<&Arc<InstanceCore>>,
        timeout: Timeout,
    ) -> Result<Ticket> {
        let id = self.own(pin)?;
        if payload.timeout.waits() {
            timer::start()?;
        }
        let admission = transact(&self.0, Duty::Drops, |state, _| {
            let admission = match try_enqueue(&self.0, state, payload, id) {
                Err(error) if error.status == Status::Full && timeout.waits() => {
                    state.enqueues.make_room().map(|()| {
                        let bell = Bell::of_this_thread();
                        let wait = state.enqueues.add((*payload, id), Waiter::Thread(bell.clone()));
                        state.policy.hold_place(payload, id);
                        Admission::Waits(wait, bell, self.clone(), pin.cloned())
                    })
                }
                outcome => outcome.map(Admission::Accepted),
            };
            admission.inspect_err(|error| state.policy.queue.counters.note_refusal(error.status))
        });
        match admission? {
            Admission::Accepted(ticket) => Ok(ticket),
            Admission::Waits(wait, bell, model, _pin) => model.wait_for_room(wait, &bell, timeout),
        }
    }

    #[cold]
    fn wait_for_room(&self, wait: WaitId, bell: &Bell, timeout: Timeout) -> Result<Ticket> {
        const STAYED_FULL: Error = Status::Full.because(c"the queue stayed full until the timeout");
        let collect = |state: &mut ModelState, is_overdue: bool| {
            if is_overdue && state.enqueues.end(wait, Err(STAYED_FULL)).is_some() {
                // Those behind it may fit.
                state.policy.queue.made_room = true;
            }
            let outcome = state.enqueues.collect(wait)?;
            Some(
                outcome.inspect_err(|error| state.policy.queue.counters.note_refusal(error.status)),
            )
        };
        block(bell, timeout.deadline(), |is_overdue| {
            transact(&self.0, Duty::Drops, |state, _| Ok(collect(state, is_overdue))).ok()?
        })
    }

    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        transact(&self.0, Duty::Drops, |state, _| state.policy.queue.cancel(ticket))
    }

    pub fn room(&self, payload: &Payload, pin: Option<&Arc<InstanceCore>>) -> Result<Room> {
        let pin = self.own(pin)?;
        transact(&self.0, Duty::Drops, |state, arbiter| state.policy.room(payload, pin, arbiter))
    }

    pub fn stats(&self) -> ModelStats {
        self.0.state.lock().stats()
    }

    pub fn change_batching(&self, change: impl FnOnce(&mut BatchOptions)) -> Result<()> {
        transact(&self.0, Duty::Drops, |state, arbiter| {
            let mut options = state.policy.queue.lanes.rules.options.clone();
            change(&mut options);
            if options.max_delay.waits() {
                timer::start()?;
            }
            state.policy.set_batch_options(options, arbiter)
        })
    }

    pub fn set_queue_limit(&self, level: u32, limit: QueueLimit) -> Result<()> {
        transact(&self.0, Duty::Drops, |state, _| state.policy.set_queue_limit(level, limit))
    }

    /// Refuses new payloads, and waits until every accepted one has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (core, deadline) = (self.0.clone(), timeout.deadline());
        closing::begin(&core, mode, Status::Removed, closing::duty_within(timeout))?;
        closing::wait(&core, CloseWait::BatchesAndCallbacks, deadline)
    }

    /// Ends the handle: closes without waiting for running batches.
    pub fn destroy(&self) {
        self.0.listing.withdraw();
        self.0.state.lock().is_destroyed = true;
        // It fails only by closing the model.
        let _ = closing::begin(
            &self.0,
            CloseMode::Abort,
            Status::Removed,
            Duty::AllUntil(Instant::NEVER),
        );
    }

    fn own(&self, instance: Option<&Arc<InstanceCore>>) -> Result<Option<InstanceId>> {
        if instance.is_some_and(|it| !Arc::ptr_eq(&it.model, &self.0)) {
            return Err(Status::InvalidArgument.because(c"payload.instance is of another model"));
        }
        Ok(instance.map(|it| it.id))
    }
}

/// An empty transaction does whatever is due.
fn alarm(family: Family, model: Weak<ModelCore>, duty: Duty) -> Alarm {
    Alarm::new(family, move || {
        _ = model.upgrade().map(|model| transact(&model, duty, |_, _| Ok(())))
    })
}

/// Spreads the models' first serials over the bits that a ticket keeps.
fn first_serial() -> u64 {
    static MODELS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    // Relaxed: it is only a counter, and orders nothing.
    let count = MODELS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    count.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 25
}

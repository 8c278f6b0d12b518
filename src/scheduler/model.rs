//! A model: a queue of payloads, as the host's threads see it.

use super::closing;
use super::dequeues::{CANCELLED, NO_SUCH_WAIT};
use super::options::{BatchOptions, CloseMode, ModelOptions, Payload, QueueLimit, Ticket};
use super::outcomes::Duty;
use super::policy::{Dispatcher, InstanceId, ModelStats, Room};
use super::root::Scheduler;
use super::state::{
    BlockedEnqueue, Callbacks, CloseWait, InstanceCore, ModelCore, ModelState, Policy,
};
use super::transaction::{LazyArbiter, transact};
use super::waiters::{self, STAYED_FULL};
use crate::common::callbacks::Callback;
use crate::common::waits::{WaitId, Waiter, Waits, block};
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::observe::trace::Track;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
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
        let has_delays = options.batch.max_delay.waits() || options.promote_after.is_some();
        if has_timeouts || has_delays || options.ordered_completion {
            timer::start()?;
        }
        let state = ModelState {
            policy: Dispatcher::new(&options, scheduler.0.options.share_time, first_serial()),
            spare_leases: Vec::new(),
            enqueues: Waits::default(),
            blocked_streams: Default::default(),
            blocked_nested: 0,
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
            late_cancels: AtomicU64::new(0),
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
        if payload.timeout.waits() || payload.has_terms() {
            timer::start()?;
        }
        let admission = transact(&self.0, Duty::Drops, |state, _| {
            let admission = match waiters::try_enqueue(&self.0, state, payload, id) {
                Err(error) if error.status == Status::Full && timeout.waits() => {
                    waiters::make_room(state, payload).map(|()| {
                        let bell = Bell::of_this_thread();
                        let wait =
                            waiters::add_enqueue(state, payload, id, Waiter::Thread(bell.clone()));
                        Admission::Waits(wait, bell, self.clone(), pin.cloned())
                    })
                }
                outcome => outcome.map(Admission::Accepted),
            };
            admission.inspect_err(|error| state.policy.queue.counters.note_refusal(error.status))
        });
        match admission? {
            Admission::Accepted(ticket) => Ok(ticket),
            Admission::Waits(wait, bell, model, _pin) => {
                model.wait_for_room(wait, &bell, give_up_at(payload, timeout))
            }
        }
    }

    #[cold]
    fn wait_for_room(&self, wait: WaitId, bell: &Bell, deadline: Instant) -> Result<Ticket> {
        block(bell, deadline, |is_overdue| {
            let collect = |state: &mut ModelState, _: &mut LazyArbiter<'_>| {
                if is_overdue {
                    waiters::end_enqueue(state, wait, Err(STAYED_FULL));
                }
                Ok(state.enqueues.collect(wait))
            };
            transact(&self.0, Duty::Drops, collect).ok()?
        })
    }

    /// `issued` gets the ticket of the wait, and `done` that of the payload. A refusal that no wait
    /// could cure is returned instead.
    pub fn enqueue_async(
        &self,
        (payload, pin): (&Payload, Option<&Arc<InstanceCore>>),
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Result<Ticket>) + Send + 'static,
    ) -> Result<()> {
        let (id, deadline) = (self.own(pin)?, give_up_at(payload, timeout));
        if payload.timeout.waits()
            || payload.has_terms()
            || (timeout.waits() && deadline != Instant::NEVER)
        {
            timer::start()?;
        }
        // The wait keeps the model and the pinned instance alive.
        let (core, kept) = (self.0.clone(), (self.0.clone(), pin.cloned()));
        let mut callback = Some(Callback::new(move |outcome| {
            drop(kept);
            done(outcome);
        })?);
        transact(&core, Duty::Drops, |state, _| {
            let accepted = waiters::make_room(state, payload).and_then(|()| {
                match waiters::try_enqueue(&core, state, payload, id) {
                    Err(error) if error.status == Status::Full => Ok(None),
                    outcome => outcome.map(Some),
                }
            });
            let counters = &mut state.policy.queue.counters;
            let accepted = accepted.inspect_err(|error| counters.note_refusal(error.status))?;
            let callback = callback.take().expect("a transaction has one step");
            let waiter = Waiter::Callback { callback, deadline };
            if let Some(ticket) = accepted {
                let wait = state.enqueues.add(BlockedEnqueue::default(), waiter);
                issued(wait);
                state.enqueues.end(wait, Ok(ticket));
            } else {
                issued(waiters::add_enqueue(state, payload, id, waiter));
                waiters::end_overdue_enqueues(&core, state);
            }
            Ok(())
        })
    }

    /// Drops a payload, or ends an enqueue or a close that waits by a callback.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        match ticket / closing::TICKET_BIT {
            0 => transact(&self.0, Duty::Drops, |state, _| {
                let is_waiting = state.enqueues.is_callback(ticket);
                (is_waiting && waiters::end_enqueue(state, ticket, Err(CANCELLED)))
                    .then_some(())
                    .ok_or(NO_SUCH_WAIT)
            }),
            1 => closing::cancel(&self.0, ticket),
            _ => self.cancel_payloads(|policy| policy.queue.cancel(ticket)),
        }
    }

    pub fn cancel_stream(&self, stream: u64) -> Result<()> {
        self.cancel_payloads(|policy| policy.queue.cancel_stream(stream))
    }

    fn cancel_payloads(&self, cancel: impl FnOnce(&mut Policy) -> Result<()>) -> Result<()> {
        transact(&self.0, Duty::Drops, |state, _| {
            let outcome = cancel(&mut state.policy);
            self.0.late_cancels.store(state.policy.queue.late_cancels, Relaxed);
            outcome
        })
    }

    pub fn room(&self, payload: &Payload, pin: Option<&Arc<InstanceCore>>) -> Result<Room> {
        let pin = self.own(pin)?;
        transact(&self.0, Duty::Drops, |state, arbiter| {
            if payload.tenant != 0 {
                state.policy.queue.make_terms_for(payload)?;
            }
            state.policy.room(payload, pin, arbiter)
        })
    }

    pub fn set_tenant_weight(&self, tenant: u64, weight: u32) -> Result<()> {
        transact(&self.0, Duty::Drops, |state, _| {
            // An enqueue that waits may now be below its tenant's share.
            state.policy.has_changed = true;
            state.policy.queue.set_tenant_weight(tenant, weight)
        })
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

    pub fn close_async(
        &self,
        mode: CloseMode,
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        let core = self.0.clone();
        let begin = |ticket, state: &mut ModelState, _: &mut LazyArbiter<'_>| {
            issued(ticket);
            closing::close(&core, state, mode, Status::Removed);
        };
        closing::wait_async(
            &core,
            (CloseWait::BatchesAndCallbacks, timeout.deadline()),
            begin,
            done,
        )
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

/// An enqueue does not wait for room past its payload's deadline.
fn give_up_at(payload: &Payload, timeout: Timeout) -> Instant {
    timeout.min(payload.deadline.or(Timeout::FOREVER)).deadline()
}

/// Any transaction does whatever else is due.
fn alarm(family: Family, model: Weak<ModelCore>, duty: Duty) -> Alarm {
    Alarm::new(family, move || {
        let Some(model) = model.upgrade() else { return };
        let _ = transact(&model, duty, |state, _| {
            waiters::end_overdue_enqueues(&model, state);
            Ok(())
        });
    })
}

/// Spreads the models' first serials over the bits that a ticket keeps.
fn first_serial() -> u64 {
    static MODELS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    // Relaxed: it is only a counter, and orders nothing.
    let count = MODELS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    count.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 25
}

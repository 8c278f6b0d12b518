//! A selector: instances, of one model or several, that share their workers.
//!
//! The policy's [`Selection`] says which member a worker tries. This file adds the lock, the wait
//! and the call to an event loop. No other lock is taken while the selector's is held.

use super::batch::Batch;
use super::dequeues::{self, Attempt, Dequeues, NO_BATCH, NO_SUCH_WAIT, Source};
use super::instance::Instance;
use super::model::Model;
use super::options::{InstanceOptions, Ticket};
use super::outcomes::Duty;
use super::policy::{ArbiterAccess, Miss, Selection};
use super::root::Scheduler;
use super::state::{CallbackDequeues, InstanceCore, Lease, SchedulerCore};
use super::transaction::{LazyArbiter, transact};
use super::waker::{Membership, Signal};
use crate::common::fair_share::{RivalId, Stride};
use crate::error::{Result, Status};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Alarm, Arc, Bell, Family, Instant, Mutex, MutexGuard, OnceLock, Timeout, Weak};

#[derive(Clone)]
pub struct Selector(Arc<SelectorCore>);

struct SelectorCore {
    state: Mutex<State>,
    bell: Bell,
    /// This is made by the first dequeue that waits by a callback.
    dequeues: OnceLock<Arc<CallbackDequeues<SelectorCore>>>,
    /// A copy of the selection's figure, which the arbiter reads. Relaxed throughout: if the arbiter
    /// passes a member over by mistake, it announces it, and the attempt that follows puts it right.
    away_since: AtomicU64,
    on_ready: Option<Box<dyn Fn() + Send + Sync>>,
    /// This calls the event loop when a reservation runs out.
    alarm: Alarm,
    scheduler: Arc<SchedulerCore>,
    /// Its place among the scheduler's children.
    key: usize,
}

struct State {
    selection: Selection<Entry>,
    /// How many members are not known to be closed.
    open_members: usize,
    /// How many workers wait, on the bell or by a callback.
    sleepers: u32,
    closes_when_empty: bool,
    is_closed: bool,
}

/// What the selector has of a member.
struct Entry {
    instance: Weak<InstanceCore>,
    is_open: bool,
}

impl Selector {
    /// `on_ready` runs when a dequeue may succeed, after one has found nothing.
    pub fn new(
        scheduler: &Scheduler,
        on_ready: Option<Box<dyn Fn() + Send + Sync>>,
    ) -> Result<Self> {
        let selection = Selection::new(on_ready.is_some());
        let mut children = scheduler.0.children.lock();
        children.check_open()?;
        let entry = children.selectors.vacant_entry();
        let core = Arc::new_cyclic(|weak: Weak<SelectorCore>| SelectorCore {
            away_since: AtomicU64::new(selection.away_since().0),
            state: Mutex::new(State {
                selection,
                open_members: 0,
                sleepers: 0,
                closes_when_empty: false,
                is_closed: false,
            }),
            bell: Bell::default(),
            dequeues: OnceLock::new(),
            on_ready,
            alarm: Alarm::new(scheduler.family(), move || {
                _ = weak.upgrade().map(|core| core.change(|_| ()))
            }),
            scheduler: scheduler.0.clone(),
            key: entry.key(),
        });
        let weak = Arc::downgrade(&core);
        entry.insert(Arc::new(Box::new(move || {
            weak.upgrade().inspect(|core| core.change(|state| state.closes_when_empty = true));
        })));
        Ok(Self(core))
    }

    pub fn family(&self) -> Family {
        self.0.scheduler.listing.family()
    }

    pub fn add_instance(
        &self,
        model: &Model,
        options: InstanceOptions,
        data: usize,
    ) -> Result<Instance> {
        let (core, scheduler) = (self.0.clone(), &model.0.scheduler);
        if !Arc::ptr_eq(scheduler, &core.scheduler) {
            return Err(
                Status::InvalidArgument.because(c"options.selector is of another scheduler")
            );
        }
        let ignores_priority = scheduler.options.ignore_resources_and_priority;
        let stride = Stride::of_priority(if ignores_priority { 1 } else { options.priority });
        let id = core.change(|state| {
            state.check_open()?;
            let id =
                state.selection.add(Entry { instance: Weak::default(), is_open: true }, stride)?;
            state.open_members += 1;
            Result::<_>::Ok(id)
        })?;
        let (signal, own) =
            (Signal::Selector(Box::new(Member { core: core.clone(), id })), core.clone());
        let select = Arc::new(Box::new(move |timeout| dequeue(&own, timeout)) as _);
        let instance = Instance::with_signal(model, options, data, signal, Some(select))?;
        let pools = transact(&instance.0.model, Duty::Drops, |state, access| {
            Ok(state.policy.claim(instance.0.id).map(|claim| access.arbiter().pools_of(claim)))
        })?;
        // An announcement before this found no instance, so it is repeated.
        let was_missed_by_close = core.change(|state| {
            state.selection.member(id).instance = Arc::downgrade(&instance.0);
            state.selection.set_pools(id, pools.unwrap_or_default());
            state.selection.announce(id);
            state.is_closed
        });
        if was_missed_by_close {
            instance.abort();
        }
        Ok(instance)
    }

    pub fn dequeue(&self, timeout: Timeout) -> Result<Batch> {
        dequeue(&self.0.clone(), timeout).map(Batch)
    }

    pub fn dequeue_async(
        &self,
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Result<Batch>) + Send + 'static,
    ) -> Result<()> {
        let core = self.0.clone();
        let dequeues = core.dequeues.get_or_init(|| Dequeues::new(self.family()));
        dequeues.begin(&core, timeout, issued, move |lease| done(lease.map(Batch)))
    }

    /// Ends a dequeue that waits by a callback.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        self.0.clone().dequeues.get().ok_or(NO_SUCH_WAIT)?.cancel(ticket)
    }

    /// Ends every dequeue, and closes the members, since nobody could run their work.
    pub fn close(&self) {
        let core = self.0.clone();
        core.change(|state| state.is_closed = true);
        let member_from = |from| {
            let state = core.state.lock();
            state.selection.member_from(from).map(|(id, member)| (id, member.instance.clone()))
        };
        for (_, instance) in std::iter::successors(member_from(0), |it| member_from(it.0 + 1)) {
            instance.upgrade().map(Instance).inspect(Instance::abort);
        }
    }
}

impl Source<Box<Lease>> for Arc<SelectorCore> {
    fn attempt(&self, was_waiting: bool, may_wait: bool) -> Attempt<Box<Lease>> {
        let mut state = self.state.lock();
        if was_waiting {
            state.sleepers -= 1;
        } else {
            state.selection.enter();
            self.away_since.store(Instant::NEVER.0, Relaxed);
        }
        let error = loop {
            if let Err(closed) = state.check_open() {
                break closed;
            }
            state.selection.end_reservation_if_due(Instant::now);
            if let Some(id) = state.selection.next(may_wait) {
                let instance = state.selection.member(id).instance.clone();
                drop(state);
                let tried = self.try_member(id, instance.upgrade());
                state = self.state.lock();
                match tried {
                    Ok(None) => {}
                    Ok(Some(lease)) => {
                        state.selection.leave_with_batch(id, lease.contents.started);
                        self.publish(state);
                        return Attempt::Ended(Ok(lease));
                    }
                    Err(error) => break error,
                }
            } else if may_wait {
                state.sleepers += 1;
                return Attempt::Waits(self.bell.listen(), state.selection.next_deadline());
            } else {
                break NO_BATCH;
            }
        };
        state.selection.leave_empty_handed(error.status == Status::Timeout);
        self.publish(state);
        Attempt::Ended(Err(error))
    }

    fn give_up(&self) {
        self.change(|state| {
            state.sleepers -= 1;
            state.selection.leave_empty_handed(true);
        });
    }
}

fn dequeue(core: &Arc<SelectorCore>, timeout: Timeout) -> Result<Box<Lease>> {
    dequeues::block(&core.bell, timeout, |was_waiting, may_wait| {
        core.attempt(was_waiting, may_wait)
    })
}

impl SelectorCore {
    fn try_member(
        &self,
        id: RivalId,
        instance: Option<Arc<InstanceCore>>,
    ) -> Result<Option<Box<Lease>>> {
        let Some(instance) = instance else { return Ok(None) };
        let start =
            |state: &mut _, arbiter: &mut LazyArbiter<'_>| Ok(instance.start_batch(state, arbiter));
        match transact(&instance.model, Duty::Drops, start)? {
            Ok(mut lease) => {
                lease.instance = Some(instance);
                return Ok(Some(lease));
            }
            Err(Miss::PassedOver(reservation)) => self.state.lock().selection.reserve(reservation),
            Err(Miss::Closed) => self.change(|state| state.note_closed(id)),
            Err(Miss::NoWork) => {}
        }
        Ok(None)
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        self.publish(state);
        outcome
    }

    /// Unlocks, and tells whoever should try a dequeue because of a change.
    fn publish(&self, mut state: MutexGuard<'_, State>) {
        let is_closed = state.check_open().is_err();
        let wakes = state.sleepers > 0 && (is_closed || state.selection.has_announcements());
        let mut on_ready = self.on_ready.as_ref().filter(|_| !state.is_closed);
        if on_ready.is_some() {
            state.selection.end_reservation_if_due(Instant::now);
            on_ready =
                on_ready.filter(|_| state.selection.call_event_loop(is_closed, Instant::now));
            self.alarm.set(state.selection.next_deadline());
        }
        self.away_since.store(state.selection.away_since().0, Relaxed);
        drop(state);
        match (wakes, is_closed) {
            (true, true) => self.bell.ring(),
            (true, false) => self.bell.ring_for_one(),
            _ => {}
        }
        self.dequeues.get().filter(|_| wakes).inspect(|dequeues| dequeues.wake());
        on_ready.inspect(|on_ready| on_ready());
    }
}

impl Drop for SelectorCore {
    fn drop(&mut self) {
        self.scheduler.children.lock().selectors.remove(self.key);
    }
}

impl State {
    fn check_open(&self) -> Result<()> {
        match self.is_closed || (self.closes_when_empty && self.open_members == 0) {
            true => Err(Status::Closed.because(c"the selector is closed")),
            false => Ok(()),
        }
    }

    fn note_closed(&mut self, id: RivalId) {
        self.open_members -= usize::from(std::mem::take(&mut self.selection.member(id).is_open));
    }
}

/// What a member's waker has of the selector.
struct Member {
    core: Arc<SelectorCore>,
    id: RivalId,
}

impl Membership for Member {
    fn announce(&self) {
        self.core.change(|state| state.selection.announce(self.id));
    }

    fn selector(&self) -> usize {
        self.core.key
    }

    fn away_since(&self) -> Instant {
        Instant(self.core.away_since.load(Relaxed))
    }

    /// The model is locked, so this must not call the host.
    fn note_release(&self, service: u64, now: Instant) {
        let mut state = self.core.state.lock();
        state.selection.note_release(self.id, service, now);
        self.core.away_since.store(state.selection.away_since().0, Relaxed);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.core.change(|state| {
            state.note_closed(self.id);
            state.selection.remove(self.id);
        });
    }
}

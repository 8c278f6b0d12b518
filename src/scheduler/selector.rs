//! A selector: instances, of one model or several, that share their workers.
//!
//! A member that may be able to start is *announced*: it joins a heap, from which workers try the
//! lowest score. So a dequeue does not visit every member. The workers' turns are shared as a
//! pool's are, by priority and with no saved credit. An announcement may be stale, and then the
//! attempt simply finds nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slab::Slab;

use super::batch::Batch;
use super::instance::{self, Instance, NO_BATCH};
use super::policy::Miss;
use super::registry::{self, Scheduler};
use crate::error::{Result, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Arc, Bell, Instant, Mutex, Timeout, Weak};

#[derive(Clone)]
pub struct Selector(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// Never held while another lock is taken.
    state: Mutex<State>,
    bell: Bell,
    /// Written under `state`, and then copied to each member under its model's lock. Relaxed
    /// throughout: the last writer's own copying comes after its write, and so puts all right.
    competes: AtomicBool,
    on_ready: Option<Box<dyn Fn() + Send + Sync>>,
    scheduler: Arc<registry::Shared>,
    key: usize,
}

#[derive(Default)]
struct State {
    members: Slab<Member>,
    announced: BinaryHeap<Reverse<(u128, usize)>>,
    /// The score of the member that was tried last.
    clock: u128,
    /// Members that are not known to be closed.
    open_members: usize,
    /// Threads that are waiting in dequeue, or about to.
    listeners: u32,
    /// Whether `on_ready` has run since a dequeue last found nothing.
    is_signalled: bool,
    closes_when_empty: bool,
    is_closed: bool,
}

struct Member {
    instance: Weak<instance::Shared>,
    needs_pools: bool,
    score: u128,
    is_announced: bool,
    is_open: bool,
}

/// An instance's place in a selector.
pub(super) struct Membership {
    pub selector: Selector,
    key: usize,
    /// What its batches have cost since it was last announced. Relaxed: the model's lock, or the
    /// arbiter's, lies between a release and the announcement that follows it.
    unpaid: AtomicU64,
}

impl Selector {
    /// `on_ready` runs when a dequeue may succeed, after one found nothing.
    pub fn new(
        scheduler: &Scheduler,
        on_ready: Option<Box<dyn Fn() + Send + Sync>>,
    ) -> Result<Self> {
        let mut children = scheduler.0.children.lock();
        children.check_open()?;
        let entry = children.selectors.vacant_entry();
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            bell: Bell::default(),
            competes: AtomicBool::new(on_ready.is_some()),
            on_ready,
            scheduler: scheduler.0.clone(),
            key: entry.key(),
        });
        entry.insert(Arc::downgrade(&shared));
        Ok(Self(shared))
    }

    pub(super) fn admit(
        &self,
        scheduler: &Arc<registry::Shared>,
        needs_pools: bool,
    ) -> Result<Membership> {
        if !Arc::ptr_eq(scheduler, &self.0.scheduler) {
            return Err(
                Status::InvalidArgument.because(c"options.selector is of another scheduler")
            );
        }
        let mut state = self.0.state.lock();
        state.check_open()?;
        let instance = Weak::default();
        let member = Member { instance, needs_pools, score: 0, is_announced: false, is_open: true };
        let key = state.members.insert(member);
        state.open_members += 1;
        Ok(Membership { selector: self.clone(), key, unpaid: AtomicU64::new(0) })
    }

    pub fn dequeue(&self, timeout: Timeout) -> Result<Batch> {
        let (this, mut deadline) = (self.clone(), None);
        let mut state = this.0.state.lock();
        loop {
            state.check_open()?;
            // In the loop, since another worker may give up while this one makes an attempt.
            if !this.competes() {
                this.0.competes.store(true, Relaxed);
                state.listeners += 1;
                drop(state);
                this.tell_members();
                state = this.0.state.lock();
                state.listeners -= 1;
                continue;
            }
            if let Some((key, instance)) = state.next_member() {
                drop(state);
                if let Some(batch) = this.attempt(key, instance.upgrade().map(Instance))? {
                    return Ok(batch);
                }
                state = this.0.state.lock();
                continue;
            }
            let deadline: Instant = *deadline.get_or_insert_with(|| timeout.deadline());
            if deadline.has_passed() {
                break;
            }
            let rings = this.0.bell.listen();
            state.listeners += 1;
            drop(state);
            this.0.bell.wait(rings, deadline);
            state = this.0.state.lock();
            state.listeners -= 1;
        }
        state.is_signalled = false;
        // An event loop is always listening, so its members go on competing.
        if state.listeners == 0 && this.0.on_ready.is_none() {
            this.0.competes.store(false, Relaxed);
            drop(state);
            this.tell_members();
        }
        Err(NO_BATCH)
    }

    pub(super) fn competes(&self) -> bool {
        self.0.competes.load(Relaxed)
    }

    fn attempt(&self, key: usize, instance: Option<Instance>) -> Result<Option<Batch>> {
        let Some(instance) = instance else { return Ok(None) };
        instance.0.model.prefetch();
        let mut it = instance.begin();
        let taken = instance.attempt(&mut it, false);
        it.commit();
        if matches!(taken, Ok(Err(Miss::Closed))) {
            self.change(|state| state.strike_off(key));
        }
        Ok(taken?.ok().map(|lease| Batch::new(instance, lease)))
    }

    /// Copies `competes` to the members that it matters to.
    fn tell_members(&self) {
        self.visit(|member| member.needs_pools, |instance| self.tell(instance));
    }

    /// Calls `action` with the lock released, and without allocating.
    fn visit(&self, is_wanted: fn(&Member) -> bool, action: impl Fn(&Instance)) {
        let mut key = 0;
        loop {
            let state = self.0.state.lock();
            let mut keys = key..state.members.capacity();
            let Some(found) = keys.find(|&key| state.members.get(key).is_some_and(is_wanted))
            else {
                return;
            };
            let instance = state.members[found].instance.upgrade();
            drop(state);
            instance.map(Instance).inspect(&action);
            key = found + 1;
        }
    }

    fn tell(&self, instance: &Instance) {
        // It fails only by closing the member, which is then announced.
        let _ = instance.0.model.change(&mut |policy| {
            policy.set_competing(instance.0.id, self.competes());
            Ok(())
        });
    }

    /// Ends every dequeue, and closes the members, since nobody could run their work.
    pub fn close(&self) {
        let this = self.clone();
        this.change(|state| state.is_closed = true);
        this.visit(|_| true, Instance::abort);
    }

    pub(super) fn close_when_empty(&self) {
        self.change(|state| state.closes_when_empty = true);
    }

    /// Changes the state, then tells whoever should try a dequeue because of it.
    fn change(&self, action: impl FnOnce(&mut State)) {
        let mut state = self.0.state.lock();
        action(&mut state);
        let is_closed = state.check_open().is_err();
        if !is_closed && state.announced.is_empty() {
            return;
        }
        let has_listeners = state.listeners > 0;
        let was_signalled = std::mem::replace(&mut state.is_signalled, true) || state.is_closed;
        drop(state);
        match (has_listeners, is_closed) {
            (true, true) => self.0.bell.ring(),
            (true, false) => self.0.bell.ring_for_one(),
            _ => {}
        }
        if let (Some(on_ready), false) = (&self.0.on_ready, was_signalled) {
            on_ready();
        }
    }
}

impl State {
    fn check_open(&self) -> Result<()> {
        match self.is_closed || (self.closes_when_empty && self.open_members == 0) {
            true => Err(Status::Closed.because(c"the selector is closed")),
            false => Ok(()),
        }
    }

    fn next_member(&mut self) -> Option<(usize, Weak<instance::Shared>)> {
        let mut entries = std::iter::from_fn(|| self.announced.pop());
        let Reverse((score, key)) = entries.find(|entry| is_current(&self.members, entry.0))?;
        self.clock = self.clock.max(score);
        self.members[key].is_announced = false;
        Some((key, self.members[key].instance.clone()))
    }

    fn strike_off(&mut self, key: usize) {
        self.open_members -= usize::from(std::mem::take(&mut self.members[key].is_open));
    }
}

/// False for an announcement whose member has been removed.
fn is_current(members: &Slab<Member>, (score, key): (u128, usize)) -> bool {
    members.get(key).is_some_and(|member| member.is_announced && member.score == score)
}

impl Membership {
    /// Completes the admission. An announcement before this found no instance, so it is repeated.
    pub fn activate(&self, instance: &Instance) {
        let mut state = self.selector.0.state.lock();
        state.members[self.key].instance = Arc::downgrade(&instance.0);
        let was_missed_by_close = state.is_closed;
        drop(state);
        if was_missed_by_close {
            instance.abort();
        }
        self.selector.tell(instance);
        self.announce();
    }

    pub fn charge(&self, amount: u64) {
        self.unpaid.fetch_add(amount, Relaxed);
    }

    pub fn announce(&self) {
        self.selector.change(|state| {
            let member = &mut state.members[self.key];
            if !std::mem::replace(&mut member.is_announced, true) {
                let score = member.score + u128::from(self.unpaid.swap(0, Relaxed));
                member.score = score.max(state.clock);
                state.announced.push(Reverse((member.score, self.key)));
            }
        });
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.selector.change(|state| {
            state.strike_off(self.key);
            state.members.remove(self.key);
            // Only now and then, so that removing every member is not quadratic.
            if state.announced.len() > 2 * state.members.len() {
                state.announced.retain(|entry| is_current(&state.members, entry.0));
            }
        });
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.scheduler.children.lock().selectors.remove(self.key);
    }
}

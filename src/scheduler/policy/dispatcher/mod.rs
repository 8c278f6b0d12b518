//! One model: which of its instances is offered which work.
//!
//! Work is never assigned ahead of time. An *offer* only wakes a worker or stakes a claim on pools,
//! and the batch is formed when the worker takes it. Until then its payloads can expire or be
//! cancelled, late arrivals can join, and any other instance can take them.

mod lifecycle;
mod offers;
mod queries;

use slab::Slab;

use super::arbiter::{Arbiter, ClaimId, Demand};
use super::backlog::{Backlog, Ended, Taken};
use super::entry::Entry;
use super::lanes::{ANYONE, Audience, LaneName};
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::sync::Instant;
pub use queries::{InstanceStats, ModelStats, Room};

pub type InstanceId = usize;

/// The way to the arbiter, which the shell locks only if it is asked for, and settles afterwards.
pub trait ArbiterAccess<W> {
    fn arbiter(&mut self) -> &mut Arbiter<W>;
}

/// `W` says whom to wake for an instance.
pub struct Dispatcher<W> {
    /// For the shell to wake, once it has unlocked.
    pub woken: Vec<W>,
    backlog: Backlog,
    instances: Slab<Instance<W>>,
    /// Above every id that an instance has had.
    slots: usize,
    life: Life,
    /// Why payloads are dropped, once the model is closed.
    close_reason: Status,
    pub shares_time: bool,
    /// The largest batch cost that the pools of any instance can hold.
    cost_limit: u64,
    /// The score of the instance that took the latest batch.
    clock: u128,
    running: usize,
    /// Whether a worker waits that has not been offered the ready work, since enough others were.
    has_spare_worker: bool,
    /// Whether anything is draining, so that the end of a payload may close it.
    is_draining: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Open,
    Draining,
    Closed,
}

struct Instance<W> {
    waker: W,
    claim: Option<ClaimId>,
    priority: u64,
    /// Ranks it among this model's instances, as its claim's score does among a pool's users.
    score: u128,
    /// `UNLIMITED` unless a need grows with the cost.
    cost_limit: u64,
    life: Life,
    is_ready: bool,
    has_selector: bool,
    /// Stakes claims even while no worker waits in dequeue.
    competes: bool,
    workers: u32,
    offer: Offer,
    running_since: Option<Instant>,
    batches: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Offer {
    None,
    /// Nothing stands between its worker and the work.
    Open,
    /// Its claim is staked, and was granted at once or not. It may have been granted since.
    Staked {
        demand: Demand,
        is_granted: bool,
    },
}

/// Why an instance got no batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Miss {
    NoWork,
    Closed,
}

fn audience(instance: InstanceId) -> Audience {
    instance as Audience + 1
}

impl<W: Clone> Dispatcher<W> {
    pub fn new(options: &ModelOptions, shares_time: bool, first_serial: u64) -> Self {
        Self {
            woken: Vec::new(),
            backlog: Backlog::new(options, first_serial),
            instances: Slab::new(),
            slots: 0,
            life: Life::Open,
            close_reason: Status::Removed,
            shares_time,
            cost_limit: UNLIMITED,
            clock: 0,
            running: 0,
            has_spare_worker: false,
            is_draining: false,
        }
    }

    /// Tells the model the time, which stands still otherwise.
    #[inline(always)]
    pub fn advance(&mut self, now: Instant, access: &mut impl ArbiterAccess<W>) {
        if self.backlog.advance(now) {
            self.react(access);
        }
    }

    /// When `advance` must next be called.
    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.backlog.next_deadline()
    }

    #[inline]
    pub fn ended(&mut self) -> &mut Ended {
        &mut self.backlog.ended
    }

    /// Whether there is anybody to wake, or an outcome to report.
    #[inline(always)]
    pub fn has_output(&self) -> bool {
        let Ended { dropped, completed } = &self.backlog.ended;
        self.woken.len() | dropped.len() | completed.len() != 0
    }

    /// True once after anything that a blocked enqueue or close may be waiting for.
    #[inline]
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.backlog.made_room)
    }

    #[inline(always)]
    pub fn enqueue(
        &mut self,
        payload: &Payload,
        pin: Option<InstanceId>,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<Ticket> {
        let (entry, lane) = self.describe(payload, pin)?;
        let ticket = self.backlog.accept(entry, lane)?;
        self.react(access);
        Ok(ticket)
    }

    #[inline(always)]
    fn describe(&self, payload: &Payload, pin: Option<InstanceId>) -> Result<(Entry, LaneName)> {
        let is_control = payload.operation != Operation::Infer;
        let pinned_to = pin.map(|id| &self.instances[id]);
        if is_control && pin.is_none() {
            let message = c"payload.instance is NULL, but a control operation must be pinned";
            return Err(Status::InvalidArgument.because(message));
        }
        if self.life != Life::Open {
            return Err(Status::Closed.because(c"the model is closed"));
        }
        if pinned_to.is_some_and(|instance| instance.life != Life::Open) {
            return Err(Status::Closed.because(c"the instance of the payload is closed"));
        }
        let cost_limit = pinned_to.map_or(self.cost_limit, |instance| instance.cost_limit);
        let key = if is_control { 0 } else { payload.key };
        let lane = LaneName { key, audience: pin.map_or(ANYONE, audience), is_control };
        Ok((self.backlog.describe(payload, cost_limit)?, lane))
    }

    pub fn cancel(&mut self, ticket: Ticket, access: &mut impl ArbiterAccess<W>) -> Result<()> {
        self.backlog.cancel(ticket)?;
        self.react(access);
        Ok(())
    }

    /// Leases a batch to the instance if it can start now; else it competes, and will be woken.
    #[inline(always)]
    pub fn take(
        &mut self,
        id: InstanceId,
        taken: &mut Taken,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<(), Miss> {
        if self.instances[id].life == Life::Closed {
            return Err(Miss::Closed);
        }
        let has_started = self.start(id, taken, access);
        self.instances[id].competes = true;
        self.make_offers(access);
        if has_started { Ok(()) } else { Err(Miss::NoWork) }
    }

    #[inline(always)]
    fn start(
        &mut self,
        id: InstanceId,
        taken: &mut Taken,
        access: &mut impl ArbiterAccess<W>,
    ) -> bool {
        let Some(work) = self.work_for(id) else {
            self.retract(id, access);
            return false;
        };
        if let Some((claim, demand)) = work.claim {
            let arbiter = access.arbiter();
            arbiter.stake(claim, demand, true);
            arbiter.settle_for(claim);
            if !arbiter.is_granted(claim) {
                self.instances[id].offer = Offer::Staked { demand, is_granted: false };
                return false;
            }
            self.backlog.take(work.lane, arbiter.affordable(claim), taken);
            arbiter.hold(claim, taken.cost);
        } else {
            self.retract(id, access);
            self.backlog.take(work.lane, UNLIMITED, taken);
        }
        let instance = &mut self.instances[id];
        (instance.offer, instance.running_since) = (Offer::None, Some(self.backlog.lanes.now));
        self.clock = self.clock.max(instance.score);
        instance.score = self.clock;
        instance.batches += 1;
        self.running += 1;
        true
    }

    /// A worker whose `take` found nothing begins to wait.
    #[inline]
    pub fn add_worker(&mut self, id: InstanceId) {
        self.instances[id].workers += 1;
    }

    /// It has woken. It must call `take` next.
    #[inline]
    pub fn remove_worker(&mut self, id: InstanceId) {
        self.instances[id].workers -= 1;
    }

    /// An instance stops competing when a dequeue returns empty-handed, and a selector's starts early.
    pub fn set_competing(
        &mut self,
        id: InstanceId,
        competes: bool,
        access: &mut impl ArbiterAccess<W>,
    ) {
        self.instances[id].competes = competes;
        self.make_offers(access);
    }

    /// Ends a batch. Returns what it added to the instance's score.
    #[inline(always)]
    pub fn release(
        &mut self,
        id: InstanceId,
        taken: &Taken,
        access: &mut impl ArbiterAccess<W>,
    ) -> u64 {
        let instance = &mut self.instances[id];
        let since = instance.running_since.take().expect("a batch is released once");
        let held = if self.shares_time { self.backlog.lanes.now.since(since).max(1) } else { 1 };
        let charge = instance.priority.saturating_mul(held);
        instance.score += u128::from(charge);
        // After an exit, its worker is not coming back. A selector's are there for the other members.
        instance.competes = instance.has_selector || taken.operation != Operation::Exit;
        if let Some(claim) = instance.claim {
            access.arbiter().release(claim, charge);
        }
        self.running -= 1;
        self.backlog.complete(taken);
        if instance.life == Life::Closed {
            self.retire(id, access);
        }
        self.make_offers(access);
        self.finish_draining(access);
        charge
    }

    /// `returned` has rising indices into the batch, and new costs for them or none.
    pub fn hand_back(
        &mut self,
        taken: &mut Taken,
        returned: (&[usize], &[u64]),
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<()> {
        if returned.0.is_empty() {
            return Ok(());
        }
        let (life, cost_limit) = match self.backlog.audience(taken).checked_sub(1) {
            Some(id) => (self.instances[id as usize].life, self.instances[id as usize].cost_limit),
            None => (self.life, self.cost_limit),
        };
        let refusal = (life == Life::Closed).then_some(self.close_reason);
        self.backlog.hand_back(taken, returned, cost_limit, refusal)?;
        self.react(access);
        Ok(())
    }

    pub fn inspect(&self, taken: &Taken, index: usize) -> Result<(Payload, Ticket, bool)> {
        let (payload, ticket) = self.backlog.inspect(taken, index)?;
        Ok((payload, ticket, self.backlog.audience(taken) != ANYONE))
    }

    /// After a change to the backlog alone.
    #[inline(always)]
    fn react(&mut self, access: &mut impl ArbiterAccess<W>) {
        if self.backlog.lanes.front_changed || self.has_spare_worker {
            self.make_offers(access);
        }
        self.finish_draining(access);
    }
}

//! One model: which of its instances is offered which work.
//!
//! Work is never assigned ahead of time. An *offer* only wakes a worker or stakes a claim on pools,
//! and the batch is formed when the worker takes it. Until then its payloads can expire or be
//! cancelled, late arrivals can join, and any other instance can take them.
//!
//! Follow any series of changes with `react`, which brings the offers in line.

mod batches;
mod lifecycle;
mod offers;
mod queries;

use slab::Slab;

use super::arbiter::{Arbiter, ClaimId, Demand};
use super::backlog::{Backlog, Drops, IN_HAND, Taken, Transit};
use super::entry::{Entry, plain_serial};
use super::lanes::{ANYONE, Audience, LaneName};
use super::ledger::Ledger;
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::sync::{Instant, fail_point};
pub use queries::{Doing, InstanceStats, ModelStats, Room};

pub type InstanceId = usize;

const NOT_PLAIN: u64 = u64::MAX;

/// The way to the arbiter, which the shell settles afterwards. It must be at hand for any call
/// about an instance that needs pools; `react` does what it can without.
pub trait ArbiterAccess<W> {
    /// False promises that the instance has no needs, so that their code is left out.
    const MAY_BE_NEEDED: bool = true;
    fn is_at_hand(&self) -> bool;
    fn arbiter(&mut self) -> &mut Arbiter<W>;
}

/// `W` says whom to wake for an instance.
// In this order, so that what each call touches lies in few cache lines.
#[repr(C)]
pub struct Dispatcher<W> {
    /// The score of the instance that took the latest batch.
    clock: u128,
    /// For the shell to wake, once it has unlocked.
    pub woken: Vec<W>,
    instances: Slab<Instance<W>>,
    /// Above every id that an instance has had.
    slots: usize,
    running: u32,
    /// Waiting workers, and instances that take offers without one. At 0 there are no offers.
    listeners: u32,
    /// The largest batch cost that the pools of any instance can hold.
    cost_limit: u64,
    /// Why payloads are dropped, once the model is closed.
    close_reason: Status,
    life: Life,
    pub shares_time: bool,
    /// Whether a worker waits that has not been offered the ready work, since enough others were.
    has_spare_worker: bool,
    /// Whether anything is yet to be closed, which the end of a payload may allow.
    is_draining: bool,
    backlog: Backlog,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Open,
    Draining,
    Closed,
}

// Aligned so that it shares no cache line with another model.
#[repr(align(64))]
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
    /// Whether it counts among the `listeners` even without a worker.
    is_listener: bool,
    /// Stakes claims even while no worker waits in dequeue.
    competes: bool,
    workers: u32,
    offer: Offer,
    /// When its claim was last staked anew.
    staked_since: Instant,
    running_since: Option<Instant>,
    /// Of its batch: how many payloads, and if those are plain, the serial of the first.
    payloads: usize,
    first_plain: u64,
    /// The serials of plain payloads that were cancelled in its hands, in this batch or before.
    cancelled: Vec<u64>,
    batches: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Offer {
    None,
    /// Its worker is to come and take the work, and to stake any claim itself.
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
    pub fn new(options: &ModelOptions, shares_time: bool, first_serial: u64) -> Result<Self> {
        Ok(Self {
            woken: Vec::new(),
            backlog: Backlog::new(options, first_serial)?,
            instances: Slab::new(),
            slots: 0,
            life: Life::Open,
            close_reason: Status::Removed,
            shares_time,
            cost_limit: UNLIMITED,
            clock: 0,
            running: 0,
            listeners: 0,
            has_spare_worker: false,
            is_draining: false,
        })
    }

    /// Tells the model the time, which stands still otherwise.
    pub fn advance(&mut self, now: Instant) {
        self.backlog.advance(now);
    }

    pub fn now(&self) -> Instant {
        self.backlog.lanes.clock.now
    }

    /// Whether a payload waits whose wait will be recorded, so that `take` needs the exact time.
    pub fn has_timed_payloads(&self) -> bool {
        self.backlog.counts.timed > 0
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        &mut self.backlog.ledger
    }

    /// When `advance` must next be called.
    pub fn next_deadline(&self) -> Instant {
        self.backlog.next_deadline()
    }

    pub fn has_outcomes(&self) -> bool {
        self.backlog.has_outcomes
    }

    /// The caller must fetch them all with `next_drop`, and look for completions.
    pub fn claim_drops(&mut self) -> Drops {
        self.backlog.claim_drops()
    }

    pub fn next_drop(&mut self, drops: &mut Drops) -> Option<(usize, Status)> {
        self.backlog.next_drop(drops)
    }

    /// If there is one, a bound for `next_completion` that leaves out later arrivals.
    pub fn completions(&self) -> Option<u64> {
        self.backlog.has_completion().then(|| self.backlog.accepted())
    }

    pub fn next_completion(&mut self, bound: u64) -> Option<usize> {
        self.backlog.next_completion(bound)
    }

    /// For completions that the last claim left.
    pub fn remind_of_outcomes(&mut self) {
        self.backlog.has_outcomes = true;
    }

    /// True once after anything that a blocked enqueue or close may be waiting for.
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.backlog.made_room)
    }

    /// Its wait will be recorded `stands_for` times.
    pub fn enqueue(
        &mut self,
        payload: &Payload,
        pin: Option<InstanceId>,
        stands_for: u8,
    ) -> Result<Ticket> {
        if payload.is_plain() && pin.is_none() && self.ring_has_room() {
            return Ok(self.enqueue_plain(payload.data, stands_for));
        }
        self.backlog.spill();
        let (entry, lane) = self.describe(payload, pin)?;
        self.backlog.accept(Entry { stands_for, ..entry }, lane)
    }

    pub fn ring_has_room(&self) -> bool {
        self.backlog.ring_has_room()
    }

    /// Only if the ring has room.
    pub fn enqueue_plain(&mut self, data: usize, stands_for: u8) -> Ticket {
        self.backlog.accept_plain(data, stands_for)
    }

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

    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        let outcome = self.backlog.cancel(ticket);
        let Some(serial) = plain_serial(ticket).filter(|_| outcome.is_err()) else {
            return outcome;
        };
        let mut instances = self.instances.iter_mut().map(|(_, instance)| instance);
        let Some(holder) = instances.find(|it| it.holds_plain(serial)) else {
            return outcome;
        };
        holder.cancelled.retain(|&other| other != serial && other >= holder.first_plain);
        holder.cancelled.push(serial);
        Err(IN_HAND)
    }

    /// Whether `react` has anything to do.
    pub fn is_stirred(&self) -> bool {
        self.is_draining
            || (self.listeners > 0 && (self.backlog.lanes.front_changed || self.has_spare_worker))
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    fn stir(&mut self) {
        self.backlog.lanes.front_changed = true;
    }

    /// Makes and retracts offers, and closes what has drained. False if some of that has to wait
    /// until the arbiter is at hand.
    pub fn react(&mut self, access: &mut impl ArbiterAccess<W>) -> bool {
        fail_point("scheduler react");
        if self.is_draining {
            if !access.is_at_hand() {
                return false;
            }
            self.close_what_has_drained(access);
        }
        self.backlog.lanes.front_changed = !self.revise_offers(access);
        !self.backlog.lanes.front_changed
    }
}

impl<W> Instance<W> {
    fn holds_plain(&self, serial: u64) -> bool {
        let index = serial.checked_sub(self.first_plain);
        self.running_since.is_some() && index.is_some_and(|index| index < self.payloads as u64)
    }
}

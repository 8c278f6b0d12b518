//! A worker's side of a model: taking a batch, waiting for one, handing back and releasing.

use super::{ANYONE, ArbiterAccess, Dispatcher, InstanceId, Life, Miss, NOT_PLAIN, Offer};
use crate::error::Result;
use crate::scheduler::options::{Operation, Payload, Ticket, UNLIMITED};
use crate::scheduler::policy::backlog::{RING, Taken, Transit};
use crate::sync::fail_point;

impl<W: Clone> Dispatcher<W> {
    /// Leases a batch to the instance if it can start now; else it competes, and will be woken.
    pub fn take<A: ArbiterAccess<W>>(
        &mut self,
        id: InstanceId,
        taken: &mut Taken,
        access: &mut A,
    ) -> Result<(), Miss> {
        let instance = &mut self.instances[id];
        if instance.life == Life::Closed {
            return Err(Miss::Closed);
        }
        let work = instance.work(id, &self.backlog);
        let claim = work.as_ref().and_then(|work| work.claim).filter(|_| A::MAY_BE_NEEDED);
        // First, so that a turn which lapsed before the worker came does not count against it now.
        if A::MAY_BE_NEEDED && instance.claim.is_some() && claim.is_none() {
            instance.retract(access);
        }
        (instance.competes, self.backlog.lanes.front_changed) = (true, true);
        let work = work.ok_or(Miss::NoWork)?;
        let mut affordable = UNLIMITED;
        if let Some((claim, demand)) = claim {
            let now = self.backlog.lanes.clock.now;
            affordable = instance.claim_now(claim, demand, now, access.arbiter())?;
        }
        taken.transit = Transit::Starting(id as u32);
        self.backlog.take(work.lane, affordable, taken);
        if let Some((claim, _)) = claim {
            access.arbiter().hold(claim, taken.cost);
        }
        (instance.offer, instance.running_since) =
            (Offer::None, Some(self.backlog.lanes.clock.now));
        instance.payloads = taken.data.len();
        instance.first_plain =
            if work.lane == RING { taken.plain_serials().start } else { NOT_PLAIN };
        match instance.score < self.clock {
            true => instance.score = self.clock,
            false => self.clock = instance.score,
        }
        instance.batches += 1;
        self.running += 1;
        taken.transit = Transit::None;
        Ok(())
    }

    /// Has the batch that `take` gave start now, for a caller that has only since read the clock.
    pub fn restart(&mut self, id: InstanceId) {
        self.instances[id].running_since = Some(self.now());
    }

    /// A worker whose `take` found nothing begins to wait.
    pub fn add_worker(&mut self, id: InstanceId) {
        self.instances[id].workers += 1;
        self.listeners += 1;
    }

    /// It has woken. It must call `take` next.
    pub fn remove_worker(&mut self, id: InstanceId) {
        self.instances[id].workers -= 1;
        self.listeners -= 1;
    }

    /// An instance stops competing when a dequeue returns empty-handed; a member starts early.
    pub fn set_competing(&mut self, id: InstanceId, competes: bool) {
        self.instances[id].competes = competes;
        self.stir();
    }

    /// Ends a batch, after its `begin_release`. Returns what it added to the instance's score.
    pub fn release<A: ArbiterAccess<W>>(
        &mut self,
        id: InstanceId,
        taken: &mut Taken,
        access: &mut A,
    ) -> u64 {
        fail_point("scheduler release");
        let instance = &mut self.instances[id];
        let since = instance.running_since.take().expect("a batch is released once");
        let mut charge = instance.priority;
        if taken.stands_for > 0 || self.shares_time {
            let held = self.backlog.lanes.clock.now.since(since);
            self.backlog.ledger.note_run(held, taken.stands_for);
            charge = charge.saturating_mul(if self.shares_time { held.max(1) } else { 1 });
        }
        instance.score += u128::from(charge);
        // After an exit, its worker is not coming back. A selector's stay for other members.
        instance.competes = instance.has_selector || taken.operation != Operation::Exit;
        if let Some(claim) = instance.claim.filter(|_| A::MAY_BE_NEEDED) {
            access.arbiter().release(claim, charge);
        }
        self.running -= 1;
        self.backlog.complete(taken);
        if instance.life == Life::Closed {
            self.retire(id, access);
        }
        self.stir();
        taken.transit = Transit::None;
        charge
    }

    /// `returned` has rising indices into the batch, and new costs for them or none.
    pub fn hand_back(
        &mut self,
        id: InstanceId,
        taken: &mut Taken,
        returned: (&[usize], &[u64]),
    ) -> Result<()> {
        if returned.0.is_empty() {
            return Ok(());
        }
        let instance = &mut self.instances[id];
        if std::mem::replace(&mut instance.first_plain, NOT_PLAIN) != NOT_PLAIN {
            self.backlog.spill_batch(taken, &instance.cancelled);
        }
        let (life, cost_limit) = match self.backlog.audience(taken).checked_sub(1) {
            Some(id) => (self.instances[id as usize].life, self.instances[id as usize].cost_limit),
            None => (self.life, self.cost_limit),
        };
        let refusal = (life == Life::Closed).then_some(self.close_reason);
        self.backlog.hand_back(taken, returned, cost_limit, refusal)?;
        self.prune(id, taken);
        Ok(())
    }

    /// Leaves in a batch only what has not been handed back.
    pub fn prune(&mut self, id: InstanceId, taken: &mut Taken) {
        self.backlog.prune(taken);
        self.instances[id].payloads = taken.data.len();
    }

    pub fn ticket(&self, taken: &Taken, index: usize) -> Ticket {
        self.backlog.ticket(taken, index)
    }

    pub fn inspect(&self, taken: &Taken, index: usize) -> Result<(Payload, Ticket, bool)> {
        let (payload, ticket) = self.backlog.inspect(taken, index)?;
        Ok((payload, ticket, self.backlog.audience(taken) != ANYONE))
    }
}

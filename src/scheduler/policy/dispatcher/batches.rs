//! A worker's side of a model: taking a batch, waiting for one, handing back and releasing.

use super::instances::{Offer, Phase, RunningBatch};
use super::state::{ArbiterAccess, Dispatcher};
use crate::error::Result;
use crate::scheduler::options::{Operation, UNLIMITED};
use crate::scheduler::policy::arbiter::{Answer, Reservation, Usage, Worker};
use crate::scheduler::policy::queue::{Contents, InstanceId, Transit};
use crate::sync::fail_point;

/// The service of one batch, where turns are shared. It is large so that it can be split.
const TURN: u64 = 1 << 20;

/// Why an instance got no batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Miss {
    NoWork,
    /// It waits for pools, and its selector should wait with it.
    PassedOver(Reservation),
    Closed,
}

impl<W: Worker> Dispatcher<W> {
    /// Gives the instance a batch if it can start now. After a miss, its own worker must call
    /// `add_worker` or `give_up`.
    pub fn take(
        &mut self,
        id: InstanceId,
        batch: &mut Contents,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<(), Miss> {
        if self.queue.has_terms {
            self.prepare_work(id);
        }
        if self.has_nothing_more(id) {
            return Err(Miss::Closed);
        }
        self.instances[id].competes = true;
        self.invalidate_offers();
        let work = self.work_for(id);
        let claim = work.as_ref().and_then(|work| work.claim);
        let mut affordable = UNLIMITED;
        if let Some((claim, demand)) = claim {
            let collected = access.arbiter().collect(claim, demand, self.queue.now());
            self.instances[id].has_ample_pools =
                collected.is_ok() && !access.arbiter().is_contended(claim);
            affordable = collected.map_err(|reservation| {
                self.note_request(id, demand, Answer::LacksPools);
                reservation.map_or(Miss::NoWork, Miss::PassedOver)
            })?;
        } else {
            self.replace_offer(id, Offer::None, access);
        }
        let lane = work.ok_or(Miss::NoWork)?.lane;
        batch.transit = Transit::Starting(id);
        match lane {
            Some(lane) => self.queue.take(lane, affordable, batch),
            None => self.take_notice(id, batch),
        }
        if let Some((claim, _)) = claim {
            access.arbiter().hold(claim, batch.cost);
        }
        let Contents { started, cost, oldest, .. } = *batch;
        let instance = &mut self.instances[id];
        instance.batch = Some(RunningBatch { started, payloads: batch.data.len(), cost, oldest });
        (instance.offer, instance.batches) = (Offer::None, instance.batches + 1);
        self.instances.relist(id);
        self.instances[id].score.catch_up(self.clock);
        self.clock = self.instances[id].score;
        self.running += 1;
        batch.transit = Transit::None;
        Ok(())
    }

    /// Puts the instance's next batch in the tenants' order, and drops what would be late in it.
    pub fn prepare_work(&mut self, id: InstanceId) {
        loop {
            self.move_streams();
            self.queue.place_tenants();
            let lane = self.work_for(id).and_then(|work| work.lane);
            if !lane.is_some_and(|lane| self.queue.drop_what_would_be_late(lane)) {
                break;
            }
        }
    }

    /// A worker begins to wait.
    pub fn add_worker(&mut self, id: InstanceId) {
        self.instances[id].workers += 1;
        self.instances.relist(id);
    }

    /// A worker has woken. It must call `take` or `give_up` next.
    pub fn remove_worker(&mut self, id: InstanceId) {
        self.instances[id].workers -= 1;
    }

    /// A worker returns empty-handed, so the instance stops competing.
    pub fn give_up(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        self.instances[id].competes = false;
        if !self.instances[id].is_listening() {
            self.replace_offer(id, Offer::None, access);
        }
        self.invalidate_offers();
    }

    /// Ends a batch, whose `transit` the caller has set. `compete` or `take` must follow.
    pub fn release(
        &mut self,
        id: InstanceId,
        batch: &mut Contents,
        access: &mut impl ArbiterAccess<W>,
    ) {
        fail_point("scheduler release");
        let running = self.instances[id].batch.take().expect("a batch is released once");
        let (usage, now) = (self.usage(batch, running.cost), self.queue.now());
        if batch.operation == Operation::EndStream {
            self.release_notice(batch.notice);
        } else {
            self.queue.counters.run_time.record(usage.held_ns);
            self.queue.complete(batch);
        }
        // A stream's next payload must be in its lane before the instance competes.
        if self.queue.has_terms {
            self.move_streams();
        }
        self.running -= 1;
        let instance = &mut self.instances[id];
        instance.score.charge(usage.service, instance.stride);
        instance.worker().note_release(usage.service, now);
        // After an exit, its own worker is not coming back.
        (instance.competes, instance.released_at) = (batch.operation != Operation::Exit, now);
        if let Some(claim) = instance.claim {
            access.arbiter().release(claim, usage, now);
        }
        if instance.phase == Phase::Closed {
            // Its other workers may have waited for the end of its last stream.
            self.woken.push(instance.worker().clone());
            self.retire(id, access);
        }
        self.invalidate_offers();
        batch.transit = Transit::None;
    }

    /// Lets an instance that has just been released compete at once, before its worker is back.
    pub fn compete(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        let instance = &self.instances[id];
        if instance.phase != Phase::Closed && (instance.competes || instance.is_listening()) {
            self.revise_offer(id, access);
        }
    }

    fn usage(&self, batch: &Contents, cost: u64) -> Usage {
        let (held_ns, uncut_cost) = (self.queue.now().since(batch.started), batch.uncut_cost);
        let turn = match batch.operation {
            Operation::Infer if self.shares_time => held_ns.max(1),
            Operation::Infer => TURN,
            _ => 0,
        };
        let service = match uncut_cost {
            0 => turn,
            _ => (u128::from(turn) * u128::from(cost)).div_ceil(uncut_cost.into()) as u64,
        };
        Usage { turn, service, held_ns, uncut_cost }
    }

    /// `returned` has rising indices into the batch, and either new costs for them or none.
    pub fn hand_back(
        &mut self,
        id: InstanceId,
        batch: &mut Contents,
        returned: (&[usize], &[u64]),
    ) -> Result<()> {
        let (phase, cost_limit) = match batch.pin {
            Some(id) => (self.instances[id].phase, self.instances[id].cost_limit),
            None => (self.phase, self.cost_limit),
        };
        let refusal = (phase == Phase::Closed).then_some(self.close_reason);
        self.queue.hand_back(batch, returned, cost_limit, refusal)?;
        self.prune(id, batch);
        Ok(())
    }

    /// Leaves in a batch only what has not been handed back.
    pub fn prune(&mut self, id: InstanceId, batch: &mut Contents) {
        self.queue.prune(batch);
        if let Some(running) = &mut self.instances[id].batch {
            running.payloads = batch.data.len();
        }
    }
}

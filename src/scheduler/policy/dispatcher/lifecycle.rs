//! Adding, changing and closing instances and the model. All of it is valid under load.

use super::instances::{Instance, Offer, Phase};
use super::slots::Slots;
use super::state::{ArbiterAccess, Dispatcher};
use crate::common::fair_share::Stride;
use crate::error::{Result, Status, check_limit};
use crate::scheduler::options::*;
use crate::scheduler::policy::arbiter::Worker;
use crate::scheduler::policy::queue::{Contents, InstanceId, Rules, Transit};

impl<W: Worker> Dispatcher<W> {
    pub fn add_instance(
        &mut self,
        options: &InstanceOptions,
        worker: W,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<InstanceId> {
        if self.phase != Phase::Open {
            return Err(Status::Closed.because(c"the model is closed"));
        }
        check_limit(
            "the count of the model's instances",
            self.instances.count() + 1,
            MAX_INSTANCES,
        )?;
        self.instances.make_room()?;
        let (full_cost, stride) =
            (self.queue.lanes.rules.full_cost(), Stride::of_priority(options.priority));
        let register =
            || access.arbiter().register(worker.clone(), &options.needs, full_cost, stride);
        let claim = (!options.needs.is_empty()).then(register).transpose()?;
        let slots = match options.stream_slots {
            0 => self.queue.lanes.rules.options.max_size.clamp(1, MAX_STREAM_SLOTS),
            slots => slots,
        };
        let id = self.instances.add(worker, options, claim, self.clock, Slots::new(slots));
        self.may_have_slots = true;
        self.queue.lanes.open_pin(id);
        self.refit(access);
        Ok(id)
    }

    /// Closes an instance that has no batch and no worker, and frees its id.
    pub fn remove_instance(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        self.close_instance(id, CloseMode::Abort, access);
        self.discard_notices(id);
        self.instances.remove(id);
    }

    pub fn set_ready(
        &mut self,
        id: InstanceId,
        is_ready: bool,
        access: &mut impl ArbiterAccess<W>,
    ) {
        (self.instances[id].is_ready, self.may_have_slots) = (is_ready, true);
        self.instances.relist(id);
        if self.instances[id].is_listening() {
            self.revise_offer(id, access);
        }
        self.invalidate_offers();
    }

    pub fn set_batch_options(
        &mut self,
        options: BatchOptions,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<()> {
        options.check()?;
        self.queue.lanes.rules = Rules::new(options);
        self.queue.lanes.review_all(&self.queue.entries);
        self.refit(access);
        Ok(())
    }

    /// Level 0 means the whole model. What is already waiting stays.
    pub fn set_queue_limit(&mut self, level: u32, limit: QueueLimit) -> Result<()> {
        self.has_changed = true;
        self.queue.set_limit(level, limit)
    }

    /// Drops what can never fit any more, after a change to the instances or to a pool's limit.
    pub fn refit(&mut self, access: &mut impl ArbiterAccess<W>) {
        let (full_cost, mut has_shrunk) = (self.queue.lanes.rules.full_cost(), false);
        for id in self.instances.ids() {
            if let Some(claim) = self.instances[id].claim {
                let limit = access.arbiter().cost_limit(claim, full_cost);
                has_shrunk |= limit < std::mem::replace(&mut self.instances[id].cost_limit, limit);
            }
        }
        let open = self.instances.iter().filter(|(_, instance)| instance.phase == Phase::Open);
        let limit = open.map(|(_, instance)| instance.cost_limit).max().unwrap_or(UNLIMITED);
        has_shrunk |= limit < std::mem::replace(&mut self.cost_limit, limit);
        if has_shrunk {
            let limit_for = |pin: Option<_>| pin.map_or(limit, |id| self.instances[id].cost_limit);
            self.queue.drop_above(Status::TooLarge, limit_for);
        }
        self.has_changed = true;
        self.invalidate_offers();
    }

    /// The instance takes no more unpinned work and no new stream. What it has is run or dropped.
    pub fn close_instance(
        &mut self,
        id: InstanceId,
        mode: CloseMode,
        access: &mut impl ArbiterAccess<W>,
    ) {
        if mode == CloseMode::Abort || self.instances[id].phase == Phase::Closed {
            self.shut(id, access);
        } else {
            (self.instances[id].phase, self.is_closing) = (Phase::Draining, true);
            self.instances.relist(id);
            self.queue.lanes.flush(&self.queue.entries, Some(id));
        }
        self.refit(access);
    }

    /// Refuses new payloads. Those that it drops from now on get `reason`. A drain that `lingers`
    /// does not end until `stop_lingering`.
    pub fn close(&mut self, mode: CloseMode, reason: Status, lingers: bool) {
        match self.phase {
            Phase::Closed => return,
            Phase::Open => {
                (self.closed_at_serial, self.lingers) = (self.queue.next_serial, lingers)
            }
            Phase::Draining => self.lingers &= lingers,
        }
        (self.close_reason, self.is_closing, self.has_changed) = (reason, true, true);
        if mode == CloseMode::Abort {
            (self.phase, self.lingers) = (Phase::Closed, false);
            self.close_streams(None);
            return self.queue.drop_above(reason, |_| 0);
        }
        self.phase = Phase::Draining;
        for pin in self.instances.iter().map(|it| Some(it.0)).chain([None]) {
            self.queue.lanes.flush(&self.queue.entries, pin);
        }
    }

    pub fn stop_lingering(&mut self) {
        self.lingers = false;
    }

    /// After a panic, this closes the model, drops what waits and wakes every worker. `batches` are
    /// those that no worker has.
    #[cold]
    pub fn abandon<'a>(&mut self, batches: impl Iterator<Item = &'a mut Contents>) {
        for batch in batches {
            match std::mem::take(&mut batch.transit) {
                Transit::None => {}
                Transit::Starting(id) => {
                    self.queue.salvage_unstarted(batch);
                    self.instances[id].batch = None;
                }
                Transit::Ending(id) => {
                    self.queue.salvage_released(batch);
                    self.instances[id].batch = None;
                }
            }
        }
        (self.phase, self.close_reason, self.lingers) =
            (Phase::Closed, Status::InternalError, false);
        (self.is_closing, self.has_changed) = (true, true);
        self.instances.repair();
        let running = || self.instances.iter().filter_map(|(_, instance)| instance.batch);
        self.running = running().count() as u32;
        self.queue.salvage(running().map(|batch| batch.payloads as u64).sum());
    }

    /// A running batch keeps its instance and its model open, since it may hand payloads back.
    #[cold]
    pub(super) fn close_what_has_drained(&mut self, access: &mut impl ArbiterAccess<W>) {
        for id in self.instances.ids() {
            let is_idle = |it: &Instance<W>| {
                it.phase == Phase::Draining && it.batch.is_none() && it.slots.taken() == 0
            };
            if self.instances.get(id).is_some_and(is_idle)
                && self.queue.lanes.waiting(Some(id)) == 0
            {
                self.shut(id, access);
            }
        }
        let any_is = |phase| self.instances.iter().any(|(_, instance)| instance.phase == phase);
        self.is_closing = self.phase == Phase::Draining || any_is(Phase::Draining);
        if self.phase == Phase::Draining {
            // No instance can be added now, so nobody would ever take these.
            if !any_is(Phase::Open) {
                self.drop_pinned_to(None);
            }
            if !self.has_work() && !self.lingers {
                self.phase = Phase::Closed;
            }
        }
        if self.phase == Phase::Closed {
            (self.is_closing, self.has_changed) = (false, true);
            for id in self.instances.ids() {
                if self.instances.get(id).is_some() {
                    self.shut(id, access);
                }
            }
        }
    }

    /// Closes an instance for good, and wakes its workers.
    fn shut(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        if std::mem::replace(&mut self.instances[id].phase, Phase::Closed) != Phase::Closed {
            self.woken.push(self.instances[id].worker().clone());
        }
        self.drop_pinned_to(Some(id));
        self.replace_offer(id, Offer::None, access);
        self.invalidate_offers();
        if self.instances[id].batch.is_none() {
            self.retire(id, access);
        }
    }

    fn drop_pinned_to(&mut self, pin: Option<InstanceId>) {
        self.close_streams(pin);
        if self.queue.lanes.waiting(pin) > 0 {
            self.queue.drop_above(self.close_reason, |it| if it == pin { 0 } else { UNLIMITED });
        }
    }

    /// Gives up the pools of an instance that is closed and has no batch.
    pub(super) fn retire(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        if let Some(claim) = self.instances[id].claim.take() {
            access.arbiter().unregister(claim);
        }
        self.has_changed = true;
    }
}

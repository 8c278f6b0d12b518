//! Adding, changing and closing instances and the model, all of it valid under load.

use super::{ANYONE, ArbiterAccess, ClaimId, Dispatcher, Instance, InstanceId, Life, Offer};
use super::{Instant, NOT_PLAIN, Taken, Transit, audience};
use crate::error::{Result, Status, check_limit};
use crate::scheduler::options::*;
use crate::scheduler::policy::batching::Rules;

impl<W: Clone> Dispatcher<W> {
    pub fn add_instance(
        &mut self,
        options: &InstanceOptions,
        has_selector: bool,
        waker: W,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<InstanceId> {
        if self.life != Life::Open {
            return Err(Status::Closed.because(c"the model is closed"));
        }
        check_limit("the count of the model's instances", self.instances.len() + 1, MAX_INSTANCES)?;
        let full_cost = self.backlog.lanes.rules.full_cost();
        let register =
            || access.arbiter().register(&options.needs, full_cost, waker.clone(), has_selector);
        let claim = (!options.needs.is_empty()).then(register).transpose()?;
        let id = self.instances.insert(Instance {
            waker,
            claim,
            priority: options.priority.max(1).into(),
            score: self.clock,
            cost_limit: UNLIMITED,
            life: Life::Open,
            is_ready: !options.not_ready,
            has_selector,
            is_listener: claim.is_some() || has_selector,
            competes: false,
            workers: 0,
            offer: Offer::None,
            staked_since: Instant::ZERO,
            running_since: None,
            payloads: 0,
            first_plain: NOT_PLAIN,
            cancelled: Vec::new(),
            batches: 0,
        });
        self.listeners += u32::from(claim.is_some() || has_selector);
        self.slots = self.slots.max(id + 1);
        self.backlog.lanes.open_audience(audience(id));
        self.refit(access);
        Ok(id)
    }

    /// Frees the id of an instance that is closed and has no batch.
    pub fn forget_instance(&mut self, id: InstanceId) {
        self.listeners -= u32::from(self.instances.remove(id).is_listener);
    }

    /// After the arbiter was absorbed by another. `ids` has the claims' new ids by the old.
    pub fn renumber_claims(&mut self, ids: &[ClaimId]) {
        for (_, instance) in &mut self.instances {
            instance.claim = instance.claim.map(|old| ids[old as usize]);
        }
    }

    pub fn set_ready(&mut self, id: InstanceId, is_ready: bool) {
        self.instances[id].is_ready = is_ready;
        self.stir();
    }

    pub fn batch_options(&self) -> &BatchOptions {
        &self.backlog.lanes.rules.options
    }

    pub fn set_batch_options(
        &mut self,
        options: BatchOptions,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<()> {
        options.check()?;
        self.backlog.spill();
        self.backlog.lanes.rules = Rules::new(options);
        self.review_ring();
        self.backlog.lanes.review_all(&self.backlog.entries);
        self.backlog.made_room = true;
        self.refit(access);
        Ok(())
    }

    /// Level 0 is the whole model. What is already waiting stays.
    pub fn set_queue_limit(&mut self, level: u32, limit: QueueLimit) -> Result<()> {
        self.backlog.made_room = true;
        self.backlog.levels.set_limit(level, limit)?;
        self.review_ring();
        Ok(())
    }

    fn review_ring(&mut self) {
        let has_fixed_needs = self.instances.iter().all(|it| it.1.cost_limit == UNLIMITED);
        self.backlog.review_ring(self.life == Life::Open && has_fixed_needs);
    }

    /// After a change to the instances or to a pool's limit: drops what can now never fit.
    pub fn refit(&mut self, access: &mut impl ArbiterAccess<W>) {
        let full_cost = self.backlog.lanes.rules.full_cost();
        let mut has_shrunk = false;
        for (_, instance) in &mut self.instances {
            if let Some(claim) = instance.claim {
                let limit = access.arbiter().cost_limit(claim, full_cost);
                has_shrunk |= limit < std::mem::replace(&mut instance.cost_limit, limit);
            }
        }
        let open = self.instances.iter().filter(|(_, instance)| instance.life == Life::Open);
        let limit = open.map(|(_, instance)| instance.cost_limit).max().unwrap_or(UNLIMITED);
        has_shrunk |= limit < std::mem::replace(&mut self.cost_limit, limit);
        if has_shrunk {
            self.review_ring();
            let instances = &self.instances;
            self.backlog.drop_where(Status::TooLarge, &|audience, weight| {
                let pinned_to = audience.checked_sub(1).map(|id| &instances[id as usize]);
                weight > pinned_to.map_or(limit, |instance| instance.cost_limit)
            });
        }
        self.stir();
    }

    /// The instance takes no more unpinned work. Its pinned work is run or dropped.
    pub fn close_instance(
        &mut self,
        id: InstanceId,
        mode: CloseMode,
        access: &mut impl ArbiterAccess<W>,
    ) {
        if self.is_instance_finished(id) {
            return self.retire(id, access);
        } else if self.is_instance_closed(id) {
            return;
        }
        match mode {
            CloseMode::Drain => {
                (self.instances[id].life, self.is_draining) = (Life::Draining, true);
                self.backlog.lanes.flush(&self.backlog.entries, audience(id));
            }
            CloseMode::Abort => self.shut(id, access),
        }
        self.backlog.made_room = true;
        self.refit(access);
    }

    /// Refuses new payloads. Those that it drops from now on get `reason`.
    pub fn close(&mut self, mode: CloseMode, reason: Status) {
        if self.life == Life::Closed {
            return;
        }
        (self.life, self.close_reason) = (Life::Draining, reason);
        (self.is_draining, self.backlog.made_room) = (true, true);
        self.review_ring();
        match mode {
            CloseMode::Drain => {
                for audience in self.instances.iter().map(|it| audience(it.0)).chain([ANYONE]) {
                    self.backlog.lanes.flush(&self.backlog.entries, audience);
                }
            }
            CloseMode::Abort => {
                self.life = Life::Closed;
                self.backlog.drop_where(reason, &|_, _| true);
            }
        }
    }

    /// After a panic: closes the model, drops what waits and wakes every worker. `batches` are
    /// those that no worker has.
    #[cold]
    pub fn abandon(&mut self, batches: &mut dyn Iterator<Item = &mut Taken>) {
        for taken in batches {
            let id = match std::mem::take(&mut taken.transit) {
                Transit::None => continue,
                Transit::Starting(id) => {
                    self.backlog.salvage_unstarted(taken);
                    id
                }
                Transit::Ending(id) => {
                    self.backlog.salvage_released(taken);
                    id
                }
            };
            self.instances[id as usize].running_since = None;
        }
        (self.life, self.close_reason) = (Life::Closed, Status::InternalError);
        (self.is_draining, self.backlog.made_room, self.running) = (true, true, 0);
        let mut payloads = 0;
        for (_, instance) in &mut self.instances {
            instance.life = Life::Closed;
            self.woken.push(instance.waker.clone());
            self.running += u32::from(instance.running_since.is_some());
            payloads += instance.running_since.map_or(0, |_| instance.payloads as u64);
        }
        self.backlog.salvage(payloads);
        self.review_ring();
    }

    pub fn is_open(&self) -> bool {
        self.life == Life::Open
    }

    pub fn is_instance_closed(&self, id: InstanceId) -> bool {
        self.instances[id].life == Life::Closed
    }

    pub fn is_finished(&self) -> bool {
        self.life == Life::Closed && self.running == 0
    }

    pub fn is_instance_finished(&self, id: InstanceId) -> bool {
        self.instances[id].life == Life::Closed && self.instances[id].running_since.is_none()
    }

    /// A running batch keeps its instance and model open, since it may hand payloads back.
    #[cold]
    pub(super) fn close_what_has_drained(&mut self, access: &mut impl ArbiterAccess<W>) {
        for id in 0..self.slots {
            let is_idle =
                |it: &Instance<W>| it.life == Life::Draining && it.running_since.is_none();
            if self.instances.get(id).is_some_and(is_idle)
                && self.backlog.lanes.waiting(audience(id)) == 0
            {
                self.shut(id, access);
            }
        }
        let any_is = |life| self.instances.iter().any(|(_, instance)| instance.life == life);
        self.is_draining = self.life == Life::Draining || any_is(Life::Draining);
        if self.life == Life::Draining {
            // No instance can be added now, so nobody would ever take these.
            if !any_is(Life::Open) && self.backlog.lanes.waiting(ANYONE) > 0 {
                self.backlog.drop_where(self.close_reason, &|audience, _| audience == ANYONE);
            }
            if self.backlog.counts.waiting == 0 && self.running == 0 {
                self.life = Life::Closed;
            }
        }
        if self.life == Life::Closed {
            (self.is_draining, self.backlog.made_room) = (false, true);
            for id in 0..self.slots {
                if self.instances.contains(id) {
                    self.shut(id, access);
                }
            }
        }
    }

    fn shut(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        if self.backlog.lanes.waiting(audience(id)) > 0 {
            self.backlog.drop_where(self.close_reason, &|of, _| of == audience(id));
        }
        let instance = &mut self.instances[id];
        instance.retract(access);
        instance.life = Life::Closed;
        self.woken.push(instance.waker.clone());
        if instance.running_since.is_none() {
            self.retire(id, access);
        }
    }

    /// For an instance that is closed and has no batch.
    #[cold]
    pub(super) fn retire(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        self.instances[id].offer = Offer::None;
        if let Some(claim) = self.instances[id].claim.take() {
            access.arbiter().unregister(claim);
        }
        self.backlog.made_room = true;
    }
}

//! Keeps every instance's offer in line with the work that is ready.
//!
//! Of the workers that wait in dequeue, only as many are woken as there are batches, lowest score
//! first. An instance whose worker is elsewhere gets its offer too, but is not counted on.

use super::{ANYONE, ArbiterAccess, ClaimId, Demand, Dispatcher, Instance, InstanceId};
use super::{Life, Offer, Operation, UNLIMITED, audience};
use crate::scheduler::policy::arena::Slot;

/// The batch that an instance would take next.
pub(super) struct Work {
    pub lane: Slot,
    /// Unless it needs no pool.
    pub claim: Option<(ClaimId, Demand)>,
}

impl<W> Instance<W> {
    /// Whether an offer would have any effect.
    #[inline]
    fn is_listening(&self) -> bool {
        self.workers > 0 || if self.claim.is_some() { self.competes } else { self.has_selector }
    }

    #[inline]
    fn is_about_to_start(&self) -> bool {
        self.workers > 0
            && matches!(self.offer, Offer::Open | Offer::Staked { is_granted: true, .. })
    }
}

impl<W: Clone> Dispatcher<W> {
    #[inline(always)]
    pub(super) fn work_for(&self, id: InstanceId) -> Option<Work> {
        let (instance, lanes) = (&self.instances[id], &self.backlog.lanes);
        if instance.running_since.is_some() {
            return None;
        }
        let weight = |lane| self.backlog.head(lane).weight(&lanes.rules);
        let own = lanes.ready(audience(id)).next();
        let own = own.filter(|&lane| instance.is_ready || lanes.get(lane).name.is_control);
        let fits =
            |&lane: &Slot| instance.cost_limit == UNLIMITED || weight(lane) <= instance.cost_limit;
        let shares_work = instance.is_ready && instance.life == Life::Open;
        let shared = if shares_work { lanes.ready(ANYONE).find(fits) } else { None };
        let lane = match (own, shared) {
            (Some(own), Some(shared)) if lanes.get(shared).rank < lanes.get(own).rank => shared,
            _ => own.or(shared)?,
        };
        let claim = instance.claim.filter(|_| self.backlog.head(lane).operation != Operation::Exit);
        let claim = claim.map(|claim| {
            let cost = if instance.cost_limit == UNLIMITED { 0 } else { weight(lane) };
            (claim, Demand { cost, is_nested: self.backlog.counts.nested > 0 })
        });
        Some(Work { lane, claim })
    }

    #[inline(always)]
    pub(super) fn make_offers(&mut self, access: &mut impl ArbiterAccess<W>) {
        (self.backlog.lanes.front_changed, self.has_spare_worker) = (false, false);
        let matters = |instance: &Instance<W>| {
            instance.offer != Offer::None
                || (instance.running_since.is_none() && instance.is_listening())
        };
        if self.instances.iter().any(|(_, instance)| matters(instance)) {
            self.revise_offers(access);
        }
    }

    fn revise_offers(&mut self, access: &mut impl ArbiterAccess<W>) {
        let mut starting = 0;
        for id in 0..self.slots {
            let Some(instance) = self.instances.get(id) else { continue };
            let Some(work) = instance.is_listening().then(|| self.work_for(id)).flatten() else {
                self.retract(id, access);
                continue;
            };
            let has_own_work = self.backlog.lanes.ready(audience(id)).next().is_some();
            if instance.workers > 0 && instance.offer == Offer::None && !has_own_work {
                self.has_spare_worker = true;
            } else {
                self.offer(id, &work, access);
                starting += usize::from(self.instances[id].is_about_to_start() && !has_own_work);
            }
        }
        while self.has_spare_worker && starting < self.backlog.lanes.batches_ready() {
            let spare =
                self.instances.iter().filter(|it| it.1.workers > 0 && it.1.offer == Offer::None);
            let spare = spare.filter_map(|(id, it)| Some((it.score, id, self.work_for(id)?)));
            let Some((_, id, work)) = spare.min_by_key(|candidate| candidate.0) else {
                self.has_spare_worker = false;
                break;
            };
            self.offer(id, &work, access);
            if let Some((claim, demand)) = work.claim {
                let arbiter = access.arbiter();
                arbiter.settle();
                let is_granted = arbiter.is_granted(claim);
                self.instances[id].offer = Offer::Staked { demand, is_granted };
            }
            starting += usize::from(self.instances[id].is_about_to_start());
        }
    }

    #[inline]
    fn offer(&mut self, id: InstanceId, work: &Work, access: &mut impl ArbiterAccess<W>) {
        let instance = &mut self.instances[id];
        let wakes = instance.workers > 0 || instance.has_selector;
        match (work.claim, instance.offer) {
            (None, Offer::Open) => {}
            (None, _) => {
                self.retract(id, access);
                let instance = &mut self.instances[id];
                instance.offer = Offer::Open;
                if wakes {
                    self.woken.push(instance.waker.clone());
                }
            }
            (Some((_, wanted)), Offer::Staked { demand, .. }) if wanted == demand => {}
            (Some((claim, _)), _)
                if instance.workers == 0 && access.arbiter().has_lapsed(claim) =>
            {
                self.retract(id, access);
            }
            (Some((claim, demand)), _) => {
                access.arbiter().stake(claim, demand, wakes);
                instance.offer = Offer::Staked { demand, is_granted: false };
            }
        }
    }

    #[inline(always)]
    pub(super) fn retract(&mut self, id: InstanceId, access: &mut impl ArbiterAccess<W>) {
        let instance = &mut self.instances[id];
        if let (Offer::Staked { .. }, Some(claim)) = (instance.offer, instance.claim) {
            let arbiter = access.arbiter();
            // Having missed its turn, it competes again only when its worker is back.
            instance.competes &= !arbiter.has_lapsed(claim);
            arbiter.withdraw(claim);
        }
        instance.offer = Offer::None;
    }
}

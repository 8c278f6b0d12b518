//! Keeps every instance's offer in line with the work that is ready.
//!
//! Of the workers that wait in dequeue, only as many are woken as there are batches, lowest score
//! first. An instance whose worker is elsewhere gets its offer too, but is not counted on.

use super::{ANYONE, Arbiter, ArbiterAccess, ClaimId, Demand, Dispatcher, Instance, InstanceId};
use super::{Life, Miss, Offer, Operation, UNLIMITED, audience};
use crate::common::arena::Slot;
use crate::scheduler::policy::backlog::{Backlog, RING};
use crate::sync::Instant;

/// The batch that an instance would take next.
pub(super) struct Work {
    pub lane: Slot,
    /// Unless it needs no pool.
    pub claim: Option<(ClaimId, Demand)>,
}

impl<W: Clone> Instance<W> {
    /// Whether an offer would have any effect.
    fn is_listening(&self) -> bool {
        self.workers > 0 || if self.claim.is_some() { self.competes } else { self.has_selector }
    }

    fn is_about_to_start(&self) -> bool {
        self.workers > 0
            && matches!(self.offer, Offer::Open | Offer::Staked { is_granted: true, .. })
    }

    fn shares_work(&self) -> bool {
        self.is_ready && self.life == Life::Open
    }

    pub(super) fn work(&self, id: InstanceId, backlog: &Backlog) -> Option<Work> {
        if self.running_since.is_some() {
            None
        } else if backlog.counts.waiting > 0 {
            self.work_in_lanes(id, backlog)
        } else if backlog.ring.is_ready && self.shares_work() {
            Some(Work { lane: RING, claim: self.claim.map(|claim| (claim, Demand::default())) })
        } else {
            None
        }
    }

    fn work_in_lanes(&self, id: InstanceId, backlog: &Backlog) -> Option<Work> {
        let lanes = &backlog.lanes;
        let weight = |lane| backlog.head(lane).weight(&lanes.rules);
        let own = lanes.ready(audience(id)).next();
        let own = own.filter(|&lane| self.is_ready || lanes.get(lane).name.is_control);
        let fits = |&lane: &Slot| self.cost_limit == UNLIMITED || weight(lane) <= self.cost_limit;
        let shared = if self.shares_work() { lanes.ready(ANYONE).find(fits) } else { None };
        let lane = match (own, shared) {
            (Some(own), Some(shared)) if lanes.get(shared).rank < lanes.get(own).rank => shared,
            _ => own.or(shared)?,
        };
        let claim = self.claim.filter(|_| backlog.head(lane).operation != Operation::Exit);
        let claim = claim.map(|claim| {
            let cost = if self.cost_limit == UNLIMITED { 0 } else { weight(lane) };
            (claim, Demand { cost, is_nested: backlog.counts.nested > 0 })
        });
        Some(Work { lane, claim })
    }

    /// For a worker that is here. Returns the largest batch cost that it can afford.
    pub(super) fn claim_now(
        &mut self,
        claim: ClaimId,
        demand: Demand,
        now: Instant,
        arbiter: &mut Arbiter<W>,
    ) -> Result<u64, Miss> {
        arbiter.stake(claim, demand, true);
        arbiter.settle_for(claim);
        if arbiter.is_granted(claim) {
            return Ok(arbiter.affordable(claim));
        }
        self.note_stake(demand, now);
        Err(Miss::NoWork)
    }

    fn note_stake(&mut self, demand: Demand, now: Instant) {
        if !matches!(self.offer, Offer::Staked { .. }) {
            self.staked_since = now;
        }
        self.offer = Offer::Staked { demand, is_granted: false };
    }

    /// False if that takes the arbiter, which is not at hand.
    pub(super) fn retract(&mut self, access: &mut impl ArbiterAccess<W>) -> bool {
        if let (Offer::Staked { .. }, Some(claim)) = (self.offer, self.claim) {
            if !access.is_at_hand() {
                return false;
            }
            let arbiter = access.arbiter();
            // Having missed its turn, it competes again only when its worker is back.
            self.competes &= !arbiter.has_lapsed(claim);
            arbiter.withdraw(claim);
        }
        self.offer = Offer::None;
        true
    }
}

impl<W: Clone> Dispatcher<W> {
    pub(super) fn work_for(&self, id: InstanceId) -> Option<Work> {
        self.instances[id].work(id, &self.backlog)
    }

    /// False if some offer has to wait until the arbiter is at hand.
    pub(super) fn revise_offers(&mut self, access: &mut impl ArbiterAccess<W>) -> bool {
        let (mut starting, mut is_done, mut has_spare_worker) = (0, true, false);
        for id in 0..self.slots {
            let Some(instance) = self.instances.get_mut(id) else { continue };
            let work =
                if instance.is_listening() { instance.work(id, &self.backlog) } else { None };
            let Some(work) = work else {
                is_done &= instance.offer == Offer::None || instance.retract(access);
                continue;
            };
            let has_own_work =
                work.lane != RING && self.backlog.lanes.ready(audience(id)).next().is_some();
            if instance.workers > 0 && instance.offer == Offer::None && !has_own_work {
                has_spare_worker = true;
            } else {
                is_done &= self.offer(id, &work, access);
                starting += usize::from(self.instances[id].is_about_to_start() && !has_own_work);
            }
        }
        while has_spare_worker && starting < self.batches_ready() {
            let (Some((id, work)), has_another) = self.first_spare_worker() else { break };
            has_spare_worker = has_another;
            self.offer(id, &work, access);
            if let Some((claim, demand)) = work.claim.filter(|_| access.is_at_hand()) {
                let arbiter = access.arbiter();
                arbiter.settle();
                let is_granted = arbiter.is_granted(claim);
                self.instances[id].offer = Offer::Staked { demand, is_granted };
            }
            starting += usize::from(self.instances[id].is_about_to_start());
        }
        self.has_spare_worker = has_spare_worker;
        is_done
    }

    /// Also says whether there is another.
    fn first_spare_worker(&self) -> (Option<(InstanceId, Work)>, bool) {
        let (mut first, mut lowest, mut count) = (None, u128::MAX, 0);
        for (id, instance) in &self.instances {
            let is_spare = instance.workers > 0 && instance.offer == Offer::None;
            let Some(work) = is_spare.then(|| self.work_for(id)).flatten() else { continue };
            count += 1;
            if instance.score < lowest {
                (first, lowest) = (Some((id, work)), instance.score);
            }
        }
        (first, count > 1)
    }

    /// About how many batches of unpinned payloads are ready.
    fn batches_ready(&self) -> usize {
        match &self.backlog.ring {
            ring if ring.is_ready => ring.len.div_ceil(ring.batch_size) as usize,
            _ => self.backlog.lanes.batches_ready(),
        }
    }

    /// Without the arbiter, a worker that can be woken stakes its own claim. False for any other.
    fn offer(&mut self, id: InstanceId, work: &Work, access: &mut impl ArbiterAccess<W>) -> bool {
        let instance = &mut self.instances[id];
        let wakes = instance.workers > 0 || instance.has_selector;
        match (work.claim, instance.offer) {
            (Some((_, wanted)), Offer::Staked { demand, .. }) if wanted == demand => {}
            (Some((claim, demand)), _) if access.is_at_hand() => {
                if instance.workers == 0 && access.arbiter().has_lapsed(claim) {
                    return instance.retract(access);
                }
                access.arbiter().stake(claim, demand, wakes);
                instance.note_stake(demand, self.backlog.lanes.clock.now);
            }
            (Some(_), _) if !wakes => return false,
            (_, Offer::Open) => {}
            _ if !instance.retract(access) => return false,
            _ => {
                instance.offer = Offer::Open;
                if wakes {
                    self.woken.push(instance.waker.clone());
                }
            }
        }
        true
    }

    /// Whether an instance waits for pools and none is about to start. For a settled arbiter.
    pub fn is_short_of_pools(&self, arbiter: &Arbiter<W>) -> bool {
        let mut is_short = false;
        for (_, instance) in &self.instances {
            match (instance.offer, instance.claim) {
                (Offer::None, _) => {}
                (Offer::Staked { .. }, Some(claim)) if arbiter.is_waiting(claim) => is_short = true,
                _ => return false,
            }
        }
        is_short
    }

    /// `now` is asked only if this is a change.
    pub fn set_short_of_pools(&mut self, is_short: bool, now: impl FnOnce() -> Instant) {
        let clock = &mut self.backlog.lanes.clock;
        if clock.is_short_of_pools != is_short {
            clock.advance(now());
            clock.is_short_of_pools = is_short;
        }
    }
}

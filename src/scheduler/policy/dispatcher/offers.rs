//! Keeps the offers in line with the work that is ready.
//!
//! Idle instances are offered work by their scores, until as many are about to start as there are
//! batches. An instance that must wait for pools or for a selector's worker is not counted on, so
//! the other kinds get offers too. No kind gets more offers than there are batches.

use std::cmp::Reverse;

use super::instances::Offer;
use super::state::{ArbiterAccess, Dispatcher};
use crate::scheduler::options::{Operation, UNLIMITED};
use crate::scheduler::policy::arbiter::{Answer, ClaimId, Demand, Worker};
use crate::scheduler::policy::queue::{InstanceId, LaneId};
use crate::sync::{Instant, fail_point};

/// The batch that an instance would take next.
pub(super) struct Work {
    /// `None` if it is the notice of a stream's end.
    pub lane: Option<LaneId>,
    /// `None` if the batch needs no pools.
    pub claim: Option<(ClaimId, Demand)>,
}

/// What the offers have come to, during one revision.
#[derive(Default)]
struct Progress {
    /// How many instances are about to start on unpinned work.
    starting: usize,
    any_lacks_pools: bool,
    any_has_pools: bool,
}

impl<W: Worker> Dispatcher<W> {
    /// Moves streams on, closes what has drained, and makes and retracts offers.
    pub fn react(&mut self, access: &mut impl ArbiterAccess<W>) {
        if self.queue.has_terms {
            self.move_streams();
        }
        if self.is_closing {
            self.close_what_has_drained(access);
        }
        let has_more_batches =
            || self.instances.idle > 0 && self.queue.lanes.batches_ready() > self.batches_offered;
        if self.queue.lanes.front_changed || has_more_batches() {
            fail_point("scheduler react");
            self.revise_offers(access);
        }
    }

    fn revise_offers(&mut self, access: &mut impl ArbiterAccess<W>) {
        while let Some(id) = self.queue.lanes.next_pin_with_news() {
            if self.instances.get(id).is_some_and(|instance| instance.is_listening()) {
                self.revise_offer(id, access);
            }
        }
        self.instances.kinds.iter_mut().for_each(|(_, kind)| kind.offers = 0);
        let (mut progress, mut next) = (Progress::default(), self.instances.first_offered());
        while let Some(id) = next {
            next = self.instances.offered_after(id);
            self.revise_offer(id, access);
            self.count_offer(id, &mut progress);
        }
        self.batches_offered = self.queue.lanes.batches_ready();
        if self.instances.idle > 0 && progress.starting < self.batches_offered {
            self.offer_to_idle_instances(&mut progress, access);
        }
        self.queue.lanes.clock.is_short_of_pools =
            progress.any_lacks_pools && !progress.any_has_pools;
        self.queue.lanes.front_changed = false;
    }

    fn offer_to_idle_instances(
        &mut self,
        progress: &mut Progress,
        access: &mut impl ArbiterAccess<W>,
    ) {
        let instances = &self.instances;
        self.candidates.clear();
        self.candidates.extend(instances.kinds.iter().filter_map(|it| instances.candidate(it.1)));
        while progress.starting < self.batches_offered {
            let Some(Reverse((_, _, id))) = self.candidates.pop() else { break };
            let kind = self.instances[id].kind;
            if self.instances.kinds[kind].offers < self.batches_offered
                && self.revise_offer(id, access)
            {
                self.count_offer(id, progress);
                self.candidates.extend(self.instances.candidate(&self.instances.kinds[kind]));
            }
        }
    }

    fn count_offer(&mut self, id: InstanceId, progress: &mut Progress) {
        let instance = &self.instances[id];
        let answer = match instance.offer {
            Offer::None => return,
            Offer::Woken => Answer::Granted,
            Offer::Requested { answer, .. } => answer,
        };
        progress.any_lacks_pools |= answer == Answer::LacksPools;
        progress.any_has_pools |= answer == Answer::Granted;
        let has_pinned_work = self.queue.lanes.ready(Some(id)).next().is_some();
        if instance.is_listening() && !has_pinned_work {
            progress.starting += usize::from(answer == Answer::Granted && instance.workers > 0);
            let kind = instance.kind;
            self.instances.kinds[kind].offers += 1;
        }
    }

    /// Offers an instance the work that it would take next, or retracts its offer if there is
    /// none. True if it has an offer now.
    pub(super) fn revise_offer(
        &mut self,
        id: InstanceId,
        access: &mut impl ArbiterAccess<W>,
    ) -> bool {
        let (work, instance) = (self.work_for(id), &self.instances[id]);
        // Where no rival can be in the way, a worker that waits need only be woken.
        let asks_itself = instance.has_ample_pools && instance.workers > 0;
        match (work.map(|work| work.claim.filter(|_| !asks_itself)), instance.offer) {
            (Some(Some((_, wanted))), Offer::Requested { demand, .. }) if wanted == demand => {}
            (Some(Some((claim, demand))), _) => {
                let away_since =
                    if instance.is_listening() { Instant::NEVER } else { instance.released_at };
                let answer = access.arbiter().request(claim, demand, away_since, self.queue.now());
                self.note_request(id, demand, answer);
            }
            (Some(None), Offer::Woken) => {}
            (Some(None), _) if instance.is_listening() => {
                self.woken.push(instance.worker().clone());
                self.replace_offer(id, Offer::Woken, access);
            }
            _ => self.replace_offer(id, Offer::None, access),
        }
        self.instances[id].offer != Offer::None
    }

    pub(super) fn note_request(&mut self, id: InstanceId, demand: Demand, answer: Answer) {
        let since = match self.instances[id].offer {
            Offer::Requested { since, .. } => since,
            _ => self.queue.now(),
        };
        self.instances[id].offer = Offer::Requested { demand, answer, since };
        self.instances.relist(id);
    }

    /// Withdraws any request for pools, and gives the instance an offer that needs none.
    pub(super) fn replace_offer(
        &mut self,
        id: InstanceId,
        offer: Offer,
        access: &mut impl ArbiterAccess<W>,
    ) {
        let instance = &mut self.instances[id];
        if let (Offer::Requested { .. }, Some(claim)) = (instance.offer, instance.claim) {
            access.arbiter().withdraw(claim);
        }
        instance.offer = offer;
        self.instances.relist(id);
    }

    pub(super) fn work_for(&self, id: InstanceId) -> Option<Work> {
        let (instance, lanes) = (&self.instances[id], &self.queue.lanes);
        if instance.batch.is_some() {
            return None;
        } else if instance.slots.notices.first().is_some() {
            return Some(Work { lane: None, claim: None });
        }
        let cost = |lane| self.queue.head(lane).lone_cost(&lanes.rules);
        let has_fixed_needs = instance.cost_limit == UNLIMITED;
        let pinned = lanes.ready(Some(id)).next();
        let pinned = pinned.filter(|&lane| instance.is_ready || lanes.get(lane).name.is_control);
        let fits = |&lane: &LaneId| has_fixed_needs || cost(lane) <= instance.cost_limit;
        let unpinned =
            instance.takes_unpinned_work().then(|| lanes.ready(None).find(fits)).flatten();
        let lane = match (pinned, unpinned) {
            (Some(pinned), Some(other)) if lanes.get(other).rank < lanes.get(pinned).rank => other,
            _ => pinned.or(unpinned)?,
        };
        let claim = instance.claim.filter(|_| self.queue.head(lane).operation != Operation::Exit);
        let claim = claim.map(|claim| {
            let least_cost = if has_fixed_needs { 0 } else { cost(lane) };
            let most_cost = if has_fixed_needs { 0 } else { lanes.rules.most_cost(least_cost) };
            (claim, Demand { least_cost, most_cost, is_nested: self.queue.nested > 0 })
        });
        Some(Work { lane: Some(lane), claim })
    }
}

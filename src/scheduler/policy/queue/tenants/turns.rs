//! The order in which tenants' payloads run, by start-time fair queueing.
//!
//! On each level, a tenant has a fair-share score that rises with the cost that it is served. A
//! payload's *place* is the score that its tenant will have when the payloads before it have run.
//! Lanes sort by place, so one batch mixes the tenants by their weights, and the lane with the
//! lowest place goes first.
//!
//! A tenant is not charged for a payload that is dropped, so the places behind that one must move
//! up. Moving them all would take too long. So places are given just before a batch is taken, and
//! only at the front of a tenant's queue, as far as its recent arrivals and departures pay for.
//! Payloads without a place wait behind those with one. A place moves back only if the tenant puts
//! a payload ahead of it or loses weight, so no payload starves.

use foldhash::HashMap;

use crate::common::arena::{Arena, Slot};
use crate::common::fair_share::{Score, Stride};
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::common::sorted_list::{SortedList, sorted_by};
use crate::error::Result;
use crate::scheduler::policy::queue::entry::{Entry, Rank, Sorting};
use crate::scheduler::policy::queue::lanes::Lanes;

/// How many places each arrival or departure pays for. A batch of one key reaches this many times
/// deeper into a tenant's queue than its own size, if the tenant uses as many keys.
const PLACES_PER_CHANGE: usize = 16;

type ShareId = Slot;

/// One tenant on one level. It lasts while any of its payloads waits or runs.
#[derive(Default)]
struct Share {
    tenant: u64,
    level: u16,
    weight: u32,
    members: usize,
    /// The payloads that are in lanes, in the order that they would have without tenants.
    queue: SortedList<Member, ByOwnRank>,
    queue_cost: u64,
    score: Score,
    /// How many places are to be set before the next batch. Above 0, the share is in `changed`.
    budget: usize,
    has_new_weight: bool,
    links: Links,
}

/// What a payload has here.
#[derive(Default)]
pub struct Member {
    share: Option<ShareId>,
    is_queued: bool,
    /// What its entry has while it has no place.
    rank: Rank,
    sorting: (Sorting, u64),
    links: Links,
}

linked_by!(Changed for Share: links);
sorted_by!(ByOwnRank for Member: links, Rank = |member| member.rank);

#[derive(Clone, Copy, Default)]
struct Level {
    clock: Score,
    shares: u32,
}

pub struct Turns {
    /// This lies beside the entries.
    pub members: Arena<Member>,
    shares: Arena<Share>,
    ids: HashMap<(u64, u16), ShareId>,
    levels: Vec<Level>,
    changed: LinkedList<Share, Changed>,
}

impl Turns {
    /// `levels` counts level 0.
    pub fn new(count: usize) -> Result<Self> {
        let (members, shares, ids, mut levels, changed): (_, _, _, Vec<_>, _) = Default::default();
        levels.try_reserve_exact(count)?;
        levels.resize(count, Level::default());
        Ok(Self { members, shares, ids, levels, changed })
    }

    /// For a payload that enters a lane. Without memory for its share, it gets no place.
    pub fn add(&mut self, slot: Slot, entry: &Entry, cost: u64, (tenant, weight): (u64, u32)) {
        if self.members[slot].share.is_some_and(|id| self.shares[id].level != entry.rank_level) {
            self.forget(slot);
        }
        let known = self.members[slot].share;
        let Some(id) = known.or_else(|| self.join(tenant, entry.rank_level, weight).ok()) else {
            return;
        };
        let (rank, sorting) = (entry.rank(), (entry.sorting, entry.sort_key));
        self.members[slot] =
            Member { share: Some(id), is_queued: true, rank, sorting, links: Links::default() };
        let share = &mut self.shares[id];
        // Being idle earns no credit.
        let clock = self.levels[usize::from(share.level)].clock;
        share.score.catch_up(clock.less(share.queue_cost, share.stride()));
        share.queue_cost += cost;
        share.queue.insert(&mut self.members, slot);
        self.note_change(id, PLACES_PER_CHANGE);
    }

    /// Charges the tenant of a payload that starts. Follow this with `remove`.
    pub fn charge(&mut self, slot: Slot, entry: &Entry, cost: u64, leads_batch: bool) {
        let member = &self.members[slot];
        let Some(id) = member.share.filter(|_| member.is_queued) else { return };
        let share = &mut self.shares[id];
        let (level, stride) = (&mut self.levels[usize::from(share.level)], share.stride());
        // A payload that only fills a batch runs ahead of its turn, and must not move the clock.
        if entry.sorting == Sorting::Place
            && (leads_batch || entry.sort_key <= level.clock.to_key())
        {
            level.clock.catch_up(Score::from_key(entry.sort_key).min(share.score));
            // If the clock stood still while newcomers were served, they could starve the others.
            level.clock.charge(cost, stride.shared_by(level.shares));
        }
        share.score.charge(cost, stride);
    }

    /// For a payload that has left its lane.
    pub fn remove(&mut self, slot: Slot, entry: &mut Entry, cost: u64) {
        let member = &mut self.members[slot];
        let Some(id) = member.share.filter(|_| member.is_queued) else { return };
        (member.is_queued, (entry.sorting, entry.sort_key)) = (false, member.sorting);
        self.shares[id].queue.remove(&mut self.members, slot);
        self.shares[id].queue_cost -= cost;
        self.note_change(id, PLACES_PER_CHANGE);
    }

    /// For a payload that has ended.
    pub fn forget(&mut self, slot: Slot) {
        let Some(id) = self.members[slot].share.take() else { return };
        self.shares[id].members -= 1;
        if self.shares[id].members == 0 {
            if self.shares[id].budget > 0 {
                self.changed.remove(&mut self.shares, id);
            }
            let Share { tenant, level, .. } = std::mem::take(&mut self.shares[id]);
            self.levels[usize::from(level)].shares -= 1;
            self.ids.remove(&(tenant, level));
            self.shares.free(id);
        }
    }

    pub fn reweigh(&mut self, tenant: u64, weight: u32) {
        for level in 0..self.levels.len() as u16 {
            if let Some(&id) = self.ids.get(&(tenant, level)) {
                (self.shares[id].weight, self.shares[id].has_new_weight) = (weight, true);
                self.note_change(id, self.shares[id].queue.len() + 1);
            }
        }
    }

    /// Brings the places up to date. Follow this with the lanes' `review_stale`.
    pub fn place(&mut self, lanes: &mut Lanes, entries: &mut Arena<Entry>) {
        while let Some(id) = self.changed.first() {
            self.changed.remove(&mut self.shares, id);
            let share = &mut self.shares[id];
            let budget = std::mem::take(&mut share.budget);
            let (mut score, mut may_move_back) =
                (share.score, std::mem::take(&mut share.has_new_weight));
            for (index, slot) in share.queue.iter(&self.members).enumerate() {
                let entry = &entries[slot];
                let place = (entry.sorting == Sorting::Place).then_some(entry.sort_key);
                may_move_back |= place.is_none();
                let sorting = match place {
                    _ if index < budget && may_move_back => (Sorting::Place, score.to_key()),
                    Some(place) if index < budget => (Sorting::Place, score.to_key().min(place)),
                    // Its place might be ahead of those that have just moved back.
                    Some(_) if may_move_back => self.members[slot].sorting,
                    _ => break,
                };
                score.charge(entry.lone_cost(&lanes.rules), share.stride());
                if sorting != (entry.sorting, entry.sort_key) {
                    lanes.resort(entries, slot, sorting);
                }
            }
        }
    }

    fn join(&mut self, tenant: u64, level: u16, weight: u32) -> Result<ShareId> {
        self.ids.try_reserve(1)?;
        self.shares.make_room()?;
        let id = *self.ids.entry((tenant, level)).or_insert_with(|| {
            self.levels[usize::from(level)].shares += 1;
            self.shares.insert(Share { tenant, level, weight, ..Share::default() })
        });
        self.shares[id].members += 1;
        Ok(id)
    }

    fn note_change(&mut self, id: ShareId, places: usize) {
        if self.shares[id].budget == 0 {
            self.changed.push(&mut self.shares, id);
        }
        self.shares[id].budget = self.shares[id].budget.saturating_add(places);
    }
}

impl Share {
    fn stride(&self) -> Stride {
        Stride::of_weight(self.weight)
    }
}

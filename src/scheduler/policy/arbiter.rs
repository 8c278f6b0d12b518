//! Whose turn it is, among the instances that need pools.
//!
//! Start-time fair queueing. Each instance has a *claim*, whose score rises with what it is served,
//! and the waiting claim with the lowest goes first. A claim never starts to wait with less than
//! the score of the latest grant on its pools, so being new or idle earns no credit. A grant is all
//! or nothing. What a claim that does not fit needs is set aside from those behind it, who may have
//! only the rest: large needs never starve, and unrelated work never waits.
//!
//! Waking a worker can take far longer than a short batch, and pools would lie idle meanwhile. So of
//! two claims that tie and need the same, the one whose worker is here first may *take over* the
//! other's grant. Its score then rises, so it passes each rival at most once.

use std::mem::replace;

use super::pools::{Pool, Pools, Share};
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::Links;
use crate::common::sorted_list::{SortedList, sorted_by};
use crate::error::Result;
use crate::scheduler::options::{Need, PoolName, UNLIMITED};
use crate::sync::fail_point;

pub type ClaimId = Slot;

/// How many of the latest grants are looked at for one to take over.
const RECENT_GRANTS: usize = 4;

/// What an instance wants its pools for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Demand {
    /// Of the smallest batch that it can form.
    pub cost: u64,
    /// A running batch may be waiting for this one, so waiters do not hold it back.
    pub is_nested: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Idle,
    Waiting,
    /// Has its pools, and its worker has not come yet.
    Granted,
    /// Lost its grant to a sweep. Its model has not been told.
    Lapsed,
    Holding,
}

pub struct Claim {
    shares: Vec<Share>,
    waker: usize,
    full_cost: u64,
    score: u128,
    serial: u64,
    stage: Stage,
    demand: Demand,
    wakes: bool,
    /// A selector's workers take whatever is granted, so no grant waits for a certain one.
    has_selector: bool,
    /// A sweep has seen it granted, and its worker has not come since.
    is_overdue: bool,
    links: Links,
}

sorted_by!(ByScore for Claim: links, (u128, u64) = |claim| (claim.score, claim.serial));

/// `W` says whom to wake for a claim.
pub struct Arbiter<W> {
    pub pools: Pools,
    /// For the shell to wake, once it has unlocked.
    pub woken: Vec<W>,
    claims: Arena<Claim>,
    wakers: slab::Slab<W>,
    waiting: SortedList<Claim, ByScore>,
    nested_waiters: usize,
    pools_with_waiters: usize,
    unclaimed_grants: usize,
    /// Latest first. They may have been collected since.
    recent_grants: [Option<ClaimId>; RECENT_GRANTS],
    /// Has begun to wait since the last `settle`.
    newcomer: Option<ClaimId>,
    /// Whether a waiter may have become able to go since the last `settle`.
    is_unsettled: bool,
    serial: u64,
}

impl<W> Default for Arbiter<W> {
    fn default() -> Self {
        Self {
            pools: Pools::default(),
            woken: Vec::new(),
            claims: Arena::default(),
            wakers: slab::Slab::new(),
            waiting: SortedList::default(),
            nested_waiters: 0,
            pools_with_waiters: 0,
            unclaimed_grants: 0,
            recent_grants: [None; RECENT_GRANTS],
            newcomer: None,
            is_unsettled: false,
            serial: 0,
        }
    }
}

impl<W: Clone> Arbiter<W> {
    pub fn register(
        &mut self,
        needs: &[Need],
        full_cost: u64,
        waker: W,
        has_selector: bool,
    ) -> Result<ClaimId> {
        Pools::check(needs)?;
        self.claims.make_room()?;
        let id = self.claims.insert(Claim {
            shares: Vec::new(),
            waker: self.wakers.insert(waker),
            full_cost,
            score: 0,
            serial: 0,
            stage: Stage::Idle,
            demand: Demand::default(),
            wakes: false,
            has_selector,
            is_overdue: false,
            links: Links::default(),
        });
        self.claims[id].shares =
            needs.iter().map(|need| self.pools.add_user(need, full_cost)).collect();
        self.is_unsettled = true;
        Ok(id)
    }

    pub fn unregister(&mut self, id: ClaimId) {
        self.withdraw(id);
        let claim = &mut self.claims[id];
        for share in std::mem::take(&mut claim.shares) {
            self.pools.remove_user(share, claim.full_cost);
        }
        self.wakers.remove(claim.waker);
        self.claims.free(id);
    }

    pub fn set_limit(&mut self, pool: &PoolName, limit: Option<u64>) {
        self.is_unsettled = true;
        self.pools.set_limit(pool, limit);
    }

    /// Takes over an arbiter of other pools as it stands. Returns its claims' new ids by the old.
    pub fn absorb(&mut self, mut other: Self) -> Vec<ClaimId> {
        let pools = self.pools.absorb(other.pools);
        let mut ids = vec![0; other.claims.slots().len()];
        for old in other.claims.slots() {
            let claim = &mut other.claims[old];
            let mut shares = std::mem::take(&mut claim.shares);
            if !shares.is_empty() {
                shares.iter_mut().for_each(|share| share.pool = pools[share.pool]);
                let waker = self.wakers.insert(other.wakers.remove(claim.waker));
                let serial = self.serial + claim.serial;
                ids[old as usize] = self.claims.insert(Claim { shares, waker, serial, ..*claim });
                self.count_in(ids[old as usize]);
            }
        }
        self.serial += other.serial;
        ids
    }

    /// After a panic: works everything out again from each claim's stage, and has all look again.
    pub fn repair(&mut self) {
        self.pools.forget_claims();
        self.waiting = SortedList::default();
        (self.nested_waiters, self.pools_with_waiters, self.unclaimed_grants) = (0, 0, 0);
        self.claims.slots().for_each(|id| self.count_in(id));
        self.woken.extend(self.wakers.iter().map(|(_, waker)| waker.clone()));
        self.is_unsettled = true;
    }

    fn count_in(&mut self, id: ClaimId) {
        let claim = &self.claims[id];
        match claim.stage {
            Stage::Idle | Stage::Lapsed => {}
            Stage::Waiting => self.start_waiting(id),
            stage => {
                self.unclaimed_grants += usize::from(stage == Stage::Granted);
                for share in &claim.shares {
                    self.pools[share.pool].used += share.at(claim.demand.cost);
                }
            }
        }
    }

    /// The largest batch cost that the claim's pools can ever hold. If a full batch now costs more
    /// than before, derived limits rise with it; they never fall under payloads already accepted.
    pub fn cost_limit(&mut self, id: ClaimId, full_cost: u64) -> u64 {
        let claim = &mut self.claims[id];
        if full_cost > claim.full_cost {
            for &share in &claim.shares {
                self.pools.move_full_need(share, claim.full_cost, full_cost);
            }
            (claim.full_cost, self.is_unsettled) = (full_cost, true);
        }
        let limits = claim.shares.iter().map(|&it| self.pools.cost_limit(it, claim.full_cost));
        limits.min().unwrap_or(UNLIMITED)
    }

    /// Makes the claim wait for `demand`, unless it already waits or is granted for just that.
    /// `wakes` says whether a grant should be announced.
    pub fn stake(&mut self, id: ClaimId, demand: Demand, wakes: bool) {
        let claim = &mut self.claims[id];
        claim.wakes = wakes;
        match claim.stage {
            Stage::Idle | Stage::Lapsed => self.join_the_line(id),
            Stage::Waiting if claim.demand == demand => return,
            Stage::Granted if claim.demand.cost == demand.cost => return,
            // It keeps its place.
            _ => self.withdraw(id),
        }
        let claim = &mut self.claims[id];
        (claim.stage, claim.demand) = (Stage::Waiting, demand);
        self.newcomer = Some(id);
        self.start_waiting(id);
    }

    fn start_waiting(&mut self, id: ClaimId) {
        let claim = &self.claims[id];
        self.nested_waiters += usize::from(claim.demand.is_nested);
        for share in &claim.shares {
            self.pools_with_waiters += usize::from(self.pools[share.pool].waiters == 0);
            self.pools[share.pool].waiters += 1;
        }
        self.waiting.insert(&mut self.claims, id);
        self.is_unsettled = true;
    }

    fn join_the_line(&mut self, id: ClaimId) {
        let claim = &mut self.claims[id];
        let clocks =
            claim.shares.iter().filter_map(|share| self.pools[share.pool].contended_clock());
        let clock = clocks.max().unwrap_or(0);
        // A claim links its pools. Were one's clock left behind, that one's users would starve it.
        claim.shares.iter().for_each(|share| self.pools[share.pool].advance_clock(clock));
        claim.is_overdue = false;
        self.serial += 1;
        (claim.score, claim.serial) = (claim.score.max(clock), self.serial);
    }

    /// Ends whatever the claim waits for or holds.
    pub fn withdraw(&mut self, id: ClaimId) {
        let claim = &mut self.claims[id];
        match replace(&mut claim.stage, Stage::Idle) {
            Stage::Idle | Stage::Lapsed => return,
            Stage::Waiting => self.stop_waiting(id),
            stage => {
                self.unclaimed_grants -= usize::from(stage != Stage::Holding);
                for share in &claim.shares {
                    self.pools[share.pool].used -= share.at(claim.demand.cost);
                }
            }
        }
        self.is_unsettled = true;
    }

    /// Grants until nothing more fits. Call it after a series of changes.
    pub fn settle(&mut self) {
        if std::mem::take(&mut self.is_unsettled) {
            while let Some(id) = self.next_to_go() {
                self.grant(id);
            }
            let may_take_over =
                |&id: &ClaimId| self.claims[id].wakes && self.grant_to_take_over(id).is_some();
            if let Some(id) = self.newcomer.filter(may_take_over) {
                self.woken.push(self.wakers[self.claims[id].waker].clone());
            }
            self.newcomer = None;
        }
    }

    /// Settles for a claim whose worker is here: there is no need to wake it.
    pub fn settle_for(&mut self, id: ClaimId) {
        (self.claims[id].wakes, self.claims[id].is_overdue) = (false, false);
        self.settle();
        if let Some(other) = self.grant_to_take_over(id) {
            self.withdraw(other);
            self.grant(id);
            self.claims[other].stage = Stage::Waiting;
            self.start_waiting(other);
        }
        self.claims[id].wakes = true;
    }

    /// A claim that ties with this waiting one, and whose worker is being woken for its grant.
    fn grant_to_take_over(&self, id: ClaimId) -> Option<ClaimId> {
        let claim = &self.claims[id];
        let is_possible = claim.stage == Stage::Waiting && !claim.has_selector;
        if is_possible && self.unclaimed_grants > 0 { self.find_equal_grant(claim) } else { None }
    }

    fn find_equal_grant(&self, claim: &Claim) -> Option<ClaimId> {
        self.recent_grants.into_iter().flatten().find(|&id| {
            let other = &self.claims[id];
            (other.stage == Stage::Granted && other.wakes && !other.has_selector)
                && (other.score >= claim.score
                    && other.demand == claim.demand
                    && other.shares == claim.shares)
        })
    }

    pub fn is_granted(&self, id: ClaimId) -> bool {
        self.claims[id].stage == Stage::Granted
    }

    pub fn is_waiting(&self, id: ClaimId) -> bool {
        self.claims[id].stage == Stage::Waiting
    }

    /// Whether the claim has its pools, and each with the amount that it has or last wanted.
    pub fn amounts(&self, id: ClaimId) -> (bool, impl Iterator<Item = (&Pool, u64)>) {
        let Claim { shares, stage, demand, .. } = &self.claims[id];
        let amounts = shares.iter().map(|it| (&self.pools[it.pool], it.at(demand.cost)));
        (matches!(stage, Stage::Granted | Stage::Holding), amounts)
    }

    pub fn has_lapsed(&self, id: ClaimId) -> bool {
        self.claims[id].stage == Stage::Lapsed
    }

    /// Whether an idle claim would be granted at once, and ahead of nobody.
    pub fn is_free_for(&self, id: ClaimId, demand: Demand) -> bool {
        self.claims[id].shares.iter().all(|share| {
            let pool = &self.pools[share.pool];
            share.at(demand.cost) <= pool.free() && (pool.waiters == 0 || demand.is_nested)
        })
    }

    /// The largest batch cost that a granted claim can have, with what else is free.
    pub fn affordable(&self, id: ClaimId) -> u64 {
        let claim = &self.claims[id];
        let costs = claim.shares.iter().map(|share| {
            share.cost_within(share.at(claim.demand.cost) + self.pools[share.pool].free())
        });
        costs.min().unwrap_or(UNLIMITED)
    }

    /// Turns a grant into a running batch of an affordable cost.
    pub fn hold(&mut self, id: ClaimId, cost: u64) {
        let claim = &mut self.claims[id];
        for share in &claim.shares {
            let pool = &mut self.pools[share.pool];
            pool.used += share.at(cost) - share.at(claim.demand.cost);
            pool.batches += 1;
        }
        (claim.stage, claim.demand.cost) = (Stage::Holding, cost);
        self.unclaimed_grants -= 1;
    }

    pub fn release(&mut self, id: ClaimId, charge: u64) {
        self.withdraw(id);
        self.claims[id].score += u128::from(charge);
    }

    /// True while somebody waits and a grant has not been collected.
    pub fn needs_sweeping(&self) -> bool {
        self.unclaimed_grants > 0 && !self.waiting.is_empty()
    }

    /// Takes back each grant that the last sweep also saw, if others wait for its pools. Without
    /// this, a worker that never came back to dequeue would hang its rivals.
    pub fn sweep(&mut self, on_lapse: &dyn Fn(&W)) {
        for id in self.claims.slots() {
            let claim = &mut self.claims[id];
            let is_wanted = claim.shares.iter().any(|share| self.pools[share.pool].waiters > 0);
            if claim.stage == Stage::Granted && replace(&mut claim.is_overdue, true) && is_wanted {
                self.withdraw(id);
                self.claims[id].stage = Stage::Lapsed;
                on_lapse(&self.wakers[self.claims[id].waker]);
            }
        }
    }

    fn next_to_go(&mut self) -> Option<ClaimId> {
        self.serial += 1;
        let (search, mut blocked_pools) = (self.serial, 0);
        for id in self.waiting.iter(&self.claims) {
            let Claim { shares, demand, .. } = &self.claims[id];
            if shares.iter().all(|it| it.at(demand.cost) <= self.pools[it.pool].free()) {
                let is_spare = |it: &Share| it.at(demand.cost) <= self.pools[it.pool].spare(search);
                if demand.is_nested || shares.iter().all(is_spare) {
                    return Some(id);
                }
                continue;
            }
            let mut blocks_all = false;
            for share in shares {
                let pool = &mut self.pools[share.pool];
                if pool.set_aside(search, share.at(demand.cost)) {
                    blocked_pools += 1;
                    blocks_all |= pool.waiters == self.waiting.len();
                }
            }
            blocks_all |= blocked_pools == self.pools_with_waiters;
            if blocks_all && self.nested_waiters == 0 {
                break;
            }
        }
        None
    }

    fn grant(&mut self, id: ClaimId) {
        self.stop_waiting(id);
        fail_point("scheduler grant");
        let claim = &mut self.claims[id];
        claim.stage = Stage::Granted;
        self.unclaimed_grants += 1;
        let [a, b, c, _] = self.recent_grants;
        self.recent_grants = [Some(id), a, b, c];
        for share in &claim.shares {
            let pool = &mut self.pools[share.pool];
            pool.used += share.at(claim.demand.cost);
            pool.advance_clock(claim.score);
        }
        if claim.wakes {
            self.woken.push(self.wakers[claim.waker].clone());
        }
    }

    fn stop_waiting(&mut self, id: ClaimId) {
        self.waiting.remove(&mut self.claims, id);
        let claim = &self.claims[id];
        self.nested_waiters -= usize::from(claim.demand.is_nested);
        for share in &claim.shares {
            self.pools[share.pool].waiters -= 1;
            self.pools_with_waiters -= usize::from(self.pools[share.pool].waiters == 0);
        }
    }
}

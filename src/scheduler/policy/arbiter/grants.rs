//! The arbiter itself: requests for pools, and the search for those that can be granted.

use std::mem::{replace, take};

use super::claim::{ByScore, Claim, ClaimId, Demand, Stage, Usage, Worker};
use super::groups::Groups;
use super::pools::{GroupId, Pool, PoolId, Pools};
use crate::common::arena::Arena;
use crate::common::fair_share::Stride;
use crate::common::linked_list::Linkage;
use crate::error::Result;
use crate::scheduler::options::{Need, PoolName};
use crate::sync::{Instant, Timeout, fail_point};

/// By default, pools wait for an absent worker for this fraction of the latest batch's time, and
/// at least for long enough that a worker can get from its release to its next dequeue.
const TURN_TIMEOUTS_IN_A_BATCH: u64 = 16;
const SHORTEST_TURN_TIMEOUT_NS: u64 = 50_000;
/// The bounds on the part of a [`Reservation`] that does not come from the batch time.
const SHORTEST_RESERVATION_NS: u64 = 10_000_000;
const LONGEST_RESERVATION_NS: u64 = 10_000_000_000;

/// How a request stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Granted,
    LacksPools,
    LacksWorker,
}

/// Asks a selector to keep a worker for a pool, because a member has missed its turn there.
#[derive(Clone, Copy, PartialEq)]
pub struct Reservation {
    pub pool: PoolId,
    pub until: Instant,
}

pub struct Arbiter<W> {
    pub pools: Pools,
    /// The workers that the shell must wake, once it has unlocked.
    pub woken: Vec<W>,
    /// The workers that have stayed away for longer than a turn timeout that the host has set.
    pub overdue: Vec<W>,
    claims: Arena<Claim<W>>,
    groups: Groups<W>,
    turn_timeout: Option<Timeout>,
    now: Instant,
    next_deadline: Instant,
    /// The claim whose worker is making the current call, and so needs no wake-up.
    caller: Option<ClaimId>,
    /// Numbers both the requests and the searches.
    serial: u64,
}

impl<W: Worker> Arbiter<W> {
    pub fn new(turn_timeout: Option<Timeout>) -> Self {
        Self {
            pools: Pools::default(),
            woken: Vec::new(),
            overdue: Vec::new(),
            claims: Arena::default(),
            groups: Groups::default(),
            turn_timeout,
            now: Instant::ZERO,
            next_deadline: Instant::NEVER,
            caller: None,
            serial: 0,
        }
    }

    /// `needs` must not be empty.
    pub fn register(
        &mut self,
        worker: W,
        needs: &[Need],
        full_cost: u64,
        stride: Stride,
    ) -> Result<ClaimId> {
        self.pools.check(needs)?;
        self.claims.make_room()?;
        let add = |need| self.pools.add_user(need, full_cost, |pool| self.groups.add_pool(pool));
        let needs: Vec<_> = needs.iter().map(add).collect();
        for need in &needs {
            self.groups.link([needs[0].pool, need.pool], &mut self.claims, &mut self.pools);
        }
        let id = self.claims.insert(Claim::new(worker, needs, full_cost, stride));
        self.groups.unsettle(self.group_of(id));
        Ok(id)
    }

    pub fn unregister(&mut self, id: ClaimId) {
        self.withdraw(id);
        let claim = &mut self.claims[id];
        for need in take(&mut claim.needs) {
            if let Some(pool) = self.pools.remove_user(need, claim.full_cost) {
                self.groups.remove_pool(need.pool, pool.group);
            }
        }
        claim.worker = None;
        self.claims.free(id);
    }

    /// `None` takes the limit away.
    pub fn set_limit(&mut self, pool: &PoolName, limit: Option<u64>) -> Result<()> {
        self.groups.unsettle_all();
        self.pools.set_limit(pool, limit)
    }

    /// The largest batch cost that the claim's pools can ever hold. If a full batch now costs more
    /// than before, derived limits rise with it. They never fall below payloads already accepted.
    pub fn cost_limit(&mut self, id: ClaimId, full_cost: u64) -> u64 {
        if full_cost > self.claims[id].full_cost {
            let old_cost = replace(&mut self.claims[id].full_cost, full_cost);
            for &need in &self.claims[id].needs {
                self.pools.change_full_cost(need, old_cost, full_cost);
            }
            self.groups.unsettle(self.group_of(id));
        }
        let claim = &self.claims[id];
        claim.cost_within(|need| self.pools.assured(need, claim.full_cost))
    }

    /// Makes a claim wait for `demand`. One that waits already keeps its place, and one whose grant
    /// is large enough keeps that. `away_since` is `NEVER` if a grant should wake the worker.
    pub fn request(
        &mut self,
        id: ClaimId,
        demand: Demand,
        away_since: Instant,
        now: Instant,
    ) -> Answer {
        let claim = &mut self.claims[id];
        claim.away_since = away_since;
        if claim.stage == Stage::Idle {
            self.serial += 1;
            claim.serial = self.serial;
            claim.catch_up(&mut self.pools, now);
        }
        if claim.stage == Stage::Granted && claim.cost >= demand.least_cost {
            claim.demand = demand;
        } else if claim.stage == Stage::Waiting && claim.demand == demand {
            self.groups.unsettle(self.group_of(id));
        } else {
            self.change(id, |claim| (claim.stage, claim.demand) = (Stage::Waiting, demand));
        }
        self.settle(now);
        match self.claims[id].stage {
            Stage::Granted => Answer::Granted,
            _ if self.claims[id].was_passed_over => Answer::LacksWorker,
            _ => Answer::LacksPools,
        }
    }

    /// A `request` by a worker that is here. If it is granted, this returns the largest batch cost
    /// that it can afford, and the caller must `hold` the pools. Otherwise a grant will wake it.
    pub fn collect(
        &mut self,
        id: ClaimId,
        demand: Demand,
        now: Instant,
    ) -> Result<u64, Option<Reservation>> {
        let was_passed_over = take(&mut self.claims[id].was_passed_over);
        self.caller = Some(id);
        let answer = self.request(id, demand, Instant::NEVER, now);
        self.caller = None;
        if answer != Answer::Granted {
            return Err(was_passed_over.then(|| self.reserve(id)));
        }
        let claim = &self.claims[id];
        let more = |pool| if claim.is_backfill { 0 } else { self.pools[pool].free() };
        Ok(claim.cost_within(|need| need.at(claim.cost) + more(need.pool)))
    }

    /// Turns a grant into a running batch.
    pub fn hold(&mut self, id: ClaimId, cost: u64) {
        self.change(id, |claim| {
            (claim.stage, claim.cost, claim.reserved_ns) = (Stage::Holding, cost, 0);
        });
        self.claims[id].needs.iter().for_each(|need| self.pools[need.pool].batches += 1);
    }

    /// If the instance has more work, `request` must follow before the next `settle`. Otherwise a
    /// rival would always get the pools, whatever its priority.
    pub fn release(&mut self, id: ClaimId, usage: Usage, now: Instant) {
        self.withdraw(id);
        self.claims[id].charge(usage, now);
        if usage.turn > 0 {
            let group = self.group_of(id);
            self.groups[group].batch_ns = usage.held_ns;
        }
    }

    /// Ends whatever the claim waits for or holds.
    pub fn withdraw(&mut self, id: ClaimId) {
        self.change(id, |claim| (claim.stage, claim.was_passed_over) = (Stage::Idle, false));
    }

    /// Grants until nothing more fits. Call it after any series of changes.
    pub fn settle(&mut self, now: Instant) {
        self.now = self.now.max(now);
        if self.next_deadline <= self.now {
            self.next_deadline = Instant::NEVER;
            self.groups.unsettle_all();
        }
        while let Some(group) = self.groups.next_unsettled() {
            self.grant_what_fits(group);
            if !self.groups[group].waiting.is_empty() {
                self.take_back_overdue_grants(group);
            }
        }
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    /// When `settle` must next be called, even if nothing changes.
    pub fn next_deadline(&self) -> Instant {
        self.next_deadline
    }

    /// After a panic, this works everything out again from each claim's stage and wakes everybody.
    pub fn repair(&mut self) {
        self.pools.forget_claims();
        self.groups.forget_claims();
        self.caller = None;
        for id in self.claims.slots() {
            if let Some(worker) = self.claims[id].worker.clone() {
                self.groups.enter(id, &mut self.claims, &mut self.pools);
                self.woken.push(worker);
            }
        }
        self.groups.unsettle_all();
    }

    pub fn pools_of(&self, id: ClaimId) -> Vec<PoolId> {
        self.claims[id].needs.iter().map(|need| need.pool).collect()
    }

    pub fn is_waiting(&self, id: ClaimId) -> bool {
        self.claims[id].stage == Stage::Waiting
    }

    /// Whether pools have stopped waiting for the claim's worker.
    pub fn is_worker_away(&self, id: ClaimId) -> bool {
        self.turn_deadline(id) <= self.now
    }

    /// Whether any of the claim's pools is too small for all its users.
    pub fn is_contended(&self, id: ClaimId) -> bool {
        self.claims[id].needs.iter().any(|need| self.pools[need.pool].is_contended())
    }

    pub fn has_pools(&self, id: ClaimId) -> bool {
        matches!(self.claims[id].stage, Stage::Granted | Stage::Holding)
    }

    /// Each of the claim's pools, with the amount that it has or else the least that it wants.
    pub fn amounts(&self, id: ClaimId) -> impl Iterator<Item = (PoolId, &Pool, u64)> {
        let (claim, has_pools) = (&self.claims[id], self.has_pools(id));
        claim.needs.iter().map(move |need| {
            let amount =
                if has_pools { need.at(claim.cost) } else { claim.least(need, &self.pools) };
            (need.pool, &self.pools[need.pool], amount)
        })
    }

    /// Whether an idle claim would be granted at once, and ahead of nobody.
    pub fn is_free_for(&self, id: ClaimId, cost: u64, is_nested: bool) -> bool {
        self.claims[id].needs.iter().all(|need| {
            let pool = &self.pools[need.pool];
            need.at(cost) <= pool.free() && (pool.waiters == 0 || is_nested)
        })
    }

    fn grant_what_fits(&mut self, group: GroupId) {
        self.serial += 1;
        let (search, mut used_up_pools, mut is_backfill) = (self.serial, 0, false);
        let mut next = self.groups[group].waiting.first();
        while let Some(id) = next {
            let (claim, pools) = (&self.claims[id], &self.pools);
            next = ByScore::links(claim).after();
            let is_away = self.is_worker_away(id);
            if claim.needs.iter().all(|it| claim.least(it, pools) <= pools[it.pool].free()) {
                let room = |pool: PoolId| match claim.demand.is_nested {
                    true => pools[pool].free(),
                    false => pools[pool].spare(search),
                };
                if is_away {
                    self.pass_over(id);
                } else if claim.needs.iter().all(|it| claim.least(it, pools) <= room(it.pool)) {
                    let cost = claim.cost_within(|it| room(it.pool)).min(claim.demand.most_cost);
                    self.grant(id, cost, is_backfill);
                }
                continue;
            }
            is_backfill |= !is_away;
            let (group, mut blocks_all) = (&self.groups[group], false);
            for need in &claim.needs {
                let amount = if is_away { 0 } else { claim.least(need, &self.pools) };
                if self.pools[need.pool].set_aside(search, amount) {
                    used_up_pools += 1;
                    blocks_all |= self.pools[need.pool].waiters == group.waiting.len();
                }
            }
            if (blocks_all || used_up_pools == group.pools_with_waiters)
                && group.nested_waiters == 0
            {
                break;
            }
        }
    }

    fn grant(&mut self, id: ClaimId, cost: u64, is_backfill: bool) {
        self.groups.leave(id, &mut self.claims, &mut self.pools);
        fail_point("scheduler grant");
        let claim = &mut self.claims[id];
        (claim.stage, claim.cost, claim.is_backfill) = (Stage::Granted, cost, is_backfill);
        claim.needs.iter().for_each(|need| self.pools[need.pool].clock.catch_up(claim.score));
        if claim.away_since == Instant::NEVER && self.caller != Some(id) {
            self.woken.push(claim.worker().clone());
        }
        self.groups.enter(id, &mut self.claims, &mut self.pools);
    }

    /// A selector is told, so that its worker tries this member when it is back.
    fn pass_over(&mut self, id: ClaimId) {
        let claim = &mut self.claims[id];
        claim.has_credit = true;
        if claim.worker().selector().is_some() && !replace(&mut claim.was_passed_over, true) {
            self.woken.push(claim.worker().clone());
        }
    }

    fn take_back_overdue_grants(&mut self, group: GroupId) {
        let mut next = self.groups[group].granted.first();
        while let Some(id) = next {
            let claim = &self.claims[id];
            next = ByScore::links(claim).after();
            let is_wanted = |pool: &Pool| pool.waiters > 0 && pool.is_contended();
            if !claim.needs.iter().any(|need| is_wanted(&self.pools[need.pool])) {
                continue;
            }
            let mut deadline = self.turn_deadline(id);
            if deadline <= self.now {
                self.overdue.extend(self.turn_timeout.map(|_| claim.worker().clone()));
                self.change(id, |claim| claim.stage = Stage::Waiting);
                continue;
            }
            if deadline == Instant::NEVER && claim.worker().selector().is_some() {
                // The selector's worker is here now, but it may leave with another member's batch.
                deadline = self.now.after(self.turn_timeout(group));
            }
            self.next_deadline = self.next_deadline.min(deadline);
        }
    }

    /// When pools stop waiting for the claim's worker.
    fn turn_deadline(&self, id: ClaimId) -> Instant {
        let claim = &self.claims[id];
        match claim.worker().away_since() {
            Instant::ZERO => Instant::ZERO,
            since => match since.min(claim.away_since) {
                since if since == Instant::NEVER || !self.is_contended(id) => Instant::NEVER,
                since => since.after(self.turn_timeout(self.group_of(id))),
            },
        }
    }

    fn turn_timeout(&self, group: GroupId) -> Timeout {
        let part_of_a_batch = self.groups[group].batch_ns / TURN_TIMEOUTS_IN_A_BATCH;
        self.turn_timeout.unwrap_or(Timeout(part_of_a_batch.max(SHORTEST_TURN_TIMEOUT_NS) as i64))
    }

    /// The wait is bounded, because the pool's holder may itself be waiting for this worker. It
    /// doubles each time that it was too short.
    fn reserve(&mut self, id: ClaimId) -> Reservation {
        let lacking = self.amounts(id).find(|(_, pool, least)| *least > pool.free());
        let pool = lacking.map_or(self.claims[id].needs[0].pool, |it| it.0);
        let two_batches = self.groups[self.group_of(id)].batch_ns.saturating_mul(2);
        let reserved = &mut self.claims[id].reserved_ns;
        *reserved = (2 * *reserved).clamp(SHORTEST_RESERVATION_NS, LONGEST_RESERVATION_NS);
        Reservation { pool, until: Instant(self.now.0.saturating_add(two_batches.max(*reserved))) }
    }

    /// Changes anything about a claim that its pools or its group count.
    fn change(&mut self, id: ClaimId, change: impl FnOnce(&mut Claim<W>)) {
        self.groups.leave(id, &mut self.claims, &mut self.pools);
        change(&mut self.claims[id]);
        self.groups.enter(id, &mut self.claims, &mut self.pools);
        self.groups.unsettle(self.group_of(id));
    }

    fn group_of(&self, id: ClaimId) -> GroupId {
        self.pools[self.claims[id].needs[0].pool].group
    }
}

//! One instance's standing with the arbiter: what it needs, what it asks for now, and its score.

use super::pools::{PoolNeed, Pools};
use crate::common::arena::Slot;
use crate::common::fair_share::{Score, Stride};
use crate::common::linked_list::Links;
use crate::common::sorted_list::sorted_by;
use crate::scheduler::options::UNLIMITED;
use crate::sync::Instant;

pub type ClaimId = Slot;

/// How many of its own turns a claim that has credit may stay behind the others.
const TURNS_OF_CREDIT: u64 = 4;

/// Whoever dequeues for an instance: its own thread, or those of its selector.
pub trait Worker: Clone {
    /// Tells the selectors apart. `None` for an instance that has its own worker.
    fn selector(&self) -> Option<usize>;

    /// Since when the selector has had no worker in dequeue. It is `NEVER` while it has one or if
    /// there is no selector, and `ZERO` if none is expected back.
    fn away_since(&self) -> Instant;

    /// Tells the selector, if there is one, that its member has released a batch.
    fn note_release(&self, service: u64, now: Instant);
}

/// What an instance wants its pools for. The costs are 0 unless one of its needs grows.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Demand {
    /// The cost of the smallest batch that it can form.
    pub least_cost: u64,
    /// An estimate of the cost of the largest.
    pub most_cost: u64,
    /// A running batch may be waiting for this one, so waiters do not hold it back.
    pub is_nested: bool,
}

/// What a batch that is released counts for.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The service of a whole turn, and the part of it that this batch had. A control operation
    /// has neither.
    pub turn: u64,
    pub service: u64,
    pub held_ns: u64,
    /// If the pools cut the batch, what it would have cost. Otherwise 0.
    pub uncut_cost: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Idle,
    Waiting,
    /// It has its pools, and its worker has not come for them yet.
    Granted,
    Holding,
}

pub struct Claim<W> {
    /// `None` once the claim has been removed.
    pub worker: Option<W>,
    pub needs: Vec<PoolNeed>,
    /// The cost of a full batch, from which pools without a limit get theirs.
    pub full_cost: u64,
    pub stage: Stage,
    pub demand: Demand,
    /// The batch cost that it has been granted, or holds.
    pub cost: u64,
    /// Whether it was granted ahead of a waiter, and so may take no more than that.
    pub is_backfill: bool,
    /// Since when its own worker has been away, or `NEVER`.
    pub away_since: Instant,
    /// Whether it is behind because it missed a turn while its worker was away, or had a batch cut.
    pub has_credit: bool,
    /// Whether its selector has been told of a missed turn, and has made no attempt since.
    pub was_passed_over: bool,
    /// How long its selector last waited for it in vain.
    pub reserved_ns: u64,
    pub score: Score,
    pub serial: u64,
    stride: Stride,
    last_usage: Usage,
    released_at: Instant,
    /// If cut batches have left it behind, the batch cost that it now waits for.
    owed_cost: u64,
    links: Links,
}

sorted_by!(ByScore for Claim<W>: links, (Score, u64) = |claim| (claim.score, claim.serial));

impl<W> Claim<W> {
    pub fn new(worker: W, needs: Vec<PoolNeed>, full_cost: u64, stride: Stride) -> Self {
        Self {
            worker: Some(worker),
            needs,
            full_cost,
            stage: Stage::Idle,
            demand: Demand::default(),
            cost: 0,
            is_backfill: false,
            away_since: Instant::NEVER,
            has_credit: false,
            was_passed_over: false,
            reserved_ns: 0,
            score: Score::default(),
            serial: 0,
            stride,
            last_usage: Usage::default(),
            released_at: Instant::NEVER,
            owed_cost: 0,
            links: Links::default(),
        }
    }

    pub fn worker(&self) -> &W {
        self.worker.as_ref().expect("the claim has not been removed")
    }

    /// The least that it must get of one of its pools.
    pub fn least(&self, need: &PoolNeed, pools: &Pools) -> u64 {
        let least = need.at(self.demand.least_cost);
        if self.owed_cost == 0 || self.demand.is_nested {
            return least;
        }
        let owed = need.at(self.owed_cost.min(self.demand.most_cost));
        least.max(owed.min(pools[need.pool].limit / 2))
    }

    /// The largest batch cost at which each need is within `room`.
    pub fn cost_within(&self, room: impl Fn(&PoolNeed) -> u64) -> u64 {
        self.needs.iter().map(|need| need.cost_within(room(need))).min().unwrap_or(UNLIMITED)
    }

    pub fn charge(&mut self, usage: Usage, now: Instant) {
        self.score.charge(usage.service, self.stride);
        (self.last_usage, self.released_at) = (usage, now);
    }

    /// Sets the score with which the claim begins to wait. Being idle earns no credit, so it keeps
    /// any only if it asks again at the moment of its release.
    pub fn catch_up(&mut self, pools: &mut Pools, now: Instant) {
        let clocks = self.needs.iter().filter_map(|need| pools[need.pool].contended_clock());
        let clock = clocks.max().unwrap_or_default();
        // If the clock of one of its pools stayed behind, that pool's users would starve it.
        self.needs.iter().for_each(|need| pools[need.pool].clock.catch_up(clock));
        self.has_credit |= self.last_usage.uncut_cost > 0;
        self.has_credit &= self.released_at == now && self.score < clock;
        let Usage { turn, uncut_cost, .. } =
            if self.has_credit { self.last_usage } else { Usage::default() };
        self.score.catch_up(clock.less(turn.saturating_mul(TURNS_OF_CREDIT), self.stride));
        let is_owed = self.score < clock.less(turn, self.stride);
        self.owed_cost = if is_owed { uncut_cost } else { 0 };
    }
}

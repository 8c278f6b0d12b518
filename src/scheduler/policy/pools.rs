//! Named counts and their limits. A pool exists while some instance needs it.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use slab::Slab;

use crate::bail;
use crate::error::Result;
use crate::observe::trace::Track;
use crate::scheduler::options::{Need, PoolName, UNLIMITED};

pub type PoolId = usize;

/// What an instance needs of one pool.
#[derive(Clone, Copy, PartialEq)]
pub struct Share {
    pub pool: PoolId,
    pub count: u64,
    pub count_per_cost: u64,
}

impl Share {
    pub fn at(&self, cost: u64) -> u64 {
        self.count.saturating_add(self.count_per_cost.saturating_mul(cost))
    }

    /// The largest cost at which the need is within `room`.
    pub fn cost_within(&self, room: u64) -> u64 {
        room.saturating_sub(self.count).checked_div(self.count_per_cost).unwrap_or(UNLIMITED)
    }
}

pub struct Pool {
    pub name: PoolName,
    pub track: Track,
    explicit_limit: Option<u64>,
    pub limit: u64,
    pub used: u64,
    pub waiters: usize,
    /// Batches that have held it.
    pub batches: u64,
    /// The highest score that was granted.
    clock: u128,
    /// A search for the next grant, and what it has not set aside for waiters that do not fit.
    spare: (u64, u64),
    /// What all its users could hold at once.
    total_need: u128,
    /// Each user's need for its smallest batch, and for a full one.
    least_needs: Needs,
    full_needs: Needs,
}

/// Each need that some users have, in rising order, and how many have it.
#[derive(Default)]
struct Needs(Vec<(u64, usize)>);

impl Needs {
    fn add(&mut self, need: u64) {
        match self.0.binary_search_by_key(&need, |it| it.0) {
            Ok(index) => self.0[index].1 += 1,
            Err(index) => self.0.insert(index, (need, 1)),
        }
    }

    fn remove(&mut self, need: u64) {
        let index = self.0.partition_point(|it| it.0 < need);
        self.0[index].1 -= 1;
        if self.0[index].1 == 0 {
            self.0.remove(index);
        }
    }

    fn largest(&self) -> Option<u64> {
        self.0.last().map(|it| it.0)
    }
}

impl Pool {
    pub fn free(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    pub fn spare(&self, search: u64) -> u64 {
        if self.spare.0 == search { self.spare.1 } else { self.free() }
    }

    /// True if this is the need that leaves nothing for later waiters.
    pub fn set_aside(&mut self, search: u64, need: u64) -> bool {
        let was_used_up = self.spare == (search, 0);
        self.spare = (search, self.spare(search).saturating_sub(need));
        self.spare.1 == 0 && !was_used_up
    }

    /// The least score that a claim starts to wait with. A pool with room for all its users has
    /// none: its busiest user would lift the others' scores, and so blur their priorities.
    pub fn contended_clock(&self) -> Option<u128> {
        self.is_contended().then_some(self.clock)
    }

    pub fn advance_clock(&mut self, score: u128) {
        self.clock = self.clock.max(score);
    }

    fn is_contended(&self) -> bool {
        self.total_need > self.limit.into()
    }

    pub fn stats(&self) -> PoolStats {
        let Self { limit, used, batches, .. } = *self;
        PoolStats { limit, used, waiters: self.waiters as u64, batches }
    }

    /// Whether its users could work with this limit.
    pub fn check_limit(&self, limit: Option<u64>) -> Result<()> {
        check_covers(&self.name, limit, self.least_needs.largest().unwrap_or(0))
    }

    /// Before the arbiter counts its claims again.
    fn forget_claims(&mut self) {
        (self.used, self.waiters, self.spare) = (0, 0, (0, 0));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolStats {
    pub limit: u64,
    pub used: u64,
    pub waiters: u64,
    pub batches: u64,
}

#[derive(Default)]
pub struct Pools {
    pools: Slab<Pool>,
    by_name: HashMap<PoolName, PoolId>,
    /// How many are too small for all their users at once.
    contended: usize,
}

impl Pools {
    pub fn find(&self, name: &PoolName) -> Option<&Pool> {
        self.by_name.get(name).map(|&id| &self.pools[id])
    }

    pub fn any_is_contended(&self) -> bool {
        self.contended > 0
    }

    /// Whether an instance with these needs may register.
    pub fn check(needs: &[Need]) -> Result<()> {
        for (index, need) in needs.iter().enumerate() {
            let pool = &need.pool;
            if needs[..index].iter().any(|other| other.pool.name == pool.name) {
                bail!(InvalidArgument, "pool \"{}\" is in the needs twice", pool.name);
            }
            check_covers(pool, need.pool_limit, need.count.saturating_add(need.count_per_cost))?;
        }
        Ok(())
    }

    pub fn add_user(&mut self, need: &Need, full_cost: u64) -> Share {
        let pool = self.by_name.get(&need.pool).copied().unwrap_or_else(|| {
            self.adopt(Pool {
                name: need.pool.clone(),
                track: Track::default(),
                explicit_limit: need.pool_limit,
                limit: 0,
                used: 0,
                waiters: 0,
                batches: 0,
                clock: 0,
                spare: (0, 0),
                total_need: 0,
                least_needs: Needs::default(),
                full_needs: Needs::default(),
            })
        });
        let share = Share { pool, count: need.count, count_per_cost: need.count_per_cost };
        self.change(pool, &|pool| {
            pool.total_need += u128::from(share.at(UNLIMITED));
            pool.least_needs.add(share.at(1));
            pool.full_needs.add(share.at(full_cost));
        });
        share
    }

    pub fn move_full_need(&mut self, share: Share, old_cost: u64, new_cost: u64) {
        self.change(share.pool, &|pool| {
            pool.full_needs.remove(share.at(old_cost));
            pool.full_needs.add(share.at(new_cost));
        });
    }

    pub fn remove_user(&mut self, share: Share, full_cost: u64) {
        self.change(share.pool, &|pool| {
            pool.total_need -= u128::from(share.at(UNLIMITED));
            pool.least_needs.remove(share.at(1));
            pool.full_needs.remove(share.at(full_cost));
        });
        if self.pools[share.pool].full_needs.largest().is_none() {
            self.by_name.remove(&self.pools.remove(share.pool).name);
        }
    }

    /// The largest cost that is sure to fit one day. A derived limit may fall to a user's own need.
    pub fn cost_limit(&self, share: Share, full_cost: u64) -> u64 {
        share.cost_within(self.pools[share.pool].explicit_limit.unwrap_or(share.at(full_cost)))
    }

    /// `None` takes the limit away.
    pub fn set_limit(&mut self, name: &PoolName, limit: Option<u64>) {
        if let Some(&id) = self.by_name.get(name) {
            self.change(id, &|pool| pool.explicit_limit = limit);
        }
    }

    /// Takes over another's pools, with nothing used or awaited. Returns their new ids by the old.
    pub fn absorb(&mut self, other: Self) -> Vec<PoolId> {
        let mut ids = vec![0; other.pools.capacity()];
        for (old, mut pool) in other.pools {
            pool.forget_claims();
            ids[old] = self.adopt(pool);
        }
        ids
    }

    pub fn forget_claims(&mut self) {
        self.pools.iter_mut().for_each(|(_, pool)| pool.forget_claims());
    }

    fn adopt(&mut self, pool: Pool) -> PoolId {
        self.contended += usize::from(pool.is_contended());
        self.by_name.insert(pool.name.clone(), self.pools.vacant_key());
        self.pools.insert(pool)
    }

    fn change(&mut self, id: PoolId, action: &dyn Fn(&mut Pool)) {
        let pool = &mut self.pools[id];
        self.contended -= usize::from(pool.is_contended());
        action(pool);
        pool.limit = pool.explicit_limit.or(pool.full_needs.largest()).unwrap_or(0);
        self.contended += usize::from(pool.is_contended());
    }
}

fn check_covers(pool: &PoolName, limit: Option<u64>, need: u64) -> Result<()> {
    if let Some(limit) = limit.filter(|&limit| limit < need) {
        bail!(TooLarge, "the {pool} has a limit of {limit}, but an instance needs {need}");
    }
    Ok(())
}

impl Index<PoolId> for Pools {
    type Output = Pool;

    fn index(&self, id: PoolId) -> &Pool {
        &self.pools[id]
    }
}

impl IndexMut<PoolId> for Pools {
    fn index_mut(&mut self, id: PoolId) -> &mut Pool {
        &mut self.pools[id]
    }
}

//! Named counts and their limits. A pool exists while some instance needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::arena::Slot;
use crate::bail;
use crate::error::Result;
use crate::scheduler::options::{Need, Place, PoolName, UNLIMITED};

pub type PoolId = usize;

/// What an instance needs of one pool.
#[derive(Clone, Copy)]
pub struct Share {
    pub pool: PoolId,
    pub count: u64,
    pub count_per_cost: u64,
}

impl Share {
    #[inline]
    pub fn at(&self, cost: u64) -> u64 {
        self.count.saturating_add(self.count_per_cost.saturating_mul(cost))
    }

    /// The largest cost at which the need is within `room`.
    #[inline]
    pub fn cost_within(&self, room: u64) -> u64 {
        room.saturating_sub(self.count).checked_div(self.count_per_cost).unwrap_or(UNLIMITED)
    }
}

pub struct Pool {
    name: PoolName,
    explicit_limit: Option<u64>,
    pub limit: u64,
    pub used: u64,
    pub waiters: usize,
    /// The highest score that was granted.
    clock: u128,
    /// A search for the next grant, and what it has not set aside for waiters that do not fit.
    spare: (u64, u64),
    /// What all its users could hold at once.
    total_need: u128,
    /// Each user's need for its smallest batch, and for a full one.
    least_needs: BTreeSet<(u64, Slot)>,
    full_needs: BTreeSet<(u64, Slot)>,
}

impl Pool {
    #[inline]
    pub fn free(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    #[inline]
    pub fn spare(&self, search: u64) -> u64 {
        if self.spare.0 == search { self.spare.1 } else { self.free() }
    }

    /// True if this is the need that leaves nothing for later waiters.
    #[inline]
    pub fn set_aside(&mut self, search: u64, need: u64) -> bool {
        let was_used_up = self.spare == (search, 0);
        self.spare = (search, self.spare(search).saturating_sub(need));
        self.spare.1 == 0 && !was_used_up
    }

    /// The least score that a claim starts to wait with. A pool with room for all its users has
    /// none: its busiest user would lift the others' scores, and so blur their priorities.
    #[inline]
    pub fn contended_clock(&self) -> Option<u128> {
        (self.total_need > self.limit.into()).then_some(self.clock)
    }

    #[inline]
    pub fn advance_clock(&mut self, score: u128) {
        self.clock = self.clock.max(score);
    }

    fn recompute_limit(&mut self) {
        let largest_need = self.full_needs.last().map_or(0, |need| need.0);
        self.limit = self.explicit_limit.unwrap_or(largest_need);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolStats {
    pub limit: u64,
    pub used: u64,
    pub waiters: u64,
}

#[derive(Default)]
pub struct Pools {
    pools: Slab<Pool>,
    by_name: BTreeMap<PoolName, PoolId>,
    limits: BTreeMap<PoolName, u64>,
}

impl Pools {
    /// Whether an instance with these needs may register.
    pub fn check(&self, needs: &[Need]) -> Result<()> {
        for (index, need) in needs.iter().enumerate() {
            let pool = &need.pool;
            if needs[..index].iter().any(|other| other.pool.name == pool.name) {
                bail!(InvalidArgument, "pool {:?} is in the needs twice", pool.name);
            }
            self.check_scope(pool)?;
            let least = need.count.saturating_add(need.count_per_cost);
            check_covers(pool, self.explicit_limit(pool), least)?;
        }
        Ok(())
    }

    pub fn add_user(&mut self, user: Slot, need: &Need, full_cost: u64) -> Share {
        let explicit_limit = self.explicit_limit(&need.pool);
        let id = *self.by_name.entry(need.pool.clone()).or_insert_with(|| {
            self.pools.insert(Pool {
                name: need.pool.clone(),
                explicit_limit,
                limit: 0,
                used: 0,
                waiters: 0,
                clock: 0,
                spare: (0, 0),
                total_need: 0,
                least_needs: BTreeSet::new(),
                full_needs: BTreeSet::new(),
            })
        });
        let share = Share { pool: id, count: need.count, count_per_cost: need.count_per_cost };
        self.pools[id].least_needs.insert((share.at(1), user));
        self.pools[id].total_need += u128::from(share.at(UNLIMITED));
        self.move_full_need(user, share, 0, full_cost);
        share
    }

    pub fn move_full_need(&mut self, user: Slot, share: Share, old_cost: u64, new_cost: u64) {
        let pool = &mut self.pools[share.pool];
        pool.full_needs.remove(&(share.at(old_cost), user));
        pool.full_needs.insert((share.at(new_cost), user));
        pool.recompute_limit();
    }

    pub fn remove_user(&mut self, user: Slot, share: Share, full_cost: u64) {
        let pool = &mut self.pools[share.pool];
        pool.total_need -= u128::from(share.at(UNLIMITED));
        pool.least_needs.remove(&(share.at(1), user));
        pool.full_needs.remove(&(share.at(full_cost), user));
        pool.recompute_limit();
        if pool.full_needs.is_empty() {
            self.by_name.remove(&self.pools.remove(share.pool).name);
        }
    }

    /// The largest cost that is sure to fit one day. A derived limit may fall to a user's own need.
    pub fn cost_limit(&self, share: Share, full_cost: u64) -> u64 {
        share.cost_within(self.pools[share.pool].explicit_limit.unwrap_or(share.at(full_cost)))
    }

    /// `None` takes the limit away.
    pub fn set_limit(&mut self, name: &PoolName, limit: Option<u64>) -> Result<()> {
        self.check_scope(name)?;
        let before = self.replace_limit(name, limit);
        let affected: Vec<PoolId> = family(&self.by_name, &name.name).map(|it| *it.1).collect();
        let covered = affected.iter().map(|&id| &self.pools[id]).try_for_each(|pool| {
            let least = pool.least_needs.last().map_or(0, |need| need.0);
            check_covers(&pool.name, self.explicit_limit(&pool.name), least)
        });
        if covered.is_err() {
            self.replace_limit(name, before);
            return covered;
        }
        for id in affected {
            self.pools[id].explicit_limit = self.explicit_limit(&self.pools[id].name);
            self.pools[id].recompute_limit();
        }
        Ok(())
    }

    pub fn stats(&self, name: &PoolName) -> Result<PoolStats> {
        match (self.by_name.get(name).map(|&id| &self.pools[id]), self.explicit_limit(name)) {
            (Some(&Pool { limit, used, waiters, .. }), _) => {
                Ok(PoolStats { limit, used, waiters: waiters as u64 })
            }
            (None, Some(limit)) => Ok(PoolStats { limit, ..PoolStats::default() }),
            (None, None) => bail!(NotFound, "the {name} has no limit, and no instance needs it"),
        }
    }

    fn replace_limit(&mut self, name: &PoolName, limit: Option<u64>) -> Option<u64> {
        match limit {
            Some(limit) => self.limits.insert(name.clone(), limit),
            None => self.limits.remove(name),
        }
    }

    fn explicit_limit(&self, pool: &PoolName) -> Option<u64> {
        let every_device = || PoolName { name: pool.name.clone(), place: Place::EveryDevice };
        let inherited = || self.limits.get(&every_device()).filter(|_| pool.place != Place::Global);
        self.limits.get(pool).or_else(inherited).copied()
    }

    fn check_scope(&self, pool: &PoolName) -> Result<()> {
        let used = family(&self.by_name, &pool.name).map(|it| it.0);
        let known = used.chain(family(&self.limits, &pool.name).map(|it| it.0)).next();
        let is_global = |pool: &PoolName| pool.place == Place::Global;
        if let Some(other) = known.filter(|other| is_global(other) != is_global(pool)) {
            bail!(InvalidArgument, "there cannot be a {pool}, because there is a {other}");
        }
        Ok(())
    }
}

/// The entries for one name, on any device.
fn family<'a, T>(
    map: &'a BTreeMap<PoolName, T>,
    name: &'a str,
) -> impl Iterator<Item = (&'a PoolName, &'a T)> {
    let first = PoolName { name: name.into(), place: Place::Global };
    map.range(first..).take_while(move |entry| entry.0.name == name)
}

fn check_covers(pool: &PoolName, limit: Option<u64>, need: u64) -> Result<()> {
    if let Some(limit) = limit.filter(|&limit| limit < need) {
        bail!(TooLarge, "the {pool} has a limit of {limit}, but an instance needs {need}");
    }
    Ok(())
}

impl Index<PoolId> for Pools {
    type Output = Pool;

    #[inline]
    fn index(&self, id: PoolId) -> &Pool {
        &self.pools[id]
    }
}

impl IndexMut<PoolId> for Pools {
    #[inline]
    fn index_mut(&mut self, id: PoolId) -> &mut Pool {
        &mut self.pools[id]
    }
}

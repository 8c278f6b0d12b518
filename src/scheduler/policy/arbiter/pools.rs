//! A scheduler's pools, and the limits that the host has set for them.
//!
//! A pool exists while some instance needs it. A limit is kept whether or not its pool exists.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use slab::Slab;

use crate::bail;
use crate::common::fair_share::Score;
use crate::error::{Result, check_limit};
use crate::observe::trace::Track;
use crate::scheduler::options::{MAX_POOL_LIMITS, Need, Place, PoolName, UNLIMITED};

pub type PoolId = usize;
pub type GroupId = usize;

/// What an instance needs of one pool.
#[derive(Clone, Copy)]
pub struct PoolNeed {
    pub pool: PoolId,
    count: u64,
    count_per_cost: u64,
}

impl PoolNeed {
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
    pub limit: u64,
    pub used: u64,
    pub(super) waiters: usize,
    /// How many batches have held it.
    pub(super) batches: u64,
    pub(super) group: GroupId,
    /// The virtual clock: the highest score that was granted.
    pub(super) clock: Score,
    /// A search for grants, and how much that search has set aside for waiters that do not fit.
    aside: (u64, u64),
    explicit_limit: Option<u64>,
    /// What all its users could hold at once.
    total_need: u128,
    /// Each user's need for its smallest batch, and for a full one.
    least_needs: Amounts,
    full_needs: Amounts,
}

impl Pool {
    pub fn free(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    /// What is free, and not set aside by this search.
    pub(super) fn spare(&self, search: u64) -> u64 {
        self.free().saturating_sub(if self.aside.0 == search { self.aside.1 } else { 0 })
    }

    /// True the first time in a search that this leaves nothing spare.
    pub(super) fn set_aside(&mut self, search: u64, amount: u64) -> bool {
        let before = if self.aside.0 == search { self.aside.1 } else { 0 };
        self.aside = (search, before.saturating_add(amount));
        let is_used_up = before < u64::MAX && self.spare(search) == 0;
        if is_used_up {
            self.aside.1 = u64::MAX;
        }
        is_used_up
    }

    /// Whether it is too small for all its users at once.
    pub(super) fn is_contended(&self) -> bool {
        self.total_need > self.limit.into()
    }

    /// A pool with room for all has no clock to catch up with. Otherwise its busiest user would
    /// lift the scores of the others, and so blur their priorities on the pools that they do share.
    pub(super) fn contended_clock(&self) -> Option<Score> {
        self.is_contended().then_some(self.clock)
    }

    pub fn stats(&self) -> PoolStats {
        let Self { limit, used, batches, .. } = *self;
        PoolStats { limit, used, waiters: self.waiters as u64, batches }
    }

    fn derive_limit(&mut self) {
        self.limit = self.explicit_limit.or(self.full_needs.largest()).unwrap_or(0);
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
    by_name: BTreeMap<PoolName, PoolId>,
    limits: BTreeMap<PoolName, u64>,
}

impl Pools {
    pub fn iter(&self) -> impl Iterator<Item = &Pool> {
        self.by_name.values().map(|&id| &self.pools[id])
    }

    pub fn stats(&self, name: &PoolName) -> Result<PoolStats> {
        match (self.by_name.get(name), self.explicit_limit(name)) {
            (Some(&id), _) => Ok(self.pools[id].stats()),
            (None, Some(limit)) => Ok(PoolStats { limit, ..PoolStats::default() }),
            (None, None) => bail!(NotFound, "the {name} has no limit, and no instance needs it"),
        }
    }

    /// `None` takes the limit away. A limit that is refused changes nothing.
    pub(super) fn set_limit(&mut self, name: &PoolName, limit: Option<u64>) -> Result<()> {
        self.check_scope(name)?;
        let before = self.replace_limit(name, limit);
        let count = if name.place == Place::EveryDevice { usize::MAX } else { 1 };
        let affected = self.by_name.range(name..).take_while(|it| it.0.name == name.name);
        let affected: Vec<_> =
            affected.take(count).map(|(name, &id)| (id, self.explicit_limit(name))).collect();
        let covers_its_users = |&(id, limit): &(PoolId, _)| {
            let Pool { name, least_needs, .. } = &self.pools[id];
            check_covers(name, limit, least_needs.largest().unwrap_or(0))
        };
        check_limit("the count of limits", self.limits.len(), MAX_POOL_LIMITS)
            .and_then(|()| affected.iter().try_for_each(covers_its_users))
            .inspect_err(|_| _ = self.replace_limit(name, before))?;
        for (id, limit) in affected {
            self.pools[id].explicit_limit = limit;
            self.pools[id].derive_limit();
        }
        Ok(())
    }

    /// Whether an instance with these needs may register.
    pub(super) fn check(&self, needs: &[Need]) -> Result<()> {
        for (index, Need { pool, count, count_per_cost }) in needs.iter().enumerate() {
            self.check_scope(pool)?;
            if needs[..index].iter().any(|other| other.pool.name == pool.name) {
                bail!(InvalidArgument, "pool \"{}\" is in the needs twice", pool.name);
            }
            check_covers(pool, self.explicit_limit(pool), count.saturating_add(*count_per_cost))?;
        }
        Ok(())
    }

    /// If the pool is new, `new_group` gives its group.
    pub(super) fn add_user(
        &mut self,
        &Need { pool: ref name, count, count_per_cost }: &Need,
        full_cost: u64,
        new_group: impl FnOnce(PoolId) -> GroupId,
    ) -> PoolNeed {
        let explicit_limit = self.explicit_limit(name);
        let id = *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.pools.insert(Pool {
                name: name.clone(),
                track: Track::default(),
                limit: 0,
                used: 0,
                waiters: 0,
                batches: 0,
                group: new_group(self.pools.vacant_key()),
                clock: Score::default(),
                aside: (0, 0),
                explicit_limit,
                total_need: 0,
                least_needs: Amounts::default(),
                full_needs: Amounts::default(),
            })
        });
        let (need, pool) = (PoolNeed { pool: id, count, count_per_cost }, &mut self.pools[id]);
        pool.total_need += u128::from(need.at(UNLIMITED));
        pool.least_needs.add(need.at(1));
        pool.full_needs.add(need.at(full_cost));
        pool.derive_limit();
        need
    }

    pub(super) fn change_full_cost(&mut self, need: PoolNeed, old_cost: u64, new_cost: u64) {
        let pool = &mut self.pools[need.pool];
        pool.full_needs.remove(need.at(old_cost));
        pool.full_needs.add(need.at(new_cost));
        pool.derive_limit();
    }

    /// Returns the pool if that was its last user.
    pub(super) fn remove_user(&mut self, need: PoolNeed, full_cost: u64) -> Option<Pool> {
        let pool = &mut self.pools[need.pool];
        pool.total_need -= u128::from(need.at(UNLIMITED));
        pool.least_needs.remove(need.at(1));
        pool.full_needs.remove(need.at(full_cost));
        pool.derive_limit();
        pool.full_needs.largest().is_none().then(|| {
            self.by_name.remove(&self.pools[need.pool].name);
            self.pools.remove(need.pool)
        })
    }

    /// The most that a user can count on. A derived limit may fall as far as that user's own need.
    pub(super) fn assured(&self, need: &PoolNeed, full_cost: u64) -> u64 {
        self.pools[need.pool].explicit_limit.unwrap_or(need.at(full_cost))
    }

    pub(super) fn forget_claims(&mut self) {
        self.pools.iter_mut().for_each(|(_, pool)| (pool.used, pool.waiters) = (0, 0));
    }

    /// A pool's own limit, or else the one for every device.
    fn explicit_limit(&self, pool: &PoolName) -> Option<u64> {
        let every_device = || PoolName { name: pool.name.clone(), place: Place::EveryDevice };
        let inherited = || self.limits.get(&every_device()).filter(|_| pool.place != Place::Global);
        self.limits.get(pool).or_else(inherited).copied()
    }

    fn replace_limit(&mut self, name: &PoolName, limit: Option<u64>) -> Option<u64> {
        match limit {
            Some(limit) => self.limits.insert(name.clone(), limit),
            None => self.limits.remove(name),
        }
    }

    /// A name is global everywhere or nowhere, so its first pool and first limit speak for all.
    fn check_scope(&self, pool: &PoolName) -> Result<()> {
        let first = PoolName { name: pool.name.clone(), place: Place::Global };
        let first_pool = self.by_name.range(&first..).next().map(|it| it.0);
        let first_limit = self.limits.range(&first..).next().map(|it| it.0);
        for other in first_pool.into_iter().chain(first_limit).filter(|it| it.name == pool.name) {
            if (other.place == Place::Global) != (pool.place == Place::Global) {
                bail!(InvalidArgument, "there cannot be a {pool}, because there is a {other}");
            }
        }
        Ok(())
    }
}

fn check_covers(pool: &PoolName, limit: Option<u64>, need: u64) -> Result<()> {
    if let Some(limit) = limit.filter(|&limit| limit < need) {
        bail!(TooLarge, "the {pool} has a limit of {limit}, but an instance needs {need}");
    }
    Ok(())
}

/// Each amount that some users need, and how many of them need it.
#[derive(Default)]
struct Amounts(BTreeMap<u64, usize>);

impl Amounts {
    fn add(&mut self, amount: u64) {
        *self.0.entry(amount).or_default() += 1;
    }

    fn remove(&mut self, amount: u64) {
        if *self.0.entry(amount).and_modify(|users| *users -= 1).or_default() == 0 {
            self.0.remove(&amount);
        }
    }

    fn largest(&self) -> Option<u64> {
        self.0.last_key_value().map(|it| *it.0)
    }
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

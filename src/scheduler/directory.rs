//! A scheduler's pools by name: the limit that the host has set, and the group that has the pool.

use std::collections::BTreeMap;

use super::group::Group;
use super::options::{MAX_POOL_LIMITS, Need, Place, PoolName};
use super::policy::{Pool, PoolStats};
use super::port::Wakes;
use crate::bail;
use crate::error::{Result, check_limit};
use crate::sync::Arc;

#[derive(Default)]
pub(super) struct Directory {
    entries: BTreeMap<PoolName, Entry>,
    limit_count: usize,
    sweep_at: usize,
}

#[derive(Default)]
struct Entry {
    limit: Option<u64>,
    /// A pool ends with its last user, and the directory is not told: ask with `read`.
    group: Option<Arc<Group>>,
}

impl Entry {
    fn read<R>(&self, name: &PoolName, read: impl FnOnce(&Pool) -> R) -> Option<R> {
        self.group.as_ref()?.lock().arbiter().pools.find(name).map(read)
    }

    fn is_known(&self, name: &PoolName) -> bool {
        self.limit.is_some() || self.read(name, |_| ()).is_some()
    }
}

impl Directory {
    /// Checks each need's scope, and fills in its `pool_limit`.
    pub fn complete(&self, needs: &mut [Need]) -> Result<()> {
        for need in needs {
            self.check_scope(&need.pool)?;
            need.pool_limit = self.limit(&need.pool);
        }
        Ok(())
    }

    /// Puts the pools of `needs` in one group with `own`, and returns that. Those that do not exist
    /// must be made there before the directory is unlocked.
    pub fn link(
        &mut self,
        needs: &[Need],
        own: Option<&Arc<Group>>,
        new: impl FnOnce() -> Arc<Group>,
    ) -> Arc<Group> {
        self.sweep();
        let existing = needs.iter().filter_map(|Need { pool, .. }| {
            let entry = self.entries.get(pool)?;
            entry.read(pool, |_| ()).and(entry.group.clone())
        });
        let group = own.cloned().into_iter().chain(existing).reduce(|a, b| Group::merge(&a, &b));
        let group = group.unwrap_or_else(new);
        for need in needs {
            self.entries.entry(need.pool.clone()).or_default().group = Some(group.clone());
        }
        group
    }

    /// `None` takes the limit away. The caller wakes `wakes`, once it has unlocked.
    pub fn set_limit(
        &mut self,
        name: &PoolName,
        limit: Option<u64>,
        wakes: &mut Wakes,
    ) -> Result<()> {
        self.check_scope(name)?;
        self.sweep();
        let before = self.replace_limit(name, limit);
        let allowed = check_limit("the count of limits", self.limit_count, MAX_POOL_LIMITS)
            .and_then(|()| {
                self.affected_by(name).try_for_each(|(name, entry)| {
                    entry.read(name, |pool| pool.check_limit(self.limit(name))).unwrap_or(Ok(()))
                })
            });
        if allowed.is_err() {
            self.replace_limit(name, before);
            return allowed;
        }
        for (name, entry) in self.affected_by(name) {
            if let Some(group) = &entry.group {
                group.arbitrate(wakes, &|seat| seat.arbiter().set_limit(name, self.limit(name)));
            }
        }
        Ok(())
    }

    pub fn stats(&self, name: &PoolName) -> Result<PoolStats> {
        let in_use = self.entries.get(name).and_then(|entry| entry.read(name, Pool::stats));
        match in_use.or(self.limit(name).map(|limit| PoolStats { limit, ..Default::default() })) {
            Some(stats) => Ok(stats),
            None => bail!(NotFound, "the {name} has no limit, and no instance needs it"),
        }
    }

    /// Each pool that an instance needs.
    pub fn pools(&self) -> impl Iterator<Item = (&PoolName, PoolStats)> {
        self.entries.iter().filter_map(|(name, entry)| Some((name, entry.read(name, Pool::stats)?)))
    }

    /// Now and then, so that pools which come and go leave nothing behind.
    fn sweep(&mut self) {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|name, entry| entry.is_known(name));
            self.sweep_at = 2 * self.entries.len() + 8;
        }
    }

    fn replace_limit(&mut self, name: &PoolName, limit: Option<u64>) -> Option<u64> {
        let before =
            std::mem::replace(&mut self.entries.entry(name.clone()).or_default().limit, limit);
        self.limit_count += usize::from(limit.is_some());
        self.limit_count -= usize::from(before.is_some());
        before
    }

    fn limit(&self, pool: &PoolName) -> Option<u64> {
        let own = |name: &PoolName| self.entries.get(name)?.limit;
        let inherited = || own(&PoolName { name: pool.name.clone(), place: Place::EveryDevice });
        own(pool).or_else(|| inherited().filter(|_| pool.place != Place::Global))
    }

    fn check_scope(&self, pool: &PoolName) -> Result<()> {
        let is_global = pool.place == Place::Global;
        let other_scope = if is_global { Place::EveryDevice } else { Place::Global };
        let mut others = self.from(pool, other_scope).take(if is_global { usize::MAX } else { 1 });
        let differs = |other: &PoolName| (other.place == Place::Global) != is_global;
        match others.find(|(other, entry)| differs(other) && entry.is_known(other)) {
            Some((other, _)) => {
                bail!(InvalidArgument, "there cannot be a {pool}, because there is a {other}")
            }
            None => Ok(()),
        }
    }

    fn affected_by(&self, limit: &PoolName) -> impl Iterator<Item = (&PoolName, &Entry)> {
        let count = if limit.place == Place::EveryDevice { usize::MAX } else { 1 };
        self.from(limit, limit.place).take(count)
    }

    /// The entries with the name of `pool`, from `place` on.
    fn from(&self, pool: &PoolName, place: Place) -> impl Iterator<Item = (&PoolName, &Entry)> {
        let first = PoolName { name: pool.name.clone(), place };
        self.entries.range(&first..).take_while(move |entry| entry.0.name == first.name)
    }
}

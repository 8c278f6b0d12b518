//! Pools that are linked by the instances which need them form a *group*, with one queue of waiting
//! claims. So a release on one device does not search the waiters of the others.
//!
//! Groups merge when an instance links them, and stay merged until their last pool is gone.

use std::ops::{Index, IndexMut};

use slab::Slab;

use super::claim::{ByScore, Claim, ClaimId, Stage};
use super::pools::{GroupId, PoolId, Pools};
use crate::common::arena::Arena;
use crate::common::linked_list::LinkedList;
use crate::common::sorted_list::SortedList;

pub struct Group<W> {
    pools: Vec<PoolId>,
    pub waiting: SortedList<Claim<W>, ByScore>,
    /// A claim is never in both lists, so they share its links.
    pub granted: LinkedList<Claim<W>, ByScore>,
    pub nested_waiters: usize,
    pub pools_with_waiters: usize,
    /// How long the latest batch on any of its pools was held.
    pub batch_ns: u64,
    is_unsettled: bool,
}

impl<W> Group<W> {
    fn of(pools: Vec<PoolId>) -> Self {
        let (waiting, granted) = Default::default();
        let (nested_waiters, pools_with_waiters, batch_ns, is_unsettled) = (0, 0, 0, false);
        Self { pools, waiting, granted, nested_waiters, pools_with_waiters, batch_ns, is_unsettled }
    }
}

pub struct Groups<W> {
    groups: Slab<Group<W>>,
    /// Those in which a waiter may have become able to go.
    unsettled: Vec<GroupId>,
}

impl<W> Default for Groups<W> {
    fn default() -> Self {
        Self { groups: Slab::new(), unsettled: Vec::new() }
    }
}

impl<W> Groups<W> {
    /// Gives a new pool a group of its own.
    pub fn add_pool(&mut self, pool: PoolId) -> GroupId {
        self.groups.insert(Group::of(vec![pool]))
    }

    pub fn remove_pool(&mut self, pool: PoolId, group: GroupId) {
        self.groups[group].pools.retain(|&it| it != pool);
        if self.groups[group].pools.is_empty() {
            self.groups.remove(group);
        }
    }

    /// Puts two pools in one group.
    pub fn link(&mut self, pair: [PoolId; 2], claims: &mut Arena<Claim<W>>, pools: &mut Pools) {
        let [mut smaller, mut larger] = pair.map(|pool| pools[pool].group);
        if self.groups[smaller].pools.len() > self.groups[larger].pools.len() {
            (smaller, larger) = (larger, smaller);
        }
        if smaller == larger {
            return;
        }
        let Group {
            pools: moved,
            mut waiting,
            mut granted,
            nested_waiters,
            pools_with_waiters,
            ..
        } = self.groups.remove(smaller);
        let kept = &mut self.groups[larger];
        moved.iter().for_each(|&pool| pools[pool].group = larger);
        kept.pools.extend(moved);
        while let Some(id) = waiting.first() {
            waiting.remove(claims, id);
            kept.waiting.insert(claims, id);
        }
        while let Some(id) = granted.first() {
            granted.remove(claims, id);
            kept.granted.push(claims, id);
        }
        kept.nested_waiters += nested_waiters;
        kept.pools_with_waiters += pools_with_waiters;
    }

    /// Counts a claim in its pools and lists it, as its stage says. `leave` undoes that.
    pub fn enter(&mut self, id: ClaimId, claims: &mut Arena<Claim<W>>, pools: &mut Pools) {
        let Claim { needs, stage, demand, cost, .. } = &claims[id];
        let group = &mut self.groups[pools[needs[0].pool].group];
        if *stage == Stage::Waiting {
            for need in needs {
                group.pools_with_waiters += usize::from(pools[need.pool].waiters == 0);
                pools[need.pool].waiters += 1;
            }
            group.nested_waiters += usize::from(demand.is_nested);
            group.waiting.insert(claims, id);
        } else if *stage != Stage::Idle {
            needs.iter().for_each(|need| pools[need.pool].used += need.at(*cost));
            if *stage == Stage::Granted {
                group.granted.push(claims, id);
            }
        }
    }

    pub fn leave(&mut self, id: ClaimId, claims: &mut Arena<Claim<W>>, pools: &mut Pools) {
        let Claim { needs, stage, demand, cost, .. } = &claims[id];
        let group = &mut self.groups[pools[needs[0].pool].group];
        if *stage == Stage::Waiting {
            for need in needs {
                pools[need.pool].waiters -= 1;
                group.pools_with_waiters -= usize::from(pools[need.pool].waiters == 0);
            }
            group.nested_waiters -= usize::from(demand.is_nested);
            group.waiting.remove(claims, id);
        } else if *stage != Stage::Idle {
            needs.iter().for_each(|need| pools[need.pool].used -= need.at(*cost));
            if *stage == Stage::Granted {
                group.granted.remove(claims, id);
            }
        }
    }

    /// Empties every list without following a link, so that the claims can `enter` again.
    pub fn forget_claims(&mut self) {
        self.unsettled.clear();
        for (_, group) in &mut self.groups {
            *group = Group::of(std::mem::take(&mut group.pools));
        }
    }

    pub fn unsettle(&mut self, group: GroupId) {
        if !std::mem::replace(&mut self.groups[group].is_unsettled, true) {
            self.unsettled.push(group);
        }
    }

    pub fn unsettle_all(&mut self) {
        for (id, group) in &mut self.groups {
            if !group.waiting.is_empty() && !std::mem::replace(&mut group.is_unsettled, true) {
                self.unsettled.push(id);
            }
        }
    }

    pub fn next_unsettled(&mut self) -> Option<GroupId> {
        let id =
            std::iter::from_fn(|| self.unsettled.pop()).find(|&it| self.groups.contains(it))?;
        self.groups[id].is_unsettled = false;
        Some(id)
    }
}

impl<W> Index<GroupId> for Groups<W> {
    type Output = Group<W>;

    fn index(&self, id: GroupId) -> &Group<W> {
        &self.groups[id]
    }
}

impl<W> IndexMut<GroupId> for Groups<W> {
    fn index_mut(&mut self, id: GroupId) -> &mut Group<W> {
        &mut self.groups[id]
    }
}

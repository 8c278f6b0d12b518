//! The tenants that have work in one queue: their weights, and who gives way when it is full.
//!
//! A tenant is any number that the host chooses. It is in the table only while it has work, so an
//! idle one takes no memory, unless the host has given it a weight.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;

use super::arena::{Arena, Slot};
use super::fair_share::Stride;
use super::linked_list::Links;
use super::sorted_list::{SortedList, sorted_by};
use crate::error::{Result, check_limit};

pub const MAX_WEIGHT: u32 = 1_000_000;

/// A tenant's place in the table, from its first `join` until its last `leave`.
pub type TenantId = Slot;

/// `T` is what the owner keeps for each tenant, such as the list of its waiters.
#[derive(Default)]
pub struct Tenants<T> {
    tenants: Arena<Tenant<T>>,
    ids: HashMap<u64, TenantId>,
    /// Only those that are not 1.
    weights: HashMap<u64, u32>,
    /// Those that have something waiting.
    by_load: SortedList<Tenant<T>, ByLoad>,
    total_weight: u64,
    last_serial: u64,
}

pub struct Tenant<T> {
    value: T,
    key: u64,
    weight: u32,
    members: usize,
    waiting: u64,
    /// `waiting` over `weight`, and a number that breaks ties.
    load: (u128, u64),
    links: Links,
}

sorted_by!(ByLoad for Tenant<T>: links, (u128, u64) = |tenant| tenant.load);

impl<T: Default> Tenants<T> {
    /// Counts one more piece of work for a tenant. Only this and `set_weight` need memory.
    pub fn join(&mut self, key: u64) -> Result<TenantId> {
        self.join_with_weight(key, self.weight(key))
    }

    /// Does the same in a table whose weights are kept by another.
    pub fn join_with_weight(&mut self, key: u64, weight: u32) -> Result<TenantId> {
        if let Some(&id) = self.ids.get(&key) {
            self.tenants[id].members += 1;
            return Ok(id);
        }
        self.ids.try_reserve(1)?;
        self.tenants.make_room()?;
        self.total_weight += u64::from(weight);
        let (value, load, links) = Default::default();
        let tenant = Tenant { value, key, weight, members: 1, waiting: 0, load, links };
        let id = self.tenants.insert(tenant);
        self.ids.insert(key, id);
        Ok(id)
    }

    /// Undoes a `join`. With its last piece of work, of which none may wait, the tenant is forgotten.
    pub fn leave(&mut self, id: TenantId) {
        let tenant = &mut self.tenants[id];
        tenant.members -= 1;
        if tenant.members == 0 {
            debug_assert_eq!(tenant.waiting, 0);
            tenant.value = T::default();
            self.total_weight -= u64::from(tenant.weight);
            self.ids.remove(&tenant.key);
            self.tenants.free(id);
        }
    }

    /// A weight of 0 counts as 1, which is the default and takes no memory.
    pub fn set_weight(&mut self, key: u64, weight: u32) -> Result<()> {
        check_limit("weight", weight, MAX_WEIGHT)?;
        if weight > 1 {
            self.weights.try_reserve(1)?;
            self.weights.insert(key, weight);
        } else {
            self.weights.remove(&key);
        }
        self.reweigh(key, weight.max(1));
        Ok(())
    }

    /// Changes a tenant's weight only for as long as it has work.
    pub fn reweigh(&mut self, key: u64, weight: u32) {
        if let Some(id) = self.find(key) {
            let old = std::mem::replace(&mut self.tenants[id].weight, weight);
            self.total_weight = self.total_weight - u64::from(old) + u64::from(weight);
            self.set_waiting(id, self.waiting(id));
        }
    }

    /// The weight that `set_weight` gave.
    pub fn weight(&self, key: u64) -> u32 {
        self.weights.get(&key).copied().unwrap_or(1)
    }

    /// The sum of the weights of the tenants that have work.
    pub fn total_weight(&self) -> u64 {
        self.total_weight
    }

    pub fn find(&self, key: u64) -> Option<TenantId> {
        self.ids.get(&key).copied()
    }

    pub fn key(&self, id: TenantId) -> u64 {
        self.tenants[id].key
    }

    pub fn stride(&self, id: TenantId) -> Stride {
        Stride::of_weight(self.tenants[id].weight)
    }

    /// How much of the queue a tenant takes, in the unit of the queue's limit.
    pub fn waiting(&self, id: TenantId) -> u64 {
        self.tenants[id].waiting
    }

    pub fn set_waiting(&mut self, id: TenantId, waiting: u64) {
        if self.waiting(id) > 0 {
            self.by_load.remove(&mut self.tenants, id);
        }
        self.last_serial += 1;
        let tenant = &mut self.tenants[id];
        tenant.waiting = waiting;
        tenant.load = ((u128::from(waiting) << 32) / u128::from(tenant.weight), self.last_serial);
        if waiting > 0 {
            self.by_load.insert(&mut self.tenants, id);
        }
    }

    /// The tenant that must give up a place in a full queue to `newcomer`. That is the one with
    /// the most waiting for its weight, if it is still ahead of the newcomer with one place less.
    /// So two tenants never take a place from each other in turn.
    pub fn largest_above(&self, newcomer: TenantId) -> Option<TenantId> {
        let Tenant { waiting, weight, .. } = self.tenants[newcomer];
        self.places_to_take(waiting, weight, 1).map(|(largest, _)| largest)
    }

    /// The same for places of any `size`, and for a newcomer that need not be in the table. This
    /// also says how many places in a row the largest tenant would give up.
    pub fn places_to_take(&self, waiting: u64, weight: u32, size: u64) -> Option<(TenantId, u64)> {
        let id = self.by_load.last()?;
        let (largest, own_weight) = (&self.tenants[id], u128::from(weight));
        let left = u128::from(largest.waiting.checked_sub(size)?) * own_weight;
        let lead = left.checked_sub(u128::from(waiting) * u128::from(largest.weight))?;
        let step = u128::from(size.max(1)) * (own_weight + u128::from(largest.weight));
        (lead > 0).then(|| (id, lead.div_ceil(step) as u64))
    }

    /// A range that has every id in use. The others have the default value, and nothing waiting.
    pub fn ids(&self) -> std::ops::Range<TenantId> {
        self.tenants.slots()
    }

    /// How many tenants have work.
    pub fn len(&self) -> usize {
        self.tenants.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tenants.is_empty()
    }
}

impl<T> Index<TenantId> for Tenants<T> {
    type Output = T;

    fn index(&self, id: TenantId) -> &T {
        &self.tenants[id].value
    }
}

impl<T> IndexMut<TenantId> for Tenants<T> {
    fn index_mut(&mut self, id: TenantId) -> &mut T {
        &mut self.tenants[id].value
    }
}

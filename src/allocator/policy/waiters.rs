//! The waiters of an allocator, in the order in which they are served: owners that held memory when
//! they came, then higher urgency, then age. No question about them takes a look at each one.

use std::cmp::Reverse;
use std::mem;

use foldhash::HashMap;

use super::fairness::Fairness;
use super::index::{Index, Test};
use super::snapshot::Version;
use super::summary::{Holders, OwnerId, Smallest, Summary};
use crate::allocator::backend::Need;
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::error::Result;
use crate::sync::Instant;

/// A request that waits. `T` is whatever the shell keeps with it.
pub struct Waiter<T> {
    pub need: Need,
    pub urgency: i32,
    pub owner: Option<OwnerId>,
    pub tag: T,
    pub joined: Instant,
    pub version_at_join: Version,
    /// From then on it is no longer held back for others.
    pub hold_ends: Instant,
    pub deadline: Instant,
    pub state: WaiterState,
    /// Each waiter keeps its own, so that urgent requests which come and go do not reset it.
    pub fairness: Option<Fairness>,
    /// `Waiters::insert` sets these two. A lower rank is further ahead.
    pub rank: u128,
    pub among_owners: Links,
}

/// The part of a waiter that searches depend on.
#[derive(Clone, Copy, Default)]
pub struct WaiterState {
    /// Its owner holds memory.
    pub is_holder: bool,
    /// It is reclaiming, trying out of turn, or about to leave. So it is not blocked, and it gets
    /// no turn.
    pub is_away: bool,
    /// It was held back before its first attempt, and the host can reclaim. So a turn may get it
    /// memory even if there is no room.
    pub may_reclaim: bool,
    /// The backend has refused it in the current sweep.
    pub was_refused: bool,
    pub has_lost_a_turn: bool,
    /// Its `hold_ends` has passed.
    pub is_overdue: bool,
}

linked_by!(ByOwner for Waiter<T>: among_owners);

pub struct Waiters<T> {
    all: Arena<Waiter<T>>,
    in_order: Index,
    by_owner: HashMap<OwnerId, LinkedList<Waiter<T>, ByOwner>>,
    first: Option<Slot>,
    arrivals: u64,
    bytes: u128,
}

impl<T: Default> Waiters<T> {
    /// The first `capacity` waiters need no memory.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let (mut all, mut in_order, mut by_owner) = <(Arena<_>, Index, HashMap<_, _>)>::default();
        all.reserve(capacity)?;
        in_order.reserve(capacity)?;
        // A hash table reuses the places of removed entries only while it is at most half full.
        by_owner.try_reserve(2 * capacity)?;
        Ok(Self { all, in_order, by_owner, first: None, arrivals: 0, bytes: 0 })
    }

    /// Call this before `insert`, which then needs no memory.
    pub fn make_room(&mut self) -> Result<()> {
        self.all.make_room()?;
        self.in_order.reserve(self.all.len() + 1)?;
        Ok(self.by_owner.try_reserve(1)?)
    }

    pub fn insert(&mut self, mut waiter: Waiter<T>) -> Slot {
        self.arrivals += 1;
        self.bytes += waiter.need.size as u128;
        let (is_new_work, lateness) = (!waiter.state.is_holder, i32::MAX.abs_diff(waiter.urgency));
        waiter.rank =
            u128::from(is_new_work) << 96 | u128::from(lateness) << 64 | u128::from(self.arrivals);
        let slot = self.all.insert(waiter);
        if let Some(owner) = self[slot].owner {
            self.by_owner.entry(owner).or_default().push(&mut self.all, slot);
        }
        if self.first.is_none_or(|first| self[slot].rank < self[first].rank) {
            self.first = Some(slot);
        }
        self.update(slot, |_| ());
        slot
    }

    pub fn remove(&mut self, slot: Slot) {
        if let Some(owner) = self[slot].owner {
            let list = self.by_owner.get_mut(&owner).expect("a waiter is listed with its owner");
            list.remove(&mut self.all, slot);
            if list.first().is_none() {
                self.by_owner.remove(&owner);
            }
        }
        self.bytes -= self[slot].need.size as u128;
        self.in_order.remove(self[slot].rank);
        self.first = self.find(&|_| true);
        mem::take(&mut self.all[slot].tag);
        self.all.free(slot);
    }

    pub fn update(&mut self, slot: Slot, change: impl FnOnce(&mut WaiterState)) {
        change(&mut self.all[slot].state);
        self.in_order.put(self[slot].rank, slot, self[slot].summary());
    }

    pub fn fairness_mut(&mut self, slot: Slot) -> &mut Option<Fairness> {
        &mut self.all[slot].fairness
    }

    pub fn tag_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.all[slot].tag
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The sum of what they ask for.
    pub fn bytes(&self) -> u64 {
        self.bytes.try_into().unwrap_or(u64::MAX)
    }

    pub fn summary(&self) -> &Summary {
        self.in_order.summary()
    }

    pub fn first(&self) -> Option<Slot> {
        self.first
    }

    /// The first waiter that passes `test`.
    pub fn find(&self, test: Test) -> Option<Slot> {
        self.in_order.first(0, test)
    }

    pub fn find_after(&self, slot: Slot, test: Test) -> Option<Slot> {
        self.in_order.first(self[slot].rank + 1, test)
    }

    pub fn find_last(&self, test: Test) -> Option<Slot> {
        self.in_order.last(test)
    }

    pub fn first_of(&self, owner: OwnerId) -> Option<Slot> {
        self.by_owner.get(&owner)?.first()
    }

    /// The next waiter that has the same owner as this one.
    pub fn next_of_owner(&self, slot: Slot) -> Option<Slot> {
        self[slot].among_owners.after()
    }
}

impl<T> std::ops::Index<Slot> for Waiters<T> {
    type Output = Waiter<T>;

    fn index(&self, slot: Slot) -> &Waiter<T> {
        &self.all[slot]
    }
}

impl<T> Waiter<T> {
    /// Counts the waiters that this allocator has had, up to this one.
    pub fn arrival(&self) -> u64 {
        self.rank as u64
    }

    /// What a turn would need in order to succeed.
    pub fn smallest(&self) -> Smallest {
        let (size, alignment) = (self.need.bytes(), self.need.alignment);
        match self.state {
            state if state.is_away || state.was_refused => Smallest::NOBODY,
            state if state.may_reclaim => Smallest { room: 0, ..Smallest::NOBODY },
            _ if !self.need.is_block() => Smallest { room: size, ..Smallest::NOBODY },
            _ => Smallest { block_size: size, block_alignment: alignment, ..Smallest::NOBODY },
        }
    }

    fn summary(&self) -> Summary {
        let WaiterState { is_holder, is_away, is_overdue, was_refused, .. } = self.state;
        let holders = self.owner.filter(|_| is_holder).map_or(Holders::NOBODY, |owner| Holders {
            victim: (self.urgency, Reverse(owner)),
            oldest: owner,
            youngest: owner,
            any_is_away: is_away,
        });
        Summary {
            smallest: self.smallest(),
            smallest_exempt: if is_holder || is_overdue {
                self.smallest()
            } else {
                Smallest::NOBODY
            },
            largest: self.need.bytes(),
            holders,
            any_is_present: !is_away,
            any_is_present_owner: !is_away && self.owner.is_some(),
            any_was_refused: was_refused,
        }
    }
}

//! A sorted chain.
//!
//! Items nearly always come in order and leave from the front, and then this is a plain linked
//! list. Once one has to be placed inside a long list, about every sixteenth item is also a *stop*
//! in a sorted array: a binary search, then a short walk. A heap could not be read in order, which
//! forming a batch needs, and a B-tree would allocate on the hot path.

use std::collections::VecDeque;

use super::arena::{Arena, Slot};
use super::chain::{Chain, Links, NONE, Thread};

const SHORT: usize = 32;

/// One of the orders that an item can be listed in.
pub trait Order<T>: Thread<T> {
    /// Unique in the list, and unchanged while the item is listed.
    type Key: Ord;
    fn key(item: &T) -> Self::Key;
}

/// `order!(ByAge for Item: links_field, KeyType = |item| key)`.
macro_rules! order {
    ($name:ident for $item:ty: $links:tt, $key:ty = |$it:ident| $value:expr) => {
        $crate::scheduler::policy::chain::thread!($name for $item: $links);

        impl $crate::scheduler::policy::list::Order<$item> for $name {
            type Key = $key;

            #[inline(always)]
            fn key($it: &$item) -> $key {
                $value
            }
        }
    };
}
pub(super) use order;

pub struct List<T, O> {
    chain: Chain<T, O>,
    len: usize,
    stops: VecDeque<Slot>,
}

impl<T, O> Default for List<T, O> {
    fn default() -> Self {
        Self { chain: Chain::default(), len: 0, stops: VecDeque::new() }
    }
}

impl<T, O: Order<T>> List<T, O> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn first(&self) -> Option<Slot> {
        self.chain.first()
    }

    #[inline(always)]
    pub fn iter<'a>(&self, items: &'a Arena<T>) -> impl Iterator<Item = Slot> + use<'a, T, O> {
        self.chain.iter(items)
    }

    /// True if the item went to the end.
    #[inline(always)]
    pub fn insert(&mut self, items: &mut Arena<T>, slot: Slot) -> bool {
        let is_last = match self.chain.last() {
            Some(last) => O::key(&items[last]) < O::key(&items[slot]),
            None => true,
        };
        if is_last {
            self.chain.push(items, slot);
        } else {
            self.insert_before_last(items, slot);
        }
        self.len += 1;
        if !self.stops.is_empty() && may_be_stop(slot) {
            self.add_stop(items, slot, is_last);
        }
        is_last
    }

    #[inline(always)]
    pub fn remove(&mut self, items: &mut Arena<T>, slot: Slot) {
        if !self.stops.is_empty() && may_be_stop(slot) {
            self.remove_stop(items, slot);
        }
        self.chain.remove(items, slot);
        self.len -= 1;
    }

    /// Removes the first `count` items, showing each to `visit`.
    #[inline(always)]
    pub fn remove_first(
        &mut self,
        items: &mut Arena<T>,
        count: usize,
        mut visit: impl FnMut(Slot, &mut T),
    ) {
        let mut slot = self.first().unwrap_or(NONE);
        // Following the links alone would miss the cache on each item in turn.
        items.prefetch(slot + 1, count - 1);
        for _ in 0..count {
            if self.stops.front() == Some(&slot) {
                self.stops.pop_front();
            }
            let item = &mut items[slot];
            visit(slot, item);
            slot = O::links(item).next;
        }
        self.chain.start_at(items, slot);
        self.len -= count;
    }

    #[inline(never)]
    fn insert_before_last(&mut self, items: &mut Arena<T>, slot: Slot) {
        let key = O::key(&items[slot]);
        let mut next = self.first().unwrap_or(NONE);
        if self.stops.is_empty() && self.len > SHORT && O::key(&items[next]) < key {
            for slot in self.chain.iter(items).filter(|&slot| may_be_stop(slot)) {
                self.add_stop(items, slot, true);
            }
        }
        if let Some(index) = self.stops_before(items, &key).checked_sub(1) {
            next = self.stops[index];
        }
        while O::key(&items[next]) < key {
            next = O::links(&items[next]).next;
        }
        let previous = O::links(&items[next]).previous;
        self.chain.link(items, slot, Links { previous, next });
    }

    fn stops_before(&self, items: &Arena<T>, key: &O::Key) -> usize {
        match self.stops.front() {
            Some(&first) if O::key(&items[first]) < *key => {
                self.stops.partition_point(|&stop| O::key(&items[stop]) < *key)
            }
            _ => 0,
        }
    }

    #[inline(never)]
    fn add_stop(&mut self, items: &Arena<T>, slot: Slot, is_last: bool) {
        // Ample room, so that a warm list does not allocate by bad luck. Stops are only a speed-up.
        let room = (self.len() / 4).saturating_sub(self.stops.len()).max(1);
        if self.stops.try_reserve(room).is_ok() {
            match is_last {
                true => self.stops.push_back(slot),
                false => self.stops.insert(self.stops_before(items, &O::key(&items[slot])), slot),
            }
        }
    }

    #[inline(never)]
    fn remove_stop(&mut self, items: &Arena<T>, slot: Slot) {
        let index = match self.stops.back() == Some(&slot) {
            true => self.stops.len() - 1,
            false => self.stops_before(items, &O::key(&items[slot])),
        };
        if self.stops.get(index) == Some(&slot) {
            self.stops.remove(index);
        }
    }
}

/// By a hash, so that no pattern of arrivals leaves a long stretch without stops.
#[inline(always)]
fn may_be_stop(slot: Slot) -> bool {
    slot.wrapping_mul(0x9E37_79B9) >> 28 == 15
}

#[cfg(test)]
mod tests {
    use super::*;

    order!(ByValue for (u64, Links): 1, u64 = |item| item.0);

    #[test]
    fn list_stays_sorted_under_random_changes() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut items, mut list) = (Arena::default(), List::<_, ByValue>::default());
        let mut listed = Vec::new();
        for step in 0..20_000 {
            if listed.is_empty() || random.u8(..) < if step < 10_000 { 160 } else { 100 } {
                let slot = items.insert((random.u64(..), Links::default()));
                list.insert(&mut items, slot);
                listed.push(slot);
            } else {
                let slot = listed.swap_remove(random.usize(..listed.len()));
                list.remove(&mut items, slot);
                items.free(slot);
            }
            if step % 100 == 0 {
                listed.sort_by_key(|&slot| items[slot].0);
                assert_eq!(list.iter(&items).collect::<Vec<_>>(), listed);
                assert!(listed.len() < 500 || list.stops.len() > listed.len() / 32);
            }
        }
    }
}

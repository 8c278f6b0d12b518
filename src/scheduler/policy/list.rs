//! A sorted list that runs through the items of an arena.
//!
//! Items nearly always come in order and leave from the front, and then this is a plain linked
//! list. To place one that comes out of order, about every sixteenth item of a long list is also a
//! *stop* in a sorted array: a binary search, then a short walk. A heap could not be read in order,
//! which forming a batch needs, and a B-tree would allocate on the hot path.

use std::collections::VecDeque;
use std::marker::PhantomData;

use super::arena::{Arena, Slot};

const NONE: Slot = Slot::MAX;
const SHORT: u32 = 32;

#[derive(Clone, Copy, Default)]
pub struct Links {
    previous: Slot,
    next: Slot,
}

/// One of the orders that an item can be listed in.
pub trait Order<T> {
    /// Unique in the list, and unchanged while the item is listed.
    type Key: Ord;
    fn key(item: &T) -> Self::Key;
    fn links(item: &T) -> Links;
    fn links_mut(item: &mut T) -> &mut Links;
}

/// `order!(ByAge for Item: links_field, KeyType = |item| key)`.
macro_rules! order {
    ($name:ident for $item:ty: $links:tt, $key:ty = |$it:ident| $value:expr) => {
        pub struct $name;

        impl $crate::scheduler::policy::list::Order<$item> for $name {
            type Key = $key;

            #[inline(always)]
            fn key($it: &$item) -> $key {
                $value
            }

            #[inline(always)]
            fn links(item: &$item) -> Links {
                item.$links
            }

            #[inline(always)]
            fn links_mut(item: &mut $item) -> &mut Links {
                &mut item.$links
            }
        }
    };
}
pub(super) use order;

pub struct List<T, O> {
    head: Slot,
    tail: Slot,
    len: u32,
    stops: VecDeque<Slot>,
    order: PhantomData<fn(T, O)>,
}

impl<T, O> Default for List<T, O> {
    fn default() -> Self {
        Self { head: NONE, tail: NONE, len: 0, stops: VecDeque::new(), order: PhantomData }
    }
}

impl<T, O: Order<T>> List<T, O> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn first(&self) -> Option<Slot> {
        (self.head != NONE).then_some(self.head)
    }

    #[inline]
    pub fn iter<'a>(&self, items: &'a Arena<T>) -> impl Iterator<Item = Slot> + use<'a, T, O> {
        std::iter::successors(self.first(), |&slot| {
            Some(O::links(&items[slot]).next).filter(|&next| next != NONE)
        })
    }

    /// True if the item went to the end.
    #[inline(always)]
    pub fn insert(&mut self, items: &mut Arena<T>, slot: Slot) -> bool {
        let in_order = self.tail == NONE || O::key(&items[self.tail]) < O::key(&items[slot]);
        let links = match in_order {
            true => Links { previous: self.tail, next: NONE },
            false => self.search(items, &O::key(&items[slot])),
        };
        *O::links_mut(&mut items[slot]) = links;
        *self.next_of(items, links.previous) = slot;
        *self.previous_of(items, links.next) = slot;
        self.len += 1;
        if self.len > SHORT && may_be_stop(slot) {
            self.add_stop(items, slot, in_order);
        }
        in_order
    }

    #[inline(always)]
    pub fn remove(&mut self, items: &mut Arena<T>, slot: Slot) {
        let Links { previous, next } = O::links(&items[slot]);
        if !self.stops.is_empty() && may_be_stop(slot) {
            self.remove_stop(items, slot);
        }
        *self.next_of(items, previous) = next;
        *self.previous_of(items, next) = previous;
        self.len -= 1;
    }

    #[inline(always)]
    fn next_of<'a>(&'a mut self, items: &'a mut Arena<T>, slot: Slot) -> &'a mut Slot {
        if slot == NONE { &mut self.head } else { &mut O::links_mut(&mut items[slot]).next }
    }

    #[inline(always)]
    fn previous_of<'a>(&'a mut self, items: &'a mut Arena<T>, slot: Slot) -> &'a mut Slot {
        if slot == NONE { &mut self.tail } else { &mut O::links_mut(&mut items[slot]).previous }
    }

    /// The neighbours of a key that is below the last.
    fn search(&self, items: &Arena<T>, key: &O::Key) -> Links {
        let stop = self.stops_before(items, key).checked_sub(1);
        let mut next = stop.map_or(self.head, |index| self.stops[index]);
        while O::key(&items[next]) < *key {
            next = O::links(&items[next]).next;
        }
        Links { previous: O::links(&items[next]).previous, next }
    }

    fn stops_before(&self, items: &Arena<T>, key: &O::Key) -> usize {
        match self.stops.front() {
            Some(&first) if O::key(&items[first]) < *key => {
                self.stops.partition_point(|&stop| O::key(&items[stop]) < *key)
            }
            _ => 0,
        }
    }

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

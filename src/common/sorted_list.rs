//! A linked list that is kept in order.
//!
//! Items nearly always come in order and leave from the front, and then this is a plain linked
//! list. Once an item has to be placed inside a long list, about every sixteenth item is also put
//! in a sorted *index*. Placing is then a binary search and a short walk. A heap would not do,
//! because it cannot be read in order, and a B-tree would allocate while it is in use.

use std::collections::VecDeque;

use super::arena::{Arena, Slot};
use super::linked_list::{Linkage, LinkedList, Links, NONE};

/// A list up to this length is searched by walking it.
const SHORT: usize = 32;

/// One of the orders that an item can be listed in.
pub trait Order<T>: Linkage<T> {
    /// Unique in the list, and unchanged while the item is listed.
    type Key: Ord;
    fn key(item: &T) -> Self::Key;
}

/// `sorted_by!(ByAge for Item: links_field, KeyType = |item| key)` declares an [`Order`].
macro_rules! sorted_by {
    (
        $name:ident for $item:ident $(<$($generic:ident),+>)?: $links:tt,
        $key:ty = |$it:ident| $value:expr
    ) => {
        $crate::common::linked_list::linked_by!($name for $item$(<$($generic),+>)?: $links);

        impl$(<$($generic),+>)? $crate::common::sorted_list::Order<$item$(<$($generic),+>)?>
            for $name
        {
            type Key = $key;

            fn key($it: &$item$(<$($generic),+>)?) -> $key {
                $value
            }
        }
    };
}
pub(crate) use sorted_by;

pub struct SortedList<T, O> {
    list: LinkedList<T, O>,
    len: usize,
    pub(super) index: VecDeque<Slot>,
}

impl<T, O> Default for SortedList<T, O> {
    fn default() -> Self {
        Self { list: LinkedList::default(), len: 0, index: VecDeque::new() }
    }
}

impl<T, O: Order<T>> SortedList<T, O> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn last(&self) -> Option<Slot> {
        self.list.last()
    }

    pub fn first(&self) -> Option<Slot> {
        self.list.first()
    }

    pub fn iter<'a>(&self, items: &'a Arena<T>) -> impl Iterator<Item = Slot> + use<'a, T, O> {
        self.list.iter(items)
    }

    /// Takes now the memory that the index may need while the list has one more item than now. So
    /// an item can leave and come back where nothing may allocate.
    pub fn reserve_index(&mut self) {
        if self.len >= SHORT {
            let _ = self.index.try_reserve((self.len / 4 + 1).saturating_sub(self.index.len()));
        }
    }

    /// True if the item went to the end.
    pub fn insert(&mut self, items: &mut Arena<T>, slot: Slot) -> bool {
        let is_last = match self.list.last() {
            Some(last) => O::key(&items[last]) < O::key(&items[slot]),
            None => true,
        };
        if is_last {
            self.list.push(items, slot);
        } else {
            self.insert_before_last(items, slot);
        }
        self.len += 1;
        if !self.index.is_empty() && may_be_indexed(slot) {
            self.add_to_index(items, slot, is_last);
        }
        is_last
    }

    pub fn remove(&mut self, items: &mut Arena<T>, slot: Slot) {
        if !self.index.is_empty() && may_be_indexed(slot) {
            self.remove_from_index(items, slot);
        }
        self.list.remove(items, slot);
        self.len -= 1;
    }

    /// Removes the first `count` items, showing each to `visit`.
    pub fn remove_first(
        &mut self,
        items: &mut Arena<T>,
        count: usize,
        mut visit: impl FnMut(Slot, &mut T),
    ) {
        let mut slot = self.first().unwrap_or(NONE);
        for _ in 0..count {
            if self.index.front() == Some(&slot) {
                self.index.pop_front();
            }
            let item = &mut items[slot];
            visit(slot, item);
            slot = O::links(item).next;
        }
        self.list.start_at(items, slot);
        self.len -= count;
    }

    fn insert_before_last(&mut self, items: &mut Arena<T>, slot: Slot) {
        let key = O::key(&items[slot]);
        let mut next = self.first().unwrap_or(NONE);
        if self.index.is_empty() && self.len > SHORT && O::key(&items[next]) < key {
            for slot in self.list.iter(items).filter(|&slot| may_be_indexed(slot)) {
                self.add_to_index(items, slot, true);
            }
        }
        if let Some(position) = self.indexed_before(items, &key).checked_sub(1) {
            next = self.index[position];
        }
        while O::key(&items[next]) < key {
            next = O::links(&items[next]).next;
        }
        let previous = O::links(&items[next]).previous;
        self.list.link(items, slot, Links { previous, next });
    }

    fn indexed_before(&self, items: &Arena<T>, key: &O::Key) -> usize {
        match self.index.front() {
            Some(&first) if O::key(&items[first]) < *key => {
                self.index.partition_point(|&entry| O::key(&items[entry]) < *key)
            }
            _ => 0,
        }
    }

    fn add_to_index(&mut self, items: &Arena<T>, slot: Slot, is_last: bool) {
        // Ample room, so that a warm list does not allocate by bad luck. The index only saves time.
        let room = (self.len() / 4).saturating_sub(self.index.len()).max(1);
        if self.index.try_reserve(room).is_ok() {
            match is_last {
                true => self.index.push_back(slot),
                false => self.index.insert(self.indexed_before(items, &O::key(&items[slot])), slot),
            }
        }
    }

    fn remove_from_index(&mut self, items: &Arena<T>, slot: Slot) {
        let position = match self.index.back() == Some(&slot) {
            true => self.index.len() - 1,
            false => self.indexed_before(items, &O::key(&items[slot])),
        };
        if self.index.get(position) == Some(&slot) {
            self.index.remove(position);
        }
    }
}

/// Items are chosen by a hash, so that no pattern of arrivals leaves a long stretch unindexed.
fn may_be_indexed(slot: Slot) -> bool {
    slot.wrapping_mul(0x9E37_79B9) >> 28 == 15
}

//! A doubly linked list that runs through the items of an arena.
//!
//! An item has one [`Links`] field for each list that it can be in at once. So adding and removing
//! allocate nothing, and an item can be removed by its slot without a search.

use std::marker::PhantomData;

use super::arena::{Arena, Slot};

pub const NONE: Slot = Slot::MAX;

#[derive(Clone, Copy, Default)]
pub struct Links {
    pub previous: Slot,
    pub next: Slot,
}

impl Links {
    pub fn before(self) -> Option<Slot> {
        (self.previous != NONE).then_some(self.previous)
    }

    pub fn after(self) -> Option<Slot> {
        (self.next != NONE).then_some(self.next)
    }
}

/// Names the field through which one kind of list runs.
pub trait Linkage<T> {
    fn links(item: &T) -> Links;
    fn links_mut(item: &mut T) -> &mut Links;
}

/// `linked_by!(Name for Item: links_field)` declares a [`Linkage`].
macro_rules! linked_by {
    ($name:ident for $item:ident $(<$($generic:ident),+>)?: $links:tt) => {
        pub struct $name;

        impl$(<$($generic),+>)? $crate::common::linked_list::Linkage<$item$(<$($generic),+>)?>
            for $name
        {
            fn links(item: &$item$(<$($generic),+>)?) -> Links {
                item.$links
            }

            fn links_mut(item: &mut $item$(<$($generic),+>)?) -> &mut Links {
                &mut item.$links
            }
        }
    };
}
pub(crate) use linked_by;

pub struct LinkedList<T, F> {
    head: Slot,
    tail: Slot,
    field: PhantomData<fn(T, F)>,
}

impl<T, F> Default for LinkedList<T, F> {
    fn default() -> Self {
        Self { head: NONE, tail: NONE, field: PhantomData }
    }
}

impl<T, F: Linkage<T>> LinkedList<T, F> {
    pub fn first(&self) -> Option<Slot> {
        (self.head != NONE).then_some(self.head)
    }

    pub fn last(&self) -> Option<Slot> {
        (self.tail != NONE).then_some(self.tail)
    }

    pub fn iter<'a>(&self, items: &'a Arena<T>) -> impl Iterator<Item = Slot> + use<'a, T, F> {
        let mut next = self.head;
        std::iter::from_fn(move || {
            (next != NONE).then(|| {
                let after = F::links(&items[next]).next;
                std::mem::replace(&mut next, after)
            })
        })
    }

    pub fn push(&mut self, items: &mut Arena<T>, slot: Slot) {
        self.link(items, slot, Links { previous: self.tail, next: NONE });
    }

    /// Moves every item of `other` to the end, without visiting them.
    pub fn append(&mut self, items: &mut Arena<T>, other: Self) {
        if other.head != NONE {
            F::links_mut(&mut items[other.head]).previous = self.tail;
            *self.next_of(items, self.tail) = other.head;
            self.tail = other.tail;
        }
    }

    /// Puts an item between two neighbours.
    pub fn link(&mut self, items: &mut Arena<T>, slot: Slot, links: Links) {
        *F::links_mut(&mut items[slot]) = links;
        *self.next_of(items, links.previous) = slot;
        *self.previous_of(items, links.next) = slot;
    }

    pub fn remove(&mut self, items: &mut Arena<T>, slot: Slot) {
        let Links { previous, next } = F::links(&items[slot]);
        *self.next_of(items, previous) = next;
        *self.previous_of(items, next) = previous;
    }

    /// Removes every item before `next`, without visiting them.
    pub fn start_at(&mut self, items: &mut Arena<T>, next: Slot) {
        self.head = next;
        *self.previous_of(items, next) = NONE;
    }

    fn next_of<'a>(&'a mut self, items: &'a mut Arena<T>, slot: Slot) -> &'a mut Slot {
        if slot == NONE { &mut self.head } else { &mut F::links_mut(&mut items[slot]).next }
    }

    fn previous_of<'a>(&'a mut self, items: &'a mut Arena<T>, slot: Slot) -> &'a mut Slot {
        if slot == NONE { &mut self.tail } else { &mut F::links_mut(&mut items[slot]).previous }
    }
}

//! What the index knows of a group of waiters, which is enough to tell that a search can skip them.

use std::cmp::Reverse;

use crate::allocator::backend::Need;

/// Names an owner. A later owner has a higher id, and none has 0.
pub type OwnerId = u64;

#[derive(Clone, Copy)]
pub struct Summary {
    /// This covers the waiters that may have a turn.
    pub smallest: Smallest,
    /// This covers those of them that are never held back.
    pub smallest_exempt: Smallest,
    pub largest: u64,
    pub holders: Holders,
    pub any_is_present: bool,
    pub any_is_present_owner: bool,
    pub any_was_refused: bool,
}

/// The least that any waiter of a group needs.
#[derive(Clone, Copy)]
pub struct Smallest {
    pub block_size: u64,
    pub block_alignment: usize,
    /// This is for the waiters whose attempt does not depend on the backend alone.
    pub room: u64,
}

/// The waiters of a group whose owners hold memory.
#[derive(Clone, Copy)]
pub struct Holders {
    /// The lowest is the least urgent, and among equals the youngest.
    pub victim: (i32, Reverse<OwnerId>),
    pub oldest: OwnerId,
    pub youngest: OwnerId,
    pub any_is_away: bool,
}

impl Summary {
    pub const NOBODY: Self = Self {
        smallest: Smallest::NOBODY,
        smallest_exempt: Smallest::NOBODY,
        largest: 0,
        holders: Holders::NOBODY,
        any_is_present: false,
        any_is_present_owner: false,
        any_was_refused: false,
    };

    pub fn merge(&mut self, other: &Self) {
        self.smallest.merge(&other.smallest);
        self.smallest_exempt.merge(&other.smallest_exempt);
        self.largest = self.largest.max(other.largest);
        self.holders.merge(&other.holders);
        self.any_is_present |= other.any_is_present;
        self.any_is_present_owner |= other.any_is_present_owner;
        self.any_was_refused |= other.any_was_refused;
    }
}

impl Smallest {
    pub const NOBODY: Self =
        Self { block_size: u64::MAX, block_alignment: usize::MAX, room: u64::MAX };

    /// False if every attempt is sure to fail. A backend that has `refused` a block is taken to
    /// refuse any that is as large and as strictly aligned.
    pub fn may_fit(&self, room: u64, refused: Option<Need>) -> bool {
        let is_refused = refused.is_some_and(|it| {
            self.block_size >= it.bytes() && self.block_alignment >= it.alignment
        });
        self.room <= room || (self.block_size <= room && !is_refused)
    }

    fn merge(&mut self, other: &Self) {
        self.block_size = self.block_size.min(other.block_size);
        self.block_alignment = self.block_alignment.min(other.block_alignment);
        self.room = self.room.min(other.room);
    }
}

impl Holders {
    pub const NOBODY: Self = Self {
        victim: (i32::MAX, Reverse(0)),
        oldest: OwnerId::MAX,
        youngest: 0,
        any_is_away: false,
    };

    pub fn is_empty(&self) -> bool {
        self.youngest == 0
    }

    fn merge(&mut self, other: &Self) {
        self.victim = self.victim.min(other.victim);
        self.oldest = self.oldest.min(other.oldest);
        self.youngest = self.youngest.max(other.youngest);
        self.any_is_away |= other.any_is_away;
    }
}

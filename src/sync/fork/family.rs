//! The families of objects, and the set of those that a fork has lost.
//!
//! All orderings here are Relaxed. The set changes only in a new child, before it has a second
//! thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::error::{Error, Status};

pub const LOST: Error = Status::InvalidState.because(
    c"another thread was using this object when the process forked, and the child lacks that \
      thread: create a new object here",
);

/// Objects that share state, so that a fork spares or loses them together. No number is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family(pub(super) u64);

static NEWEST: AtomicU64 = AtomicU64::new(0);
/// No later family is lost, which spares most calls the search.
static NEWEST_LOST: AtomicU64 = AtomicU64::new(0);
/// Every family up to this one is lost, whether or not it is listed.
static ALL_LOST_UP_TO: AtomicU64 = AtomicU64::new(0);
/// The first `LISTED_COUNT` of these are the lost families, in rising order.
static LISTED: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
static LISTED_COUNT: AtomicUsize = AtomicUsize::new(0);

impl Family {
    /// This is for an object that no fork can spoil, such as a text.
    pub const NONE: Self = Self(u64::MAX);

    #[allow(clippy::new_without_default, reason = "each one is different")]
    pub fn new() -> Self {
        Self(NEWEST.fetch_add(1, Relaxed) + 1)
    }

    pub fn is_lost(self) -> bool {
        self.0 <= NEWEST_LOST.load(Relaxed)
            && (self.0 <= ALL_LOST_UP_TO.load(Relaxed) || self.search().is_ok())
    }

    pub(super) fn any_is_lost() -> bool {
        NEWEST_LOST.load(Relaxed) != 0
    }

    /// Only a new child may call this.
    pub(super) fn lose(self) {
        let count = LISTED_COUNT.load(Relaxed);
        match self.search() {
            Err(_) if self == Self::NONE => {}
            Err(_) if count == LISTED.len() => Self::lose_all(),
            Err(place) => {
                let mut moved = self.0;
                LISTED[place..=count].iter().for_each(|it| moved = it.swap(moved, Relaxed));
                LISTED_COUNT.store(count + 1, Relaxed);
                NEWEST_LOST.fetch_max(self.0, Relaxed);
            }
            Ok(_) => {}
        }
    }

    /// This is for a child that cannot tell which families were in use. An error is better than a hang.
    pub(super) fn lose_all() {
        ALL_LOST_UP_TO.store(NEWEST.load(Relaxed), Relaxed);
        NEWEST_LOST.store(NEWEST.load(Relaxed), Relaxed);
        LISTED_COUNT.store(0, Relaxed);
    }

    #[cold]
    fn search(self) -> Result<usize, usize> {
        LISTED[..LISTED_COUNT.load(Relaxed)].binary_search_by_key(&self.0, |it| it.load(Relaxed))
    }
}

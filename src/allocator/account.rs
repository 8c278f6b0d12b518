//! What one owner holds.
//!
//! An owner is *stuck* while it waits or is idle. The line keeps the sum of what stuck owners hold,
//! so a change to a stuck owner's bytes must be reported to it. The bytes and the two reasons for
//! being stuck are all SeqCst: whoever changes one then reads the other, so one of them notices.

use std::fmt;

use super::Need;
use crate::bail;
use crate::error::Result;
use crate::sync::Instant;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Messages show so many bytes of a name.
const NAME_SHOWN: usize = 64;

#[derive(Default)]
pub(super) struct Account {
    /// Later owners have higher ids.
    pub id: u64,
    name: Box<str>,
    pub created: Instant,
    allocated: Balance,
    pub reserved: Balance,
    peak: AtomicU64,
    cancelled: AtomicBool,
    retired: AtomicBool,
    // The rest is written under the allocator's lock.
    idle: AtomicBool,
    waiters: AtomicU32,
    /// This owner's part of the line's sum.
    stuck_bytes: AtomicU64,
}

impl Account {
    pub fn new(id: u64, name: &str) -> Self {
        let shown = (0..=NAME_SHOWN).rev().find_map(|length| name.get(..length));
        Self {
            id,
            name: shown.unwrap_or_default().into(),
            created: Instant::coarse(),
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> u64 {
        self.allocated.get() + self.reserved.get()
    }

    pub fn peak(&self) -> u64 {
        // Relaxed: a statistic.
        self.peak.load(Relaxed)
    }

    pub fn add(&self, need: Need) {
        self.balance(need).add(need.bytes());
        let bytes = self.bytes();
        if bytes > self.peak() {
            // Relaxed: a statistic.
            self.peak.fetch_max(bytes, Relaxed);
        }
    }

    pub fn subtract(&self, need: Need) -> Result<()> {
        let what = if need.is_block() { "allocated to the owner" } else { "reserved by the owner" };
        self.balance(need).subtract(need.bytes(), what)
    }

    fn balance(&self, need: Need) -> &Balance {
        if need.is_block() { &self.allocated } else { &self.reserved }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    pub fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(SeqCst)
    }

    pub fn set_idle(&self, idle: bool) {
        self.idle.store(idle, SeqCst);
    }

    pub fn begin_wait(&self) {
        self.waiters.fetch_add(1, SeqCst);
    }

    pub fn end_wait(&self) {
        self.waiters.fetch_sub(1, SeqCst);
    }

    pub fn waiters(&self) -> u32 {
        self.waiters.load(SeqCst)
    }

    pub fn is_stuck(&self) -> bool {
        self.waiters() > 0 || self.idle.load(SeqCst)
    }

    /// As of the last `recount`.
    pub fn is_stuck_holder(&self) -> bool {
        // Relaxed: under the lock.
        self.stuck_bytes.load(Relaxed) > 0
    }

    /// Brings this owner's part of `sum` up to date.
    pub fn recount(&self, sum: &mut u64) {
        let bytes = if self.is_stuck() { self.bytes() } else { 0 };
        // Relaxed: under the lock.
        *sum = *sum - self.stuck_bytes.swap(bytes, Relaxed) + bytes;
    }
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &*self.name {
            "" => write!(out, "owner {}", self.id),
            name => write!(out, "\"{name}\""),
        }
    }
}

/// A count of bytes that refuses to go below zero.
#[derive(Default)]
pub(super) struct Balance(AtomicU64);

impl Balance {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn add(&self, size: u64) {
        self.0.fetch_add(size, SeqCst);
    }

    pub fn subtract(&self, size: u64, what: &str) -> Result<()> {
        if let Err(held) = self.0.fetch_update(SeqCst, SeqCst, |held| held.checked_sub(size)) {
            bail!(InvalidArgument, "size is {size}, but only {held} bytes are {what}");
        }
        Ok(())
    }

    pub fn move_to(&self, other: &Self) {
        other.add(self.0.swap(0, SeqCst));
    }
}

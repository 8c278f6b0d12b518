//! What one owner holds. The counts are atomics, so that an owner's attempts take no lock either.
//!
//! An owner is *blocked* while it waits or is idle. To find deadlocks the allocator keeps the sum of
//! what blocked owners hold, so whoever changes a blocked owner's bytes must take the lock. The
//! bytes and the two reasons for being blocked are all SeqCst. Whoever changes one then reads the
//! other, so at least one of two such threads sees both changes.

use std::fmt;

use super::backend::Need;
use super::policy::summary::OwnerId;
use crate::bail;
use crate::error::Result;
use crate::sync::Instant;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Messages show this many bytes of a name.
const NAME_SHOWN: usize = 64;

#[derive(Default)]
pub struct Account {
    pub id: OwnerId,
    name: Box<str>,
    pub created: Instant,
    allocated: Balance,
    pub reserved: Balance,
    peak: AtomicU64,
    // The rest is written under the allocator's lock.
    is_closed: AtomicBool,
    is_destroyed: AtomicBool,
    is_idle: AtomicBool,
    waiters: AtomicU32,
    /// This owner's part of the sum of blocked bytes.
    blocked_bytes: AtomicU64,
}

impl Account {
    pub fn new(id: OwnerId, name: &str) -> Self {
        let shown = (0..=NAME_SHOWN).rev().find_map(|length| name.get(..length));
        let name = shown.unwrap_or_default().into();
        Self { id, name, created: Instant::now(), ..Self::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.allocated.get() + self.reserved.get()
    }

    pub fn peak(&self) -> u64 {
        // Relaxed: this is a statistic.
        self.peak.load(Relaxed)
    }

    pub fn add(&self, need: Need) {
        self.balance(need).add(need.bytes());
        let bytes = self.bytes();
        if bytes > self.peak() {
            // Relaxed: this is a statistic.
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

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub fn mark_destroyed(&self) {
        self.is_destroyed.store(true, SeqCst);
    }

    pub fn is_destroyed(&self) -> bool {
        self.is_destroyed.load(SeqCst)
    }

    pub fn set_idle(&self, is_idle: bool) {
        self.is_idle.store(is_idle, SeqCst);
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

    pub fn is_blocked(&self) -> bool {
        self.waiters() > 0 || self.is_idle.load(SeqCst)
    }

    /// Brings this owner's part of the sum up to date, and returns the old part and the new.
    pub fn recount_blocked_bytes(&self) -> (u64, u64) {
        let bytes = if self.is_blocked() { self.bytes() } else { 0 };
        // Relaxed: it is used only under the lock.
        (self.blocked_bytes.swap(bytes, Relaxed), bytes)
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
pub struct Balance(AtomicU64);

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

//! The waiting payloads that can expire.
//!
//! Nearly all of them leave before their expiry, so sorting them would be waste. This is a radix
//! heap: a payload goes in the bucket of the highest bit in which its expiry differs from `base`,
//! and a bucket is spread over the lower ones only when its time has come. Adding and removing cost
//! the same however many are waiting.

use super::entry::{ByExpiry, Entry};
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::LinkedList;
use crate::sync::Instant;

pub struct Expiries {
    /// No payload expires before this. It stays as it is when one leaves, so it may be too early.
    pub next: Instant,
    /// This is never after now. Bucket 0 has the expiries up to it.
    base: Instant,
    /// This stays empty until the first use.
    buckets: Vec<Bucket>,
}

impl Default for Expiries {
    fn default() -> Self {
        Self { next: Instant::NEVER, base: Instant::ZERO, buckets: Vec::new() }
    }
}

#[derive(Default)]
struct Bucket {
    entries: LinkedList<Entry, ByExpiry>,
    /// The earliest expiry put here since it was last empty.
    earliest: Instant,
}

impl Expiries {
    pub fn insert(&mut self, entries: &mut Arena<Entry>, slot: Slot) {
        if self.buckets.is_empty() {
            self.buckets.resize_with(u64::BITS as usize + 1, Bucket::default);
        }
        let (expiry, index) = (entries[slot].expiry, self.bucket_of(&entries[slot]));
        let bucket = &mut self.buckets[index];
        if bucket.entries.first().is_none() || expiry < bucket.earliest {
            bucket.earliest = expiry;
        }
        bucket.entries.push(entries, slot);
        self.next = self.next.min(expiry);
    }

    pub fn remove(&mut self, entries: &mut Arena<Entry>, slot: Slot) {
        let index = self.bucket_of(&entries[slot]);
        self.buckets[index].entries.remove(entries, slot);
    }

    /// The payload that expired first, if any has by `now`. It stays until it is removed.
    pub fn first_expired(&mut self, entries: &mut Arena<Entry>, now: Instant) -> Option<Slot> {
        while self.next <= now {
            let first = self.buckets.iter().position(|bucket| bucket.entries.first().is_some());
            self.next = first.map_or(Instant::NEVER, |index| self.buckets[index].earliest);
            let index = first.filter(|_| self.next <= now)?;
            if index == 0 {
                return self.buckets[0].entries.first();
            }
            // The new base agrees with the old above this bucket's bit, so the others stay right.
            let Bucket { entries: mut moving, earliest } = std::mem::take(&mut self.buckets[index]);
            self.base = earliest;
            while let Some(slot) = moving.first() {
                moving.remove(entries, slot);
                self.insert(entries, slot);
            }
        }
        None
    }

    fn bucket_of(&self, entry: &Entry) -> usize {
        (u64::BITS - (entry.expiry.max(self.base).0 ^ self.base.0).leading_zeros()) as usize
    }
}

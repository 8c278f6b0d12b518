//! The alarms and their deadlines: which one rings next. This has no lock and reads no clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slab::Slab;

use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::{Arc, Family, Instant};

/// What an alarm shares with the timer.
pub struct Target {
    /// The pending deadline, or `NEVER`. It is written under the timer's lock.
    deadline: AtomicU64,
    pub family: Family,
    pub action: Box<dyn Fn() + Send + Sync>,
}

impl Target {
    pub fn new(family: Family, action: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let deadline = AtomicU64::new(Instant::NEVER.0);
        Arc::new(Self { deadline, family, action: Box::new(action) })
    }

    pub fn pending(&self) -> Instant {
        // Acquire: pairs with the writes in `schedule` and `begin_due`.
        Instant(self.deadline.load(Acquire))
    }
}

#[derive(Default)]
pub struct Agenda {
    alarms: Slab<Entry>,
    /// Deadlines and keys. An item is stale unless it is what `Entry::due` gives for its key.
    queue: BinaryHeap<Reverse<(Instant, usize)>>,
}

struct Entry {
    target: Arc<Target>,
    is_running: bool,
}

impl Entry {
    /// An alarm does not ring again while its action runs.
    fn due(&self) -> Instant {
        if self.is_running { Instant::NEVER } else { self.target.pending() }
    }
}

impl Agenda {
    /// Returns the alarm's key. It also takes all the memory that scheduling the alarm will need.
    pub fn add(&mut self, target: Arc<Target>) -> usize {
        let key = self.alarms.insert(Entry { target, is_running: false });
        self.queue.reserve((2 * self.alarms.len() + 8).saturating_sub(self.queue.len()));
        key
    }

    pub fn remove(&mut self, key: usize) {
        self.alarms.remove(key);
    }

    /// Brings an alarm's deadline forward. True if the threads must wake earlier than they planned.
    pub fn schedule(&mut self, key: usize, deadline: Instant) -> bool {
        let target = &self.alarms[key].target;
        if deadline >= target.pending() {
            return false;
        }
        // Release: pairs with the Acquire in `pending`.
        target.deadline.store(deadline.0, Release);
        self.enqueue(key)
    }

    /// No alarm is due before this.
    pub fn next(&self) -> Instant {
        self.queue.peek().map_or(Instant::NEVER, |item| item.0.0)
    }

    /// Whether any alarm will ring, apart from those of lost objects.
    pub fn has_pending(&self) -> bool {
        let will_ring = |it: &Entry| it.due() != Instant::NEVER && !it.target.family.is_lost();
        self.alarms.iter().any(|(_, entry)| will_ring(entry))
    }

    /// Takes an alarm that is due. The caller runs its action, and then calls `finish`.
    pub fn begin_due(&mut self, now: Instant) -> Option<(usize, Arc<Target>)> {
        while self.next() <= now {
            let Reverse((deadline, key)) = self.queue.pop()?;
            if let Some(entry) = self.alarms.get_mut(key).filter(|it| it.due() == deadline) {
                // AcqRel: pairs with the Acquire in `pending`, and stays before the action.
                entry.target.deadline.swap(Instant::NEVER.0, AcqRel);
                entry.is_running = true;
                return Some((key, entry.target.clone()));
            }
        }
        None
    }

    /// Lets an alarm ring again, by `retry` at the latest. It returns the same as `schedule`.
    pub fn finish(&mut self, key: usize, target: &Arc<Target>, retry: Instant) -> bool {
        // The alarm may have been dropped meanwhile, and its key given to another.
        if !self.alarms.get(key).is_some_and(|entry| Arc::ptr_eq(&entry.target, target)) {
            return false;
        }
        self.schedule(key, retry);
        self.alarms[key].is_running = false;
        self.enqueue(key)
    }

    fn enqueue(&mut self, key: usize) -> bool {
        let due = self.alarms[key].due();
        let is_first = due < self.next();
        if self.queue.len() == self.queue.capacity() {
            // At least half of the items are stale, so rebuilding makes room without allocating.
            let all = self.alarms.iter().map(|(key, entry)| Reverse((entry.due(), key)));
            self.queue.clear();
            self.queue.extend(all.filter(|item| item.0.0 != Instant::NEVER));
        } else if due != Instant::NEVER {
            self.queue.push(Reverse((due, key)));
        }
        is_first
    }

    #[cfg(all(test, not(loom)))]
    pub fn capacity(&self) -> usize {
        self.queue.capacity()
    }
}

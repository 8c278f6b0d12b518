//! The queue limits: how much waits in a model, and on each of its levels.
//!
//! When an enqueue blocks at a limit, it *holds* that limit, which then admits nobody else. So
//! blocked enqueues get in by their order of arrival, and small payloads cannot starve a costly one.

use super::entry::Entry;
use crate::bail;
use crate::error::{Result, Status};
use crate::scheduler::options::{LevelOptions, QueueLimit, UNLIMITED};

#[derive(Default)]
struct Load {
    limit: QueueLimit,
    size: u64,
    cost: u64,
    /// The limit is held if this is the current round of holds.
    held_in: u64,
}

/// Level 0 stands for control operations, which no limit counts.
pub struct Levels {
    total: Load,
    levels: Vec<(Load, LevelOptions)>,
    round: u64,
}

impl Levels {
    pub fn new(limit: QueueLimit, levels: &[LevelOptions]) -> Self {
        let levels = std::iter::once(LevelOptions::default()).chain(levels.iter().copied());
        let with_load = |it: LevelOptions| (Load { limit: it.limit, ..Load::default() }, it);
        let total = Load { limit, ..Load::default() };
        Self { total, levels: levels.map(with_load).collect(), round: 1 }
    }

    pub fn check(&self, level: u32) -> Result<u16> {
        if level as usize >= self.levels.len() {
            bail!(
                InvalidArgument,
                "level is {level}, above the limit of {}",
                self.levels.len() - 1
            );
        }
        Ok(level as u16)
    }

    pub fn options(&self, level: u16) -> &LevelOptions {
        &self.levels[usize::from(level)].1
    }

    /// Here level 0 means the whole model.
    pub fn set_limit(&mut self, level: u32, limit: QueueLimit) -> Result<()> {
        match self.check(level)? {
            0 => self.total.limit = limit,
            level => self.levels[usize::from(level)].0.limit = limit,
        }
        Ok(())
    }

    pub fn admit(&self, entry: &Entry, cost: u64) -> Result<()> {
        let load = &self.levels[usize::from(entry.level)].0;
        if entry.level == 0 || [&self.total, load].iter().all(|it| self.fits(it, entry, cost)) {
            return Ok(());
        }
        let limit = self.total.limit.cost.min(load.limit.cost);
        if cost > limit {
            bail!(TooLarge, "the payload costs {cost}, above the max_queue_cost of {limit}");
        }
        Err(Status::Full.into())
    }

    /// Holds the limit that keeps a payload out. True if that keeps out every later one too.
    pub fn hold(&mut self, entry: &Entry, cost: u64) -> bool {
        let level = usize::from(entry.level);
        if !self.fits(&self.total, entry, cost) {
            self.total.held_in = self.round;
        }
        if !self.fits(&self.levels[level].0, entry, cost) {
            self.levels[level].0.held_in = self.round;
        }
        self.total.held_in == self.round || self.levels.len() == 2
    }

    pub fn release_holds(&mut self) {
        self.round += 1;
    }

    /// How much more the limits admit of payloads like this one.
    pub fn room(&self, entry: &Entry) -> QueueLimit {
        let own = self.room_in(&self.levels[usize::from(entry.level)].0, entry);
        let total = if entry.level == 0 { own } else { self.room_in(&self.total, entry) };
        QueueLimit { size: total.size.min(own.size), cost: total.cost.min(own.cost) }
    }

    pub fn add(&mut self, entry: &Entry, cost: u64) {
        self.update(entry, |load| (load.size, load.cost) = (load.size + 1, load.cost + cost));
    }

    pub fn remove(&mut self, entry: &Entry, cost: u64) {
        self.update(entry, |load| (load.size, load.cost) = (load.size - 1, load.cost - cost));
    }

    /// A payload that has started was admitted then, and is not counted again.
    fn update(&mut self, entry: &Entry, change: impl Fn(&mut Load)) {
        if entry.level > 0 && !entry.has_started {
            change(&mut self.total);
            change(&mut self.levels[usize::from(entry.level)].0);
        }
    }

    fn fits(&self, load: &Load, entry: &Entry, cost: u64) -> bool {
        load.size < load.limit.size
            && load.cost + cost <= load.limit.cost
            && !self.is_held(load, entry)
    }

    fn room_in(&self, load: &Load, entry: &Entry) -> QueueLimit {
        let left = |limit: u64, used| match limit {
            _ if self.is_held(load, entry) => 0,
            UNLIMITED => UNLIMITED,
            _ => limit.saturating_sub(used),
        };
        QueueLimit {
            size: left(load.limit.size, load.size),
            cost: left(load.limit.cost, load.cost),
        }
    }

    /// A nested payload passes blocked enqueues, because a running batch waits for it.
    fn is_held(&self, load: &Load, entry: &Entry) -> bool {
        load.held_in == self.round && !entry.is_nested
    }
}

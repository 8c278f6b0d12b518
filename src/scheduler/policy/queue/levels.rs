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

    /// Here and below, a `level` of 0 means the whole model.
    pub fn set_limit(&mut self, level: u16, limit: QueueLimit) {
        match level {
            0 => self.total.limit = limit,
            level => self.levels[usize::from(level)].0.limit = limit,
        }
    }

    /// The limit of the whole model, and then that of each level.
    pub fn limits(&self) -> impl ExactSizeIterator<Item = QueueLimit> {
        (0..self.levels.len() as u16).map(|level| self.load(level).limit)
    }

    pub fn cost_on(&self, level: u16) -> u64 {
        self.load(level).cost
    }

    /// What waits on the more urgent levels.
    pub fn cost_above(&self, level: u16) -> u64 {
        (1..level).map(|level| self.cost_on(level)).sum()
    }

    /// Whose limit keeps a payload out, and how much must leave there to make way for it. That is
    /// nothing if the limit is only held, and never more than the payload brings.
    pub fn shortfall(&self, entry: &Entry, cost: u64) -> (u16, QueueLimit) {
        let loads = [self.load(entry.level), &self.total];
        let is_full = loads.iter().any(|it| it.size >= it.limit.size);
        let excess = loads.map(|it| (it.cost + cost).saturating_sub(it.limit.cost));
        let level = if self.fits(loads[0], entry, cost) { 0 } else { entry.level };
        (level, QueueLimit { size: is_full.into(), cost: excess[0].max(excess[1]).min(cost) })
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

    /// How much more one limit admits of payloads like this one.
    pub fn room(&self, level: u16, entry: &Entry) -> QueueLimit {
        let load = self.load(level);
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

    fn load(&self, level: u16) -> &Load {
        if level == 0 { &self.total } else { &self.levels[usize::from(level)].0 }
    }

    /// A nested payload passes blocked enqueues, because a running batch waits for it.
    fn is_held(&self, load: &Load, entry: &Entry) -> bool {
        load.held_in == self.round && !entry.is_nested
    }
}

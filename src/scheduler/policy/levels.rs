//! The queue limits: what waits in a model, and on each of its levels.

use crate::bail;
use crate::error::{Result, Status, check_limit};
use crate::scheduler::options::{LevelOptions, QueueLimit, UNLIMITED};

#[derive(Default)]
struct Load {
    limit: QueueLimit,
    size: u64,
    cost: u64,
}

impl Load {
    fn has_room(&self, weight: u64) -> bool {
        self.size < self.limit.size && self.cost + weight <= self.limit.cost
    }

    fn room(&self) -> QueueLimit {
        let left = |limit: u64, used| match limit {
            UNLIMITED => UNLIMITED,
            _ => limit.saturating_sub(used),
        };
        QueueLimit {
            size: left(self.limit.size, self.size),
            cost: left(self.limit.cost, self.cost),
        }
    }
}

/// Level 0 stands for control operations, which no limit counts.
pub struct Levels {
    total: Load,
    levels: Vec<(Load, LevelOptions)>,
}

impl Levels {
    pub fn new(limit: QueueLimit, levels: &[LevelOptions]) -> Self {
        let levels = std::iter::once(LevelOptions::default()).chain(levels.iter().copied());
        let with_load = |it: LevelOptions| (Load { limit: it.limit, ..Load::default() }, it);
        Self { total: Load { limit, ..Load::default() }, levels: levels.map(with_load).collect() }
    }

    pub fn check(&self, level: u32) -> Result<u16> {
        if level as usize >= self.levels.len() {
            check_limit("level", level as usize, self.levels.len() - 1)?;
        }
        Ok(level as u16)
    }

    pub fn options(&self, level: u16) -> &LevelOptions {
        &self.levels[usize::from(level)].1
    }

    /// Here level 0 is the whole model.
    pub fn set_limit(&mut self, level: u32, limit: QueueLimit) -> Result<()> {
        match self.check(level)? {
            0 => self.total.limit = limit,
            level => self.levels[usize::from(level)].0.limit = limit,
        }
        Ok(())
    }

    pub fn admit(&self, level: u16, weight: u64) -> Result<()> {
        let load = &self.levels[usize::from(level)].0;
        if level == 0 || (self.total.has_room(weight) && load.has_room(weight)) {
            return Ok(());
        }
        let limit = self.total.limit.cost.min(load.limit.cost);
        if weight > limit {
            bail!(TooLarge, "the payload costs {weight}, above the max_queue_cost of {limit}");
        }
        Err(Status::Full.into())
    }

    /// How many payloads of cost 1 an empty queue accepts.
    pub fn capacity(&self, level: u16) -> u64 {
        let (total, own) = (self.total.limit, self.levels[usize::from(level)].0.limit);
        total.size.min(total.cost).min(own.size).min(own.cost)
    }

    pub fn room(&self, level: u16) -> QueueLimit {
        let (total, own) = (self.total.room(), self.levels[usize::from(level)].0.room());
        let both = QueueLimit { size: total.size.min(own.size), cost: total.cost.min(own.cost) };
        if level == 0 { own } else { both }
    }

    pub fn add(&mut self, level: u16, weight: u64) {
        self.update(level, |load| (load.size, load.cost) = (load.size + 1, load.cost + weight));
    }

    pub fn remove(&mut self, level: u16, weight: u64) {
        self.update(level, |load| (load.size, load.cost) = (load.size - 1, load.cost - weight));
    }

    fn update(&mut self, level: u16, change: impl Fn(&mut Load)) {
        if level > 0 {
            change(&mut self.total);
            change(&mut self.levels[usize::from(level)].0);
        }
    }
}

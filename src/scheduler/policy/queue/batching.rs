//! How many payloads from the front of a queue make a batch, or how long to wait for more.
//!
//! Take the longest prefix that fits the maximum size and the cost budget, then the first that
//! applies of:
//!
//! 1. There is a delay, and the prefix's oldest payload has waited it out: the whole prefix.
//! 2. Some prefixes add up to a preferred size: the longest of them.
//! 3. The next payload would pass the largest preferred size: the part before it.
//! 4. The prefix can grow no more, or there is no delay: the whole prefix.
//! 5. Wait until 1 applies.

use crate::scheduler::options::{BatchOptions, UNLIMITED};
use crate::sync::Instant;

/// A model's batching options, with what follows from them.
pub struct Rules {
    pub options: BatchOptions,
    pub runs_alone: bool,
    /// The largest preferred size, which by default is the maximum.
    target: u64,
}

impl Rules {
    pub fn new(mut options: BatchOptions) -> Self {
        options.preferred_sizes.sort_unstable();
        let target = options.preferred_sizes.last().copied().unwrap_or(options.max_size);
        Self {
            runs_alone: options.unbatched || options.max_size == 0,
            options,
            target: target.into(),
        }
    }

    /// What a payload costs in a batch of its own.
    pub fn lone_cost(&self, rows: u32, cost: u64) -> u64 {
        if self.options.padded { cost.saturating_mul(rows.into()) } else { cost }
    }

    /// What a full batch costs: the budget, or without one its rows.
    pub fn full_cost(&self) -> u64 {
        match self.options.max_cost {
            UNLIMITED => self.options.max_size.max(1).into(),
            budget => budget,
        }
    }

    /// True if a queue of so many rows gives a batch at once, whatever is in it.
    pub fn surely_ready(&self, rows: u64) -> bool {
        !self.options.max_delay.waits() || rows >= self.target
    }

    /// An estimate of what the largest batch costs that starts with a payload of this cost.
    pub fn most_cost(&self, head_cost: u64) -> u64 {
        match self.options.max_cost {
            _ if self.runs_alone => head_cost,
            UNLIMITED => head_cost.saturating_mul(self.options.max_size.into()),
            budget => budget.max(head_cost),
        }
    }

    /// About how many batches so many payloads make, with so many rows in all.
    pub fn batches_in(&self, payloads: usize, rows: u64) -> usize {
        match rows {
            _ if self.runs_alone => payloads,
            _ if rows <= self.target => 1,
            _ => payloads.min(rows.div_ceil(self.target) as usize),
        }
    }

    fn prefers(&self, rows: u64) -> bool {
        let sizes = &self.options.preferred_sizes;
        rows == self.target || sizes.binary_search_by(|&size| u64::from(size).cmp(&rows)).is_ok()
    }
}

/// The size of some payloads together.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub rows: u64,
    cost_sum: u64,
    largest_cost: u64,
}

impl Totals {
    pub fn add(&mut self, rows: u32, cost: u64) {
        self.rows += u64::from(rows);
        self.cost_sum += cost;
        self.largest_cost = self.largest_cost.max(cost);
    }

    pub fn cost(&self, rules: &Rules) -> u64 {
        if rules.options.padded {
            self.largest_cost.saturating_mul(self.rows)
        } else {
            self.cost_sum
        }
    }
}

/// The front of a queue, read one payload at a time.
#[derive(Clone, Copy)]
pub struct Prefix {
    count: u32,
    pub totals: Totals,
    pub oldest: Instant,
    /// The payloads in the longest prefix of a preferred size, or 0.
    preferred: u32,
    /// The payloads before the one that passes the largest preferred size, or 0.
    before_target: u32,
    is_full: bool,
}

impl Prefix {
    pub const EMPTY: Self = Self {
        count: 0,
        totals: Totals { rows: 0, cost_sum: 0, largest_cost: 0 },
        oldest: Instant::NEVER,
        preferred: 0,
        before_target: 0,
        is_full: false,
    };

    /// Adds the next payload; false if no more can follow. The first always fits, so that a payload
    /// which was accepted before the limits were lowered still runs, alone.
    pub fn push(&mut self, rules: &Rules, budget: u64, rows: u32, cost: u64, at: Instant) -> bool {
        let mut totals = self.totals;
        totals.add(rows, cost);
        if self.count > 0 {
            if totals.rows > rules.target && self.before_target == 0 {
                self.before_target = self.count;
            }
            if totals.rows > rules.options.max_size.into() || totals.cost(rules) > budget {
                self.is_full = true;
                return false;
            }
        }
        (self.count, self.totals, self.oldest) = (self.count + 1, totals, self.oldest.min(at));
        if rules.prefers(totals.rows) {
            self.preferred = self.count;
        }
        true
    }

    /// When this prefix, being the whole queue or full, gives a batch.
    pub fn due(&self, rules: &Rules) -> Instant {
        let can_grow = !self.is_full && self.totals.cost(rules) < rules.options.max_cost;
        match can_grow && self.preferred == 0 && !rules.surely_ready(self.totals.rows) {
            true => self.oldest.after(rules.options.max_delay),
            false => Instant::ZERO,
        }
    }

    /// How many payloads that batch has.
    pub fn batch_count(&self, rules: &Rules, now: Instant) -> u32 {
        let delay = rules.options.max_delay;
        if delay.waits() && self.oldest.after(delay) <= now {
            self.count
        } else if self.preferred > 0 {
            self.preferred
        } else if self.before_target > 0 {
            self.before_target
        } else {
            self.count
        }
    }
}

//! How long a step will take, as learned from the steps so far, and so how long a chunk may be.
//!
//! When generation alone takes over half the target, prompts get as much time as it does. But while
//! every step has both, the estimate cannot tell their times apart. If it blamed generation, chunks
//! would grow, and the longer steps would seem to prove it right. So that time is also bounded by the
//! latest step that had no chunk. While the rule is in force, such a *probe* is made now and then.

use super::options::Options;
use crate::common::learned_cost::{Estimate, LearnedCost};
use crate::sync::{Instant, Timeout};

/// The most prompt tokens in a step while nothing is known of what they cost.
const FIRST_CHUNK: u32 = 32;
/// With nobody generating, a step may take so many times the target.
const IDLE_FACTOR: u64 = 5;
/// An estimate drops no sequence once it is so many times older than that sequence's timeout.
/// Otherwise a wrong one could drop every prompt, and so never be corrected.
const TRUSTED_FOR: u64 = 10;
/// After so many steps with chunks, it is time to measure generation alone again.
const STEPS_BETWEEN_PROBES: u32 = 32;
/// The place of `prompt_tokens` among the features.
const PROMPT_TOKENS: usize = 1;

/// What makes a step take time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub prompt_tokens: u32,
    pub generation_tokens: u32,
    /// The tokens before each work item, which the engine reads from the cache.
    pub read_tokens: u64,
    /// For each prompt token, the tokens that it attends to.
    attention: u64,
}

impl Load {
    pub fn with_generation(mut self, position: u32, count: u32) -> Self {
        self.generation_tokens += count;
        self.read_tokens += u64::from(position);
        self
    }

    pub fn with_prompt(mut self, position: u32, count: u32) -> Self {
        self.prompt_tokens += count;
        self.read_tokens += u64::from(position);
        self.attention += u64::from(count) * u64::from(position + count / 2);
        self
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            prompt_tokens: self.prompt_tokens + other.prompt_tokens,
            generation_tokens: self.generation_tokens + other.generation_tokens,
            read_tokens: self.read_tokens + other.read_tokens,
            attention: self.attention + other.attention,
        }
    }

    pub fn tokens(self) -> u32 {
        self.prompt_tokens + self.generation_tokens
    }

    fn features(self) -> [f64; 5] {
        let Self { prompt_tokens, generation_tokens, read_tokens, attention } = self;
        [1.0, prompt_tokens.into(), generation_tokens.into(), read_tokens as f64, attention as f64]
    }
}

/// How long one step may take.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// The step is likely to stay within this.
    target: u64,
    /// Or else the step is expected to take this, which gives prompts half of its time.
    least: u64,
    /// In any case, a first token in the step is due after this.
    pub until_due: u64,
    /// The step is to measure generation alone, so it has no time for prompts.
    is_probe: bool,
}

pub struct Pace {
    cost: LearnedCost<5>,
    gap_target: Timeout,
    max_step_tokens: u32,
    last_prompt: Instant,
    /// The latest step that had generation and no chunk, and its time.
    last_alone: Option<(Load, u64)>,
    steps_since_alone: u32,
}

impl Pace {
    pub fn new(&Options { gap_target, max_step_tokens, .. }: &Options) -> Self {
        Self {
            cost: LearnedCost::default(),
            gap_target,
            max_step_tokens,
            last_prompt: Instant::ZERO,
            last_alone: None,
            steps_since_alone: 0,
        }
    }

    pub fn learn(&mut self, load: Load, nanos: u64, now: Instant) {
        self.cost.learn(load.features(), nanos);
        if load.prompt_tokens > 0 {
            self.last_prompt = now;
        }
        // A step's first prompt gets a token even in a probe.
        if load.prompt_tokens > 1 {
            self.steps_since_alone = self.steps_since_alone.saturating_add(1);
        } else if load.generation_tokens > 0 {
            (self.last_alone, self.steps_since_alone) = (Some((load, nanos)), 0);
        }
    }

    /// For a step that has the load of `generation` in any case.
    pub fn allowance(&self, generation: Load, is_anyone_generating: bool) -> Allowance {
        let factor = if is_anyone_generating { 1 } else { IDLE_FACTOR };
        let target = match self.gap_target {
            Timeout::FOREVER => u64::MAX,
            target => target.nanos().saturating_mul(factor),
        };
        let estimate = self.estimate(generation).mean;
        let least = (2.0 * estimate.min(self.bound_alone(generation))) as u64;
        let is_probe = generation.generation_tokens > 0
            && (2.0 * estimate) as u64 > target
            && self.steps_since_alone >= STEPS_BETWEEN_PROBES;
        Allowance { target, least, until_due: u64::MAX, is_probe }
    }

    /// The most that `generation` takes if the engine is as fast as in the last step without a chunk.
    fn bound_alone(&self, generation: Load) -> f64 {
        let Some((load, nanos)) = self.last_alone else { return f64::INFINITY };
        let growths = generation.features().into_iter().zip(load.features());
        nanos as f64 * growths.map(|(now, then)| now / then.max(1.0)).fold(1.0, f64::max)
    }

    /// How many of `most` prompt tokens at `position` a step with `load` has time for.
    pub fn chunk(&self, load: Load, allowance: Allowance, position: u32, most: u32) -> u32 {
        if allowance.is_probe {
            return 0;
        }
        if allowance.target != u64::MAX && !self.cost.knows(PROMPT_TOKENS) {
            return most.min(FIRST_CHUNK.saturating_sub(load.prompt_tokens));
        }
        let Allowance { target, least, until_due, .. } = allowance;
        let estimate = |count| self.estimate(load.with_prompt(position, count));
        let is_safe = |it: Estimate| {
            let is_fair_half = it.mean as u64 <= least && it.at_most() <= least + least / 4;
            (it.at_most() <= target || is_fair_half) && it.at_most() <= until_due
        };
        if is_safe(estimate(most)) {
            return most;
        }
        // Only the mean rises steadily with the count, so the search is by that, and doubt cuts the
        // count down. A chunk is safe if a longer one is, which may be more familiar.
        let limit = target.max(least).min(until_due);
        let mut count = largest(self.max_step_tokens, |count| estimate(count).mean as u64 <= limit);
        while count > 0 && !is_safe(estimate(count)) {
            count -= count.div_ceil(32);
        }
        count.min(most)
    }

    /// The chunk that a prompt can expect in steps that have only `generation` beside it.
    pub fn usual_chunk(&self, generation: Load, allowance: Allowance, position: u32) -> u32 {
        let limit = allowance.target.max(allowance.least);
        let fits =
            |count| self.estimate(generation.with_prompt(position, count)).mean as u64 <= limit;
        largest(self.max_step_tokens - generation.tokens(), fits).max(1)
    }

    /// How many of `most` drafts a step with `load` has time for.
    pub fn drafts(&self, load: Load, allowance: Allowance, most: u32) -> u32 {
        let limit = allowance.target.min(allowance.until_due);
        largest(most, |count| self.estimate(load.with_generation(0, count)).mean as u64 <= limit)
    }

    /// The time that the prompt tokens from `position` to `end` will hardly beat, if they are read
    /// in chunks of `chunk`. Their first step has `load`, and the later ones its generation.
    pub fn time_to_read(&self, load: Load, position: u32, end: u32, chunk: u32) -> u64 {
        let mut features = load.with_prompt(position, end - position).features();
        let later_steps = f64::from((end - position).div_ceil(chunk) - 1);
        let later = Load::default().with_generation((position + end) / 2, load.generation_tokens);
        let later = Load { read_tokens: later.read_tokens + load.read_tokens, ..later };
        features.iter_mut().zip(later.features()).for_each(|(sum, it)| *sum += later_steps * it);
        self.cost.estimate(features).at_least()
    }

    pub fn is_trusted(&self, timeout: Timeout, now: Instant) -> bool {
        let is_fresh = now.since(self.last_prompt) <= timeout.nanos().saturating_mul(TRUSTED_FOR);
        is_fresh && !self.cost.may_be_too_high()
    }

    fn estimate(&self, load: Load) -> Estimate {
        self.cost.estimate(load.features())
    }
}

/// The largest count up to `most` that fits, or 0.
fn largest(most: u32, fits: impl Fn(u32) -> bool) -> u32 {
    if most == 0 || fits(most) {
        return most;
    }
    let (mut low, mut high) = (0, most);
    while high - low > 1 {
        let middle = (low + high) / 2;
        if fits(middle) { low = middle } else { high = middle }
    }
    low
}

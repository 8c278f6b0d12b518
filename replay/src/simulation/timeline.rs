//! A run's figures over time, in bins of equal width.
//!
//! How long a run will last is not known until it ends. So whenever there would be too many bins,
//! each pair becomes one. The memory therefore does not grow with the run.

use crate::latency::Latency;
use crate::units::NANOS;
use crate::weir::Stats;

const MOST_BINS: i64 = 200;
const FIRST_WIDTH: i64 = 1_000_000;

#[derive(Clone)]
pub struct Bin {
    pub arrived: f64,
    pub finished: f64,
    /// Expired or refused.
    pub dropped: f64,
    /// Of the tokens that came in this bin.
    pub first_token: Latency,
    pub gap: Latency,
    /// The requests that started, and the seconds that they had waited for each cause.
    pub started: f64,
    pub waits: [f64; 4],
    /// Sums over time, in seconds: the running and waiting requests, and the used and cached blocks.
    pub gauges: [f64; 4],
    /// The tokens of prompts that were computed, and the generated ones.
    pub tokens: [f64; 2],
}

impl Default for Bin {
    fn default() -> Self {
        let (arrived, finished, dropped, started, waits, gauges, tokens) = Default::default();
        let (first_token, gap) = (Latency::with_digits(2), Latency::with_digits(2));
        Self { arrived, finished, dropped, first_token, gap, started, waits, gauges, tokens }
    }
}

impl Bin {
    fn add(&mut self, other: &Self) {
        self.arrived += other.arrived;
        self.finished += other.finished;
        self.dropped += other.dropped;
        self.first_token.add(&other.first_token);
        self.gap.add(&other.gap);
        self.started += other.started;
        add(&mut self.waits, other.waits, 1.0);
        add(&mut self.gauges, other.gauges, 1.0);
        add(&mut self.tokens, other.tokens, 1.0);
    }
}

pub struct Timeline {
    pub bins: Vec<Bin>,
    width: i64,
    /// The generator's totals of `started` and `waits`, when it was last asked.
    seen: (f64, [f64; 4]),
}

impl Timeline {
    pub(super) fn new() -> Self {
        Self { bins: Vec::new(), width: FIRST_WIDTH, seen: Default::default() }
    }

    pub fn bin_seconds(&self) -> f64 {
        self.width as f64 / NANOS
    }

    pub(super) fn at(&mut self, time: i64) -> &mut Bin {
        while time / self.width >= MOST_BINS {
            let join = |pair: &[Bin]| {
                let mut joined = pair[0].clone();
                pair[1..].iter().for_each(|second| joined.add(second));
                joined
            };
            (self.bins, self.width) = (self.bins.chunks(2).map(join).collect(), 2 * self.width);
        }
        let index = (time / self.width) as usize;
        self.bins.resize_with(self.bins.len().max(index + 1), Bin::default);
        &mut self.bins[index]
    }

    /// Notes a step or an idle time, which had `stats` as it began and computed `tokens`.
    pub(super) fn pass(&mut self, from: i64, to: i64, stats: &Stats, tokens: [u32; 2]) {
        let now = (stats.wait_ns.count as f64, stats.wait_for_ns.each_ref().map(|it| it.sum));
        let before = std::mem::replace(&mut self.seen, now);
        let bin = self.at(from);
        bin.started += now.0 - before.0;
        add(&mut bin.waits, std::array::from_fn(|it| now.1[it] - before.1[it]), 1.0 / NANOS);

        let gauges = [
            stats.running,
            stats.waiting + stats.preempted,
            stats.used_blocks,
            stats.cached_blocks,
        ];
        // This settles the width.
        self.at(to);
        let mut start = from;
        while start < to {
            let end = to.min((start / self.width + 1) * self.width);
            let (bin, length) = (self.at(start), (end - start) as f64);
            add(&mut bin.gauges, gauges.map(|it| it as f64), length / NANOS);
            add(&mut bin.tokens, tokens.map(f64::from), length / (to - from) as f64);
            start = end;
        }
    }
}

fn add<const N: usize>(sums: &mut [f64; N], values: [f64; N], factor: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

//! When payloads are due, and how long a batch will take, as learned from its cost.
//!
//! Nothing is learned from a payload that is dropped. So an estimate that is too high could drop
//! every payload, and never be corrected. Once it has dropped a payload that had no chance from the
//! start, it is therefore trusted only for a while. Then such a payload runs, as a *probe*.

use super::history::{History, Sample};
use crate::common::arena::Arena;
use crate::common::learned_cost::{Estimate, LearnedCost};
use crate::sync::Instant;

/// The first probe comes after so many times the time that the dropped payload was allowed.
const DEADLINES_BEFORE_A_PROBE: u64 = 4;
/// If a probe confirms the estimate, the next comes after so many times its run time.
const RUNS_BETWEEN_PROBES: u64 = 10;
/// A batch that is ready must still wake a timer's thread, and then a worker.
const WAKE_UP_NS: u64 = 1_000_000;

/// The time by which a payload must have run.
#[derive(Clone, Copy)]
pub struct Deadline(pub Instant);

impl Default for Deadline {
    fn default() -> Self {
        Self(Instant::NEVER)
    }
}

pub struct Forecast {
    /// This lies beside the entries.
    pub deadlines: Arena<Deadline>,
    /// The features are a fixed time, and a time for each unit of cost.
    times: LearnedCost<2>,
    probe_at: Instant,
    /// The cost whose estimate a probe is to test.
    doubted_cost: u64,
}

impl Forecast {
    pub fn new(history: &History) -> Self {
        let mut times = LearnedCost::default();
        history.samples().for_each(|it| times.learn(features(it.cost), it.run_ns));
        Self { deadlines: Arena::default(), times, probe_at: Instant::NEVER, doubted_cost: 0 }
    }

    pub fn learn(&mut self, Sample { cost, run_ns, .. }: Sample, now: Instant) {
        self.times.learn(features(cost), run_ns);
        if cost >= self.doubted_cost {
            let was_probe = self.probe_at.0 <= now.0.saturating_sub(run_ns);
            self.probe_at = match was_probe && self.is_trusted() {
                true => later(now, run_ns.saturating_mul(RUNS_BETWEEN_PROBES)),
                false => Instant::NEVER,
            };
        }
    }

    /// Whether payloads may be dropped on the word of the estimate.
    pub fn is_trusted(&self) -> bool {
        self.times.knows(0) && !self.times.may_be_too_high()
    }

    /// The best guess at a batch's time, if any batch has run.
    pub fn usual_time(&self, cost: u64) -> Option<u64> {
        self.times.knows(0).then(|| self.estimate(cost).mean as u64)
    }

    /// When a batch that starts at `start` will almost surely have ended.
    pub fn safe_end(&self, start: Instant, cost: u64) -> Instant {
        let Estimate { mean, deviation } = self.estimate(cost);
        later(start, (mean + 2.0 * deviation) as u64)
    }

    /// When a batch must stop filling. It keeps half of its time in hand, since no instance may be
    /// free at once. While nothing is known, it waits for a tenth of the time that there is.
    pub fn stop_filling_at(&self, arrival: Instant, deadline: Instant, cost: u64) -> Instant {
        match deadline {
            Instant::NEVER => Instant::NEVER,
            _ if !self.times.knows(0) => later(arrival, deadline.since(arrival) / 10),
            _ => {
                let time = self.safe_end(Instant::ZERO, cost).0;
                Instant(deadline.0.saturating_sub(time.saturating_add(time / 2 + WAKE_UP_NS)))
            }
        }
    }

    /// From when on a payload could not finish in time, even in a batch of its own.
    pub fn hopeless_at(&self, arrival: Instant, deadline: Instant, cost: u64) -> Instant {
        if deadline == Instant::NEVER || !self.is_trusted() {
            return deadline;
        }
        let time = self.estimate(cost).at_least();
        let is_probe = time >= deadline.since(arrival) && self.probe_at <= arrival;
        if is_probe { deadline } else { Instant(deadline.0.saturating_sub(time)) }
    }

    /// Call this for each payload that is dropped because it is hopeless.
    pub fn note_drop(&mut self, arrival: Instant, deadline: Instant, cost: u64) {
        let allowed = deadline.since(arrival);
        if self.probe_at == Instant::NEVER && self.estimate(cost).at_least() >= allowed {
            self.probe_at = later(arrival, allowed.saturating_mul(DEADLINES_BEFORE_A_PROBE));
            self.doubted_cost = cost;
        }
    }

    fn estimate(&self, cost: u64) -> Estimate {
        self.times.estimate_with_noise(features(cost))
    }
}

fn features(cost: u64) -> [f64; 2] {
    [1.0, cost as f64]
}

fn later(time: Instant, nanos: u64) -> Instant {
    Instant(time.0.saturating_add(nanos))
}

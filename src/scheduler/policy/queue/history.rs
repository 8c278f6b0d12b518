//! A model's latest batches, and how fast they have emptied its queue.
//!
//! Every model keeps this, because it costs a few stores for each batch. So the first payload that
//! has a deadline already finds something to learn from.

use crate::sync::Instant;

const LENGTH: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// What the batch cost, and how long it ran.
    pub cost: u64,
    pub run_ns: u64,
    /// By how much it lowered the cost of the queue. This leaves any padding out.
    pub queue_cost: u64,
}

#[derive(Default)]
pub struct History {
    /// Beside each sample is the time for which the model had work ready since the release before.
    ring: [(Sample, u64); LENGTH],
    count: usize,
    last_release: Instant,
}

impl History {
    /// `ready_at` is from when on the batch could have started.
    pub fn record(&mut self, sample: Sample, ready_at: Instant, now: Instant) {
        self.ring[self.count % LENGTH] = (sample, now.since(self.last_release.max(ready_at)));
        (self.count, self.last_release) = (self.count.wrapping_add(1), now);
    }

    /// The oldest comes first.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        (self.count.saturating_sub(LENGTH)..self.count).map(|index| self.ring[index % LENGTH].0)
    }

    /// How much of the queue's cost would run in so long. This goes by releases and not by run
    /// times, so it allows for the number of instances, and for their waits for pools.
    pub fn cost_within(&self, nanos: u64) -> Option<u64> {
        let cost: f64 = self.ring.iter().map(|it| it.0.queue_cost as f64).sum();
        let time: f64 = self.ring.iter().map(|it| it.1 as f64).sum();
        (cost > 0.0 && time > 0.0).then(|| (cost / time * nanos as f64) as u64)
    }
}

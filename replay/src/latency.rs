//! The distribution of a time, in memory that does not grow with the samples.

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};

use crate::units::{NANOS, share};

#[derive(Clone)]
pub struct Latency {
    micros: Histogram<u64>,
    sum: f64,
    max: i64,
}

/// In seconds. They are all `None` if there was no sample.
#[derive(Serialize)]
pub struct Percentiles {
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
}

impl Default for Latency {
    fn default() -> Self {
        Self::with_digits(3)
    }
}

impl Latency {
    /// Percentiles are right to so many significant digits.
    pub fn with_digits(digits: u8) -> Self {
        Self { micros: Histogram::new(digits).expect("there are at most five"), sum: 0.0, max: 0 }
    }

    pub fn record(&mut self, nanos: i64) {
        self.micros.record(nanos as u64 / 1000).expect("the histogram grows as it needs to");
        self.sum += nanos as f64;
        self.max = self.max.max(nanos);
    }

    pub fn add(&mut self, other: &Self) {
        self.micros.add(&other.micros).expect("the histogram grows as it needs to");
        self.sum += other.sum;
        self.max = self.max.max(other.max);
    }

    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// The seconds that `percent` of `total` times do not exceed. Those of `total` that were not
    /// recorded count as infinite.
    pub fn percentile_of(&self, percent: f64, total: u64) -> Option<f64> {
        // The small margin keeps a rounding error from raising a whole rank.
        let rank = (percent / 100.0 * total as f64 - 1e-9).ceil().max(1.0);
        let count = self.count() as f64;
        let nanos = match rank {
            _ if rank > count => f64::INFINITY,
            _ if rank == count => self.max as f64,
            _ => (self.micros.value_at_quantile((rank - 0.5) / count) as f64 * 1000.0)
                .min(self.max as f64),
        };
        (total > 0).then_some(nanos / NANOS)
    }

    pub fn percentile(&self, percent: f64) -> Option<f64> {
        self.percentile_of(percent, self.count())
    }

    pub fn percentiles(&self) -> Percentiles {
        let [p50, p90, p99, max] = [50.0, 90.0, 99.0, 100.0].map(|it| self.percentile(it));
        let mean = max.map(|_| share(self.sum, self.count() as f64).round() / NANOS);
        Percentiles { mean, p50, p90, p99, max }
    }
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.percentiles().serialize(serializer)
    }
}

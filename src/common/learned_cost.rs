//! An estimate of how long work takes, learned from the work that has run.
//!
//! The owner describes a piece of work by a few *features*, such as `[1, rows]` for a fixed time
//! plus a time for each row. The estimate is the sum of each feature times its *rate*. A Kalman
//! filter learns the rates, and lets them drift, so it follows a machine that speeds up or slows
//! down. It also knows how sure it is. Work that is unlike all it has seen gets a wide [`Estimate`].
//!
//! A time far from what was expected moves the estimate only a little, so an outlier is soon
//! forgotten. Several in a row show that the world has changed, and then learning starts again.
//!
//! Nothing is learned from work that does not run. So an owner that drops work on the word of an
//! estimate must stop trusting one that has had no new sample for a long time.

use std::array::from_fn;

/// The noise in one sample, as a fraction of its time: the first guess, and the range.
const FIRST_NOISE: f64 = 0.1;
const NOISE: (f64, f64) = (0.03, 0.5);
/// How far a rate may drift with each sample, as a fraction of the noise. Wrong rates look like
/// noise, so a fixed drift would make the filter slowest just when it has most to learn.
const DRIFT: f64 = 0.3;
/// The weight of one sample in the estimate of that noise.
const NOISE_GAIN: f64 = 0.05;
/// A sample that is off by more than so many standard deviations is a surprise.
const SURPRISE: f64 = 3.0;
/// So many surprises in a row, all on one side, are a change.
const CHANGE: i32 = 3;

/// Nanoseconds: the best guess, and its standard deviation.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    pub deviation: f64,
}

impl Estimate {
    /// A time that the work will hardly beat. Use it to give up on work.
    pub fn at_least(self) -> u64 {
        (self.mean - 2.0 * self.deviation) as u64
    }

    /// A time that the work is likely to keep. Use it to decide how much work to take on. Unlike
    /// the mean, it can be higher for less work, if that is less familiar.
    pub fn at_most(self) -> u64 {
        (self.mean + self.deviation) as u64
    }
}

#[derive(Clone, Debug)]
pub struct LearnedCost<const N: usize> {
    rates: [f64; N],
    covariance: [[f64; N]; N],
    /// The largest value that each feature has had of late. It is 0 only if it has had none.
    largest: [f64; N],
    /// The variance of a sample, as a fraction of its time.
    noise: f64,
    /// Surprises in a row: positive for slow samples, and negative for fast ones.
    surprises: i32,
}

impl<const N: usize> Default for LearnedCost<N> {
    fn default() -> Self {
        let (rates, covariance, largest) = ([0.0; N], [[0.0; N]; N], [0.0; N]);
        Self { rates, covariance, largest, noise: FIRST_NOISE * FIRST_NOISE, surprises: 0 }
    }
}

impl<const N: usize> LearnedCost<N> {
    /// Whether any sample has had this feature. One that none has had counts as free.
    pub fn knows(&self, feature: usize) -> bool {
        self.largest[feature] > 0.0
    }

    /// Whether the latest sample was surprisingly fast. Until the next, the estimate may be far too high.
    pub fn may_be_too_high(&self) -> bool {
        self.surprises < 0
    }

    pub fn estimate(&self, features: [f64; N]) -> Estimate {
        let variance = dot(self.covariance_with(features), features);
        Estimate { mean: dot(self.rates, features), deviation: variance.max(0.0).sqrt() }
    }

    /// The same for a single run, whose own noise adds to the doubt about the rates.
    pub fn estimate_with_noise(&self, features: [f64; N]) -> Estimate {
        let Estimate { mean, deviation } = self.estimate(features);
        Estimate { mean, deviation: (deviation * deviation + self.noise * mean * mean).sqrt() }
    }

    /// Takes a sample. No feature may be negative.
    pub fn learn(&mut self, features: [f64; N], nanos: u64) {
        let time = nanos.max(1) as f64;
        self.drift(features, time);
        let Estimate { mean, deviation: spread } = self.estimate_with_noise(features);
        let deviations = if spread > 0.0 { (time - mean) / spread } else { f64::INFINITY };
        self.surprises = match deviations {
            it if it > SURPRISE => self.surprises.max(0) + 1,
            it if it < -SURPRISE => self.surprises.min(0) - 1,
            _ => 0,
        };
        if self.surprises.abs() >= CHANGE {
            self.start_again(features, time);
        } else {
            // A surprise counts only as much as an ordinary sample would.
            let error = if self.surprises == 0 { time - mean } else { spread.copysign(deviations) };
            let expected = if mean > 0.0 { mean } else { time };
            self.correct(features, error, self.noise * expected * expected);
            let factor = 1.0 + NOISE_GAIN * (deviations.abs().min(SURPRISE).powi(2) - 1.0);
            self.noise = (self.noise * factor).clamp(NOISE.0 * NOISE.0, NOISE.1 * NOISE.1);
        }
        self.forbid_negative_rates();
        // Samples that differ by many orders of magnitude can defeat the arithmetic.
        let is_sound = |at: usize| self.rates[at].is_finite() && self.covariance[at][at] >= 0.0;
        if !((0..N).all(is_sound) && self.estimate(features).deviation.is_finite()) {
            *self = Self::default();
        }
    }

    /// Adds doubt about the rates that this sample will test. The others stay as they were learned.
    fn drift(&mut self, features: [f64; N], time: f64) {
        let usual = dot(self.rates, features).min(time);
        let mut is_held_back = false;
        for (index, value) in features.into_iter().enumerate().filter(|it| it.1 > 0.0) {
            let is_new = !self.knows(index);
            self.largest[index] = value.max(0.9 * self.largest[index]);
            // A rate of 0 must be able to drift too.
            let scale = self.rates[index].max(0.1 * usual / self.largest[index]);
            let variance = &mut self.covariance[index][index];
            if is_new {
                // For all that is known, this feature takes the whole time.
                *variance = (time / value).powi(2);
            } else if *variance < scale * scale {
                *variance += self.noise * (DRIFT * scale).powi(2);
            } else {
                is_held_back = true;
            }
        }
        // Features that always come together leave each of their rates in full doubt, but not their
        // sum. That must still be able to move, so all the rates may then drift in proportion.
        if is_held_back {
            let step = self.rates.map(|rate| self.noise.sqrt() * DRIFT * rate);
            self.covariance =
                from_fn(|row| from_fn(|at| self.covariance[row][at] + step[row] * step[at]));
        }
    }

    /// Keeps the proportions of the rates as a first guess, and forgets how sure it was of them.
    fn start_again(&mut self, features: [f64; N], time: f64) {
        let mean = dot(self.rates, features);
        let factor = if mean > 0.0 { time / mean } else { 1.0 };
        self.rates = self.rates.map(|rate| rate * factor);
        self.covariance = [[0.0; N]; N];
        for index in (0..N).filter(|&index| self.largest[index] > 0.0) {
            let scale = self.rates[index].max(time / self.largest[index]);
            self.covariance[index][index] = scale * scale;
        }
        self.surprises = 0;
        self.correct(features, time - dot(self.rates, features), self.noise * time * time);
    }

    /// The filter's update, for a sample that was `error` above its estimate.
    fn correct(&mut self, features: [f64; N], error: f64, noise: f64) {
        let shared = self.covariance_with(features);
        let total = dot(shared, features).max(0.0) + noise;
        if total > 0.0 {
            self.rates = from_fn(|row| self.rates[row] + shared[row] * error / total);
            self.covariance = from_fn(|row| {
                from_fn(|at| self.covariance[row][at] - shared[row] * shared[at] / total)
            });
        }
    }

    /// More work never takes less time. A negative rate becomes 0, and the rates that were making
    /// up for it fall accordingly.
    fn forbid_negative_rates(&mut self) {
        for index in 0..N {
            let (rate, row) = (self.rates[index], self.covariance[index]);
            if rate < 0.0 && row[index] > 0.0 {
                self.rates = from_fn(|at| self.rates[at] - row[at] * rate / row[index]);
            }
        }
        self.rates = self.rates.map(|rate| rate.max(0.0));
    }

    fn covariance_with(&self, features: [f64; N]) -> [f64; N] {
        self.covariance.map(|row| dot(row, features))
    }
}

fn dot<const N: usize>(left: [f64; N], right: [f64; N]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

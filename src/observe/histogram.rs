//! Counts in buckets that double. A histogram is plain data, kept under its owner's lock.

pub const BUCKETS: usize = 28;

/// Bucket `i` counts the values up to `FIRST << i` that are in no earlier one; the last has the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram<const FIRST: u64> {
    pub buckets: [u64; BUCKETS],
    /// In 64 bits, the nanoseconds waited in a deep queue would overflow within days.
    pub sum: u128,
}

/// Nanoseconds, from one microsecond to 67 seconds.
pub type Durations = Histogram<1000>;
pub type Sizes = Histogram<1>;

impl<const FIRST: u64> Histogram<FIRST> {
    /// The bucket that counts `value`.
    pub fn bucket_of(value: u64) -> usize {
        if value <= FIRST {
            return 0;
        }
        let bucket = u64::BITS - ((value - 1) / FIRST).leading_zeros();
        (bucket as usize).min(BUCKETS - 1)
    }

    pub fn record(&mut self, value: u64) {
        self.record_many(value, 1);
    }

    pub fn record_many(&mut self, value: u64, times: u64) {
        self.buckets[Self::bucket_of(value)] += times;
        self.sum += u128::from(value) * u128::from(times);
    }

    pub fn merge(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, more)| *own += more);
        self.sum += other.sum;
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }
}

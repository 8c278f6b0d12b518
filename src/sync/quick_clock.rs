//! The monotonic clock at a third of its price, for an owner that reads it very often.
//!
//! For a short while after a true reading, the time is worked out from the processor's cycle
//! counter. Such an estimate errs ahead, and seldom by more than 100 ns. It relies on the cores'
//! counters agreeing. Where they do not, true readings tend to be too slow to anchor an estimate,
//! and the rate does not settle.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Instant, global};

/// For how long a true reading serves.
const SPAN_NS: u64 = 50_000;
/// A true reading that took more cycles was interrupted, and ties no count to a time.
const LONGEST_READING: u64 = 512;
/// The counter's rate is measured again and again, over at least this time.
const MEASUREMENT_NS: u64 = 4_000_000;
/// Two measurements in a row must agree to one part in so many. It is also the rate's margin.
const TOLERANCE: u32 = 2048;
/// A rate is the nanoseconds in so many cycles, as a power of two.
const RATE_SHIFT: u32 = 24;

/// 0 while it is not known. Relaxed: any recent value will do.
static RATE: AtomicU32 = AtomicU32::new(0);
static MEASUREMENT: global::Mutex<Measurement> = global::Mutex::new(Measurement::NONE);

#[derive(Default)]
pub struct QuickClock {
    anchor: Anchor,
    rate: u32,
    /// For how many cycles after the anchor it estimates.
    span: u32,
}

/// A true reading, and the count just before it.
#[derive(Clone, Copy, Default)]
struct Anchor {
    cycles: u64,
    time: Instant,
}

impl QuickClock {
    /// `None` if it is time to `read`.
    pub fn estimate(&self) -> Option<Instant> {
        self.estimate_at(cycles()?)
    }

    fn estimate_at(&self, cycles: u64) -> Option<Instant> {
        let passed = cycles.wrapping_sub(self.anchor.cycles);
        (passed < self.span.into())
            .then(|| Instant(self.anchor.time.0 + ((passed * u64::from(self.rate)) >> RATE_SHIFT)))
    }

    /// The true time.
    pub fn read(&mut self) -> Instant {
        let (before, time, after) = (cycles(), Instant::now(), cycles());
        self.span = 0;
        if let Some((before, after)) = before.zip(after) {
            if after.wrapping_sub(before) <= LONGEST_READING {
                let anchor = Anchor { cycles: before, time };
                // Seldom, so that the clocks of a process hardly share a written cache line.
                if self.rate == 0 || time.0 / MEASUREMENT_NS != self.anchor.time.0 / MEASUREMENT_NS
                {
                    measure(anchor);
                }
                self.start_from(anchor, RATE.load(Relaxed));
            }
        }
        time
    }

    fn start_from(&mut self, anchor: Anchor, rate: u32) {
        let span = (SPAN_NS << RATE_SHIFT).checked_div(rate.into()).unwrap_or(0);
        *self = Self { anchor, rate, span: span.try_into().unwrap_or(0) };
    }
}

struct Measurement {
    start: Anchor,
    last_rate: u32,
}

impl Measurement {
    const NONE: Self = Self { start: Anchor { cycles: 0, time: Instant::ZERO }, last_rate: 0 };

    /// If it has lasted long enough, begins anew and returns the rate to use. That is 0 after a
    /// suspend or a migration, until two measurements agree again.
    fn end_at(&mut self, end: Anchor) -> Option<u32> {
        let nanos = Some(end.time.since(self.start.time)).filter(|&it| it >= MEASUREMENT_NS)?;
        let cycles = end.cycles.wrapping_sub(self.start.cycles);
        let rate = (nanos as f64 / cycles as f64 * f64::from(1 << RATE_SHIFT)) as u32;
        let (margin, before) = (rate / TOLERANCE, self.last_rate);
        *self = Self { start: end, last_rate: rate };
        Some(if rate.abs_diff(before) < margin { rate.saturating_add(margin) } else { 0 })
    }
}

#[cold]
fn measure(anchor: Anchor) {
    if let Some(rate) = MEASUREMENT.try_lock().and_then(|mut it| it.end_at(anchor)) {
        RATE.store(rate, Relaxed);
    }
}

/// Loom needs the same steps on every run.
fn cycles() -> Option<u64> {
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    // SAFETY: every x86-64 processor has the instruction, and the system's clock uses it too.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(all(target_arch = "x86_64", not(loom))))]
    None
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const HALF_A_NANOSECOND: u32 = 1 << (RATE_SHIFT - 1);

    #[test]
    fn estimates_end_with_the_span_and_at_a_counter_that_went_back() {
        let mut clock = QuickClock::default();
        let anchor = Anchor { cycles: 7000, time: Instant(MS) };
        clock.start_from(anchor, HALF_A_NANOSECOND);
        assert_eq!(clock.estimate_at(7600), Some(Instant(MS + 300)));
        assert_eq!(clock.estimate_at(7000 + 2 * SPAN_NS), None);
        assert_eq!(clock.estimate_at(6999), None);
        clock.start_from(anchor, 0);
        assert_eq!(clock.estimate_at(7000), None);
    }

    #[test]
    fn rate_is_used_only_while_measurements_agree() {
        let (mut measurement, mut cycles, mut time) = (Measurement::NONE, 123 * MS, 0);
        let mut after = |more_cycles: u64, nanos: u64| {
            (cycles, time) = (cycles + more_cycles, time + nanos);
            measurement.end_at(Anchor { cycles, time: Instant(time) })
        };
        let known = Some(HALF_A_NANOSECOND + HALF_A_NANOSECOND / TOLERANCE);
        let steady = |_| after(10 * MS, 5 * MS);
        assert_eq!([(); 3].map(steady), [Some(0), Some(0), known]);
        assert_eq!(after(2 * MS, MS), None);
        let (suspended, stopped) = (after(9000 * MS, 5 * MS), after(0, 5 * MS));
        assert_eq!([suspended, stopped], [Some(0); 2]);
        assert_eq!([(); 2].map(|_| after(10 * MS, 5 * MS)), [Some(0), known]);
    }

    #[test]
    fn estimate_lies_between_the_last_reading_and_the_end_of_its_span() {
        let (mut clock, end) = (QuickClock::default(), Instant::now().0 + 50 * MS);
        while Instant::now().0 < end {
            let read = clock.read();
            while let Some(estimate) = clock.estimate() {
                assert!((read.0..=read.0 + SPAN_NS).contains(&estimate.0));
            }
        }
    }
}

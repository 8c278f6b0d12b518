//! Which events to time, where reading the clock for each would cost more than the event itself.

use crate::sync::Instant;

/// So many events in each tick of the coarse clock are all timed.
const IN_FULL: u16 = 16;
/// Of the rest, one in so many. A prime, so that it does not beat with a batch size.
const STRIDE: u16 = 61;

/// Times every event up to some thousands a second. Past that, one stands for many.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampler {
    tick: u32,
    timed: u16,
    skipped: u16,
}

impl Sampler {
    /// How many events this one stands for; 0 means that it need not be timed. `coarse` is
    /// `Instant::coarse()`, which may have been read a few events ago.
    pub fn weight(&mut self, coarse: Instant) -> u64 {
        if self.tick != coarse.0 as u32 {
            (self.tick, self.timed) = (coarse.0 as u32, 0);
        }
        if self.timed < IN_FULL {
            self.timed += 1;
            return 1;
        }
        self.skipped += 1;
        if self.skipped < STRIDE { 0 } else { std::mem::take(&mut self.skipped).into() }
    }
}

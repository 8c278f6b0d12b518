//! Short prompts first, within a bound.
//!
//! Think of the prompts as laid end to end in their order of arrival. Each is then moved back by a
//! gap that grows with the work that it has left. A later prompt passes it only by fitting into
//! that gap. So the bound holds for a burst as well as for a steady stream, and needs no clock.
//!
//! The gap stays below a multiple of the prompt's own work, and also below that multiple of the
//! mean prompt's. Without the second bound, a multiple that is large enough to help the short
//! prompts through a burst would make the rare long one wait much longer than in order of arrival.

use super::{Order, Standing};

/// Holds the multiple.
pub struct ShortFirst(pub u32);

impl Order for ShortFirst {
    fn rank(&self, Standing { work_before, count_before, work }: Standing, left: u32) -> u64 {
        let end = work_before + u64::from(work);
        let (left, mean) = (u64::from(left.min(work)), end / (count_before + 1));
        end + u64::from(self.0) * left * mean / (left + mean)
    }
}

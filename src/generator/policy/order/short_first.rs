//! Short prompts first, within a bound.
//!
//! Think of the prompts as laid end to end in their order of arrival. Each is then moved back by a
//! gap that grows with the work that it has left. A later prompt passes it only by fitting into
//! that gap. So the bound holds for a burst as well as for a steady stream, and needs no clock.
//!
//! The gap stays below a multiple of the prompt's own work, and also below that multiple of the
//! mean prompt's. Without the second bound, a multiple that is large enough to help the short
//! prompts through a burst would make the rare long one wait much longer than in order of arrival.
//!
//! No one multiple suits every load. One that helps through a queue of hundreds would triple the
//! longest wait where only a dozen ever queue. So by default the multiple is the length of the
//! longest queue so far, and passing adds no more to a wait than such a queue would.

use super::{Order, Standing};
use crate::generator::policy::options::or;

/// The bounds of the default multiple.
const LEAST: u32 = 16;
const MOST: u32 = 128;

/// Holds the multiple, or 0 for the default.
pub struct ShortFirst(pub u32);

impl Order for ShortFirst {
    fn rank(&self, standing: Standing, left: u32) -> u64 {
        let Standing { work_before, count_before, work, longest_queue } = standing;
        let multiple = or(self.0, longest_queue.clamp(LEAST, MOST));
        let end = work_before + u64::from(work);
        let (left, mean) = (u64::from(left.min(work)), end / (count_before + 1));
        end + u64::from(multiple) * left * mean / (left + mean)
    }
}

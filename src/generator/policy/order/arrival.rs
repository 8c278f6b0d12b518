//! First come, first served.

use super::{Order, Standing};

pub struct Arrival;

impl Order for Arrival {
    fn rank(&self, standing: Standing, _left: u32) -> u64 {
        standing.work_before
    }
}

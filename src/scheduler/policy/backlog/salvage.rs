//! Giving every payload its outcome after a panic, when no queue can be trusted.

use super::{Backlog, Deadlines, RING, Stage, Taken};
use crate::error::Status;

impl Backlog {
    /// For a batch that was being formed, and that no worker will get.
    pub fn salvage_unstarted(&mut self, taken: &Taken) {
        if taken.lane == RING {
            for (index, serial) in taken.plain_serials().enumerate() {
                self.make_entry(serial, taken.item(index));
            }
        } else {
            taken.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Waiting);
        }
    }

    /// For a batch that was being released.
    pub fn salvage_released(&mut self, taken: &Taken) {
        let done = if self.arrivals.is_some() { Stage::Released } else { Stage::Ended };
        for &slot in if taken.lane == RING { &[] } else { &taken.slots[..] } {
            if self.entries[slot].is_running() {
                self.entries[slot].stage = done;
            }
        }
    }

    /// Drops all that waits, going by each entry's stage alone. Workers still have `running`.
    pub fn salvage(&mut self, running: u64) {
        while self.pop_as_entry().is_some() {}
        self.lanes.forget_queues();
        self.deadlines = Deadlines::default();
        for slot in self.entries.slots() {
            match &mut self.entries[slot] {
                entry if entry.stage != Stage::Waiting => {}
                entry if entry.serial < self.next_serial => {
                    self.end_as_dropped(slot, Status::InternalError);
                }
                // It was being accepted, and is still the caller's.
                entry => entry.stage = Stage::Ended,
            }
        }
        self.has_outcomes = true;
        let completed = self.accepted().saturating_sub(self.counts.dropped + running);
        self.counts =
            super::Counts { completed, dropped: self.counts.dropped, ..Default::default() };
    }
}

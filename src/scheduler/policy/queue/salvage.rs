//! Gives every payload its outcome after a panic, when no list can be trusted.

use super::entry::Stage;
use super::expiries::Expiries;
use super::running::Contents;
use super::streams::Streams;
use super::waiting::Queue;
use crate::error::Status;

impl Queue {
    /// For a batch that was being formed, and that no worker will get.
    pub fn salvage_unstarted(&mut self, batch: &Contents) {
        batch.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Waiting);
    }

    /// For a batch that was being released.
    pub fn salvage_released(&mut self, batch: &Contents) {
        for &slot in &batch.slots {
            if self.entries[slot].is_running() {
                self.entries[slot].stage = self.stage_after_release();
            }
        }
    }

    /// Drops all that waits, going by each entry's stage alone. Workers still have `running`.
    pub fn salvage(&mut self, running: u64) {
        self.lanes.forget_queues();
        self.expiries = Expiries::default();
        (self.tenants, self.streams) = (None, Streams::new(self.streams.options));
        self.terms.slots().for_each(|slot| self.terms[slot].stream = None);
        for slot in self.entries.slots() {
            match &mut self.entries[slot] {
                entry if !entry.is_waiting() => {}
                entry if entry.serial < self.next_serial => {
                    self.end_as_dropped(slot, Status::InternalError);
                }
                // It was being accepted, and is still the caller's.
                entry => entry.stage = Stage::Ended,
            }
        }
        (self.waiting, self.nested) = (0, 0);
        let not_completed = self.counters.all_dropped() + running;
        self.counters.completed = self.accepted().saturating_sub(not_completed);
    }
}

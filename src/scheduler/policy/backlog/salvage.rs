//! Giving every payload its outcome after a panic, when no list can be trusted.

use super::{Backlog, Chain, Deadlines, RING, Stage, Taken};
use crate::error::Status;

impl Backlog {
    /// For a batch that was being formed, and that no worker will get.
    pub fn salvage_unstarted(&mut self, taken: &Taken) {
        match taken.lane {
            RING => {
                taken.data.iter().for_each(|&data| self.report_drop(data, Status::InternalError))
            }
            _ => taken.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Waiting),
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
        self.arrivals = self.arrivals.as_ref().map(|_| Chain::default());
        let mut live = self.in_arrival_order(&|entry| entry.stage != Stage::Ended);
        // One that was being accepted is still the caller's.
        if let Some(&slot) = live.last().filter(|&&it| self.entries[it].serial == self.next_serial)
        {
            self.entries[slot].stage = Stage::Ended;
            live.pop();
        }
        if let Some(arrivals) = &mut self.arrivals {
            live.iter().for_each(|&slot| arrivals.push(&mut self.entries, slot));
        }
        for slot in live {
            if self.entries[slot].stage == Stage::Waiting {
                self.end_as_dropped(slot, Status::InternalError);
            }
        }
        self.complete_in_order();
        let completed = self.accepted().saturating_sub(self.counts.dropped + running);
        self.counts =
            super::Counts { completed, dropped: self.counts.dropped, ..Default::default() };
    }
}

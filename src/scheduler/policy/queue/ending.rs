//! Payloads that have their outcome, until the shell has fetched it to run the host's callback.
//!
//! They stay in their entries meanwhile, so dropping a whole queue allocates nothing. That matters
//! because a host does so when memory has run out.

use super::entry::{Drops, Stage};
use super::waiting::Queue;
use crate::common::arena::Slot;
use crate::error::Status;

impl Queue {
    /// The entry must be in no lane and not be held.
    pub(super) fn end_as_dropped(&mut self, slot: Slot, reason: Status) {
        self.record_drop(slot, reason, reason);
        if let Some(stream) = self.terms.get(slot).and_then(|terms| terms.stream) {
            self.break_stream(stream, slot, reason);
        }
    }

    /// If the `cause` is an expiry or another tenant's arrival, the callback is not the caller's
    /// to run, since it did not ask for the drop.
    pub(super) fn record_drop(&mut self, slot: Slot, reason: Status, cause: Status) {
        self.forget_turn(slot);
        self.lanes.leave(self.entries[slot].lane, 1);
        self.counters.note_drop(reason);
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.remove(&mut self.entries, slot);
        }
        self.entries[slot].stage = Stage::Dropped(reason as u8);
        let is_unasked = matches!(cause, Status::Expired | Status::Full);
        let drops = if is_unasked { &mut self.unclaimed } else { &mut self.dropped };
        drops.push(&mut self.entries, slot);
    }

    /// What the current call has dropped. The caller must fetch it all, or `unclaim` the rest.
    pub fn claim_drops(&mut self) -> Option<Drops> {
        self.dropped.first().map(|_| std::mem::take(&mut self.dropped))
    }

    pub fn unclaim(&mut self, drops: Drops) {
        self.unclaimed.append(&mut self.entries, drops);
    }

    pub fn has_outcomes(&self) -> bool {
        self.dropped.first().is_some() || self.has_unclaimed_drops() || self.has_completion()
    }

    pub fn has_unclaimed_drops(&self) -> bool {
        self.unclaimed.first().is_some()
    }

    /// A dropped payload's data, and the reason.
    pub fn next_drop(&mut self, drops: &mut Drops) -> Option<(usize, Status)> {
        let slot = drops.first()?;
        drops.remove(&mut self.entries, slot);
        let Stage::Dropped(code) = self.entries[slot].stage else { return None };
        Some((self.free(slot), Status::from_code(code.into())?))
    }

    pub fn next_unclaimed_drop(&mut self) -> Option<(usize, Status)> {
        let mut unclaimed = std::mem::take(&mut self.unclaimed);
        let next = self.next_drop(&mut unclaimed);
        self.unclaimed = unclaimed;
        next
    }

    /// With ordered completion, whether the oldest payload has been released.
    pub fn has_completion(&self) -> bool {
        let oldest = self.arrivals.as_ref().and_then(|arrivals| arrivals.first());
        oldest.is_some_and(|slot| self.entries[slot].stage == Stage::Released)
    }

    /// The data of the oldest payload, if it has been released and its serial is below `bound`.
    pub fn next_completion(&mut self, bound: u64) -> Option<usize> {
        let slot = self.arrivals.as_ref()?.first().filter(|_| self.has_completion())?;
        if self.entries[slot].serial >= bound {
            return None;
        }
        self.arrivals.as_mut()?.remove(&mut self.entries, slot);
        Some(self.free(slot))
    }

    /// Returns the payload's data.
    fn free(&mut self, slot: Slot) -> usize {
        self.entries[slot].stage = Stage::Ended;
        self.entries.free(slot);
        self.entries[slot].data
    }
}

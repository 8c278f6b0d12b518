//! Payloads that have their outcome, until the shell has fetched it.
//!
//! They stay in their entries meanwhile, so that dropping a whole queue allocates nothing: a host
//! does that when memory has run out.

use super::{Backlog, Entry, LinkedList, Slot, Stage};
use crate::error::Status;
use crate::scheduler::policy::entry::ByRank;

/// Dropped payloads, in the order of their dropping.
#[derive(Default)]
pub struct Drops(LinkedList<Entry, ByRank>);

impl Backlog {
    /// For an entry that is in no queue.
    pub(super) fn end_as_dropped(&mut self, slot: Slot, reason: Status) {
        self.lanes.leave(self.entries[slot].lane, 1);
        self.counts.dropped += 1;
        self.ledger.note_drop(reason);
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.remove(&mut self.entries, slot);
        }
        self.entries[slot].stage = Stage::Dropped(reason as u8);
        self.drops.0.push(&mut self.entries, slot);
        self.has_outcomes = true;
    }

    /// The caller must fetch them all with `next_drop`.
    pub fn claim_drops(&mut self) -> Drops {
        self.has_outcomes = false;
        std::mem::take(&mut self.drops)
    }

    pub fn next_drop(&mut self, drops: &mut Drops) -> Option<(usize, Status)> {
        let slot = drops.0.first()?;
        drops.0.remove(&mut self.entries, slot);
        let Stage::Dropped(code) = self.entries[slot].stage else { return None };
        Some((self.free(slot), Status::from_code(code.into())?))
    }

    /// With ordered completion: whether the oldest payload has been released.
    pub fn has_completion(&self) -> bool {
        let oldest = self.arrivals.as_ref().and_then(LinkedList::first);
        oldest.is_some_and(|slot| self.entries[slot].stage == Stage::Released)
    }

    /// Only among the first `accepted` payloads.
    pub fn next_completion(&mut self, accepted: u64) -> Option<usize> {
        let slot = self.arrivals.as_ref()?.first().filter(|_| self.has_completion())?;
        if self.entries[slot].serial - self.first_serial >= accepted {
            return None;
        }
        self.arrivals.as_mut()?.remove(&mut self.entries, slot);
        Some(self.free(slot))
    }

    /// Returns its data.
    fn free(&mut self, slot: Slot) -> usize {
        self.entries[slot].stage = Stage::Ended;
        self.entries.free(slot);
        self.entries[slot].data
    }
}

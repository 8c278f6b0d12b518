//! What an index knows of a group of waiters: enough to tell that a search can skip them all.

use crate::sync::Instant;

#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// Of those that may try, and that a refusal by the backend could speak for.
    pub least_block: u64,
    pub least_alignment: usize,
    /// The least room that any other needs, of those that may try.
    pub least_other: u64,
    pub largest: u64,
    pub earliest: Instant,
    /// By their ids.
    pub oldest_owner: u64,
    pub youngest_owner: u64,
    pub any_is_present: bool,
    pub any_is_parked: bool,
    /// It is away or cancelled, so it needs nobody's help to go on.
    pub any_can_run: bool,
}

impl Summary {
    pub const NOBODY: Self = Self {
        least_block: u64::MAX,
        least_alignment: usize::MAX,
        least_other: u64::MAX,
        largest: 0,
        earliest: Instant::NEVER,
        oldest_owner: u64::MAX,
        youngest_owner: 0,
        any_is_present: false,
        any_is_parked: false,
        any_can_run: false,
    };

    pub fn and(self, other: Self) -> Self {
        Self {
            least_block: self.least_block.min(other.least_block),
            least_alignment: self.least_alignment.min(other.least_alignment),
            least_other: self.least_other.min(other.least_other),
            largest: self.largest.max(other.largest),
            earliest: self.earliest.min(other.earliest),
            oldest_owner: self.oldest_owner.min(other.oldest_owner),
            youngest_owner: self.youngest_owner.max(other.youngest_owner),
            any_is_present: self.any_is_present | other.any_is_present,
            any_is_parked: self.any_is_parked | other.any_is_parked,
            any_can_run: self.any_can_run | other.any_can_run,
        }
    }

    pub fn any_has_an_owner(&self) -> bool {
        self.youngest_owner > 0
    }
}

//! A payload as Weir stores it, and the orders in which it is listed.

use super::batching::{Prefix, Rules};
use crate::common::arena::Slot;
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::common::sorted_list::sorted_by;
use crate::scheduler::options::{MAX_PAYLOADS, Operation, Ticket};
use crate::scheduler::policy::counters::Stamp;
use crate::sync::Instant;

const SLOT_BITS: u32 = MAX_PAYLOADS.ilog2();

pub struct Entry {
    pub data: usize,
    /// Rises with each arrival.
    pub serial: u64,
    pub arrival: Stamp,
    /// Its arrival plus its timeout.
    pub deadline: Instant,
    /// The deadline, put off by the time that it has spent in batches.
    pub expiry: Instant,
    pub cost: u64,
    pub rows: u32,
    pub lane: Slot,
    /// A control operation has level 0, so it goes before every other level and is under no limit.
    pub level: u16,
    pub stage: Stage,
    pub operation: Operation,
    pub is_nested: bool,
    pub is_demoted: bool,
    pub ranks_by_deadline: bool,
    /// Whether it has been in a batch, and so was handed back if it waits again.
    pub has_started: bool,
    pub in_lane: Links,
    pub in_expiry: Links,
    pub in_arrivals: Links,
}

// With the arena's slack and free list, this keeps a waiting payload under 128 bytes.
const _: () = assert!(size_of::<Entry>() <= 96);

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Waiting,
    Running,
    /// It was cancelled while it ran, so it is dropped if it is handed back.
    RunningCancelled,
    /// It was released, and waits for earlier arrivals to complete.
    Released,
    /// It was dropped for the status with this code, and the host has not been told.
    Dropped(u8),
    Ended,
}

/// Queue order. Control operations come first, then nested payloads, then the others. Within each
/// the order is by level, live before demoted, by deadline if that is asked for, and by arrival.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u32, u64, u64);

sorted_by!(ByRank for Entry: in_lane, Rank = |entry| entry.rank());
linked_by!(ByExpiry for Entry: in_expiry);
linked_by!(ByArrival for Entry: in_arrivals);

/// Dropped payloads, in the order of their dropping. They have left their lanes, so the list runs
/// through those links.
pub type Drops = LinkedList<Entry, ByRank>;

impl Entry {
    pub fn rank(&self) -> Rank {
        let deadline = if self.ranks_by_deadline { self.deadline.0 } else { 0 };
        let is_ordinary = self.level > 0 && !self.is_nested;
        let class = u32::from(is_ordinary) << 17 | u32::from(self.level) << 1;
        Rank(class | u32::from(self.is_demoted), deadline, self.serial)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::RunningCancelled)
    }

    pub fn can_expire(&self) -> bool {
        self.expiry != Instant::NEVER && !self.is_demoted
    }

    /// What it costs in a batch of its own.
    pub fn lone_cost(&self, rules: &Rules) -> u64 {
        rules.lone_cost(self.rows, self.cost)
    }

    /// False if no payload can follow this one in the batch.
    pub fn extend(&self, prefix: &mut Prefix, rules: &Rules, budget: u64) -> bool {
        prefix.push(rules, budget, self.rows, self.cost, self.arrival.at())
    }

    /// A ticket is the top bit, as much of the serial as fits, and the slot.
    pub fn ticket(&self, slot: Slot) -> Ticket {
        1 << 63 | self.serial << SLOT_BITS | u64::from(slot)
    }

    pub fn slot_of(ticket: Ticket) -> Slot {
        (ticket % MAX_PAYLOADS as u64) as Slot
    }
}

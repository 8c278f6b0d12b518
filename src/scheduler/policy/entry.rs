//! A payload as Weir stores it, and the orders in which it is listed.

use super::batching::{Prefix, Rules};
use super::ledger::Stamp;
use crate::common::arena::Slot;
use crate::common::linked_list::{Links, linked_by};
use crate::common::sorted_list::sorted_by;
use crate::scheduler::options::{MAX_PAYLOADS, Operation, Ticket};
use crate::sync::Instant;

const SLOT_BITS: u32 = MAX_PAYLOADS.ilog2();

pub struct Entry {
    pub data: usize,
    /// Rises with each arrival.
    pub serial: u64,
    pub arrival: Stamp,
    pub deadline: Instant,
    pub cost: u64,
    pub rows: u32,
    pub lane: Slot,
    /// 0 for a control operation, which so goes before every level and is under no limit.
    pub level: u16,
    pub stage: Stage,
    pub operation: Operation,
    pub is_nested: bool,
    pub is_demoted: bool,
    pub ranks_by_deadline: bool,
    /// Whether it came as a plain payload, and so has a ticket that does not name its slot.
    pub was_plain: bool,
    /// How many payloads its wait is counted for; 0 if it is not timed.
    pub stands_for: u8,
    pub in_lane: Links,
    pub in_expiry: Links,
    pub in_arrivals: Links,
}

// With the arena's slack and free list, this keeps a waiting payload under 128 bytes.
const _: () = assert!(size_of::<Entry>() <= 88);

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Waiting,
    Running,
    /// Cancelled too late. It is dropped if it is handed back.
    RunningCancelled,
    /// Released, and waiting for earlier arrivals to complete.
    Released,
    /// Dropped for the status with this code, and not yet reported.
    Dropped(u8),
    Ended,
}

/// Queue order: control operations, nested payloads, then the others. Within each: level, live
/// before demoted, deadline if that is asked for, then arrival.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u32, u64, u64);

sorted_by!(ByRank for Entry: in_lane, Rank = |entry| entry.rank());
linked_by!(ByDeadline for Entry: in_expiry);
linked_by!(ByArrival for Entry: in_arrivals);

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
        self.deadline != Instant::NEVER && !self.is_demoted
    }

    pub fn weight(&self, rules: &Rules) -> u64 {
        rules.weight(self.rows, self.cost)
    }

    /// False if no payload can follow this one in the batch.
    pub fn extend(&self, prefix: &mut Prefix, rules: &Rules, budget: u64) -> bool {
        prefix.push(rules, budget, self.rows, self.cost, self.arrival.at())
    }

    /// The top bit, as much of the serial as fits, and the slot.
    pub fn ticket(&self, slot: Slot) -> Ticket {
        match self.was_plain {
            true => plain_ticket(self.serial),
            false => 1 << 63 | self.serial << SLOT_BITS | u64::from(slot),
        }
    }

    pub fn slot_of(ticket: Ticket) -> Slot {
        (ticket % MAX_PAYLOADS as u64) as Slot
    }
}

pub fn plain_ticket(serial: u64) -> Ticket {
    1 << 62 | serial
}

pub fn plain_serial(ticket: Ticket) -> Option<u64> {
    (ticket >> 62 == 1).then_some(ticket ^ plain_ticket(0))
}

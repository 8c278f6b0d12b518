//! A payload as Weir stores it, and the orders in which it is listed.

use super::batching::{Prefix, Rules};
use crate::common::arena::Slot;
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::common::sorted_list::sorted_by;
use crate::scheduler::options::{Chunk, MAX_PAYLOADS, Operation, Ticket};
use crate::scheduler::policy::counters::Stamp;
use crate::sync::{Instant, Timeout};

const SLOT_BITS: u32 = MAX_PAYLOADS.ilog2();

pub struct Entry {
    pub data: usize,
    /// Rises with each arrival.
    pub serial: u64,
    pub arrival: Stamp,
    /// What `sorting` goes by. Unless the model has [`Terms`], it is when the timeout was to end.
    pub sort_key: u64,
    /// When its timeout ends, put off by the time that it has spent in batches. With [`Terms`] it
    /// is earlier if the payload becomes hopeless or is promoted before that.
    pub expiry: Instant,
    pub cost: u64,
    pub rows: u32,
    pub lane: Slot,
    /// A control operation has level 0, so it goes before every other level and is under no limit.
    pub level: u16,
    /// The level to which it has been promoted. Limits and timeouts stay those of its own.
    pub rank_level: u16,
    pub stage: Stage,
    pub operation: Operation,
    pub is_nested: bool,
    pub is_demoted: bool,
    pub sorting: Sorting,
    /// Whether it has been in a batch, and so was handed back if it waits again.
    pub has_started: bool,
    pub in_lane: Links,
    pub in_expiry: Links,
    pub in_arrivals: Links,
}

// With the arena's slack and free list, this keeps a waiting payload under 128 bytes.
const _: () = assert!(size_of::<Entry>() <= 96);

/// What lies beside each entry, in a model that has tenants, deadlines, streams or promotion.
#[derive(Default)]
pub struct Terms {
    pub timeout: Timeout,
    /// What `Entry::expiry` is in other models.
    pub timeout_at: Instant,
    pub tenant: u64,
    pub chunk: Chunk,
    /// This is the number of the stream in the model's table.
    pub stream: Option<Slot>,
}

/// What orders a payload within its level, before its arrival does.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sorting {
    /// Its place in the tenants' order. Such payloads go before the others.
    Place,
    /// The end of its timeout, or its deadline if that is earlier.
    Deadline,
    #[default]
    Arrival,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It waits in a lane.
    Waiting,
    /// It waits in its stream.
    Held,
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
/// the order is by level, live before demoted, by [`Sorting`], and by arrival.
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
        let key = if self.sorting == Sorting::Arrival { 0 } else { self.sort_key };
        let class = u32::from(self.is_ordinary()) << 19 | u32::from(self.rank_level) << 3;
        Rank(class | u32::from(self.is_demoted) << 2 | self.sorting as u32, key, self.serial)
    }

    /// Whether it is neither a control operation nor nested.
    pub fn is_ordinary(&self) -> bool {
        self.level > 0 && !self.is_nested
    }

    /// Its timeout, or 0 if it has none. A model with [`Terms`] has this there.
    pub fn timeout(&self) -> Timeout {
        match Instant(self.sort_key) {
            Instant::NEVER => Timeout::NO_WAIT,
            end => Timeout(end.since(self.arrival.at()) as i64),
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Held)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::RunningCancelled)
    }

    pub fn can_expire(&self) -> bool {
        self.expiry != Instant::NEVER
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

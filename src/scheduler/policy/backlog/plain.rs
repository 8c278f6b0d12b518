//! The short way through the queue, for payloads that set nothing but their data.
//!
//! While nothing else waits, those need no lanes, ranks or deadline order: they expire in arrival
//! order, and every line of the batching rules gives the same answer. So they wait in a ring. At
//! anything that the ring cannot express they *spill*: each becomes the entry that it would have
//! been. The ring is used again when no entry waits.

use std::ops::Range;

use foldhash::HashMap;

use super::{Backlog, Entry, Slot, Stage, Taken};
use crate::common::linked_list::NONE;
use crate::scheduler::options::{Operation, Payload, Ticket, UNLIMITED};
use crate::scheduler::policy::entry::plain_ticket;
use crate::scheduler::policy::ledger::Stamp;
use crate::sync::{Instant, fail_point, prefetch_for_write};

/// Stands for the ring where a lane is expected.
pub const RING: Slot = NONE;
const SHORTEST_RING: usize = 16;
/// It bounds the work of a spill.
const LONGEST_RING: u64 = 1024;
/// How many items ahead an arrival fetches the ring, which a worker's core has read last.
const LOOKAHEAD: u64 = 6;

#[derive(Clone, Copy, Default)]
pub struct Item {
    pub data: usize,
    pub arrival: Stamp,
    pub stands_for: u8,
}

/// The latest `len` arrivals.
#[derive(Default)]
#[repr(C)]
pub struct Ring {
    /// Indexed by the low bits of a serial.
    items: Vec<Item>,
    pub len: u64,
    /// How many it may have. 0 if the model's settings need entries.
    capacity: u64,
    /// When it will be ready, or its first expires.
    pub next_deadline: Instant,
    pub batch_size: u64,
    delay: u64,
    timeout: u64,
    /// When it last stopped filling.
    filled: Stamp,
    pub is_ready: bool,
}

/// The entries that came from the ring, by serial, since their tickets name no slot.
#[derive(Default)]
pub struct Spilled {
    /// The lane that they join. It is never swept.
    pub lane: Slot,
    slots: HashMap<u64, Slot>,
    sweep_at: usize,
}

fn place(serial: u64, items: &[Item]) -> usize {
    serial as usize & items.len().wrapping_sub(1)
}

impl Ring {
    fn at(&self, serial: u64) -> &Item {
        &self.items[place(serial, &self.items)]
    }
}

impl Backlog {
    /// After a change to the settings. It spills what waits.
    pub fn review_ring(&mut self, is_allowed: bool) {
        self.spill();
        let (rules, level) = (&self.lanes.rules, self.default_level as u16);
        let is_plain = rules.options.preferred_sizes.is_empty()
            && rules.options.max_cost == UNLIMITED
            && self.arrivals.is_none();
        let capacity = self.levels.capacity(level).min(LONGEST_RING);
        self.ring.capacity = if is_allowed && is_plain { capacity } else { 0 };
        self.ring.batch_size = if rules.runs_alone { 1 } else { rules.options.max_size.into() };
        self.ring.delay = Instant::ZERO.after(rules.options.max_delay).0;
        self.ring.timeout = Instant::ZERO.after(self.levels.options(level).timeout).0;
        self.ring.next_deadline = Instant::NEVER;
    }

    pub fn ring_has_room(&self) -> bool {
        self.ring.len < self.ring.capacity && self.counts.waiting == 0 && !self.is_crowded
    }

    pub fn serials_in_ring(&self) -> Range<u64> {
        self.next_serial - self.ring.len..self.next_serial
    }

    pub fn accept_plain(&mut self, data: usize, stands_for: u8) -> Ticket {
        if self.ring.len == self.ring.items.len() as u64 {
            self.grow_ring();
        }
        let (serial, arrival, items) =
            (self.next_serial, self.lanes.clock.stamp(), &mut self.ring.items[..]);
        let index = place(serial, items);
        items[index] = Item { data, arrival, stands_for };
        prefetch_for_write(&items[place(serial + LOOKAHEAD, items)].stands_for);
        fail_point("scheduler accept");
        (self.next_serial, self.ring.len) = (serial + 1, self.ring.len + 1);
        self.counts.timed += u32::from(stands_for > 0);
        if self.ring.len == 1 {
            match self.ring.delay {
                0 => self.become_ready(self.lanes.clock.now),
                _ => self.look_at_head(self.lanes.clock.now),
            }
        } else if self.ring.len == self.ring.batch_size && !self.ring.is_ready {
            self.ripen_ring();
        }
        plain_ticket(serial)
    }

    #[cold]
    fn grow_ring(&mut self) {
        let length = (2 * self.ring.items.len()).max(SHORTEST_RING);
        let mut items = vec![Item::default(); length];
        for serial in self.serials_in_ring() {
            items[serial as usize % length] = *self.ring.at(serial);
        }
        self.ring.items = items;
    }

    /// Works out when a ring that is not empty gives a batch.
    fn look_at_head(&mut self, arrival: Instant) {
        let due = arrival.0.saturating_add(self.ring.delay);
        if self.ring.len >= self.ring.batch_size || due <= self.lanes.clock.now.0 {
            return self.become_ready(arrival);
        }
        self.ring.is_ready = false;
        self.ring.next_deadline = Instant(due.min(arrival.0.saturating_add(self.ring.timeout)));
    }

    fn become_ready(&mut self, arrival: Instant) {
        (self.ring.is_ready, self.lanes.front_changed) = (true, true);
        self.ring.next_deadline = Instant(arrival.0.saturating_add(self.ring.timeout));
    }

    pub(super) fn first_arrival_in_ring(&self) -> Instant {
        self.ring.at(self.next_serial - self.ring.len).arrival.at()
    }

    /// For a ring that has filled, or whose `next_deadline` has come.
    pub(super) fn ripen_ring(&mut self) {
        if !self.ring.is_ready {
            self.ring.filled = self.lanes.clock.stamp();
        }
        let arrival = self.first_arrival_in_ring();
        self.look_at_head(arrival);
        if self.ring.next_deadline <= self.lanes.clock.now {
            self.spill();
        }
    }

    pub(super) fn take_plain(&mut self, taken: &mut Taken) {
        let (first, count) =
            (self.serials_in_ring().start, self.ring.len.min(self.ring.batch_size));
        (taken.first_serial, taken.key, taken.operation) = (first, 0, Operation::Infer);
        (taken.rows, taken.cost) = (count, count);
        let items = &mut self.ring.items[..];
        for serial in first..first + count {
            let item = &mut items[place(serial, items)];
            // A write, so that the prefetch in `accept_plain` works.
            let stands_for = std::mem::take(&mut item.stands_for);
            taken.data.push(item.data);
            taken.arrivals.push(item.arrival);
            self.ring.len -= 1;
            if stands_for > 0 {
                self.counts.timed -= 1;
                self.ledger.note_wait(
                    item.arrival,
                    self.ring.filled,
                    &self.lanes.clock,
                    stands_for,
                );
            }
            fail_point("scheduler take");
        }
        if self.ring.len == 0 {
            (self.ring.is_ready, self.ring.next_deadline) = (false, Instant::NEVER);
        } else {
            let arrival = self.first_arrival_in_ring();
            self.look_at_head(arrival);
        }
    }

    pub fn spill(&mut self) {
        if self.ring.len > 0 {
            self.spill_all();
        }
    }

    fn spill_all(&mut self) {
        while let Some(slot) = self.pop_as_entry() {
            self.start_waiting_again(slot);
        }
        self.lanes.set_filled(self.spilled.lane, self.ring.filled);
        self.lanes.front_changed = true;
    }

    /// Moves the ring's first payload to an entry that is in no list.
    pub(super) fn pop_as_entry(&mut self) -> Option<Slot> {
        (self.ring.is_ready, self.ring.next_deadline) = (false, Instant::NEVER);
        let serial = self.serials_in_ring().next()?;
        let item = *self.ring.at(serial);
        self.ring.len -= 1;
        self.counts.timed -= u32::from(item.stands_for > 0);
        Some(self.make_entry(serial, item))
    }

    /// Gives the payloads of a plain batch their entries. `cancelled` has serials.
    pub fn spill_batch(&mut self, taken: &mut Taken, cancelled: &[u64]) {
        taken.slots.clear();
        for (index, serial) in taken.plain_serials().enumerate() {
            let slot = self.make_entry(serial, taken.item(index));
            self.entries[slot].stage = Stage::Running;
            taken.slots.push(slot);
        }
        for serial in cancelled.iter().filter(|it| taken.plain_serials().contains(it)) {
            let slot = taken.slots[(serial - taken.first_serial) as usize];
            self.entries[slot].stage = Stage::RunningCancelled;
        }
        taken.lane = self.spilled.lane;
    }

    pub(super) fn plain_entry(&self, serial: u64, item: Item) -> Entry {
        let payload = Payload { data: item.data, rows: 1, cost: 1, ..Payload::default() };
        let entry = self.entry(&payload, self.default_level as u16, item.arrival);
        let lane = self.spilled.lane;
        Entry { serial, lane, was_plain: true, stands_for: item.stands_for, ..entry }
    }

    pub(super) fn make_entry(&mut self, serial: u64, item: Item) -> Slot {
        let Spilled { slots, sweep_at, .. } = &mut self.spilled;
        if slots.len() >= *sweep_at {
            slots.retain(|&serial, &mut slot| {
                self.entries[slot].serial == serial && self.entries[slot].stage != Stage::Ended
            });
            *sweep_at = (2 * slots.len()).max(slots.capacity() / 4) + 1;
        }
        // The payload is accepted, so nothing could be refused: without room, `insert` grows.
        let _ = self.entries.make_room();
        let slot = self.entries.insert(self.plain_entry(serial, item));
        self.lanes.rejoin(self.spilled.lane);
        self.spilled.slots.insert(serial, slot);
        slot
    }

    /// The slot that a plain payload has or had, if it has one.
    pub(super) fn slot_of_plain(&mut self, serial: u64) -> Option<Slot> {
        if self.serials_in_ring().contains(&serial) {
            self.spill();
        }
        self.spilled.slots.get(&serial).copied()
    }
}

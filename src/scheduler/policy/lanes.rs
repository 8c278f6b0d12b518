//! The waiting payloads of a model, sorted into *lanes* of those that may share a batch.
//!
//! A lane with payloads is either ready, and listed by its head's rank for whoever may take it, or
//! filling, and listed by the time at which it will be ready.

use foldhash::HashMap;

use super::batching::{Prefix, Rules};
use super::entry::{ByRank, Entry, Rank};
use super::ledger::{Clock, Stamp};
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::Links;
use crate::common::sorted_list::{SortedList, sorted_by};
use crate::error::Result;
use crate::scheduler::options::UNLIMITED;
use crate::sync::Instant;

/// Who may take a lane: any instance, or the one that it is pinned to.
pub type Audience = u32;
pub const ANYONE: Audience = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneName {
    pub key: u64,
    pub audience: Audience,
    pub is_control: bool,
}

pub struct Lane {
    pub name: LaneName,
    pub queue: SortedList<Entry, ByRank>,
    rows: u64,
    /// Payloads in the queue, or in a batch from which they may come back.
    users: u32,
    phase: Phase,
    links: Links,
    /// Of the head, when the lane was listed.
    pub rank: Rank,
    /// While filling: all of the queue, and when it is due.
    prefix: Prefix,
    due: Instant,
    /// When it last stopped filling.
    pub filled: Stamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    /// Unlisted until `review_stale`.
    Stale,
    Filling,
    Ready,
}

sorted_by!(ByHead for Lane: links, Rank = |lane| lane.rank);
sorted_by!(ByDue for Lane: links, (Instant, Rank) = |lane| (lane.due, lane.rank));

#[derive(Default)]
struct Takers {
    ready: SortedList<Lane, ByHead>,
    /// Payloads in their lanes, ready or not.
    waiting: usize,
    /// Nothing more will arrive, so there is no point in a delay.
    is_flushing: bool,
}

#[repr(C)]
pub struct Lanes {
    pub clock: Clock,
    /// Whether the first ready lane of any audience, or its head, may have changed.
    pub front_changed: bool,
    /// When the first filling lane will be ready.
    pub next_due: Instant,
    pub rules: Rules,
    lanes: Arena<Lane>,
    by_name: HashMap<LaneName, Slot>,
    last_used: Option<(LaneName, Slot)>,
    sweep_at: usize,
    takers: Vec<Takers>,
    filling: SortedList<Lane, ByDue>,
    stale: Vec<Slot>,
}

impl Lanes {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            clock: Clock::default(),
            front_changed: false,
            next_due: Instant::NEVER,
            lanes: Arena::default(),
            by_name: HashMap::default(),
            last_used: None,
            sweep_at: 0,
            takers: vec![Takers::default()],
            filling: SortedList::default(),
            stale: Vec::new(),
        }
    }

    pub fn open_audience(&mut self, audience: Audience) {
        let count = self.takers.len().max(audience as usize + 1);
        self.takers.resize_with(count, Takers::default);
        self.takers[audience as usize].is_flushing = false;
    }

    pub fn get(&self, lane: Slot) -> &Lane {
        &self.lanes[lane]
    }

    pub fn ready(&self, audience: Audience) -> impl Iterator<Item = Slot> {
        self.takers[audience as usize].ready.iter(&self.lanes)
    }

    pub fn waiting(&self, audience: Audience) -> usize {
        self.takers[audience as usize].waiting
    }

    /// About how many batches of unpinned payloads are ready.
    pub fn batches_ready(&self) -> usize {
        let ready = &self.takers[ANYONE as usize].ready;
        let in_first = |lane| self.rules.batches_in(self.lanes[lane].queue.len());
        ready.first().map_or(0, |lane| in_first(lane) + ready.len() - 1)
    }

    /// The unused ones too, whose queues are empty.
    pub fn all(&self) -> std::ops::Range<Slot> {
        self.lanes.slots()
    }

    pub fn set_filled(&mut self, lane: Slot, filled: Stamp) {
        self.lanes[lane].filled = filled;
    }

    /// The first payload of each lane, and whether the lane is ready.
    pub fn heads(&self) -> impl Iterator<Item = (Slot, bool)> {
        let lanes = self.lanes.slots().map(|lane| &self.lanes[lane]);
        lanes.filter_map(|lane| Some((lane.queue.first()?, lane.phase == Phase::Ready)))
    }

    /// Empties every queue without following a link.
    pub fn forget_queues(&mut self) {
        for lane in self.lanes.slots() {
            let lane = &mut self.lanes[lane];
            (lane.queue, lane.rows, lane.phase) = (SortedList::default(), 0, Phase::Empty);
        }
        self.takers.fill_with(Takers::default);
        (self.filling, self.stale, self.next_due) =
            (SortedList::default(), Vec::new(), Instant::NEVER);
    }

    /// The lane of that name, with one more user.
    pub fn join(&mut self, name: LaneName) -> Result<Slot> {
        let lane = match self.last_used {
            Some((last, lane)) if last == name => lane,
            _ => self.find_or_make(name)?,
        };
        self.rejoin(lane);
        Ok(lane)
    }

    pub fn rejoin(&mut self, lane: Slot) {
        self.lanes[lane].users += 1;
    }

    pub fn leave(&mut self, lane: Slot, users: usize) {
        self.lanes[lane].users -= users as u32;
    }

    fn find_or_make(&mut self, name: LaneName) -> Result<Slot> {
        let lane = match self.by_name.get(&name) {
            Some(&lane) => lane,
            None => self.make(name)?,
        };
        self.last_used = Some((name, lane));
        Ok(lane)
    }

    fn make(&mut self, name: LaneName) -> Result<Slot> {
        // Unused lanes are kept for a while, because their keys usually come back.
        if self.by_name.len() >= self.sweep_at {
            self.last_used = None;
            self.by_name.retain(|_, &mut lane| {
                let is_used = self.lanes[lane].users > 0;
                if !is_used {
                    self.lanes.free(lane);
                }
                is_used
            });
            self.sweep_at = (2 * self.by_name.len() + 256).max(self.lanes.slots().len());
        }
        self.by_name.try_reserve(1)?;
        self.lanes.make_room()?;
        self.stale.try_reserve(self.lanes.len() + 1)?;
        let lane = self.lanes.insert(Lane {
            name,
            queue: SortedList::default(),
            rows: 0,
            users: 0,
            phase: Phase::Empty,
            links: Links::default(),
            rank: Rank::default(),
            prefix: Prefix::EMPTY,
            due: Instant::ZERO,
            filled: Stamp::default(),
        });
        self.by_name.insert(name, lane);
        Ok(lane)
    }

    pub fn insert(&mut self, entries: &mut Arena<Entry>, slot: Slot) {
        let id = entries[slot].lane;
        let lane = &mut self.lanes[id];
        let is_last = lane.queue.insert(entries, slot);
        let entry = &entries[slot];
        lane.rows += u64::from(entry.rows);
        self.takers[lane.name.audience as usize].waiting += 1;
        match lane.phase {
            Phase::Empty => self.list_with_head(entries, id, slot),
            Phase::Stale => {}
            Phase::Ready if is_last => {}
            Phase::Filling if is_last => {
                entry.extend(&mut lane.prefix, &self.rules, self.rules.options.max_cost);
                let due = lane.prefix.due(&self.rules);
                if due != lane.due {
                    self.unlist(id);
                    self.list(id, due);
                }
            }
            _ => self.review(entries, id),
        }
    }

    /// Follow one or more of these with `review_stale`.
    pub fn remove(&mut self, entries: &mut Arena<Entry>, slot: Slot) {
        let id = entries[slot].lane;
        let lane = &mut self.lanes[id];
        let was_head = lane.queue.first() == Some(slot);
        lane.queue.remove(entries, slot);
        lane.rows -= u64::from(entries[slot].rows);
        self.takers[lane.name.audience as usize].waiting -= 1;
        let stays_ready = lane.phase == Phase::Ready && self.rules.surely_ready(lane.rows);
        if (was_head || !stays_ready) && lane.phase != Phase::Stale {
            self.unlist(id);
            self.lanes[id].phase = Phase::Stale;
            self.stale.push(id);
        }
    }

    /// Once for each lane, since a review may read a whole batch.
    pub fn review_stale(&mut self, entries: &Arena<Entry>) {
        while let Some(lane) = self.stale.pop() {
            self.review(entries, lane);
        }
    }

    /// How many payloads the batch of a ready lane has, within what the pools can afford.
    pub fn batch_count(&self, entries: &Arena<Entry>, id: Slot, affordable: u64) -> usize {
        let (lane, options) = (&self.lanes[id], &self.rules.options);
        let (waiting, budget) = (lane.queue.len(), affordable.min(options.max_cost));
        if waiting == 1 || self.rules.runs_alone || lane.name.is_control {
            1
        } else if lane.rows == waiting as u64
            && budget == UNLIMITED
            && options.preferred_sizes.is_empty()
        {
            // Every line of the rules gives the same here, so there is no need to read the queue.
            waiting.min(options.max_size as usize)
        } else {
            self.prefix(entries, id, budget).batch_count(&self.rules, self.clock.now) as usize
        }
    }

    /// Removes the first `count` payloads of a lane, showing each to `visit` with its weight.
    pub fn take(
        &mut self,
        entries: &mut Arena<Entry>,
        id: Slot,
        count: usize,
        mut visit: impl FnMut(Slot, &mut Entry, u64),
    ) {
        let lane = &mut self.lanes[id];
        lane.queue.remove_first(entries, count, |slot, entry| {
            lane.rows -= u64::from(entry.rows);
            visit(slot, entry, entry.weight(&self.rules));
        });
        self.takers[lane.name.audience as usize].waiting -= count;
        if lane.queue.is_empty() { self.unlist(id) } else { self.review(entries, id) }
    }

    /// Lists a lane afresh after any change to it.
    fn review(&mut self, entries: &Arena<Entry>, id: Slot) {
        self.unlist(id);
        if let Some(head) = self.lanes[id].queue.first() {
            self.list_with_head(entries, id, head);
        }
    }

    fn list_with_head(&mut self, entries: &Arena<Entry>, id: Slot, head: Slot) {
        let (lane, mut due) = (&self.lanes[id], Instant::ZERO);
        if !self.rules.surely_ready(lane.rows) && !self.skips_delay(lane.name) {
            let prefix = self.prefix(entries, id, self.rules.options.max_cost);
            (self.lanes[id].prefix, due) = (prefix, prefix.due(&self.rules));
        }
        self.lanes[id].rank = entries[head].rank();
        self.list(id, due);
    }

    /// After a change to the rules.
    pub fn review_all(&mut self, entries: &Arena<Entry>) {
        self.lanes.slots().for_each(|lane| self.review(entries, lane));
    }

    pub fn flush(&mut self, entries: &Arena<Entry>, audience: Audience) {
        self.takers[audience as usize].is_flushing = true;
        if self.waiting(audience) > 0 {
            self.review_all(entries);
        }
    }

    /// Makes the lanes whose delay is over ready.
    pub fn ripen(&mut self) {
        while let Some(lane) =
            self.filling.first().filter(|&it| self.lanes[it].due <= self.clock.now)
        {
            self.unlist(lane);
            self.list(lane, Instant::ZERO);
        }
    }

    fn prefix(&self, entries: &Arena<Entry>, lane: Slot, budget: u64) -> Prefix {
        let mut prefix = Prefix::EMPTY;
        let mut queue = self.lanes[lane].queue.iter(entries);
        queue.all(|slot| entries[slot].extend(&mut prefix, &self.rules, budget));
        prefix
    }

    /// Whether one more payload would leave its lane ready.
    pub fn would_be_ready(&self, name: LaneName, entry: &Entry) -> bool {
        let lane = self.by_name.get(&name).map(|&lane| &self.lanes[lane]);
        let mut prefix = match lane {
            Some(lane) if lane.phase == Phase::Filling => lane.prefix,
            _ => Prefix::EMPTY,
        };
        entry.extend(&mut prefix, &self.rules, self.rules.options.max_cost);
        self.skips_delay(name) || prefix.due(&self.rules) <= self.clock.now
    }

    fn skips_delay(&self, name: LaneName) -> bool {
        name.is_control || self.takers[name.audience as usize].is_flushing
    }

    fn list(&mut self, id: Slot, due: Instant) {
        let lane = &mut self.lanes[id];
        if due <= self.clock.now {
            lane.phase = Phase::Ready;
            self.takers[lane.name.audience as usize].ready.insert(&mut self.lanes, id);
            self.front_changed = true;
        } else {
            (lane.phase, lane.due) = (Phase::Filling, due);
            self.filling.insert(&mut self.lanes, id);
            self.next_due = self.next_due.min(due);
        }
    }

    fn unlist(&mut self, id: Slot) {
        let lane = &mut self.lanes[id];
        match std::mem::replace(&mut lane.phase, Phase::Empty) {
            Phase::Empty | Phase::Stale => {}
            Phase::Filling => {
                lane.filled = self.clock.stamp();
                self.filling.remove(&mut self.lanes, id);
                self.next_due =
                    self.filling.first().map_or(Instant::NEVER, |it| self.lanes[it].due);
            }
            Phase::Ready => {
                self.takers[lane.name.audience as usize].ready.remove(&mut self.lanes, id);
                self.front_changed = true;
            }
        }
    }
}

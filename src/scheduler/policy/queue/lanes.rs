//! The waiting payloads of a model, sorted into *lanes* of those that may share a batch.
//!
//! Payloads share a lane if they have the same key and are pinned to the same instance, or to none.
//! A lane with payloads is either *ready* or *filling*. The ready lanes of each pin are listed by
//! the rank of their heads, and the filling lanes by the time at which they will be ready.

use foldhash::HashMap;

use super::batching::{Prefix, Rules};
use super::entry::{ByRank, Entry, Rank, Sorting};
use super::forecast::Forecast;
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::Links;
use crate::common::sorted_list::{SortedList, sorted_by};
use crate::error::Result;
use crate::scheduler::options::UNLIMITED;
use crate::scheduler::policy::counters::{Clock, Stamp};
use crate::sync::Instant;

pub type InstanceId = Slot;
pub type LaneId = Slot;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneName {
    pub key: u64,
    pub pin: Option<InstanceId>,
    pub is_control: bool,
}

pub struct Lane {
    pub name: LaneName,
    pub queue: SortedList<Entry, ByRank>,
    rows: u64,
    /// Payloads in the queue, or in a batch from which they may come back.
    users: u32,
    stage: Stage,
    links: Links,
    /// The rank that its head had when the lane was listed.
    pub rank: Rank,
    /// While it is filling, these are the sum of its whole queue, the earliest deadline in that,
    /// and the time when it will be ready.
    prefix: Prefix,
    deadline: Instant,
    due: Instant,
    /// When it last stopped filling.
    pub filled: Stamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Empty,
    /// It has changed, and is in no list until `review_stale`.
    Stale,
    Filling,
    Ready,
}

sorted_by!(ByHead for Lane: links, Rank = |lane| lane.rank);
sorted_by!(ByDue for Lane: links, (Instant, Rank) = |lane| (lane.due, lane.rank));

/// The lanes that have one pin.
#[derive(Default)]
struct Pinned {
    ready: SortedList<Lane, ByHead>,
    /// The payloads in these lanes, ready or not.
    waiting: usize,
    /// Nothing more will arrive, so there is no point in a delay.
    is_flushing: bool,
    is_in_news: bool,
}

pub struct Lanes {
    pub clock: Clock,
    /// Whether the first ready lane of any pin, or its head, may have changed.
    pub front_changed: bool,
    /// The instances for which a pinned lane has become ready, until `next_pin_with_news`.
    news: Vec<InstanceId>,
    /// When the first filling lane will be ready.
    pub next_due: Instant,
    pub rules: Rules,
    /// A model has this from its first deadline on.
    pub forecast: Option<Forecast>,
    lanes: Arena<Lane>,
    by_name: HashMap<LaneName, LaneId>,
    last_used: Option<(LaneName, LaneId)>,
    sweep_at: usize,
    by_pin: Vec<Pinned>,
    filling: SortedList<Lane, ByDue>,
    stale: Vec<LaneId>,
}

impl Lanes {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            forecast: None,
            clock: Clock::default(),
            front_changed: false,
            news: Vec::new(),
            next_due: Instant::NEVER,
            lanes: Arena::default(),
            by_name: HashMap::default(),
            last_used: None,
            sweep_at: 0,
            by_pin: vec![Pinned::default()],
            filling: SortedList::default(),
            stale: Vec::new(),
        }
    }

    /// Call this for each new instance.
    pub fn open_pin(&mut self, instance: InstanceId) {
        let count = self.by_pin.len().max(index_of(Some(instance)) + 1);
        self.by_pin.resize_with(count, Pinned::default);
        self.news.reserve(count);
        self.by_pin[index_of(Some(instance))].is_flushing = false;
    }

    /// Has the dispatcher look at the work of an instance, or at that for any instance.
    pub fn announce(&mut self, pin: Option<InstanceId>) {
        if !std::mem::replace(&mut self.by_pin[index_of(pin)].is_in_news, true) {
            self.news.extend(pin);
        }
        self.front_changed = true;
    }

    pub fn next_pin_with_news(&mut self) -> Option<InstanceId> {
        let instance = self.news.pop()?;
        self.by_pin[index_of(Some(instance))].is_in_news = false;
        Some(instance)
    }

    pub fn get(&self, lane: LaneId) -> &Lane {
        &self.lanes[lane]
    }

    pub fn ready(&self, pin: Option<InstanceId>) -> impl Iterator<Item = LaneId> {
        self.by_pin[index_of(pin)].ready.iter(&self.lanes)
    }

    pub fn waiting(&self, pin: Option<InstanceId>) -> usize {
        self.by_pin[index_of(pin)].waiting
    }

    /// About how many batches of unpinned payloads are ready.
    pub fn batches_ready(&self) -> usize {
        let ready = &self.by_pin[index_of(None)].ready;
        let in_first = |lane: &Lane| self.rules.batches_in(lane.queue.len(), lane.rows);
        ready.first().map_or(0, |lane| in_first(&self.lanes[lane]) + ready.len() - 1)
    }

    /// Every lane, including the unused ones, whose queues are empty.
    pub fn all(&self) -> std::ops::Range<LaneId> {
        self.lanes.slots()
    }

    /// The first payload of each lane, and whether the lane is ready.
    pub fn heads(&self) -> impl Iterator<Item = (Slot, bool)> {
        let lanes = self.lanes.slots().map(|lane| &self.lanes[lane]);
        lanes.filter_map(|lane| Some((lane.queue.first()?, lane.stage == Stage::Ready)))
    }

    /// Empties every queue without following a link.
    pub fn forget_queues(&mut self) {
        for lane in self.lanes.slots() {
            let lane = &mut self.lanes[lane];
            (lane.queue, lane.rows, lane.stage) = (SortedList::default(), 0, Stage::Empty);
        }
        self.by_pin.fill_with(Pinned::default);
        (self.filling, self.stale, self.next_due) =
            (SortedList::default(), Vec::new(), Instant::NEVER);
    }

    /// The lane of that name, with one more user.
    pub fn join(&mut self, name: LaneName) -> Result<LaneId> {
        let lane = match self.last_used {
            Some((last, lane)) if last == name => lane,
            _ => self.find_or_make(name)?,
        };
        self.lanes[lane].users += 1;
        Ok(lane)
    }

    pub fn leave(&mut self, lane: LaneId, users: usize) {
        self.lanes[lane].users -= users as u32;
    }

    fn find_or_make(&mut self, name: LaneName) -> Result<LaneId> {
        let lane = match self.by_name.get(&name) {
            Some(&lane) => lane,
            None => self.make(name)?,
        };
        self.last_used = Some((name, lane));
        Ok(lane)
    }

    fn make(&mut self, name: LaneName) -> Result<LaneId> {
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
            stage: Stage::Empty,
            links: Links::default(),
            rank: Rank::default(),
            prefix: Prefix::EMPTY,
            deadline: Instant::NEVER,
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
        self.by_pin[index_of(lane.name.pin)].waiting += 1;
        match lane.stage {
            Stage::Empty => self.list_with_head(entries, id, slot),
            Stage::Stale => {}
            Stage::Ready if is_last => {}
            Stage::Filling if is_last => {
                entry.extend(&mut lane.prefix, &self.rules, self.rules.options.max_cost);
                let mut due = lane.prefix.due(&self.rules);
                if let Some(forecast) = &self.forecast {
                    due = due.min(lane.note_deadline(
                        forecast.deadlines[slot].0,
                        forecast,
                        &self.rules,
                    ));
                }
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
        self.by_pin[index_of(lane.name.pin)].waiting -= 1;
        let stays_ready = lane.stage == Stage::Ready && self.rules.surely_ready(lane.rows);
        if was_head || !stays_ready {
            self.make_stale(id);
        }
    }

    /// Moves a payload within its lane. Follow one or more of these with `review_stale`.
    pub fn resort(&mut self, entries: &mut Arena<Entry>, slot: Slot, sorting: (Sorting, u64)) {
        let id = entries[slot].lane;
        self.lanes[id].queue.remove(entries, slot);
        (entries[slot].sorting, entries[slot].sort_key) = sorting;
        self.lanes[id].queue.insert(entries, slot);
        self.make_stale(id);
    }

    fn make_stale(&mut self, id: LaneId) {
        if self.lanes[id].stage != Stage::Stale {
            self.unlist(id);
            self.lanes[id].stage = Stage::Stale;
            self.stale.push(id);
        }
    }

    /// Reviews each changed lane once, since a review may read a whole batch.
    pub fn review_stale(&mut self, entries: &Arena<Entry>) {
        while let Some(lane) = self.stale.pop() {
            self.review(entries, lane);
        }
    }

    /// How many payloads the batch of a ready lane has, within what the pools can afford.
    pub fn batch_count(&self, entries: &Arena<Entry>, id: LaneId, affordable: u64) -> usize {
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

    /// Moves the first `count` payloads of a lane to `slots`.
    pub fn take(
        &mut self,
        entries: &mut Arena<Entry>,
        id: LaneId,
        count: usize,
        slots: &mut Vec<Slot>,
    ) {
        let lane = &mut self.lanes[id];
        lane.queue.remove_first(entries, count, |slot, entry| {
            lane.rows -= u64::from(entry.rows);
            slots.push(slot);
        });
        self.by_pin[index_of(lane.name.pin)].waiting -= count;
        self.review(entries, id);
    }

    /// Lists a lane afresh after any change to it.
    fn review(&mut self, entries: &Arena<Entry>, id: LaneId) {
        self.unlist(id);
        if let Some(head) = self.lanes[id].queue.first() {
            self.list_with_head(entries, id, head);
        }
    }

    fn list_with_head(&mut self, entries: &Arena<Entry>, id: LaneId, head: Slot) {
        let (lane, mut due) = (&self.lanes[id], Instant::ZERO);
        if !self.rules.surely_ready(lane.rows) && !self.skips_delay(lane.name) {
            let prefix = self.prefix(entries, id, self.rules.options.max_cost);
            let lane = &mut self.lanes[id];
            (lane.prefix, lane.deadline, due) = (prefix, Instant::NEVER, prefix.due(&self.rules));
            if let Some(forecast) = self.forecast.as_ref().filter(|_| due != Instant::ZERO) {
                let deadlines = lane.queue.iter(entries).map(|slot| forecast.deadlines[slot].0);
                let earliest = deadlines.min().unwrap_or(Instant::NEVER);
                due = due.min(lane.note_deadline(earliest, forecast, &self.rules));
            }
        }
        self.lanes[id].rank = entries[head].rank();
        self.list(id, due);
    }

    /// Call this after a change to the rules.
    pub fn review_all(&mut self, entries: &Arena<Entry>) {
        self.lanes.slots().for_each(|lane| self.review(entries, lane));
    }

    /// Ends the delay of the lanes with this pin, now and from now on.
    pub fn flush(&mut self, entries: &Arena<Entry>, pin: Option<InstanceId>) {
        self.by_pin[index_of(pin)].is_flushing = true;
        if self.waiting(pin) > 0 {
            self.review_all(entries);
        }
    }

    /// Makes the lanes whose delay is over ready.
    pub fn end_delays(&mut self) {
        while let Some(lane) =
            self.filling.first().filter(|&it| self.lanes[it].due <= self.clock.now)
        {
            self.unlist(lane);
            self.list(lane, Instant::ZERO);
        }
    }

    fn prefix(&self, entries: &Arena<Entry>, lane: LaneId, budget: u64) -> Prefix {
        let mut prefix = Prefix::EMPTY;
        let mut queue = self.lanes[lane].queue.iter(entries);
        queue.all(|slot| entries[slot].extend(&mut prefix, &self.rules, budget));
        prefix
    }

    /// Whether one more payload would leave its lane ready.
    pub fn would_be_ready(&self, name: LaneName, entry: &Entry) -> bool {
        let lane = self.by_name.get(&name).map(|&lane| &self.lanes[lane]);
        let mut prefix = match lane {
            Some(lane) if lane.stage == Stage::Filling => lane.prefix,
            _ => Prefix::EMPTY,
        };
        entry.extend(&mut prefix, &self.rules, self.rules.options.max_cost);
        self.skips_delay(name) || prefix.due(&self.rules) <= self.clock.now
    }

    fn skips_delay(&self, name: LaneName) -> bool {
        name.is_control || self.by_pin[index_of(name.pin)].is_flushing
    }

    fn list(&mut self, id: LaneId, due: Instant) {
        let lane = &mut self.lanes[id];
        if due <= self.clock.now {
            lane.stage = Stage::Ready;
            let pin = lane.name.pin;
            self.by_pin[index_of(pin)].ready.insert(&mut self.lanes, id);
            self.announce(pin);
        } else {
            (lane.stage, lane.due) = (Stage::Filling, due);
            self.filling.insert(&mut self.lanes, id);
            self.next_due = self.next_due.min(due);
        }
    }

    fn unlist(&mut self, id: LaneId) {
        let lane = &mut self.lanes[id];
        match std::mem::replace(&mut lane.stage, Stage::Empty) {
            Stage::Empty | Stage::Stale => {}
            Stage::Filling => {
                lane.filled = self.clock.stamp();
                self.filling.remove(&mut self.lanes, id);
                self.next_due =
                    self.filling.first().map_or(Instant::NEVER, |it| self.lanes[it].due);
            }
            Stage::Ready => {
                self.by_pin[index_of(lane.name.pin)].ready.remove(&mut self.lanes, id);
                self.front_changed = true;
            }
        }
    }
}

impl Lane {
    /// Takes a deadline of a filling lane into account, and returns when the filling must stop.
    fn note_deadline(&mut self, deadline: Instant, forecast: &Forecast, rules: &Rules) -> Instant {
        self.deadline = self.deadline.min(deadline);
        forecast.stop_filling_at(self.prefix.oldest, self.deadline, self.prefix.totals.cost(rules))
    }
}

fn index_of(pin: Option<InstanceId>) -> usize {
    pin.map_or(0, |instance| instance as usize + 1)
}

//! Fair shares, by start-time fair queueing.
//!
//! Each rival has a [`Score`] that rises with the service it gets, and the lowest score goes next.
//! A *virtual clock* follows the scores of those who are served. A rival who is new, or has been
//! idle, first catches up with that clock. So rivals who stay busy get service in proportion to
//! their shares, and nobody can save up credit by staying away.

use std::ops::{Index, IndexMut};

use super::arena::{Arena, Slot};
use super::linked_list::Links;
use super::sorted_list::{SortedList, sorted_by};
use crate::error::Result;

/// How much a score rises for each unit of service. Rivals must all use one of the two constructors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride(u64);

impl Stride {
    /// Priority 2 gets half the service of priority 1. A priority of 0 counts as 1.
    pub fn of_priority(priority: u32) -> Self {
        Self(priority.max(1).into())
    }

    /// Weight 2 gets twice the service of weight 1. A weight of 0 counts as 1.
    pub fn of_weight(weight: u32) -> Self {
        Self((1 << 40) / u64::from(weight.max(1)))
    }

    /// The stride of a virtual clock that `rivals` move on together.
    pub fn shared_by(self, rivals: u32) -> Self {
        Self(self.0 / u64::from(rivals.max(1)))
    }
}

/// The service that a rival has had, scaled by its stride. A virtual clock is a score too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score(u128);

impl Score {
    pub fn charge(&mut self, service: u64, stride: Stride) {
        self.0 = self.0.saturating_add(u128::from(service) * u128::from(stride.0));
    }

    /// The score that `service` would raise to this one, or the lowest score.
    pub fn less(self, service: u64, stride: Stride) -> Self {
        Self(self.0.saturating_sub(u128::from(service) * u128::from(stride.0)))
    }

    /// Raises this score to `other`, if it is behind.
    pub fn catch_up(&mut self, other: Self) {
        *self = other.max(*self);
    }

    /// A number that sorts as the score does, for where a whole score is too large. It
    /// keeps 53 bits of the score, so close scores can have the same key.
    pub fn to_key(self) -> u64 {
        (self.0 as f64).to_bits()
    }

    pub fn from_key(key: u64) -> Self {
        Self(f64::from_bits(key) as u128)
    }
}

pub type RivalId = Slot;

/// Rivals for one thing, of whom the *active* ones are kept in the order of their turns. Of two with
/// the same score, the one who has had it for longer goes first.
pub struct FairQueue<T> {
    rivals: Arena<Rival<T>>,
    active: SortedList<Rival<T>, ByTurn>,
    clock: Score,
    last_serial: u64,
}

pub struct Rival<T> {
    /// `None` once the rival has been removed.
    value: Option<T>,
    score: Score,
    serial: u64,
    is_active: bool,
    links: Links,
}

sorted_by!(ByTurn for Rival<T>: links, (Score, u64) = |rival| (rival.score, rival.serial));

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        let (rivals, active, clock, last_serial) = Default::default();
        Self { rivals, active, clock, last_serial }
    }
}

impl<T> FairQueue<T> {
    /// Adds a rival who is not active. Nothing else here needs memory.
    pub fn insert(&mut self, value: T) -> Result<RivalId> {
        self.rivals.make_room()?;
        let (score, links) = (self.clock, Links::default());
        Ok(self.rivals.insert(Rival {
            value: Some(value),
            score,
            serial: 0,
            is_active: false,
            links,
        }))
    }

    pub fn remove(&mut self, id: RivalId) -> T {
        self.deactivate(id);
        let value = self.rivals[id].value.take().expect("a rival is removed once");
        self.rivals.free(id);
        value
    }

    /// Makes a rival wait for a turn, with no credit for the time that it was not active.
    pub fn activate(&mut self, id: RivalId) {
        let rival = &mut self.rivals[id];
        if !rival.is_active {
            self.last_serial += 1;
            (rival.is_active, rival.serial) = (true, self.last_serial);
            rival.score.catch_up(self.clock);
            self.active.insert(&mut self.rivals, id);
        }
    }

    pub fn deactivate(&mut self, id: RivalId) {
        if std::mem::take(&mut self.rivals[id].is_active) {
            self.active.remove(&mut self.rivals, id);
        }
    }

    /// Gives the next turn: deactivates the first of the active rivals, and returns it.
    pub fn pop(&mut self) -> Option<RivalId> {
        let id = self.active.first()?;
        self.clock.catch_up(self.rivals[id].score);
        self.deactivate(id);
        Some(id)
    }

    /// Counts service that a rival has had. One who is active stays so, and moves back in the order.
    pub fn charge(&mut self, id: RivalId, service: u64, stride: Stride) {
        let (was_active, own) = (self.rivals[id].is_active, self.rivals[id].score);
        // The clock never passes a rival who still waits, even if another was served out of turn.
        self.clock.catch_up(self.active.first().map_or(own, |it| self.rivals[it].score.min(own)));
        self.deactivate(id);
        self.rivals[id].score.charge(service, stride);
        if was_active {
            self.activate(id);
        }
    }

    pub fn is_active(&self, id: RivalId) -> bool {
        self.rivals[id].is_active
    }

    pub fn score(&self, id: RivalId) -> Score {
        self.rivals[id].score
    }

    pub fn first(&self) -> Option<RivalId> {
        self.active.first()
    }

    /// The active rivals, in the order of their turns.
    pub fn active(&self) -> impl Iterator<Item = RivalId> {
        self.active.iter(&self.rivals)
    }

    pub fn active_count(&self) -> usize {
        self.active.len()
    }

    /// `None` for an id that is not in use.
    pub fn get(&self, id: RivalId) -> Option<&T> {
        self.rivals.get(id)?.value.as_ref()
    }

    /// A range that has every id in use, for a loop that changes the queue as it goes.
    pub fn ids(&self) -> std::ops::Range<RivalId> {
        self.rivals.slots()
    }

    /// Every rival, active or not.
    pub fn iter(&self) -> impl Iterator<Item = (RivalId, &T)> {
        self.ids().filter_map(|id| Some((id, self.get(id)?)))
    }

    pub fn len(&self) -> usize {
        self.rivals.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rivals.is_empty()
    }
}

impl<T> Index<RivalId> for FairQueue<T> {
    type Output = T;

    fn index(&self, id: RivalId) -> &T {
        self.rivals[id].value.as_ref().expect("the rival has not been removed")
    }
}

impl<T> IndexMut<RivalId> for FairQueue<T> {
    fn index_mut(&mut self, id: RivalId) -> &mut T {
        self.rivals[id].value.as_mut().expect("the rival has not been removed")
    }
}

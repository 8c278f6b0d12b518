//! The waiters of a line, kept so that no question about them takes a look at each.

use super::account::Account;
use super::gate::Gate;
use super::index::{Index, Test};
use super::summary::Summary;
use super::{Need, Request};
use crate::error::{Result, Status};
use crate::sync::{Arc, Instant};

const MAX_WAITERS: usize = 16_384;
/// All of an owner's waiters change their place when it comes to hold memory.
const MAX_WAITERS_OF_AN_OWNER: u32 = 1024;

/// A place in the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket {
    /// No two waiters have the same at once. It is below the most that have waited at once.
    pub slot: usize,
    pub arrival: u64,
    urgency: i32,
    pub came_as_holder: bool,
}

impl Ticket {
    /// Less is further ahead.
    fn rank(self) -> u128 {
        let lateness = i32::MAX.abs_diff(self.urgency);
        u128::from(!self.came_as_holder) << 96 | u128::from(lateness) << 64 | self.age_rank()
    }

    fn rank_within(self, owner: &Account) -> u128 {
        u128::from(owner.id) << 64 | self.age_rank()
    }

    fn age_rank(self) -> u128 {
        self.arrival.into()
    }
}

/// `W` is whatever wakes it.
pub(super) struct Waiter<W> {
    pub ticket: Ticket,
    pub need: Need,
    pub owner: Option<Arc<Account>>,
    pub waker: W,
    pub joined: Instant,
    pub stamp_at_join: u64,
    pub standing: Standing,
    /// Only the head's counts. It outlasts a more urgent request, or those would keep resetting it.
    pub gate: Option<Gate>,
}

/// How a waiter has fared.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// Busy reclaiming or making its last attempt, and so neither blocked nor to be woken.
    pub is_away: bool,
    /// The gate kept it from its first attempt.
    pub is_untried: bool,
    pub has_lost_a_turn: bool,
    pub refused: Option<Refused>,
    /// Searches skip it, since its refusal was found to stand.
    pub is_parked: bool,
}

/// When the backend said no. That stands for the rest of the round, and until memory comes back.
#[derive(Clone, Copy)]
pub(super) struct Refused {
    pub round: Option<u64>,
    pub stamp: u64,
}

pub(super) struct Waiters<W> {
    slots: Vec<Option<Waiter<W>>>,
    vacant: Vec<usize>,
    everybody: Index,
    /// Those whose owner holds memory now, in the same order.
    holders: Index,
    by_owner: Index,
    head: Option<usize>,
    arrivals: u64,
    bytes: u128,
    /// An untried waiter then has hope without room.
    can_reclaim: bool,
}

impl<W> Waiters<W> {
    pub fn new(can_reclaim: bool) -> Self {
        let (slots, vacant, everybody, holders, by_owner) = Default::default();
        let (head, arrivals, bytes) = Default::default();
        Self { slots, vacant, everybody, holders, by_owner, head, arrivals, bytes, can_reclaim }
    }

    /// Makes room for `count` waiters in all.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        let slots = count.max(self.slots.len());
        self.slots.try_reserve(slots - self.slots.len())?;
        self.vacant.try_reserve(slots - self.vacant.len())?;
        let indexes = [&mut self.everybody, &mut self.holders, &mut self.by_owner];
        indexes.into_iter().try_for_each(|index| index.reserve(slots))
    }

    pub fn count(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.try_into().unwrap_or(u64::MAX)
    }

    /// The ticket for the next `insert`, which then cannot fail.
    pub fn next_ticket(&mut self, request: Request) -> Result<Ticket> {
        if self.count() == MAX_WAITERS {
            return Err(Status::Full.because(c"16384 requests wait for memory, which is the limit"));
        }
        if request.owner.is_some_and(|owner| owner.waiters() == MAX_WAITERS_OF_AN_OWNER) {
            return Err(
                Status::Full.because(c"1024 requests of the owner wait, which is the limit")
            );
        }
        self.reserve(self.count() + 1)?;
        self.arrivals += 1;
        Ok(Ticket {
            slot: self.vacant.last().copied().unwrap_or(self.slots.len()),
            arrival: self.arrivals,
            urgency: request.urgency,
            came_as_holder: request.is_from_holder(),
        })
    }

    pub fn insert(&mut self, waiter: Waiter<W>) {
        let ticket = waiter.ticket;
        self.bytes += waiter.need.size as u128;
        if let Some(owner) = &waiter.owner {
            self.by_owner.put(ticket.rank_within(owner), ticket.slot, Summary::NOBODY);
        }
        if self.head().is_none_or(|head| ticket.rank() < head.ticket.rank()) {
            self.head = Some(ticket.slot);
        }
        if self.vacant.pop().is_none() {
            self.slots.push(None);
        }
        self.slots[ticket.slot] = Some(waiter);
        self.file(ticket);
    }

    pub fn remove(&mut self, ticket: Ticket) -> Waiter<W> {
        let waiter = self.slots[ticket.slot].take().expect("a ticket has a waiter");
        self.vacant.push(ticket.slot);
        self.bytes -= waiter.need.size as u128;
        self.everybody.remove(ticket.rank());
        if let Some(owner) = &waiter.owner {
            self.holders.remove(ticket.rank());
            self.by_owner.remove(ticket.rank_within(owner));
        }
        self.head = self.everybody.first(0, &|_| true);
        waiter
    }

    pub fn set_standing(&mut self, ticket: Ticket, standing: Standing) {
        self.at_mut(ticket.slot).standing = standing;
        self.file(ticket);
    }

    /// The owner was cancelled, or has begun or ceased to hold memory.
    pub fn refile(&mut self, owner: &Account) {
        let mut last = None;
        while let Some(waiter) = self.next_of(owner, last) {
            let ticket = *last.insert(waiter.ticket);
            self.file(ticket);
        }
    }

    fn file(&mut self, ticket: Ticket) {
        let waiter = self.get(ticket);
        let summary = waiter.summary(self.can_reclaim);
        match waiter.owner.as_ref().map(|owner| owner.is_stuck_holder()) {
            Some(true) => self.holders.put(ticket.rank(), ticket.slot, summary),
            Some(false) => self.holders.remove(ticket.rank()),
            None => {}
        }
        self.everybody.put(ticket.rank(), ticket.slot, summary);
    }

    pub fn get(&self, ticket: Ticket) -> &Waiter<W> {
        self.at(ticket.slot)
    }

    pub fn head(&self) -> Option<&Waiter<W>> {
        self.head.map(|slot| self.at(slot))
    }

    /// For its gate. Its standing changes only through `set_standing`.
    pub fn head_mut(&mut self) -> Option<&mut Waiter<W>> {
        self.head.map(|slot| self.at_mut(slot))
    }

    /// The first that passes `test` and stands behind `after`, if that is given.
    pub fn next(&self, after: Option<Ticket>, test: Test) -> Option<&Waiter<W>> {
        let from = after.map_or(0, |ticket| ticket.rank() + 1);
        self.everybody.first(from, test).map(|slot| self.at(slot))
    }

    pub fn last(&self, test: Test) -> Option<&Waiter<W>> {
        self.everybody.last(test).map(|slot| self.at(slot))
    }

    pub fn first_holder(&self, test: Test) -> Option<&Waiter<W>> {
        self.holders.first(0, test).map(|slot| self.at(slot))
    }

    pub fn summary_of_holders(&self) -> Summary {
        self.holders.summary()
    }

    /// The owner's first waiter that came later than `after`, if that is given.
    pub fn next_of(&self, owner: &Account, after: Option<Ticket>) -> Option<&Waiter<W>> {
        let from = after.map_or(u128::from(owner.id) << 64, |it| it.rank_within(owner) + 1);
        let waiter = self.at(self.by_owner.first(from, &|_| true)?);
        waiter.owner.as_ref().is_some_and(|its| its.id == owner.id).then_some(waiter)
    }

    /// In the order of the line.
    pub fn iter(&self) -> impl Iterator<Item = &Waiter<W>> {
        std::iter::successors(self.head(), |waiter| self.next(Some(waiter.ticket), &|_| true))
    }

    /// Relies on no index, so it is safe after a panic.
    pub fn iter_unordered(&self) -> impl Iterator<Item = &Waiter<W>> {
        self.slots.iter().flatten()
    }

    fn at(&self, slot: usize) -> &Waiter<W> {
        self.slots[slot].as_ref().expect("a ticket has a waiter")
    }

    fn at_mut(&mut self, slot: usize) -> &mut Waiter<W> {
        self.slots[slot].as_mut().expect("a ticket has a waiter")
    }
}

impl<W> Waiter<W> {
    pub fn can_run(&self) -> bool {
        self.standing.is_away || self.owner.as_ref().is_some_and(|owner| owner.is_cancelled())
    }

    fn summary(&self, can_reclaim: bool) -> Summary {
        let Standing { is_away, is_untried, is_parked, .. } = self.standing;
        let mut summary = Summary {
            largest: self.need.bytes(),
            any_is_present: !is_away,
            any_is_parked: is_parked,
            any_can_run: self.can_run(),
            ..Summary::NOBODY
        };
        if let Some(owner) = &self.owner {
            (summary.oldest_owner, summary.youngest_owner) = (owner.id, owner.id);
        }
        if is_away || is_parked {
            return summary;
        }
        summary.earliest = self.joined;
        if is_untried && can_reclaim {
            summary.least_other = 0;
        } else if is_untried || !self.need.is_block() {
            summary.least_other = self.need.bytes();
        } else {
            (summary.least_block, summary.least_alignment) =
                (self.need.bytes(), self.need.alignment);
        }
        summary
    }
}

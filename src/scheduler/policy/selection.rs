//! Which of a selector's members its worker tries next.
//!
//! A member that may be able to start is *announced*, and the announced members take turns by their
//! fair-share scores. So a dequeue does not visit every member. An announcement may be stale, and
//! then the attempt simply finds nothing.
//!
//! A member needs a worker and its pools at the same moment, and on a busy server those are seldom
//! free together. Pools do not wait for a worker that runs another member's batch. So once a member
//! has missed its turn at a pool, a worker waits for that pool instead. That is a [`Reservation`].

use super::arbiter::{PoolId, Reservation};
use crate::common::fair_share::{FairQueue, RivalId, Stride};
use crate::error::Result;
use crate::sync::Instant;

/// `M` is what the shell knows a member by.
pub struct Selection<M> {
    members: FairQueue<Member<M>>,
    /// How many workers are inside a dequeue.
    workers: u32,
    /// When a worker last left with a batch or released one. See `Worker::away_since`.
    left_at: Instant,
    /// An event loop comes whenever it is told, so it counts as present until then.
    is_event_loop: bool,
    reservation: Option<Reservation>,
}

struct Member<M> {
    value: M,
    stride: Stride,
    pools: Vec<PoolId>,
}

impl<M> Selection<M> {
    pub fn new(is_event_loop: bool) -> Self {
        let left_at = if is_event_loop { Instant::NEVER } else { Instant::ZERO };
        Self {
            members: FairQueue::default(),
            workers: 0,
            left_at,
            is_event_loop,
            reservation: None,
        }
    }

    pub fn add(&mut self, value: M, stride: Stride) -> Result<RivalId> {
        self.members.insert(Member { value, stride, pools: Vec::new() })
    }

    pub fn set_pools(&mut self, id: RivalId, pools: Vec<PoolId>) {
        self.members[id].pools = pools;
    }

    pub fn remove(&mut self, id: RivalId) {
        self.members.remove(id);
    }

    pub fn member(&mut self, id: RivalId) -> &mut M {
        &mut self.members[id].value
    }

    /// The first member whose id is `from` or above.
    pub fn member_from(&self, from: RivalId) -> Option<(RivalId, &M)> {
        (from..self.members.ids().end).find_map(|id| Some((id, &self.members.get(id)?.value)))
    }

    pub fn announce(&mut self, id: RivalId) {
        self.members.activate(id);
    }

    pub fn has_announcements(&self) -> bool {
        self.members.first().is_some()
    }

    /// True if the event loop must now be told to dequeue. It is told once, until it finds nothing.
    pub fn call_event_loop(&mut self, is_closed: bool, now: impl FnOnce() -> Instant) -> bool {
        let is_due = self.left_at == Instant::NEVER && (is_closed || self.peek(true).is_some());
        if is_due {
            self.left_at = now();
        }
        is_due
    }

    pub fn note_release(&mut self, id: RivalId, service: u64, now: Instant) {
        self.members.charge(id, service, self.members[id].stride);
        if self.left_at != Instant::ZERO {
            self.left_at = self.left_at.max(now);
        }
    }

    /// A worker begins a dequeue. It must end it with `leave_with_batch` or `leave_empty_handed`.
    pub fn enter(&mut self) {
        self.workers += 1;
    }

    /// The member to try. A worker that has run out of time does not keep to a reservation, and
    /// nor does one that leaves another worker behind.
    pub fn next(&mut self, may_wait: bool) -> Option<RivalId> {
        let id = self.peek(self.workers == 1 && (may_wait || self.is_event_loop))?;
        if self.members.first() == Some(id) {
            return self.members.pop();
        }
        self.members.deactivate(id);
        Some(id)
    }

    fn peek(&self, keeps_reservation: bool) -> Option<RivalId> {
        let pool = self.reservation.filter(|_| keeps_reservation).map(|it| it.pool);
        self.members.active().find(|&id| pool.is_none_or(|it| self.members[id].pools.contains(&it)))
    }

    /// `now` is asked only if there is a reservation.
    pub fn end_reservation_if_due(&mut self, now: impl FnOnce() -> Instant) {
        self.reservation.take_if(|reservation| reservation.until <= now());
    }

    pub fn reserve(&mut self, reservation: Reservation) {
        self.reservation.get_or_insert(reservation);
    }

    /// When a worker for whom `next` had nothing must ask again, even with no announcement.
    pub fn next_deadline(&self) -> Instant {
        self.reservation.map_or(Instant::NEVER, |reservation| reservation.until)
    }

    pub fn leave_with_batch(&mut self, id: RivalId, now: Instant) {
        self.reservation.take_if(|it| self.members[id].pools.contains(&it.pool));
        self.workers -= 1;
        self.left_at = self.left_at.max(now);
    }

    /// An event loop is called again only after a dequeue has `timed_out`.
    pub fn leave_empty_handed(&mut self, timed_out: bool) {
        self.workers -= 1;
        match self.is_event_loop {
            true if timed_out => self.left_at = Instant::NEVER,
            true => {}
            false => self.left_at = Instant::ZERO,
        }
        self.reservation.take_if(|_| self.workers == 0 && !self.is_event_loop);
    }

    /// See `Worker::away_since`. Pools wait for an event loop for as long as it waits for them.
    pub fn away_since(&self) -> Instant {
        match self.reservation {
            _ if self.workers > 0 => Instant::NEVER,
            Some(reservation) if self.is_event_loop => self.left_at.max(reservation.until),
            _ => self.left_at,
        }
    }
}

//! Those who wait for room, and those who wait for an item. This has no lock and reads no clock.

use crate::common::waits::{Ended, WaitId, Waiter, Waits};
use crate::error::{Result, Status};
use crate::observe::Durations;
use crate::sync::Instant;

#[derive(Clone, Copy)]
pub enum Operation {
    Push(usize),
    Pop,
}

/// These index whatever each side of the queue has one of.
pub const PUSHERS: usize = 0;
pub const POPPERS: usize = 1;

impl Operation {
    pub(super) fn side(self) -> usize {
        if let Self::Push(_) = self { PUSHERS } else { POPPERS }
    }
}

/// What a caller is told whose time is up, by side.
pub const TOO_LATE: [Status; 2] = [Status::Full, Status::Timeout];

/// The item that was pushed or popped.
pub type Outcome = Result<usize>;

/// Names a wait of either side: twice its id, plus the side.
pub type Ticket = u64;

#[derive(Default)]
pub struct Waiters {
    pub sides: [Side; 2],
    /// How many waiting pushes found no room in time.
    pub refused: u64,
}

#[derive(Default)]
pub struct Side {
    /// Each wait has the time at which it began.
    pub waits: Waits<(Operation, Instant), Outcome>,
    /// How long the ended waits lasted, apart from those that ended at once.
    pub times: Durations,
}

impl Waiters {
    pub fn make_room(&mut self, operation: Operation) -> Result<()> {
        self.sides[operation.side()].waits.make_room()
    }

    pub fn add(&mut self, operation: Operation, waiter: Waiter<Outcome>, now: Instant) -> Ticket {
        let side = operation.side();
        2 * self.sides[side].waits.add((operation, now), waiter) + side as u64
    }

    /// Lets the oldest waiters `attempt` their operations, until those of both sides must wait on.
    /// Then it ends the callback waits that were not to wait at all, whose deadline is `ZERO`.
    pub fn serve(&mut self, now: Instant, attempt: impl Fn(Operation) -> Option<Outcome>) {
        while self.sides.iter_mut().any(|side| side.serve_first(now, &attempt)) {}
        self.expire(Instant::ZERO, now);
    }

    /// Ends the callback waits whose deadline is `latest` or earlier.
    pub fn expire(&mut self, latest: Instant, now: Instant) {
        for side in [PUSHERS, POPPERS] {
            while let Some(id) = self.sides[side].waits.first_overdue(latest) {
                self.time_out(2 * id + side as u64, now);
            }
        }
    }

    /// Does nothing if the wait has ended already.
    pub fn time_out(&mut self, ticket: Ticket, now: Instant) {
        let (side, id) = split(ticket);
        let has_ended = self.sides[side].end(id, Err(TOO_LATE[side].into()), now);
        self.refused += u64::from(has_ended && side == PUSHERS);
    }

    pub fn cancel(&mut self, ticket: Ticket, now: Instant) -> Result<()> {
        let (side, id) = split(ticket);
        if !self.sides[side].waits.is_callback(id) {
            return Err(Status::NotFound.because(c"that wait has ended, or never began"));
        }
        self.sides[side].end(id, Err(Status::Cancelled.into()), now);
        Ok(())
    }

    pub fn collect(&mut self, ticket: Ticket) -> Option<Outcome> {
        let (side, id) = split(ticket);
        self.sides[side].waits.collect(id)
    }

    pub fn next_deadline(&self) -> Instant {
        self.sides[PUSHERS].waits.next_deadline().min(self.sides[POPPERS].waits.next_deadline())
    }

    pub fn take_ended(&mut self) -> [Option<Ended>; 2] {
        self.sides.each_mut().map(|side| side.waits.take_ended())
    }
}

impl Side {
    fn serve_first(
        &mut self,
        now: Instant,
        attempt: impl Fn(Operation) -> Option<Outcome>,
    ) -> bool {
        let Some((id, &(operation, _))) = self.waits.iter().next() else { return false };
        attempt(operation).is_some_and(|outcome| self.end(id, outcome, now))
    }

    /// Returns false if the wait had ended already.
    fn end(&mut self, id: WaitId, outcome: Outcome, now: Instant) -> bool {
        let Some((_, since)) = self.waits.end(id, outcome) else { return false };
        if now > since {
            self.times.record(now.since(since));
        }
        true
    }
}

fn split(ticket: Ticket) -> (usize, WaitId) {
    ((ticket % 2) as usize, ticket / 2)
}

//! Who waits for memory, and who tries next. Events and facts go in and at most one wake-up comes
//! out; there is no lock, clock or callback here.
//!
//! Waiters stand in order: holders of memory, then priority, then age. One at a time has the
//! *turn*, and calls `advance` again when its attempt is over, so a free wakes no herd. The turn
//! goes to the head, or to any holder. Those further back are looked at in a *review*, at most once
//! a tick, and may pass if the gate is open or they have been held for `max_hold`.
//!
//! Turns come in *rounds*. A waiter that was refused does not try again in the same round, and a
//! new round begins when this one has nobody left and memory has come back. So a head that fails
//! under steady frees cannot keep the turn to itself.
//!
//! Ticks need no timer thread: one sleeping waiter, the *timekeeper*, wakes up for them.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::account::Account;
use super::failure::Miss;
use super::gate::Gate;
use super::{Need, Request, deadlock};
use crate::error::{Result, Status};
use crate::sync::{Arc, Instant, Timeout};

pub(super) const MAX_WAITERS: usize = 16_384;
pub(super) const TICK: Timeout = Timeout(1_000_000);

/// The world outside the line, at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub now: Instant,
    pub stamp: u64,
    pub in_use: u64,
    pub limit: u64,
}

impl Facts {
    fn room(&self) -> u64 {
        self.limit.saturating_sub(self.in_use)
    }
}

/// A place in the line. Less is further ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    holds_nothing: bool,
    priority: Reverse<i32>,
    arrival: u64,
}

/// What a waiter is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cue {
    Try,
    RollBack,
    Split,
    SleepUntil(Instant),
}

/// `W` is whatever wakes it.
pub(super) struct Waiter<W> {
    pub ticket: Ticket,
    pub need: Need,
    pub owner: Option<Arc<Account>>,
    pub waker: W,
    /// Busy reclaiming or making its last attempt, and so neither blocked nor to be woken.
    pub is_away: bool,
    joined: Instant,
    stamp_at_join: u64,
    /// The gate kept it from its first attempt.
    is_untried: bool,
    has_lost_a_turn: bool,
    refused: Option<Refused>,
    /// Only the head's counts. It outlasts a more urgent request, or those would keep resetting it.
    gate: Option<Gate>,
}

/// When the backend said no. That stands for the rest of the round, and until memory comes back.
#[derive(Clone, Copy)]
struct Refused {
    round: Option<u64>,
    stamp: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub max_hold: Timeout,
    /// `FOREVER` for none.
    pub poll_interval: Timeout,
    pub can_reclaim: bool,
}

pub(super) struct Line<W> {
    rules: Rules,
    /// Sorted by ticket.
    waiters: VecDeque<Waiter<W>>,
    arrivals: u64,
    waiting_bytes: u128,
    waiters_with_owner: usize,
    /// Held by owners that wait or are idle. Never more than is true.
    stuck_bytes: u64,
    turn: Option<(Ticket, Cue)>,
    round: u64,
    stamp_of_round: u64,
    /// The least that the backend has refused in a turn. Nobody who needs as much is woken.
    least_refused: Option<(Need, Refused)>,
    /// The round and the room at the last review, if it left nobody held and nothing has changed.
    reviewed: Option<(u64, u64)>,
    review_at: Instant,
    poll_at: Instant,
    timekeeper: Option<(Ticket, Instant)>,
}

impl<W> Line<W> {
    pub fn new(rules: Rules, capacity: usize) -> Self {
        Self {
            rules,
            waiters: VecDeque::with_capacity(capacity),
            arrivals: 0,
            waiting_bytes: 0,
            waiters_with_owner: 0,
            stuck_bytes: 0,
            turn: None,
            round: 0,
            stamp_of_round: 0,
            least_refused: None,
            reviewed: None,
            review_at: Instant::NEVER,
            poll_at: Instant::NEVER,
            timekeeper: None,
        }
    }

    pub fn waiters(&self) -> &VecDeque<Waiter<W>> {
        &self.waiters
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.waiting_bytes.try_into().unwrap_or(u64::MAX)
    }

    pub fn is_shut(&self) -> bool {
        self.waiters.front().and_then(|head| head.gate.as_ref()).is_some_and(Gate::is_shut)
    }

    /// `miss` is that of the request's latest attempt, if it has made one.
    pub fn join(
        &mut self,
        request: Request,
        miss: Option<Miss>,
        waker: W,
        facts: &Facts,
    ) -> Result<Ticket> {
        if self.waiters.len() == MAX_WAITERS {
            return Err(Status::Full.because(c"16384 requests wait for memory, which is the limit"));
        }
        self.waiters.try_reserve(1)?;
        if self.waiters.is_empty() {
            self.review_at = Instant::NEVER;
            self.poll_at = facts.now.after(self.rules.poll_interval);
        }
        self.arrivals += 1;
        let ticket = Ticket {
            holds_nothing: !request.is_from_holder(),
            priority: Reverse(request.priority),
            arrival: self.arrivals,
        };
        let waiter = Waiter {
            ticket,
            need: request.need,
            owner: request.owner.cloned(),
            waker,
            is_away: false,
            joined: facts.now,
            stamp_at_join: facts.stamp,
            is_untried: miss.is_none(),
            has_lost_a_turn: false,
            refused: miss.and_then(|miss| self.refusal(miss, None, facts.now)),
            gate: None,
        };
        self.waiters.insert(self.position(ticket), waiter);
        self.waiting_bytes += request.need.size as u128;
        self.reviewed = None;
        if let Some(owner) = request.owner {
            self.waiters_with_owner += 1;
            owner.begin_wait();
            self.recount(owner);
        }
        Ok(ticket)
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.step_aside(ticket);
        let Some(waiter) = self.waiters.remove(self.position(ticket)) else { return };
        self.waiting_bytes -= waiter.need.size as u128;
        if let Some(owner) = &waiter.owner {
            self.waiters_with_owner -= 1;
            owner.end_wait();
            self.recount(owner);
        }
    }

    /// The waiter keeps its place, but others take turns until it calls `missed`.
    pub fn step_aside(&mut self, ticket: Ticket) {
        self.turn.take_if(|turn| turn.0 == ticket);
        self.woke(ticket);
        self.reviewed = None;
        self.waiter_mut(ticket).is_away = true;
    }

    /// The waiter is awake, so it no longer keeps time.
    pub fn woke(&mut self, ticket: Ticket) {
        self.timekeeper.take_if(|keeper| keeper.0 == ticket);
    }

    /// The waiter's attempt failed.
    pub fn missed(&mut self, ticket: Ticket, miss: Miss, now: Instant) {
        // Out of turn, rounds may have begun since the attempt.
        let round = self.turn.take_if(|turn| turn.0 == ticket).map(|_| self.round);
        let refused = self.refusal(miss, round, now);
        let waiter = self.waiter_mut(ticket);
        (waiter.is_away, waiter.is_untried, waiter.has_lost_a_turn) = (false, false, true);
        waiter.refused = refused;
        let need = waiter.need;
        if let (Miss::Backend { .. }, Some(refused)) = (miss, refused) {
            let is_known = |(least, when): (Need, Refused)| {
                when.round == Some(self.round) && need.is_at_least(least)
            };
            if !self.least_refused.is_some_and(is_known) {
                self.least_refused = Some((need, refused));
            }
        }
        self.reviewed = None;
    }

    fn refusal(&mut self, miss: Miss, round: Option<u64>, now: Instant) -> Option<Refused> {
        if let Miss::Injected { .. } = miss {
            // No free will announce the end of a fault.
            self.poll_at = self.poll_at.min(now.after(TICK));
        }
        let (Miss::Backend { stamp } | Miss::Injected { stamp }) = miss else { return None };
        Some(Refused { round, stamp })
    }

    /// The owner's bytes have changed, or whether it is stuck.
    pub fn recount(&mut self, owner: &Account) {
        owner.recount(&mut self.stuck_bytes);
    }

    /// True when it is time to behave as if memory had come back.
    pub fn take_poll(&mut self, now: Instant) -> bool {
        let is_due = now >= self.poll_at;
        if is_due {
            self.poll_at = now.after(self.rules.poll_interval);
        }
        is_due
    }

    /// Call after every change, here or in the facts. Returns whom to wake. `caller` is a waiter
    /// that is awake and will ask for its `cue` next.
    pub fn advance(&mut self, facts: &Facts, caller: Option<Ticket>) -> Option<&W> {
        self.move_gate(facts);
        if self.turn.is_some() || self.waiters.is_empty() {
            return None;
        }
        self.turn = self.next_turn(facts);
        let chosen = match self.turn {
            Some((ticket, _)) => ticket,
            None => self.appoint_timekeeper(facts, caller)?,
        };
        (Some(chosen) != caller).then(|| &self.waiters[self.position(chosen)].waker)
    }

    pub fn cue(&self, ticket: Ticket) -> Cue {
        match (self.turn, self.timekeeper) {
            (Some((chosen, cue)), _) if chosen == ticket => cue,
            (_, Some((keeper, tick))) if keeper == ticket => Cue::SleepUntil(tick),
            _ => Cue::SleepUntil(Instant::NEVER),
        }
    }

    fn move_gate(&mut self, facts: &Facts) {
        let Some(head) = self.waiters.front() else { return };
        if head.has_lost_a_turn || !self.may_fit(head, facts) {
            let head = &mut self.waiters[0];
            let fresh = || match head.ticket.holds_nothing {
                true => Gate::new(head.joined, head.stamp_at_join),
                false => Gate::without_grace(),
            };
            head.gate.get_or_insert_with(fresh).observe(facts, self.rules.max_hold);
        }
    }

    fn next_turn(&mut self, facts: &Facts) -> Option<(Ticket, Cue)> {
        loop {
            if let Some(ticket) = self.next_at_front(facts).or_else(|| self.review(facts)) {
                return Some((ticket, Cue::Try));
            }
            if self.stamp_of_round == facts.stamp {
                return self.break_deadlock(facts);
            }
            self.stamp_of_round = facts.stamp;
            self.round += 1;
        }
    }

    fn next_at_front(&self, facts: &Facts) -> Option<Ticket> {
        let present = self.waiters.iter().filter(|waiter| !waiter.is_away).enumerate();
        let mut front = present.take_while(|(at, waiter)| *at == 0 || !waiter.ticket.holds_nothing);
        front.find(|(_, waiter)| self.may_fit(waiter, facts)).map(|(_, waiter)| waiter.ticket)
    }

    /// A review stays due until it finds nobody who may pass.
    fn review(&mut self, facts: &Facts) -> Option<Ticket> {
        if facts.now < self.review_at {
            return None;
        }
        let mut holds_somebody = false;
        for waiter in self.waiters.iter().filter(|it| !it.is_away && self.may_fit(it, facts)) {
            if !self.is_shut() || facts.now >= waiter.joined.after(self.rules.max_hold) {
                return Some(waiter.ticket);
            }
            holds_somebody = true;
        }
        self.reviewed = (!holds_somebody).then_some((self.round, facts.room()));
        self.review_at = Instant::NEVER;
        None
    }

    fn break_deadlock(&mut self, facts: &Facts) -> Option<(Ticket, Cue)> {
        if self.waiters_with_owner == 0 || facts.in_use > self.stuck_bytes {
            return None;
        }
        let turn = deadlock::choose(self.waiters.iter(), facts, |it| self.may_fit(it, facts))?;
        // A gate that is resting would let the victim take its memory straight back.
        self.waiters[0].gate = None;
        self.move_gate(facts);
        Some(turn)
    }

    /// Returns the new timekeeper, if the next tick needs one.
    fn appoint_timekeeper(&mut self, facts: &Facts, caller: Option<Ticket>) -> Option<Ticket> {
        if self.waiters.len() > 1 && self.reviewed != Some((self.round, facts.room())) {
            self.review_at = self.review_at.min(facts.now.after(TICK));
        }
        let tick = self.review_at.min(self.poll_at);
        if tick >= self.timekeeper.map_or(Instant::NEVER, |keeper| keeper.1) {
            return None;
        }
        // The last in line is likely to stay the longest.
        let last = || self.waiters.iter().rfind(|it| !it.is_away).map(|it| it.ticket);
        let keeper = caller.or_else(last)?;
        self.timekeeper = Some((keeper, tick));
        Some(keeper)
    }

    /// False if an attempt is known to fail.
    fn may_fit(&self, waiter: &Waiter<W>, facts: &Facts) -> bool {
        let has_room = waiter.need.bytes() <= facts.room();
        if waiter.is_untried {
            return has_room || self.rules.can_reclaim;
        }
        let stands = |when: Refused| when.round == Some(self.round) || when.stamp == facts.stamp;
        let covers = |(least, when)| stands(when) && waiter.need.is_at_least(least);
        has_room && !waiter.refused.is_some_and(stands) && !self.least_refused.is_some_and(covers)
    }

    fn position(&self, ticket: Ticket) -> usize {
        self.waiters.partition_point(|waiter| waiter.ticket < ticket)
    }

    fn waiter_mut(&mut self, ticket: Ticket) -> &mut Waiter<W> {
        let position = self.position(ticket);
        &mut self.waiters[position]
    }
}

//! Who waits for memory, and who tries next. Events and facts go in and at most one wake-up comes
//! out; there is no lock, clock or callback here.
//!
//! Waiters stand in order: holders of memory, then urgency, then age. One at a time has the
//! *turn*, and calls `advance` again when its attempt is over, so a free wakes no herd. The turn
//! goes to the head, or to any holder. Those further back are looked at in a *review*, at most once
//! a tick, and may pass if the gate is open or they have been held for `max_hold`.
//!
//! Turns come in *rounds*. A waiter that was refused does not try again in the same round, and a
//! new round begins when this one has nobody left and memory has come back. So a head that fails
//! under steady frees cannot keep the turn to itself.
//!
//! Ticks need no timer thread: one sleeping waiter, the *timekeeper*, wakes up for them.

use super::account::Account;
use super::failure::Miss;
use super::gate::Gate;
use super::summary::Summary;
use super::waiters::{Refused, Standing, Ticket, Waiter, Waiters};
use super::{Need, Request, deadlock};
use crate::error::Result;
use crate::sync::{Instant, Timeout};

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

/// What a waiter is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cue {
    Try,
    RollBack,
    Split,
    SleepUntil(Instant),
}

/// Whom a search for the next turn considers.
#[derive(Clone, Copy)]
enum Among {
    Holders,
    JoinedBy(Instant),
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
    waiters: Waiters<W>,
    /// Held by owners that wait or are idle. Never more than is true.
    stuck_bytes: u64,
    turn: Option<(Ticket, Cue)>,
    round: u64,
    stamp_of_round: u64,
    /// The least that the backend has refused in a turn. Nobody who needs as much is woken.
    least_refused: Option<(Need, Refused)>,
    /// The round and the stamp for which waiters are parked, if any are.
    parked_for: Option<(u64, u64)>,
    /// The round and the room at the last review, if it left nobody held and nothing has changed.
    reviewed: Option<(u64, u64)>,
    review_at: Instant,
    poll_at: Instant,
    timekeeper: Option<(Ticket, Instant)>,
}

impl<W> Line<W> {
    /// `prepared` waiters can join without a call to the heap.
    pub fn new(rules: Rules, prepared: usize) -> Result<Self> {
        let mut waiters = Waiters::new(rules.can_reclaim);
        waiters.reserve(prepared)?;
        Ok(Self {
            rules,
            waiters,
            stuck_bytes: 0,
            turn: None,
            round: 0,
            stamp_of_round: 0,
            least_refused: None,
            parked_for: None,
            reviewed: None,
            review_at: Instant::NEVER,
            poll_at: Instant::NEVER,
            timekeeper: None,
        })
    }

    pub fn waiters(&self) -> &Waiters<W> {
        &self.waiters
    }

    pub fn is_shut(&self) -> bool {
        self.waiters.head().and_then(|head| head.gate.as_ref()).is_some_and(Gate::is_shut)
    }

    /// `miss` is that of the request's latest attempt, if it has made one.
    pub fn join(
        &mut self,
        request: Request,
        miss: Option<Miss>,
        waker: W,
        facts: &Facts,
    ) -> Result<Ticket> {
        let ticket = self.waiters.next_ticket(request)?;
        if self.waiters.is_empty() {
            self.review_at = Instant::NEVER;
            self.poll_at = facts.now.after(self.rules.poll_interval);
        }
        let refused = miss.and_then(|miss| self.refusal(miss, None, facts.now));
        self.waiters.insert(Waiter {
            ticket,
            need: request.need,
            owner: request.owner.cloned(),
            waker,
            joined: facts.now,
            stamp_at_join: facts.stamp,
            standing: Standing { is_untried: miss.is_none(), refused, ..Standing::default() },
            gate: None,
        });
        self.reviewed = None;
        if let Some(owner) = request.owner {
            owner.begin_wait();
            self.recount(owner);
        }
        Ok(ticket)
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.give_up_duties(ticket);
        if let Some(owner) = &self.waiters.remove(ticket).owner {
            owner.end_wait();
            self.recount(owner);
        }
    }

    /// The waiter keeps its place, but others take turns until it calls `missed`.
    pub fn step_aside(&mut self, ticket: Ticket) {
        self.give_up_duties(ticket);
        let standing = Standing { is_away: true, ..self.waiters.get(ticket).standing };
        self.waiters.set_standing(ticket, standing);
    }

    fn give_up_duties(&mut self, ticket: Ticket) {
        self.turn.take_if(|turn| turn.0 == ticket);
        self.woke(ticket);
        self.reviewed = None;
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
        let standing = Standing { has_lost_a_turn: true, refused, ..Standing::default() };
        self.waiters.set_standing(ticket, standing);
        let need = self.waiters.get(ticket).need;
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
        let was_holder = owner.is_stuck_holder();
        owner.recount(&mut self.stuck_bytes);
        if owner.is_stuck_holder() != was_holder {
            self.waiters.refile(owner);
        }
    }

    pub fn cancel(&mut self, owner: &Account) {
        owner.cancel();
        self.waiters.refile(owner);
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
        (Some(chosen) != caller).then(|| &self.waiters.get(chosen).waker)
    }

    pub fn cue(&self, ticket: Ticket) -> Cue {
        match (self.turn, self.timekeeper) {
            (Some((chosen, cue)), _) if chosen == ticket => cue,
            (_, Some((keeper, tick))) if keeper == ticket => Cue::SleepUntil(tick),
            _ => Cue::SleepUntil(Instant::NEVER),
        }
    }

    fn move_gate(&mut self, facts: &Facts) {
        let is_short =
            |head: &Waiter<W>| head.standing.has_lost_a_turn || !self.may_fit(head, facts);
        let is_short = self.waiters.head().is_some_and(is_short);
        if let Some(head) = self.waiters.head_mut().filter(|_| is_short) {
            let fresh = || match head.ticket.came_as_holder {
                true => Gate::without_grace(),
                false => Gate::new(head.joined, head.stamp_at_join),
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

    fn next_at_front(&mut self, facts: &Facts) -> Option<Ticket> {
        let first = self.waiters.next(None, &|some| some.any_is_present)?;
        if self.may_fit(first, facts) {
            return Some(first.ticket);
        }
        self.first_that_may_fit(Among::Holders, facts)
    }

    /// A review stays due until it finds nobody who may pass.
    fn review(&mut self, facts: &Facts) -> Option<Ticket> {
        if facts.now < self.review_at {
            return None;
        }
        let fitting = self.first_that_may_fit(Among::JoinedBy(Instant::NEVER), facts);
        let passing = match facts.now.0.checked_sub(self.rules.max_hold.nanos()) {
            _ if !self.is_shut() => fitting,
            Some(long_ago) => self.first_that_may_fit(Among::JoinedBy(Instant(long_ago)), facts),
            None => None,
        };
        if passing.is_none() {
            self.reviewed = fitting.is_none().then_some((self.round, facts.room()));
            self.review_at = Instant::NEVER;
        }
        passing
    }

    /// A summary cannot tell whose own refusal stands. So each such waiter that the search meets is
    /// parked, and not met again until the round or the stamp changes.
    fn first_that_may_fit(&mut self, among: Among, facts: &Facts) -> Option<Ticket> {
        let epoch = (self.round, facts.stamp);
        if self.parked_for.take_if(|parked_for| *parked_for != epoch).is_some() {
            while let Some(waiter) = self.waiters.next(None, &|some| some.any_is_parked) {
                self.set_parked(waiter.ticket, false);
            }
        }
        let (room, refused) = (facts.room(), self.least_refused(facts));
        let has_hope = |some: &Summary| {
            let least = Need { size: some.least_block as usize, alignment: some.least_alignment };
            let is_covered = refused.is_some_and(|refused| least.is_at_least(refused));
            some.least_other <= room || (some.least_block <= room && !is_covered)
        };
        loop {
            let waiter = match among {
                Among::Holders => self.waiters.first_holder(&has_hope),
                Among::JoinedBy(by) => {
                    self.waiters.next(None, &|it| it.earliest <= by && has_hope(it))
                }
            }?;
            if self.may_fit(waiter, facts) {
                return Some(waiter.ticket);
            }
            self.set_parked(waiter.ticket, true);
            self.parked_for = Some(epoch);
        }
    }

    fn set_parked(&mut self, ticket: Ticket, is_parked: bool) {
        let standing = Standing { is_parked, ..self.waiters.get(ticket).standing };
        self.waiters.set_standing(ticket, standing);
    }

    fn break_deadlock(&mut self, facts: &Facts) -> Option<(Ticket, Cue)> {
        if facts.in_use > self.stuck_bytes {
            return None;
        }
        let turn = deadlock::choose(&self.waiters, facts.limit, |it| self.may_fit(it, facts))?;
        // A gate that is resting would let the victim take its memory straight back.
        self.waiters.head_mut()?.gate = None;
        self.move_gate(facts);
        Some(turn)
    }

    /// Returns the new timekeeper, if the next tick needs one.
    fn appoint_timekeeper(&mut self, facts: &Facts, caller: Option<Ticket>) -> Option<Ticket> {
        if self.waiters.count() > 1 && self.reviewed != Some((self.round, facts.room())) {
            self.review_at = self.review_at.min(facts.now.after(TICK));
        }
        let tick = self.review_at.min(self.poll_at);
        if tick >= self.timekeeper.map_or(Instant::NEVER, |keeper| keeper.1) {
            return None;
        }
        // The last in line is likely to stay the longest.
        let last = || self.waiters.last(&|some| some.any_is_present).map(|it| it.ticket);
        let keeper = caller.or_else(last)?;
        self.timekeeper = Some((keeper, tick));
        Some(keeper)
    }

    /// False if an attempt is known to fail.
    fn may_fit(&self, waiter: &Waiter<W>, facts: &Facts) -> bool {
        let has_room = waiter.need.bytes() <= facts.room();
        if waiter.standing.is_untried {
            return has_room || self.rules.can_reclaim;
        }
        has_room
            && !waiter.standing.refused.is_some_and(|when| self.stands(when, facts))
            && !self.least_refused(facts).is_some_and(|least| waiter.need.is_at_least(least))
    }

    fn least_refused(&self, facts: &Facts) -> Option<Need> {
        self.least_refused.filter(|(_, when)| self.stands(*when, facts)).map(|(least, _)| least)
    }

    fn stands(&self, refused: Refused, facts: &Facts) -> bool {
        refused.round == Some(self.round) || refused.stamp == facts.stamp
    }
}

//! Who waits for memory, and who tries next.
//!
//! One waiter at a time has the *turn* to make an attempt. When that is over, the turn goes to the
//! first waiter that may fit, so a free wakes waiters only as far as they succeed. While `fairness`
//! holds requests back for the first waiter, the turn goes only to that one and to those that are
//! exempt: owners that hold memory, and requests that have been held for as long as they may be.
//!
//! The limit tells exactly who fits, but only an attempt can tell what the backend will give. So
//! turns come in *sweeps*. Once the backend has refused a waiter, neither it nor a larger one tries
//! again in that sweep. The next sweep begins when this one has nobody left and memory has come
//! back. So a first waiter that fails under steady frees cannot keep the turn to itself.
//!
//! A blocked thread must not depend on the timer, which cannot start when memory is gone. So one of
//! the waiters, the *timekeeper*, wakes up for the queue's own deadlines.

use super::deadlock::choose_victim;
use super::fairness::Fairness;
use super::snapshot::{Miss, Snapshot, Version};
use super::summary::OwnerId;
use super::waiters::{Waiter, WaiterState, Waiters};
use crate::allocator::backend::Need;
use crate::common::arena::Slot;
use crate::error::{Result, Status};
use crate::sync::{Instant, Timeout};

/// No free announces the end of an injected fault, so its request is retried after this time.
const AFTER_A_FAULT: Timeout = Timeout(1_000_000);

/// What a waiter is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    TakeTurn,
    /// The time is up, or the request has been held back for as long as it may be.
    TryOutOfTurn,
    /// The waiter must fail with this status, to break a deadlock.
    GiveWay(Status),
    SleepUntil(Instant),
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub max_hold: Timeout,
    /// This is `FOREVER` if there is no polling.
    pub poll_interval: Timeout,
    pub can_reclaim: bool,
}

/// A request that is about to wait.
pub struct Arrival {
    pub need: Need,
    pub urgency: i32,
    pub owner: Option<OwnerId>,
    pub is_holder: bool,
    pub deadline: Instant,
    /// Why its latest attempt failed, or `None` if it was held back before the first.
    pub miss: Option<Miss>,
}

pub struct WaitQueue<T> {
    rules: Rules,
    pub waiters: Waiters<T>,
    turn: Option<(Slot, Action)>,
    /// The version at which the sweep began, or `None` if a poll has asked for a new one.
    sweep: Option<Version>,
    /// The block that the backend refused last in this sweep.
    refused: Option<Need>,
    next_poll: Instant,
    timekeeper: Option<(Slot, Instant)>,
}

impl<T: Default> WaitQueue<T> {
    /// The first `capacity` waiters need no memory.
    pub fn new(rules: Rules, capacity: usize) -> Result<Self> {
        let (waiters, next_poll) = (Waiters::with_capacity(capacity)?, Instant::NEVER);
        let (turn, sweep, refused, timekeeper) = Default::default();
        Ok(Self { rules, waiters, turn, sweep, refused, next_poll, timekeeper })
    }

    /// Call `Waiters::make_room` first, and `next_action` afterwards.
    pub fn join(&mut self, arrival: Arrival, snapshot: &Snapshot) -> Slot {
        let (Arrival { need, urgency, owner, is_holder, deadline, miss }, now) =
            (arrival, snapshot.now);
        if self.waiters.len() == 0 {
            self.begin_sweep(snapshot);
            self.next_poll = now.after(self.rules.poll_interval);
        }
        let state = WaiterState {
            is_holder,
            may_reclaim: miss.is_none() && self.rules.can_reclaim,
            was_refused: miss.and_then(|miss| self.note_miss(miss, now)) == Some(snapshot.version),
            ..WaiterState::default()
        };
        // Fairness must cause no failure, so it leaves a request a quarter of its time.
        let latest_hold_end = Instant(deadline.0 - deadline.since(now) / 4);
        let ongoing = self.fairness().filter(|_| self.is_holding_back());
        let slot = self.waiters.insert(Waiter {
            need,
            urgency,
            owner,
            tag: T::default(),
            joined: now,
            version_at_join: snapshot.version,
            hold_ends: now.after(self.rules.max_hold).min(latest_hold_end),
            deadline,
            state,
            fairness: None,
            rank: 0,
            among_owners: Default::default(),
        });
        if self.waiters.first() == Some(slot) {
            // If those who are held back got in now, the waiter that was first would start over.
            *self.waiters.fairness_mut(slot) = ongoing;
        }
        slot
    }

    pub fn leave(&mut self, slot: Slot) {
        self.give_up_duties(slot);
        self.waiters.remove(slot);
    }

    /// The waiter keeps its place, but others take the turns until it asks for its next action.
    pub fn step_aside(&mut self, slot: Slot) {
        self.give_up_duties(slot);
        self.waiters.update(slot, |state| state.is_away = true);
    }

    fn give_up_duties(&mut self, slot: Slot) {
        self.turn.take_if(|turn| turn.0 == slot);
        self.timekeeper.take_if(|keeper| keeper.0 == slot);
    }

    /// The waiter's attempt has failed. Call `next_action` afterwards.
    pub fn missed(&mut self, slot: Slot, miss: Miss, snapshot: &Snapshot) {
        let had_turn = self.turn.take_if(|turn| turn.0 == slot).is_some();
        if had_turn && matches!(miss, Miss::Backend(_)) {
            self.refused = Some(self.waiters[slot].need);
        }
        // During an attempt out of turn, the sweep for newly freed memory may have begun already.
        let refused_at = self.note_miss(miss, snapshot.now);
        let was_refused = refused_at.is_some_and(|at| had_turn || at == snapshot.version);
        self.waiters.update(slot, |state| {
            (state.was_refused, state.has_lost_a_turn) = (was_refused, true);
            (state.is_away, state.may_reclaim) = (false, false);
        });
    }

    /// Returns the version at which the backend refused, if it did.
    fn note_miss(&mut self, miss: Miss, now: Instant) -> Option<Version> {
        if let Miss::Injected(_) = miss {
            self.next_poll = self.next_poll.min(now.after(AFTER_A_FAULT));
        }
        let (Miss::Backend(version) | Miss::Injected(version)) = miss else { return None };
        Some(version)
    }

    /// An owner has begun or ceased to hold memory.
    pub fn set_holder(&mut self, owner: OwnerId, is_holder: bool) {
        let mut next = self.waiters.first_of(owner);
        while let Some(slot) = next {
            self.waiters.update(slot, |state| state.is_holder = is_holder);
            next = self.waiters.next_of_owner(slot);
        }
    }

    /// Returns what a waiter that is awake is to do, and which other waiter to wake.
    pub fn next_action(&mut self, slot: Slot, snapshot: &Snapshot) -> (Action, Option<Slot>) {
        self.timekeeper.take_if(|keeper| keeper.0 == slot);
        let Waiter { state, hold_ends, deadline, .. } = self.waiters[slot];
        let hold_has_ended = !state.is_overdue && snapshot.now >= hold_ends;
        let is_overdue = state.is_overdue || hold_has_ended;
        if state.is_away || hold_has_ended {
            self.waiters.update(slot, |it| (it.is_away, it.is_overdue) = (false, is_overdue));
        }
        // The bound on holding back applies even if whoever has the turn is slow to use it.
        let waits_for_turn = self.turn.is_some_and(|turn| turn.0 != slot);
        if snapshot.now >= deadline
            || (hold_has_ended && waits_for_turn && self.may_fit(slot, snapshot))
        {
            self.step_aside(slot);
            return (Action::TryOutOfTurn, self.advance(snapshot));
        }
        let woken = self.advance_for(Some(slot), snapshot).filter(|&woken| woken != slot);
        let own_time = if is_overdue { deadline } else { hold_ends };
        let action = match (self.turn, self.timekeeper) {
            (Some((chosen, action)), _) if chosen == slot => action,
            (_, Some((keeper, time))) if keeper == slot => Action::SleepUntil(time.min(own_time)),
            _ => Action::SleepUntil(own_time),
        };
        (action, woken)
    }

    /// Call this after any other change, to the queue or to the memory. Returns whom to wake.
    pub fn advance(&mut self, snapshot: &Snapshot) -> Option<Slot> {
        self.advance_for(None, snapshot)
    }

    /// Whether a new request must join the queue without making its first attempt.
    pub fn is_holding_back(&self) -> bool {
        self.fairness().is_some_and(|fairness| fairness.stalls_at().is_some())
    }

    pub fn has_turn(&self, slot: Slot) -> bool {
        self.turn.is_some_and(|turn| turn.0 == slot)
    }

    /// False if the waiter's attempt is sure to fail.
    pub fn may_fit(&self, slot: Slot, snapshot: &Snapshot) -> bool {
        self.waiters[slot].smallest().may_fit(snapshot.room(), self.refused)
    }

    fn advance_for(&mut self, awake: Option<Slot>, snapshot: &Snapshot) -> Option<Slot> {
        let first = self.waiters.first()?;
        if snapshot.now >= self.next_poll {
            (self.sweep, self.next_poll) = (None, snapshot.now.after(self.rules.poll_interval));
        }
        self.watch_progress(first, snapshot);
        if self.turn.is_some() {
            return None;
        }
        self.turn = self.next_turn(first, snapshot);
        self.turn.map(|turn| turn.0).or_else(|| self.appoint_timekeeper(awake))
    }

    fn fairness(&self) -> Option<Fairness> {
        self.waiters[self.waiters.first()?].fairness
    }

    /// Nobody is held back for the first waiter until it has been seen to lack memory.
    fn watch_progress(&mut self, first: Slot, snapshot: &Snapshot) {
        let Waiter { joined, version_at_join, state, .. } = self.waiters[first];
        let lacks_memory = state.has_lost_a_turn || !self.may_fit(first, snapshot);
        let fairness = self.waiters.fairness_mut(first);
        if fairness.is_none() && lacks_memory {
            *fairness = Some(match state.is_holder {
                true => Fairness::without_grace(snapshot),
                false => Fairness::new(joined, version_at_join, snapshot),
            });
        }
        if let Some(fairness) = fairness {
            fairness.observe(snapshot);
        }
    }

    fn next_turn(&mut self, first: Slot, snapshot: &Snapshot) -> Option<(Slot, Action)> {
        if let Some(slot) = self.first_that_may_try(first, snapshot) {
            return Some((slot, Action::TakeTurn));
        }
        if self.sweep != Some(snapshot.version) {
            self.begin_sweep(snapshot);
            return self.next_turn(first, snapshot);
        }
        if snapshot.has_running_holder() {
            return None;
        }
        if let Some((victim, status)) =
            choose_victim(&self.waiters, |it| self.may_fit(it, snapshot))
        {
            // Holding back starts anew, or the victim could take its memory straight back.
            *self.waiters.fairness_mut(first) = None;
            self.watch_progress(first, snapshot);
            return Some((victim, Action::GiveWay(status)));
        }
        // Nothing is left to be freed, so holding back cannot help the first waiter.
        if !self.waiters[first].state.is_away && self.waiters.summary().holders.is_empty() {
            self.waiters.fairness_mut(first).as_mut()?.stall(snapshot);
        }
        Some((self.first_that_may_try(first, snapshot)?, Action::TakeTurn))
    }

    fn first_that_may_try(&self, first: Slot, snapshot: &Snapshot) -> Option<Slot> {
        let (room, refused) = (snapshot.room(), self.refused);
        if self.may_fit(first, snapshot) {
            Some(first)
        } else if self.is_holding_back() {
            self.waiters.find(&|group| group.smallest_exempt.may_fit(room, refused))
        } else {
            self.waiters.find(&|group| group.smallest.may_fit(room, refused))
        }
    }

    fn begin_sweep(&mut self, snapshot: &Snapshot) {
        (self.sweep, self.refused) = (Some(snapshot.version), None);
        while let Some(slot) = self.waiters.find(&|group| group.any_was_refused) {
            self.waiters.update(slot, |state| state.was_refused = false);
        }
    }

    /// Returns the new timekeeper, if the queue's next deadline needs one.
    fn appoint_timekeeper(&mut self, awake: Option<Slot>) -> Option<Slot> {
        // A stall matters only to those behind the first waiter.
        let stall =
            self.fairness().filter(|_| self.waiters.len() > 1).and_then(|it| it.stalls_at());
        let time = self.next_poll.min(stall.unwrap_or(Instant::NEVER));
        if time >= self.timekeeper.map_or(Instant::NEVER, |keeper| keeper.1) {
            return None;
        }
        // The last waiter is likely to stay the longest.
        let keeper = awake.or_else(|| self.waiters.find_last(&|group| group.any_is_present))?;
        self.timekeeper = Some((keeper, time));
        Some(keeper)
    }
}

//! A request from its first failure to its end: reclaim, take turns, make a last attempt.

use std::convert::Infallible;
use std::ops::ControlFlow::{self, Break, Continue};

use super::account::Account;
use super::failure::{Miss, Shortage};
use super::inside::Inside;
use super::line::{Cue, Line};
use super::shell::State;
use super::waiters::Ticket;
use super::{Allocator, Backend, Block, Need, Outcome, Reason, Request};
use crate::error::{Error, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Alarm, Arc, Bell, Instant, Timeout, fail_point};

/// How often reclaim may report bytes without lowering those in use. They may be a cache of the
/// backend's own, or there may be none.
const FRUITLESS_RECLAIMS: u32 = 16;

/// How often, and how far apart, a last attempt looks whether others' attempts have ended.
const SETTLING_LOOKS: u32 = 10_000;
const SETTLING_PAUSE: Timeout = Timeout(50_000);

#[derive(Clone)]
pub(super) enum Waker {
    Thread(Arc<Bell>),
    Callback { id: u64, alarm: Arc<Alarm> },
}

impl Waker {
    pub fn wake(&self) {
        match self {
            Self::Thread(bell) => bell.ring(),
            Self::Callback { alarm, .. } => alarm.set(Instant::ZERO),
        }
    }
}

/// Loom needs the same steps on every run, so there time stands still.
pub(super) fn now() -> Instant {
    if cfg!(loom) { Instant(1) } else { Instant::now() }
}

/// The blocking form, after the first attempt.
#[cold]
pub(super) fn block<B: Backend>(
    allocator: &Allocator<B>,
    request: Request,
    miss: Option<Miss>,
    reason: &Reason,
    timeout: Option<Timeout>,
) -> Outcome {
    let may_wait = Inside::current() == Inside::Nothing;
    let timeout = if may_wait { timeout } else { Some(Timeout::NO_WAIT) };
    let mut wait = Wait::new(allocator, request, miss, reason, timeout);
    let outcome = wait.begin().break_value().unwrap_or_else(|| {
        let bell = wait.allocator.0.spare_bells.pop().unwrap_or_default();
        let Break(outcome) = wait.sleep_in_line(&bell);
        let _ = wait.allocator.0.spare_bells.push(bell);
        outcome
    });
    wait.count(&outcome);
    outcome
}

/// Owns all that it uses, so the host may destroy its handles meanwhile. Leaves the line if dropped.
pub(super) struct Wait<B: Backend> {
    pub allocator: Allocator<B>,
    need: Need,
    urgency: i32,
    owner: Option<Arc<Account>>,
    started: Instant,
    deadline: Instant,
    may_reclaim: bool,
    /// The bytes in use when it last reclaimed.
    reclaimed_at: u64,
    /// Of the latest attempt.
    miss: Option<Miss>,
    reason: Reason,
    ticket: Option<Ticket>,
}

impl<B: Backend> Wait<B> {
    pub fn new(
        allocator: &Allocator<B>,
        request: Request,
        miss: Option<Miss>,
        reason: &Reason,
        timeout: Option<Timeout>,
    ) -> Self {
        let started = now();
        Self {
            allocator: allocator.clone(),
            need: request.need,
            urgency: request.urgency,
            owner: request.owner.cloned(),
            started,
            deadline: started.after(timeout.unwrap_or(allocator.0.timeout)),
            may_reclaim: allocator.0.backend.can_reclaim() && Inside::current() != Inside::Reclaim,
            reclaimed_at: 0,
            miss,
            reason: *reason,
            ticket: None,
        }
    }

    fn request(&self) -> Request<'_> {
        Request { need: self.need, urgency: self.urgency, owner: self.owner.as_ref() }
    }

    /// All that comes before the line. It continues only if the request is to wait.
    pub fn begin(&mut self) -> ControlFlow<Outcome> {
        self.end_if_fatal()?;
        self.admit()?;
        self.allocator.0.ledger.share();
        if self.deadline == self.started {
            // The gate is for those who can wait.
            if self.miss.is_none() {
                self.attempt()?;
            }
            return self.give_up();
        }
        if self.miss.is_some() {
            self.reclaim()?;
        }
        Continue(())
    }

    pub fn join(&mut self, waker: Waker) -> ControlFlow<Outcome> {
        match self.allocator.0.join(self.request(), self.miss, &waker) {
            Ok(ticket) => self.ticket = Some(ticket),
            Err(error) => self.cannot_wait(error)?,
        }
        Continue(())
    }

    /// Ends the request. One that was only held back is tried, or fairness would have failed it.
    pub fn cannot_wait(&mut self, error: Error) -> ControlFlow<Outcome> {
        if self.miss.is_none() {
            self.attempt()?;
        }
        self.end(Err(error.into()))
    }

    fn sleep_in_line(&mut self, bell: &Arc<Bell>) -> ControlFlow<Outcome, Infallible> {
        self.join(Waker::Thread(bell.clone()))?;
        loop {
            let rings = bell.listen();
            let until = self.step()?;
            // Without ticks, loom reports every lost wake-up.
            let has_ticks = !cfg!(loom) || until == Instant::ZERO;
            bell.wait(rings, if has_ticks { until } else { Instant::NEVER });
        }
    }

    /// Takes at most one turn. Unless that ends the request, returns when to call again at the
    /// latest; the waker says if it is earlier.
    pub fn step(&mut self) -> ControlFlow<Outcome, Instant> {
        let ticket = self.ticket.expect("a wait steps only in the line");
        fail_point("allocator steps");
        self.admit()?;
        if now() >= self.acts_alone_at() {
            self.step_aside(ticket);
            let is_last = now() >= self.deadline;
            self.attempt()?;
            if is_last {
                self.give_up()?;
            }
        } else {
            match self.cue(ticket, |line| line.woke(ticket)) {
                Cue::SleepUntil(tick) => return Continue(tick.min(self.acts_alone_at())),
                Cue::RollBack => self.fail(Status::RollBack)?,
                Cue::Split => self.fail(Status::Split)?,
                Cue::Try => self.attempt()?,
            }
        }
        // Only for a first reclaim. Giving up the turn for later ones would make each free wake all.
        if self.may_reclaim {
            self.step_aside(ticket);
        }
        self.reclaim()?;
        let miss = self.miss.expect("an attempt has just failed");
        match self.cue(ticket, |line| line.missed(ticket, miss, now())) {
            Cue::SleepUntil(tick) => Continue(tick.min(self.deadline)),
            _ => Continue(Instant::ZERO),
        }
    }

    /// When to try without a turn. For a request that was held back, the bound on that holds even
    /// if whoever has the turn never takes it.
    fn acts_alone_at(&self) -> Instant {
        match self.miss {
            None => self.deadline.min(self.started.after(self.allocator.0.max_hold)),
            Some(_) => self.deadline,
        }
    }

    fn cue(&self, ticket: Ticket, change: impl Fn(&mut Line<Waker>)) -> Cue {
        self.allocator.0.update_as(Some(ticket), &mut |state| change(&mut state.line))
    }

    fn step_aside(&self, ticket: Ticket) {
        self.allocator.0.update(|state| state.line.step_aside(ticket));
    }

    fn admit(&mut self) -> ControlFlow<Outcome> {
        match self.allocator.0.admit(self.request()) {
            Ok(()) => Continue(()),
            Err(error) => self.end(Err(error.into())),
        }
    }

    fn attempt(&mut self) -> ControlFlow<Outcome> {
        if self.miss.is_some() {
            // Relaxed: a statistic.
            self.allocator.0.retries.fetch_add(1, Relaxed);
        }
        let mut reason = Reason::new();
        match Inside::Callback.run(|| self.allocator.0.attempt(self.request(), &mut reason)) {
            Ok(block) => return self.end(Ok(block)),
            Err(miss) => (self.miss, self.reason) = (Some(miss), reason),
        }
        self.end_if_fatal()
    }

    fn end_if_fatal(&mut self) -> ControlFlow<Outcome> {
        match self.miss {
            Some(Miss::Fatal(status)) => self.fail(status),
            _ => Continue(()),
        }
    }

    /// Asks for memory and tries again, for as long as that gets anywhere. It starts anew only once
    /// fewer bytes are in use, since what was freed may sit in a cache of the backend's.
    fn reclaim(&mut self) -> ControlFlow<Outcome> {
        self.may_reclaim |=
            self.reclaimed_at > 0 && self.allocator.0.ledger.confirmed() < self.reclaimed_at;
        let mut fruitless = 0;
        while self.may_reclaim {
            let shared = &*self.allocator.0;
            self.reclaimed_at = shared.ledger.confirmed();
            let before = shared.ledger.in_use();
            let excess = (before + self.need.bytes()).saturating_sub(shared.ledger.limit());
            let wanted = if excess > 0 { excess as usize } else { self.need.size };
            let freed = Inside::Reclaim.run(|| shared.backend.reclaim(wanted)) as u64;
            fruitless += u32::from(shared.ledger.in_use() >= before);
            self.may_reclaim = freed > 0 && fruitless < FRUITLESS_RECLAIMS && now() < self.deadline;
            if freed > 0 {
                // The bytes may have gone straight to the backend, and there may be some to spare.
                shared.ledger.signal();
                shared.update(|State { totals, .. }| {
                    totals.reclaimed_bytes = totals.reclaimed_bytes.saturating_add(freed);
                });
                self.admit()?;
                self.attempt()?;
            }
        }
        Continue(())
    }

    /// After the last attempt. It never continues.
    fn give_up(&mut self) -> ControlFlow<Outcome> {
        self.reclaim()?;
        // Another's attempt counts against the limit while the backend decides. If only that is in
        // the way, it may be a doomed one, which must not make this request fail.
        for look in 0..SETTLING_LOOKS {
            let ledger = &self.allocator.0.ledger;
            if self.miss != Some(Miss::Limit)
                || ledger.confirmed() + self.need.bytes() > ledger.limit()
            {
                break;
            }
            if look > 0 {
                let silent = Bell::default();
                silent.sleep(silent.listen(), now().after(SETTLING_PAUSE));
            }
            self.admit()?;
            self.attempt()?;
        }
        self.fail(Status::OutOfMemory)
    }

    fn fail(&mut self, status: Status) -> ControlFlow<Outcome> {
        let shared = &*self.allocator.0;
        let mut state = shared.state.lock();
        state.owners.rank_if_due(now());
        let failure = Shortage {
            status,
            is_at_limit: self.miss == Some(Miss::Limit),
            reason: &self.reason,
            size: self.need.size,
            waited_ns: now().since(self.started),
            in_use: shared.ledger.in_use_and_peak().0,
            limit: shared.limit(),
            other_waiters: state.line.waiters().count() - usize::from(self.ticket.is_some()),
            owners: &state.owners,
        }
        .into();
        drop(state);
        self.end(Err(failure))
    }

    fn end(&mut self, outcome: Outcome) -> ControlFlow<Outcome> {
        self.leave();
        Break(outcome)
    }

    pub fn leave(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.allocator.0.leave(ticket, now().since(self.started));
        }
    }

    /// Call with the outcome that the host gets. The ledger has counted a success already.
    pub fn count(&self, outcome: &Outcome) {
        if let Err(failure) = outcome {
            self.allocator.0.count_failure(failure, self.deadline > self.started);
        }
    }

    /// Undoes a success that came too late.
    pub fn give_back(&self, block: Block) {
        let (shared, owner) = (&*self.allocator.0, self.owner.as_deref());
        let is_refused = shared.release(block, self.need, owner).is_err();
        if is_refused && owner.is_some_and(Account::is_retired) {
            // Its reservations pass to the allocator under the lock, perhaps right now.
            drop(shared.state.lock());
            // It fails only if the host has released bytes that it did not have.
            let _ = shared.release(block, self.need, None);
        }
    }
}

impl<B: Backend> Drop for Wait<B> {
    fn drop(&mut self) {
        self.leave();
    }
}

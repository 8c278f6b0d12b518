//! What is under the generator's lock: the policy, the waits, and the steps that are out.
//!
//! Every submit, next and close is a wait, even one that ends at once. After each change,
//! [`State::settle`] ends the waits that can end, each kind in its order of arrival.

use std::mem::take;

use super::policy::{Options, Plan, Policy, SequenceId};
use super::report::{StepOut, Tracks};
use crate::common::waits::{WaitId, Waits};
use crate::error::{Error, Result, Status};
use crate::observe::trace::Track;
use crate::sync::fork::Loan;
use crate::sync::{Instant, fail_point};

/// The memory of one step, which is used again and again. `G` is the handle that keeps the
/// generator alive. Stable Rust can box an array without aborting on failure, so this is one.
pub type StepBox<G> = Box<[StepData<G>; 1]>;

pub struct StepData<G> {
    pub plan: Plan,
    /// `None` while the host does not have the step.
    pub generator: Option<G>,
    pub loan: Loan,
    /// Its place in `State::steps_out`.
    number: usize,
    track: Track,
}

/// Only a wait of `Kind::Next` gets a step.
pub type Outcome<G> = Result<Option<StepBox<G>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Submit,
    Next,
    Close,
}

const KINDS: [Kind; 3] = [Kind::Submit, Kind::Next, Kind::Close];

pub struct State<G> {
    pub policy: Policy,
    /// By `Kind`. A submit waits to have its sequence accepted.
    pub waits: [Waits<Option<SequenceId>, Outcome<G>>; 3],
    /// The time that the host has set, if it keeps the clock.
    pub host_time: Option<Instant>,
    pub steps_out: Vec<Option<StepOut>>,
    spare_steps: Vec<StepBox<G>>,
    /// Whether a thread is handing the policy's drops to the host. One does so at a time.
    pub is_dropping: bool,
    /// Drop callbacks that cancels are running for their own sequences.
    pub cancels: usize,
    pub is_destroyed: bool,
    /// After a panic, the next place in which to look for a sequence to hand back.
    salvage: Option<SequenceId>,
    /// Whether the event loop has found nothing since it was last told to look.
    is_loop_idle: bool,
    options: Options,
    tracks: Tracks,
}

impl<G> State<G> {
    pub fn new(policy: Policy, options: Options, host_clock: bool, tracks: Tracks) -> Result<Self> {
        let (waits, steps_out, spare_steps) = Default::default();
        let mut state = Self {
            policy,
            waits,
            host_time: host_clock.then_some(Instant::ZERO),
            steps_out,
            spare_steps,
            is_dropping: false,
            cancels: 0,
            is_destroyed: false,
            salvage: None,
            is_loop_idle: true,
            options,
            tracks,
        };
        // An engine can then finish what was accepted, and close, with no memory left.
        state.waits.iter_mut().try_for_each(Waits::make_room)?;
        state.add_spare_step()?;
        Ok(state)
    }

    pub fn now(&self) -> Instant {
        self.host_time.unwrap_or_else(Instant::now)
    }

    /// The policy, unless a panic may have spoilt it.
    pub fn sound_policy(&mut self) -> Result<&mut Policy> {
        if self.is_broken() { Err(broken()) } else { Ok(&mut self.policy) }
    }

    pub fn is_broken(&self) -> bool {
        self.salvage.is_some()
    }

    pub fn break_down(&mut self) {
        self.salvage.get_or_insert(0);
        KINDS.into_iter().for_each(|kind| self.end_all(kind, &broken()));
    }

    pub fn settle(&mut self, now: Instant) {
        if self.is_broken() {
            return self.break_down();
        }
        fail_point("a generator settles");
        if self.policy.is_closed() {
            self.end_all(Kind::Submit, &closed());
        }
        // A step makes room in the queue, and a sequence that gets the room may make another step.
        while self.accept_first(now) || self.give_step(now) {}
        if self.policy.is_over() || self.is_destroyed {
            self.end_all(Kind::Next, &closed());
        }
        let is_telling = self.policy.has_drops() || self.is_dropping || self.cancels > 0;
        if self.policy.is_over() && !is_telling && !self.has_steps_out() {
            while let Some(id) = self.waits[Kind::Close as usize].first() {
                self.end_wait(Kind::Close, id, Ok(None));
            }
        }
        if self.is_destroyed {
            self.end_all(Kind::Close, &closed());
        }
        for kind in KINDS {
            while let Some(id) = self.waits[kind as usize].first_overdue(now) {
                self.time_out(kind, id);
            }
        }
        self.tracks.show_levels(&self.policy);
    }

    /// Ends a submit's wait by accepting its sequence.
    pub fn accept(&mut self, wait: WaitId, now: Instant) {
        if let Some(id) = self.waits[Kind::Submit as usize].end(wait, Ok(None)).flatten() {
            self.policy.accept(id, now);
        }
    }

    /// If the wait has ended already, this does nothing.
    pub fn end_wait(&mut self, kind: Kind, id: WaitId, outcome: Outcome<G>) {
        let offer = self.waits[kind as usize].end(id, outcome).flatten();
        if let Some(sequence) = offer.filter(|_| !self.is_broken()) {
            self.policy.withdraw(sequence);
            self.policy.count_refusal();
        }
    }

    pub fn time_out(&mut self, kind: Kind, id: WaitId) {
        let error = match kind {
            Kind::Submit => Status::Full.formatted(format_args!(
                "the queue is at its limit of {} waiting sequences",
                self.options.max_waiting
            )),
            Kind::Next => Status::Timeout.because(c"there is no step to run"),
            Kind::Close => Status::Timeout.because(c"some sequences have not ended yet"),
        };
        self.is_loop_idle |= kind == Kind::Next && self.waits[kind as usize].get(id).is_some();
        self.end_wait(kind, id, Err(error));
    }

    /// Takes a step back. Returns the first of its items that lacks an answer.
    pub fn release(&mut self, mut step: StepBox<G>, now: Instant) -> Result<Option<usize>> {
        let [StepData { plan, number, track, .. }] = &mut *step;
        self.steps_out[*number] = None;
        let unanswered = self.sound_policy().map(|policy| policy.complete(plan, now));
        self.tracks.end_step(track, *number, plan);
        self.spare_steps.push(step);
        unanswered
    }

    /// Whether to call the host's `on_ready` now.
    pub fn take_readiness(&mut self) -> bool {
        let is_ready = self.is_broken() || self.policy.may_have_step() || self.policy.is_over();
        let is_wanted = self.waits[Kind::Next as usize].is_empty() && !self.is_destroyed;
        is_ready && is_wanted && take(&mut self.is_loop_idle)
    }

    pub fn has_drops(&self) -> bool {
        if self.is_broken() { !self.has_steps_out() } else { self.policy.has_drops() }
    }

    /// The host's pointer of a sequence for the drop callback, and why it ended.
    pub fn take_drop(&mut self) -> Option<(usize, Option<Status>)> {
        let is_out = self.has_steps_out();
        match &mut self.salvage {
            None => self.policy.take_drop().map(|it| (it.data, it.reason.status())),
            Some(_) if is_out => None,
            Some(cursor) => Some((self.policy.salvage(cursor)?, Some(Status::InternalError))),
        }
    }

    pub fn next_deadline(&self) -> Instant {
        let own = if self.is_broken() { Instant::NEVER } else { self.policy.next_deadline() };
        self.waits.iter().map(Waits::next_deadline).fold(own, Instant::min)
    }

    fn has_steps_out(&self) -> bool {
        self.steps_out.iter().any(Option::is_some)
    }

    fn end_all(&mut self, kind: Kind, error: &Error) {
        while let Some(id) = self.waits[kind as usize].first() {
            self.end_wait(kind, id, Err(error.clone()));
        }
    }

    fn accept_first(&mut self, now: Instant) -> bool {
        let first = self.waits[Kind::Submit as usize].first().filter(|_| self.policy.has_room());
        first.inspect(|&wait| self.accept(wait, now)).is_some()
    }

    /// True if planning ran, since even a plan that comes out empty may have dropped waiters.
    fn give_step(&mut self, now: Instant) -> bool {
        let first = self.waits[Kind::Next as usize].first();
        let Some(wait) = first.filter(|_| self.policy.may_have_step()) else { return false };
        match self.plan(now) {
            Ok(None) => {}
            outcome => self.end_wait(Kind::Next, wait, outcome),
        }
        true
    }

    fn plan(&mut self, now: Instant) -> Outcome<G> {
        if self.spare_steps.is_empty() {
            self.add_spare_step()?;
        }
        let step = self.spare_steps.last_mut().expect("there is a spare step");
        let [StepData { plan, number, track, .. }] = &mut **step;
        if !self.policy.plan(plan, now) {
            return Ok(None);
        }
        self.steps_out[*number] = Some(StepOut::of(plan));
        self.tracks.begin_step(track, *number, plan, &self.policy);
        Ok(self.spare_steps.pop())
    }

    fn add_spare_step(&mut self) -> Result<()> {
        let (number, mut one) = (self.steps_out.len(), Vec::new());
        self.steps_out.try_reserve(1)?;
        self.spare_steps.try_reserve(number + 1)?;
        one.try_reserve_exact(1)?;
        let plan = Plan::new(&self.options)?;
        let (loan, track) = Default::default();
        one.push(StepData { plan, generator: None, loan, number, track });
        self.spare_steps.extend(one.try_into().ok());
        self.steps_out.push(None);
        Ok(())
    }
}

fn closed() -> Error {
    Status::Closed.because(c"the generator is closed")
}

fn broken() -> Error {
    Status::InternalError.because(c"a bug in Weir has closed the generator")
}

//! The two forms of a dequeue's wait, for an instance and a selector alike.
//!
//! Both are a series of *attempts*, with a wake-up between each two. A thread makes its own, in
//! [`block`]. For the callbacks, whoever wakes the worker makes the next attempt, in [`Dequeues`].
//! All the callbacks of one source count as one worker, and get its batches oldest first.

use std::cell::Cell;
use std::mem::take;

use crate::common::callbacks::{Callback, Callbacks};
use crate::common::waits::{WaitId, Waiter, Waits};
use crate::error::{Error, Result, Status};
use crate::sync::{Alarm, Arc, Bell, Family, Instant, Mutex, Rings, Timeout, Weak, timer};

pub const NO_BATCH: Error = Status::Timeout.because(c"no batch could start within the timeout");
pub const NO_SUCH_WAIT: Error =
    Status::NotFound.because(c"the wait has ended, or is not this object's");
pub const CANCELLED: Error = Status::Cancelled.because(c"the wait was cancelled");

pub enum Attempt<B> {
    Ended(Result<B>),
    /// The worker must try again after the next ring of its bell, or at this time.
    Waits(Rings, Instant),
}

/// An instance or a selector, which gives batches of type `B`.
pub trait Source<B>: Clone + Send + 'static {
    /// `was_waiting` is true if the worker's last attempt ended in a wait.
    fn attempt(&self, was_waiting: bool, may_wait: bool) -> Attempt<B>;
    /// Ends a wait without another attempt.
    fn give_up(&self);
}

/// Makes attempts on this thread, with the arguments of [`Source::attempt`].
pub fn block<B>(
    bell: &Bell,
    timeout: Timeout,
    mut attempt: impl FnMut(bool, bool) -> Attempt<B>,
) -> Result<B> {
    let (mut may_wait, mut deadline) = (timeout.waits(), None);
    loop {
        match attempt(deadline.is_some(), may_wait) {
            Attempt::Ended(outcome) => return outcome,
            Attempt::Waits(rings, until) => {
                let deadline: Instant = *deadline.get_or_insert_with(|| timeout.deadline());
                Callbacks::run_deferred_by(Instant::ZERO);
                bell.wait(rings, deadline.min(until));
                may_wait = !deadline.has_passed();
            }
        }
    }
}

/// The dequeues of one source that end in a callback. No other lock is taken under this one's.
pub struct Dequeues<S, B> {
    state: Mutex<State<S, B>>,
    alarm: Alarm,
}

struct State<S, B> {
    waits: Waits<(), Result<B>>,
    /// The waits keep their source alive. This is `None` whenever there is nothing to do.
    source: Option<S>,
    /// Whether the source counts a waiting worker.
    is_waiting: bool,
    /// Whether a thread is in `serve`, and whether it must make one more attempt.
    is_served: bool,
    was_woken: bool,
    /// The wait for which an attempt is under way, and whether the host has tried to cancel it.
    attempt: Option<(WaitId, bool)>,
}

thread_local!(static IS_SERVING: Cell<bool> = const { Cell::new(false) });

impl<S: Source<B>, B: Send + 'static> Dequeues<S, B> {
    pub fn new(family: Family) -> Arc<Self> {
        let (waits, source, is_waiting, is_served, was_woken, attempt) = Default::default();
        Arc::new_cyclic(|weak: Weak<Self>| Self {
            state: Mutex::new(State { waits, source, is_waiting, is_served, was_woken, attempt }),
            alarm: Alarm::new(family, move || _ = weak.upgrade().inspect(|it| it.serve())),
        })
    }

    /// `issued` gets the wait's ticket before `done` can run.
    pub fn begin(
        &self,
        source: &S,
        timeout: Timeout,
        issued: impl FnOnce(WaitId),
        done: impl FnOnce(Result<B>) + Send + 'static,
    ) -> Result<()> {
        if timeout.waits() && timeout != Timeout::FOREVER {
            timer::start()?;
        }
        let waiter =
            Waiter::Callback { callback: Callback::new(done)?, deadline: timeout.deadline() };
        let mut state = self.state.lock();
        state.waits.make_room()?;
        issued(state.waits.add((), waiter));
        state.source.get_or_insert_with(|| source.clone());
        drop(state);
        self.serve();
        Ok(())
    }

    /// An attempt that is under way may still get a batch. So a cancel then reports no success,
    /// although it ends the wait if the attempt does not.
    pub fn cancel(&self, ticket: WaitId) -> Result<()> {
        let mut state = self.state.lock();
        if let Some((_, is_cancelled)) = state.attempt.as_mut().filter(|it| it.0 == ticket) {
            *is_cancelled = true;
            return Err(NO_SUCH_WAIT);
        }
        state.waits.end(ticket, Err(CANCELLED)).ok_or(NO_SUCH_WAIT)?;
        drop(state);
        self.serve();
        Ok(())
    }

    /// One attempt can wake the next source's worker, and so on through thousands. To spare the
    /// stack, such a wake-up is passed to a timer's thread.
    pub fn wake(&self) {
        let mut state = self.state.lock();
        state.was_woken = true;
        if state.is_served || state.source.is_none() {
            return;
        }
        drop(state);
        match IS_SERVING.get() && !cfg!(loom) && timer::start().is_ok() {
            true => self.alarm.set(Instant::ZERO),
            false => self.serve(),
        }
    }

    /// Brings the waits up to date. One thread at a time does so, and runs no callback meanwhile.
    fn serve(&self) {
        let mut state = self.state.lock();
        state.was_woken = true;
        let Some(source) = state.source.clone().filter(|_| !state.is_served) else { return };
        state.is_served = true;
        drop(state);
        Callbacks::run_after(|| {
            let was_serving = IS_SERVING.replace(true);
            self.make_attempts(source);
            IS_SERVING.set(was_serving);
        });
    }

    fn make_attempts(&self, source: S) {
        let (mut state, mut retry_at) = (self.state.lock(), Instant::NEVER);
        while take(&mut state.was_woken) {
            let was_waiting = take(&mut state.is_waiting);
            let Some(id) = state.waits.first() else {
                if was_waiting {
                    drop(state);
                    source.give_up();
                    state = self.state.lock();
                }
                continue;
            };
            let may_wait = state.waits.len() > 1 || !state.waits.next_deadline().has_passed();
            state.attempt = Some((id, false));
            drop(state);
            let attempt = source.attempt(was_waiting, may_wait);
            state = self.state.lock();
            let is_cancelled = state.attempt.take().is_some_and(|it| it.1);
            match attempt {
                Attempt::Ended(outcome) => _ = state.waits.end(id, outcome),
                Attempt::Waits(_, until) => {
                    (state.is_waiting, retry_at) = (true, until);
                    if is_cancelled {
                        state.waits.end(id, Err(CANCELLED));
                    }
                    while let Some(overdue) = state.waits.first_overdue(Instant::now()) {
                        state.waits.end(overdue, Err(NO_BATCH));
                    }
                }
            }
            // Go on if a wait has had no attempt yet, or if the worker waits for nobody.
            state.was_woken |= state.is_waiting == state.waits.is_empty();
        }
        state.is_served = false;
        // `source` outlives the lock, so its last reference is not dropped here.
        if state.waits.is_empty() {
            state.source = None;
        } else {
            self.alarm.set(state.waits.next_deadline().min(retry_at));
        }
        let ended = state.waits.take_ended();
        drop(state);
        ended.into_iter().for_each(|ended| ended.notify_own());
    }
}

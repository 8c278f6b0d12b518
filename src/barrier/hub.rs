//! The shell around a set of rules: one lock, the waits, and an alarm for their deadlines.
//!
//! Blocking and callback waits take the same path, and differ only in how they are told. Anything
//! here may run a callback, or let another thread return, and either may destroy the handle. So
//! the caller must hold a reference of its own.

use std::collections::BTreeMap;

use super::callbacks::{self, Done};
use super::waits::{Next, WaitId, Waiter, Waits, Want};
use super::{Round, Verdict};
use crate::error::{Result, Status};
use crate::sync::{Alarm, Bell, Instant, Mutex, Timeout, timer};

pub trait Rules {
    type Topic: Ord + Clone;

    /// Does what can be done for `want` now. An error must change nothing.
    fn attempt(&mut self, want: &Want<Self::Topic>) -> Result<Next<Self::Topic>>;

    /// What to tell a wait for `topic` that times out.
    fn progress(&self, topic: &Self::Topic) -> Round;

    /// Called first under the lock.
    fn enter(&mut self) {}

    /// Called last under the lock, to draw the consequences of a change.
    fn settle(&mut self, _waits: &mut Waits<Self::Topic>) {}

    /// When the owner's alarm must ring, apart from the deadlines of waits.
    fn deadline(&self) -> Instant {
        Instant::NEVER
    }
}

/// The callback form of a wait.
pub struct Callback<'a> {
    pub timeout: Timeout,
    /// Learns the wait's id before `done` can run on any thread. It is called under the lock.
    pub issued: &'a dyn Fn(WaitId),
    /// Runs exactly once, unless the wait is refused.
    pub done: Done,
}

struct Locked<R: Rules> {
    rules: R,
    waits: Waits<R::Topic>,
}

pub struct Hub<R: Rules> {
    locked: Mutex<Locked<R>>,
    alarm: Alarm,
}

impl<R: Rules> Hub<R> {
    /// `on_alarm` must call `time_out`, and deal with the rules' own deadline.
    pub fn new(rules: R, on_alarm: impl Fn() + Send + Sync + 'static) -> Self {
        let locked = Mutex::new(Locked { rules, waits: Waits::new() });
        Self { locked, alarm: Alarm::new(on_alarm) }
    }

    pub fn read<T>(&self, look: impl FnOnce(&R, &Waits<R::Topic>) -> T) -> T {
        self.update(|rules, waits| look(rules, waits))
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut R, &mut Waits<R::Topic>) -> T) -> T {
        self.update_and(change, |_| ())
    }

    /// `unlocked` runs after unlocking, and before any callback can hold this thread up.
    #[inline(always)]
    pub fn update_and<T>(
        &self,
        change: impl FnOnce(&mut R, &mut Waits<R::Topic>) -> T,
        unlocked: impl FnOnce(&T),
    ) -> T {
        let mut locked = self.locked.lock();
        let Locked { rules, waits } = &mut *locked;
        rules.enter();
        let result = change(rules, waits);
        rules.settle(waits);
        let deadline = rules.deadline().min(waits.next_deadline());
        let ended = waits.has_ended().then(|| waits.take_ended());
        drop(locked);
        unlocked(&result);
        if deadline != Instant::NEVER {
            self.alarm.set(deadline);
        }
        if let Some(ended) = ended {
            ended.tell();
        }
        result
    }

    pub fn wait(
        &self,
        timeout: Timeout,
        want: impl FnOnce(&R) -> Result<Want<R::Topic>>,
    ) -> Verdict {
        let (deadline, bell) = (timeout.deadline(), Bell::of_this_thread());
        let id = match self.update(|rules, waits| {
            let (want, next) = first_attempt(rules, waits, want)?;
            Result::<_>::Ok(waits.add(want, next, Waiter::Thread(bell.clone())))
        }) {
            Ok(id) => id,
            Err(refusal) => return refusal.into(),
        };
        if timeout.waits() {
            callbacks::catch_up();
        }
        let mut in_time = timeout.waits();
        loop {
            let rings = bell.listen();
            let verdict = self.update(|rules, waits| {
                if !in_time {
                    give_up(rules, waits, id);
                }
                waits.collect(id)
            });
            match verdict {
                Some(verdict) => return verdict,
                None => in_time = bell.wait(rings, deadline),
            }
        }
    }

    pub fn wait_async(
        &self,
        Callback { timeout, issued, done }: Callback,
        want: impl FnOnce(&R) -> Result<Want<R::Topic>>,
    ) -> Result<()> {
        let deadline = if timeout.waits() { timeout.deadline() } else { Instant::NEVER };
        if deadline != Instant::NEVER {
            timer::start()?;
        }
        // Stays out here if the wait is refused, so that it is not dropped under the lock.
        let mut waiter = Some(Waiter::Callback(done, deadline));
        let id = self.update(|rules, waits| {
            let (want, next) = first_attempt(rules, waits, want)?;
            let id = waits.add(want, next, waiter.take().expect("it is taken once"));
            issued(id);
            Result::<_>::Ok(id)
        })?;
        if !timeout.waits() {
            self.update(|rules, waits| give_up(rules, waits, id));
        }
        Ok(())
    }

    pub fn cancel(&self, id: WaitId) -> Result<()> {
        self.update(|_, waits| {
            let too_late = Status::NotFound.because(c"that wait has ended, or never began");
            if waits.cancel(id) { Ok(()) } else { Err(too_late) }
        })
    }

    /// Ends the callback waits whose own timeout has passed.
    pub fn time_out(&self, now: Instant) {
        self.update(|rules, waits| {
            // Thousands may time out together, and should share one list of the missing.
            let mut rounds = BTreeMap::new();
            while let Some(id) = waits.first_overdue(now) {
                waits.end(id, |topic| {
                    let round =
                        rounds.entry(topic.clone()).or_insert_with(|| rules.progress(topic));
                    Verdict::failure(Status::Timeout, round.clone())
                });
            }
        });
    }
}

fn give_up<R: Rules>(rules: &R, waits: &mut Waits<R::Topic>, id: WaitId) {
    waits.end(id, |topic| Verdict::failure(Status::Timeout, rules.progress(topic)));
}

type Attempted<T> = (Want<T>, Next<T>);

fn first_attempt<R: Rules>(
    rules: &mut R,
    waits: &Waits<R::Topic>,
    want: impl FnOnce(&R) -> Result<Want<R::Topic>>,
) -> Result<Attempted<R::Topic>> {
    waits.check_room()?;
    let want = want(rules)?;
    let next = rules.attempt(&want)?;
    Ok((want, next))
}

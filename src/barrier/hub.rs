//! The shell around a set of rules: one lock, the waits, and an alarm for their deadlines.
//!
//! Blocking and callback waits take the same path, and differ only in how they are told. Anything
//! here may run a callback, or let another thread return, and either may destroy the handle. So
//! the caller must hold a reference of its own.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::callbacks::{self, Done};
use super::topic::Topic;
use super::waits::{Next, WaitId, Waiter, Waits, Want};
use super::{MAX_MEMBERS, MemberId, Round, Verdict};
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::observe::log::{self, Level};
use crate::sync::{Alarm, Arc, Bell, Event, Instant, Mutex, ThreadId, Timeout, fail_point, timer};

/// How many of the missing a member's own timeout lists. If each of many members had them all
/// listed, a round would take quadratic time.
const LISTED_FOR_A_MEMBER: usize = 64;

pub trait Rules {
    /// Does what can be done for `want` now. An error must change nothing.
    fn attempt(&mut self, want: &Want) -> Result<Next>;

    /// What to tell a wait for `topic` that times out, with at most `listed` of the missing.
    fn progress(&self, topic: &Topic, listed: usize) -> Round;

    /// Refuses all further work, and gives up what was under way.
    fn abandon(&mut self);

    fn phase_name(&self, _index: usize) -> &str {
        ""
    }

    /// Called first under the lock.
    fn enter(&mut self) {}

    /// Called last under the lock, to draw the consequences of a change. True if those who sleep on
    /// `Hub::news` must look again.
    fn settle(&mut self, waits: &mut Waits) -> bool;

    /// When the owner's alarm must ring, apart from the deadlines of waits.
    fn deadline(&self) -> Instant {
        Instant::NEVER
    }
}

/// What a member's or an onlooker's own timeout gives.
pub fn timed_out(rules: &dyn Rules, topic: &Topic, member: Option<MemberId>) -> Verdict {
    let listed = if member.is_some() { LISTED_FOR_A_MEMBER } else { MAX_MEMBERS };
    Verdict::failure(Status::Timeout, rules.progress(topic, listed))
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
    waits: Waits,
}

pub struct Hub<R: Rules> {
    locked: Mutex<Locked<R>>,
    alarm: Alarm,
    /// For waiters who are not in the list of waits.
    pub news: Event,
    pub listing: Arc<Listing>,
}

impl<R: Rules> Hub<R> {
    /// `on_alarm` must call `time_out`, and deal with the rules' own deadline.
    pub fn new(
        rules: R,
        listing: Arc<Listing>,
        on_alarm: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let locked = Mutex::new(Locked { rules, waits: Waits::default() });
        Self { locked, alarm: Alarm::new(on_alarm), news: Event::default(), listing }
    }

    pub fn read<T>(&self, look: impl FnOnce(&R, &Waits) -> T) -> T {
        self.update(|rules, waits| look(rules, waits))
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut R, &mut Waits) -> T) -> T {
        let (mut change, mut result) = (Some(change), None);
        self.transact(&mut |rules, waits| result = change.take().map(|it| it(rules, waits)));
        result.expect("the change has run")
    }

    /// A panic may leave the state half changed, so it closes the object, which ends every wait.
    fn transact(&self, change: &mut dyn FnMut(&mut R, &mut Waits)) {
        let mut locked = self.locked.lock();
        let Locked { rules, waits } = &mut *locked;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            rules.enter();
            change(rules, waits);
            fail_point("barrier change");
            rules.settle(waits)
        }));
        if outcome.is_err() {
            log::write(Level::Error, &self.listing, format_args!("a bug in Weir has closed it"));
            rules.abandon();
            waits.end_if(
                &Status::Closed.because(c"a bug in Weir closed the object").into(),
                &|_| true,
            );
        }
        let deadline = rules.deadline().min(waits.next_deadline());
        let ended = waits.take_ended();
        drop(locked);
        if !matches!(outcome, Ok(false)) {
            self.news.notify_all();
        }
        if deadline != Instant::NEVER {
            self.alarm.set(deadline);
        }
        if let Some(ended) = ended {
            ended.tell();
        }
        if let Err(panic) = outcome {
            resume_unwind(panic);
        }
    }

    pub fn wait(&self, timeout: Timeout, want: &dyn Fn(&R) -> Result<Want>) -> Verdict {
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
        want: &dyn Fn(&R) -> Result<Want>,
    ) -> Result<()> {
        let deadline = if timeout.waits() { timeout.deadline() } else { Instant::NEVER };
        if deadline != Instant::NEVER {
            timer::start()?;
        }
        // Stays out here if the wait is refused, so that it is not dropped under the lock.
        let mut waiter = Some(Waiter::Callback { done, deadline, origin: ThreadId::current() });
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
            // Thousands of onlookers may time out together, and should share one list of the missing.
            let mut latest = None;
            while let Some((id, want)) = waits.first_overdue(now) {
                let key = (want.topic.clone(), want.member.is_some());
                latest.take_if(|(known, _)| *known != key);
                let fresh = || (key, timed_out(rules, &want.topic, want.member));
                let (_, verdict) = latest.get_or_insert_with(fresh);
                waits.end(id, verdict.clone());
            }
        });
    }
}

fn give_up(rules: &dyn Rules, waits: &mut Waits, id: WaitId) {
    if let Some(want) = waits.want(id) {
        waits.end(id, timed_out(rules, &want.topic, want.member));
    }
}

fn first_attempt<R: Rules>(
    rules: &mut R,
    waits: &mut Waits,
    want: &dyn Fn(&R) -> Result<Want>,
) -> Result<(Want, Next)> {
    waits.make_room()?;
    let want = want(rules)?;
    let next = rules.attempt(&want)?;
    Ok((want, next))
}

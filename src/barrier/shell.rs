//! What surrounds each object's policy: one lock, the clock, an alarm, and the ways to wait.
//!
//! Every change goes through [`Shell::update_within`], whose caller must hold a reference.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::policy::condition::{Next, Want};
use super::policy::stops::Countdown;
use super::policy::verdict::{Round, Verdict};
use super::policy::waitlist::Waitlist;
use super::report::objects::Report;
use super::report::trace::Tracks;
use crate::common::callbacks::{Callback, Callbacks};
use crate::common::waits::{WaitId, Waiter, block};
use crate::error::{Result, Status};
use crate::observe::log::{self, Level};
use crate::observe::{Listing, Metrics, Source, State};
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{
    Alarm, Arc, Bell, Event, Instant, Mutex, OwnLine, Pace, Timeout, Weak, fail_point, timer,
};

/// A barrier's completion step. It runs once for each complete round, before anybody is released.
pub type Step = Box<dyn Fn(&Round) + Send + Sync>;

/// The callback form of a wait.
pub struct AsyncWait<'a> {
    pub timeout: Timeout,
    /// This learns the wait's id under the lock, and so before the callback can run on any thread.
    pub issued: &'a dyn Fn(WaitId),
}

/// This and the structs inside it are `repr(C)`, and each starts with the fields that an arrival
/// writes. So those share a cache line with the lock, and an arrival fetches few lines from other
/// cores.
#[repr(C)]
pub struct Shell<P> {
    locked: Mutex<Locked<P>>,
    /// A copy of the policy's generation that can be watched without the lock, and its event.
    generation: OwnLine<(AtomicU32, Event)>,
    step: Option<Step>,
    alarm: Alarm,
    pub listing: Listing,
}

#[repr(C)]
struct Locked<P> {
    policy: P,
    waits: Waitlist,
    tracks: Tracks,
}

impl<P: Report> Shell<P> {
    pub fn new(name: Option<&str>, mut policy: P, step: Option<Step>) -> Result<Arc<Self>> {
        if policy.rounds().is_some_and(|rounds| rounds.limit.time != Timeout::FOREVER) {
            timer::start()?;
        }
        let (waits, tracks, generation) = Default::default();
        let listing = Listing::new(P::KIND, name);
        let shell = Arc::new_cyclic(|weak: Weak<Self>| Self {
            locked: Mutex::new(Locked { policy, waits, tracks }),
            generation,
            step,
            alarm: Alarm::new(listing.family(), move || {
                weak.upgrade().map_or((), |shell| shell.on_alarm())
            }),
            listing,
        });
        shell.listing.publish(&shell);
        Ok(shell)
    }

    pub fn read<T>(&self, look: impl FnOnce(&P, &Waitlist) -> T) -> T {
        let Locked { policy, waits, .. } = &mut *self.locked.lock();
        waits.now = Instant::now();
        look(policy, waits)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut P, &mut Waitlist) -> T) -> T {
        self.update_within(Timeout::FOREVER, change)
    }

    /// Applies a change for a call that has `timeout`, and runs any completion step that is then
    /// due.
    pub fn update_within<T>(
        &self,
        timeout: Timeout,
        change: impl FnOnce(&mut P, &mut Waitlist) -> T,
    ) -> T {
        let (mut change, mut result) = (Some(change), None);
        let mut sealed = self.apply(timeout, &mut |policy, waits| {
            result = change.take().map(|change| change(policy, waits));
        });
        while let (Some(round), Some(step)) = (sealed, &self.step) {
            step(&round);
            let verdict = Verdict::success(round);
            sealed = self.apply(timeout, &mut |policy, waits| policy.finish(&verdict, waits));
        }
        result.expect("the change has run")
    }

    /// Locks, decides, unlocks, and wakes. Returns the round whose step is now due. The change is
    /// `dyn`, because a copy of this for each caller would be a tenth of the library.
    fn apply(
        &self,
        timeout: Timeout,
        change: &mut dyn FnMut(&mut P, &mut Waitlist),
    ) -> Option<Round> {
        let mut locked = self.locked.lock();
        let Locked { policy, waits, tracks } = &mut *locked;
        let (now, old_generation) = (Instant::now(), policy.generation());
        policy.set_time(now, waits);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            change(policy, waits);
            fail_point("barrier change");
            let sealed = policy.settle(waits);
            tracks.write(policy, &self.listing, now);
            sealed
        }));
        if outcome.is_err() {
            self.close_after_panic(policy, waits);
        }
        let (generation, event) = &self.generation.0;
        let is_new_generation = policy.generation() != old_generation;
        if is_new_generation {
            // Release: pairs with the Acquire in `wait_for_generation`.
            generation.store(policy.generation(), Release);
        }
        let (next_check, ended) = (policy.next_check(waits), waits.take_ended());
        drop(locked);
        if is_new_generation {
            event.notify_all();
        }
        self.alarm.set(next_check);
        if let Some(ended) = ended {
            ended.notify_by(now.after(timeout));
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// The state may be half changed, so all work is given up, even that of a sealed round.
    fn close_after_panic(&self, policy: &mut P, waits: &mut Waitlist) {
        log::write(Level::Error, &self.listing, format_args!("a bug in Weir has closed it"));
        policy.rounds().into_iter().for_each(|rounds| rounds.sealed = None);
        policy.close(&Status::Closed.because(c"a bug in Weir closed the object").into(), waits);
    }

    /// Ends the round if it has passed its limit, and the callback waits that have timed out.
    pub fn on_alarm(&self) {
        self.update_within(Timeout::NO_WAIT, |policy, waits| {
            if let Some(Verdict { outcome: Err(error), .. }) = policy.expire(waits) {
                let evicts = policy.rounds().is_some_and(|rounds| rounds.limit.evicts);
                let fate = if evicts { ", now evicted" } else { "" };
                log::write(Level::Warning, &self.listing, format_args!("{error}{fate}"));
            }
        });
        self.update_within(Timeout::NO_WAIT, |policy, waits| policy.time_out_callbacks(waits));
    }

    /// Blocks until the generation is no longer `known`, or until `deadline`, and returns it.
    pub fn wait_for_generation(&self, known: u32, deadline: Instant, pace: Pace) -> u32 {
        let (generation, event) = &self.generation.0;
        // Acquire: pairs with the Release in `apply`, so a member sees what all wrote before.
        let latest = || generation.load(Acquire);
        if latest() == known && deadline != Instant::ZERO {
            Callbacks::run_deferred_by(deadline);
            event.wait_at(pace, deadline, || latest() != known);
        }
        latest()
    }

    /// Blocks until the wait that `want` describes has ended.
    pub fn wait(&self, timeout: Timeout, want: impl FnOnce(&P) -> Result<Want>) -> Verdict {
        let bell = Bell::of_this_thread();
        let begun = self.update_within(timeout, |policy, waits| {
            let (want, next) = first_attempt(policy, waits, |policy, _| want(policy))?;
            let id = waits.add(want, next, Waiter::Thread(bell.clone()));
            Result::<_>::Ok((id, waits.now, waits.collect(id)))
        });
        let (id, mut countdown) = match begun {
            Ok((id, now, None)) => (id, Countdown::new(now, timeout)),
            Ok((_, _, Some(verdict))) => return verdict,
            Err(refusal) => return refusal.into(),
        };
        while let Some(next_check) = countdown.next_check(Instant::now()) {
            let collect = || self.locked.lock().waits.collect(id);
            let verdict = block(&bell, next_check, |is_time_to_check| match collect() {
                None if !is_time_to_check => None,
                verdict => Some(verdict),
            });
            if let Some(verdict) = verdict {
                return verdict;
            }
        }
        self.update_within(timeout, |policy, waits| {
            policy.time_out(id, waits);
            waits.collect(id).expect("the wait has ended")
        })
    }

    /// Begins a wait that ends in `callback`. That runs exactly once, unless this fails.
    pub fn wait_async(
        &self,
        AsyncWait { timeout, issued }: AsyncWait,
        callback: Callback<Verdict>,
        want: impl FnOnce(&mut P, Instant) -> Result<Want>,
    ) -> Result<()> {
        let lasts = timeout.or(Timeout::FOREVER);
        if lasts != Timeout::FOREVER {
            timer::start()?;
        }
        // A refused callback stays out here, so that it is not dropped under the lock.
        let mut callback = Some(callback);
        let id = self.update_within(timeout, |policy, waits| {
            let (want, next) = first_attempt(policy, waits, want)?;
            let (callback, deadline) =
                (callback.take().expect("it is there"), waits.now.after(lasts));
            let id = waits.add(want, next, Waiter::Callback { callback, deadline });
            issued(id);
            Result::<_>::Ok(id)
        })?;
        // The wait may end by the change that it has made, so it times out only afterwards.
        if !timeout.waits() {
            self.update_within(timeout, |policy, waits| policy.time_out(id, waits));
        }
        Ok(())
    }
}

fn first_attempt<P: Report>(
    policy: &mut P,
    waits: &mut Waitlist,
    want: impl FnOnce(&mut P, Instant) -> Result<Want>,
) -> Result<(Want, Next)> {
    waits.make_room()?;
    let want = want(policy, waits.now)?;
    let next = policy.attempt(&want, waits.now)?;
    Ok((want, next))
}

impl<P: Report> Source for Shell<P> {
    fn metrics(&self, metrics: &mut Metrics) {
        self.read(P::snapshot).write(metrics);
    }

    fn state(&self, out: &mut State) {
        self.read(|policy, waits| policy.describe(waits, out));
    }
}

//! The lock, the clock, the alarms and the callbacks around the generator's state.
//!
//! A drop callback may be slow, and is nearly always for another caller's sequence. So drops run on
//! a timer thread, under an alarm of their own, where they delay neither a call nor a deadline.
//! They run in the call that finds them only where no timer will: on the host's clock, and after
//! the handle is destroyed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::policy::{Options, Policy, PrefixHasher};
use super::report::{self, Tracks};
use super::state::{Kind, State};
use crate::common::waits::Waits;
use crate::error::{Result, Status};
use crate::observe::log::{self, Level};
use crate::observe::{self, Listing, Metrics, Source};
use crate::sync::{Alarm, Arc, Bell, Family, Instant, Mutex, Weak, panic, timer};

/// How many sequences one ring of the alarm expires, so that it never holds the lock for long.
const EXPIRIES_AT_ONCE: usize = 1024;

/// The host's callbacks.
pub trait Host: Send + Sync {
    /// A `reason` of `None` stands for success.
    fn dropped(&self, data: usize, reason: Option<Status>);
    fn ready(&self);
}

pub type Handle = Arc<Shell>;

pub struct Shell {
    pub state: Mutex<State<Handle>>,
    pub options: Options,
    pub hasher: PrefixHasher,
    pub host: Box<dyn Host>,
    pub listing: Arc<Listing>,
    pub bell: Arc<Bell>,
    /// `None` on the host's clock.
    alarms: Option<Alarms>,
}

struct Alarms {
    deadlines: Alarm,
    drops: Alarm,
}

impl Shell {
    pub fn new(
        name: Option<&str>,
        options: Options,
        host_clock: bool,
        host: Box<dyn Host>,
    ) -> Result<Handle> {
        let options = options.resolve()?;
        let hasher = PrefixHasher::new(options.block_size);
        let policy = Policy::new(options, hasher.clone())?;
        let listing = Arc::new(Listing::new("generator", name));
        let state = State::new(policy, options, host_clock, Tracks::new(listing.clone()))?;
        let shell = Arc::new_cyclic(|shell| {
            let alarms = (!host_clock).then(|| Alarms {
                deadlines: alarm(listing.family(), &shell, Self::expire),
                drops: alarm(listing.family(), &shell, Self::deliver_drops),
            });
            let (state, bell) = (Mutex::new(state), Arc::default());
            Self { state, options, hasher, host, listing, bell, alarms }
        });
        shell.listing.publish(&shell);
        Ok(shell)
    }

    /// Call this before taking on anything that has a deadline.
    pub fn prepare_alarms(&self) -> Result<()> {
        if self.alarms.is_some() { timer::start() } else { Ok(()) }
    }

    /// Makes a change under the lock, and then does all that follows from it. `by` is when the call
    /// must return. The caller must own a handle, since a callback may destroy the host's.
    ///
    /// A panic closes the generator. If the change itself was made by then, its result stands.
    pub fn change<R>(
        &self,
        by: Instant,
        change: impl FnOnce(&mut State<Handle>, Instant) -> Result<R>,
    ) -> Result<R> {
        let (mut change, mut result) = (Some(change), None);
        let outcome =
            self.transact(by, &mut |state, now| result = change.take().map(|it| it(state, now)));
        result.unwrap_or_else(|| Err(outcome.expect_err("only a panic stops a change")))
    }

    /// Does the same for a change that cannot fail. A panic is in the log.
    pub fn update(&self, by: Instant, mut update: impl FnMut(&mut State<Handle>, Instant)) {
        let _ = self.transact(by, &mut update);
    }

    fn transact(
        &self,
        by: Instant,
        change: &mut dyn FnMut(&mut State<Handle>, Instant),
    ) -> Result<()> {
        let mut state = self.state.lock();
        let now = state.now();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            change(&mut state, now);
            state.settle(now);
        }));
        let outcome = outcome.map_err(|cause| {
            state.break_down();
            let text = format!("a bug in Weir has closed it: {}", panic::describe(&*cause));
            log::write(Level::Error, &self.listing, format_args!("{text}"));
            Status::InternalError.with(text)
        });
        let ended = state.waits.each_mut().map(Waits::take_ended);
        let (is_ready, deadline) = (state.take_readiness(), state.next_deadline());
        let has_drops = state.has_drops() && !state.is_dropping;
        let alarms = self.alarms.as_ref().filter(|_| !state.is_destroyed && !state.is_broken());
        drop(state);

        alarms.inspect(|it| it.deadlines.set(deadline));
        let timer = alarms.filter(|_| has_drops && timer::start().is_ok());
        timer.inspect(|it| it.drops.set(Instant::ZERO));
        ended.into_iter().flatten().for_each(|ended| ended.notify_by(by));
        if is_ready {
            self.host.ready();
        }
        if has_drops && timer.is_none() {
            self.deliver_drops();
        }
        outcome
    }

    fn expire(&self) {
        self.update(Instant::ZERO, |state, now| {
            if let Ok(policy) = state.sound_policy() {
                policy.expire(now, EXPIRIES_AT_ONCE);
            }
        });
    }

    /// A callback that causes more drops leaves them to this loop, so callbacks never nest.
    fn deliver_drops(&self) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_dropping, true) {
            return;
        }
        while let Some((data, reason)) = state.take_drop() {
            drop(state);
            self.host.dropped(data, reason);
            state = self.state.lock();
        }
        state.is_dropping = false;
        let is_awaited = !state.waits[Kind::Close as usize].is_empty();
        drop(state);
        if is_awaited {
            self.update(Instant::ZERO, |_, _| ());
        }
    }
}

fn alarm(family: Family, shell: &Weak<Shell>, action: fn(&Shell)) -> Alarm {
    let shell = shell.clone();
    Alarm::new(family, move || shell.upgrade().into_iter().for_each(|shell| action(&shell)))
}

impl Source for Shell {
    fn metrics(&self, metrics: &mut Metrics) {
        let state = self.state.lock();
        let blocked = state.waits[Kind::Submit as usize].len();
        let figures = (!state.is_broken()).then(|| state.policy.figures());
        drop(state);
        figures.inspect(|figures| report::metrics(figures, blocked, metrics));
    }

    fn state(&self, out: &mut observe::State) {
        let state = self.state.lock();
        if state.is_broken() {
            return out.summary(format_args!("closed by a bug in Weir"));
        }
        let waits = state.waits.each_ref().map(Waits::len);
        report::dump(&state.policy, &state.steps_out, waits, state.host_time, out);
    }
}

//! When a model reads the clock.
//!
//! A model with a delay or a timeout is *timed*, and reads it for every call. Any other needs the
//! time only for its statistics and for ages in a dump. It too reads it for every call, until its
//! samplers start to skip. Then it is *hurried*: it reads the clock for the samples alone, and an
//! alarm ends the hurry before its idea of the time can be far behind.
//!
//! Most readings are a quick clock's estimates. One that reaches the next deadline is checked.

use super::model::{Shared, State};
use super::policy::InstanceId;
use crate::error::Result;
use crate::observe::Sampler;
use crate::sync::{Instant, QuickClock, Timeout, timer};

const LONGEST_HURRY: Timeout = Timeout(10_000_000);
/// The samplers' tick is about four milliseconds.
const TICK_SHIFT: u32 = 22;

#[derive(Default)]
pub(super) struct Pace {
    pub is_timed: bool,
    pub is_hurried: bool,
    payloads: Sampler,
    batches: Sampler,
    clock: QuickClock,
    last_event: Instant,
}

fn tick(now: Instant) -> Instant {
    Instant(now.0 >> TICK_SHIFT)
}

impl State {
    pub fn start_timing(&mut self) -> Result<()> {
        timer::start()?;
        (self.pace.is_timed, self.pace.is_hurried) = (true, false);
        Ok(())
    }

    pub fn read_clock(&mut self) {
        match self.pace.clock.estimate() {
            Some(now) if now < self.policy.next_deadline() => self.policy.advance(now),
            _ => self.read_true_clock(),
        }
    }

    pub fn read_true_clock(&mut self) {
        self.policy.advance(self.pace.clock.read());
    }

    /// Keeps up with the time, and reads the clock in any case if `must`.
    pub fn keep_time(&mut self, must: bool) {
        if must || !self.pace.is_hurried {
            self.read_clock();
        }
    }

    /// How many payloads an arrival stands for.
    pub fn sample_arrival(&mut self, model: &Shared) -> u8 {
        let tick = tick(self.policy.now());
        let stands_for = self.pace.payloads.weight(tick);
        self.sample(model, stands_for)
    }

    /// How many batches the one that has just started stands for.
    pub fn sample_batch(&mut self, model: &Shared, id: InstanceId) -> u8 {
        let tick = tick(self.policy.now());
        let stands_for = self.pace.batches.weight(tick);
        let stands_for = self.sample(model, stands_for);
        if stands_for > 0 {
            self.policy.restart(id);
        }
        stands_for
    }

    /// The time of an event in a trace, for a step that has kept time. It waits for no lock.
    pub fn time_event(&mut self) -> Instant {
        let Pace { is_hurried, clock, last_event, .. } = &mut self.pace;
        let now = match is_hurried {
            true => clock.estimate().unwrap_or_else(|| clock.read()),
            false => self.policy.now(),
        };
        // A true reading can be a little behind the estimate before it.
        *last_event = Instant(now.0.max(last_event.0));
        *last_event
    }

    fn sample(&mut self, model: &Shared, stands_for: u64) -> u8 {
        match (stands_for, self.pace.is_hurried) {
            // Nothing is ever due in a model that is not timed, so this changes only the time.
            (1.., true) => self.read_true_clock(),
            (0, false) if !self.pace.is_timed => self.hurry(model),
            _ => {}
        }
        stands_for as u8
    }

    #[cold]
    fn hurry(&mut self, model: &Shared) {
        self.pace.is_hurried = timer::start().is_ok();
        // Without a timer it stays at reading the clock, and does not ask for one again.
        self.pace.is_timed = !self.pace.is_hurried;
        model.alarm.set(self.policy.now().after(LONGEST_HURRY));
    }
}

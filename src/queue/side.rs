//! Those who wait for room, or those who wait for an item.

use super::Shared;
use super::ring::{Miss, Ring};
use crate::observe::Durations;
use crate::observe::trace::{self, Name, Track};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Event, Instant, Mutex, OwnLine, Patience, Spin, Timeout, back_off};

const BLOCKED: &Name = &Name("blocked", "callers");

/// A push or a pop that does not wait.
pub(super) type Attempt<'a> = &'a dyn Fn() -> Result<usize, Miss>;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Push,
    Pop,
}

impl Role {
    pub fn callers(self) -> &'static str {
        match self {
            Self::Push => "pushers",
            Self::Pop => "poppers",
        }
    }

    fn meet_other_side(self, ring: &Ring) {
        match self {
            Self::Push => ring.meet_consumers(),
            Self::Pop => ring.meet_producers(),
        }
    }
}

pub(super) struct Side {
    role: Role,
    /// Relaxed throughout: a sleeper raises it and then meets the other side in the ring. That
    /// spares every push and pop the fence that notifying takes.
    sleepers: AtomicUsize,
    event: Event,
    patience: OwnLine<Patience>,
    record: Mutex<Record>,
    track: Track,
}

/// Kept only of those who sleep, beside which it costs nothing.
#[derive(Clone, Default)]
pub struct Record {
    pub sleepers: u64,
    /// Some have slept, and none has left, since then.
    pub since: Instant,
    pub sleeps: Durations,
}

impl Side {
    pub fn new(role: Role) -> Self {
        let (sleepers, event, patience, record, track) = Default::default();
        Self { role, sleepers, event, patience, record, track }
    }

    pub fn has_sleepers(&self) -> bool {
        self.sleepers.load(Relaxed) != 0
    }

    pub fn wake_one(&self) {
        self.event.notify_one();
    }

    pub fn wake_all(&self) {
        self.event.notify_all();
    }

    pub fn record(&self) -> Record {
        self.record.lock().clone()
    }

    /// Goes on after `miss`. Only `surely` need be right when it says `Blocked`.
    pub fn wait(
        &self,
        queue: &Shared,
        miss: Miss,
        timeout: Timeout,
        glance: Attempt,
        surely: Attempt,
    ) -> Result<usize, Miss> {
        if miss == Miss::Closed || !timeout.waits() {
            return insist(surely);
        }
        let (ring, deadline, mut outcome) = (&queue.ring, timeout.deadline(), Err(miss));
        let ready = &mut || {
            outcome = glance();
            matches!(outcome, Ok(_) | Err(Miss::Closed))
        };
        let spin = if ring.is_large() { Spin::LAZY } else { Spin::BRISK };
        // It spins however that has fared: the two sides stream only once one has outwaited a switch
        // on the other's core, and without the spin every ringful costs two switches for good. But a
        // rival on another core does this thread's work as well, so the core is better given away.
        if miss == Miss::Blocked && queue.has_cores_to_spin && spin.until(ready) {
            return outcome;
        }
        let head = ring.head();
        if self.patience.0.give_way(deadline, ready, || ring.head() > head + ring.capacity()) {
            return outcome;
        }
        let _sleeper = Sleeper::new(self, queue);
        self.role.meet_other_side(&queue.ring);
        self.event.sleep_until(deadline, &mut || {
            outcome = insist(surely);
            !matches!(outcome, Err(Miss::Blocked))
        });
        outcome
    }

    fn trace(&self, queue: &Shared, record: &Record, time: Instant) {
        let Some(mut recorder) = trace::recorder() else { return };
        let callers = self.role.callers();
        let track = recorder.track(&self.track, &queue.listing, format_args!("blocked {callers}"));
        recorder.count(track, time, BLOCKED, record.sleepers);
    }
}

/// Counts among its side's sleepers until it is dropped.
struct Sleeper<'a> {
    side: &'a Side,
    queue: &'a Shared,
    since: Instant,
}

impl<'a> Sleeper<'a> {
    fn new(side: &'a Side, queue: &'a Shared) -> Self {
        let (since, mut record) = (Instant::now(), side.record.lock());
        if record.sleepers == 0 {
            record.since = since;
        }
        record.sleepers += 1;
        side.trace(queue, &record, since);
        side.sleepers.fetch_add(1, Relaxed);
        Self { side, queue, since }
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        self.side.sleepers.fetch_sub(1, Relaxed);
        if std::thread::panicking() {
            // It may have been woken for an item or a slot, which another must now take.
            self.side.wake_all();
        }
        let (now, mut record) = (Instant::now(), self.side.record.lock());
        (record.sleepers, record.since) = (record.sleepers - 1, now);
        record.sleeps.record(now.since(self.since));
        self.side.trace(self.queue, &record, now);
    }
}

/// Repeats `attempt` until nobody is in its way.
pub(super) fn insist(attempt: Attempt) -> Result<usize, Miss> {
    let mut tries = 0;
    loop {
        match attempt() {
            Err(Miss::Contended) => back_off(&mut tries),
            outcome => return outcome,
        }
    }
}

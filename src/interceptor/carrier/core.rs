//! The state that a carrier's threads and its callers share.
//!
//! A rank is *quiet* when no thread is busy, no interceptor is queued, and nobody has a [`Hold`].
//! All three change only under the one lock, and only a quiet rank can end its run. Lock order:
//! a desk, then `state`, then a mailbox or the run's ledger.

use slab::Slab;

use super::actor::Actor;
use super::desk::Desk;
use super::ending::Farewell;
use super::judge::{Judge, Report};
use super::mailbox::Mailbox;
use super::report::{Outcomes, Sighting};
use super::roster::{Roster, Seats};
use super::run::Run;
use super::worker::Worker;
use crate::error::{Result, Status};
use crate::interceptor::builtin::Deferrals;
use crate::interceptor::graph::Plan;
use crate::interceptor::{Failure, Host, Outcome, Transport};
use crate::observe::trace::Track;
use crate::observe::{Durations, Listing};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicU32};
use crate::sync::{
    Arc, Bell, BiasedLock, Event, Instant, JoinHandle, Mutex, MutexGuard, OwnLine, SpinLock,
    ThreadId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase(u8);

impl Phase {
    pub const RUNNING: Self = Self(0);
    pub const DRAINING: Self = Self(1);
    /// The outcome is known. Messages are released until the rank is quiet.
    pub const HALTING: Self = Self(2);
    pub const IDLE: Self = Self(3);

    /// Whether new work may come in.
    pub fn admits(self) -> bool {
        self == Self::RUNNING
    }

    pub fn handles(self) -> bool {
        self.0 <= Self::DRAINING.0
    }
}

type Home<H> = Mailbox<<H as Host>::Body, Box<Actor<H>>>;

pub struct Core<H: Host> {
    pub plan: Plan,
    pub rank: u32,
    pub root_scope: usize,
    pub transport: Option<Arc<Transport<H>>>,
    pub has_threads: bool,
    pub(super) mailboxes: Box<[Home<H>]>,
    pub(super) seats: Seats,
    pub(super) desks: Box<[Arc<BiasedLock<Desk<H>>>]>,
    pub(super) doorbell: Option<H::Doorbell>,
    pub(super) listing: Listing,
    /// By a meter's series.
    pub(super) handler_times: Box<[OwnLine<SpinLock<Durations>>]>,
    /// Written under the lock.
    pub(super) phase: AtomicU8,
    pub(super) busy: Busy<H>,
    pub deferrals: Mutex<Deferrals<H>>,
}

/// What is written often, away from the cache lines that every send reads.
#[repr(align(128))]
pub(super) struct Busy<H: Host> {
    pub state: Mutex<State<H>>,
    /// Posters wait here for any mailbox's room.
    pub room: Event,
    pub run_ends: Bell,
    /// For a trace: the track of what comes from outside, and the number of the last arrow.
    pub posts: Track,
    pub arrows: AtomicU32,
    /// What the last dump saw of each seat.
    pub sightings: Mutex<Vec<Sighting>>,
}

impl<H: Host> Busy<H> {
    pub fn new(state: State<H>) -> Self {
        let (room, run_ends, posts, arrows, sightings) = Default::default();
        Self { state: Mutex::new(state), room, run_ends, posts, arrows, sightings }
    }
}

pub(super) struct State<H: Host> {
    pub roster: Roster,
    pub busy_threads: usize,
    pub holds: usize,
    /// The thread of each hold that lasts for one call, which may be calling the host.
    pub visitors: Vec<ThreadId>,
    pub threads: Vec<JoinHandle>,
    /// Without threads: what a caller borrows to run the loop. Absent while one does.
    pub spare_worker: Option<Box<Worker<H>>>,
    /// The last poll found nothing, and the host has not been told of work since.
    pub awaits_ready: bool,
    /// Those who wait for room: in which mailbox, and since when.
    pub posters: Slab<(usize, Instant)>,

    /// Present unless the phase is idle.
    pub run: Option<Arc<Run<H>>>,
    pub runs_started: u64,
    pub outcomes: Outcomes,
    /// That of the present run, once it is halting.
    pub verdict: Outcome,
    /// The run that was started last, which may have ended.
    pub latest: Option<Arc<Run<H>>>,
    /// Why no further run can start.
    pub lost: Option<Failure>,
    pub farewell: Option<Farewell>,
    pub is_wrapping_up: bool,
    pub is_closed: bool,
    pub is_destroyed: bool,

    /// What rank 0 was last told, and whether it has asked what is left undone.
    pub reported: Option<Report>,
    pub is_asked: bool,
    pub judge: Judge,
}

impl<H: Host> State<H> {
    pub fn new(roster: Roster) -> Self {
        Self {
            roster,
            busy_threads: 0,
            holds: 0,
            visitors: Vec::with_capacity(8),
            threads: Vec::new(),
            spare_worker: None,
            awaits_ready: true,
            posters: Slab::new(),
            run: None,
            runs_started: 0,
            outcomes: Outcomes::default(),
            verdict: Ok(()),
            latest: None,
            lost: None,
            farewell: None,
            is_wrapping_up: false,
            is_closed: false,
            is_destroyed: false,
            reported: None,
            is_asked: false,
            judge: Judge::default(),
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.busy_threads == 0 && self.holds == 0 && self.roster.is_empty()
    }
}

pub(super) type Locked<'a, H> = MutexGuard<'a, State<H>>;

impl<H: Host> Core<H> {
    pub(super) fn lock(&self) -> Locked<'_, H> {
        self.busy.state.lock()
    }

    pub fn phase(&self) -> Phase {
        // Acquire: pairs with the Release in `set_phase`.
        Phase(self.phase.load(Acquire))
    }

    /// For the hottest paths, which learn nothing else from the phase.
    pub fn seems_to_handle(&self) -> bool {
        // Relaxed: a late look lets one more message through, as an early one would have.
        Phase(self.phase.load(Relaxed)).handles()
    }

    /// For under the lock of a scheduled mailbox.
    pub(super) fn seems_to_admit(&self) -> bool {
        // Relaxed: as above. The mailbox was scheduled after the start, and the run outlasts that.
        Phase(self.phase.load(Relaxed)).admits()
    }

    pub(super) fn set_phase(&self, _proof: &Locked<H>, phase: Phase) {
        // Release: pairs with the Acquire in `phase`.
        self.phase.store(phase.0, Release);
    }

    pub(super) fn idle_phase() -> AtomicU8 {
        AtomicU8::new(Phase::IDLE.0)
    }

    pub(super) fn has_queued_work(&self) -> bool {
        !self.lock().roster.is_empty()
    }

    pub(super) fn rank_count(&self) -> u32 {
        self.transport.as_ref().map_or(1, |transport| transport.rank_count)
    }

    /// Rings when a run ends or the carrier closes. Without threads, callers run the loop while
    /// they wait, so this is the bell of its one seat, and rings for new work too.
    pub(super) fn callers_bell(&self) -> &Bell {
        if self.has_threads { &self.busy.run_ends } else { &self.seats.all[0].bell }
    }

    pub(super) fn unlock_and_wake(&self, mut state: Locked<H>, seat: Option<usize>) {
        let Some(seat) = seat else { return };
        let doorbell = self.doorbell.as_ref().filter(|_| std::mem::take(&mut state.awaits_ready));
        drop(state);
        self.seats.all[seat].bell.ring();
        if let Some(doorbell) = doorbell {
            H::ring(doorbell);
        }
    }

    /// Gets a thread to look at a quiet rank whose run may be over.
    pub(super) fn unlock_and_settle(&self, mut state: Locked<H>) {
        if state.is_closed && !self.has_threads && state.holds == 0 && !self.phase().handles() {
            // Nobody polls a closed carrier, and what is left to do runs no handler.
            drop(state);
            Worker::lend_thread(self);
            return;
        }
        let may_end = self.plan.is_pipeline || !self.phase().admits();
        let seat =
            if may_end && state.is_quiet() { state.roster.wake_one(&self.seats) } else { None };
        self.unlock_and_wake(state, seat);
    }

    /// Queues a mailbox that the caller has marked as scheduled.
    pub(super) fn schedule(&self, mut state: Locked<H>, index: usize) {
        let seat = state.roster.schedule(&self.seats, index, self.plan.routes[index].thread);
        self.unlock_and_wake(state, seat);
    }

    pub(super) fn lock_and_schedule(&self, index: usize) {
        self.schedule(self.lock(), index);
    }

    #[cold]
    pub(super) fn wake_watcher(&self) {
        let mut state = self.lock();
        let watcher = state.roster.wake_watcher(&self.seats);
        self.unlock_and_wake(state, watcher);
    }
}

impl<H: Host> Drop for Core<H> {
    fn drop(&mut self) {
        self.dismantle();
    }
}

/// Keeps the present run from ending, for work that is not on one of the carrier's threads.
pub struct Hold<H: Host> {
    pub core: Arc<Core<H>>,
    pub run: Arc<Run<H>>,
    visitor: Option<ThreadId>,
}

impl<H: Host> Hold<H> {
    /// Holds the present run, for one call, if it still handles messages and passes `test`.
    pub(super) fn new(core: Arc<Core<H>>, test: impl FnOnce(&Run<H>) -> bool) -> Option<Self> {
        let mut state = core.lock();
        let run = state.run.as_ref().filter(|run| core.phase().handles() && test(run))?.clone();
        let visitor = ThreadId::current();
        state.holds += 1;
        state.visitors.push(visitor);
        drop(state);
        Some(Self { core, run, visitor: Some(visitor) })
    }

    /// For a body, whose busy thread is keeping `run` from ending already.
    pub fn from_inside(run: &Arc<Run<H>>) -> Result<Self> {
        let core = run.core.upgrade().ok_or(Status::Closed)?;
        core.lock().holds += 1;
        Ok(Self { core, run: run.clone(), visitor: None })
    }
}

impl<H: Host> Drop for Hold<H> {
    fn drop(&mut self) {
        let mut state = self.core.lock();
        state.holds -= 1;
        if let Some(position) = state.visitors.iter().position(|&it| Some(it) == self.visitor) {
            state.visitors.swap_remove(position);
        }
        let is_awaited = state.is_destroyed;
        self.core.unlock_and_settle(state);
        if is_awaited {
            self.core.callers_bell().ring();
        }
    }
}

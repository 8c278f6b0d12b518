//! What a carrier's workers and callers share, and how a change to it reaches those whom it concerns.
//!
//! Every change goes the same way: lock the state, change it, and call [`Shared::unlock`]. That
//! wakes workers and ends waits only after it has let go of the lock.

use std::mem;

use super::counters::{Counters, Outcomes, WorkerStatus};
use super::link::Link;
use super::run::Run;
use super::waiters::Waiters;
use super::{actor, firing};
use crate::error::Result;
use crate::interceptor::graph::Plan;
use crate::interceptor::host::Host;
use crate::interceptor::message::Message;
use crate::interceptor::outcome::{Failure, Outcome};
use crate::interceptor::policy::mailbox::{Mailbox, Schedule};
use crate::interceptor::policy::run_queue::RunQueue;
use crate::interceptor::policy::termination::{Detector, Quiet};
use crate::observe::Listing;
use crate::observe::trace::Track;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicU8, AtomicU32};
use crate::sync::{Alarm, Arc, Bell, Instant, Mutex, MutexGuard, OwnLine, ThreadId, Timeout};

pub type Actor<H> = actor::Actor<H, Shared<H>>;
pub type Stage<H> = actor::Stage<H, Shared<H>>;
pub type Firing<H> = firing::Firing<H, Shared<H>>;
pub type Firings<H> = firing::Firings<H, Shared<H>>;

/// How long a worker may keep to one interceptor, and to those that it sends to, before the others
/// in the run queue get their turns.
pub const TIME_SLICE: Timeout = Timeout(1_000_000);

/// Reads the clock. Under loom it stands still, since a model must behave the same in every run.
pub fn now() -> Instant {
    if cfg!(loom) { Instant::ZERO } else { Instant::now() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Idle,
    Running,
    /// No new work comes in, and what is in flight is handled.
    Draining,
    /// The outcome is known. Messages are released unhandled until the rank is quiet.
    Halting,
}

impl Phase {
    /// Whether new work may come in.
    pub fn admits(self) -> bool {
        self == Self::Running
    }

    /// Whether messages are handled.
    pub fn handles(self) -> bool {
        matches!(self, Self::Running | Self::Draining)
    }
}

pub struct Shared<H: Host> {
    pub plan: Plan,
    pub rank: u32,
    pub root_scope: usize,
    pub link: Option<Arc<Link<H>>>,
    pub has_threads: bool,
    pub event_loop: Option<H::EventLoop>,
    pub listing: Listing,

    /// These two have an item for each route of the plan.
    pub inboxes: Box<[Mutex<Inbox<H>>]>,
    pub counters: Box<[Counters]>,
    /// These two have an item for each worker. An idle worker waits on its bell.
    pub workers: Box<[WorkerStatus]>,
    pub bells: Box<[Arc<Bell>]>,
    /// Threads wait here for the end of a run. Without threads of its own, the carrier must also
    /// wake them for new work, so this is then the bell of its one worker.
    pub callers_bell: Arc<Bell>,

    pub phase: AtomicU8,
    pub state: OwnLine<Mutex<State<H>>>,
    pub monitor: Alarm,
    pub timeouts: Alarm,

    /// For a trace: the track of the host's posts, and the number of the latest arrow.
    pub posts_track: Track,
    pub arrows: AtomicU32,
}

/// Everything of an interceptor that is under its own lock.
pub struct Inbox<H: Host> {
    pub mailbox: Mailbox<H::Body>,
    /// Absent during its turn, and for a node of another rank.
    pub actor: Option<Box<Actor<H>>>,
    /// The deferred firings that the host has finished since its last turn began.
    pub finished: Firings<H>,
    /// What its count of handled messages will be once the present turn's batch is done.
    pub batch_end: u64,
}

pub struct State<H: Host> {
    pub run_queue: RunQueue,
    pub waiters: Waiters<H::Body>,

    /// For each worker, the thread that it is on now.
    pub threads: Box<[Option<ThreadId>]>,
    /// For each worker, whether the monitor must look at what it means to run next.
    pub is_monitored: Box<[bool]>,
    pub busy_workers: usize,
    pub deferred_firings: usize,
    /// The thread of each `Hold`.
    pub holders: Vec<ThreadId>,

    /// Without threads: the host's thread that is expected to run the handlers.
    pub loop_thread: Option<ThreadId>,
    /// Without threads: when the caller that has lent its thread to the worker must return.
    pub lender_deadline: Instant,
    /// The last poll found nothing, and the event loop has not been told of work since.
    pub awaits_ready: bool,

    /// Present unless the phase is idle.
    pub run: Option<Arc<Run<H>>>,
    pub runs_started: u64,
    /// The outcome of the run that was started last, from the moment at which it halts.
    pub outcome: Option<Outcome>,
    pub outcomes: Outcomes,
    /// Present once the clean-up after a run has begun. The last item is to be released first.
    pub leftovers: Option<Vec<Leftover<H::Body>>>,

    /// Why no further run can start.
    pub lost: Option<Failure>,
    pub farewell: Option<Farewell>,
    pub is_closed: bool,
    pub is_destroyed: bool,

    /// What rank 0 was last told, and whether it has asked what is left undone.
    pub reported: Option<Quiet>,
    pub is_asked: bool,
    /// Only rank 0 uses this.
    pub detector: Detector,
}

/// Something that a run has left, and that must be released before the run is over.
pub enum Leftover<B> {
    Body(B),
    Scope(i64),
}

/// The word that this rank has left, while it is still being sent. Whoever closes the carrier
/// meanwhile sends it too, because the host may take the links down as soon as any close returns.
pub struct Farewell {
    pub first_lost_run: u64,
    /// The threads that are sending it. Their `send` callback may close the carrier again.
    pub senders: Vec<ThreadId>,
}

impl<H: Host> State<H> {
    pub fn new(run_queue: RunQueue, waiters: Waiters<H::Body>, worker_count: usize) -> Self {
        Self {
            run_queue,
            waiters,
            threads: vec![None; worker_count].into(),
            is_monitored: vec![false; worker_count].into(),
            busy_workers: 0,
            deferred_firings: 0,
            holders: Vec::with_capacity(8),
            loop_thread: None,
            lender_deadline: Instant::NEVER,
            awaits_ready: true,
            run: None,
            runs_started: 0,
            outcome: None,
            outcomes: Outcomes::default(),
            leftovers: None,
            lost: None,
            farewell: None,
            is_closed: false,
            is_destroyed: false,
            reported: None,
            is_asked: false,
            detector: Detector::default(),
        }
    }

    /// Whether anything but the workers keeps the run from ending.
    pub fn is_held(&self) -> bool {
        !self.holders.is_empty() || self.deferred_firings > 0
    }

    pub fn is_quiet(&self) -> bool {
        self.busy_workers == 0 && !self.is_held() && self.run_queue.is_empty()
    }

    pub fn is_on_a_worker(&self) -> bool {
        self.threads.contains(&Some(ThreadId::current()))
    }

    /// Whether the calling thread is in one of the carrier's callbacks. If it blocked there, it
    /// could be waiting for itself.
    pub fn is_in_a_callback(&self) -> bool {
        self.is_on_a_worker() || self.holders.contains(&ThreadId::current())
    }
}

pub type Locked<'a, H> = MutexGuard<'a, State<H>>;

impl<H: Host> Shared<H> {
    pub fn lock(&self) -> Locked<'_, H> {
        self.state.0.lock()
    }

    /// Unlocks, and then wakes the workers and tells the waiters that a change has concerned.
    pub fn unlock(&self, mut state: Locked<H>) {
        let woken = state.run_queue.take_woken();
        // Only the start of a run wakes many at once. They can be woken under the lock.
        while let Some(worker) = state.run_queue.take_woken() {
            self.bells[worker].ring();
        }
        let tells_loop = woken.is_some() && mem::take(&mut state.awaits_ready);
        let ended = state.waiters.take_ended();
        let is_timed = ended.is_some() && state.is_on_a_worker();
        let deadline = if is_timed { state.lender_deadline } else { Instant::NEVER };
        drop(state);
        if let Some(worker) = woken {
            self.bells[worker].ring();
        }
        if let Some(event_loop) = self.event_loop.as_ref().filter(|_| tells_loop) {
            H::on_ready(event_loop);
        }
        if let Some(ended) = ended {
            ended.notify_by(deadline);
        }
    }

    /// It changes only under the state's lock. Without that lock it may be out of date, which lets
    /// one more message be handled, as would have happened had that message come a little earlier.
    pub fn phase(&self) -> Phase {
        // Relaxed: whoever acts on more than the phase itself has taken a lock for that.
        match self.phase.load(Relaxed) {
            0 => Phase::Idle,
            1 => Phase::Running,
            2 => Phase::Draining,
            _ => Phase::Halting,
        }
    }

    pub fn set_phase(&self, _locked: &State<H>, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
    }

    /// Puts a message in a mailbox of this rank, and gets its receiver a worker. It takes the body only
    /// if it succeeds.
    pub fn deliver(
        &self,
        run_queue: &mut RunQueue,
        index: usize,
        message: &mut Message<H::Body>,
    ) -> Result<()> {
        let mut inbox = self.inboxes[index].lock();
        inbox.mailbox.push(message)?;
        self.schedule(run_queue, index, &mut inbox);
        Ok(())
    }

    /// Gets an interceptor a worker if it is idle. Call this after giving its inbox some work.
    pub fn schedule(&self, run_queue: &mut RunQueue, index: usize, inbox: &mut Inbox<H>) {
        if inbox.mailbox.wake(Schedule::Queued) {
            run_queue.schedule(index, self.plan.routes[index].thread);
        }
    }

    /// Queues an interceptor that the caller has marked as queued in its mailbox.
    pub fn enqueue(&self, index: usize) {
        let mut state = self.lock();
        state.run_queue.schedule(index, self.plan.routes[index].thread);
        self.unlock(state);
    }

    pub fn rank_count(&self) -> u32 {
        self.link.as_ref().map_or(1, |link| link.rank_count)
    }
}

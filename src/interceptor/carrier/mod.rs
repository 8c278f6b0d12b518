//! The carrier: the interceptors of one rank, the threads that run them, and the life of a run.

mod actor;
mod context;
mod core;
mod desk;
mod ending;
mod fetching;
mod judge;
mod mailbox;
mod meter;
mod posting;
mod report;
mod roster;
mod routing;
mod run;
mod stint;
mod timeline;
mod worker;

pub use context::Context;
pub(super) use core::{Core, Hold};
pub(super) use judge::Report;
pub use report::{CarrierStats, InterceptorStats};
pub(super) use run::Run;
pub use run::{RunOptions, Scopes};
pub(super) use timeline::Call;

use self::core::{Busy, Phase, State};
use super::graph::Plan;
use super::{Failure, Graph, Host, Kind, Message, NO_ID, Outcome, Registry, Transport};
use crate::bail;
use crate::common::CloseMode;
use crate::error::{Error, Result, Status, check_limit};
use crate::observe::{Durations, Listing};
use crate::sync::{Arc, Instant, Mutex, OwnLine, SpinLock, ThreadId, Timeout, spawn};
use actor::Actor;
use desk::Label;
use mailbox::Mailbox;
use meter::Meter;
use report::OWN_SERIES;
use roster::{Roster, Seats};
use worker::Worker;

const MAX_THREADS: u32 = 1024;

pub struct CarrierOptions<'a, H: Host> {
    pub name: Option<&'a str>,
    /// With none, the callers of `wait` and `poll` run the handlers.
    pub threads: u32,
    pub registry: &'a Registry<H>,
    pub transport: Option<Arc<Transport<H>>>,
    pub root_scope: usize,
    pub doorbell: Option<H::Doorbell>,
}

/// Its threads keep it alive until `destroy`.
pub struct Carrier<H: Host>(Arc<Core<H>>);

fn closed() -> Error {
    Status::Closed.because(c"the carrier is closed")
}

impl<H: Host> Carrier<H> {
    pub fn new(graph: &Graph<H>, options: CarrierOptions<H>) -> Result<Self> {
        let CarrierOptions { name, threads, registry, transport, root_scope, doorbell } = options;
        check_limit("thread_count", threads, MAX_THREADS)?;
        if threads > 0 && doorbell.is_some() {
            bail!(InvalidArgument, "on_ready is for a carrier without threads, not with {threads}");
        }
        let seats = threads.max(1);
        let (rank, ranks) = transport.as_ref().map_or((0, 1), |it| (it.rank, it.rank_count));
        let (plan, parts) = Plan::build(graph, ranks)?;
        let (mut mailboxes, mut local) = (Vec::new(), 0);
        mailboxes.try_reserve_exact(parts.len())?;
        for (index, (part, route)) in parts.into_iter().zip(&plan.routes).enumerate() {
            let is_local = route.rank == rank;
            if let Some(thread) = route.thread.filter(|&thread| is_local && thread >= seats) {
                bail!(InvalidArgument, "{route} is pinned to thread {} of {seats}", thread + 1);
            }
            let create = || Actor::new(part, Label::of(route, index), registry);
            let meter = Meter::in_series(local.min(OWN_SERIES));
            mailboxes.push(Mailbox::new(is_local.then(create).transpose()?, route.serves, meter));
            local += usize::from(is_local);
        }
        let mut workers: Vec<_> = (0..seats as usize).map(Worker::new).collect();
        let desks = workers.iter().map(|worker| worker.desk()).collect();
        let mut state = State::new(Roster::new(seats as usize, local)?);
        state.spare_worker = if threads == 0 { workers.pop() } else { None };
        let times = |_| OwnLine(SpinLock::new(Durations::default()));
        let carrier = Self(Arc::new(Core {
            plan,
            rank,
            root_scope,
            transport,
            has_threads: threads > 0,
            mailboxes: mailboxes.into(),
            seats: Seats::new(seats as usize),
            desks,
            doorbell,
            listing: Listing::new("carrier", name),
            handler_times: (0..local.min(OWN_SERIES + 1)).map(times).collect(),
            phase: Core::<H>::idle_phase(),
            busy: Busy::new(state),
            deferrals: Mutex::default(),
        }));
        if let Some(transport) = &carrier.0.transport {
            transport.attach(&carrier.0)?;
        }
        for (seat, mut worker) in workers.into_iter().enumerate() {
            let core = carrier.0.clone();
            let thread = spawn(&format!("weir-carrier{seat}"), move || worker.serve(&core));
            let thread = thread.inspect_err(|_| carrier.destroy())?;
            carrier.0.lock().threads.push(thread);
        }
        carrier.0.listing.publish(&carrier.0);
        Ok(carrier)
    }

    /// Begins a run, whose first message to every interceptor is *start*.
    pub fn start(&self, options: RunOptions<H>) -> Result<()> {
        let core = self.0.clone();
        let mut run = Run::new(&core, Arc::downgrade(&core), options);
        let mut state = core.lock();
        if state.is_closed {
            return Err(closed());
        }
        if let Some(failure) = &state.lost {
            return Err(failure.error.clone());
        }
        if state.run.is_some() {
            bail!(InvalidState, "run {} has not ended yet", state.runs_started);
        }
        state.runs_started += 1;
        let number = state.runs_started;
        for (index, (route, mailbox)) in core.plan.routes.iter().zip(&core.mailboxes).enumerate() {
            let goal = if route.serves { route.goal.given(run.micro_batches) } else { u64::MAX };
            mailbox.open(goal.min(route.capacity.into()) as u32);
            let mut start = Message::new(NO_ID, Kind::START, 0, H::Body::default());
            if route.rank == core.rank && mailbox.push(&mut start) == Ok(true) {
                state.roster.push(index, route.thread);
            }
        }
        run.stamp.run = number;
        state.run = Some(Arc::new(run));
        state.latest = state.run.clone();
        (state.reported, state.is_asked) = (None, false);
        state.judge.reset(core.rank_count());
        core.set_phase(&state, Phase::RUNNING);
        core.unlock_and_wake(state, Some(0));
        core.seats.all[1..].iter().for_each(|seat| seat.bell.ring());
        if let Some(transport) = &core.transport {
            transport.open(number, &core);
        }
        Ok(())
    }

    /// Waits for the end of the latest run, which may have come already.
    pub fn wait(&self, timeout: Timeout) -> Result<Outcome> {
        let (core, deadline) = (self.0.clone(), timeout.deadline());
        let (awaited, mut is_late) = (core.lock().latest.clone(), false);
        loop {
            let (rings, state) = (core.callers_bell().listen(), core.lock());
            if let Some(outcome) = awaited.as_ref().and_then(|run| run.outcome.lock().clone()) {
                return Ok(outcome);
            } else if state.is_closed {
                return Err(closed());
            } else if awaited.is_none() {
                bail!(InvalidState, "no run has been started");
            } else if timeout.waits() && state.roster.is_inside() {
                bail!(InvalidState, "a carrier's own callback cannot wait for its run");
            } else if is_late {
                return Err(Status::Timeout.because(c"the run has not ended yet"));
            }
            drop(state);
            is_late = if !core.has_threads && Worker::lend_thread(&core) {
                deadline.has_passed()
            } else {
                !core.callers_bell().wait(rings, deadline) || deadline.has_passed()
            };
        }
    }

    /// Without threads: handles some of what is ready, after waiting until anything is.
    pub fn poll(&self, timeout: Timeout) -> Result<()> {
        let (core, deadline) = (self.0.clone(), timeout.deadline());
        if core.has_threads {
            bail!(InvalidState, "only a carrier without threads can be polled");
        }
        loop {
            let rings = core.callers_bell().listen();
            if Worker::lend_thread(&core) {
                return Ok(());
            }
            // A closed carrier handles nothing, so the usual miss needs no lock.
            if timeout.waits() || !core.phase().handles() {
                let state = core.lock();
                if state.is_closed {
                    return Err(closed());
                } else if timeout.waits() && state.roster.is_inside() {
                    bail!(InvalidState, "a carrier's own callback cannot poll it");
                }
            }
            if deadline.has_passed() || !core.callers_bell().wait(rings, deadline) {
                return Err(Status::Timeout.because(c"no message is ready"));
            }
        }
    }

    /// Stops the run on every rank, without waiting. It does nothing if there is no run.
    pub fn stop(&self, how: CloseMode) {
        if let Some(Hold { core, run, .. }) = &Hold::new(self.0.clone(), |_| true) {
            core.stop(run, how);
        }
    }

    pub fn close(&self) {
        let core = self.0.clone();
        core.lock().is_closed = true;
        let error = match core.transport {
            Some(_) => {
                Status::Closed.formatted(format_args!("rank {} closed its carrier", core.rank))
            }
            None => closed(),
        };
        Core::leave(&core, Failure::of_rank(core.rank, error));
        core.callers_bell().ring();
        if let Some(transport) = &core.transport {
            transport.shut();
        }
    }

    /// Closes, waits for running callbacks, and destroys the interceptors. From inside a callback,
    /// or while a firing is deferred, it leaves the last step to whoever lets go last.
    pub fn destroy(&self) {
        let core = &*self.0;
        core.listing.withdraw();
        self.close();
        let mut state = core.lock();
        state.is_destroyed = true;
        let (threads, is_inside) = (std::mem::take(&mut state.threads), state.roster.is_inside());
        drop(state);
        core.seats.all.iter().for_each(|seat| seat.bell.ring());
        if is_inside {
            return;
        }
        threads.into_iter().for_each(|thread| thread.join());
        loop {
            // Without threads, taking the one worker waits out any caller that is running the loop.
            let rings = core.callers_bell().listen();
            let worker = core.lock().spare_worker.take();
            if core.has_threads || worker.is_some() {
                break;
            }
            core.callers_bell().wait(rings, Instant::NEVER);
        }
        let is_held = loop {
            // A delivery on another thread must not be left to end the run after this has returned.
            let (rings, state) = (core.callers_bell().listen(), core.lock());
            if state.visitors.is_empty() || state.visitors.contains(&ThreadId::current()) {
                break state.holds > 0;
            }
            drop(state);
            core.callers_bell().wait(rings, Instant::NEVER);
        };
        if !is_held {
            core.dismantle();
        }
    }
}

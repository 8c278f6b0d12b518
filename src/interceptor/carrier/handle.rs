//! The host's handle to a carrier: creating it, starting and stopping runs, and destroying it.
//!
//! The host may destroy the handle during a call that blocks or runs a callback. So each such call
//! makes a clone first, and uses only that.

use super::alarms::AlarmTarget;
use super::context::Handlers;
use super::counters::{Counters, OWN_SERIES};
use super::run::{Run, RunOptions};
use super::shared::{Actor, Inbox, Phase, Shared, State};
use super::transport::Transport;
use super::waiters::Waiters;
use super::worker::Worker;
use crate::bail;
use crate::common::CloseMode;
use crate::error::{Error, Result, Status, check_limit};
use crate::interceptor::graph::{Graph, Plan, UNLIMITED};
use crate::interceptor::message::{Kind, Message, NO_ID};
use crate::interceptor::outcome::Failure;
use crate::interceptor::policy::mailbox::Mailbox;
use crate::interceptor::policy::run_queue::RunQueue;
use crate::interceptor::registry::Registry;
use crate::observe::Listing;
use crate::sync::atomic::AtomicU8;
use crate::sync::{
    Arc, Bell, Family, Instant, JoinHandle, Mutex, OwnLine, ThreadId, Weak, spawn_for, timer,
};

const MAX_THREADS: u32 = 1024;

pub const CLOSED: Error = Status::Closed.because(c"the carrier is closed");

pub struct CarrierOptions<'a, H: Handlers> {
    pub name: Option<&'a str>,
    /// With none, the callers that wait run the handlers.
    pub threads: u32,
    pub registry: &'a Registry<H>,
    pub transport: Option<Arc<Transport<H>>>,
    pub root_scope: usize,
    pub event_loop: Option<H::EventLoop>,
}

pub struct Carrier<H: Handlers>(pub(in crate::interceptor) Arc<Parts<H>>);

pub struct Parts<H: Handlers> {
    pub shared: Arc<Shared<H>>,
    /// Without threads: the worker that callers lend their threads to. It is absent while one does.
    pub worker: Mutex<Option<Box<Worker<H>>>>,
    threads: Mutex<Vec<JoinHandle>>,
    transport: Option<Arc<Transport<H>>>,
    alarm_target: AlarmTarget<H>,
}

impl<H: Handlers> Clone for Carrier<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H: Handlers> Carrier<H> {
    pub fn new(graph: &Graph<H::Task>, options: CarrierOptions<H>) -> Result<Self> {
        let (thread_count, transport) = (options.threads, options.transport.clone());
        let alarm_target = AlarmTarget::new();
        let shared = Arc::new(build(graph, options, &alarm_target)?);
        if let Some(transport) = &transport {
            transport.attach(&shared)?;
        }
        alarm_target.set(Arc::downgrade(&shared));
        let (worker, threads) = Default::default();
        let carrier = Self(Arc::new(Parts { shared, worker, threads, transport, alarm_target }));
        carrier.start_workers(thread_count as usize).inspect_err(|_| carrier.destroy())?;
        carrier.0.shared.listing.publish(&carrier.0.shared);
        Ok(carrier)
    }

    pub fn family(&self) -> Family {
        self.0.shared.listing.family()
    }

    fn start_workers(&self, thread_count: usize) -> Result<()> {
        let Parts { shared, transport, .. } = &*self.0;
        if thread_count == 0 {
            *self.0.worker.lock() = Some(Worker::new(0, shared.clone(), transport.as_ref()));
            shared.lock().run_queue.go_idle(0);
        }
        for id in 0..thread_count {
            let mut worker = Worker::new(id, shared.clone(), None);
            let name = format!("weir-carrier{id}");
            let thread = spawn_for(self.family(), &name, move || worker.serve())?;
            self.0.threads.lock().push(thread);
        }
        // Only several workers need the monitor.
        if thread_count > 1 { timer::start() } else { Ok(()) }
    }

    /// Begins a run, whose first message to every interceptor is *start*.
    pub fn start(&self, options: RunOptions<H>) -> Result<()> {
        let Parts { shared, transport, .. } = &*self.0.clone();
        let mut run = Run::new(self.family(), &shared.plan, shared.root_scope, options)?;
        let mut state = shared.lock();
        if state.is_closed {
            return Err(CLOSED);
        }
        if let Some(failure) = &state.lost {
            return Err(failure.error.clone());
        }
        if state.run.is_some() {
            bail!(InvalidState, "run {} has not ended yet", state.runs_started);
        }
        for (index, route) in shared.plan.routes.iter().enumerate() {
            let mut inbox = shared.inboxes[index].lock();
            let goal = route.goal.given(run.options.micro_batches);
            inbox.mailbox.open(if route.serves { goal } else { UNLIMITED });
            let mut start = Message::new(NO_ID, Kind::START, 0, H::Body::default());
            if route.rank == shared.rank && inbox.mailbox.push(&mut start).is_ok() {
                shared.schedule(&mut state.run_queue, index, &mut inbox);
            }
        }
        state.runs_started += 1;
        let number = state.runs_started;
        run.stamp.run = number;
        (state.run, state.outcome) = (Some(Arc::new(run)), None);
        (state.reported, state.is_asked) = (None, false);
        state.detector.reset(shared.rank_count());
        if !shared.has_threads && shared.event_loop.is_none() {
            state.loop_thread.get_or_insert(ThreadId::current());
        }
        shared.set_phase(&state, Phase::Running);
        // A rank without nodes must report too.
        state.run_queue.wake_any();
        shared.unlock(state);
        if let Some(transport) = transport {
            transport.open(number, shared);
        }
        Ok(())
    }

    /// Stops the run on every rank, without waiting. It does nothing if there is no run.
    pub fn stop(&self, how: CloseMode) {
        let shared = self.0.shared.clone();
        let hold = shared.hold(&mut shared.lock());
        if let Some(hold) = hold {
            shared.stop(&hold.run, how);
        }
    }

    /// Aborts the run, ends every wait, and refuses all that comes later.
    pub fn close(&self) {
        let Parts { shared, transport, .. } = &*self.0.clone();
        let mut state = shared.lock();
        state.is_closed = true;
        state.waiters.announce_end(&Err(CLOSED));
        shared.unlock(state);
        let rank = shared.rank;
        let error = match transport {
            Some(_) => Status::Closed.formatted(format_args!("rank {rank} closed its carrier")),
            None => CLOSED,
        };
        shared.leave(Failure::of_rank(rank, error));
        shared.unlock_and_settle(shared.lock());
        shared.callers_bell.ring();
        if let Some(transport) = transport {
            transport.shut();
        }
    }

    /// Closes, waits for running callbacks, and destroys the interceptors. From inside a callback,
    /// or while a firing is deferred, it leaves that last step to whoever lets go of the carrier last.
    pub fn destroy(&self) {
        let shared = &*self.0.shared;
        shared.listing.withdraw();
        self.close();
        self.0.alarm_target.set(Weak::default());
        let mut state = shared.lock();
        state.is_destroyed = true;
        let is_on_a_worker = state.is_on_a_worker();
        drop(state);
        shared.bells.iter().for_each(|bell| bell.ring());
        if is_on_a_worker {
            return;
        }
        std::mem::take(&mut *self.0.threads.lock()).into_iter().for_each(JoinHandle::join);
        let is_held = loop {
            // A caller that runs handlers, or a delivery on another thread, must not be left to end
            // the run after this has returned.
            let (rings, state) = (shared.callers_bell.listen(), shared.lock());
            let has_no_worker = state.threads.iter().all(Option::is_none);
            if has_no_worker && (state.holders.is_empty() || state.is_in_a_callback()) {
                break state.is_held();
            }
            drop(state);
            shared.callers_bell.wait(rings, Instant::NEVER);
        };
        if !is_held {
            shared.dismantle();
        }
    }
}

/// Checks the graph against the options, and makes the interceptors of this rank.
fn build<H: Handlers>(
    graph: &Graph<H::Task>,
    options: CarrierOptions<H>,
    alarm_target: &AlarmTarget<H>,
) -> Result<Shared<H>> {
    let CarrierOptions { name, threads, registry, transport, root_scope, event_loop } = options;
    check_limit("thread_count", threads, MAX_THREADS)?;
    if threads > 0 && event_loop.is_some() {
        bail!(InvalidArgument, "on_ready is for a carrier without threads, not with {threads}");
    }
    let family = transport.as_ref().map_or_else(Family::new, |it| it.family());
    let (worker_count, link) = (threads.max(1) as usize, transport.map(|it| it.link.clone()));
    let (rank, rank_count) = link.as_ref().map_or((0, 1), |link| (link.rank, link.rank_count));
    let (plan, nodes) = Plan::build(graph, rank_count)?;
    let (mut inboxes, mut counters, mut local_count) = (Vec::new(), Vec::new(), 0);
    inboxes.try_reserve_exact(nodes.len())?;
    counters.try_reserve_exact(nodes.len())?;
    for (node, route) in nodes.into_iter().zip(&plan.routes) {
        let mut mailbox = Mailbox::new(route.capacity, node.edge_slots(), route.serves);
        let mut actor = None;
        if route.rank == rank {
            if let Some(pin) = route.thread.filter(|&pin| pin as usize >= worker_count) {
                bail!(InvalidArgument, "{route} is pinned to thread {} of {worker_count}", pin + 1);
            }
            mailbox.prepare()?;
            actor = Some(Actor::new(node, registry)?);
            local_count += 1;
        }
        counters.push(Counters::new(actor.is_some() && local_count <= OWN_SERIES));
        inboxes.push(Mutex::new(Inbox { mailbox, actor, finished: <_>::default(), batch_end: 0 }));
    }
    let pins = plan.routes.iter().filter(|route| route.rank == rank).map(|route| route.thread);
    let (run_queue, waiters) = (RunQueue::new(worker_count, pins)?, Waiters::new(inboxes.len())?);
    let bells: Box<[Arc<Bell>]> = (0..worker_count).map(|_| Arc::default()).collect();
    Ok(Shared {
        plan,
        rank,
        root_scope,
        link,
        has_threads: threads > 0,
        event_loop,
        listing: Listing::in_family(family, "carrier", name),
        inboxes: inboxes.into(),
        counters: counters.into(),
        workers: (0..worker_count).map(|_| <_>::default()).collect(),
        callers_bell: if threads > 0 { Arc::default() } else { bells[0].clone() },
        bells,
        phase: AtomicU8::new(Phase::Idle as u8),
        state: OwnLine(Mutex::new(State::new(run_queue, waiters, worker_count))),
        monitor: alarm_target.alarm(family, Shared::look_at_workers),
        timeouts: alarm_target.alarm(family, Shared::expire_waits),
        posts_track: <_>::default(),
        arrows: <_>::default(),
    })
}

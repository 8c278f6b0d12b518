//! A worker's loop: it looks for work under the state's lock, and does that work without the lock.
//!
//! Work is mostly a time slice of turns. When the run queue is empty, the worker of a carrier without
//! threads may ask its transport for a packet. The last worker to go idle finds the rank quiet, and
//! sees to the end of the run. It counts as busy meanwhile, so no two workers ever do that at once.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::context::{Handlers, Slice};
use super::counters::Task;
use super::run::Run;
use super::shared::{Firing, Locked, Phase, Shared, State, TIME_SLICE, now};
use super::stage::Scratch;
use super::transport::Transport;
use super::turn::Batch;
use crate::interceptor::packet::Signal;
use crate::interceptor::policy::mailbox::{BATCH, Schedule};
use crate::sync::{Arc, Instant, ThreadId};

enum Work {
    /// A time slice that begins with the interceptor at this index.
    Turns(usize),
    Receive,
    TellFirstRank(Signal),
    WrapUp,
}

pub struct Worker<H: Handlers> {
    id: usize,
    shared: Arc<Shared<H>>,
    /// The transport, if this worker may ask it for packets.
    receives_from: Option<Arc<Transport<H>>>,
    /// Whether it has just handled or received something, so that a packet may well follow.
    expects_packet: bool,
    batch: Batch<H::Body>,
    /// The run that it last worked for, and what stages need in that run.
    latest: Option<(Arc<Run<H>>, Scratch<H>)>,
    /// Its latest reading of the clock.
    now: Instant,
}

impl<H: Handlers> Worker<H> {
    pub fn new(
        id: usize,
        shared: Arc<Shared<H>>,
        transport: Option<&Arc<Transport<H>>>,
    ) -> Box<Self> {
        let receives_from =
            transport.filter(|it| !shared.has_threads && H::can_receive(&it.link.wire)).cloned();
        let (batch, now) = (Batch::with_capacity(BATCH), Instant::ZERO);
        Box::new(Self {
            id,
            shared,
            receives_from,
            expects_packet: false,
            batch,
            latest: None,
            now,
        })
    }

    /// The whole life of one of the carrier's threads.
    pub fn serve(&mut self) {
        let shared = self.shared.clone();
        let mut state = shared.lock();
        state.threads[self.id] = Some(ThreadId::current());
        loop {
            if let Some(work) = self.find_work(&mut state) {
                state = self.perform(&shared, state, work, Instant::NEVER);
            } else if state.is_destroyed {
                state.threads[self.id] = None;
                return;
            } else {
                state.run_queue.go_idle(self.id);
                let rings = shared.bells[self.id].listen();
                drop(state);
                shared.bells[self.id].wait(rings, Instant::NEVER);
                state = shared.lock();
            }
        }
    }

    /// Works on a caller's thread until nothing is left, or until `deadline`. It does the first
    /// piece of work whatever the time. False if there was none.
    pub fn work_until<'a>(
        &mut self,
        shared: &'a Shared<H>,
        mut state: Locked<'a, H>,
        deadline: Instant,
    ) -> (Locked<'a, H>, bool) {
        let mut has_worked = false;
        while let Some(work) = self.find_work(&mut state) {
            (state, has_worked) = (self.perform(shared, state, work, deadline), true);
            if self.now >= deadline {
                // Work may be left, so another caller or the event loop must look.
                state.run_queue.go_idle(self.id);
                state.run_queue.wake(self.id);
                return (state, true);
            }
        }
        // A call that ends at its deadline leaves this set, so that the next one asks for packets.
        self.expects_packet = false;
        state.run_queue.go_idle(self.id);
        (state, has_worked)
    }

    fn find_work(&mut self, state: &mut State<H>) -> Option<Work> {
        let phase = self.shared.phase();
        if let Some(index) = state.run_queue.pop(self.id) {
            Some(Work::Turns(index))
        } else if self.expects_packet && self.receives_from.is_some() && phase.handles() {
            Some(Work::Receive)
        } else if !state.is_quiet() || phase == Phase::Idle {
            None
        } else if phase == Phase::Halting {
            Some(Work::WrapUp)
        } else {
            self.shared.news_for_first_rank(state).map(Work::TellFirstRank)
        }
    }

    /// Does the work without the lock, as a busy worker.
    fn perform<'a>(
        &mut self,
        shared: &'a Shared<H>,
        mut state: Locked<H>,
        work: Work,
        deadline: Instant,
    ) -> Locked<'a, H> {
        self.join_run(state.run.as_ref().expect("there is work only during a run"));
        state.busy_workers += 1;
        shared.unlock(state);

        let (status, is_wrap_up) = (&shared.workers[self.id], matches!(work, Work::WrapUp));
        // No caller's guard is above a carrier's thread, and a bug must not hang the run.
        let done = catch_unwind(AssertUnwindSafe(|| self.work(shared, work, deadline)));
        let unfinished = done.unwrap_or_else(|_| {
            self.batch.clear();
            self.latest.iter_mut().for_each(|(_, scratch)| scratch.clear());
            shared.give_up(is_wrap_up);
            None
        });
        status.set_task(Task::Idle, self.now);

        let mut state = shared.lock();
        state.busy_workers -= 1;
        state.is_monitored[self.id] = false;
        shared.queue_instead(&mut state, status.replace_next(None));
        if let Some(index) = unfinished {
            state.run_queue.push(index, shared.plan.routes[index].thread);
        }
        state
    }

    fn join_run(&mut self, run: &Arc<Run<H>>) {
        match &mut self.latest {
            Some((latest, _)) if Arc::ptr_eq(latest, run) => {}
            Some((latest, scratch)) => (*latest, scratch.firing.run) = (run.clone(), run.clone()),
            None => {
                let firing = Firing::new(run.clone(), Arc::downgrade(&self.shared));
                self.latest = Some((run.clone(), Scratch { firing, outbox: Vec::new() }));
            }
        }
    }

    /// Returns an interceptor that needs another turn, and that the caller must queue.
    fn work(&mut self, shared: &Shared<H>, work: Work, deadline: Instant) -> Option<usize> {
        let (run, scratch) = self.latest.as_mut()?;
        let status = &shared.workers[self.id];
        self.now = now();
        status.set_task(Task::Housekeeping, self.now);
        match work {
            Work::Turns(first) => {
                let (worker, now) = (self.id, self.now);
                let ends = deadline.min(now.after(TIME_SLICE));
                let mut slice =
                    Slice { shared, run, worker, status, now, ends, is_monitored: false };
                let unfinished = take_turns(&mut slice, first, &mut self.batch, scratch);
                (self.now, self.expects_packet) = (slice.now, true);
                return unfinished;
            }
            Work::Receive => {
                let received = self.receives_from.as_ref()?.receive_one();
                self.expects_packet = received == Ok(true);
                let _ = shared.abort_if_failed(run, received.map(drop));
                // A packet's handler should not wait for the clock, and `receive` does not block.
                return None;
            }
            Work::TellFirstRank(signal) => shared.signal(run, 0, signal),
            Work::WrapUp => shared.wrap_up(deadline),
        }
        self.now = now();
        None
    }
}

/// Gives `first` a turn, and then follows the messages from each sender to the receiver that it has
/// kept. Returns the last interceptor if that needs another turn.
fn take_turns<H: Handlers>(
    slice: &mut Slice<H>,
    first: usize,
    batch: &mut Batch<H::Body>,
    scratch: &mut Scratch<H>,
) -> Option<usize> {
    let (mut index, mut expected) = (first, Schedule::Queued);
    loop {
        let needs_turn = slice.take_turn(index, expected, batch, scratch);
        let next = if slice.is_over() { None } else { slice.status.replace_next(None) };
        let Some(next) = next else { return needs_turn.then_some(index) };
        if needs_turn {
            slice.shared.enqueue(index);
            slice.read_clock();
        }
        (index, expected) = (next, Schedule::Next);
    }
}

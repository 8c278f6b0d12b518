//! The loop of a carrier's thread, which a caller runs instead if the carrier has none.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::actor::Turn;
use super::core::{Core, Locked};
use super::ending::Chore;
use super::mailbox::BATCH;
use super::run::Run;
use crate::error::Status;
use crate::interceptor::builtin::Workbench;
use crate::interceptor::{Host, Message};
use crate::sync::{Arc, Instant, ThreadId, Timeout};

/// After this many messages a thread goes back to the queue, however hot its `next` slot is.
const MESSAGES_BEFORE_QUEUE: usize = 16 * BATCH;
/// How often a caller that runs the loop goes to the queue before it looks at its clock.
const CLAIMS_OF_A_CALLER: usize = 4;
/// A watcher's wait doubles while it finds nothing to take over.
const SHORTEST_WATCH_NS: i64 = 50_000;
const LONGEST_WATCH_NS: i64 = 1_000_000;

/// The interceptor that a thread means to run after the present one.
pub(super) struct Next {
    seat: usize,
    index: Option<usize>,
    /// It is in the seat's slot, where a watcher may take it.
    is_offered: bool,
}

impl Next {
    #[inline(always)]
    pub fn schedule<H: Host>(&mut self, core: &Core<H>, index: usize) {
        let thread = core.plan.routes[index].thread;
        if self.index.is_some() || thread.is_some_and(|seat| seat as usize != self.seat) {
            return core.lock_and_schedule(index);
        }
        self.index = Some(index);
        self.is_offered = thread.is_none() && core.seats.all.len() > 1;
        if self.is_offered && core.seats.offer(self.seat, index) {
            core.wake_watcher();
        }
    }

    #[inline(always)]
    fn take<H: Host>(&mut self, core: &Core<H>) -> Option<usize> {
        self.index.take().filter(|_| !self.is_offered || core.seats.withdraw(self.seat))
    }
}

enum Work {
    Turns(usize),
    Chore(Chore),
}

pub(super) struct Worker<H: Host> {
    next: Next,
    batch: Vec<Message<H::Body>>,
    /// The run that it last worked for.
    kit: Option<(Arc<Run<H>>, Workbench<H>)>,
}

impl<H: Host> Worker<H> {
    pub fn new(seat: usize) -> Self {
        let next = Next { seat, index: None, is_offered: false };
        Self { next, batch: Vec::with_capacity(BATCH), kit: None }
    }

    /// The whole life of one of the carrier's threads.
    pub fn serve(mut self, core: &Core<H>) {
        let seat = self.next.seat;
        let bell = &core.seats.all[seat].bell;
        let (mut has_watched, mut watch_ns) = (false, SHORTEST_WATCH_NS);
        let mut state = core.lock();
        state.roster.set_occupant(seat, Some(ThreadId::current()));
        loop {
            if let Some(work) = self.claim(core, &mut state, has_watched) {
                (has_watched, watch_ns) = (false, SHORTEST_WATCH_NS);
                state = self.perform(core, state, work);
                continue;
            }
            if state.is_destroyed {
                return state.roster.set_occupant(seat, None);
            }
            let (watches, rings) = (state.roster.go_idle(&core.seats, seat), bell.listen());
            drop(state);
            let deadline = if watches { Timeout(watch_ns).deadline() } else { Instant::NEVER };
            // Work that did not come during the last wait is not worth spinning for.
            let rang =
                if has_watched { bell.sleep(rings, deadline) } else { bell.wait(rings, deadline) };
            has_watched = !rang;
            if has_watched {
                watch_ns = LONGEST_WATCH_NS.min(2 * watch_ns);
            }
            state = core.lock();
        }
    }

    /// Lends the calling thread to a carrier without threads, for a bounded amount of work. False
    /// if there was none, or another caller is at it; the seat's bell rings when that changes.
    pub fn lend_thread(core: &Core<H>) -> bool {
        let mut state = core.lock();
        let Some(mut worker) = state.spare_worker.take() else { return false };
        state.roster.set_occupant(0, Some(ThreadId::current()));
        let mut claims = 0;
        while claims < CLAIMS_OF_A_CALLER {
            let Some(work) = worker.claim(core, &mut state, false) else {
                state.roster.go_idle(&core.seats, 0);
                break;
            };
            state = worker.perform(core, state, work);
            claims += 1;
        }
        state.roster.set_occupant(0, None);
        state.spare_worker = Some(worker);
        let is_awaited = claims == CLAIMS_OF_A_CALLER || state.is_destroyed && claims > 0;
        core.unlock_and_wake(state, is_awaited.then_some(0));
        claims > 0
    }

    fn claim(&mut self, core: &Core<H>, state: &mut Locked<H>, has_watched: bool) -> Option<Work> {
        let index = state.roster.pop(&core.seats, self.next.seat, has_watched);
        let work = index.map(Work::Turns).or_else(|| core.find_chore(state).map(Work::Chore))?;
        let run = state.run.as_ref()?;
        match &mut self.kit {
            Some((known, _)) if Arc::ptr_eq(known, run) => {}
            Some((known, bench)) => (*known, bench.firing.run) = (run.clone(), run.clone()),
            None => self.kit = Some((run.clone(), Workbench::new(run.clone()))),
        }
        Some(work)
    }

    /// Does the work without the lock, as a busy thread.
    fn perform<'a>(
        &mut self,
        core: &'a Core<H>,
        mut state: Locked<H>,
        work: Work,
    ) -> Locked<'a, H> {
        state.busy_threads += 1;
        let relief = state.roster.find_relief(&core.seats);
        core.unlock_and_wake(state, relief);
        let left_over = match work {
            Work::Turns(first) => self.run_turns(core, first),
            Work::Chore(chore) => {
                self.kit.iter().zip([chore]).for_each(|(kit, chore)| core.do_chore(&kit.0, chore));
                None
            }
        };
        let mut state = core.lock();
        state.busy_threads -= 1;
        if let Some(index) = left_over {
            state.roster.push(index, core.plan.routes[index].thread);
        }
        state
    }

    /// Follows the messages from one interceptor to the next. Returns the one that it left off at.
    fn run_turns(&mut self, core: &Core<H>, mut index: usize) -> Option<usize> {
        let mut handled = 0;
        loop {
            let has_more = self.run_turn(core, index, &mut handled);
            match self.next.take(core) {
                Some(next) if has_more => {
                    core.lock_and_schedule(index);
                    index = next;
                }
                Some(next) => index = next,
                None if has_more => return Some(index),
                None => return None,
            }
            if handled >= MESSAGES_BEFORE_QUEUE {
                return Some(index);
            }
        }
    }

    /// True if the interceptor has more messages.
    #[inline(always)]
    fn run_turn(&mut self, core: &Core<H>, index: usize, handled: &mut usize) -> bool {
        let Self { next, batch, kit } = self;
        let mailbox = &core.mailboxes[index];
        let (actor, wakes_posters) = mailbox.begin_turn(batch, core.plan.routes[index].capacity);
        let (Some(mut actor), Some((run, bench))) = (actor, kit) else {
            unreachable!("a scheduled mailbox has its interceptor, and a busy thread its run");
        };
        if wakes_posters {
            core.busy.room.notify_all();
        }
        if core.transport.is_some() {
            core.return_credit(run, index, batch, &mut actor.owed);
        }
        *handled += batch.len();
        let turn = Turn { core, run, next, index, batch };
        // No caller's guard is above a carrier's thread, and a bug must not hang the run.
        let result = catch_unwind(AssertUnwindSafe(|| actor.handle(turn, bench)));
        let bug = |_| Err((-1, Status::InternalError.into()));
        if let Err((micro_batch, error)) = result.unwrap_or_else(bug) {
            let node = &actor.node;
            core.abort(run, core.blame(node.id, &node.to_string(), micro_batch, &error));
            bench.clear();
        }
        self.batch.clear();
        let limit = actor.shell().and_then(|shell| shell.flow.submission_limit());
        let after = mailbox.end_turn(actor, limit);
        if after.wakes_posters {
            core.busy.room.notify_all();
        }
        after.has_more
    }
}

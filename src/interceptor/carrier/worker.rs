//! The loop of a carrier's thread, which a caller runs instead if the carrier has none.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrayvec::ArrayVec;

use super::actor::{Actor, Turn};
use super::context::Hand;
use super::core::{Core, Locked};
use super::desk::{Desk, TRAYS};
use super::ending::Chore;
use super::mailbox::{BATCH, Batch};
use super::meter::Task;
use super::roster::Duty;
use super::run::Run;
use crate::interceptor::Host;
use crate::interceptor::builtin::Workbench;
use crate::sync::{Arc, BiasedLock, Favoured, Instant, ThreadId, Timeout};

/// A thread goes back to the queue after a *stint* of so many messages, however busy its desk is.
/// Each turn counts as some more.
const STINT: usize = 4096;
const TURN_COST: usize = 8;
/// The most messages in the turn of an interceptor whose calls are not brief.
const SLOW_BATCH: usize = 64;
/// After a turn with more, going through the mailbox costs little, and lets another thread bring
/// the next batch.
const LONGEST_TURN_OF_THE_KEPT: usize = 16;
/// How often a caller that runs the loop goes to the queue before it looks at its clock.
const CLAIMS_OF_A_CALLER: usize = 4;
/// A watcher's wait doubles while it finds nothing to take over.
const SHORTEST_WATCH_NS: i64 = 50_000;
const LONGEST_WATCH_NS: i64 = 1_000_000;

enum Work {
    Duty(Duty),
    Chore(Chore),
}

pub(super) struct Worker<H: Host> {
    hand: Hand<H>,
    batch: Box<Batch<H::Body>>,
    /// What a stint has left for this thread to queue, without waking another.
    left_over: ArrayVec<usize, { TRAYS + 1 }>,
    /// The run that it last worked for.
    kit: Option<(Arc<Run<H>>, Workbench<H>)>,
}

impl<H: Host> Worker<H> {
    pub fn new(seat: usize) -> Box<Self> {
        let hand = Hand { seat, desk: Favoured::new(Desk::new(seat)) };
        Box::new(Self { hand, batch: Box::default(), left_over: ArrayVec::new(), kit: None })
    }

    pub fn desk(&self) -> Arc<BiasedLock<Desk<H>>> {
        self.hand.desk.share()
    }

    /// The whole life of one of the carrier's threads.
    pub fn serve(&mut self, core: &Core<H>) {
        let seat = self.hand.seat;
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
        let Some(mut worker) = state.spare_worker.take() else {
            state.awaits_ready = true;
            return false;
        };
        state.roster.set_occupant(0, Some(ThreadId::current()));
        let mut claims = 0;
        while claims < CLAIMS_OF_A_CALLER || (state.is_closed && !core.phase().handles()) {
            let Some(work) = worker.claim(core, &mut state, false) else {
                state.roster.go_idle(&core.seats, 0);
                break;
            };
            state = worker.perform(core, state, work);
            claims += 1;
        }
        state.roster.set_occupant(0, None);
        state.spare_worker = Some(worker);
        state.awaits_ready |= claims == 0;
        let is_awaited = claims >= CLAIMS_OF_A_CALLER || state.is_destroyed && claims > 0;
        core.unlock_and_wake(state, is_awaited.then_some(0));
        claims > 0
    }

    fn claim(&mut self, core: &Core<H>, state: &mut Locked<H>, has_watched: bool) -> Option<Work> {
        let duty = state.roster.pop(&core.seats, self.hand.seat, has_watched);
        let work = duty.map(Work::Duty).or_else(|| core.find_chore(state).map(Work::Chore))?;
        let run = state.run.as_ref()?;
        match &mut self.kit {
            Some((known, _)) if Arc::ptr_eq(known, run) => {}
            Some((known, bench)) => (*known, bench.firing.run) = (run.clone(), run.clone()),
            None => self.kit = Some((run.clone(), Workbench::new(run.clone()))),
        }
        Some(work)
    }

    /// Does the work without the lock, as a busy thread.
    #[inline(never)]
    fn perform<'a>(
        &mut self,
        core: &'a Core<H>,
        mut state: Locked<H>,
        work: Work,
    ) -> Locked<'a, H> {
        state.busy_threads += 1;
        let relief = state.roster.find_relief(&core.seats);
        core.unlock_and_wake(state, relief);
        let pulse = &core.seats.all[self.hand.seat].pulse;
        pulse.read_clock();
        pulse.beat();
        // No caller's guard is above a carrier's thread, and a bug must not hang the run.
        if catch_unwind(AssertUnwindSafe(|| self.work(core, work))).is_err() {
            self.recover(core);
        }
        pulse.set_task(Task::Idle);
        let mut state = core.lock();
        state.busy_threads -= 1;
        while let Some(index) = self.left_over.pop() {
            state.roster.push(index, core.plan.routes[index].thread);
        }
        state
    }

    #[inline(always)]
    fn work(&mut self, core: &Core<H>, work: Work) {
        match (work, &self.kit) {
            (Work::Duty(Duty::Run(first)), _) => {
                self.run_stint(core, first);
                self.clear_desk(core);
            }
            (Work::Duty(Duty::Relieve(seat)), _) => {
                core.desks[seat].lock().clear(core, &mut |index| core.lock_and_schedule(index));
            }
            (Work::Chore(chore), Some((run, _))) => {
                core.seats.all[self.hand.seat].pulse.set_task(Task::Chore);
                core.do_chore(run, chore);
            }
            (Work::Chore(_), None) => {}
        }
    }

    #[cold]
    fn recover(&mut self, core: &Core<H>) {
        self.batch.clear();
        self.clear_desk(core);
        if let Some((run, bench)) = &mut self.kit {
            bench.clear();
            core.give_up(run);
        }
    }

    /// It leaves no bias, which the next stint's run might not allow.
    fn clear_desk(&mut self, core: &Core<H>) {
        let Self { hand, left_over, .. } = self;
        hand.desk.lock_and_bias(false).clear(core, &mut |index| left_over.push(index));
    }

    /// Follows the messages from one interceptor to the next.
    #[inline(never)]
    fn run_stint(&mut self, core: &Core<H>, first: usize) {
        let Self { hand, batch, left_over, kit: Some((run, bench)) } = self else { return };
        let (run, mut spent) = (&**run, 0);
        let mut actor = collect(core, run, first, batch);
        actor.pace.resume(core.seats.all[hand.seat].pulse.clock());
        loop {
            let length = batch.len();
            actor.take_turn(Turn { core, run, hand, bench, batch });
            spent += length + TURN_COST;
            let may_stay = spent < STINT
                && length <= LONGEST_TURN_OF_THE_KEPT
                && !actor.node.serves
                && !core.mailboxes[actor.label.index as usize].has_mail();
            let next = match if may_stay { hand.desk.try_enter() } else { None } {
                Some(mut desk) if desk.can_keep(&actor) => Ok(desk.exchange(actor, batch)),
                _ => Err(actor),
            };
            let next = match next {
                Ok(next) => next,
                Err(last) => {
                    change_over(core, hand, (last, may_stay), spent < STINT, batch, left_over)
                }
            };
            let Some(next) = next else { return };
            actor = next;
        }
    }
}

/// Takes a scheduled interceptor out of its mailbox, with a batch.
#[inline(never)]
fn collect<H: Host>(
    core: &Core<H>,
    run: &Run<H>,
    index: usize,
    batch: &mut Batch<H::Body>,
) -> Box<Actor<H>> {
    let capacity = core.plan.routes[index].capacity;
    let takes = |actor: &Actor<H>| if actor.pace.is_brief() { BATCH } else { SLOW_BATCH };
    let begun = core.mailboxes[index].begin_turn(batch, capacity, |actor| takes(actor));
    let Some((mut actor, wakes_posters)) = begun else {
        unreachable!("a scheduled mailbox has its interceptor");
    };
    if wakes_posters {
        core.busy.room.notify_all();
    }
    if core.transport.is_some() {
        core.return_credit(run, index, batch, &mut actor.owed);
    }
    actor
}

/// Puts an interceptor down after its turn. If the stint `goes_on`, returns the desk's next one.
#[inline(never)]
fn change_over<H: Host>(
    core: &Core<H>,
    hand: &mut Hand<H>,
    (actor, may_stay): (Box<Actor<H>>, bool),
    goes_on: bool,
    batch: &mut Box<Batch<H::Body>>,
    left_over: &mut ArrayVec<usize, { TRAYS + 1 }>,
) -> Option<Box<Actor<H>>> {
    let (id, index) = (actor.node.id, actor.label.index as usize);
    let mut desk = hand.desk.lock();
    desk.settle(core);
    let mailbox = &core.mailboxes[index];
    if may_stay && actor.pace.is_brief() && desk.can_keep(&actor) && !mailbox.has_mail() {
        return desk.exchange(actor, batch);
    }
    let limit = actor.shell().and_then(|shell| shell.flow.submission_limit());
    let after = mailbox.end_turn(actor, limit);
    if after.wakes_posters {
        core.busy.room.notify_all();
    }
    let goes_on = goes_on && desk.has_work();
    match after.has_more {
        true if goes_on => core.lock_and_schedule(index),
        true => left_over.push(index),
        false => {}
    }
    if goes_on { desk.take_next(id, batch) } else { None }
}

//! The loop of a carrier's thread, which a caller runs instead if the carrier has none.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::core::{Core, Locked};
use super::desk::Desk;
use super::ending::Chore;
use super::meter::Task;
use super::roster::Duty;
use super::run::Run;
use super::stint::{LONGEST_STINT_NS, Tools};
use crate::interceptor::Host;
use crate::interceptor::builtin::Workbench;
use crate::sync::{Arc, BiasedLock, Instant, ThreadId, Timeout};

/// How often a caller that runs the loop goes to the queue before it returns, if a stint's time
/// has not passed by then.
const CLAIMS_OF_A_CALLER: usize = 4;
/// A watcher's wait doubles while it finds nothing to take over.
const SHORTEST_WATCH_NS: i64 = 50_000;
const LONGEST_WATCH_NS: i64 = 1_000_000;

enum Work {
    Duty(Duty),
    Chore(Chore),
}

pub(super) struct Worker<H: Host> {
    tools: Tools<H>,
    /// The run that it last worked for.
    kit: Option<(Arc<Run<H>>, Workbench<H>)>,
    /// When it began its latest piece of work.
    last_began: Instant,
}

impl<H: Host> Worker<H> {
    pub fn new(seat: usize) -> Box<Self> {
        Box::new(Self { tools: Tools::new(seat), kit: None, last_began: Instant::ZERO })
    }

    pub fn desk(&self) -> Arc<BiasedLock<Desk<H>>> {
        self.tools.desk.share()
    }

    /// The whole life of one of the carrier's threads.
    pub fn serve(&mut self, core: &Core<H>) {
        let seat = self.tools.seat;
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
        let (pulse, mut began) = (&core.seats.all[0].pulse, None);
        let (mut claims, mut has_done_enough) = (0, false);
        while !has_done_enough {
            let Some(work) = worker.claim(core, &mut state, false) else {
                state.roster.go_idle(&core.seats, 0);
                break;
            };
            state = worker.perform(core, state, work);
            let began = *began.get_or_insert(worker.last_began);
            claims += 1;
            has_done_enough = if core.phase().handles() {
                claims >= CLAIMS_OF_A_CALLER || pulse.clock().since(began) >= LONGEST_STINT_NS
            } else {
                claims >= CLAIMS_OF_A_CALLER && !state.is_closed
            };
        }
        state.roster.set_occupant(0, None);
        state.spare_worker = Some(worker);
        state.awaits_ready |= claims == 0;
        let is_awaited = has_done_enough || state.is_destroyed && claims > 0;
        core.unlock_and_wake(state, is_awaited.then_some(0));
        claims > 0
    }

    fn claim(&mut self, core: &Core<H>, state: &mut Locked<H>, has_watched: bool) -> Option<Work> {
        let duty = state.roster.pop(&core.seats, self.tools.seat, has_watched);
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
    fn perform<'a>(
        &mut self,
        core: &'a Core<H>,
        mut state: Locked<H>,
        work: Work,
    ) -> Locked<'a, H> {
        state.busy_threads += 1;
        let relief = state.roster.find_relief(&core.seats);
        core.unlock_and_wake(state, relief);
        let pulse = &core.seats.all[self.tools.seat].pulse;
        self.last_began = pulse.read_clock();
        pulse.beat();
        // No caller's guard is above a carrier's thread, and a bug must not hang the run.
        if catch_unwind(AssertUnwindSafe(|| self.work(core, work))).is_err() {
            self.recover(core);
        }
        pulse.set_task(Task::Idle);
        let mut state = core.lock();
        state.busy_threads -= 1;
        while let Some(index) = self.tools.left_over.pop() {
            state.roster.push(index, core.plan.routes[index].thread);
        }
        state
    }

    fn work(&mut self, core: &Core<H>, work: Work) {
        let Some((run, bench)) = &mut self.kit else { return };
        match work {
            Work::Duty(Duty::Run(first)) => {
                self.tools.run_stint(core, run, bench, first);
                self.tools.clear_desk(core);
            }
            Work::Duty(Duty::Relieve(seat)) => {
                core.desks[seat].lock().clear(core, &mut |index| core.lock_and_schedule(index));
            }
            Work::Chore(chore) => {
                core.seats.all[self.tools.seat].pulse.set_task(Task::Chore);
                core.do_chore(run, chore);
            }
        }
    }

    #[cold]
    fn recover(&mut self, core: &Core<H>) {
        self.tools.batch.clear();
        // The desk is not settled, so a tray may be for another thread, which must be woken.
        self.tools
            .desk
            .lock_and_bias(false)
            .clear(core, &mut |index| core.lock_and_schedule(index));
        if let Some((run, bench)) = &mut self.kit {
            bench.clear();
            core.give_up(run);
        }
    }
}

//! A stint: the turns that a thread gives between two visits to the queue, as it follows the
//! messages from one interceptor to the next.

use std::mem;

use arrayvec::ArrayVec;

use super::actor::Actor;
use super::context::Context;
use super::core::Core;
use super::desk::{Desk, TRAYS};
use super::mailbox::{BATCH, Batch};
use super::meter::Task;
use super::run::Run;
use super::timeline::Call;
use crate::error::Error;
use crate::interceptor::builtin::Workbench;
use crate::interceptor::{Host, Message};
use crate::observe::trace;
use crate::sync::{Favoured, fail_point};

/// A stint ends after so many messages, however busy the desk is. Each turn counts as some more.
const STINT: isize = 4096;
const TURN_COST: isize = 4;
/// Or with the first turn to end after this time. Slow calls are all timed, so it costs no reading.
pub(super) const LONGEST_STINT_NS: u64 = 1_000_000;
/// The most messages in the turn of an interceptor whose calls are not brief.
const SLOW_BATCH: usize = 64;
/// After a turn with more, going through the mailbox costs little, and lets another thread bring
/// the next batch.
const LONGEST_TURN_OF_THE_KEPT: usize = 16;

/// What a thread works with.
pub(super) struct Tools<H: Host> {
    pub seat: usize,
    pub desk: Favoured<Desk<H>>,
    pub batch: Box<Batch<H::Body>>,
    /// What a stint has left for this thread to queue, without waking another.
    pub left_over: LeftOver,
}

pub(super) type LeftOver = ArrayVec<usize, { TRAYS + 1 }>;

impl<H: Host> Tools<H> {
    pub fn new(seat: usize) -> Self {
        let desk = Favoured::new(Desk::new(seat));
        Self { seat, desk, batch: Box::default(), left_over: ArrayVec::new() }
    }

    /// Begins with a scheduled interceptor. The caller must then `clear_desk`.
    pub fn run_stint(
        &mut self,
        core: &Core<H>,
        run: &Run<H>,
        bench: &mut Workbench<H>,
        first: usize,
    ) {
        let Self { seat, desk, batch, left_over } = self;
        let (pulse, mut left) = (&core.seats.all[*seat].pulse, STINT);
        let mut actor = collect(core, run, first, batch);
        let began = pulse.clock();
        actor.pace.resume(began);
        let mut context = Context {
            core,
            run,
            desk,
            pulse,
            actor,
            length: 0,
            uncounted: None,
            thread: H::this_thread(),
        };
        loop {
            let may_stay =
                context.take_turn(bench, batch) && context.length <= LONGEST_TURN_OF_THE_KEPT;
            left -= context.length as isize + TURN_COST;
            if may_stay && left > 0 {
                if let Some(mut desk) = context.desk.try_enter() {
                    if desk.exchange(&mut context.actor, batch) {
                        continue;
                    }
                }
            }
            context.count_fetched();
            let goes_on = left > 0 && pulse.clock().since(began) < LONGEST_STINT_NS;
            let has_next = context.change_over(may_stay, goes_on, batch)
                || (goes_on && may_stay && context.fetch(batch, left_over));
            if !has_next {
                return put_back(core, context.actor, Some(left_over));
            }
        }
    }

    /// It leaves no bias, which the next stint's run might not allow.
    pub fn clear_desk(&mut self, core: &Core<H>) {
        self.desk.lock_and_bias(false).clear(core, &mut |index| self.left_over.push(index));
    }
}

impl<H: Host> Context<'_, H> {
    /// Handles the batch and empties it. Once the run is halting, the rest is released. False if
    /// the interceptor must go back to its mailbox.
    fn take_turn(&mut self, bench: &mut Workbench<H>, batch: &mut Batch<H::Body>) -> bool {
        fail_point("turn");
        let meter = &self.core.mailboxes[self.index()].meter;
        self.length = batch.len();
        meter.note_taken(self.length);
        self.pulse.set_task(Task::Turn(self.index()));
        if trace::is_on() {
            self.actor.pace.time_the_next();
        }
        if self.actor.state.is_none() {
            return self.take_built_in_turn(bench, batch);
        }
        for message in batch.as_mut_slice() {
            if !self.core.seems_to_handle() {
                return self.cut_short(None, batch);
            }
            let handled = if self.count_call() {
                self.handle_timed(message)
            } else {
                H::handle(self, message).map_err(Box::new)
            };
            meter.note_handled();
            if let Err(error) = handled {
                return self.cut_short(Some((message.micro_batch, *error)), batch);
            }
        }
        // Every body has been taken, so there is nothing to drop.
        mem::forget(batch.drain(..));
        true
    }

    /// The error is boxed so that the usual outcome stays in a register.
    #[cold]
    fn handle_timed(&mut self, message: &mut Message<H::Body>) -> Result<(), Box<Error>> {
        self.timed(Call::handle(message), &mut |this| H::handle(this, message)).map_err(Box::new)
    }

    fn take_built_in_turn(&mut self, bench: &mut Workbench<H>, batch: &mut Batch<H::Body>) -> bool {
        let Some(mut shell) = self.actor.shell.take() else {
            unreachable!("a type is one or the other")
        };
        let (meter, mut failure) = (&self.core.mailboxes[self.index()].meter, None);
        let is_whole = batch.iter_mut().all(|message| {
            self.core.seems_to_handle() && {
                failure = shell.handle(self, bench, message.take()).err();
                meter.note_handled();
                failure.is_none()
            }
        });
        self.actor.shell = Some(shell);
        if !is_whole {
            self.cut_short(failure, batch);
            bench.clear();
        }
        // As in `take_turn`.
        mem::forget(batch.drain(..));
        !self.node().serves
    }

    #[cold]
    fn cut_short(&mut self, failure: Option<(i64, Error)>, batch: &mut Batch<H::Body>) -> bool {
        self.core.mailboxes[self.index()].meter.note_taken(0);
        if let Some((micro_batch, error)) = failure {
            self.core.abort(self.run, self.core.blame(self.index(), micro_batch, &error));
        }
        batch.clear();
        false
    }

    /// Changes to the desk's next interceptor, if there is one and the stint `goes_on`.
    fn change_over(
        &mut self,
        may_stay: bool,
        goes_on: bool,
        batch: &mut Box<Batch<H::Body>>,
    ) -> bool {
        let has_mail = || self.core.mailboxes[self.actor.label.index as usize].has_mail();
        let mut desk = self.desk.lock();
        desk.settle(self.core);
        if !goes_on {
            return false;
        }
        if may_stay
            && self.actor.pace.is_brief()
            && !has_mail()
            && desk.exchange(&mut self.actor, batch)
        {
            return true;
        }
        let Some(next) = desk.take_next(self.actor.last_receiver, batch) else { return false };
        drop(desk);
        put_back(self.core, mem::replace(&mut self.actor, next), None);
        true
    }
}

/// Takes a scheduled interceptor out of its mailbox, with a batch.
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
        for message in batch.iter().filter(|it| !it.is_local() && it.kind.is_bounded()) {
            core.return_credit(run, index, message.origin, &mut actor.owed);
        }
    }
    actor
}

/// Returns an interceptor to its mailbox. If that has more, it is `left_over` for a thread whose
/// stint is ending; otherwise another is woken for it.
pub(super) fn put_back<H: Host>(
    core: &Core<H>,
    actor: Box<Actor<H>>,
    left_over: Option<&mut LeftOver>,
) {
    let index = actor.label.index as usize;
    let limit = actor.shell.as_ref().and_then(|shell| shell.flow.submission_limit());
    let after = core.mailboxes[index].end_turn(actor, limit);
    if after.wakes_posters {
        core.busy.room.notify_all();
    }
    match left_over {
        _ if !after.has_more => {}
        Some(left_over) => left_over.push(index),
        None => core.lock_and_schedule(index),
    }
}

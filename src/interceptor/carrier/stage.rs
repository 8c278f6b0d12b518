//! A built-in node's turn. `policy/flow.rs` decides, and this calls `fire` and does the sending.

use super::actor::Unfinished;
use super::context::{Context, Handlers};
use super::firing::Site;
use super::shared::{Firing, Stage};
use super::trace::Call;
use crate::error::Result;
use crate::interceptor::graph::BuiltIn;
use crate::interceptor::message::{Kind, Message};
use crate::interceptor::policy::ports::Outbox;
use crate::interceptor::policy::step::Step;
use crate::interceptor::support::make_room;

/// What a stage needs only during its turn. Each worker has one, so that no node needs its own.
pub struct Scratch<H: Handlers> {
    pub firing: Firing<H>,
    pub outbox: Outbox<H::Body>,
}

impl<H: Handlers> Scratch<H> {
    /// Releases what a failure has left behind.
    pub fn clear(&mut self) {
        self.firing.step.clear(&mut drop);
        self.outbox.clear();
    }
}

impl<H: Handlers> Context<'_, '_, H> {
    /// Gives a stage a message.
    pub(super) fn receive(
        &mut self,
        stage: &mut Stage<H>,
        scratch: &mut Scratch<H>,
        message: Message<H::Body>,
    ) {
        let (shared, micro_batch) = (self.slice.shared, message.micro_batch);
        shared.trace_receipt(self.index, &message);
        if message.kind == Kind::START {
            stage.flow.start(shared.plan.routes[self.index].goal.given(self.micro_batches()));
        } else if let Err(error) = stage.flow.receive(message, &mut scratch.outbox) {
            self.fail(micro_batch, &error);
        }
        self.send_all(&mut scratch.outbox);
    }

    /// Does the next thing that a stage can do without another message: it sends on a deferred
    /// firing that is done, or else it fires. False if it can do neither.
    pub(super) fn advance(&mut self, stage: &mut Stage<H>, scratch: &mut Scratch<H>) -> bool {
        if let Some(mut firing) = stage.pop_done() {
            self.finish(stage, &mut firing.step, &mut scratch.outbox);
            stage.spare.push(firing);
            return true;
        }
        let result = match stage.flow.begin(&mut scratch.firing.step, self.is_stopping()) {
            Ok(false) => return false,
            begun => begun.and_then(|_| self.fire(stage, scratch)),
        };
        if let Err(error) = result {
            self.fail(scratch.firing.micro_batch(), &error);
        }
        true
    }

    fn fire(&mut self, stage: &mut Stage<H>, scratch: &mut Scratch<H>) -> Result<()> {
        let Scratch { firing, outbox } = scratch;
        if stage.flow.is_origin() {
            self.slice.run.note_live(firing.micro_batch());
        }
        let site = Site {
            index: self.index,
            id: self.id,
            device: self.node().device,
            is_cond: self.slice.shared.plan.routes[self.index].built_in == Some(BuiltIn::Cond),
            edge_slots: stage.edge_slots,
        };
        firing.begin(site, stage.spare.take());
        let (began, call) = (self.slice.now, Call::fire(firing.micro_batch()));
        let has_succeeded =
            !firing.step.calls_fire || self.timed(call, |this| H::fire(&this.node().task, firing));
        let unfinished = if firing.has_moved() {
            Some(Unfinished::Deferred(began))
        } else {
            // A firing may not overtake those that are deferred, so it waits among them.
            (!stage.unfinished.is_empty()).then(|| Unfinished::Done(firing.move_out()))
        };
        stage.spare = firing.take_spare();
        if let Some(unfinished) = unfinished {
            make_room(&mut stage.unfinished, stage.edge_slots as usize)?;
            stage.unfinished.push_back(unfinished);
        } else if has_succeeded {
            self.finish(stage, &mut firing.step, outbox);
        }
        Ok(())
    }

    /// Sends a firing's item downstream, and gives its inputs' slots back.
    fn finish(
        &mut self,
        stage: &mut Stage<H>,
        step: &mut Step<H::Body>,
        outbox: &mut Outbox<H::Body>,
    ) {
        stage.flow.finish(step, outbox);
        // The inputs are released before their slots come back, or memory could pass the buffers.
        step.clear(&mut drop);
        stage.finished += 1;
        self.send_all(outbox);
        if stage.flow.is_origin() {
            self.slice.shared.account_for_origin(self.slice.run, self.id(), step.micro_batch);
        }
    }

    fn send_all(&mut self, outbox: &mut Outbox<H::Body>) {
        for (destination, mut message) in outbox.drain(..) {
            // Credit is refused only once the run has failed, and that failure has been reported.
            let _ = self.send(destination, &mut message);
        }
    }
}

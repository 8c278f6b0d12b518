//! Messages from outside: posts, and a serving source's submissions.

use super::Carrier;
use super::core::{Core, Hold};
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::interceptor::{Host, Id, Kind, Message, NO_ID};
use crate::observe::trace;
use crate::sync::{Arc, Instant, Timeout};

type Attempt<'a, H> = dyn FnMut(&Arc<Core<H>>) -> Result<()> + 'a;

fn not_running() -> Error {
    Status::Closed.because(c"the carrier has no run that takes new work")
}

impl<H: Host> Carrier<H> {
    /// The usual post to a busy interceptor, which cannot fail. False if it takes `post`. A
    /// scheduled mailbox keeps the run from ending by itself, so it needs no lock but its own.
    pub fn try_post(
        &self,
        (to, kind): (Id, Kind),
        make: impl FnOnce() -> Option<Message<H::Body>>,
    ) -> bool {
        let core = &*self.0;
        let Some(index) = core.plan.position(to) else { return false };
        let (Some(route), Some(mailbox)) = (core.plan.routes.get(index), core.mailboxes.get(index))
        else {
            return false;
        };
        // The mailbox of another rank's node is never scheduled.
        kind.is_bounded()
            && route.built_in.is_none()
            && !trace::is_on()
            && mailbox.push_if_scheduled(|| core.seems_to_admit(), make)
    }

    /// Waits for room. It takes the body only if it succeeds.
    pub fn post(&self, to: Id, message: &mut Message<H::Body>, timeout: Timeout) -> Result<()> {
        if self.try_post((to, message.kind), || Some(message.take())) {
            return Ok(());
        }
        let index = self.0.plan.destination(to, message.kind)?;
        let is_plain = message.kind.is_bounded() && self.0.plan.routes[index].rank == self.0.rank;
        let attempt = if is_plain { offer } else { dispatch };
        self.0.trace_departure(None, message);
        self.with_patience(index, timeout, &mut |core| attempt(core, index, message))
    }

    /// Waits for credit, and returns the item's micro-batch. It takes the body only if it succeeds.
    pub fn submit(&self, to: Id, body: &mut H::Body, timeout: Timeout) -> Result<i64> {
        let index = self.0.plan.index_of(to)?;
        let route = &self.0.plan.routes[index];
        if !route.serves || route.rank != self.0.rank {
            bail!(InvalidArgument, "node {to} is no serving source of rank {}", self.0.rank);
        }
        let goal = route.goal;
        let mut item = Message::new(NO_ID, Kind::DATA, 0, std::mem::take(body));
        self.0.trace_departure(None, &mut item);
        let result = self.with_patience(index, timeout, &mut |core| {
            offer(core, index, &mut item).map_err(|error| {
                let goal = core.lock().run.as_ref().map(|run| goal.given(run.micro_batches));
                if goal == Some(core.mailboxes[index].accepted()) {
                    return Status::Closed.because(c"the source has all the items of this run");
                }
                error
            })
        });
        *body = item.body;
        result.map(|()| item.micro_batch)
    }

    /// Repeats an `attempt` that finds no room, until the timeout.
    fn with_patience(
        &self,
        index: usize,
        timeout: Timeout,
        attempt: &mut Attempt<H>,
    ) -> Result<()> {
        // Once the message is in, its handler may lead the host to destroy the handle.
        let core = self.0.clone();
        let mut result = Ok(());
        let mut is_settled = || {
            result = attempt(&core);
            !matches!(&result, Err(error) if error.status == Status::Full)
        };
        if !is_settled() && timeout.waits() {
            let mut state = core.lock();
            if state.roster.is_inside() {
                bail!(InvalidState, "a carrier's own callback cannot wait for room: send instead");
            }
            let poster = state.posters.insert((index, Instant::coarse()));
            drop(state);
            core.busy.room.wait_until(timeout.deadline(), is_settled);
            core.lock().posters.remove(poster);
        }
        result
    }
}

/// For a bounded message to this rank.
fn offer<H: Host>(core: &Arc<Core<H>>, index: usize, message: &mut Message<H::Body>) -> Result<()> {
    let state = core.lock();
    if !core.phase().admits() {
        return Err(not_running());
    }
    if core.mailboxes[index].push(message)? {
        core.schedule(state, index);
    }
    Ok(())
}

/// For credit and control, which a drain still takes, and for other ranks.
fn dispatch<H: Host>(
    core: &Arc<Core<H>>,
    index: usize,
    message: &mut Message<H::Body>,
) -> Result<()> {
    let takes_it = |_: &_| core.phase().admits() || !message.kind.is_bounded();
    let hold = Hold::new(core.clone(), takes_it).ok_or_else(not_running)?;
    core.dispatch(&hold.run, index, message)
}

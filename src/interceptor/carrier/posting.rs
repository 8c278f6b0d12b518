//! Messages from outside: posts, and a serving source's submissions.

use super::Carrier;
use super::core::{Core, Hold};
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::interceptor::{Host, Id, Kind, Message, NO_ID};
use crate::sync::{Arc, Timeout};

fn not_running() -> Error {
    Status::Closed.because(c"the carrier has no run that takes new work")
}

impl<H: Host> Carrier<H> {
    /// Waits for room. It takes the body only if it succeeds.
    #[inline]
    pub fn post(&self, to: Id, message: &mut Message<H::Body>, timeout: Timeout) -> Result<()> {
        let index = self.0.plan.destination(to, message.kind)?;
        if message.kind.is_bounded() && self.0.plan.routes[index].rank == self.0.rank {
            self.with_patience(timeout, |core| offer(core, index, message))
        } else {
            // These may run callbacks, which may destroy the handle.
            Self(self.0.clone()).with_patience(timeout, |core| dispatch(core, index, message))
        }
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
        let result = self.with_patience(timeout, |core| {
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
    #[inline]
    fn with_patience(
        &self,
        timeout: Timeout,
        mut attempt: impl FnMut(&Arc<Core<H>>) -> Result<()>,
    ) -> Result<()> {
        let is_full = |result: &Result<()>| matches!(result, Err(it) if it.status == Status::Full);
        let mut result = attempt(&self.0);
        if is_full(&result) && timeout.waits() {
            let core = self.0.clone();
            let in_time = core.busy.room.wait_until(timeout.deadline(), || {
                result = attempt(&core);
                !is_full(&result)
            });
            if !in_time {
                return Err(Status::Timeout.because(c"the destination had no room in time"));
            }
        }
        result
    }
}

/// For a bounded message to this rank. A scheduled mailbox keeps the run from ending by itself.
#[inline]
fn offer<H: Host>(core: &Arc<Core<H>>, index: usize, message: &mut Message<H::Body>) -> Result<()> {
    if let Some(result) = core.mailboxes[index].push_if_scheduled(message, || core.phase().admits())
    {
        return result;
    }
    // Once the message is in, its handler may lead the host to destroy the handle.
    let core = core.clone();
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
    if core.dispatch(&hold.run, index, message)? {
        core.schedule(core.lock(), index);
    }
    Ok(())
}

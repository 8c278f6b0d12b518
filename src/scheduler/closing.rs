//! Closing a model, and waiting for a model or an instance to finish.

use super::options::CloseMode;
use super::outcomes::Duty;
use super::state::{CloseWait, ModelCore};
use super::transaction::transact;
use super::waiters;
use crate::common::waits::{Waiter, block};
use crate::error::{Error, Result, Status};
use crate::observe::log::{self, Level};
use crate::sync::{Arc, Bell, Instant, ThreadId, Timeout};

/// However short its timeout, a close runs the callbacks of what it drops for this long. So with
/// quick callbacks, an abort that does not wait still leaves none behind.
const SHORTEST_CALLBACK_TIME: Timeout = Timeout(10_000_000);

const UNFINISHED: Error = Status::Timeout.because(c"work is still waiting or running");

/// The callbacks that a close with this timeout runs itself.
pub fn duty_within(timeout: Timeout) -> Duty {
    Duty::AllUntil(timeout.max(SHORTEST_CALLBACK_TIME).deadline())
}

/// `reason` is `Closed` if the whole scheduler closes, and `Removed` otherwise.
pub fn begin(model: &Arc<ModelCore>, mode: CloseMode, reason: Status, duty: Duty) -> Result<()> {
    let is_in_drain = (mode, reason) == (CloseMode::Drain, Status::Closed);
    transact(model, duty, |state, _| {
        if state.policy.is_open() {
            let line = format_args!("closing, with {} waiting", state.policy.queue.waiting);
            log::write(Level::Info, &model.listing, line);
        }
        state.policy.close(mode, reason, is_in_drain);
        state.is_in_drain |= is_in_drain;
        Ok(())
    })
}

pub fn wait(model: &Arc<ModelCore>, mut wait: CloseWait, deadline: Instant) -> Result<()> {
    let mut state = model.state.lock();
    if wait == CloseWait::BatchesAndCallbacks
        && state.callback_threads.contains(&ThreadId::current())
    {
        wait = CloseWait::Batches;
    }
    if waiters::is_over(wait, &state) {
        return Ok(());
    } else if deadline == Instant::ZERO {
        return Err(UNFINISHED);
    }
    state.closes.make_room()?;
    let bell = Bell::of_this_thread();
    let id = state.closes.add(wait, Waiter::Thread(bell.clone()));
    drop(state);
    block(&bell, deadline, |is_overdue| {
        transact(model, Duty::Drops, |state, _| {
            if is_overdue {
                state.closes.end(id, Err(UNFINISHED));
            }
            Ok(state.closes.collect(id))
        })
        .unwrap_or_default()
    })
}

//! Closing a model, and waiting in either form for a model or an instance to finish.

use super::dequeues::{CANCELLED, NO_SUCH_WAIT};
use super::options::CloseMode;
use super::outcomes::Duty;
use super::state::{CloseWait, ModelCore, ModelState};
use super::transaction::{LazyArbiter, transact};
use super::waiters::{self, UNFINISHED};
use crate::common::callbacks::Callback;
use crate::common::waits::{WaitId, Waiter, block};
use crate::error::{Result, Status};
use crate::observe::log::{self, Level};
use crate::sync::{Arc, Bell, Instant, ThreadId, Timeout, timer};

/// However short its timeout, a close runs the callbacks of what it drops for this long. So with
/// quick callbacks, an abort that does not wait still leaves none behind.
const SHORTEST_CALLBACK_TIME: Timeout = Timeout(10_000_000);

/// This bit tells the ticket of a close from those of other waits. A payload's has the top bit.
pub const TICKET_BIT: u64 = 1 << 62;

/// The callbacks that a close with this timeout runs itself.
pub fn duty_within(timeout: Timeout) -> Duty {
    Duty::AllUntil(timeout.max(SHORTEST_CALLBACK_TIME).deadline())
}

/// `reason` is `Closed` if the whole scheduler closes, and `Removed` otherwise.
pub fn begin(model: &Arc<ModelCore>, mode: CloseMode, reason: Status, duty: Duty) -> Result<()> {
    transact(model, duty, |state, _| {
        close(model, state, mode, reason);
        Ok(())
    })
}

pub fn close(model: &ModelCore, state: &mut ModelState, mode: CloseMode, reason: Status) {
    let is_in_drain = (mode, reason) == (CloseMode::Drain, Status::Closed);
    if state.policy.is_open() {
        log::write(
            Level::Info,
            &model.listing,
            format_args!("closing, with {} waiting", state.policy.queue.waiting),
        );
    }
    state.policy.close(mode, reason, is_in_drain);
    state.is_in_drain |= is_in_drain;
}

/// Adds a wait that ends in `done`. Once nothing can fail any more, `begin` gets its ticket and
/// begins the close. The wait keeps the model alive.
pub fn wait_async(
    model: &Arc<ModelCore>,
    (wait, deadline): (CloseWait, Instant),
    begin: impl FnOnce(WaitId, &mut ModelState, &mut LazyArbiter<'_>),
    done: impl FnOnce(Result<()>) + Send + 'static,
) -> Result<()> {
    timer::start()?;
    let kept = model.clone();
    let mut callback = Some(Callback::new(move |outcome| {
        drop(kept);
        done(outcome);
    })?);
    let outcome = transact(model, Duty::Nothing, |state, arbiter| {
        state.closes.make_room()?;
        let waiter = callback.take().map(|callback| Waiter::Callback { callback, deadline });
        let id = state.closes.add(wait, waiter.expect("a transaction has one step"));
        begin(id | TICKET_BIT, state, arbiter);
        Ok(())
    });
    // If a panic came after the wait was added, `done` still runs, so the call has succeeded.
    if callback.is_some() { outcome } else { Ok(()) }
}

pub fn cancel(model: &Arc<ModelCore>, ticket: WaitId) -> Result<()> {
    transact(model, Duty::Drops, |state, _| {
        let id = Some(ticket & !TICKET_BIT).filter(|&id| state.closes.is_callback(id));
        id.and_then(|id| state.closes.end(id, Err(CANCELLED))).map(drop).ok_or(NO_SUCH_WAIT)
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

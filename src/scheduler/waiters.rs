//! The calls that wait on a model, in either form: enqueues that found it full, and closes.
//!
//! Whoever makes room enqueues the waiting payloads on their callers' behalf, oldest first. So a
//! caller that wakes late has not lost its place.

use std::mem::take;

use super::options::{Payload, Ticket};
use super::policy::InstanceId;
use super::report;
use super::state::{BlockedEnqueue, CloseWait, ModelCore, ModelState};
use crate::bail;
use crate::common::waits::{WaitId, Waiter};
use crate::error::{Error, Result, Status};
use crate::sync::Timeout;

pub const STAYED_FULL: Error = Status::Full.because(c"the queue stayed full until the timeout");
pub const UNFINISHED: Error = Status::Timeout.because(c"work is still waiting or running");

/// Enqueues a new payload if there is room now.
pub fn try_enqueue(
    model: &ModelCore,
    state: &mut ModelState,
    payload: &Payload,
    pin: Option<InstanceId>,
) -> Result<Ticket> {
    let stream = payload.chunk.stream;
    // If the earlier enqueue timed out, this payload would run on the wrong state.
    if stream != 0 && state.blocked_streams.contains(&stream) {
        bail!(InvalidState, "an earlier enqueue of stream {stream} still waits for room");
    }
    accept(model, state, payload, pin)
}

fn accept(
    model: &ModelCore,
    state: &mut ModelState,
    payload: &Payload,
    pin: Option<InstanceId>,
) -> Result<Ticket> {
    let ticket = state.policy.enqueue(payload, pin)?;
    report::trace_enqueue(model, state, ticket);
    Ok(ticket)
}

/// Call this before `add_enqueue`, and before anything that a refusal would have to undo.
pub fn make_room(state: &mut ModelState, payload: &Payload) -> Result<()> {
    state.blocked_streams.try_reserve(usize::from(payload.chunk.stream != 0))?;
    state.enqueues.make_room()
}

/// Makes a payload wait that has found no room.
pub fn add_enqueue(
    state: &mut ModelState,
    &payload: &Payload,
    pin: Option<InstanceId>,
    waiter: Waiter<Result<Ticket>>,
) -> WaitId {
    state.blocked_nested += usize::from(payload.nested);
    if payload.chunk.stream != 0 {
        state.blocked_streams.insert(payload.chunk.stream);
    }
    state.policy.hold_place(&payload, pin);
    state.enqueues.add(BlockedEnqueue { payload, pin, since: state.policy.queue.now() }, waiter)
}

/// False if the wait has ended already.
pub fn end_enqueue(state: &mut ModelState, id: WaitId, outcome: Result<Ticket>) -> bool {
    let refusal = outcome.as_ref().err().map(|error| error.status);
    let Some(BlockedEnqueue { payload, .. }) = state.enqueues.end(id, outcome) else {
        return false;
    };
    state.blocked_nested -= usize::from(payload.nested);
    state.blocked_streams.remove(&payload.chunk.stream);
    refusal.into_iter().for_each(|status| state.policy.queue.counters.note_refusal(status));
    // It may have held a limit.
    state.policy.queue.made_room = true;
    true
}

/// Ends the callbacks' enqueues that have timed out, and sets the alarm for the next.
pub fn end_overdue_enqueues(model: &ModelCore, state: &mut ModelState) {
    while let Some(id) = state.enqueues.first_overdue(state.policy.queue.now()) {
        end_enqueue(state, id, Err(STAYED_FULL));
    }
    model.alarm.set(state.enqueues.next_deadline());
}

/// Ends the waiting enqueues that can now be accepted, or never will be. True if it ended any.
pub fn admit(model: &ModelCore, state: &mut ModelState) -> bool {
    let has_changed = take(&mut state.policy.has_changed);
    if !take(&mut state.policy.queue.made_room) && !has_changed {
        return false;
    }
    state.policy.queue.levels.release_holds();
    let before = state.enqueues.len();
    if state.blocked_nested > 0 {
        admit_in_order(model, state, |payload| payload.nested, true);
    }
    // After any other change than room, a later one may have to be refused for good. And a stream
    // that has run dry gets in whatever waits before it.
    admit_in_order(model, state, |_| true, has_changed || !state.blocked_streams.is_empty());
    state.enqueues.len() < before
}

/// Unless it `tries_all`, this stops at the first payload that keeps all later ones out.
fn admit_in_order(
    model: &ModelCore,
    state: &mut ModelState,
    is_chosen: fn(&Payload) -> bool,
    tries_all: bool,
) {
    let mut next = state.enqueues.first();
    while let Some((id, &blocked)) = next.and_then(|id| Some((id, state.enqueues.get(id)?))) {
        next = state.enqueues.after(id);
        let BlockedEnqueue { mut payload, pin, since } = blocked;
        if !is_chosen(&payload) {
            continue;
        } else if payload.has_deadline() {
            let waited = state.policy.queue.now().since(since) as i64;
            payload.deadline = Timeout((payload.deadline.0 - waited).max(1));
        }
        match accept(model, state, &payload, pin) {
            Err(error) if error.status == Status::Full => {
                if state.policy.hold_place(&payload, pin) && !tries_all {
                    break;
                }
            }
            outcome => _ = end_enqueue(state, id, outcome),
        }
    }
}

/// Ends the closes that have nothing left to wait for, and the callbacks' that have timed out.
pub fn end_closes(model: &ModelCore, state: &mut ModelState) {
    if state.closes.is_empty() {
        return;
    }
    let mut next = state.closes.first();
    while let Some(id) = next {
        next = state.closes.after(id);
        if state.closes.get(id).is_some_and(|&wait| is_over(wait, state)) {
            state.closes.end(id, Ok(()));
        }
    }
    while let Some(id) = state.closes.first_overdue(state.policy.queue.now()) {
        state.closes.end(id, Err(UNFINISHED));
    }
    model.alarm.set(state.closes.next_deadline());
}

pub fn is_over(wait: CloseWait, state: &ModelState) -> bool {
    let (policy, queue) = (&state.policy, &state.policy.queue);
    let has_callbacks = || {
        !state.callback_threads.is_empty() || queue.has_unclaimed_drops() || queue.has_completion()
    };
    match wait {
        CloseWait::Instance(id) => policy.is_instance_finished(id),
        CloseWait::Batches => policy.is_finished(),
        CloseWait::BatchesAndCallbacks => policy.is_finished() && !has_callbacks(),
    }
}

//! The calls that wait on a model: enqueues that found the queue full, and closes.
//!
//! Whoever makes room enqueues the waiting payloads on their callers' behalf, oldest first. So a
//! caller that wakes late has not lost its place.

use std::mem::take;

use super::options::{Payload, Ticket};
use super::policy::InstanceId;
use super::report;
use super::state::{CloseWait, ModelCore, ModelState};
use crate::error::{Result, Status};

/// Enqueues a payload if there is room now.
pub fn try_enqueue(
    model: &ModelCore,
    state: &mut ModelState,
    payload: &Payload,
    pin: Option<InstanceId>,
) -> Result<Ticket> {
    let ticket = state.policy.enqueue(payload, pin)?;
    report::trace_enqueue(model, state, ticket);
    Ok(ticket)
}

/// Ends the waiting enqueues that can now be accepted, or never will be. True if it ended any.
pub fn admit(model: &ModelCore, state: &mut ModelState) -> bool {
    let has_changed = take(&mut state.policy.has_changed);
    if !take(&mut state.policy.queue.made_room) && !has_changed {
        return false;
    }
    state.policy.queue.levels.release_holds();
    let (mut next, before) = (state.enqueues.first(), state.enqueues.len());
    while let Some((id, &(payload, pin))) = next.and_then(|id| Some((id, state.enqueues.get(id)?)))
    {
        next = state.enqueues.after(id);
        match try_enqueue(model, state, &payload, pin) {
            Err(error) if error.status == Status::Full => {
                // After any other change than room, a later one may have to be refused for good.
                if state.policy.hold_place(&payload, pin) && !has_changed {
                    break;
                }
            }
            outcome => _ = state.enqueues.end(id, outcome),
        }
    }
    state.enqueues.len() < before
}

/// Ends the closes that have nothing left to wait for.
pub fn end_closes(state: &mut ModelState) {
    let mut next = state.closes.first();
    while let Some(id) = next {
        next = state.closes.after(id);
        if state.closes.get(id).is_some_and(|&wait| is_over(wait, state)) {
            state.closes.end(id, Ok(()));
        }
    }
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

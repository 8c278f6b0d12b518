//! The generator schedules a language model's tokens and its KV cache.
//!
//! The host submits *sequences*. The engine takes *steps*, each of which is one forward pass, and
//! answers with the tokens that it sampled. The `policy` decides everything. The shell around it
//! has one lock: a call locks, asks the policy, ends the waits that can end, unlocks, and only then
//! wakes threads and runs callbacks.
//!
//! It promises that an accepted sequence ends exactly once, that an engine which does as it is told
//! never runs out of cache, that a hit has the very same tokens and cache group, and that a warm
//! step allocates nothing. After a panic it closes, and hands every sequence to the drop callback.
//!
//! | File | Job |
//! |---|---|
//! | `policy/` | the decisions, as a plain state machine |
//! | `state` | what is under the lock: the policy, the waits, and the steps that are out |
//! | `shell` | the lock, the clock, the alarms and the callbacks |
//! | `handles` | `Generator` and `Step`, whose methods are the host's calls |
//! | `report` | metrics, the dump and the trace |

mod handles;
mod policy;
mod report;
mod shell;
mod state;

pub use handles::{Call, Generator, Step};
pub use policy::{
    Ending, Figures, MAX_SEQUENCE_TOKENS, Operation, Options, OrderKind, Plan, Reason, Request,
    Ticket, Token, Work, item,
};
pub use shell::Host;

#[cfg(test)]
mod tests;

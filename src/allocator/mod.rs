//! An allocator that waits for memory to come back, so that a burst is a delay and not a failure.
//!
//! The memory comes from the host's [`Backend`]. An allocation goes this way:
//!
//! 1. [`Allocator::acquire`] makes a first *attempt*: it counts the bytes against the limit, and
//!    asks the backend. That takes no lock, and usually it is all that happens.
//! 2. If the attempt fails, the request asks the host to reclaim memory, and joins the wait queue.
//! 3. Each free asks the policy which waiter has the next *turn*, and wakes that one alone.
//! 4. The waiter tries again, without the lock. It goes back to sleep, or it leaves the queue and
//!    so passes the turn on. At its deadline it makes a last attempt.
//!
//! A blocked thread takes these steps itself. For a request that ends in a callback, the timer
//! takes the same steps.
//!
//! The limit is never passed, no free is missed, and no host code runs under the lock. A large
//! request does not starve, and owners that block each other are told so at once. Waiting and
//! failing never abort the process, even when the heap is what has run out.
//!
//! Each file imports only those below it:
//!
//! | File | Job |
//! |---|---|
//! | `owner`, `handle` | what the host calls on an owner, and on an allocator |
//! | `blocking`, `callback` | the two forms of a wait: who takes its steps, and when |
//! | `retry` | the steps of a wait |
//! | `attempt` | one attempt, and one free |
//! | `shared` | the state that all calls share: lock, ask the policy, unlock, wake |
//! | `report/` | metrics, the state dump, traces and the log |
//! | `wait` | what is kept of a request while it waits |
//! | `failure` | how a request fails, and its message |
//! | `owners`, `account` | the table of owners, and what each one holds |
//! | `usage` | the counts of bytes, and the limit |
//! | `reentry` | which callback a thread is in |
//! | `policy/` | who tries next, who is held back, and who must give way |
//! | `backend` | the host's side: where blocks come from |

#![allow(clippy::result_large_err, reason = "a failure keeps its figures off the heap")]

mod account;
mod attempt;
mod backend;
mod blocking;
mod callback;
mod failure;
mod handle;
mod owner;
mod owners;
mod policy;
mod reentry;
mod report;
mod retry;
mod shared;
mod usage;
mod wait;

pub use backend::{Backend, Block, Need, Reason, Refusal};
pub use failure::{Failure, Outcome};
pub use handle::{Allocator, Options};
pub use owner::{Owner, OwnerStats};
pub use report::metrics::Stats;
pub use wait::Request;

#[cfg(test)]
mod tests;

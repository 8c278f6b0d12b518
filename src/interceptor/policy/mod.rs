//! The rules, as plain state machines. They have no lock, clock or callback of their own.
//!
//! | File | Decides |
//! |---|---|
//! | `mailbox` | whether a message has room, and whether its receiver needs a worker |
//! | `run_queue` | which worker runs which interceptor next, and who must be woken |
//! | `flow`, with `ports`, `cond` and `step` | when a stage fires, and what it then sends |
//! | `scopes` | when no rank needs a micro-batch any more |
//! | `termination` | when a run is over on all ranks, and whether it has stalled |

mod cond;
pub mod flow;
pub mod mailbox;
pub mod ports;
pub mod run_queue;
pub mod scopes;
pub mod step;
pub mod termination;

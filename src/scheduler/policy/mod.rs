//! Every decision of the scheduler, as plain state machines.
//!
//! Events and the time go in. Whom to wake, which payloads have ended and the next deadline come
//! out. Nothing here has a lock, reads a clock or runs a callback, so the tests drive it on a
//! virtual clock.
//!
//! | Module | Decides |
//! |---|---|
//! | `queue` | which of a model's payloads make the next batch, and when each one ends |
//! | `dispatcher` | which of a model's instances is offered that batch, and which gets a stream |
//! | `arbiter` | which instance gets the pools next, among all the models of a scheduler |
//! | `selection` | which of a selector's members its worker tries next |
//! | `counters` | nothing: it keeps a model's statistics |

mod arbiter;
mod counters;
mod dispatcher;
mod queue;
mod selection;

pub use arbiter::{Arbiter, PoolStats, Worker};
pub use counters::Counters;
pub use dispatcher::{
    ArbiterAccess, Dispatcher, InstanceStats, InstanceView, Miss, ModelStats, Room,
};
pub use queue::{Contents, Drops, InstanceId, Notice, Transit};
#[cfg(all(test, not(loom)))]
pub use queue::{Entry, Sorting};
pub use selection::Selection;

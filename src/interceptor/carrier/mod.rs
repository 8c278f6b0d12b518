//! The carrier: the interceptors of one rank, the workers that run them, and the life of a run.
//!
//! A *worker* is one of the carrier's threads. A carrier without threads has one worker, and a
//! caller that waits lends its thread to it.
//!
//! There are two kinds of lock. Each interceptor's inbox has its own, and that is all that a
//! handler's send takes unless the receiver needs a worker. The carrier's one `State` has the run
//! queue, the waits and the run. Whoever needs both locks takes the state's first.
//!
//! A rank is *quiet* when no worker is busy, no interceptor is queued, no firing is deferred and no
//! call holds the run. All of that changes only under the state's lock, and only a quiet rank ends
//! its run. So whoever is busy, or has a `Hold`, can rely on the run to last.
//!
//! Each file uses only those that come after it here.
//!
//! | File | Job |
//! |---|---|
//! | `posting` | the host's posts and submissions |
//! | `waiting` | the host's waits and polls |
//! | `handle` | creating, starting, stopping and destroying a carrier |
//! | `worker` | a worker's loop |
//! | `turn`, `stage` | one interceptor's turn, and a built-in node's part of it |
//! | `context` | what a handler can see and do |
//! | `transport` | packets from other ranks, until their run has started |
//! | `quiet` | what a quiet rank tells rank 0 |
//! | `routing` | getting a message to its mailbox on any rank, and acting on signals |
//! | `ending` | holds, stops and failures, and the clean-up after a run |
//! | `admission` | which post gets room |
//! | `alarms` | the monitor of blocked workers, and the timeouts of callbacks |
//! | `trace` | the carrier's events in a trace |
//! | `shared` | the state, and waking those whom a change concerns |
//! | `actor`, `firing`, `run`, `waiters`, `counters`, `link` | the things that the state is made of |

mod actor;
mod admission;
mod alarms;
mod context;
pub(super) mod counters;
mod ending;
mod firing;
pub(super) mod handle;
mod link;
mod posting;
pub(super) mod quiet;
mod routing;
mod run;
pub(super) mod shared;
mod stage;
mod trace;
mod transport;
mod turn;
mod waiters;
mod waiting;
mod worker;

pub use context::{Context, Handlers};
pub use handle::{Carrier, CarrierOptions};
pub use posting::Destination;
pub use run::{RunOptions, Scopes};
pub use shared::Firing;
pub use transport::Transport;

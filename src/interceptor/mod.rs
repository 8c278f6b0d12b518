//! Interceptors: actors, and pipelines of them with a bounded amount of work in flight.
//!
//! An *interceptor* has an id, a mailbox and a handler. The host declares a node for each in a
//! [`Graph`], with the edges between them. A [`Carrier`] makes the interceptors of one process, or
//! *rank*, and runs them. A node's type is either one that the host has put in a [`Registry`], or a
//! built-in one, which makes it a *stage* of a pipeline. A [`Transport`] joins several ranks.
//!
//! # The way of a message
//!
//! 1. It comes from a handler (`carrier/context.rs`), from one of the host's threads
//!    (`carrier/posting.rs`), or from another rank (`carrier/transport.rs`).
//! 2. It is pushed into its destination's mailbox (`policy/mailbox.rs`), or else sent to the rank
//!    that has that mailbox (`carrier/routing.rs`).
//! 3. If the interceptor was idle, it now joins the run queue (`policy/run_queue.rs`).
//! 4. A worker takes it from there (`carrier/worker.rs`) and gives it a *turn* (`carrier/turn.rs`),
//!    in which it handles its messages one by one.
//! 5. The host's handler gets the message. A stage feeds it to the credit rules instead
//!    (`policy/flow.rs`), and fires as often as they allow (`carrier/stage.rs`).
//!
//! # Promises
//!
//! - A handler never runs twice at once, and never inside a send.
//! - The messages from one sender to one receiver keep their order.
//! - Each accepted message is handled once or released once.
//! - A busy interceptor starves nobody, and one that blocks keeps no work from an idle thread.
//! - A run ends with the same outcome on every rank, also if it can no longer move.
//!
//! | Files | Job |
//! |---|---|
//! | `message`, `outcome`, `packet` | what interceptors send, how a run ends, and what ranks tell each other |
//! | `host`, `registry` | what Weir asks of the host, and the host's types by name |
//! | `graph/` | nodes and edges, their checks, and the plan that a carrier routes by |
//! | `policy/` | the state machines, which have no lock, clock or callback |
//! | `carrier/` | the shell: locks, threads, waits, and the calls of the host |
//! | `report` | statistics, metrics and the state dump |
//! | `support` | a few small helpers |

mod carrier;
mod graph;
mod host;
mod message;
mod outcome;
mod packet;
mod policy;
mod registry;
mod report;
mod support;

pub use carrier::{
    Carrier, CarrierOptions, Context, Destination, Firing, Handlers, RunOptions, Scopes, Transport,
};
pub use graph::{Edge, Graph, Node, Periods, Role};
pub use host::Host;
pub use message::{Body, Id, Kind, Message, NO_ID, SINK_ID, SOURCE_ID};
pub use outcome::{Failure, Outcome};
pub use packet::{HEADER_BYTES, Header};
pub use registry::Registry;
pub use report::{CarrierStats, InterceptorStats};
pub use support::try_collect;

#[cfg(test)]
mod tests;

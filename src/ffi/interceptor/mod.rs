//! Interceptors: actors, and pipelines with bounded work in flight (docs/interceptors.md)
//!
//! An interceptor has an id, a bounded mailbox and a handler. A graph declares a task node for each
//! interceptor, and the edges between them. A carrier makes the interceptors of one process, which
//! is called a rank, and runs them. A transport joins the carriers of several ranks.
//!
//! A handler never runs twice at once, and never inside a send. Messages from one sender to one
//! receiver keep their order. Each accepted message is handled once or released once.
//!
//! A callback here fails by returning any status but WEIR_OK. Its message is weir_last_error(),
//! which weir_fail() sets. If a handler, a firing or a transport fails, the run ends on every rank.

mod body;
mod host;

pub mod message;
pub mod firing;
pub mod graph;
pub mod handler;
pub mod registry;
pub mod transport;
pub mod carrier;
pub mod run;
pub mod posting;
pub mod stats;

// The host that the interceptors are built for here. `host` says how they call it.
pub struct C;

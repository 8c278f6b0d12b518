//! Interceptors: actors, and pipelines of them with bounded work in flight.
//!
//! A [`Graph`] declares nodes and edges. A [`Carrier`] makes an interceptor of each node of its
//! rank, either of a built-in type or of one from a [`Registry`], and runs them. A [`Transport`]
//! joins the carriers of several ranks. Everything that belongs to the host is behind [`Host`].

mod builtin;
mod carrier;
mod graph;
mod host;
mod message;
mod outcome;
mod registry;
mod transport;

pub use builtin::Firing;
pub use carrier::{Carrier, CarrierOptions, Context, RunOptions, Scopes};
pub use graph::{Edge, Graph, Node, Periods, Role};
pub use host::{Body, Host};
pub use message::{Id, Kind, Message, NO_ID, SINK_ID, SOURCE_ID};
pub use outcome::{Failure, Outcome};
pub use registry::Registry;
pub use transport::{HEADER_BYTES, Header, Transport};

#[cfg(all(test, loom))]
mod loom_tests;

/// A hash that every rank and every build agrees on (SplitMix64's step, folded over `words`).
fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |state, word| {
        let mut mixed = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    })
}

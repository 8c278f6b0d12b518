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
pub use carrier::{
    Carrier, CarrierOptions, CarrierStats, Context, InterceptorStats, RunOptions, Scopes,
};
pub use graph::{Edge, Graph, Node, Periods, Role};
pub use host::{Body, Host};
pub use message::{Id, Kind, Message, NO_ID, SINK_ID, SOURCE_ID};
pub use outcome::{Failure, Outcome};
pub use registry::Registry;
pub use transport::{HEADER_BYTES, Header, Transport};

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::error::Result;

#[cfg(all(test, loom))]
mod loom_tests;
#[cfg(all(test, not(loom)))]
mod panic_tests;
#[cfg(test)]
mod test_host;

/// The one type of map with plain keys and values, since each type costs code.
type Numbers = HashMap<i64, u64, FixedState>;

/// `collect`, for as many items as the host likes: a lack of memory is a status.
pub fn try_collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (items, mut all) = (items.into_iter(), Vec::new());
    all.try_reserve_exact(items.size_hint().0)?;
    for item in items {
        all.try_reserve(1)?;
        all.push(item);
    }
    Ok(all)
}

/// A hash that every rank and every build agrees on (SplitMix64's step, folded over `words`).
fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |state, word| {
        let mut mixed = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    })
}

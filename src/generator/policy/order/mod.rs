//! The order in which one tenant's prompts of one level are read.
//!
//! To add an order, write a file like `arrival.rs`, and name it in [`OrderKind`] and in [`new`].

mod arrival;
mod short_first;

use super::options::{Options, OrderKind};

/// What an order may know of a prompt. *Work* is the tokens that the cache did not have on arrival.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// The work of all that came before it from its tenant, at its level.
    pub work_before: u64,
    /// How many those were.
    pub count_before: u64,
    pub work: u32,
    /// The most sequences that had ever waited at once, of all tenants.
    pub longest_queue: u32,
}

pub trait Order: Send {
    /// The lowest rank goes first, and of equal ranks the oldest. A waiter keeps the rank that it
    /// got on arrival. A prompt that has started is ranked again for each step, with the work `left`.
    fn rank(&self, standing: Standing, left: u32) -> u64;
}

pub fn new(options: &Options) -> Box<dyn Order> {
    match options.order {
        OrderKind::ShortFirst => Box::new(short_first::ShortFirst(options.pass_limit)),
        OrderKind::Arrival => Box::new(arrival::Arrival),
    }
}

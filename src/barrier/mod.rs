//! Keeping workers in step: the barrier, the monitor and the coordinator.
//!
//! All three rest on a `Roster`: members have ids, and arrivals are a set. The barrier and the
//! monitor add `Rounds`, which end by themselves; a coordinator's round ends when its server says
//! so. These are plain state. A `Hub` puts a lock, a list of waits and an alarm around each.

mod callbacks;
pub mod coordinator;
mod cores;
mod cyclic;
mod history;
mod hub;
mod lane;
pub mod monitor;
mod report;
mod roster;
mod rounds;
mod seats;
mod timeline;
mod topic;
mod verdict;
mod waits;

pub use cyclic::{Barrier, Step};
pub use hub::Callback;
pub use report::Stats;
pub use roster::{MAX_MEMBERS, MemberId};
pub use rounds::Limit;
pub use verdict::{Round, Verdict};
pub use waits::WaitId;

#[cfg(all(test, loom))]
mod loom_tests;
#[cfg(all(test, not(loom)))]
mod property_tests;
#[cfg(all(test, not(loom)))]
mod panic_tests;

//! The rules of the three objects. They take no lock, read no clock and call no callback.
//!
//! Each change comes with the object's `Waitlist`, which has the time, and ends there the waits
//! that it decides. So a test can drive any of this on a virtual clock.
//!
//! | File | Job |
//! |---|---|
//! | `barrier`, `monitor`, `coordinator/` | the rules of each object |
//! | `interface` | what the shell asks of all three |
//! | `rounds`, `history` | rounds that end by themselves, and how the past ones ended |
//! | `members`, `bit_set` | who the members are, and who has arrived |
//! | `waitlist`, `condition`, `verdict` | who waits, for what, and what they are told |
//! | `stops` | how a stop of the process is kept out of time limits |
//! | `events` | what the trace is told |

pub mod barrier;
mod bit_set;
pub mod condition;
pub mod coordinator;
pub mod events;
mod history;
pub mod interface;
pub mod members;
pub mod monitor;
pub mod rounds;
pub mod stops;
pub mod verdict;
pub mod waitlist;

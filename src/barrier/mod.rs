//! Three objects that keep workers in step: the barrier, the monitor and the coordinator.
//!
//! Members have ids, and the arrivals of a round are a set. So a worker that leaves, repeats itself
//! or dies neither hangs a round nor releases it early. The rounds of a barrier and a monitor end
//! by themselves, and a coordinator's round ends when its server says so.
//!
//! Every call takes the same path. The object's handle gives a change to the shell. The shell
//! locks, and lets the policy decide what happens and whose waits end. Then it unlocks, wakes those
//! threads and runs those callbacks.
//!
//! All three objects promise this:
//!
//! - Each wait ends exactly once, and all who wait for a round get the same verdict.
//! - None of the host's code runs under the lock, so it may call back in or destroy the object.
//! - A call with a timeout never runs another thread's callbacks, and neither does the timer.
//! - Time during which the process was stopped counts towards no limit or timeout.
//! - A panic under the lock closes the object, so nobody is left waiting.
//!
//! | File | Job |
//! |---|---|
//! | `cyclic`, `monitor`, `coordinator` | each object's calls; `cyclic` has the barrier's |
//! | `handle` | the calls that all three share |
//! | `shell` | the lock, the clock, the alarm, and both forms of waiting |
//! | `policy/` | the rules of each object, as plain state machines |
//! | `report/` | statistics, metrics, the state dump and the trace |

pub mod coordinator;
mod cyclic;
mod handle;
pub mod monitor;
mod policy;
mod report;
mod shell;

pub use cyclic::Barrier;
pub use policy::members::MAX_MEMBERS;
pub use policy::rounds::Limit;
pub use policy::verdict::{MemberId, Round, Verdict};
pub use report::stats::Stats;
pub use shell::{AsyncWait, Step};

#[cfg(test)]
mod tests;

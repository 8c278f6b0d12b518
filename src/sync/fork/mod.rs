//! What lets the child of a `fork` go on using Weir.
//!
//! A child has a copy of every object, but only the thread that forked. An object in which another
//! thread was at work may be locked or half changed for ever, and the others are sound. So Weir
//! keeps track of who is where:
//!
//! - Objects that share state form a [`Family`], such as a scheduler with its models.
//! - Each thread has a record of the families that it is using. Only that thread writes to it, so
//!   this takes no lock and no atomic exchange.
//! - The child reads the records of the threads that it lacks, and their families are *lost*. A call
//!   on a lost object fails before it touches the object. Its memory is never freed, and its alarms
//!   and callbacks do not run.
//!
//! What belongs to the whole process must not be lost, so the fork holds all locks of
//! [`global`](super::global). It also waits a moment for each [`Errand`] of the timer and the pools,
//! because a host cannot know when those begin and end.
//!
//! A child may be about to `exec`, so it allocates nothing here unless an alarm is pending.
//!
//! - `family.rs`: the families, and which of them are lost.
//! - `record.rs`: the threads' records.
//! - `errand.rs`: the work of the timer's and the pools' threads.
//! - `handlers.rs`: what runs before and after the fork.

mod errand;
mod family;
pub(super) mod handlers;
mod record;

pub use errand::Errand;
pub use family::{Family, LOST};
pub(super) use record::Reserved;
pub use record::{Loan, Scope};

/// Whether this thread has returned, in a child, from a callback into a call on a lost object.
pub fn is_stranded() -> bool {
    Family::any_is_lost() && Family::current().is_lost()
}

/// Call this before waiting for another thread. A stranded call could wait for ever, so it unwinds
/// to the guard that it runs under, which reports [`LOST`].
pub(super) fn leave_if_stranded() {
    if is_stranded() {
        std::panic::resume_unwind(Box::new("the object was lost in a fork"));
    }
}

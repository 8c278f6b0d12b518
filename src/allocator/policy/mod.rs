//! The allocator's decisions: who tries next, who is held back, and who must give way.
//!
//! These are plain state machines, with no lock, clock or callback. Events and a `Snapshot` of the
//! allocator go in. What comes out is at most one waiter to wake, and what that waiter is to do.
//!
//! | File | Job |
//! |---|---|
//! | `wait_queue` | gives out the turns; start here |
//! | `deadlock` | picks the owner that gives way when no holder can run |
//! | `waiters` | keeps the waiters in order |
//! | `fairness` | decides when later requests wait behind the first waiter |
//! | `index`, `summary` | find the first waiter of a kind in logarithmic time |
//! | `snapshot` | what the policy is told about the memory |
//! | `faults` | counts down injected failures |

pub mod deadlock;
pub mod fairness;
pub mod faults;
pub mod index;
pub mod snapshot;
pub mod summary;
pub mod wait_queue;
pub mod waiters;

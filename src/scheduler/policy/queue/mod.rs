//! A model's payloads, from their acceptance to their one outcome.
//!
//! Each payload is an `entry` in one arena, and moves between lists without being copied.
//!
//! | File | Job |
//! |---|---|
//! | `waiting` | the [`Queue`] itself: accepting, expiring, cancelling and dropping |
//! | `running` | forming a batch, handing back and completing |
//! | `ending` | the payloads whose callbacks have yet to run |
//! | `salvage` | giving every payload its outcome after a panic |
//! | `lanes`, `batching` | which payloads may share a batch, and when it is ready |
//! | `levels`, `deadlines` | the queue limits, and the next payload to expire |

mod batching;
mod deadlines;
mod ending;
mod entry;
mod lanes;
mod levels;
mod running;
mod salvage;
mod waiting;

pub use batching::Rules;
pub use entry::{Drops, Entry};
pub use lanes::{InstanceId, LaneId, LaneName};
pub use running::{Contents, Transit};
pub use waiting::Queue;

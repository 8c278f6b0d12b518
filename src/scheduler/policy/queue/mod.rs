//! A model's payloads, from their acceptance to their one outcome.
//!
//! Each payload is an `entry` in one arena, and moves between lists without being copied.
//!
//! The [`Queue`] is made of these parts:
//!
//! | File | Job |
//! |---|---|
//! | `lanes`, `batching` | which payloads may share a batch, and when it is ready |
//! | `levels`, `expiries` | the queue limits, and the next payload to expire |
//! | `history`, `forecast` | how long batches have taken, and how long the next will |
//! | `tenants/`, `streams/` | the state of each |
//!
//! These files have its methods:
//!
//! | File | Job |
//! |---|---|
//! | `waiting` | the [`Queue`] itself: expiring, promoting, cancelling and dropping |
//! | `admission` | accepting a payload |
//! | `running` | forming a batch, handing back and completing |
//! | `ending` | the payloads whose callbacks have yet to run |
//! | `terms` | keeping the tables for tenants, deadlines and streams in step with the entries |
//! | `deadlines` | keeping a batch within its deadlines |
//! | `chunks` | the payloads of streams |
//! | `salvage` | giving every payload its outcome after a panic |

mod batching;
mod entry;
mod expiries;
mod history;
mod forecast;
mod lanes;
mod levels;
mod streams;
mod tenants;

mod waiting;
mod admission;
mod running;
mod ending;
mod terms;
mod deadlines;
mod chunks;
mod salvage;

pub use batching::Rules;
#[cfg(all(test, not(loom)))]
pub use entry::Sorting;
pub use entry::{Drops, Entry};
pub use lanes::{InstanceId, LaneId, LaneName};
pub use running::{Contents, Notice, Transit};
pub use streams::{Listed, Stage as StreamStage, Stream, StreamId};
pub use waiting::Queue;

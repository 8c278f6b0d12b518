//! Streams: payloads that run in order, one at a time, in one slot of one instance.
//!
//! A stream *holds* its payloads outside the lanes. Once it has a slot, it puts one at a time in a
//! lane that is pinned to its instance. So batching, pools and priorities need to know nothing of it.
//!
//! Whatever happens to a stream only *stirs* it. The dispatcher then moves each stirred stream on:
//! to a slot, to its next payload, or to its end.
//!
//! | File | Job |
//! |---|---|
//! | `stream` | one stream |
//! | `backlog` | the streams that have no slot, and which is next |
//! | `table` | all streams by their ids, and the idle ones by their age |

mod backlog;
mod stream;
mod table;

pub use stream::{Listed, Stage, Stream, StreamId};
pub use table::Streams;

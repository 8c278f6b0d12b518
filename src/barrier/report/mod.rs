//! What the three objects tell of themselves. The shell calls all of this.
//!
//! | File | Job |
//! |---|---|
//! | `objects` | what is particular to each of the three |
//! | `stats`, `metrics` | the figures, which are copied under the lock, and their names as metrics |
//! | `dump` | the lines of the state dump |
//! | `trace` | the tracks of a trace |

pub mod dump;
pub mod metrics;
pub mod objects;
pub mod stats;
pub mod trace;

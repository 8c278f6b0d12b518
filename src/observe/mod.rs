//! Seeing inside: metrics, the state dump, the timeline and the log, for the whole process.
//!
//! Each object has a [`Listing`], which gives it a unique name and leads readers to its [`Source`].
//! Nothing is pushed: an object keeps its own counts under its own lock, and is asked for them.
//!
//! | File | Job |
//! |---|---|
//! | `scrape`, `dump` | ask every object for its metrics, or for its state |
//! | `watchdog`, `log`, `trace/` | report stalls, write log lines, and record a timeline |
//! | `callback_thread` | the thread on which a watchdog or a logger calls the host |
//! | `listing` | the directory of live objects |
//! | `metrics`, `state` | what an object writes its answer to |
//! | `histogram`, `text` | counts in buckets, and text that cannot abort for lack of memory |

mod callback_thread;
mod dump;
mod histogram;
mod listing;
pub mod log;
mod metrics;
mod scrape;
mod state;
mod text;
pub mod trace;
pub mod watchdog;

pub use dump::{Format, export_state};
pub use histogram::{BUCKETS, Durations, Histogram, Sizes};
pub use listing::{Listing, Source};
pub use metrics::{Labels, Metric, Metrics};
pub use scrape::export_metrics;
pub use state::{Activity, Fact, State};
pub use text::Text;

#[cfg(test)]
mod tests;

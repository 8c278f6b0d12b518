//! One run: a trace's requests go through a real generator, whose engine is a cost model.
//!
//! The clock is virtual. It jumps to each arrival, also while a step is out, and to each step's end.
//! Nothing here is random, so the same input gives the same outcome.
//!
//! | File | Job |
//! |---|---|
//! | `run` | the engine's loop |
//! | `arrivals` | a trace's requests as sequences, with their times and tokens |
//! | `outcome` | what a run counts, in all and for each tenant and level |
//! | `timeline` | the same over time, for the plots |

mod arrivals;
mod outcome;
mod run;
mod timeline;

pub use outcome::{CAUSES, Group, Outcome};
pub use run::simulate;
pub use timeline::Bin;

//! The generator's decisions. Events and `now` go in, and steps, endings and the next deadline come
//! out. There is no lock, clock or callback here, so a test or a replay gets the same decisions
//! every time. Only creating a policy and offering it a sequence need memory.
//!
//! | File | Job |
//! |---|---|
//! | `lifecycle` | the state, and a sequence's way from its offer to its ending |
//! | `planning` | what goes into a step |
//! | `admission` | who gets memory, and who gives it up |
//! | `completion` | what a released step changes |
//! | `deadlines` | who expires, because its first token would be late or its pause is too long |
//! | `survey` | what the running sequences want of a step |
//! | `queue`, `order/` | whose prompt is next: levels, tenants' shares, and ranks |
//! | `pace` | how long a step will take, and so how long a chunk may be |
//! | `cache/` | blocks, prefixes, eviction and slots |
//! | `options`, `sequence`, `tokens`, `plan` | the data that comes in and goes out |
//! | `figures`, `recording`, `queries` | what is counted, recorded for a replay, and shown |

mod admission;
mod cache;
mod completion;
mod deadlines;
mod figures;
mod lifecycle;
mod options;
mod order;
mod pace;
mod plan;
mod planning;
mod queries;
mod queue;
mod recording;
mod sequence;
mod survey;
mod tokens;

pub use cache::Operation;
pub use figures::{Cause, Figures};
pub use lifecycle::{Cancelled, Policy};
pub use options::{MAX_SEQUENCE_TOKENS, Options, OrderKind};
pub use plan::{Ending, Plan, Work, item};
pub use recording::Recording;
pub use sequence::{Reason, Request, Sequence, SequenceId, Stage, Ticket, check_prompt_length};
pub use tokens::{PrefixHasher, Token};

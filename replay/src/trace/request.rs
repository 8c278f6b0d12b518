//! One request of a trace, whatever the format.

use serde::{Deserialize, Serialize};

pub const MAX_LEVEL: u32 = 64;

/// Requests are sorted by all their fields in turn, so the order of a file's rows changes nothing.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Request {
    /// Nanoseconds from any origin.
    pub time: i64,
    /// Orders those that have the same time.
    pub tie_break: u64,
    /// Equal ids are equal tokens after an equal prefix. They may go on into the answer.
    pub prefix_ids: Vec<u64>,
    pub prompt_tokens: u32,
    /// `None` if the request never got an answer.
    pub answer_tokens: Option<u32>,
    /// Whether the answer took one more step, which sampled the end token.
    pub has_end_token: bool,
    pub max_new_tokens: Option<u32>,
    /// Empty if it has none.
    pub tenant: String,
    /// 0 if it has none.
    pub level: u32,
    /// For its first token, or 0.
    pub timeout: i64,
}

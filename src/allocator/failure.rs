//! How a request fails. When memory has run out the heap may have too, so the text is kept inline.

use arrayvec::ArrayString;

use super::Block;
use crate::error::{Error, Status};

pub type Outcome = Result<Block, Failure>;

/// What the backend said about an attempt.
pub type Reason = ArrayString<256>;

/// Has room for a reason, the figures and the names of the largest holders.
pub type Report = ArrayString<767>;

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a box would need the heap")]
pub enum Failure {
    Plain(Error),
    Reported(Status, Report),
}

impl Failure {
    pub fn status(&self) -> Status {
        match self {
            Self::Plain(error) => error.status,
            Self::Reported(status, _) => *status,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Plain(error)
    }
}

/// Why one attempt failed. A stamp is the ledger's from before the attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Miss {
    Limit,
    Backend { stamp: u64 },
    Injected { stamp: u64 },
    Fatal(Status),
}

//! How a run ended.

use super::message::{Id, NO_ID};
use crate::error::{Error, Status};

pub type Outcome = Result<(), Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What a wait returns.
    pub error: Error,
    /// What the failing callback returned. It is kept apart, so that a handler's timeout is never
    /// taken for the wait's own.
    pub cause: Status,
    pub rank: u32,
    pub id: Id,
    pub micro_batch: i64,
}

impl Failure {
    /// A failure of no interceptor in particular.
    pub(super) fn of_rank(rank: u32, error: Error) -> Self {
        Self { cause: error.status, error, rank, id: NO_ID, micro_batch: -1 }
    }

    pub(super) fn of_transport(rank: u32, cause: &Error) -> Self {
        let text = format!("the transport of rank {rank} failed: {cause}");
        Self { cause: cause.status, ..Self::of_rank(rank, Status::HostError.with(text)) }
    }
}

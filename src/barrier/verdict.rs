//! What a wait is told when it ends.

use super::MemberId;
use crate::error::{Error, Result, Status};
use crate::sync::Arc;

#[derive(Clone, Default)]
pub struct Round {
    /// Counted from 1. It is 0 if the wait ended for a reason that concerns no round.
    pub number: u64,
    pub member_count: usize,
    pub membership_changed: bool,
    /// Sorted, and shared by all who are told of it.
    pub missing: Option<Arc<Vec<MemberId>>>,
}

impl Round {
    pub fn missing(&self) -> &[MemberId] {
        self.missing.as_ref().map_or(&[], |ids| ids)
    }
}

#[derive(Clone)]
pub struct Verdict {
    pub outcome: Result<()>,
    pub round: Round,
}

impl Verdict {
    #[inline]
    pub fn success(round: Round) -> Self {
        Self { outcome: Ok(()), round }
    }

    pub fn failure(error: impl Into<Error>, round: Round) -> Self {
        Self { outcome: Err(error.into()), round }
    }

    /// For the waits of a member who has left.
    pub fn left(member: MemberId) -> Self {
        Status::Removed.with(format!("member {member} has left")).into()
    }

    /// For a round that passed its time limit.
    pub fn overdue(round: Round) -> Self {
        const NAMED: usize = 8;
        let (number, missing) = (round.number, round.missing());
        let mut message = format!("round {number} passed its time limit; missing: ");
        message += &missing.iter().take(NAMED).map(u64::to_string).collect::<Vec<_>>().join(", ");
        if missing.len() > NAMED {
            message += &format!(" and {} more", missing.len() - NAMED);
        }
        Self::failure(Status::MembersMissing.with(message), round)
    }
}

impl<E: Into<Error>> From<E> for Verdict {
    fn from(error: E) -> Self {
        Self::failure(error, Round::default())
    }
}

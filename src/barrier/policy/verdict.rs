//! What a wait is told when it ends.

use std::fmt;

use crate::error::{Error, Result, Status};
use crate::sync::Arc;

pub type MemberId = u64;

#[derive(Clone, Default)]
pub struct Round {
    /// Rounds count from 1. This is 0 if the wait ended for a reason that concerns no round.
    pub number: u64,
    pub member_count: usize,
    pub membership_changed: bool,
    /// The list is sorted, and shared by all who are told of it.
    pub missing: Option<Arc<Vec<MemberId>>>,
    /// How many more are missing than are listed.
    pub unlisted: usize,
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
    pub fn success(round: Round) -> Self {
        Self { outcome: Ok(()), round }
    }

    pub fn failure(error: impl Into<Error>, round: Round) -> Self {
        Self { outcome: Err(error.into()), round }
    }

    /// The verdict for the waits of a member who has left.
    pub fn left(member: MemberId) -> Self {
        Status::Removed.with(format!("member {member} has left")).into()
    }

    /// The verdict on a round that passed its time limit.
    pub fn overdue(round: Round) -> Self {
        let missing = ShortList::missing(&round);
        let message = format!("round {} passed its time limit; missing: {missing}", round.number);
        Self::failure(Status::MembersMissing.with(message), round)
    }
}

impl<E: Into<Error>> From<E> for Verdict {
    fn from(error: E) -> Self {
        Self::failure(error, Round::default())
    }
}

/// Shows the first few ids of a list: "3, 4 and 90 more".
pub struct ShortList<'a> {
    ids: &'a [MemberId],
    more: usize,
}

impl<'a> ShortList<'a> {
    pub const SHOWN: usize = 8;

    /// `ids` starts a list of `count`.
    pub fn of(ids: &'a [MemberId], count: usize) -> Self {
        let ids = &ids[..ids.len().min(Self::SHOWN)];
        Self { ids, more: count - ids.len() }
    }

    pub fn missing(round: &'a Round) -> Self {
        Self::of(round.missing(), round.missing().len() + round.unlisted)
    }

    pub fn noun(&self) -> &'static str {
        if self.ids.len() + self.more == 1 { "member" } else { "members" }
    }
}

impl fmt::Display for ShortList<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (at, id) in self.ids.iter().enumerate() {
            write!(out, "{}{id}", if at == 0 { "" } else { ", " })?;
        }
        if self.more > 0 { write!(out, " and {} more", self.more) } else { Ok(()) }
    }
}

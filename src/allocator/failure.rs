//! How a request fails. When memory has run out the heap may have too, so the text is kept inline.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use arrayvec::{ArrayString, ArrayVec};
use slab::Slab;

use super::Block;
use super::account::Account;
use crate::error::{Error, Status};
use crate::sync::Arc;

const HOLDERS_REPORTED: usize = 3;
const NAME_REPORTED: usize = 64;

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

/// What a failure tells the caller.
pub(super) struct Shortage<'a> {
    pub status: Status,
    pub is_at_limit: bool,
    pub reason: &'a str,
    pub size: usize,
    pub waited_ns: u64,
    pub in_use: u64,
    pub limit: Option<u64>,
    pub other_waiters: usize,
    pub owners: &'a Slab<Arc<Account>>,
}

impl From<Shortage<'_>> for Failure {
    fn from(shortage: Shortage) -> Self {
        let mut report = Report::new();
        // A report has room for the longest of each part.
        let _ = write!(report, "{shortage}");
        Self::Reported(shortage.status, report)
    }
}

impl fmt::Display for Shortage<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { reason, size, in_use, other_waiters, .. } = *self;
        out.write_str(match self.status {
            Status::RollBack => "all holders are blocked, so free yours and retry",
            Status::Split => "nobody else will free memory, so retry with less",
            Status::HostError => "the backend failed",
            _ if self.is_at_limit => "out of memory: the limit is reached",
            _ => "out of memory",
        })?;
        if !reason.is_empty() {
            write!(out, ": {reason}")?;
        }
        let ms = self.waited_ns as f64 / 1e6;
        write!(out, " (asked for {size} bytes, waited {ms:.1} ms, {in_use} bytes in use, ")?;
        match self.limit {
            Some(limit) => write!(out, "limit {limit}")?,
            None => write!(out, "no limit")?,
        }
        write!(out, ", other waiters {other_waiters}")?;
        for (at, (bytes, owner)) in largest_holders(self.owners).into_iter().enumerate() {
            out.write_str(if at == 0 { ", largest holders: " } else { ", " })?;
            match shorten(&owner.name) {
                "" => write!(out, "owner {} has {bytes}", owner.id)?,
                name => write!(out, "\"{name}\" has {bytes}")?,
            }
        }
        out.write_str(")")
    }
}

fn largest_holders(
    owners: &Slab<Arc<Account>>,
) -> ArrayVec<(u64, &Account), { HOLDERS_REPORTED + 1 }> {
    let rank = |(bytes, owner): &(u64, &Account)| (Reverse(*bytes), owner.id);
    let mut largest = ArrayVec::new();
    let holders = owners.iter().map(|(_, owner)| (owner.bytes(), &**owner));
    for holder in holders.filter(|(bytes, _)| *bytes > 0) {
        if largest.get(HOLDERS_REPORTED - 1).is_none_or(|last| rank(&holder) < rank(last)) {
            largest.push(holder);
            largest.sort_unstable_by_key(rank);
            largest.truncate(HOLDERS_REPORTED);
        }
    }
    largest
}

fn shorten(name: &str) -> &str {
    (0..=NAME_REPORTED).rev().find_map(|length| name.get(..length)).unwrap_or_default()
}

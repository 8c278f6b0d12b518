//! How a request fails. When memory has run out the heap may have too, so the text is kept inline.

use std::fmt::{self, Write};

use arrayvec::ArrayString;

use super::Block;
use super::owners::Owners;
use crate::error::{Error, Status};

const HOLDERS_REPORTED: usize = 3;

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

    pub fn text(&self) -> &str {
        match self {
            Self::Plain(error) => error.text(),
            Self::Reported(_, report) => report,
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
    pub owners: &'a Owners,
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
        let (ms, tenths) = (self.waited_ns / 1_000_000, self.waited_ns / 100_000 % 10);
        write!(out, " (asked for {size} bytes, waited {ms}.{tenths} ms, {in_use} bytes in use, ")?;
        match self.limit {
            Some(limit) => write!(out, "limit {limit}")?,
            None => write!(out, "no limit")?,
        }
        write!(out, ", other waiters {other_waiters}")?;
        for (at, (owner, bytes)) in self.owners.largest().take(HOLDERS_REPORTED).enumerate() {
            let lead = if at == 0 { ", largest holders: " } else { ", " };
            write!(out, "{lead}{owner} has {bytes}")?;
        }
        out.write_str(")")
    }
}

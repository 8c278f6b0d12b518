//! How a request fails. When memory has run out, the heap may have too. So a failure keeps its
//! figures inline, and its message is written only where it is shown.

use std::fmt;

use arrayvec::ArrayVec;

use super::account::Account;
use super::backend::{Block, Reason};
use crate::error::{Error, Status};
use crate::sync::Arc;

pub const HOLDERS_NAMED: usize = 3;

pub type Outcome = Result<Block, Failure>;

#[allow(clippy::large_enum_variant, reason = "a box would need the heap")]
pub enum Failure {
    Plain(Error),
    AboveLimit { size: usize, limit: u64 },
    Overflow { size: usize },
    Shortage(Shortage),
}

/// The state of the allocator when a request that had tried gave up.
pub struct Shortage {
    pub(super) status: Status,
    pub(super) is_at_limit: bool,
    pub(super) reason: Reason,
    pub(super) size: usize,
    pub(super) waited_ns: u64,
    pub(super) in_use: u64,
    /// The bytes of other requests' attempts that the backend has not answered yet.
    pub(super) under_way: u64,
    pub(super) limit: Option<u64>,
    pub(super) other_waiters: usize,
    pub(super) holders: ArrayVec<(Arc<Account>, u64), HOLDERS_NAMED>,
}

impl Failure {
    pub fn status(&self) -> Status {
        match self {
            Self::Plain(error) => error.status,
            Self::AboveLimit { .. } | Self::Overflow { .. } => Status::TooLarge,
            Self::Shortage(shortage) => shortage.status,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Plain(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(error) => error.fmt(out),
            Self::AboveLimit { size, limit } => {
                write!(out, "size is {size}, above the allocator's limit of {limit} bytes")
            }
            Self::Overflow { size } => {
                write!(out, "size is {size}; once aligned it must not exceed {}", isize::MAX)
            }
            Self::Shortage(shortage) => shortage.fmt(out),
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{self}")
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { reason, size, in_use, under_way, other_waiters, .. } = self;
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
        if self.is_at_limit && *under_way > 0 {
            write!(out, "{under_way} being allocated, ")?;
        }
        match self.limit {
            Some(limit) => write!(out, "limit {limit}")?,
            None => write!(out, "no limit")?,
        }
        write!(out, ", other waiters {other_waiters}")?;
        for (at, (owner, bytes)) in self.holders.iter().enumerate() {
            let lead = if at == 0 { ", largest holders: " } else { ", " };
            write!(out, "{lead}{} has {bytes}", **owner)?;
        }
        out.write_str(")")
    }
}

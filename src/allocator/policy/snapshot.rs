//! What the policy is told about the memory: its state at one moment, and why an attempt failed.

use crate::error::Status;
use crate::sync::Instant;

/// Changes whenever memory may have come back. While it stays the same, a backend that has refused
/// a request would refuse it again.
pub type Version = u64;

#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub now: Instant,
    pub version: Version,
    /// The bytes that have been granted and not yet freed.
    pub in_use: u64,
    /// The bytes that count against the limit: those in use, and those of attempts under way.
    pub charged: u64,
    /// The bytes of owners that wait or are idle. This is never more than is true.
    pub blocked: u64,
    pub limit: u64,
}

impl Snapshot {
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.charged)
    }

    /// Whether anybody has memory and is able to free it.
    pub fn has_running_holder(&self) -> bool {
        self.charged > self.blocked
    }
}

/// Why one attempt failed. Each version was read before the attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Limit,
    Backend(Version),
    Injected(Version),
    /// The request ends with this status, and is not retried.
    Fatal(Status),
}

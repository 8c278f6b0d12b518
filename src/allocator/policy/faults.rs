//! Failures on demand, so that hosts can test how they handle them.

use crate::bail;
use crate::error::{Result, Status};

pub struct Faults {
    skip: u64,
    fail: u64,
    status: Status,
}

impl Faults {
    pub const NONE: Self = Self { skip: 0, fail: 0, status: Status::OutOfMemory };

    pub fn new(skip: u64, fail: u64, status: Status) -> Result<Self> {
        use Status::{HostError, OutOfMemory, RollBack, Split};
        if !matches!(status, OutOfMemory | HostError | RollBack | Split) {
            let name = status.name().to_str().unwrap_or_default();
            bail!(InvalidArgument, "status is {name}, which cannot be injected");
        }
        Ok(Self { skip, fail, status })
    }

    pub fn remain(&self) -> bool {
        self.fail > 0
    }

    /// Counts an attempt, and returns the status that it must fail with.
    pub fn count_attempt(&mut self) -> Option<Status> {
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        self.fail = self.fail.checked_sub(1)?;
        Some(self.status)
    }
}

//! An allocator's lines in the log.

use std::any::Any;

use crate::allocator::failure::Failure;
use crate::allocator::wait::now;
use crate::error::Status;
use crate::observe::Listing;
use crate::observe::log::{self, Level};
use crate::sync::{Instant, Timeout, panic};

/// Failures come in bursts, and the log is for rare events.
const BETWEEN_FAILURES: Timeout = Timeout(1_000_000_000);

#[derive(Default)]
pub struct FailureLog {
    quiet_until: Instant,
}

impl FailureLog {
    /// Running out of memory is routine for a request that may not wait, so that is not logged.
    pub fn write(&mut self, about: &Listing, failure: &Failure, may_wait: bool) {
        let is_notable = match failure.status() {
            Status::OutOfMemory => may_wait,
            status => matches!(status, Status::HostError | Status::RollBack | Status::Split),
        };
        if is_notable && now() >= self.quiet_until {
            self.quiet_until = now().after(BETWEEN_FAILURES);
            log::write(Level::Warning, about, format_args!("{failure}"));
        }
    }
}

pub fn closed(about: &Listing, waiters: usize) {
    if waiters > 0 {
        log::write(Level::Info, about, format_args!("closed with {waiters} waiting"));
    }
}

pub fn panicked(about: &Listing, payload: &(dyn Any + Send)) {
    let text = panic::describe(payload);
    log::write(Level::Error, about, format_args!("a bug in Weir stopped the allocator: {text}"));
}

//! What the handles of the three objects share.
//!
//! A change may run a callback or let another thread return, and either may destroy the handle. So
//! every call that makes one takes a reference of its own first.

use super::policy::waitlist::Waitlist;
use super::report::objects::Report;
use super::shell::Shell;
use crate::common::waits::WaitId;
use crate::error::{Result, Status};
use crate::sync::{Arc, Family};

pub struct Handle<P>(pub(super) Arc<Shell<P>>);

impl<P> Clone for Handle<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Report> Handle<P> {
    pub fn family(&self) -> Family {
        self.0.listing.family()
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.update(|_, waits| waits.cancel(wait))
    }

    pub fn close(&self) {
        self.update(|policy, waits| policy.close(&Status::Closed.into(), waits));
    }

    /// Call this when the host destroys its handle.
    pub fn retire(&self) {
        self.0.listing.withdraw();
        self.close();
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut P, &mut Waitlist) -> T) -> T {
        self.0.clone().update(change)
    }
}

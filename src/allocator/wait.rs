//! A request, and what is kept of it while it waits. This is only data: `retry` takes the steps.

use super::account::Account;
use super::backend::{Need, Reason};
use super::policy::snapshot::Miss;
use crate::common::arena::Slot;
use crate::common::waits::WaitId;
use crate::sync::{Arc, Instant};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub need: Need,
    pub(super) urgency: i32,
    pub(super) owner: Option<&'a Arc<Account>>,
}

impl Request<'_> {
    pub fn new(need: Need) -> Self {
        Self { need, urgency: 0, owner: None }
    }

    /// A higher urgency is served first. With 0, the request keeps its owner's.
    pub fn with_urgency(self, urgency: i32) -> Self {
        if urgency == 0 { self } else { Self { urgency, ..self } }
    }
}

/// A request from its first failure to its end.
#[derive(Clone)]
pub struct Wait {
    pub need: Need,
    pub urgency: i32,
    pub owner: Option<Arc<Account>>,
    pub started: Instant,
    pub deadline: Instant,
    /// Why the latest attempt failed, or `None` if the request has made none.
    pub miss: Option<Miss>,
    pub reason: Reason,
    pub may_reclaim: bool,
    pub in_use_at_last_reclaim: u64,
    /// Its place in the wait queue, once it has joined.
    pub slot: Option<Slot>,
}

impl Wait {
    pub fn request(&self) -> Request<'_> {
        Request { need: self.need, urgency: self.urgency, owner: self.owner.as_ref() }
    }

    pub fn may_wait(&self) -> bool {
        self.deadline > self.started
    }
}

/// What the wait queue keeps with each waiter, in order to wake it and to name it.
#[derive(Default)]
pub struct Tag {
    pub owner: Option<Arc<Account>>,
    /// This is `None` for a blocked thread.
    pub callback: Option<WaitId>,
}

/// A wait in the callback form. A blocked thread keeps its `Wait` on its stack instead.
pub struct CallbackWait {
    /// This is `None` while a timer thread is taking a step with it.
    pub wait: Option<Wait>,
    /// These two say what has happened during that step.
    pub was_woken: bool,
    pub was_cancelled: bool,
}

/// Loom needs the same steps on every run, so under it time stands still.
pub fn now() -> Instant {
    if cfg!(loom) { Instant(1) } else { Instant::now() }
}

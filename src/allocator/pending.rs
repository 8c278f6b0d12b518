//! The callback form: a wait that the timer thread drives, in place of a blocked one.
//!
//! Whoever takes a request out of the allocator's table decides how it ends: its driver, with the
//! outcome of the wait, or `cancel`.

use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::inside::Inside;
use super::wait::{Wait, Waker, now};
use super::{Allocator, Backend, Failure, Outcome, Reason, Request};
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Alarm, Arc, Mutex, Timeout, Visit, timer};

pub(super) struct Pending<B: Backend> {
    id: u64,
    alarm: Arc<Alarm>,
    slot: Mutex<Slot<B>>,
}

struct Slot<B: Backend> {
    /// Out while a thread drives it, and gone once it has ended.
    work: Option<Work<B>>,
    /// Something happened while it was out.
    is_stale: bool,
}

struct Work<B: Backend> {
    wait: Wait<B>,
    done: Box<dyn FnOnce(Outcome) + Send>,
}

impl<B: Backend> Allocator<B> {
    /// An id for `acquire_later`. It is never 0.
    pub fn new_id(&self) -> u64 {
        // Relaxed: it only has to be unique.
        self.0.last_id.fetch_add(1, Relaxed) + 1
    }

    /// `acquire` without blocking. Unless it fails, `done` runs exactly once, perhaps right here.
    pub fn acquire_later(
        &self,
        id: u64,
        request: Request,
        timeout: Option<Timeout>,
        done: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<(), Failure> {
        let _hold = Visit::hold(&self.0);
        let mut reason = Reason::new();
        let block = match self.0.first_attempt(request, &mut reason) {
            Ok(block) => block,
            Err(miss) => {
                let mut wait = Wait::new(self, request, miss, &reason, timeout);
                match Pending::enqueue(id, &mut wait) {
                    Break(outcome) => {
                        wait.count(&outcome);
                        outcome?
                    }
                    Continue(pending) => {
                        pending.run(Work { wait, done: Box::new(done) });
                        return Ok(());
                    }
                }
            }
        };
        Inside::Callback.run(|| done(Ok(block)));
        Ok(())
    }

    /// If this succeeds, the request ends as cancelled.
    pub fn cancel(&self, id: u64) -> Result<()> {
        let Some(pending) = self.0.pending.lock().remove(&id) else {
            bail!(NotFound, "no request with ticket {id} is waiting");
        };
        pending.drive();
        Ok(())
    }

    pub(super) fn drive(&self, id: u64) {
        let pending = self.0.pending.lock().get(&id).cloned();
        pending.inspect(|pending| pending.drive());
    }
}

impl<B: Backend> Pending<B> {
    /// The caller must `run` the result, which makes up for any wake-up before that.
    fn enqueue(id: u64, wait: &mut Wait<B>) -> ControlFlow<Outcome, Arc<Self>> {
        wait.begin()?;
        if let Err(error) = timer::start() {
            wait.cannot_wait(error)?;
        }
        let pending = Arc::<Self>::new_cyclic(|weak| {
            let alarm = Alarm::new(move || _ = weak.upgrade().inspect(|pending| pending.drive()));
            let slot = Mutex::new(Slot { work: None, is_stale: false });
            Self { id, alarm: Arc::new(alarm), slot }
        });
        wait.join(Waker::Callback { id, alarm: pending.alarm.clone() })?;
        wait.allocator.0.pending.lock().insert(id, pending.clone());
        Continue(pending)
    }

    fn drive(&self) {
        let mut slot = self.slot.lock();
        let work = slot.work.take();
        slot.is_stale = work.is_none();
        drop(slot);
        if let Some(work) = work {
            self.run(work);
        }
    }

    fn run(&self, mut work: Work<B>) {
        let outcome = loop {
            if !work.wait.allocator.0.pending.lock().contains_key(&self.id) {
                break None;
            }
            // The host must hear of a panic too, and only `done` can tell it.
            let until = match catch_unwind(AssertUnwindSafe(|| work.wait.step())) {
                Ok(Continue(until)) => until,
                Ok(Break(outcome)) => break Some(outcome),
                Err(_) => break Some(Err(Error::from(Status::InternalError).into())),
            };
            let mut slot = self.slot.lock();
            if !std::mem::take(&mut slot.is_stale) {
                slot.work = Some(work);
                // Not earlier than now, so that other alarms get their turn.
                return self.alarm.set(until.max(now()));
            }
        };
        let Work { mut wait, done } = work;
        wait.leave();
        let is_cancelled = wait.allocator.0.pending.lock().remove(&self.id).is_none();
        let outcome = match outcome {
            Some(outcome) if !is_cancelled => outcome,
            too_late => {
                too_late.into_iter().flatten().for_each(|block| wait.give_back(block));
                Err(Status::Cancelled.because(c"the request was cancelled").into())
            }
        };
        wait.count(&outcome);
        Inside::Callback.run(|| done(outcome));
    }
}

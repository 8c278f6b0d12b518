//! A worker's side of an instance: starting a batch, waiting for one, and ending it.

use super::dequeues::{self, Attempt, NO_BATCH, Source};
use super::options::CloseMode;
use super::outcomes::Duty;
use super::policy::{Miss, Transit};
use super::report;
use super::state::{InstanceCore, Lease, ModelState};
use super::transaction::{LazyArbiter, transact};
use super::waker::Signal;
use crate::error::{Error, Result, Status};
use crate::sync::fork::Loan;
use crate::sync::{Arc, Bell, Instant, Timeout};

pub const IN_SELECTOR: Error =
    Status::InvalidArgument.because(c"the instance is in a selector: dequeue from the selector");

/// Waits up to `timeout` for a batch. If the worker's `last` batch is given, the first attempt
/// ends that under the same lock.
pub fn dequeue(
    instance: Arc<InstanceCore>,
    mut last: Option<Box<Lease>>,
    timeout: Timeout,
) -> Result<Box<Lease>> {
    let Signal::Bell(bell, _) = &instance.waker.signal else { return Err(IN_SELECTOR) };
    let attempt =
        |was_waiting, may_wait| instance.try_start(bell, &mut last, was_waiting, may_wait);
    let mut lease = dequeues::block(bell, timeout, attempt)?;
    lease.instance = Some(instance);
    Ok(lease)
}

impl Source<Box<Lease>> for Arc<InstanceCore> {
    fn attempt(&self, was_waiting: bool, may_wait: bool) -> Attempt<Box<Lease>> {
        let Signal::Bell(bell, _) = &self.waker.signal else {
            return Attempt::Ended(Err(IN_SELECTOR));
        };
        let mut attempt = self.try_start(bell, &mut None, was_waiting, may_wait);
        if let Attempt::Ended(Ok(lease)) = &mut attempt {
            lease.instance = Some(self.clone());
        }
        attempt
    }

    fn give_up(&self) {
        // It fails only by closing the model.
        let _ = transact(&self.model, Duty::Drops, |state, arbiter| {
            state.policy.remove_worker(self.id);
            state.policy.give_up(self.id, arbiter);
            Ok(())
        });
    }
}

impl InstanceCore {
    fn try_start(
        &self,
        bell: &Bell,
        last: &mut Option<Box<Lease>>,
        was_waiting: bool,
        may_wait: bool,
    ) -> Attempt<Box<Lease>> {
        let attempt = transact(&self.model, Duty::Drops, |state, arbiter| {
            if let Some(lease) = last.take() {
                self.end_batch(state, arbiter, lease);
            } else if was_waiting {
                state.policy.remove_worker(self.id);
            }
            match self.start_batch(state, arbiter) {
                Ok(lease) => return Ok(Attempt::Ended(Ok(lease))),
                Err(Miss::Closed) => {}
                Err(_) if may_wait => {
                    state.policy.add_worker(self.id);
                    return Ok(Attempt::Waits(bell.listen(), Instant::NEVER));
                }
                Err(_) => state.policy.give_up(self.id, arbiter),
            }
            // The release that came with this call may have been the end of a drain.
            state.policy.react(arbiter);
            match state.policy.has_nothing_more(self.id) {
                true => Err(Status::Closed.because(c"the instance is closed")),
                false => Err(NO_BATCH),
            }
        });
        attempt.unwrap_or_else(|error| Attempt::Ended(Err(error)))
    }

    /// The caller must give the lease its `instance`.
    pub(super) fn start_batch(
        &self,
        state: &mut ModelState,
        arbiter: &mut LazyArbiter<'_>,
    ) -> Result<Box<Lease>, Miss> {
        // While the policy fills a lease, it stays among the spare ones, where a panic finds it.
        if state.spare_leases.is_empty() {
            state.spare_leases.push(Box::default());
        }
        let last = state.spare_leases.len() - 1;
        state.policy.take(self.id, &mut state.spare_leases[last].contents, arbiter)?;
        let mut lease = state.spare_leases.swap_remove(last);
        lease.loan = Loan::new(self.model.listing.family());
        lease.cancelled.clear();
        lease.cancels_seen = Some(state.policy.queue.late_cancels);
        report::trace_start(self, state, arbiter, &lease.contents);
        Ok(lease)
    }

    pub(super) fn release(&self, lease: Box<Lease>) {
        // Even a failure ends the batch.
        let _ = transact(&self.model, Duty::Completions, |state, arbiter| {
            self.end_batch(state, arbiter, lease);
            state.policy.compete(self.id, arbiter);
            Ok(())
        });
    }

    fn end_batch(
        &self,
        state: &mut ModelState,
        arbiter: &mut LazyArbiter<'_>,
        mut lease: Box<Lease>,
    ) {
        // From here on its payloads count as completed, even if a panic cuts the release short.
        lease.contents.transit = Transit::Ending(self.id);
        lease.loan = Loan::default();
        let index = state.spare_leases.len();
        state.spare_leases.push(lease);
        state.policy.release(self.id, &mut state.spare_leases[index].contents, arbiter);
        report::trace_end(self, state, arbiter);
    }

    pub(super) fn begin_closing(&self, mode: CloseMode, duty: Duty) -> Result<()> {
        transact(&self.model, duty, |state, arbiter| {
            state.policy.close_instance(self.id, mode, arbiter);
            Ok(())
        })
    }
}

impl Drop for InstanceCore {
    /// No batch and no blocked call is left, since each of those holds a reference.
    fn drop(&mut self) {
        let _ = transact(&self.model, Duty::Drops, |state, arbiter| {
            state.policy.remove_instance(self.id, arbiter);
            Ok(())
        });
    }
}

//! A worker's side of an instance: starting a batch, waiting for one, and ending it.

use super::options::CloseMode;
use super::outcomes::Duty;
use super::policy::{Miss, Transit};
use super::report;
use super::state::{InstanceCore, Lease, ModelState};
use super::transaction::{LazyArbiter, transact};
use super::waker::Signal;
use crate::common::callbacks::Callbacks;
use crate::error::{Error, Result, Status};
use crate::sync::fork::Loan;
use crate::sync::{Arc, Rings, Timeout};

pub const NO_BATCH: Error = Status::Timeout.because(c"no batch could start within the timeout");

/// How one attempt of a dequeue ends.
enum Attempt {
    Started(Box<Lease>),
    Waits(Rings),
}

/// Waits up to `timeout` for a batch. If the worker's `last` batch is given, the first attempt
/// ends that under the same lock.
pub fn dequeue(
    instance: Arc<InstanceCore>,
    mut last: Option<Box<Lease>>,
    timeout: Timeout,
) -> Result<Box<Lease>> {
    let Signal::Bell(bell) = &instance.waker.signal else {
        let message = c"the instance is in a selector: dequeue from the selector";
        return Err(Status::InvalidArgument.because(message));
    };
    let (id, mut may_wait, mut deadline) = (instance.id, timeout.waits(), None);
    loop {
        let attempt = transact(&instance.model, Duty::Drops, |state, arbiter| {
            if let Some(lease) = last.take() {
                instance.end_batch(state, arbiter, lease);
            } else if deadline.is_some() {
                state.policy.remove_worker(id);
            }
            match instance.start_batch(state, arbiter) {
                Ok(lease) => return Ok(Attempt::Started(lease)),
                Err(Miss::Closed) => {}
                Err(_) if may_wait => {
                    state.policy.add_worker(id);
                    return Ok(Attempt::Waits(bell.listen()));
                }
                Err(_) => state.policy.give_up(id, arbiter),
            }
            // The release that came with this call may have been the end of a drain.
            state.policy.react(arbiter);
            match state.policy.is_instance_closed(id) {
                true => Err(Status::Closed.because(c"the instance is closed")),
                false => Err(NO_BATCH),
            }
        });
        match attempt? {
            Attempt::Started(mut lease) => {
                lease.instance = Some(instance);
                return Ok(lease);
            }
            Attempt::Waits(rings) => {
                let deadline = *deadline.get_or_insert_with(|| timeout.deadline());
                Callbacks::run_deferred();
                may_wait = bell.wait(rings, deadline) && !deadline.has_passed();
            }
        }
    }
}

impl InstanceCore {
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

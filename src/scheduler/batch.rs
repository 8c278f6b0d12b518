//! A batch: payloads leased to an instance, with the pools that it needs.

use super::Selector;
use super::instance::Instance;
use super::options::{Payload, Ticket};
use super::policy::Taken;
use super::port::Door;
use crate::error::{Result, Status};
use crate::sync::Timeout;

/// Must be released. Its storage then goes back to the model, for the next batch.
#[must_use]
pub struct Batch(Box<Lease>);

#[derive(Default)]
#[repr(align(64))]
pub(super) struct Lease {
    pub taken: Taken,
    /// While leased. It keeps the instance and the model alive.
    instance: Option<Instance>,
}

impl Batch {
    pub(super) fn new(instance: Instance, mut lease: Box<Lease>) -> Self {
        // It has none, so there is nothing to drop.
        std::mem::forget(lease.instance.replace(instance));
        Self(lease)
    }

    pub fn contents(&self) -> &Taken {
        &self.0.taken
    }

    /// Fails for a handle that the host has released, until its storage is leased again.
    pub fn instance(&self) -> Result<&Instance> {
        self.0.instance.as_ref().ok_or(RELEASED)
    }

    pub fn instance_data(&self) -> Result<usize> {
        Ok(self.instance()?.0.data)
    }

    pub fn completes_in_order(&self) -> Result<bool> {
        Ok(self.instance()?.0.model.0.completes_in_order)
    }

    /// A payload with its defaults filled in, its ticket, and whether it is pinned.
    pub fn payload(&self, index: usize) -> Result<(Payload, Ticket, bool)> {
        self.instance()?.0.model.begin().state.policy.inspect(&self.0.taken, index)
    }

    /// Returns payloads to the head of their queue. `costs` is empty, or as long as `indices`.
    pub fn hand_back(&mut self, indices: &[usize], costs: &[u64]) -> Result<()> {
        let (instance, taken) = (self.instance()?.clone(), &mut self.0.taken);
        let (mut it, id) = (instance.0.model.begin(), instance.0.id);
        let outcome = it.run(|state, _| {
            state.keep_time(false);
            state.policy.hand_back(id, taken, (indices, costs))
        });
        if outcome.as_ref().is_err_and(|error| error.status == Status::InternalError) {
            let _ = it.run(|state, _| {
                state.policy.prune(id, taken);
                Ok(())
            });
        }
        it.commit();
        outcome
    }

    pub fn release(mut self) {
        if let Some(instance) = self.0.instance.take() {
            instance.release(self.0);
        }
    }

    /// Releases this batch, and dequeues from where it came: its instance, or that one's selector.
    pub fn release_and_dequeue(mut self, timeout: Timeout) -> Result<Self> {
        if let Door::Selector(membership) = &self.instance()?.0.port.door {
            let selector = membership.selector.clone();
            return self.release_and_select(&selector, timeout);
        }
        self.0.instance.take().ok_or(RELEASED)?.dequeue_after(Some(self.0), timeout)
    }

    fn release_and_select(mut self, selector: &Selector, timeout: Timeout) -> Result<Self> {
        let instance = self.0.instance.take().ok_or(RELEASED)?;
        instance.release_in(instance.begin(), self.0);
        drop(instance);
        selector.dequeue(timeout)
    }
}

const RELEASED: crate::error::Error = Status::InvalidArgument.because(c"the batch was released");

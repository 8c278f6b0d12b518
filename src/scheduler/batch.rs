//! A batch: payloads leased to an instance, with the pools that it needs.

use super::instance::{Instance, Port};
use super::options::{Payload, Ticket};
use super::policy::Taken;
use crate::error::{Result, Status};
use crate::sync::Timeout;

/// Must be released. Its storage then goes back to the model, for the next batch.
#[must_use]
pub struct Batch(Box<Lease>);

#[derive(Default)]
pub(super) struct Lease {
    pub taken: Taken,
    /// While leased. It keeps the instance and the model alive.
    instance: Option<Instance>,
}

impl Batch {
    #[inline]
    pub(super) fn new(instance: Instance, mut lease: Box<Lease>) -> Self {
        lease.instance = Some(instance);
        Self(lease)
    }

    #[inline]
    pub fn contents(&self) -> &Taken {
        &self.0.taken
    }

    /// Fails for a handle that the host has released, until its storage is leased again.
    #[inline]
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
        self.instance()?.0.model.0.state.lock().policy.inspect(&self.0.taken, index)
    }

    /// Returns payloads to the head of their queue. `costs` is empty, or as long as `indices`.
    pub fn hand_back(&mut self, indices: &[usize], costs: &[u64]) -> Result<()> {
        let model = self.instance()?.0.model.clone();
        let mut it = model.begin();
        it.read_clock();
        let outcome = it.state.policy.hand_back(&mut self.0.taken, (indices, costs), &mut it.pools);
        it.commit();
        outcome
    }

    #[inline(always)]
    pub fn release(mut self) {
        let Some(instance) = self.0.instance.take() else { return };
        let mut it = instance.0.model.begin();
        if it.state.policy.shares_time {
            it.read_clock();
        }
        instance.end_batch(&mut it, self.0);
        it.commit();
    }

    /// Releases this batch, and dequeues from where it came: its instance, or that one's selector.
    #[inline(always)]
    pub fn release_and_dequeue(mut self, timeout: Timeout) -> Result<Self> {
        if let Port::Selector(membership) = &*self.instance()?.0.port {
            let selector = membership.selector.clone();
            self.release();
            return selector.dequeue(timeout);
        }
        self.0.instance.take().ok_or(RELEASED)?.dequeue_after(Some(self.0), timeout)
    }
}

const RELEASED: crate::error::Error = Status::InvalidArgument.because(c"the batch was released");

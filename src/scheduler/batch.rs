//! A batch: payloads leased to an instance, with the pools that it needs.

use super::options::{Payload, Ticket};
use super::outcomes::Duty;
use super::policy::Contents;
use super::state::{InstanceCore, Lease};
use super::transaction::transact;
use super::worker;
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Arc, Family, Timeout};

const RELEASED: Error = Status::InvalidArgument.because(c"the batch was released");

/// A batch must be released. Its storage then goes back to the model, for the next batch.
#[must_use]
pub struct Batch(pub(super) Box<Lease>);

impl Batch {
    pub fn family(&self) -> Family {
        self.0.instance.as_ref().map_or(Family::NONE, |instance| instance.model.listing.family())
    }

    pub fn contents(&self) -> &Contents {
        &self.0.contents
    }

    /// This fails for a handle that the host has released, until its storage is leased again.
    pub fn instance(&self) -> Result<&Arc<InstanceCore>> {
        self.0.instance.as_ref().ok_or(RELEASED)
    }

    pub fn instance_data(&self) -> Result<usize> {
        Ok(self.instance()?.data)
    }

    pub fn completes_in_order(&self) -> Result<bool> {
        Ok(self.instance()?.model.completes_in_order)
    }

    /// A payload with its defaults filled in, and its ticket.
    pub fn payload(&self, index: usize) -> Result<(Payload, Ticket)> {
        self.instance()?.model.state.lock().policy.queue.inspect(&self.0.contents, index)
    }

    /// Whether a payload was cancelled since the batch began. This takes the model's lock only
    /// once after each cancel of a payload that any worker has.
    pub fn is_cancelled(&mut self, index: usize) -> Result<bool> {
        let Lease { contents, instance, cancelled, cancels_seen, .. } = &mut *self.0;
        let (model, count) = (&instance.as_ref().ok_or(RELEASED)?.model, contents.data.len());
        if index >= count {
            bail!(InvalidArgument, "index is {index}, but the count is {count}");
        }
        if *cancels_seen != Some(model.late_cancels.load(Relaxed)) {
            cancelled.try_reserve(count - cancelled.len().min(count))?;
            let queue = &model.state.lock().policy.queue;
            cancelled.clear();
            cancelled.extend(queue.cancelled(contents));
            *cancels_seen = Some(queue.late_cancels);
        }
        Ok(cancelled.get(index) == Some(&true))
    }

    /// Returns payloads to the head of their queue. `costs` is empty, or as long as `indices`.
    pub fn hand_back(&mut self, indices: &[usize], costs: &[u64]) -> Result<()> {
        self.0.cancels_seen = None;
        let (instance, contents) = (self.instance()?.clone(), &mut self.0.contents);
        let outcome = transact(&instance.model, Duty::Drops, |state, _| {
            state.policy.hand_back(instance.id, contents, (indices, costs))
        });
        // A panic has closed the model, so no other batch can have what was handed back before it.
        if outcome.as_ref().is_err_and(|error| error.status == Status::InternalError) {
            instance.model.state.lock().policy.prune(instance.id, contents);
        }
        outcome
    }

    pub fn release(mut self) {
        if let Some(instance) = self.0.instance.take() {
            instance.release(self.0);
        }
    }

    /// Releases this batch, and dequeues from where it came: its instance, or that one's selector.
    pub fn release_and_dequeue(mut self, timeout: Timeout) -> Result<Self> {
        let instance = self.0.instance.take().ok_or(RELEASED)?;
        let lease = if let Some(select) = instance.select.clone() {
            instance.release(self.0);
            drop(instance);
            select(timeout)
        } else if instance.model.completes_in_order {
            // The completions may be slow, and must not run while the next batch holds its pools.
            instance.release(self.0);
            worker::dequeue(instance, None, timeout)
        } else {
            worker::dequeue(instance, Some(self.0), timeout)
        };
        lease.map(Self)
    }
}

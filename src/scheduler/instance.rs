//! An instance: one runnable copy of a model, and the worker's wait for its next batch.

use super::batch::{Batch, Lease};
use super::model::Model;
use super::options::{CloseMode, InstanceOptions};
use super::policy::{InstanceId, InstanceStats, Miss};
use super::selector::{Membership, Selector};
use super::transaction::Transaction;
use crate::error::{Error, Result, Status};
use crate::sync::{Arc, Bell, Timeout, timer};

#[derive(Clone)]
pub struct Instance(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub model: Model,
    pub id: InstanceId,
    pub port: Arc<Port>,
    /// The host's pointer.
    pub data: usize,
}

/// Where the policy's wake-ups for an instance go.
pub(super) enum Port {
    Own(Bell),
    Selector(Membership),
}

impl Port {
    pub fn wake(&self) {
        match self {
            Self::Own(bell) => bell.ring(),
            Self::Selector(membership) => membership.announce(),
        }
    }
}

pub(super) const NO_BATCH: Error =
    Status::Timeout.because(c"no batch could start within the timeout");

impl Instance {
    pub fn new(
        model: &Model,
        mut options: InstanceOptions,
        selector: Option<&Selector>,
        data: usize,
    ) -> Result<Self> {
        let (model, scheduler) = (model.clone(), &model.0.scheduler);
        if scheduler.options.ignore_resources_and_priority {
            (options.needs, options.priority) = (Vec::new(), 1);
        }
        let needs_pools = !options.needs.is_empty();
        if needs_pools && scheduler.options.turn_timeout != Timeout::FOREVER {
            timer::start()?;
        }
        let port = Arc::new(match selector {
            Some(selector) => Port::Selector(selector.admit(scheduler, needs_pools)?),
            None => Port::Own(Bell::default()),
        });
        let id = model.transact(|policy, pools| {
            policy.add_instance(&options, selector.is_some(), port.clone(), pools)
        })?;
        let instance = Self(Arc::new(Shared { model, id, port, data }));
        if let Port::Selector(membership) = &*instance.0.port {
            membership.activate(&instance);
        }
        Ok(instance)
    }

    #[inline(always)]
    pub fn dequeue(&self, timeout: Timeout) -> Result<Batch> {
        self.clone().dequeue_after(None, timeout)
    }

    /// Dequeues, and under the same lock first ends the instance's last batch, if that is given.
    #[inline(always)]
    pub(super) fn dequeue_after(self, last: Option<Box<Lease>>, timeout: Timeout) -> Result<Batch> {
        let Port::Own(bell) = &*self.0.port else {
            let message = c"the instance is in a selector: dequeue from the selector";
            return Err(Status::InvalidArgument.because(message));
        };
        let mut it = self.0.model.begin();
        it.read_clock();
        if let Some(lease) = last {
            self.end_batch(&mut it, lease);
        }
        let lease = match self.take(&mut it) {
            Ok(lease) => {
                it.commit();
                lease
            }
            Err(miss) => self.wait(it, miss, bell, timeout)?,
        };
        Ok(Batch::new(self, lease))
    }

    /// Goes on from a failed attempt, whose transaction is still open.
    #[inline(never)]
    fn wait<'a>(
        &'a self,
        mut it: Transaction<'a>,
        mut miss: Miss,
        bell: &Bell,
        timeout: Timeout,
    ) -> Result<Box<Lease>> {
        let (mut may_wait, mut deadline) = (timeout.waits(), None);
        while miss == Miss::NoWork && may_wait {
            it.state.policy.add_worker(self.0.id);
            let rings = bell.listen();
            it.commit();
            let deadline = *deadline.get_or_insert_with(|| timeout.deadline());
            may_wait = bell.wait(rings, deadline) && !deadline.has_passed();
            it = self.0.model.begin();
            it.read_clock();
            it.state.policy.remove_worker(self.0.id);
            match self.take(&mut it) {
                Ok(lease) => {
                    it.commit();
                    return Ok(lease);
                }
                Err(next) => miss = next,
            }
        }
        it.state.policy.set_competing(self.0.id, false, &mut it.pools);
        it.commit();
        Err(match miss {
            Miss::NoWork => NO_BATCH,
            Miss::Closed => Status::Closed.because(c"the instance is closed"),
        })
    }

    #[inline(always)]
    pub(super) fn take(&self, it: &mut Transaction<'_>) -> Result<Box<Lease>, Miss> {
        let mut lease = it.state.spare_leases.pop().unwrap_or_default();
        match it.state.policy.take(self.0.id, &mut lease.taken, &mut it.pools) {
            Ok(()) => Ok(lease),
            Err(miss) => {
                it.state.spare_leases.push(lease);
                Err(miss)
            }
        }
    }

    #[inline(always)]
    pub(super) fn end_batch(&self, it: &mut Transaction<'_>, lease: Box<Lease>) {
        let charge = it.state.policy.release(self.0.id, &lease.taken, &mut it.pools);
        it.state.spare_leases.push(lease);
        if let Port::Selector(membership) = &*self.0.port {
            membership.charge(charge);
        }
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.0.model.transact(|policy, pools| policy.set_ready(self.0.id, is_ready, pools));
    }

    pub fn stats(&self) -> InstanceStats {
        self.0.model.0.state.lock().policy.instance_stats(self.0.id)
    }

    /// Closes without waiting for a running batch.
    pub fn abort(&self) {
        let Shared { model, id, .. } = &*self.0;
        model.transact(|policy, pools| policy.close_instance(*id, CloseMode::Abort, pools));
    }

    /// Takes no more unpinned work, and waits until its own has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        let Shared { model, id, .. } = &*this.0;
        model.transact(|policy, pools| policy.close_instance(*id, mode, pools));
        model.wait_until_finished(Some(*id), deadline)
    }
}

impl Drop for Shared {
    /// No batch and no blocked call is left, since each holds a reference.
    fn drop(&mut self) {
        self.model.transact(|policy, pools| {
            policy.close_instance(self.id, CloseMode::Abort, pools);
            policy.forget_instance(self.id);
        });
    }
}

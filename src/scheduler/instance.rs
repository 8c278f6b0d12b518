//! An instance: one runnable copy of a model, and the worker's wait for its next batch.

use super::batch::{Batch, Lease};
use super::instance_set::{InstanceSet, Membership};
use super::model::{Model, State};
use super::options::{CloseMode, InstanceOptions};
use super::policy::{InstanceId, InstanceState};
use super::transaction::Pools;
use crate::error::{Result, Status};
use crate::sync::{Arc, Bell, Instant, Rings, Timeout, timer};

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
    Set(Membership),
}

impl Port {
    pub fn wake(&self) {
        match self {
            Self::Own(bell) => bell.ring(),
            Self::Set(membership) => membership.announce(),
        }
    }
}

/// How an attempt to dequeue ended.
pub(super) enum Attempt {
    Started(Box<Lease>),
    Waiting(Rings),
    Nothing,
    Closed,
}

impl Instance {
    pub fn new(
        model: &Model,
        mut options: InstanceOptions,
        set: Option<&InstanceSet>,
        data: usize,
    ) -> Result<Self> {
        let (model, scheduler) = (model.clone(), &model.0.scheduler);
        if scheduler.options.ignore_resources_and_priority {
            options = InstanceOptions { not_ready: options.not_ready, ..Default::default() };
        }
        let needs_pools = !options.needs.is_empty();
        if needs_pools && scheduler.options.turn_timeout != Timeout::FOREVER {
            timer::start()?;
        }
        let port = Arc::new(match set {
            Some(set) => Port::Set(set.admit(scheduler, needs_pools)?),
            None => Port::Own(Bell::default()),
        });
        let id = model.transact(|state, pools| {
            state.policy.add_instance(&options, set.is_some(), port.clone(), pools)
        })?;
        let instance = Self(Arc::new(Shared { model, id, port, data }));
        if let Port::Set(membership) = &*instance.0.port {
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
            let message = c"the instance is in a set: dequeue from the set";
            return Err(Status::InvalidArgument.because(message));
        };
        let mut attempt = self.0.model.transact(|state, pools| {
            state.read_clock(pools);
            if let Some(lease) = last {
                self.end_batch(state, pools, lease);
            }
            self.attempt(state, pools, timeout.waits().then_some(bell))
        });
        if let Attempt::Waiting(rings) = attempt {
            attempt = self.wait(bell, rings, timeout.deadline());
        }
        match attempt {
            Attempt::Started(lease) => Ok(Batch::new(self, lease)),
            Attempt::Closed => Err(Status::Closed.because(c"the instance is closed")),
            _ => Err(Status::Timeout.because(c"no batch could start within the timeout")),
        }
    }

    #[inline(never)]
    fn wait(&self, bell: &Bell, mut rings: Rings, deadline: Instant) -> Attempt {
        loop {
            let may_wait = bell.wait(rings, deadline) && !deadline.has_passed();
            let attempt = self.0.model.transact(|state, pools| {
                state.read_clock(pools);
                state.policy.remove_worker(self.0.id);
                self.attempt(state, pools, may_wait.then_some(bell))
            });
            let Attempt::Waiting(next) = attempt else { return attempt };
            rings = next;
        }
    }

    /// With a bell, a failed attempt leaves this thread counted as a waiting worker.
    #[inline(always)]
    fn attempt(&self, state: &mut State, pools: &mut Pools<'_>, bell: Option<&Bell>) -> Attempt {
        match (self.take(state, pools), bell) {
            (Attempt::Nothing, Some(bell)) => {
                state.policy.add_worker(self.0.id);
                Attempt::Waiting(bell.listen())
            }
            (Attempt::Nothing, None) => {
                state.policy.set_competing(self.0.id, false, pools);
                Attempt::Nothing
            }
            (attempt, _) => attempt,
        }
    }

    #[inline(always)]
    pub(super) fn take(&self, state: &mut State, pools: &mut Pools<'_>) -> Attempt {
        let mut lease = state.spare_leases.pop().unwrap_or_default();
        let outcome = match state.policy.take(self.0.id, &mut lease.taken, pools) {
            Ok(true) => return Attempt::Started(lease),
            Ok(false) => Attempt::Nothing,
            Err(_) => Attempt::Closed,
        };
        state.spare_leases.push(lease);
        outcome
    }

    #[inline(always)]
    pub(super) fn end_batch(&self, state: &mut State, pools: &mut Pools<'_>, lease: Box<Lease>) {
        let charge = state.policy.release(self.0.id, &lease.taken, pools);
        state.spare_leases.push(lease);
        if let Port::Set(membership) = &*self.0.port {
            membership.charge(charge);
        }
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.0.model.transact(|state, pools| state.policy.set_ready(self.0.id, is_ready, pools));
    }

    pub fn state(&self) -> InstanceState {
        self.0.model.0.state.lock().policy.instance_state(self.0.id)
    }

    /// Closes without waiting for a running batch.
    pub fn abort(&self) {
        let Shared { model, id, .. } = &*self.0;
        model.transact(|state, pools| state.policy.close_instance(*id, CloseMode::Abort, pools));
    }

    /// Takes no more unpinned work, and waits until its own has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        let Shared { model, id, .. } = &*this.0;
        model.transact(|state, pools| state.policy.close_instance(*id, mode, pools));
        model.wait_until_finished(Some(*id), deadline)
    }
}

impl Drop for Shared {
    /// No batch and no blocked call is left, since each holds a reference.
    fn drop(&mut self) {
        self.model.transact(|state, pools| {
            state.policy.close_instance(self.id, CloseMode::Abort, pools);
            state.policy.forget_instance(self.id);
        });
    }
}

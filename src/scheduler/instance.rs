//! An instance: one runnable copy of a model, and the worker's wait for its next batch.

use std::sync::OnceLock;

use super::batch::{Batch, Lease};
use super::group::Group;
use super::model::{Model, State};
use super::options::{CloseMode, InstanceOptions};
use super::policy::{InstanceId, InstanceStats, Miss};
use super::selector::{Membership, Selector};
use super::transaction::{Pools, Transaction};
use crate::error::{Error, Result, Status};
use crate::observe::trace::{self, Track};
use crate::sync::{Arc, Bell, Timeout, timer};

#[derive(Clone)]
pub struct Instance(pub(super) Arc<Shared>);

// Aligned, as is its port, so that it shares no cache line with another model.
#[repr(align(64))]
pub(super) struct Shared {
    pub model: Model,
    pub id: InstanceId,
    pub port: Arc<Port>,
    pub needs_pools: bool,
    /// The host's pointer.
    pub data: usize,
}

/// What the policy knows an instance by.
#[repr(align(64))]
pub(super) struct Port {
    pub door: Door,
    pub track: Track,
    /// Set once the instance has its number.
    name: OnceLock<String>,
}

/// Where wake-ups go.
pub(super) enum Door {
    Own(Bell),
    Selector(Membership),
}

impl Port {
    pub fn name(&self) -> &str {
        self.name.get().map_or("", String::as_str)
    }

    #[inline]
    pub fn wake(&self) {
        match &self.door {
            Door::Own(bell) => bell.ring(),
            Door::Selector(membership) => membership.announce(),
        }
    }
}

/// The outer error is a panic.
type Attempt = Result<Result<Box<Lease>, Miss>>;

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
        if needs_pools {
            timer::start()?;
        }
        let door = match selector {
            Some(selector) => Door::Selector(selector.admit(scheduler, needs_pools)?),
            None => Door::Own(Bell::default()),
        };
        let port = Arc::new(Port { door, track: Track::default(), name: OnceLock::new() });
        let id = Self::register(&model, options, &port)?;
        let instance = Self(Arc::new(Shared { model, id, port, needs_pools, data }));
        if let Door::Selector(membership) = &instance.0.port.door {
            membership.activate(&instance);
        }
        Ok(instance)
    }

    fn register(
        model: &Model,
        mut options: InstanceOptions,
        port: &Arc<Port>,
    ) -> Result<InstanceId> {
        let scheduler = &model.0.scheduler;
        let mut directory = (!options.needs.is_empty()).then(|| scheduler.directory.lock());
        if let Some(directory) = &mut directory {
            directory.complete(&mut options.needs)?;
            let group =
                directory.link(&options.needs, model.0.group.get(), || Group::new(scheduler));
            model.0.group.get_or_init(|| group);
        }
        let mut it = model.begin().with_arbiter();
        let has_selector = matches!(port.door, Door::Selector(_));
        let outcome = it.run(|state, pools| {
            let id = state.policy.add_instance(&options, has_selector, port.clone(), pools)?;
            let own_name = options.name.filter(|it| !it.is_empty()).unwrap_or(id.to_string());
            port.name.get_or_init(|| format!("{}/{own_name}", model.0.listing.name()));
            Ok(id)
        });
        drop(directory);
        it.commit();
        outcome
    }

    #[inline(always)]
    pub fn dequeue(&self, timeout: Timeout) -> Result<Batch> {
        self.clone().dequeue_after(None, timeout)
    }

    /// Dequeues, and under the same lock first ends the instance's last batch, if that is given.
    #[inline(always)]
    pub(super) fn dequeue_after(self, last: Option<Box<Lease>>, timeout: Timeout) -> Result<Batch> {
        let Door::Own(bell) = &self.0.port.door else {
            let message = c"the instance is in a selector: dequeue from the selector";
            return Err(Status::InvalidArgument.because(message));
        };
        let mut it = self.begin();
        let attempt = it.run(
            #[inline(always)]
            |state, pools| {
                match last {
                    Some(lease) => self.end_batch(state, pools, lease, true),
                    None => state.keep_time(state.policy.has_timed_payloads()),
                }
                Ok(self.take(state, pools))
            },
        );
        let lease = match attempt {
            Ok(Ok(lease)) => {
                it.commit();
                lease
            }
            missed => self.wait(it, missed, bell, timeout)?,
        };
        Ok(Batch::new(self, lease))
    }

    /// Goes on from a failed attempt, whose transaction is still open.
    #[inline(never)]
    fn wait<'a>(
        &'a self,
        mut it: Transaction<'a>,
        mut attempt: Attempt,
        bell: &Bell,
        timeout: Timeout,
    ) -> Result<Box<Lease>> {
        let (mut may_wait, mut deadline) = (timeout.waits(), None);
        while matches!(attempt, Ok(Err(Miss::NoWork))) && may_wait {
            it.state.policy.add_worker(self.0.id);
            let rings = bell.listen();
            it.commit();
            let deadline = *deadline.get_or_insert_with(|| timeout.deadline());
            may_wait = bell.wait(rings, deadline) && !deadline.has_passed();
            it = self.begin();
            it.state.policy.remove_worker(self.0.id);
            attempt = self.attempt(&mut it);
        }
        if matches!(attempt, Ok(Err(Miss::NoWork))) {
            it.state.policy.set_competing(self.0.id, false);
            // The release that came with this call may have been the end of a drain.
            if it.state.policy.is_draining() {
                it.commit();
                it = self.begin();
                if it.state.policy.is_instance_closed(self.0.id) {
                    attempt = Ok(Err(Miss::Closed));
                }
            }
        }
        it.commit();
        attempt?.map_err(|miss| match miss {
            Miss::NoWork => NO_BATCH,
            Miss::Closed => Status::Closed.because(c"the instance is closed"),
        })
    }

    /// Locks what a batch of this instance needs.
    #[inline(always)]
    pub(super) fn begin(&self) -> Transaction<'_> {
        let it = self.0.model.begin();
        if self.0.needs_pools { it.with_arbiter() } else { it }
    }

    #[inline(never)]
    pub(super) fn attempt(&self, it: &mut Transaction<'_>) -> Attempt {
        it.run(|state, pools| {
            state.keep_time(state.policy.has_timed_payloads());
            Ok(self.take(state, pools))
        })
    }

    /// A lease is among the spare ones while the policy works on it, where a panic would find it.
    #[inline(always)]
    fn take(&self, state: &mut State, pools: &mut Pools<'_>) -> Result<Box<Lease>, Miss> {
        let Some(lease) = state.spare_leases.last_mut() else {
            return self.take_first(state, pools);
        };
        state.policy.take(self.0.id, &mut lease.taken, pools)?;
        let mut lease = state.spare_leases.pop().expect("it was there just now");
        lease.taken.stands_for = state.sample_batch(&self.0.model.0, self.0.id);
        if trace::is_on() {
            self.trace_start(state, pools, &lease.taken);
        }
        Ok(lease)
    }

    #[cold]
    #[inline(never)]
    fn take_first(&self, state: &mut State, pools: &mut Pools<'_>) -> Result<Box<Lease>, Miss> {
        state.spare_leases.push(Box::default());
        self.take(state, pools)
    }

    /// `takes_next` says that the time is also for a `take`.
    #[inline(always)]
    pub(super) fn end_batch(
        &self,
        state: &mut State,
        pools: &mut Pools<'_>,
        mut lease: Box<Lease>,
        takes_next: bool,
    ) {
        let is_timed = lease.taken.stands_for > 0;
        lease.taken.begin_release(self.0.id);
        state.spare_leases.push(lease);
        state.keep_time(is_timed || (takes_next && state.policy.has_timed_payloads()));
        let lease = state.spare_leases.last_mut().expect("it was put there just now");
        let charge = state.policy.release(self.0.id, &mut lease.taken, pools);
        if let Door::Selector(membership) = &self.0.port.door {
            membership.charge(charge);
        }
        if trace::is_on() {
            self.trace_end(state, pools);
        }
    }

    pub fn set_ready(&self, is_ready: bool) -> Result<()> {
        self.0.model.change(&mut |policy| Ok(policy.set_ready(self.0.id, is_ready)))
    }

    pub fn stats(&self) -> InstanceStats {
        self.0.model.begin().state.policy.instance_stats(self.0.id)
    }

    /// Closes without waiting for a running batch.
    pub fn abort(&self) {
        // It fails only by closing the whole model.
        let _ = self.0.begin_closing(CloseMode::Abort);
    }

    /// Takes no more unpinned work, and waits until its own has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        this.0.begin_closing(mode)?;
        this.0.model.wait_until_finished(Some(this.0.id), deadline)
    }
}

impl Shared {
    fn begin_closing(&self, mode: CloseMode) -> Result<()> {
        self.model.transact(&mut |policy, pools| Ok(policy.close_instance(self.id, mode, pools)))
    }
}

impl Drop for Shared {
    /// No batch and no blocked call is left, since each holds a reference.
    fn drop(&mut self) {
        let _ = self.model.transact(&mut |policy, pools| {
            policy.close_instance(self.id, CloseMode::Abort, pools);
            policy.forget_instance(self.id);
            Ok(())
        });
    }
}

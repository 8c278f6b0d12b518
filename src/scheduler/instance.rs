//! An instance: one runnable copy of a model, and the worker's wait for its next batch.

use std::sync::OnceLock;

use super::batch::{Batch, Lease};
use super::group::{Group, Seat};
use super::model::{Model, State};
use super::options::{CloseMode, InstanceOptions};
use super::policy::{InstanceId, InstanceStats, Miss, Taken};
use super::port::{Door, Port};
use super::selector::Selector;
use super::transaction::Transaction;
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
    needs_pools: bool,
    /// Whether it has neither needs nor a selector.
    pub is_simple: bool,
    /// The host's pointer.
    pub data: usize,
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
        let is_simple = !needs_pools && selector.is_none();
        let instance = Self(Arc::new(Shared { model, id, port, needs_pools, is_simple, data }));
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

    /// Dequeues, and under the same lock first ends the instance's last batch, if that is given.
    pub(super) fn dequeue_after(self, last: Option<Box<Lease>>, timeout: Timeout) -> Result<Batch> {
        if last.is_some() {
            self.0.model.prefetch();
        }
        let lease = self.dequeue_in(self.begin(), last, timeout)?;
        Ok(Batch::new(self, lease))
    }

    pub(super) fn dequeue_in<'a>(
        &'a self,
        mut it: Transaction<'a>,
        last: Option<Box<Lease>>,
        timeout: Timeout,
    ) -> Result<Box<Lease>> {
        let Door::Own(bell) = &self.0.port.door else {
            let message = c"the instance is in a selector: dequeue from the selector";
            return Err(Status::InvalidArgument.because(message));
        };
        let mut attempt = match last {
            Some(lease) => {
                self.end_batch(&mut it, lease).and_then(|()| self.attempt(&mut it, true))
            }
            None => self.attempt(&mut it, false),
        };
        let (mut may_wait, mut deadline) = (timeout.waits(), None);
        while matches!(attempt, Ok(Err(Miss::NoWork))) && may_wait {
            it.state.policy.add_worker(self.0.id);
            let rings = bell.listen();
            it.commit();
            let deadline = *deadline.get_or_insert_with(|| timeout.deadline());
            may_wait = bell.wait(rings, deadline) && !deadline.has_passed();
            self.0.model.prefetch();
            it = self.begin();
            it.state.policy.remove_worker(self.0.id);
            attempt = self.attempt(&mut it, false);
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
    pub(super) fn begin(&self) -> Transaction<'_> {
        let it = self.0.model.begin();
        if self.0.needs_pools { it.with_arbiter() } else { it }
    }

    /// `follows_release` spares a second reading of the clock.
    pub(super) fn attempt(&self, it: &mut Transaction<'_>, follows_release: bool) -> Attempt {
        it.run(|state, pools| {
            if !follows_release || state.pace.is_hurried {
                state.keep_time(state.policy.has_timed_payloads());
            }
            // While the policy fills it, a lease stays among the spare, where a panic finds it.
            if state.spare_leases.is_empty() {
                state.spare_leases.push(Box::default());
            }
            let last = state.spare_leases.len() - 1;
            let taken = state.policy.take(self.0.id, &mut state.spare_leases[last].taken, pools);
            Ok(taken.map(|()| {
                let mut lease = state.spare_leases.swap_remove(last);
                self.note_start(state, pools.seat.as_mut(), &mut lease.taken);
                lease
            }))
        })
    }

    pub(super) fn note_start(
        &self,
        state: &mut State,
        seat: Option<&mut Seat<'_>>,
        taken: &mut Taken,
    ) {
        taken.stands_for = state.sample_batch(&self.0.model.0, self.0.id);
        if trace::is_on() {
            self.trace_start(state, seat, taken);
        }
    }

    pub(super) fn release_in(&self, mut it: Transaction<'_>, lease: Box<Lease>) {
        // Even a failure ends the batch.
        let _ = self.end_batch(&mut it, lease);
        it.commit();
    }

    fn end_batch(&self, it: &mut Transaction<'_>, mut lease: Box<Lease>) -> Result<()> {
        let (is_timed, index) = (lease.taken.stands_for > 0, it.state.spare_leases.len());
        lease.taken.begin_release(self.0.id);
        it.state.spare_leases.push(lease);
        it.run(|state, pools| {
            state.keep_time(is_timed);
            let charge =
                state.policy.release(self.0.id, &mut state.spare_leases[index].taken, pools);
            if let Door::Selector(membership) = &self.0.port.door {
                membership.charge(charge);
            }
            if trace::is_on() {
                self.trace_end(state, pools.seat.as_mut());
            }
            Ok(())
        })
    }

    pub fn set_ready(&self, is_ready: bool) -> Result<()> {
        self.0.model.change(&mut |policy| {
            policy.set_ready(self.0.id, is_ready);
            Ok(())
        })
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
        self.model.transact(&mut |policy, pools| {
            policy.close_instance(self.id, mode, pools);
            Ok(())
        })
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

//! An instance: one runnable copy of a model, as the host's threads see it.

use super::batch::Batch;
use super::dequeues::{Dequeues, NO_SUCH_WAIT};
use super::model::Model;
use super::options::{CloseMode, InstanceOptions, Ticket};
use super::outcomes::Duty;
use super::policy::InstanceStats;
use super::state::{CloseWait, InstanceCore, ModelState, Select};
use super::transaction::{LazyArbiter, transact};
use super::waker::{Signal, Waker};
use super::{closing, worker};
use crate::error::Result;
use crate::observe::trace::Track;
use crate::sync::{Arc, Bell, Family, OnceLock, Timeout, timer};

#[derive(Clone)]
pub struct Instance(pub Arc<InstanceCore>);

impl Instance {
    /// An instance with workers of its own. `Selector::add_instance` makes the other kind.
    pub fn new(model: &Model, options: InstanceOptions, data: usize) -> Result<Self> {
        Self::with_signal(
            model,
            options,
            data,
            Signal::Bell(Bell::default(), OnceLock::new()),
            None,
        )
    }

    pub(super) fn with_signal(
        model: &Model,
        mut options: InstanceOptions,
        data: usize,
        signal: Signal,
        select: Option<Arc<Select>>,
    ) -> Result<Self> {
        let model = model.0.clone();
        if model.scheduler.options.ignore_resources_and_priority {
            (options.needs, options.priority) = (Vec::new(), 1);
        }
        if !options.needs.is_empty() {
            timer::start()?;
        }
        let waker = Arc::new(Waker { signal, track: Track::default(), name: OnceLock::new() });
        let id = transact(&model, Duty::Drops, |state, arbiter| {
            let id = state.policy.add_instance(&options, waker.clone(), arbiter)?;
            let own_name = options.name.filter(|it| !it.is_empty()).unwrap_or(id.to_string());
            waker.name.get_or_init(|| format!("{}/{own_name}", model.listing.name()));
            Ok(id)
        })?;
        let dequeues = OnceLock::new();
        Ok(Self(Arc::new(InstanceCore { model, id, waker, select, dequeues, data })))
    }

    pub fn family(&self) -> Family {
        self.0.model.listing.family()
    }

    pub fn dequeue(&self, timeout: Timeout) -> Result<Batch> {
        worker::dequeue(self.0.clone(), None, timeout).map(Batch)
    }

    pub fn dequeue_async(
        &self,
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Result<Batch>) + Send + 'static,
    ) -> Result<()> {
        let core = self.0.clone();
        let Signal::Bell(_, wake) = &core.waker.signal else { return Err(worker::IN_SELECTOR) };
        let dequeues = core.dequeues.get_or_init(|| Dequeues::new(self.family()));
        wake.get_or_init(|| {
            let dequeues = dequeues.clone();
            Box::new(move || dequeues.wake())
        });
        dequeues.begin(&core, timeout, issued, move |lease| done(lease.map(Batch)))
    }

    /// Ends a dequeue or a close that waits by a callback.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        let core = self.0.clone();
        match ticket & closing::TICKET_BIT {
            0 => core.dequeues.get().ok_or(NO_SUCH_WAIT)?.cancel(ticket),
            _ => closing::cancel(&core.model, ticket),
        }
    }

    pub fn set_ready(&self, is_ready: bool) -> Result<()> {
        let id = self.0.id;
        transact(&self.0.model, Duty::Drops, |state, arbiter| {
            state.policy.set_ready(id, is_ready, arbiter);
            Ok(())
        })
    }

    pub fn stats(&self) -> InstanceStats {
        self.0.model.state.lock().policy.instance_stats(self.0.id)
    }

    /// Takes no more unpinned work, and waits until its own has ended.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (core, deadline) = (self.0.clone(), timeout.deadline());
        core.begin_closing(mode, closing::duty_within(timeout))?;
        closing::wait(&core.model, CloseWait::Instance(core.id), deadline)
    }

    pub fn close_async(
        &self,
        mode: CloseMode,
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        // The wait keeps the instance alive, or another could get its id.
        let (core, kept) = (self.0.clone(), self.0.clone());
        let begin = |ticket, state: &mut ModelState, arbiter: &mut LazyArbiter<'_>| {
            issued(ticket);
            state.policy.close_instance(core.id, mode, arbiter);
        };
        let wait = (CloseWait::Instance(core.id), timeout.deadline());
        closing::wait_async(&core.model, wait, begin, move |outcome| {
            drop(kept);
            done(outcome);
        })
    }

    /// Closes without waiting for a running batch.
    pub fn abort(&self) {
        // It fails only by closing the whole model.
        let _ = self.0.begin_closing(CloseMode::Abort, Duty::Drops);
    }
}

//! The scheduler itself: the pools that its models share, and the closing of them all.

use super::closing;
use super::dequeues::{CANCELLED, NO_SUCH_WAIT};
use super::options::{CloseMode, PoolName, SchedulerOptions, Ticket};
use super::outcomes::Duty;
use super::policy::{Arbiter, PoolStats};
use super::state::{CloseWait, ModelCore, ModelState, SchedulerCore};
use super::transaction::{LazyArbiter, arbitrate, end_drain, transact};
use crate::bail;
use crate::common::callbacks::Callback;
use crate::common::waits::{WaitId, Waiter};
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::observe::log::{self, Level};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::AcqRel;
use crate::sync::{Alarm, Arc, Family, Instant, Mutex, Timeout, Weak, timer};

#[derive(Clone)]
pub struct Scheduler(pub(super) Arc<SchedulerCore>);

impl Scheduler {
    pub fn new(mut options: SchedulerOptions) -> Result<Self> {
        let (mut arbiter, mut seen) =
            (Arbiter::new(options.turn_timeout), foldhash::HashSet::default());
        for (pool, limit) in std::mem::take(&mut options.limits) {
            arbiter.set_limit(&pool, limit)?;
            if let Some(pool) = seen.replace(pool) {
                bail!(InvalidArgument, "the {pool} is in the limits twice");
            }
        }
        let family = Family::new();
        let core = Arc::new_cyclic(|weak: Weak<SchedulerCore>| SchedulerCore {
            listing: Listing::in_family(family, "scheduler", options.name.as_deref()),
            options,
            arbiter: Mutex::new(arbiter),
            alarm: Alarm::new(family, move || {
                _ = weak.upgrade().inspect(|core| arbitrate(core, |_| ()))
            }),
            children: Mutex::default(),
            busy_models: AtomicUsize::new(0),
        });
        core.listing.publish(&core);
        Ok(Self(core))
    }

    pub fn family(&self) -> Family {
        self.0.listing.family()
    }

    /// `None` makes the limit the largest need again.
    pub fn set_limit(&self, pool: &PoolName, limit: Option<u64>) -> Result<()> {
        let core = self.0.clone();
        arbitrate(&core, |arbiter| arbiter.set_limit(pool, limit))?;
        let refit = |model| {
            transact(&model, Duty::Drops, |state, arbiter| {
                state.policy.refit(arbiter);
                Ok(())
            })
        };
        core.models().into_iter().map(refit).fold(Ok(()), Result::and)
    }

    pub fn pool_stats(&self, pool: &PoolName) -> Result<PoolStats> {
        self.0.arbiter.lock().pools.stats(pool)
    }

    /// Closes every model, and waits until all have finished.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        this.begin_closing(mode, closing::duty_within(timeout))?;
        let wait = |model| closing::wait(model, CloseWait::BatchesAndCallbacks, deadline);
        this.0.models().iter().try_for_each(wait)
    }

    pub fn close_async(
        &self,
        mode: CloseMode,
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        timer::start()?;
        // The models' waits keep the time.
        let waiter = Waiter::Callback { callback: Callback::new(done)?, deadline: Instant::NEVER };
        let (this, deadline) = (self.clone(), timeout.deadline());
        let mut children = this.0.children.lock();
        children.closes.make_room()?;
        let id = children.closes.add(None, waiter);
        issued(id);
        drop(children);
        let outcome = this.begin_closing(mode, Duty::Nothing);
        this.wait_for_next(id, this.0.models(), deadline, outcome);
        Ok(())
    }

    /// Ends a close that waits by a callback.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        let model_wait = self.clone().end_close(ticket, Err(CANCELLED)).ok_or(NO_SUCH_WAIT)?;
        if let Some((model, wait)) = model_wait.and_then(|it| Some((it.0.upgrade()?, it.1))) {
            // That wait may have ended meanwhile.
            let _ = closing::cancel(&model, wait);
        }
        Ok(())
    }

    /// Goes on with the close `id`, whose last step had this outcome.
    fn wait_for_next(
        &self,
        id: WaitId,
        mut models: Vec<Arc<ModelCore>>,
        deadline: Instant,
        outcome: Result<()>,
    ) {
        let Some(model) = models.pop().filter(|_| outcome.is_ok()) else {
            self.end_close(id, outcome);
            return;
        };
        let (this, wait) = (self.clone(), (CloseWait::BatchesAndCallbacks, deadline));
        // The model's wait is noted under its lock, so that the next model's comes after it.
        let note = |ticket, state: &mut ModelState, _: &mut LazyArbiter<'_>| match self
            .0
            .children
            .lock()
            .closes
            .get_mut(id)
        {
            Some(current) => *current = Some((Arc::downgrade(&model), ticket)),
            None => _ = state.closes.end(ticket & !closing::TICKET_BIT, Err(CANCELLED)),
        };
        let go_on = move |outcome| this.wait_for_next(id, models, deadline, outcome);
        if let Err(error) = closing::wait_async(&model, wait, note, go_on) {
            self.end_close(id, Err(error));
        }
    }

    /// Returns the model's wait that the close had, or `None` if it has ended already.
    fn end_close(
        &self,
        id: WaitId,
        outcome: Result<()>,
    ) -> Option<Option<(Weak<ModelCore>, WaitId)>> {
        let mut children = self.0.children.lock();
        let (model_wait, ended) = (children.closes.end(id, outcome), children.closes.take_ended());
        drop(children);
        ended.into_iter().for_each(|ended| ended.notify_own());
        model_wait
    }

    /// Ends the handle: closes without waiting for running batches.
    pub fn destroy(&self) {
        self.0.listing.withdraw();
        // It fails only by closing a model.
        let _ = self.begin_closing(CloseMode::Abort, Duty::AllUntil(Instant::NEVER));
    }

    fn begin_closing(&self, mode: CloseMode, duty: Duty) -> Result<()> {
        let mut children = self.0.children.lock();
        if !std::mem::replace(&mut children.is_closed, true) {
            log::write(Level::Info, &self.0.listing, format_args!("closing"));
        }
        let selectors: Vec<_> = children.selectors.iter().map(|(_, close)| close.clone()).collect();
        drop(children);
        // This call counts as a busy model, so that the drain cannot end before all have begun it.
        // AcqRel: pairs with the other changes of the count, in `transaction`.
        self.0.busy_models.fetch_add(1, AcqRel);
        let close = |model| closing::begin(&model, mode, Status::Closed, duty);
        let outcome = self.0.models().into_iter().map(close).fold(Ok(()), Result::and);
        selectors.iter().for_each(|close_when_empty| close_when_empty());
        if self.0.busy_models.fetch_sub(1, AcqRel) == 1 {
            end_drain(&self.0);
        }
        outcome
    }
}

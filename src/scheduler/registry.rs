//! The scheduler itself: the pools that its models share, and the list of its children.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use slab::Slab;

use super::directory::Directory;
use super::model::{self, Model};
use super::options::{CloseMode, PoolName, SchedulerOptions};
use super::policy::PoolStats;
use super::port::Wakes;
use super::selector::{self, Selector};
use crate::bail;
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::observe::log::{self, Level};
use crate::sync::{Arc, Mutex, Timeout, Weak};

#[derive(Clone)]
pub struct Scheduler(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub options: SchedulerOptions,
    pub listing: Listing,
    pub directory: Mutex<Directory>,
    /// No other lock of the scheduler's is taken under this one.
    pub children: Mutex<Children>,
}

#[derive(Default)]
pub(super) struct Children {
    pub models: Slab<Weak<model::Shared>>,
    pub selectors: Slab<Weak<selector::Shared>>,
    is_closed: bool,
}

impl Children {
    pub fn check_open(&self) -> Result<()> {
        match self.is_closed {
            true => Err(Status::Closed.because(c"the scheduler is closed")),
            false => Ok(()),
        }
    }
}

impl Scheduler {
    pub fn new(mut options: SchedulerOptions) -> Result<Self> {
        let (mut directory, limits) = (Directory::default(), std::mem::take(&mut options.limits));
        let mut seen = foldhash::HashSet::default();
        for (pool, limit) in &limits {
            if !seen.insert(pool) {
                bail!(InvalidArgument, "the {pool} is in the limits twice");
            }
            directory.set_limit(pool, *limit, &mut Wakes::default())?;
        }
        let listing = Listing::new("scheduler", options.name.as_deref());
        let directory = Mutex::new(directory);
        let shared = Arc::new(Shared { options, listing, directory, children: Mutex::default() });
        shared.listing.publish(&shared);
        Ok(Self(shared))
    }

    /// `None` makes the limit the largest need again.
    pub fn set_limit(&self, pool: &PoolName, limit: Option<u64>) -> Result<()> {
        let (this, mut wakes) = (self.clone(), Wakes::default());
        let mut directory = this.0.directory.lock();
        let set = catch_unwind(AssertUnwindSafe(|| directory.set_limit(pool, limit, &mut wakes)));
        drop(directory);
        wakes.wake();
        set.unwrap_or_else(|panic| resume_unwind(panic))?;
        let mut outcome = Ok(());
        for model in this.models().iter().filter(|model| model.0.group.get().is_some()) {
            outcome = outcome.and(model.transact(&mut |policy, pools| {
                policy.refit(pools);
                Ok(())
            }));
        }
        outcome
    }

    pub fn pool_stats(&self, pool: &PoolName) -> Result<PoolStats> {
        self.0.directory.lock().stats(pool)
    }

    /// Closes every model, and waits until all have finished.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        let selectors: Vec<_> = {
            let mut children = this.0.children.lock();
            if !std::mem::replace(&mut children.is_closed, true) {
                log::write(Level::Info, &this.0.listing, format_args!("closing"));
            }
            children.selectors.iter().filter_map(|(_, selector)| selector.upgrade()).collect()
        };
        let models = this.models();
        let closings = models.iter().map(|model| model.begin_closing(mode, Status::Closed));
        let begun = closings.fold(Ok(()), Result::and);
        selectors.into_iter().for_each(|selector| Selector(selector).close_when_empty());
        begun?;
        models.iter().try_for_each(|model| model.wait_until_finished(None, deadline))
    }

    /// For the end of the handle: closes without waiting for running batches.
    pub fn abort(&self) {
        self.0.listing.withdraw();
        // The only failure is that some are still running.
        let _ = self.close(CloseMode::Abort, Timeout::NO_WAIT);
    }

    fn models(&self) -> Vec<Model> {
        let children = self.0.children.lock();
        children.models.iter().filter_map(|(_, model)| model.upgrade().map(Model)).collect()
    }
}

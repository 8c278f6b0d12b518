//! The scheduler itself: the pools that its models share, and the list of its children.

use std::collections::BTreeSet;

use slab::Slab;

use super::instance::Port;
use super::model::{self, Model};
use super::options::{CloseMode, PoolName, SchedulerOptions};
use super::policy::{Arbiter, PoolStats};
use super::selector::{self, Selector};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::{Alarm, Arc, Mutex, Timeout, Weak};

#[derive(Clone)]
pub struct Scheduler(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub options: SchedulerOptions,
    pub referee: Mutex<Referee>,
    pub sweeper: Alarm,
    /// No model's lock, nor the arbiter's, is taken under this one.
    pub children: Mutex<Children>,
}

#[derive(Default)]
pub(super) struct Referee {
    pub arbiter: Arbiter<Arc<Port>>,
    pub is_sweep_due: bool,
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
    pub fn new(options: SchedulerOptions) -> Result<Self> {
        let (mut referee, mut seen) = (Referee::default(), BTreeSet::new());
        for (pool, limit) in &options.limits {
            if !seen.insert(pool) {
                bail!(InvalidArgument, "the {pool} is in the limits twice");
            }
            referee.arbiter.set_limit(pool, *limit)?;
        }
        Ok(Self(Arc::new_cyclic(|weak: Weak<Shared>| Shared {
            options,
            referee: Mutex::new(referee),
            sweeper: Alarm::new(move || weak.upgrade().iter().for_each(|it| it.sweep())),
            children: Mutex::default(),
        })))
    }

    /// `None` makes the limit the largest need again.
    pub fn set_limit(&self, pool: &PoolName, limit: Option<u64>) -> Result<()> {
        let this = self.clone();
        this.0.arbitrate(|referee| referee.arbiter.set_limit(pool, limit))?;
        for model in this.models() {
            model.transact(|policy, pools| policy.refit(pools));
        }
        Ok(())
    }

    pub fn pool_stats(&self, pool: &PoolName) -> Result<PoolStats> {
        self.0.referee.lock().arbiter.pools.stats(pool)
    }

    /// Closes every model, and waits until all have finished.
    pub fn close(&self, mode: CloseMode, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        let selectors: Vec<_> = {
            let mut children = this.0.children.lock();
            children.is_closed = true;
            children.selectors.iter().filter_map(|(_, selector)| selector.upgrade()).collect()
        };
        let models = this.models();
        models.iter().for_each(|model| model.begin_closing(mode, Status::Closed));
        selectors.into_iter().for_each(|selector| Selector(selector).close_when_empty());
        models.iter().try_for_each(|model| model.wait_until_finished(None, deadline))
    }

    /// Closes without waiting for running batches.
    pub fn abort(&self) {
        // The only failure is that some are still running.
        let _ = self.close(CloseMode::Abort, Timeout::NO_WAIT);
    }

    fn models(&self) -> Vec<Model> {
        let children = self.0.children.lock();
        children.models.iter().filter_map(|(_, model)| model.upgrade().map(Model)).collect()
    }
}

impl Shared {
    fn sweep(&self) {
        self.arbitrate(|referee| {
            referee.is_sweep_due = false;
            referee.arbiter.sweep();
        });
    }
}

//! What belongs to one run.

use crate::error::Result;
use crate::interceptor::graph::Plan;
use crate::interceptor::host::Host;
use crate::interceptor::packet::Stamp;
use crate::interceptor::policy::scopes::Accounts;
use crate::interceptor::support::digest;
use crate::sync::atomic::AtomicU64;
use crate::sync::{Family, Instant, Mutex};

pub struct RunOptions<H: Host> {
    /// This is M. With 0, only the nodes' own numbers of firings count.
    pub micro_batches: u64,
    pub mini_batch_scope: usize,
    /// Micro-batch i has the scope at i modulo their number.
    pub micro_batch_scopes: Vec<usize>,
    /// Whether the observer is to hear of scopes that are no longer needed.
    pub releases_scopes: bool,
    pub observer: H::Observer,
}

/// The host's own values, which Weir only hands back.
pub struct Scopes {
    pub device: i32,
    pub root: usize,
    pub mini_batch: usize,
    pub micro_batch: usize,
}

pub struct Run<H: Host> {
    pub family: Family,
    pub stamp: Stamp,
    pub started: Instant,
    pub options: RunOptions<H>,
    root_scope: usize,
    /// Whether there are sinks with a goal. The run is complete once they have reached it.
    pub has_goal: bool,
    /// See `policy/termination.rs`. It changes only while the rank is not quiet, and is read only
    /// while it is. The state's lock orders those, so all accesses are Relaxed.
    pub balance: AtomicU64,
    pub accounts: Mutex<Accounts>,
}

impl<H: Host> Run<H> {
    /// The caller gives it its number.
    pub fn new(
        family: Family,
        plan: &Plan,
        root_scope: usize,
        options: RunOptions<H>,
    ) -> Result<Self> {
        let RunOptions { micro_batches, releases_scopes, .. } = options;
        let agreed = [plan.fingerprint, micro_batches, releases_scopes.into()];
        let mut accounts = Accounts::default();
        if releases_scopes {
            accounts.prepare()?;
        }
        Ok(Self {
            family,
            stamp: Stamp { run: 0, fingerprint: digest(agreed) as u32 },
            started: Instant::now(),
            options,
            root_scope,
            has_goal: plan.sinks_with_goal(micro_batches).next().is_some(),
            balance: AtomicU64::new(0),
            accounts: Mutex::new(accounts),
        })
    }

    pub fn scopes(&self, device: i32, micro_batch: i64) -> Scopes {
        let scopes = &self.options.micro_batch_scopes;
        let position = micro_batch.checked_rem_euclid(scopes.len() as i64);
        Scopes {
            device,
            root: self.root_scope,
            mini_batch: self.options.mini_batch_scope,
            micro_batch: position.map_or(0, |position| scopes[position as usize]),
        }
    }

    /// Notes that a micro-batch has reached this rank, which must therefore release its scope.
    pub fn note_live(&self, micro_batch: i64) {
        if self.options.releases_scopes {
            self.accounts.lock().note_live(micro_batch);
        }
    }

    pub fn release_scope(&self, micro_batch: i64) {
        let scope = self.scopes(0, micro_batch).micro_batch;
        H::release_scope(&self.options.observer, micro_batch, scope);
    }
}

//! What belongs to one run, and when a micro-batch's scope is no longer needed.
//!
//! Rank 0 keeps an account for each micro-batch. It opens with a mark for every origin that will
//! emit the micro-batch, which that origin pays off. Each *ready* adds a mark of its edge, and the
//! *useless* for it takes that away. A node sends on before it answers, and its entries arrive in
//! order, so while any node on any rank may still use the micro-batch some mark is left over. Marks
//! are 64-bit hashes, and the account is their sum.

use super::core::Core;
use crate::interceptor::transport::{Signal, Stamp};
use crate::interceptor::{Host, Id, Kind, Message, Numbers, Outcome, digest};
use crate::sync::atomic::AtomicU64;
use crate::sync::{Instant, Mutex, Weak};

pub struct RunOptions<H: Host> {
    /// M. With 0, only the nodes' own numbers of firings count.
    pub micro_batches: u64,
    pub mini_batch_scope: usize,
    /// Micro-batch i has the one at i modulo their number.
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
    pub(super) core: Weak<Core<H>>,
    pub(super) stamp: Stamp,
    pub(super) started: Instant,
    pub(super) micro_batches: u64,
    pub(super) options: RunOptions<H>,
    root_scope: usize,
    /// Whether there are sinks with a goal, whose reaching it completes the run.
    pub(super) has_goal: bool,
    /// The marks of the messages sent to other ranks, less those of the messages received.
    pub(super) balance: AtomicU64,
    ledger: Mutex<Ledger>,
    /// Set as it ends. A waiter reads it here, since later runs may have ended by then.
    pub(super) outcome: Mutex<Option<Outcome>>,
}

#[derive(Default)]
struct Ledger {
    /// The micro-batches that this rank has seen and not released, as its keys.
    live: Numbers,
    accounts: Numbers,
}

impl<H: Host> Run<H> {
    pub(super) fn new(core: &Core<H>, weak: Weak<Core<H>>, options: RunOptions<H>) -> Self {
        let RunOptions { micro_batches, releases_scopes, .. } = options;
        let agreed = [core.plan.fingerprint, micro_batches, releases_scopes.into()];
        Self {
            core: weak,
            stamp: Stamp { run: 0, fingerprint: digest(agreed) as u32 },
            started: Instant::coarse(),
            micro_batches,
            options,
            root_scope: core.root_scope,
            has_goal: core.sinks_with_goal(micro_batches).next().is_some(),
            balance: AtomicU64::new(0),
            ledger: Mutex::default(),
            outcome: Mutex::default(),
        }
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

    pub fn begin_micro_batch(&self, micro_batch: i64) {
        if self.options.releases_scopes {
            self.note_live(micro_batch);
        }
    }

    fn note_live(&self, micro_batch: i64) {
        self.ledger.lock().live.insert(micro_batch, 0);
    }

    pub(super) fn release(&self, micro_batch: i64) {
        let was_live = self.ledger.lock().live.remove(&micro_batch).is_some();
        if was_live {
            let scope = self.scopes(0, micro_batch).micro_batch;
            H::release_scope(&self.options.observer, micro_batch, scope);
        }
    }

    /// For a run that has ended.
    pub(super) fn release_the_rest(&self) {
        let mut rest: Vec<i64> = self.ledger.lock().live.keys().copied().collect();
        rest.sort_unstable();
        rest.into_iter().for_each(|micro_batch| self.release(micro_batch));
    }
}

fn origin_mark(id: Id) -> u64 {
    digest([id as u64])
}

impl<H: Host> Core<H> {
    /// Enters a *ready* or a *useless* that is about to be sent.
    pub(super) fn tally_if_credit(&self, run: &Run<H>, to: Id, message: &Message<H::Body>) {
        if run.options.releases_scopes && message.kind.is_credit() {
            self.tally_credit(run, to, message);
        }
    }

    fn tally_credit(&self, run: &Run<H>, to: Id, message: &Message<H::Body>) {
        let (from, to, micro_batch) = (message.source as u64, to as u64, message.micro_batch);
        let amount = if message.kind == Kind::READY {
            run.begin_micro_batch(micro_batch);
            digest([from, to])
        } else {
            digest([to, from]).wrapping_neg()
        };
        self.signal(run, 0, Signal::Tally { micro_batch, amount });
    }

    /// Enters that an origin is done with a micro-batch.
    pub fn tally_origin(&self, run: &Run<H>, id: Id, micro_batch: i64) {
        if run.options.releases_scopes {
            let amount = origin_mark(id).wrapping_neg();
            self.signal(run, 0, Signal::Tally { micro_batch, amount });
        }
    }

    /// On rank 0.
    pub(super) fn book(&self, run: &Run<H>, micro_batch: i64, amount: u64) {
        let opening = || {
            let origins = self.plan.origins.iter().map(|&index| &self.plan.routes[index]);
            let emitting =
                origins.filter(|it| it.goal.given(run.micro_batches) > micro_batch as u64);
            emitting.map(|origin| origin_mark(origin.id)).fold(0, u64::wrapping_add)
        };
        let mut ledger = run.ledger.lock();
        let account = ledger.accounts.entry(micro_batch).or_insert_with(opening);
        *account = account.wrapping_add(amount);
        if *account == 0 {
            ledger.accounts.remove(&micro_batch);
            drop(ledger);
            self.signal_all(run, &Signal::Release { micro_batch });
        }
    }
}

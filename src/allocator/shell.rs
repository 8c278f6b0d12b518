//! The shell around the line: attempts and frees without a lock, and the lock for everything else.

use foldhash::HashMap;
use slab::Slab;

use super::account::{Account, Balance};
use super::failure::Miss;
use super::faults::Faults;
use super::ledger::{Charge, Ledger, NO_LIMIT};
use super::line::{Cue, Facts, Line, Rules, Ticket};
use super::pending::Pending;
use super::wait::{self, Waker};
use super::{Backend, Block, Need, Options, Reason, Refusal, Request, Stats};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use crate::sync::{Arc, ArrayQueue, Bell, Mutex, Timeout};

/// So many threads can wait at once without a call to the heap, which may be what has run out.
const PREPARED_WAITERS: usize = if cfg!(loom) { 1 } else { 128 };

// Reasons to look closer before an attempt.
const CLOSED: u8 = 1;
const GATE_SHUT: u8 = 2;
const FAULTS: u8 = 4;

pub(super) struct Shared<B: Backend> {
    /// Relaxed: whoever sets one takes the lock, after which every waiter reads them again.
    flags: AtomicU8,
    /// Written under the lock. Relaxed: `Ledger::watch` orders it with frees.
    has_waiters: AtomicBool,
    pub backend: B,
    pub ledger: Ledger,
    /// Reservations that have no owner.
    pub reserved: Balance,
    pub timeout: Timeout,
    pub max_hold: Timeout,
    pub spare_bells: ArrayQueue<Arc<Bell>>,
    pub last_id: AtomicU64,
    pub state: Mutex<State>,
    /// Requests in the callback form. Each refers to the allocator, until `close` at the latest.
    pub pending: Mutex<HashMap<u64, Arc<Pending<B>>>>,
}

pub(super) struct State {
    pub line: Line<Waker>,
    pub owners: Slab<Arc<Account>>,
    /// Only the totals are kept up.
    pub stats: Stats,
    faults: Faults,
}

impl<B: Backend> Shared<B> {
    pub fn new(backend: B, options: &Options) -> Self {
        let Options { limit, timeout, max_hold, poll_interval } = *options;
        let rules = Rules { max_hold, poll_interval, can_reclaim: backend.can_reclaim() };
        let spare_bells = ArrayQueue::new(PREPARED_WAITERS);
        while spare_bells.push(Arc::default()).is_ok() {}
        let ledger = Ledger::new(limit.map_or(NO_LIMIT, |limit| limit.min(NO_LIMIT)));
        if limit.is_some() {
            ledger.share();
        }
        Self {
            flags: AtomicU8::new(0),
            has_waiters: AtomicBool::new(false),
            backend,
            ledger,
            reserved: Balance::default(),
            timeout,
            max_hold,
            spare_bells,
            last_id: AtomicU64::new(0),
            state: Mutex::new(State {
                line: Line::new(rules, PREPARED_WAITERS),
                owners: Slab::new(),
                stats: Stats::default(),
                faults: Faults::NONE,
            }),
            pending: Mutex::default(),
        }
    }

    pub fn close(&self) {
        self.set_flag(CLOSED, true);
    }

    pub fn set_faults(&self, faults: Faults) {
        let mut state = self.state.lock();
        self.set_flag(FAULTS, faults.remain());
        state.faults = faults;
    }

    /// False if a plain request can go straight to `take`.
    #[inline(always)]
    pub fn needs_care(&self) -> bool {
        self.flags.load(Relaxed) != 0
    }

    /// `Err(None)` if the request was not tried, since it is refused or the gate is shut.
    pub fn first_attempt(
        &self,
        request: Request,
        reason: &mut Reason,
    ) -> Result<Block, Option<Miss>> {
        self.admit(request).map_err(|_| None)?;
        if request.need.size == 0 {
            return Ok(Block::NONE);
        }
        if self.has_flag(GATE_SHUT) && !request.is_from_holder() {
            return Err(None);
        }
        self.attempt(request, reason).map_err(Some)
    }

    /// Refuses a request that no waiting would help.
    pub fn admit(&self, request: Request) -> Result<()> {
        if self.has_flag(CLOSED) {
            return Err(Status::Closed.because(c"the allocator is closed"));
        }
        if request.owner.is_some_and(|owner| owner.is_cancelled()) {
            return Err(Status::Cancelled.because(c"the owner is cancelled"));
        }
        let (size, limit) = (request.need.bytes(), self.ledger.limit());
        if size > limit {
            bail!(TooLarge, "size is {size}, above the allocator's limit of {limit} bytes");
        }
        Ok(())
    }

    pub fn attempt(&self, request: Request, reason: &mut Reason) -> Result<Block, Miss> {
        reason.clear();
        if let Some(status) = self.next_fault() {
            reason.push_str("an injected fault");
            return Err(match status {
                Status::OutOfMemory => Miss::Injected { stamp: self.ledger.stamp() },
                _ => Miss::Fatal(status),
            });
        }
        let need = request.need;
        if !need.is_block() {
            // Rows could overflow, with no backend to say no.
            self.ledger.share();
        }
        let block = self.take(need, reason)?;
        match request.owner {
            Some(owner) => self.give_to(owner, need),
            None if need.is_block() => {}
            None => self.reserved.add(need.bytes()),
        }
        Ok(block)
    }

    fn next_fault(&self) -> Option<Status> {
        let mut state = self.has_flag(FAULTS).then(|| self.state.lock())?;
        let fault = state.faults.strike();
        self.set_flag(FAULTS, state.faults.remain());
        fault
    }

    /// The limit is charged first, so that the backend never holds more than it allows.
    #[inline(always)]
    pub fn take(&self, need: Need, reason: &mut Reason) -> Result<Block, Miss> {
        let charge = self.ledger.charge(need.bytes()).ok_or(Miss::Limit)?;
        let given =
            if need.is_block() { self.backend.allocate(need, reason) } else { Ok(Block::NONE) };
        match given {
            Ok(block) => {
                self.ledger.confirm(charge);
                Ok(block)
            }
            Err(refusal) => Err(self.refund(charge, refusal)),
        }
    }

    #[cold]
    fn refund(&self, charge: Charge, refusal: Refusal) -> Miss {
        let stamp = charge.stamp;
        self.ledger.refund(charge);
        self.wake_waiters();
        match refusal {
            Refusal::OutOfMemory => Miss::Backend { stamp },
            Refusal::Broken => Miss::Fatal(Status::HostError),
        }
    }

    fn give_to(&self, owner: &Account, need: Need) {
        owner.add(need);
        if owner.is_retired() {
            self.update(None, |_| owner.reserved.move_to(&self.reserved));
        }
        self.recount(owner);
    }

    fn recount(&self, owner: &Account) {
        if owner.is_stuck() {
            self.update(None, |state| state.line.recount(owner));
        }
    }

    #[inline(always)]
    pub fn release(&self, block: Block, need: Need, owner: Option<&Account>) -> Result<()> {
        let size = need.bytes();
        if need.is_block() && (block == Block::NONE || size == 0) {
            return check_empty(block);
        }
        match owner {
            Some(owner) => owner.subtract(need).map(|()| self.recount(owner))?,
            None if !need.is_block() => {
                self.reserved.subtract(size, "reserved without an owner")?
            }
            None if !self.ledger.may_hold(size) => return self.refuse_free(size),
            None => {}
        }
        if need.is_block() {
            self.backend.free(block, need);
        }
        self.ledger.credit(size);
        self.wake_waiters();
        Ok(())
    }

    #[cold]
    fn refuse_free(&self, size: u64) -> Result<()> {
        bail!(InvalidArgument, "size is {size}, but only {} bytes are in use", self.ledger.in_use())
    }

    #[inline(always)]
    fn wake_waiters(&self) {
        if self.has_waiters.load(Relaxed) {
            self.changed();
        }
    }

    #[inline(never)]
    pub fn changed(&self) {
        self.update(None, |_| ());
    }

    pub fn join(&self, request: Request, miss: Option<Miss>, waker: Waker) -> Result<Ticket> {
        self.ledger.share();
        let mut state = self.state.lock();
        let ticket = state.line.join(request, miss, waker, &self.facts())?;
        state.stats.waits += 1;
        if state.line.waiters().len() == 1 {
            self.has_waiters.store(true, Relaxed);
            self.ledger.watch();
        }
        Ok(ticket)
    }

    /// Makes a change under the lock, moves the line on, and wakes whoever is next after unlocking.
    /// Returns the cue of `caller`. From the unlock on, it does not touch the allocator.
    pub fn update(&self, caller: Option<Ticket>, change: impl FnOnce(&mut State)) -> Option<Cue> {
        let mut state = self.state.lock();
        change(&mut state);
        let line = &mut state.line;
        if line.waiters().is_empty() && !self.has_waiters.load(Relaxed) {
            return None;
        }
        let mut facts = self.facts();
        if line.take_poll(facts.now) {
            self.ledger.signal();
            facts.stamp = self.ledger.stamp();
        }
        let waker = line.advance(&facts, caller).cloned();
        self.set_flag(GATE_SHUT, line.is_shut());
        if line.waiters().is_empty() {
            self.has_waiters.store(false, Relaxed);
        }
        let cue = caller.map(|ticket| line.cue(ticket));
        drop(state);
        waker.inspect(Waker::wake);
        cue
    }

    /// The stamp is read last. So if a free has lowered `in_use`, the line sees a new stamp too,
    /// and cannot take stale refusals for a deadlock.
    fn facts(&self) -> Facts {
        let (now, limit, in_use) = (wait::now(), self.ledger.limit(), self.ledger.in_use());
        Facts { now, limit, in_use, stamp: self.ledger.stamp() }
    }

    pub fn limit(&self) -> Option<u64> {
        Some(self.ledger.limit()).filter(|&limit| limit != NO_LIMIT)
    }

    fn has_flag(&self, flag: u8) -> bool {
        self.flags.load(Relaxed) & flag != 0
    }

    fn set_flag(&self, flag: u8, on: bool) {
        match (self.has_flag(flag), on) {
            (false, true) => _ = self.flags.fetch_or(flag, Relaxed),
            (true, false) => _ = self.flags.fetch_and(!flag, Relaxed),
            _ => {}
        }
    }
}

/// As with `free`, a null block is no error.
#[cold]
fn check_empty(block: Block) -> Result<()> {
    if block != Block::NONE {
        bail!(InvalidArgument, "size is 0, but block is not NULL");
    }
    Ok(())
}

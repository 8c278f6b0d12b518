//! The shell around the line: attempts and frees without a lock, and the lock for everything else.

use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::HashMap;

use super::account::{Account, Balance};
use super::failure::Miss;
use super::faults::Faults;
use super::ledger::{Ledger, NO_LIMIT};
use super::line::{Cue, Facts, Line, Rules};
use super::owners::Owners;
use super::pending::Pending;
use super::stats::Totals;
use super::timeline::Tracks;
use super::wait::{self, Waker};
use super::waiters::Ticket;
use super::{Backend, Block, Failure, Need, Options, Reason, Refusal, Request};
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::observe::log::{self, Level};
use crate::observe::{Listing, trace};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use crate::sync::{Arc, ArrayQueue, Bell, Instant, Mutex, Timeout, fail_point, tsan};

/// So many threads can wait at once without a call to the heap, which may be what has run out.
const PREPARED_WAITERS: usize = if cfg!(loom) { 1 } else { 128 };

// Reasons to look closer before an attempt.
const CLOSED: u8 = 1;
const GATE_SHUT: u8 = 2;
const FAULTS: u8 = 4;
/// A panic has left the line in an unknown state.
const BROKEN: u8 = 8;

/// Failures come in bursts, and the log is for rare events.
const BETWEEN_LOGGED_FAILURES: Timeout = Timeout(1_000_000_000);

pub(super) struct Shared<B: Backend> {
    /// Relaxed: whoever sets one takes the lock, after which every waiter reads them again.
    flags: AtomicU8,
    /// Written under the lock. Relaxed: `Ledger::watch` orders it with frees.
    has_waiters: AtomicBool,
    pub listing: Listing,
    pub backend: B,
    pub ledger: Ledger,
    /// Reservations that have no owner.
    pub reserved: Balance,
    pub timeout: Timeout,
    pub max_hold: Timeout,
    pub spare_bells: ArrayQueue<Arc<Bell>>,
    pub last_id: AtomicU64,
    pub retries: AtomicU64,
    pub state: Mutex<State>,
    /// Requests in the callback form. Each refers to the allocator, until `close` at the latest.
    pub pending: Mutex<HashMap<u64, Arc<Pending<B>>>>,
}

pub(super) struct State {
    pub line: Line<Waker>,
    pub owners: Owners,
    pub totals: Totals,
    pub tracks: Tracks,
    logs_again_at: Instant,
    faults: Faults,
}

impl<B: Backend> Shared<B> {
    pub fn new(backend: B, options: &Options) -> Result<Self> {
        let Options { name, limit, timeout, max_hold, poll_interval } = *options;
        let rules = Rules { max_hold, poll_interval, can_reclaim: backend.can_reclaim() };
        let spare_bells = ArrayQueue::new(PREPARED_WAITERS);
        while spare_bells.push(Arc::default()).is_ok() {}
        let ledger = Ledger::new(limit.map_or(NO_LIMIT, |limit| limit.min(NO_LIMIT)));
        if limit.is_some() {
            ledger.share();
        }
        Ok(Self {
            flags: AtomicU8::new(0),
            has_waiters: AtomicBool::new(false),
            listing: Listing::new("allocator", name),
            backend,
            ledger,
            reserved: Balance::default(),
            timeout,
            max_hold,
            spare_bells,
            last_id: AtomicU64::new(0),
            retries: AtomicU64::new(0),
            state: Mutex::new(State {
                line: Line::new(rules, PREPARED_WAITERS)?,
                owners: Owners::default(),
                totals: Totals::default(),
                tracks: Tracks::default(),
                logs_again_at: Instant::ZERO,
                faults: Faults::NONE,
            }),
            pending: Mutex::default(),
        })
    }

    pub fn close(&self) {
        self.set_flag(CLOSED, true);
    }

    pub fn is_closed(&self) -> bool {
        self.has_flag(CLOSED)
    }

    pub fn is_broken(&self) -> bool {
        self.has_flag(BROKEN)
    }

    pub fn set_faults(&self, faults: Faults) {
        let mut state = self.state.lock();
        self.set_flag(FAULTS, faults.remain());
        state.faults = faults;
    }

    /// False if a plain request can go straight to the ledger.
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
        if self.is_broken() {
            return Err(broken());
        }
        if self.is_closed() {
            return Err(Status::Closed.because(c"the allocator is closed"));
        }
        if request.owner.is_some_and(|owner| owner.is_cancelled()) {
            return Err(Status::Cancelled.because(c"the owner is closed"));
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
        let row = self.ledger.row();
        let charge = self.ledger.charge(row, need.bytes()).ok_or(Miss::Limit)?;
        if self.ledger.is_shared() {
            // Bytes of the limit may stand for the host's own memory, handed from thread to thread.
            tsan::acquire(&self.ledger);
        }
        let given =
            if need.is_block() { self.backend.allocate(need, reason) } else { Ok(Block::NONE) };
        let block = given.map_err(|refusal| self.refund(need, charge.stamp, refusal))?;
        self.ledger.confirm(row, charge);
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

    /// The limit was charged first, so that the backend never holds more than it allows.
    #[cold]
    pub fn refund(&self, need: Need, stamp: u64, refusal: Refusal) -> Miss {
        self.ledger.refund(need.bytes());
        self.wake_waiters();
        match refusal {
            Refusal::OutOfMemory => Miss::Backend { stamp },
            Refusal::Broken => Miss::Fatal(Status::HostError),
        }
    }

    fn give_to(&self, owner: &Account, need: Need) {
        owner.add(need);
        if owner.is_retired() {
            self.update(|_| owner.reserved.move_to(&self.reserved));
        }
        self.recount(owner);
    }

    fn recount(&self, owner: &Account) {
        if owner.is_stuck() {
            self.update(|state| state.line.recount(owner));
        }
    }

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
            None if !self.ledger.may_hold(size) => {
                let in_use = self.ledger.in_use();
                bail!(InvalidArgument, "size is {size}, but only {in_use} bytes are in use")
            }
            None => {}
        }
        if need.is_block() {
            self.backend.free(block, need);
        }
        tsan::release(&self.ledger);
        self.ledger.credit(self.ledger.row(), size);
        self.wake_waiters();
        Ok(())
    }

    /// Call after a credit or a refund.
    pub fn wake_waiters(&self) {
        if self.has_waiters.load(Relaxed) {
            self.changed();
        }
    }

    #[cold]
    pub fn changed(&self) {
        self.update(|_| ());
    }

    pub fn join(&self, request: Request, miss: Option<Miss>, waker: &Waker) -> Result<Ticket> {
        self.ledger.share();
        let mut joined = Err(broken());
        self.contain_panics(&mut self.state.lock(), &mut |state| {
            joined = state.line.join(request, miss, waker.clone(), &self.facts());
            let Ok(ticket) = joined else { return };
            state.totals.waits += 1;
            if state.line.waiters().count() == 1 {
                self.has_waiters.store(true, Relaxed);
                self.ledger.watch();
            }
            if trace::is_on() {
                self.trace_wait(state, ticket, Some(request.need.bytes()));
            }
        });
        joined
    }

    pub fn leave(&self, ticket: Ticket, waited_ns: u64) {
        self.update(|state| {
            state.line.leave(ticket);
            state.totals.wait_times.record(waited_ns);
            if trace::is_on() {
                self.trace_wait(state, ticket, None);
            }
        });
    }

    /// Call once for each request that fails.
    pub fn count_failure(&self, failure: &Failure, has_waited: bool) {
        let mut state = self.state.lock();
        state.totals.count_failure(failure.status());
        let is_notable = match failure.status() {
            Status::OutOfMemory => has_waited,
            status => matches!(status, Status::HostError | Status::RollBack | Status::Split),
        };
        if is_notable && wait::now() >= state.logs_again_at {
            state.logs_again_at = wait::now().after(BETWEEN_LOGGED_FAILURES);
            log::write(Level::Warning, &self.listing, format_args!("{}", failure.text()));
        }
    }

    /// Makes a change under the lock, moves the line on, and wakes whoever is next after unlocking.
    /// From the unlock on, it does not touch the allocator.
    pub fn update(&self, mut change: impl FnMut(&mut State)) {
        self.update_as(None, &mut change);
    }

    /// The same for a `caller` that may be a waiter, whose cue it returns.
    pub fn update_as(&self, caller: Option<Ticket>, change: &mut dyn FnMut(&mut State)) -> Cue {
        // If the allocator is broken, a caller finds that out at its next step.
        let (mut cue, mut waker) = (Cue::SleepUntil(Instant::ZERO), None);
        self.contain_panics(&mut self.state.lock(), &mut |state| {
            change(state);
            if self.has_waiters.load(Relaxed) && !self.is_broken() {
                waker = self.advance(&mut state.line, caller);
                cue = caller.map_or(cue, |ticket| state.line.cue(ticket));
            }
        });
        waker.inspect(Waker::wake);
        cue
    }

    fn advance(&self, line: &mut Line<Waker>, caller: Option<Ticket>) -> Option<Waker> {
        let mut facts = self.facts();
        if line.take_poll(facts.now) {
            self.ledger.signal();
            facts.stamp = self.ledger.stamp();
        }
        let waker = line.advance(&facts, caller).cloned();
        fail_point("allocator advances");
        self.set_flag(GATE_SHUT, line.is_shut());
        if line.waiters().is_empty() {
            self.has_waiters.store(false, Relaxed);
        }
        waker
    }

    /// After a panic nobody can tell whom the line owes a turn. So every request ends with an error,
    /// as after a close, and frees still work.
    fn contain_panics(&self, state: &mut State, action: &mut dyn FnMut(&mut State)) {
        if catch_unwind(AssertUnwindSafe(|| action(state))).is_err() && !self.is_broken() {
            self.set_flag(BROKEN, true);
            state.line.waiters().iter_unordered().for_each(|waiter| waiter.waker.wake());
            log::write(Level::Error, &self.listing, format_args!("{}", broken().text()));
        }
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

fn broken() -> Error {
    Status::InternalError.because(c"a bug in Weir stopped the allocator")
}

/// As with `free`, a null block is no error.
#[cold]
fn check_empty(block: Block) -> Result<()> {
    if block != Block::NONE {
        bail!(InvalidArgument, "size is 0, but block is not NULL");
    }
    Ok(())
}

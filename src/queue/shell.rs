//! The queue's handle, and the lock under which its waiters are served.
//!
//! No wake-up is lost, although a push or a pop looks for waiters without a lock or a fence. A new
//! waiter raises its side's flag, and then *meets* the other side on the word that each of their
//! operations exchanges. So an operation either comes later and sees the flag, or came earlier, and
//! then the waiter sees what it did.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::policy::{Operation, Outcome, POPPERS, PUSHERS, TOO_LATE, Ticket, Waiters};
use super::report::{Stats, Tracks};
use super::ring::{Miss, Ring};
use crate::bail;
use crate::common::callbacks::Callback;
use crate::common::waits::{Ended, Waiter, sleep};
use crate::error::{Result, Status, check_limit};
use crate::observe::{Listing, Metrics, Source, State};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{
    Alarm, Arc, Bell, Family, Instant, Mutex, OwnLine, Pace, Spinner, Timeout, Weak, back_off,
    fail_point, timer,
};

const MAX_CAPACITY: usize = 1 << 24;

/// It gets each item that is cleared, or still queued at the end, and the reason.
pub type OnDrop = Box<dyn Fn(usize, Status) + Send + Sync>;

/// Whatever takes the lock may let the host destroy this handle, so it first takes a reference.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    ring: Ring,
    /// These are written under the lock. Relaxed: the meeting in the ring orders them.
    has_waiters: [AtomicBool; 2],
    /// Relaxed: this only spares a consumer its spinning, and the ring knows for sure.
    is_closed: AtomicBool,
    spinners: [OwnLine<Spinner>; 2],
    locked: OwnLine<Mutex<Locked>>,
    /// The pushes that found no room without joining the waiters. Relaxed: it is a statistic.
    refused: OwnLine<AtomicU64>,
    alarm: Alarm,
    on_drop: Option<OnDrop>,
    listing: Listing,
}

#[derive(Default)]
struct Locked {
    waiters: Waiters,
    /// An item that is to be dropped is taken under the lock, so that it never counts as popped.
    dropped: u64,
    tracks: Tracks,
}

impl Queue {
    pub fn new(name: Option<&str>, capacity: usize, on_drop: Option<OnDrop>) -> Result<Self> {
        if capacity == 0 {
            bail!(InvalidArgument, "capacity is 0, but must be at least 1");
        }
        check_limit("capacity", capacity, MAX_CAPACITY)?;
        let ring = Ring::new(capacity)?;
        let (has_waiters, is_closed, spinners, locked, refused) = Default::default();
        let shared = Arc::new_cyclic(|weak: Weak<Shared>| {
            let listing = Listing::new("queue", name);
            let action = move || weak.upgrade().map_or((), |it| it.on_alarm());
            let alarm = Alarm::new(listing.family(), action);
            Shared {
                ring,
                has_waiters,
                is_closed,
                spinners,
                locked,
                refused,
                alarm,
                on_drop,
                listing,
            }
        });
        shared.listing.publish(&shared);
        Ok(Self(shared))
    }

    pub fn family(&self) -> Family {
        self.0.listing.family()
    }

    pub fn push(&self, item: usize, timeout: Timeout) -> Result<()> {
        self.try_push(item, timeout)
            .or_else(|miss| self.wait(Operation::Push(item), miss, timeout))?;
        Ok(())
    }

    pub fn pop(&self, timeout: Timeout) -> Result<usize> {
        self.try_pop(timeout).or_else(|miss| self.wait(Operation::Pop, miss, timeout))
    }

    /// Begins a push or a pop that ends in `done`. That runs exactly once, unless this fails.
    /// `issued` learns the ticket under the lock, and so before `done` can run on any thread.
    pub fn begin(
        &self,
        operation: Operation,
        timeout: Timeout,
        issued: impl FnOnce(Ticket),
        done: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<()> {
        if self.0.ring.is_closed() && (operation.side() == PUSHERS || self.size() == 0) {
            return Err(Status::Closed.into());
        }
        if timeout.waits() && timeout != Timeout::FOREVER {
            timer::start()?;
        }
        // A refused callback stays out here, so that it is not dropped under the lock.
        let (mut callback, deadline) = (Some(Callback::new(done)?), timeout.deadline());
        self.0.clone().update(timeout, |Locked { waiters, .. }, now| {
            waiters.make_room(operation)?;
            let callback = callback.take().expect("it is there");
            issued(waiters.add(operation, Waiter::Callback { callback, deadline }, now));
            Ok(())
        })
    }

    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        self.0.clone().update(Timeout::FOREVER, |locked, now| locked.waiters.cancel(ticket, now))
    }

    /// Drops what is queued now, and returns how many items that was.
    pub fn clear(&self) -> usize {
        self.0.clone().clear(Status::Cancelled)
    }

    pub fn close(&self) {
        self.0.clone().close();
    }

    /// Call this when the host destroys its handle.
    pub fn retire(&self) {
        self.0.listing.withdraw();
        self.close();
    }

    pub fn size(&self) -> usize {
        self.0.ring.size() as usize
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    fn try_push(&self, item: usize, timeout: Timeout) -> Result<usize, Miss> {
        let claim = self.0.ring.claim()?;
        // Once the slot is filled the queue may be gone, so look for waiters before that.
        let to_serve = self.0.has_waiters[POPPERS].load(Relaxed).then(|| self.0.clone());
        self.0.ring.fill(claim, item);
        to_serve.inspect(|shared| shared.serve(timeout));
        Ok(item)
    }

    fn try_pop(&self, timeout: Timeout) -> Result<usize, Miss> {
        let item = self.0.ring.take()?;
        if self.0.has_waiters[PUSHERS].load(Relaxed) {
            self.0.clone().serve(timeout);
        }
        Ok(item)
    }

    /// Goes on with an operation whose first attempt has met `miss`.
    #[cold]
    fn wait(&self, operation: Operation, miss: Miss, timeout: Timeout) -> Outcome {
        let (this, side) = (self.clone(), operation.side());
        let attempt = || match operation {
            Operation::Push(item) => this.try_push(item, timeout),
            Operation::Pop => this.try_pop(timeout),
        };
        let shared = &*this.0;
        if !timeout.waits() || shared.is_closed.load(Relaxed) {
            if let Some(outcome) = shared.insist(operation, attempt) {
                return outcome;
            }
        }
        if !timeout.waits() {
            shared.refused.0.fetch_add(u64::from(side == PUSHERS), Relaxed);
            return Err(TOO_LATE[side].into());
        }
        // A rival on another core does this thread's work as well, so the core is better given
        // away.
        let pace = if miss == Miss::Contended { Pace::Yield } else { Pace::Stream };
        let (deadline, mut item) = (timeout.deadline(), None);
        shared.spinners[side].0.wait(pace, deadline, &mut || {
            item = attempt().ok();
            item.is_some() || shared.is_closed.load(Relaxed)
        });
        item.map_or_else(
            || shared.closing_on_panic(|| shared.sleep(operation, timeout, deadline)),
            Ok,
        )
    }
}

impl Shared {
    fn sleep(&self, operation: Operation, timeout: Timeout, deadline: Instant) -> Outcome {
        let bell = Bell::of_this_thread();
        let ticket = self.update(timeout, |Locked { waiters, .. }, now| {
            waiters.make_room(operation)?;
            Result::<_>::Ok(waiters.add(operation, Waiter::Thread(bell.clone()), now))
        })?;
        sleep(&bell, deadline, |is_overdue| {
            if is_overdue {
                self.update(timeout, |locked, now| locked.waiters.time_out(ticket, now));
            }
            self.locked.0.lock().waiters.collect(ticket)
        })
    }

    fn on_alarm(&self) {
        self.update(Timeout::NO_WAIT, |locked, now| locked.waiters.expire(now, now));
    }

    fn serve(&self, timeout: Timeout) {
        self.update(timeout, |_, _| ());
    }

    /// Locks, makes a change and serves the waiters. Then it unlocks, and tells those it has
    /// served.
    fn update<T>(&self, timeout: Timeout, change: impl FnOnce(&mut Locked, Instant) -> T) -> T {
        let (result, now, next_deadline, mut ended) = self.closing_on_panic(|| {
            let (locked, now) = (&mut *self.locked.0.lock(), Instant::now());
            let before = locked.waiters.sides.each_ref().map(|side| side.waits.len());
            let result = change(locked, now);
            self.publish_flags(&locked.waiters);
            fail_point("queue change");
            locked.waiters.serve(now, |operation| self.insist(operation, || self.apply(operation)));
            self.publish_flags(&locked.waiters);
            for (index, side) in locked.waiters.sides.iter().enumerate() {
                if side.waits.len() != before[index] {
                    locked.tracks.write(&self.listing, index, side.waits.len(), now);
                }
            }
            (result, now, locked.waiters.next_deadline(), locked.waiters.take_ended())
        });
        self.alarm.set(next_deadline);
        ended.iter_mut().flatten().for_each(Ended::wake);
        ended.into_iter().flatten().for_each(|ended| ended.notify_by(now.after(timeout)));
        result
    }

    fn publish_flags(&self, waiters: &Waiters) {
        for (side, flag) in self.has_waiters.iter().enumerate() {
            let has_waiters = !waiters.sides[side].waits.is_empty();
            if flag.load(Relaxed) != has_waiters {
                flag.store(has_waiters, Relaxed);
                match side {
                    _ if !has_waiters => {}
                    PUSHERS => self.ring.meet_consumers(),
                    _ => self.ring.meet_producers(),
                }
            }
        }
    }

    /// Makes one attempt, and leaves it to the caller to serve the waiters.
    fn apply(&self, operation: Operation) -> Result<usize, Miss> {
        let Operation::Push(item) = operation else { return self.ring.take() };
        self.ring.fill(self.ring.claim()?, item);
        Ok(item)
    }

    /// Repeats `attempt` until no other thread is in its way. Returns `None` if it has to wait.
    fn insist(
        &self,
        operation: Operation,
        attempt: impl Fn() -> Result<usize, Miss>,
    ) -> Option<Outcome> {
        let mut tries = 0;
        loop {
            let miss = match (attempt(), operation) {
                (Ok(item), _) => return Some(Ok(item)),
                (Err(Miss::Blocked), Operation::Pop) => self.ring.confirm_empty(),
                (Err(miss), _) => miss,
            };
            match miss {
                Miss::Blocked => return None,
                Miss::Closed => return Some(Err(Status::Closed.into())),
                Miss::Contended => back_off(&mut tries),
            }
        }
    }

    fn clear(&self, reason: Status) -> usize {
        let (end, mut count) = (self.ring.end(), 0);
        while self.ring.head() < end {
            let taken = self.update(Timeout::FOREVER, |locked, _| {
                let item = self.insist(Operation::Pop, || self.ring.take())?.ok()?;
                locked.dropped += 1;
                Some(item)
            });
            let Some(item) = taken else { break };
            count += 1;
            if let Some(on_drop) = &self.on_drop {
                on_drop(item, reason);
            }
        }
        count
    }

    fn close(&self) {
        self.ring.close();
        self.is_closed.store(true, Relaxed);
        self.serve(Timeout::FOREVER);
    }

    /// After a bug in Weir the waiters might never be served, so the queue closes.
    fn closing_on_panic<T>(&self, work: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            if !self.ring.is_closed() {
                self.close();
            }
            resume_unwind(panic)
        })
    }

    fn stats(&self) -> Stats {
        let Locked { waiters, dropped, .. } = &*self.locked.0.lock();
        // Each end of the ring is read once, so that the figures add up while items move.
        let pushed = self.ring.end();
        let taken = self.ring.head().min(pushed);
        Stats {
            items: pushed - taken,
            capacity: self.ring.capacity(),
            pushed,
            popped: taken - dropped,
            dropped: *dropped,
            refused: self.refused.0.load(Relaxed) + waiters.refused,
            sides: waiters.sides.each_ref().map(Into::into),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.clear(Status::Closed);
    }
}

impl Source for Shared {
    fn metrics(&self, metrics: &mut Metrics) {
        self.stats().write(metrics);
    }

    fn state(&self, out: &mut State) {
        self.stats().describe(self.ring.is_closed(), out);
    }
}

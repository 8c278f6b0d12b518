//! Every interleaving of a waiter with what should wake it. No wait here has a timeout,
//! so loom reports a lost wake-up as a deadlock.

use std::cell::Cell;

use loom::thread::{self, JoinHandle};

use crate::allocator::{Allocator, Backend, Block, Need, Options, Owner, Reason, Refusal, Request};
use crate::error::Status;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Arc, Timeout};

/// The bytes that are left. All Relaxed: the allocator must supply the ordering.
struct Pool(Arc<AtomicUsize>);

impl Backend for Pool {
    fn allocate(&self, need: Need, _: &mut Reason) -> Result<Block, Refusal> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(need.size));
        taken.map(|_| BLOCK).map_err(|_| Refusal::OutOfMemory)
    }

    fn free(&self, _: Block, need: Need) {
        self.0.fetch_add(need.size, Relaxed);
    }
}

const BLOCK: Block = Block(16);

fn need(size: usize) -> Need {
    Need::block(size, 0).unwrap()
}

fn allocator(capacity: usize, limit: Option<u64>) -> Allocator<Pool> {
    let options = Options { limit, timeout: Timeout::FOREVER, ..Options::default() };
    Allocator::new(Pool(Arc::new(AtomicUsize::new(capacity))), &options).unwrap()
}

fn spawn<R: Send + 'static>(body: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
}

/// A thread that allocates and frees.
fn user(allocator: &Allocator<Pool>, size: usize) -> JoinHandle<Result<(), Status>> {
    let allocator = allocator.clone();
    spawn(move || {
        let block = allocator
            .acquire(Request::new(need(size)), None)
            .map_err(|failure| failure.status())?;
        allocator.free(block, need(size)).map_err(|error| error.status)
    })
}

fn model(preemptions: usize, test: impl Fn() + Send + Sync + Copy + 'static) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(preemptions), 10_000);
    // The model's first thread has a small stack.
    model.check(move || spawn(test).join().unwrap());
}

#[test]
fn free_reaches_a_waiter_that_is_going_to_sleep() {
    // First the backend runs out, and then the limit.
    for (capacity, limit) in [(10, None), (100, Some(10))] {
        model(3, move || {
            let allocator = allocator(capacity, limit);
            allocator.acquire(Request::new(need(10)), None).unwrap();
            let waiter = user(&allocator, 10);
            allocator.free(BLOCK, need(10)).unwrap();
            assert_eq!(waiter.join().unwrap(), Ok(()));
            assert_eq!(allocator.stats().in_use, 0);
        });
    }
}

#[test]
fn turn_passes_from_waiter_to_waiter() {
    model(1, || {
        let allocator = allocator(10, Some(100));
        allocator.acquire(Request::new(need(10)), None).unwrap();
        let waiters = [user(&allocator, 10), user(&allocator, 10)];
        allocator.free(BLOCK, need(10)).unwrap();
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(()), Ok(())]);
    });
}

#[test]
fn doomed_attempt_wakes_the_waiter_that_it_blocked() {
    model(3, || {
        let allocator = allocator(5, Some(10));
        let waiter = user(&allocator, 5);
        // This is the attempt alone, because what follows it may be a long reclaim.
        assert!(allocator.0.attempt(Request::new(need(10)), &mut Reason::new()).is_err());
        assert_eq!(waiter.join().unwrap(), Ok(()));
    });
}

#[test]
fn notify_close_and_a_new_limit_reach_a_waiter() {
    model(3, || {
        let allocator = allocator(0, None);
        let waiter = user(&allocator, 10);
        allocator.0.backend.free(BLOCK, need(10));
        allocator.notify();
        assert_eq!(waiter.join().unwrap(), Ok(()));
    });
    model(3, || {
        let allocator = allocator(0, None);
        let waiter = user(&allocator, 10);
        allocator.close();
        assert_eq!(waiter.join().unwrap(), Err(Status::Closed));
    });
    model(3, || {
        let allocator = allocator(0, None);
        let waiter = user(&allocator, 10);
        allocator.set_limit(Some(5));
        assert_eq!(waiter.join().unwrap(), Err(Status::TooLarge));
    });
}

#[test]
fn close_reaches_a_waiting_owner() {
    model(3, || {
        let allocator = allocator(10, Some(10));
        allocator.acquire(Request::new(need(10)), None).unwrap();
        let owner = Owner::new(&allocator, "", 0).unwrap();
        let waiting = owner.clone();
        let waiter = spawn(move || waiting.acquire(need(1), None).unwrap_err().status());
        owner.close();
        assert_eq!(waiter.join().unwrap(), Status::Cancelled);
    });
}

#[test]
fn deadlock_has_one_victim() {
    for (capacity, limit) in [(10, None), (100, Some(10))] {
        model(2, move || {
            let allocator = allocator(capacity, limit);
            let [older, younger] = [(); 2].map(|()| Owner::new(&allocator, "", 0).unwrap());
            older.acquire(need(5), None).unwrap();
            younger.acquire(need(5), None).unwrap();
            let victim = spawn(move || {
                let status = younger.acquire(need(1), None).unwrap_err().status();
                younger.free(BLOCK, need(5)).unwrap();
                status
            });
            older.acquire(need(1), None).unwrap();
            assert_eq!(victim.join().unwrap(), Status::RollBack);
        });
    }
}

#[test]
fn cancelled_reservation_goes_back_while_its_owner_is_destroyed() {
    model(2, || {
        let allocator = allocator(0, Some(10));
        let owner = Owner::new(&allocator, "", 0).unwrap();
        let (id, all) = (Cell::new(0), Need::reservation(10));
        allocator.acquire(Request::new(all), None).unwrap();
        let request = owner.request(&allocator, all).unwrap();
        allocator.acquire_later(request, None, |given| id.set(given), drop).unwrap();
        allocator.free(Block::NONE, all).unwrap();
        let (same, id) = (allocator.clone(), id.get());
        let canceller = spawn(move || {
            let is_cancelled = same.cancel(id).is_ok();
            owner.destroy();
            is_cancelled
        });
        allocator.0.take_due_step(0);
        let is_cancelled = canceller.join().unwrap();
        assert_eq!(allocator.stats().in_use, if is_cancelled { 0 } else { 10 });
    });
}

#[test]
fn free_during_the_timers_step_is_not_missed() {
    model(3, || {
        let allocator = allocator(10, None);
        allocator.acquire(Request::new(need(10)), None).unwrap();
        allocator.acquire_later(Request::new(need(10)), None, drop, drop).unwrap();
        allocator.notify();
        let same = allocator.clone();
        let timer = spawn(move || same.0.take_due_step(0));
        allocator.free(BLOCK, need(10)).unwrap();
        timer.join().unwrap();
        // No alarm rings under loom, but this takes a step only if one would.
        allocator.0.take_due_step(0);
        assert_eq!((allocator.stats().waiters, allocator.stats().in_use), (0, 10));
    });
}

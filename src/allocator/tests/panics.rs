//! A panic inside the allocator reaches every request that it touches as a status.

use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};

use crate::allocator::{
    Allocator, Backend, Block, Need, Options, Outcome, Reason, Refusal, Request,
};
use crate::error::Status;
use crate::sync::{Instant, Timeout, arm_fail_point};

struct Unused;

impl Backend for Unused {
    fn allocate(&self, _: Need, _: &mut Reason) -> Result<Block, Refusal> {
        Err(Refusal::Broken)
    }

    fn free(&self, _: Block, _: Need) {}
}

const ALL: Need = Need { size: 10, alignment: 0 };

fn full_allocator() -> Allocator<Unused> {
    let options = Options { limit: Some(10), timeout: Timeout::FOREVER, ..Options::default() };
    let allocator = Allocator::new(Unused, &options).unwrap();
    allocator.acquire(Request::new(ALL), None).unwrap();
    allocator
}

fn blocked_thread(allocator: &Allocator<Unused>) -> JoinHandle<Result<Block, Status>> {
    let (same, waits) = (allocator.clone(), allocator.stats().totals.waits);
    let thread =
        thread::spawn(move || same.acquire(Request::new(ALL), None).map_err(|it| it.status()));
    while allocator.stats().totals.waits == waits {
        thread::yield_now();
    }
    thread
}

fn callback(allocator: &Allocator<Unused>) -> Receiver<Result<Block, Status>> {
    let (sender, ending) = channel();
    let done = move |outcome: Outcome| sender.send(outcome.map_err(|it| it.status())).unwrap();
    allocator.acquire_later(Request::new(ALL), None, drop, done).unwrap();
    ending
}

#[test]
fn panic_in_the_queue_ends_every_request_and_frees_still_work() {
    let allocator = full_allocator();
    let (thread, ending) = (blocked_thread(&allocator), callback(&allocator));
    arm_fail_point("allocator advances");
    allocator.notify();
    assert_eq!(thread.join().unwrap(), Err(Status::InternalError));
    assert_eq!(ending.recv().unwrap(), Err(Status::InternalError));
    allocator.free(Block::NONE, ALL).unwrap();
    let refusal = allocator.acquire(Request::new(ALL), None).unwrap_err();
    assert_eq!(refusal.status(), Status::InternalError);
    assert_eq!((allocator.stats().in_use, allocator.stats().waiters), (0, 0));
}

#[test]
fn panic_in_one_waiter_leaves_the_others_their_turn() {
    let allocator = full_allocator();
    arm_fail_point("allocator steps");
    let failure = allocator.acquire(Request::new(ALL), None).unwrap_err();
    assert_eq!(failure.status(), Status::InternalError);
    assert!(failure.to_string().contains("injected at allocator steps (at src/"), "{failure}");

    let ending = callback(&allocator);
    // This thread stands in for the timer. No alarm is set, so the timer leaves the step to it.
    let id = allocator.0.state.lock().callbacks.first().unwrap();
    allocator.0.state.lock().callbacks.set_deadline(id, Instant::ZERO);
    arm_fail_point("allocator steps");
    allocator.0.take_due_step(0);
    assert_eq!(ending.recv().unwrap(), Err(Status::InternalError));

    let thread = blocked_thread(&allocator);
    allocator.free(Block::NONE, ALL).unwrap();
    assert_eq!(thread.join().unwrap(), Ok(Block::NONE));
    assert_eq!(allocator.stats().waiters, 0);
}

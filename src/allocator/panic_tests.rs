//! A panic inside the allocator reaches every request that it touches as a status.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};

use super::{Allocator, Backend, Block, Need, Options, Reason, Refusal, Request};
use crate::error::Status;
use crate::sync::{Timeout, arm_fail_point};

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
    let done =
        move |outcome: super::Outcome| sender.send(outcome.map_err(|it| it.status())).unwrap();
    allocator.acquire_later(allocator.new_id(), Request::new(ALL), None, done).unwrap();
    ending
}

#[test]
fn panic_in_the_line_ends_every_request_and_frees_still_work() {
    let allocator = full_allocator();
    let (thread, ending) = (blocked_thread(&allocator), callback(&allocator));
    arm_fail_point("allocator advances");
    allocator.notify();
    assert_eq!(thread.join().unwrap(), Err(Status::InternalError));
    assert_eq!(ending.recv().unwrap(), Err(Status::InternalError));
    allocator.release(Block::NONE, ALL).unwrap();
    let refusal = allocator.acquire(Request::new(ALL), None).unwrap_err();
    assert_eq!(refusal.status(), Status::InternalError);
    assert_eq!((allocator.stats().in_use, allocator.stats().waiters), (0, 0));
}

#[test]
fn panic_in_one_waiter_leaves_the_others_their_turn() {
    let allocator = full_allocator();
    arm_fail_point("allocator steps");
    assert!(catch_unwind(AssertUnwindSafe(|| allocator.acquire(Request::new(ALL), None))).is_err());
    arm_fail_point("allocator steps");
    assert_eq!(callback(&allocator).recv().unwrap(), Err(Status::InternalError));
    let thread = blocked_thread(&allocator);
    allocator.release(Block::NONE, ALL).unwrap();
    assert_eq!(thread.join().unwrap(), Ok(Block::NONE));
    assert_eq!(allocator.stats().waiters, 0);
}

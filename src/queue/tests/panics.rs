//! A bug in one call reaches that caller, and strands no other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use crate::error::Status;
use crate::queue::Queue;
use crate::queue::policy::POPPERS;
use crate::sync::{Timeout, arm_fail_point};

/// Returns once the new thread is among the waiters.
fn consumer(
    queue: &Queue,
    fail_point: &'static str,
    timeout: Timeout,
) -> JoinHandle<Result<usize, Status>> {
    let blocked = || queue.stats().sides[POPPERS].blocked;
    let (same, before) = (queue.clone(), blocked());
    let thread = thread::spawn(move || {
        arm_fail_point(fail_point);
        same.pop(timeout).map_err(|error| error.status)
    });
    while blocked() == before && !thread.is_finished() {
        thread::yield_now();
    }
    thread
}

#[test]
fn panic_under_the_lock_closes_the_queue_and_loses_no_item() {
    let queue = Queue::new(None, 1, None).unwrap();
    let consumers = [(); 2].map(|()| consumer(&queue, "", Timeout::FOREVER));
    arm_fail_point("queue change");
    assert!(catch_unwind(AssertUnwindSafe(|| queue.push(7, Timeout::NO_WAIT))).is_err());
    assert_eq!(consumers.map(|thread| thread.join().unwrap()), [Ok(7), Err(Status::Closed)]);
}

#[test]
fn sleeper_that_panics_is_not_left_among_the_waiters() {
    let queue = Queue::new(None, 1, None).unwrap();
    let patient = consumer(&queue, "", Timeout::FOREVER);
    assert!(consumer(&queue, "a sleeper wakes", Timeout(1_000_000)).join().is_err());
    assert_eq!(patient.join().unwrap(), Err(Status::Closed));
    assert_eq!(queue.stats().sides[POPPERS].blocked, 0);
}

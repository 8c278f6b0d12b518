//! A caller that panics in the queue strands no other.

use std::thread;

use super::Queue;
use crate::sync::{Timeout, arm_fail_point};

#[test]
fn sleeper_that_panics_passes_its_wake_up_on() {
    let queue = Queue::new(None, 1, None).unwrap();
    let sleeper = |fail_point| {
        let (same, before) = (queue.clone(), queue.stats().poppers.sleepers);
        let thread = thread::spawn(move || {
            arm_fail_point(fail_point);
            same.pop(Timeout::FOREVER).ok()
        });
        while queue.stats().poppers.sleepers == before {
            thread::yield_now();
        }
        thread
    };
    let (doomed, patient) = (sleeper("a sleeper wakes"), sleeper(""));
    queue.push(7, Timeout::NO_WAIT).unwrap();
    while queue.size() > 0 {
        thread::yield_now();
    }
    queue.close();
    // Nearly always the first is woken and panics, but it may not have fallen asleep yet.
    let popped = [doomed, patient].map(|thread| thread.join().unwrap_or(None));
    assert_eq!(popped.into_iter().flatten().collect::<Vec<_>>(), [7]);
    assert_eq!(queue.stats().poppers.sleepers, 0);
}

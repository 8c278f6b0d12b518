//! Interleavings of a real carrier. Loom reports a lost wake-up as a deadlock.

use loom::thread;

use super::host::{Count, Handler, TestHost, create, data, post, start};
use crate::common::CloseMode;
use crate::interceptor::Carrier;
use crate::sync::{Arc, Timeout};

type Scenario = fn(&Carrier<TestHost>, &Count);

const COUNTS: Handler = |_, _, count| count.add_one();

/// Explores `scenario` on a running carrier.
fn explore(preemptions: usize, (threads, nodes): (u32, i64), handler: Handler, scenario: Scenario) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.max_branches = 10_000;
    model.check(move || {
        let (carrier, count) = create(threads, nodes, handler);
        start(&carrier).unwrap();
        scenario(&carrier, &count);
        carrier.destroy();
    });
}

/// The thread is finishing with *start*, or with the first post, as the next one comes. The second
/// post may also have to wait for room.
#[test]
fn post_against_a_mailbox_going_idle() {
    explore(2, (1, 1), COUNTS, |carrier, count| {
        post(carrier, 0).unwrap();
        post(carrier, 0).unwrap();
        count.await_at_least(2);
    });
}

#[test]
fn post_against_a_polling_host_going_idle() {
    explore(2, (0, 1), COUNTS, |carrier, count| {
        let posting = carrier.clone();
        let poster = thread::spawn(move || post(&posting, 0).unwrap());
        while count.get() == 0 {
            carrier.poll(Timeout::FOREVER).unwrap();
        }
        poster.join().unwrap();
    });
}

#[test]
fn drain_handles_exactly_the_posts_that_it_accepted() {
    explore(2, (0, 1), COUNTS, |carrier, count| {
        let posting = carrier.clone();
        let poster = thread::spawn(move || post(&posting, 0).is_ok());
        carrier.poll(Timeout::NO_WAIT).unwrap();
        carrier.stop(CloseMode::Drain);
        assert_eq!(carrier.wait(Timeout::FOREVER), Ok(Ok(())));
        assert_eq!(count.get(), u32::from(poster.join().unwrap()));
    });
}

/// The third post must wait for room, which a turn may free before or after it begins to.
#[test]
fn post_that_waits_against_a_turn_that_makes_room() {
    explore(2, (1, 1), COUNTS, |carrier, count| {
        let (to, done) = (carrier.destination(0, &data()).unwrap(), Arc::<Count>::default());
        for _ in 0..3 {
            let done = done.clone();
            let count_success = move |result, _| {
                assert_eq!(result, Ok(()));
                done.add_one();
            };
            carrier.post_async(to, &mut data(), Timeout::FOREVER, drop, count_success).unwrap();
        }
        done.await_at_least(3);
        count.await_at_least(3);
    });
}

/// The post finds its receiver kept to run next, or in the turn that follows, and wakes nobody.
#[test]
fn post_to_an_interceptor_that_is_to_run_next() {
    let passes_on: Handler = |context, _, count| {
        if context.id() == 0 {
            let _ = context.send(1, &mut data()).inspect_err(|_| count.add_one());
        }
        count.add_one();
    };
    explore(2, (1, 2), passes_on, |carrier, count| {
        post(carrier, 0).unwrap();
        post(carrier, 1).unwrap();
        count.await_at_least(3);
    });
}

/// Under loom no alarm rings, so this thread does what the monitor would.
fn monitor_until(carrier: &Carrier<TestHost>, count: &Count, goal: u32) {
    while count.get() < goal {
        let _ = carrier.0.shared.look_at_workers();
        thread::yield_now();
    }
}

#[test]
fn monitor_frees_the_receiver_of_a_blocked_handler() {
    let sends_and_blocks: Handler = |context, _, count| {
        if context.id() == 0 {
            context.send(1, &mut data()).unwrap();
            count.add_one();
            count.await_at_least(2);
        }
        count.add_one();
    };
    explore(1, (2, 2), sends_and_blocks, |carrier, count| {
        post(carrier, 0).unwrap();
        count.await_at_least(1);
        monitor_until(carrier, count, 2);
    });
}

/// Either the monitor or the sender's worker gets the receiver, but never both.
#[test]
fn monitor_against_a_worker_that_goes_on() {
    let passes_on: Handler = |context, _, count| {
        if context.id() == 0 {
            context.send(1, &mut data()).unwrap();
        }
        count.add_one();
    };
    explore(1, (2, 2), passes_on, |carrier, count| {
        post(carrier, 0).unwrap();
        count.await_at_least(1);
        let _ = carrier.0.shared.look_at_workers();
        carrier.stop(CloseMode::Drain);
        assert_eq!(carrier.wait(Timeout::FOREVER), Ok(Ok(())));
        assert_eq!(count.get(), 2);
    });
}

//! Interleavings of a real carrier. Loom reports a lost wake-up as a deadlock.

use loom::thread;

use super::Carrier;
use super::test_host::{Count, Handler, TestHost, create, data, post, start};
use crate::common::CloseMode;
use crate::sync::{Arc, Timeout};

type Scenario = fn(&Arc<Carrier<TestHost>>, &Count);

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

/// The post finds its receiver lent, perhaps with nothing to do, and wakes nobody.
#[test]
fn post_to_an_interceptor_that_lies_on_a_desk() {
    let passes_on: Handler = |context, _, count| {
        if context.node().id == 0 && count.get() == 0 {
            context.send(1, &mut data()).unwrap();
        }
        count.add_one();
    };
    explore(2, (1, 2), passes_on, |carrier, count| {
        post(carrier, 0).unwrap();
        count.await_at_least(1);
        post(carrier, 0).unwrap();
        count.await_at_least(3);
    });
}

#[test]
fn idle_thread_clears_the_desk_of_a_blocked_one() {
    let sends_and_blocks: Handler = |context, _, count| {
        if context.node().id == 0 {
            context.send(1, &mut data()).unwrap();
            count.await_at_least(1);
        }
        count.add_one();
    };
    explore(1, (2, 2), sends_and_blocks, |carrier, count| {
        post(carrier, 0).unwrap();
        count.await_at_least(2);
    });
}

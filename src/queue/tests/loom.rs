//! Every interleaving of a push, a pop and a close. Loom reports a lost wake-up as a deadlock.

use std::sync::mpsc::{Receiver, channel};

use loom::thread;

use crate::error::Status;
use crate::queue::{Operation, Queue};
use crate::sync::Timeout;

fn model(test: fn(Queue, Queue, Queue)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let queue = Queue::new(None, 1, None).unwrap();
        test(queue.clone(), queue.clone(), queue);
    });
}

#[test]
fn consumer_that_is_told_closed_has_seen_every_accepted_item() {
    model(|producer, consumer, closer| {
        let producer = thread::spawn(move || producer.push(7, Timeout::FOREVER).is_ok());
        let consumer = thread::spawn(move || consumer.pop(Timeout::FOREVER).ok());
        closer.close();
        assert_eq!(producer.join().unwrap().then_some(7), consumer.join().unwrap());
    });
}

#[test]
fn full_and_empty_sides_wake_each_other() {
    model(|producer, consumer, _| {
        thread::spawn(move || [1, 2].map(|item| producer.push(item, Timeout::FOREVER).unwrap()));
        assert_eq!([(); 2].map(|()| consumer.pop(Timeout::FOREVER).unwrap()), [1, 2]);
    });
}

#[test]
fn clear_and_close_wake_blocked_pushers() {
    model(|first, second, owner| {
        owner.push(0, Timeout::NO_WAIT).unwrap();
        let first = thread::spawn(move || first.push(1, Timeout::FOREVER));
        assert_eq!(owner.clear(), 1);
        assert!(first.join().unwrap().is_ok());
        let second = thread::spawn(move || second.push(2, Timeout::FOREVER));
        owner.close();
        assert!(second.join().unwrap().is_err());
    });
}

/// Begins a callback wait, and returns its ticket and what it is told.
fn begin(queue: &Queue, operation: Operation) -> (u64, Receiver<Result<usize, Status>>) {
    let (mut ticket, (tell, told)) = (0, channel());
    let done = move |outcome: crate::error::Result<_>| {
        tell.send(outcome.map_err(|error| error.status)).unwrap();
    };
    queue.begin(operation, Timeout::FOREVER, |issued| ticket = issued, done).unwrap();
    (ticket, told)
}

#[test]
fn callback_pop_against_a_push_and_a_cancel_loses_no_item() {
    model(|producer, consumer, _| {
        let producer = thread::spawn(move || producer.push(7, Timeout::FOREVER).unwrap());
        let (ticket, first) = begin(&consumer, Operation::Pop);
        let (_, second) = begin(&consumer, Operation::Pop);
        let is_cancelled = consumer.cancel(ticket).is_ok();
        producer.join().unwrap();
        consumer.close();
        let expected = if is_cancelled {
            [Err(Status::Cancelled), Ok(7)]
        } else {
            [Ok(7), Err(Status::Closed)]
        };
        assert_eq!([first, second].map(|told| told.try_recv().unwrap()), expected);
    });
}

#[test]
fn callback_pushes_against_a_sleeping_consumer_keep_their_order() {
    model(|producer, consumer, _| {
        let consumer =
            thread::spawn(move || [(); 2].map(|()| consumer.pop(Timeout::FOREVER).unwrap()));
        let pushes = [1, 2, 3].map(|item| begin(&producer, Operation::Push(item)).1);
        assert_eq!(consumer.join().unwrap(), [1, 2]);
        assert_eq!(pushes.map(|told| told.try_recv().unwrap()), [Ok(1), Ok(2), Ok(3)]);
    });
}

#[test]
fn timeout_against_a_push_loses_no_item() {
    model(|producer, consumer, owner| {
        let consumer = thread::spawn(move || consumer.pop(Timeout(1)).ok());
        producer.push(7, Timeout::FOREVER).unwrap();
        assert_eq!(consumer.join().unwrap().xor(owner.pop(Timeout::NO_WAIT).ok()), Some(7));
    });
}

//! Every interleaving of a push, a pop and a close. Loom reports a lost wake-up as a deadlock.

use loom::thread;

use super::Queue;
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

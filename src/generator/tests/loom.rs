//! Every interleaving of an engine with those who submit, cancel and close. Loom reports a lost
//! wake-up as a deadlock.

use loom::thread;

use super::{Call, Generator, Heard, next, run, submit, tiny};
use crate::common::CloseMode;
use crate::error::Status;
use crate::sync::{Arc, Instant, Timeout};

fn model(test: fn(Arc<Generator>, Arc<Generator>, Arc<Heard>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        // A generator is built on the stack, and loom's first thread has too little.
        let body = move || {
            let (generator, heard) = tiny();
            test(generator.clone(), generator, heard);
        };
        spawn(body).join().unwrap();
    });
}

fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 18).spawn(body).unwrap()
}

fn run_until_closed(generator: &Generator) -> Vec<usize> {
    std::iter::from_fn(|| next(generator, Timeout::FOREVER).and_then(run).ok()).flatten().collect()
}

fn close(generator: &Generator, mode: CloseMode) {
    generator.wait(Call::Close(mode), Timeout::FOREVER, &|_| ()).unwrap();
}

#[test]
fn engine_and_blocked_submitter_wake_each_other_until_drained() {
    model(|host, engine, _| {
        let engine = spawn(move || run_until_closed(&engine));
        [1, 2].into_iter().for_each(|data| assert!(submit(&host, data, Timeout::FOREVER).is_ok()));
        close(&host, CloseMode::Drain);
        assert_eq!(engine.join().unwrap(), [1, 2]);
    });
}

#[test]
fn cancelled_sequence_ends_once_and_before_a_close_returns() {
    model(|host, other, heard| {
        let ticket = submit(&host, 1, Timeout::NO_WAIT).unwrap();
        let engine = other.clone();
        let engine = spawn(move || run_until_closed(&engine));
        spawn(move || other.cancel(ticket));
        close(&host, CloseMode::Abort);
        let dropped = heard.drops.lock().len();
        assert_eq!(dropped + engine.join().unwrap().len(), 1);
    });
}

#[test]
fn event_loop_is_told_of_every_step() {
    model(|host, engine, heard| {
        spawn(move || {
            submit(&host, 1, Timeout::NO_WAIT).unwrap();
        });
        loop {
            let rings = heard.ready.listen();
            match next(&engine, Timeout::NO_WAIT).and_then(run) {
                Ok(ended) if ended == [1] => break,
                Ok(_) => {}
                Err(error) => {
                    assert_eq!(error.status, Status::Timeout);
                    heard.ready.sleep(rings, Instant::NEVER);
                }
            }
        }
    });
}

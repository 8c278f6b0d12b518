use std::sync::Barrier;
use std::sync::mpsc::channel;
use std::thread;

use crate::common::callbacks::{Callback, Callbacks};
use crate::common::waits::{Waiter, Waits};
use crate::sync::{Arc, Instant, Mutex, ThreadId};

type Heard = Arc<Mutex<Vec<u32>>>;

fn listener(heard: &Heard, deadline: Instant) -> Waiter<u32> {
    let heard = heard.clone();
    let callback = Callback::new(move |outcome| heard.lock().push(outcome)).unwrap();
    Waiter::Callback { callback, deadline }
}

#[test]
fn callbacks_run_in_the_order_of_ending_and_only_when_notified() {
    let (mut waits, heard) = (Waits::default(), Heard::default());
    let ids = [30, 10, 20].map(|due| waits.add(due, listener(&heard, Instant(due.into()))));
    assert_eq!(waits.iter().map(|it| it.0).collect::<Vec<_>>(), ids);
    while let Some(id) = waits.first_overdue(Instant(25)) {
        waits.end(id, *waits.get(id).unwrap());
    }
    assert_eq!((waits.next_deadline(), waits.len()), (Instant(30), 1));
    assert!(heard.lock().is_empty());
    waits.take_ended().unwrap().notify();
    assert_eq!(*heard.lock(), [10, 20]);
}

#[test]
fn moved_deadline_takes_its_new_place() {
    let (mut waits, heard) = (Waits::default(), Heard::default());
    let [early, never] =
        [Instant(10), Instant::NEVER].map(|at| waits.add((), listener(&heard, at)));
    waits.set_deadline(never, Instant(5));
    assert_eq!(waits.first_overdue(Instant(20)), Some(never));
    waits.set_deadline(never, Instant::NEVER);
    assert_eq!(waits.first_overdue(Instant(20)), Some(early));
    waits.end(early, 0);
    waits.set_deadline(early, Instant(1));
    assert_eq!(waits.next_deadline(), Instant::NEVER);
}

#[test]
fn stale_id_does_not_reach_the_wait_that_reuses_its_slot() {
    let (mut waits, heard) = (Waits::default(), Heard::default());
    let stale = waits.add('a', listener(&heard, Instant::NEVER));
    assert_eq!(waits.end(stale, 1), Some('a'));
    let fresh = waits.add('b', Waiter::Thread(Arc::default()));
    assert_eq!((waits.end(stale, 2), waits.collect(fresh)), (None, None));
    assert_eq!((waits.end(fresh, 3), waits.end(fresh, 4)), (Some('b'), None));
    assert_eq!((waits.collect(fresh), waits.collect(fresh)), (Some(3), None));
}

#[test]
fn long_chain_of_callbacks_does_not_nest() {
    fn begin(left: u32, heard: Heard) {
        let next = move |left| match left {
            0 => heard.lock().push(0),
            _ => begin(left - 1, heard),
        };
        let mut callbacks = Callbacks::default();
        callbacks.push(Callback::new(next).unwrap(), left);
        callbacks.run();
    }
    let heard = Heard::default();
    begin(1_000_000, heard.clone());
    assert_eq!(*heard.lock(), [0]);
}

#[test]
fn call_with_a_deadline_runs_only_its_own_threads_callbacks() {
    for deadline in [Instant::ZERO, Instant(1), Instant::NEVER] {
        let (tell, told) = channel();
        let reporter = || {
            let tell = tell.clone();
            Callback::new(move |name| tell.send((name, ThreadId::current())).unwrap()).unwrap()
        };
        let mut callbacks = Callbacks::default();
        callbacks.push(thread::scope(|it| it.spawn(reporter).join().unwrap()), "another's");
        callbacks.push(reporter(), "own");
        callbacks.run_by(deadline);
        for (name, thread) in told.iter().take(2) {
            assert_eq!(thread == ThreadId::current(), name == "own" || deadline == Instant::NEVER);
        }
    }
}

#[test]
fn callbacks_that_want_their_own_threads_run_at_once() {
    const COUNT: usize = 40;
    let (all_run, mut callbacks) = (Arc::new(Barrier::new(COUNT + 1)), Callbacks::default());
    for _ in 0..COUNT {
        let all_run = all_run.clone();
        let callback = Callback::on_own_thread_if(|&it| it, move |_| _ = all_run.wait());
        callbacks.push(callback.unwrap(), true);
    }
    callbacks.run();
    all_run.wait();
}

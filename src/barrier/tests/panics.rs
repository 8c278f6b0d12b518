//! A bug under an object's lock reaches the caller, and strands nobody.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use crate::barrier::coordinator::{Coordinator, PhaseOptions, Request, Until};
use crate::barrier::monitor::{Caller, Kind, Monitor};
use crate::barrier::{AsyncWait, Barrier, Limit, Verdict};
use crate::error::Status;
use crate::sync::{Timeout, arm_fail_point};

const FOREVER: Timeout = Timeout::FOREVER;

fn status(verdict: Verdict) -> Option<Status> {
    verdict.outcome.err().map(|error| error.status)
}

const ENDLESS: AsyncWait = AsyncWait { timeout: FOREVER, issued: &|_| () };

fn callback() -> (impl FnOnce(Verdict) + Send, Receiver<Option<Status>>) {
    let (tell, told) = channel();
    (move |verdict| tell.send(status(verdict)).unwrap(), told)
}

/// Runs `call` with a bug in it, while another thread is in `wait`, which `is_waiting` shows.
fn status_of_waiter<T>(
    wait: impl FnOnce() -> Verdict + Send,
    is_waiting: impl Fn() -> bool,
    call: impl FnOnce() -> T,
) -> Option<Status> {
    thread::scope(|scope| {
        let waiter = scope.spawn(wait);
        while !is_waiting() {
            thread::yield_now();
        }
        arm_fail_point("barrier change");
        assert!(catch_unwind(AssertUnwindSafe(call)).is_err());
        status(waiter.join().unwrap())
    })
}

#[test]
fn barrier_whose_round_was_sealed_but_never_stepped_is_closed() {
    let barrier = Barrier::new(None, &[0, 1], Limit::NONE, Some(Box::new(|_| ()))).unwrap();
    let (onlooker, told) = callback();
    barrier.wait_async(None, Some(1), ENDLESS, onlooker).unwrap();
    let blocked = status_of_waiter(
        || barrier.arrive_and_wait(0, None, FOREVER),
        || barrier.stats().arrived == 1,
        || barrier.arrive(1, None),
    );
    assert_eq!((blocked, told.try_recv()), (Some(Status::Closed), Ok(Some(Status::Closed))));
}

#[test]
fn monitor_is_closed() {
    let monitor = Monitor::new(None, &[0, 1], Kind::Send, Limit::NONE).unwrap();
    let blocked = status_of_waiter(
        || monitor.wait(Caller::Server, FOREVER),
        || monitor.stats().common.waiters == 1,
        || monitor.leave(1),
    );
    assert_eq!(blocked, Some(Status::Closed));
}

#[test]
fn request_whose_slot_cannot_be_freed_is_still_answered() {
    let coordinator = Coordinator::<()>::new(None, &[0]).unwrap();
    let handler = Box::new(|_, _| {
        arm_fail_point("barrier change");
        Ok(())
    });
    let options = PhaseOptions {
        name: c"send".into(),
        handler: Some(handler),
        max_running: 1,
        is_gated: true,
    };
    coordinator.add_phase("send", options).unwrap();
    let request = Request { phase: "send", member: None, round: None, data: 0 };
    let [first, heir, third] = [(); 3].map(|()| {
        let (done, told) = callback();
        coordinator.dispatch_async(request, ENDLESS, done).unwrap();
        told
    });
    coordinator.open(Some("send")).unwrap();
    assert_eq!(first.try_recv(), Ok(Some(Status::InternalError)));
    // It had been given the slot by then.
    assert_eq!(heir.try_recv(), Ok(Some(Status::InternalError)));
    assert_eq!(third.try_recv(), Ok(Some(Status::Closed)));
    assert_eq!(status(coordinator.wait(Until::Idle("send"), FOREVER)), Some(Status::Closed));
}

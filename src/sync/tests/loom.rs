//! Every interleaving of the wait protocol. Loom reports a lost wake-up as a deadlock.

use loom::thread;

use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::timer::Timer;
use crate::sync::timer::agenda::Target;
use crate::sync::{Arc, Bell, Event, Family, Instant, Mutex, ThreadPool};

/// Permits and the event that announces them. All Relaxed: the event must supply the ordering.
#[derive(Default)]
struct Permits(AtomicU32, Event);

impl Permits {
    fn take(&self, deadline: Instant) -> bool {
        let take_one = || self.0.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok();
        self.1.wait_until(deadline, take_one)
    }

    fn taker(permits: &Arc<Self>, deadline: Instant) -> thread::JoinHandle<bool> {
        let permits = permits.clone();
        thread::spawn(move || permits.take(deadline))
    }

    fn give(&self) {
        self.0.fetch_add(1, Relaxed);
        self.1.notify_one();
    }
}

fn model(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(test);
}

#[test]
fn each_notify_one_reaches_a_waiter() {
    model(|| {
        let permits = Arc::<Permits>::default();
        let takers = [(); 2].map(|()| Permits::taker(&permits, Instant::NEVER));
        permits.give();
        permits.give();
        assert!(takers.into_iter().all(|taker| taker.join().unwrap()));
    });
}

#[test]
fn waiter_that_times_out_swallows_no_wake_up() {
    model(|| {
        let permits = Arc::<Permits>::default();
        let patient = Permits::taker(&permits, Instant::NEVER);
        let hasty = Permits::taker(&permits, Instant(1));
        permits.give();
        if hasty.join().unwrap() {
            permits.give();
        }
        assert!(patient.join().unwrap());
    });
}

#[test]
fn bell_wakes_every_listener() {
    model(|| {
        let shared = Arc::<(Mutex<bool>, Bell)>::default();
        let listeners = [shared.clone(), shared.clone()].map(|shared| {
            thread::spawn(move || {
                let (done, bell) = &*shared;
                let guard = done.lock();
                let (was_done, rings) = (*guard, bell.listen());
                drop(guard);
                if !was_done {
                    bell.wait(rings, Instant::NEVER);
                }
                *done.lock()
            })
        });
        *shared.0.lock() = true;
        shared.1.ring();
        assert!(listeners.into_iter().all(|listener| listener.join().unwrap()));
    });
}

#[test]
fn job_that_waits_for_a_later_one_does_not_keep_it_from_running() {
    model(|| {
        let run = |job: Box<dyn FnOnce() + Send>| job();
        let (pool, permits) =
            (Box::leak(Box::new(ThreadPool::new("", run))), Arc::<Permits>::default());
        let same = permits.clone();
        assert!(
            pool.submit(Family::NONE, Box::new(move || assert!(permits.take(Instant::NEVER))))
                .is_ok()
        );
        assert!(pool.submit(Family::NONE, Box::new(move || same.give())).is_ok());
    });
}

#[test]
fn alarm_that_is_set_during_its_action_rings_again() {
    model(|| {
        // How much work there is, and how much the action has seen.
        let (timer, work) = (Arc::<Timer>::default(), Arc::<Mutex<(u32, u32)>>::default());
        let seen = work.clone();
        let target = Target::new(Family::NONE, move || {
            let mut work = seen.lock();
            work.1 = work.0;
        });
        let key = timer.state.lock().agenda.add(target.clone());
        let (same_timer, same_work) = (timer.clone(), work.clone());
        let setter = thread::spawn(move || {
            for _ in 0..2 {
                same_work.lock().0 += 1;
                if Instant::ZERO < target.pending() {
                    same_timer.schedule(key, Instant::ZERO);
                }
            }
        });
        while work.lock().1 < 2 {
            timer.step(0);
        }
        setter.join().unwrap();
    });
}

//! A panic at each step of a payload's life: it becomes a status, every payload still has one
//! outcome, and nobody is left waiting.

use std::thread::{Scope, ScopedJoinHandle, scope};

use super::fixture::{Log, enqueue, instance, model, pool, wait_until};
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::scheduler::outcomes::Duty;
use crate::scheduler::transaction::transact;
use crate::scheduler::{Batch, Instance, Model, Scheduler};
use crate::sync::{Timeout, arm_fail_point};

/// A model with the payloads 1 and 2 waiting, and a rival for its pool.
struct Scene {
    scheduler: Scheduler,
    model: Model,
    log: Log,
    instance: Instance,
    rival: (Model, Instance),
}

/// Runs `test` with every kind of waiter blocked on the model.
/// It returns the data of the payloads that it completed.
fn with_waiters(test: fn(&Scene) -> Vec<usize>) {
    let turn_timeout = Some(Timeout::FOREVER);
    let scheduler =
        Scheduler::new(SchedulerOptions { turn_timeout, ..Default::default() }).unwrap();
    let batch = BatchOptions { max_size: 2, ..BatchOptions::default() };
    let (own, log) = model(&scheduler, ModelOptions { batch, ..ModelOptions::default() });
    let rival = model(&scheduler, ModelOptions::default()).0;
    let not_ready = InstanceOptions { not_ready: true, ..InstanceOptions::default() };
    let idle = Instance::new(&own, not_ready, 0).unwrap();
    let (instance, rival) =
        (instance(&own, &["gpu"], None), (rival.clone(), instance(&rival, &["gpu"], None)));
    let scene = Scene { scheduler, model: own, log, instance, rival };
    for data in [1, 2] {
        let payload = Payload { data, ..Payload::default() };
        scene.model.enqueue(&payload, None, Timeout::NO_WAIT).unwrap();
    }
    let mut ended = scope(|scope| {
        let worker = scope.spawn(|| status(idle.dequeue(Timeout::FOREVER)));
        wait_until(|| scene.model.stats().idle_workers == 1);
        let completed = test(&scene);
        assert_eq!(worker.join().unwrap(), Some(Status::Closed));
        completed
    });
    scene.model.close(CloseMode::Drain, Timeout::FOREVER).unwrap();
    ended.extend(scene.log.0.lock().iter());
    ended.sort_unstable();
    assert_eq!(ended, [1, 2]);
    let stats = scene.model.stats();
    assert_eq!(
        (stats.accepted, stats.counters.completed + stats.counters.all_dropped(), stats.waiting),
        (2, 2, 0)
    );
    scope(|scope| scene.start_rival(scope).join().unwrap());
    assert_eq!(scene.scheduler.pool_stats(&pool("gpu")).unwrap().used, 0);
}

impl Scene {
    fn take(&self) -> Batch {
        self.instance.dequeue(Timeout::NO_WAIT).unwrap()
    }

    fn start_rival<'a>(&'a self, scope: &'a Scope<'a, '_>) -> ScopedJoinHandle<'a, ()> {
        enqueue(&self.rival.0, 0);
        scope.spawn(|| self.rival.1.dequeue(Timeout::FOREVER).unwrap().release())
    }

    /// Releases the batch with a panic at `point`, while the rival waits for the pool.
    fn release_with_panic(&self, point: &'static str) -> Vec<usize> {
        let batch = self.take();
        scope(|scope| {
            self.start_rival(scope);
            wait_until(|| self.rival.0.stats().idle_workers == 1);
            arm_fail_point(point);
            batch.release();
        });
        vec![1, 2]
    }
}

fn status<T>(outcome: Result<T>) -> Option<Status> {
    outcome.err().map(|error| error.status)
}

#[test]
fn panic_in_an_enqueue_leaves_the_payload_the_callers() {
    with_waiters(|scene| {
        arm_fail_point("scheduler accept");
        let outcome = scene.model.enqueue(&Payload::default(), None, Timeout::NO_WAIT);
        assert_eq!(status(outcome), Some(Status::InternalError));
        vec![]
    });
}

#[test]
fn panic_in_a_half_formed_batch_drops_it_and_wakes_a_blocked_enqueue() {
    with_waiters(|scene| {
        scene.model.set_queue_limit(0, QueueLimit { size: 2, cost: UNLIMITED }).unwrap();
        scope(|scope| {
            let blocked =
                scope.spawn(|| scene.model.enqueue(&Payload::default(), None, Timeout::FOREVER));
            wait_until(|| scene.model.stats().blocked_callers == 1);
            arm_fail_point("scheduler take");
            assert_eq!(
                status(scene.instance.dequeue(Timeout::FOREVER)),
                Some(Status::InternalError)
            );
            assert_eq!(status(blocked.join().unwrap()), Some(Status::Closed));
        });
        vec![]
    });
}

#[test]
fn panic_in_a_dequeue_frees_its_grant() {
    with_waiters(|scene| {
        arm_fail_point("scheduler take");
        assert_eq!(status(scene.instance.dequeue(Timeout::FOREVER)), Some(Status::InternalError));
        vec![]
    });
}

#[test]
fn panic_after_a_dequeue_leaves_the_worker_its_batch() {
    with_waiters(|scene| {
        arm_fail_point("scheduler react");
        scene.take().release();
        vec![1, 2]
    });
}

#[test]
fn panic_in_a_hand_back_leaves_the_rest_in_the_batch() {
    with_waiters(|scene| {
        let mut batch = scene.take();
        arm_fail_point("scheduler hand back");
        assert_eq!(status(batch.hand_back(&[0, 1], &[])), Some(Status::InternalError));
        let kept = batch.contents().data.clone();
        batch.release();
        kept
    });
}

#[test]
fn panic_in_a_release_still_frees_the_pool() {
    with_waiters(|scene| scene.release_with_panic("scheduler release"));
}

#[test]
fn panic_in_the_arbiter_strands_no_other_model() {
    with_waiters(|scene| scene.release_with_panic("scheduler grant"));
}

#[test]
fn panic_in_a_change_of_limit_strands_no_waiter() {
    let scheduler = Scheduler::new(SchedulerOptions::default()).unwrap();
    let models = [(); 2].map(|()| model(&scheduler, ModelOptions::default()).0);
    let instances = models.each_ref().map(|it| (enqueue(it, 0), instance(it, &["gpu"], None)).1);
    let batch = instances[0].dequeue(Timeout::NO_WAIT).unwrap();
    scope(|scope| {
        scope.spawn(|| instances[1].dequeue(Timeout::FOREVER).unwrap().release());
        wait_until(|| models[1].stats().idle_workers == 1);
        let change = scope.spawn(|| {
            arm_fail_point("scheduler grant");
            scheduler.set_limit(&pool("gpu"), Some(2))
        });
        assert!(change.join().is_err());
    });
    batch.release();
}

#[test]
fn panic_in_an_expiry_drops_the_payload() {
    let scheduler = Scheduler::new(SchedulerOptions::default()).unwrap();
    let (model, log) = model(&scheduler, ModelOptions::default());
    let payload = Payload { data: 7, timeout: Timeout(3_600_000_000_000), ..Payload::default() };
    model.enqueue(&payload, None, Timeout::NO_WAIT).unwrap();
    arm_fail_point("scheduler expire");
    let outcome = transact(&model.0, Duty::Drops, |state, _| {
        state.policy.queue.advance(state.policy.queue.next_deadline());
        Ok(())
    });
    assert_eq!((status(outcome), &log.0.lock()[..]), (Some(Status::InternalError), &[7][..]));
}

#[test]
fn panic_drops_what_streams_hold_and_ends_the_waits_of_callbacks() {
    let scheduler = Scheduler::new(SchedulerOptions::default()).unwrap();
    let (model, log) = model(&scheduler, ModelOptions::default());
    let instance = instance(&model, &[], None);
    let send = |data, stream, is_first| {
        let chunk = Chunk { stream, is_first, ..Chunk::default() };
        let payload = Payload { data, chunk, tenant: stream, ..Payload::default() };
        model.enqueue(&payload, None, Timeout::NO_WAIT)
    };
    for (data, stream, is_first) in [(1, 1, true), (2, 1, false), (3, 2, true)] {
        send(data, stream, is_first).unwrap();
    }
    let batch = instance.dequeue(Timeout::NO_WAIT).unwrap();
    let (sender, ending) = std::sync::mpsc::channel();
    instance
        .dequeue_async(Timeout::FOREVER, |_| (), move |it| sender.send(status(it)).unwrap())
        .unwrap();
    arm_fail_point("scheduler accept");
    assert_eq!(status(send(4, 1, false)), Some(Status::InternalError));
    assert_eq!((ending.recv(), &log.0.lock()[..]), (Ok(Some(Status::Closed)), &[2, 3][..]));
    assert_eq!(batch.payload(0).unwrap().0.chunk.stream, 1);
    batch.release();
    model.close(CloseMode::Drain, Timeout::FOREVER).unwrap();
}

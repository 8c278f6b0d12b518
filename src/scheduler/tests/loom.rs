//! The shell's hand-offs, in every interleaving. Loom reports a lost wake-up as a deadlock.

use loom::thread;

use super::fixture::{enqueue, instance, model};
use crate::error::Status;
use crate::scheduler::options::*;
use crate::scheduler::{Batch, Instance, Scheduler, Selector};
use crate::sync::{Arc, Mutex, Timeout};

fn check(test: fn(&Scheduler)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.max_branches = 10_000;
    builder.check(move || {
        // A new model passes through the stack, and loom gives its first thread only 32 KiB.
        let body = move || test(&Scheduler::new(SchedulerOptions::default()).unwrap());
        thread::Builder::new().stack_size(1 << 14).spawn(body).unwrap().join().unwrap();
    });
}

/// A thread that runs one batch, and says whether it got one.
fn worker(instance: &Instance) -> thread::JoinHandle<bool> {
    let instance = instance.clone();
    thread::spawn(move || instance.dequeue(Timeout::FOREVER).map(|it| it.release()).is_ok())
}

#[test]
fn release_wakes_the_rival_for_a_pool() {
    check(|scheduler| {
        let models = [(); 2].map(|()| model(scheduler, ModelOptions::default()).0);
        let instances = models.each_ref().map(|model| instance(model, &["gpu"], None));
        enqueue(&models[0], 0);
        let workers = instances.each_ref().map(worker);
        enqueue(&models[1], 1);
        assert!(workers.into_iter().all(|worker| worker.join().unwrap()));
    });
}

#[test]
fn payload_runs_or_is_dropped_when_close_races_a_worker() {
    check(|scheduler| {
        let (model, log) = model(scheduler, ModelOptions::default());
        let worker = worker(&instance(&model, &[], None));
        enqueue(&model, 7);
        model.close(CloseMode::Abort, Timeout::FOREVER).unwrap();
        let was_dropped = *log.0.lock() == [7];
        assert_ne!(worker.join().unwrap(), was_dropped);
    });
}

#[test]
fn close_wakes_a_waiting_worker() {
    check(|scheduler| {
        let (model, _) = model(scheduler, ModelOptions::default());
        let instance = instance(&model, &[], None);
        let closer = thread::spawn(move || model.close(CloseMode::Abort, Timeout::FOREVER));
        assert!(instance.dequeue(Timeout::FOREVER).is_err());
        closer.join().unwrap().unwrap();
    });
}

#[test]
fn blocked_enqueue_sees_the_room_that_a_worker_makes() {
    check(|scheduler| {
        let limit = QueueLimit { size: 1, cost: UNLIMITED };
        let (model, _) = model(scheduler, ModelOptions { limit, ..ModelOptions::default() });
        enqueue(&model, 0);
        let instance = instance(&model, &[], None);
        let worker = worker(&instance);
        enqueue(&model, 1);
        assert!(worker.join().unwrap());
    });
}

#[test]
fn completions_stay_in_order_and_close_waits_for_them() {
    check(|scheduler| {
        let options = ModelOptions { ordered_completion: true, ..ModelOptions::default() };
        let (model, log) = model(scheduler, options);
        let instances = [0, 1].map(|data| (enqueue(&model, data), instance(&model, &[], None)).1);
        let batches = instances.each_ref().map(|it| it.dequeue(Timeout::NO_WAIT).unwrap());
        let releasers = batches.map(|batch| thread::spawn(move || batch.release()));
        model.close(CloseMode::Drain, Timeout::FOREVER).unwrap();
        assert_eq!(*log.0.lock(), [0, 1]);
        releasers.into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn worker_that_gives_up_on_a_selector_strands_no_other() {
    check(|scheduler| {
        let (model, _) = model(scheduler, ModelOptions::default());
        let selector = Selector::new(scheduler, None).unwrap();
        let _member = instance(&model, &["gpu"], Some(&selector));
        let patient = selector.clone();
        let patient =
            thread::spawn(move || patient.dequeue(Timeout::FOREVER).map(|it| it.release()));
        assert!(selector.dequeue(Timeout::NO_WAIT).is_err());
        enqueue(&model, 0);
        patient.join().unwrap().unwrap();
    });
}

#[test]
fn drain_ends_once_the_last_models_batch_is_released() {
    check(|scheduler| {
        let models = [(); 2].map(|()| model(scheduler, ModelOptions::default()).0);
        let instances = models.each_ref().map(|model| instance(model, &[], None));
        enqueue(&models[1], 0);
        let worker = worker(&instances[1]);
        scheduler.close(CloseMode::Drain, Timeout::FOREVER).unwrap();
        assert!(worker.join().unwrap());
    });
}

#[test]
fn waiter_keeps_its_claim_while_groups_merge() {
    check(|scheduler| {
        let models = [(); 4].map(|()| model(scheduler, ModelOptions::default()).0);
        let _first = instance(&models[0], &["a"], None);
        let [holder, waiter] = [1, 2].map(|index| {
            enqueue(&models[index], 0);
            instance(&models[index], &["b"], None)
        });
        let batch = holder.dequeue(Timeout::NO_WAIT).unwrap();
        let worker = worker(&waiter);
        let _link = instance(&models[3], &["b", "a"], None);
        batch.release();
        assert!(worker.join().unwrap());
    });
}

/// How each dequeue by a callback has ended: `None` stands for a batch, which it has released.
type Endings = Arc<Mutex<Vec<Option<Status>>>>;

fn note_in(endings: &Endings) -> impl FnOnce(crate::error::Result<Batch>) + Send + 'static {
    let endings = endings.clone();
    move |batch| {
        let ending = batch.map(Batch::release).err().map(|error| error.status);
        endings.lock().push(ending);
    }
}

#[test]
fn dequeue_by_callback_sees_a_payload_that_comes_as_it_begins() {
    check(|scheduler| {
        let (model, endings) = (model(scheduler, ModelOptions::default()).0, Endings::default());
        let instance = instance(&model, &[], None);
        let client = thread::spawn(move || enqueue(&model, 0));
        instance.dequeue_async(Timeout::FOREVER, |_| (), note_in(&endings)).unwrap();
        client.join().unwrap();
        assert_eq!(*endings.lock(), [None]);
    });
}

#[test]
fn dequeue_by_callback_ends_once_when_a_cancel_races_a_payload() {
    check(|scheduler| {
        let (model, endings) = (model(scheduler, ModelOptions::default()).0, Endings::default());
        let selector = Selector::new(scheduler, None).unwrap();
        let (_member, mut ticket) = (instance(&model, &[], Some(&selector)), 0);
        selector.dequeue_async(Timeout::FOREVER, |it| ticket = it, note_in(&endings)).unwrap();
        let own = model.clone();
        let client = thread::spawn(move || enqueue(&own, 0));
        let was_cancelled = selector.cancel(ticket).is_ok();
        client.join().unwrap();
        let has_run = model.stats().waiting == 0;
        assert_eq!(*endings.lock(), [(!has_run).then_some(Status::Cancelled)]);
        assert!(!(was_cancelled && has_run));
    });
}

#[test]
fn worker_hears_of_a_stream_that_is_cancelled_while_it_waits() {
    check(|scheduler| {
        let (model, _) = model(scheduler, ModelOptions::default());
        let instance = instance(&model, &[], None);
        let chunk = Chunk { stream: 1, is_first: true, ..Chunk::default() };
        model.enqueue(&Payload { chunk, ..Payload::default() }, None, Timeout::NO_WAIT).unwrap();
        let batch = instance.dequeue(Timeout::NO_WAIT).unwrap();
        let worker = thread::spawn(move || batch.release_and_dequeue(Timeout::FOREVER).unwrap());
        model.cancel_stream(1).unwrap();
        let notice = worker.join().unwrap();
        assert_eq!(notice.contents().notice.reason, StreamEnd::Cancelled);
        notice.release();
    });
}

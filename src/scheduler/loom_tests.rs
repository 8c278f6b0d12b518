//! The shell's hand-offs, in every interleaving. Loom reports a lost wake-up as a deadlock.

use loom::thread;

use super::options::*;
use super::{Callbacks, Instance, Model, Scheduler, Selector};
use crate::error::Status;
use crate::sync::{Arc, Mutex, Timeout};

/// The data of what was dropped or completed, in the order of the callbacks.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<usize>>>);

impl Callbacks for Log {
    fn dropped(&self, data: usize, _: Status) {
        self.0.lock().push(data);
    }

    fn completed(&self, data: usize) {
        self.0.lock().push(data);
    }
}

fn check(test: fn(&Scheduler)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.max_branches = 10_000;
    builder.check(move || test(&Scheduler::new(SchedulerOptions::default()).unwrap()));
}

fn model(scheduler: &Scheduler, options: ModelOptions) -> (Model, Log) {
    let log = Log::default();
    (Model::new(scheduler, options, Box::new(log.clone())).unwrap(), log)
}

fn instance(model: &Model, needs_pool: bool, selector: Option<&Selector>) -> Instance {
    let pool = PoolName { name: "gpu".into(), place: Place::Global };
    let needs = Vec::from_iter(needs_pool.then_some(Need { pool, count: 1, count_per_cost: 0 }));
    Instance::new(model, InstanceOptions { needs, ..Default::default() }, selector, 0).unwrap()
}

fn enqueue(model: &Model, data: usize) -> Ticket {
    model.enqueue(Payload { data, ..Payload::default() }, None, Timeout::FOREVER).unwrap()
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
        let instances = models.each_ref().map(|model| instance(model, true, None));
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
        let worker = worker(&instance(&model, false, None));
        enqueue(&model, 7);
        model.close(CloseMode::Abort, Timeout::FOREVER).unwrap();
        let was_dropped = *log.0.lock() == [7];
        assert_ne!(worker.join().unwrap(), was_dropped);
    });
}

#[test]
fn blocked_enqueue_sees_the_room_that_a_worker_makes() {
    check(|scheduler| {
        let limit = QueueLimit { size: 1, cost: UNLIMITED };
        let (model, _) = model(scheduler, ModelOptions { limit, ..ModelOptions::default() });
        enqueue(&model, 0);
        let worker = worker(&instance(&model, false, None));
        enqueue(&model, 1);
        assert!(worker.join().unwrap());
    });
}

#[test]
fn completions_stay_in_order_and_close_waits_for_them() {
    check(|scheduler| {
        let options = ModelOptions { ordered_completion: true, ..ModelOptions::default() };
        let (model, log) = model(scheduler, options);
        let instances = [0, 1].map(|data| (enqueue(&model, data), instance(&model, false, None)).1);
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
        let _member = instance(&model, true, Some(&selector));
        let patient = selector.clone();
        let patient =
            thread::spawn(move || patient.dequeue(Timeout::FOREVER).map(|it| it.release()));
        assert!(selector.dequeue(Timeout::NO_WAIT).is_err());
        enqueue(&model, 0);
        patient.join().unwrap().unwrap();
    });
}

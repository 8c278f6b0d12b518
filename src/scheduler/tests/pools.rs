//! Pools, and who goes next.

use std::cell::RefCell;
use std::rc::Rc;

use super::simulation::{Simulation, WorkerId, ms, need};
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::scheduler::policy::Selection;
use crate::sync::Instant;

impl Simulation {
    fn limited(name: &str, limit: u64) -> Self {
        let mut simulation = Self::default();
        simulation.set_limit(name, limit);
        simulation
    }

    /// A model of its own, whose number is the worker's, that runs one payload at a time.
    fn deploy(&mut self, priority: u32, needs: &[Need], batch_ms: u64) -> Result<WorkerId> {
        let model = self.add_model(&ModelOptions::default());
        let options = InstanceOptions { priority, needs: needs.to_vec(), ..Default::default() };
        self.add_worker(model, &options, ms(batch_ms)).inspect_err(|_| drop(self.models.pop()))
    }

    fn backlogged(
        &mut self,
        priority: u32,
        needs: &[Need],
        batch_ms: u64,
        count: usize,
    ) -> WorkerId {
        let worker = self.deploy(priority, needs, batch_ms).unwrap();
        self.fill(worker, count);
        worker
    }

    fn limit(&self, name: &str) -> u64 {
        self.pool_stats(name).unwrap().limit
    }

    fn most_at_once(&self) -> usize {
        self.started.iter().map(|batch| batch.running).max().unwrap()
    }

    /// The most batches that others started between two of this worker's, or before its first.
    fn longest_wait(&self, worker: WorkerId) -> usize {
        self.started.split(|batch| batch.worker == worker).map(<[_]>::len).max().unwrap()
    }
}

fn global(name: &str, count: u64) -> Need {
    Need { pool: PoolName { name: name.into(), place: Place::Global }, ..need(name, count) }
}

fn two_rivals(mut simulation: Simulation) -> (usize, usize, usize) {
    let a = simulation.backlogged(1, &[need("r1", 4)], 1, 1000);
    let b = simulation.backlogged(2, &[need("r1", 2), global("r2", 2)], 1, 1000);
    simulation.run_to(299);
    (simulation.turns(a), simulation.turns(b), simulation.most_at_once())
}

#[test]
fn derived_limit_is_largest_need() {
    let mut simulation = Simulation::default();
    simulation.deploy(1, &[need("X", 4), need("Y", 4)], 0).unwrap();
    simulation.deploy(1, &[need("Y", 5), need("Z", 10)], 0).unwrap();
    simulation.deploy(1, &[need("X", 1), need("Z", 7)], 0).unwrap();
    assert_eq!(["X", "Y", "Z"].map(|name| simulation.limit(name)), [4, 5, 10]);
    simulation.with(1, |model, pools| model.close_instance(0, CloseMode::Abort, pools));
    assert_eq!(["X", "Y", "Z"].map(|name| simulation.limit(name)), [4, 4, 7]);
}

#[test]
fn limit_below_need_is_refused() {
    let mut simulation = Simulation::limited("r1", 3);
    let error = simulation.deploy(1, &[need("other", 1), need("r1", 4)], 0).unwrap_err();
    assert_eq!(
        error.text(),
        "the pool \"r1\" of device 0 has a limit of 3, but an instance needs 4"
    );
    assert!(simulation.pool_stats("other").is_none());
    simulation.deploy(1, &[need("r1", 2)], 0).unwrap();
}

#[test]
fn priority_shares_turns() {
    assert_eq!(two_rivals(Simulation::default()), (200, 100, 1));
}

#[test]
fn priority_is_idle_without_contention() {
    assert_eq!(two_rivals(Simulation::limited("r1", 6)), (300, 300, 2));
}

#[test]
fn time_fairness_shares_time() {
    let mut simulation = Simulation { shares_time: true, ..Simulation::default() };
    let quick = simulation.backlogged(1, &[need("r1", 1)], 1, 10_000);
    let slow = simulation.backlogged(1, &[need("r1", 1)], 100, 10_000);
    simulation.run_to(9999);
    assert_eq!((simulation.turns(quick), simulation.turns(slow)), (5000, 50));
}

#[test]
fn newcomer_has_no_credit() {
    let mut simulation = Simulation::default();
    let a = simulation.backlogged(1, &[need("r1", 1)], 1, 11_000);
    simulation.run_to(10_000);
    simulation.started.clear();
    let b = simulation.backlogged(1, &[need("r1", 1)], 1, 1000);
    simulation.run_to(10_500);
    assert!(simulation.longest_wait(a) <= 2 && simulation.longest_wait(b) <= 2);
}

#[test]
fn blocked_waiter_holds_back_only_rivals() {
    let mut simulation = Simulation::default();
    let [b, c] = [(); 2].map(|()| simulation.backlogged(1, &[need("r1", 1)], 500, 1));
    simulation.run_to(10);
    let [a, other_pool] =
        [&[][..], &[need("r2", 1)]].map(|needs| simulation.backlogged(1, needs, 1, 1));
    simulation.run_to(1000);
    let starts: Vec<_> = simulation.started.iter().map(|it| (it.worker, it.ms)).collect();
    assert_eq!(starts, [(b, 0), (a, 10), (other_pool, 10), (c, 500)]);
}

#[test]
fn release_grants_all_that_fit() {
    let mut simulation = Simulation::limited("r1", 4);
    for count in [4, 1, 1, 1, 1] {
        simulation.backlogged(1, &[need("r1", count)], 10, 1);
    }
    simulation.run_to(100);
    assert_eq!(simulation.batches(), [(1, 0), (1, 10), (1, 10), (1, 10), (1, 10)]);
}

#[test]
fn large_need_does_not_starve() {
    let mut simulation = Simulation::limited("r1", 10);
    let large = simulation.backlogged(1, &[need("r1", 10)], 1, 10_000);
    simulation.run_to(10_000);
    for batch_ms in [3, 5, 7] {
        simulation.backlogged(1, &[need("r1", 4)], batch_ms, 1000);
    }
    simulation.run_to(10_100);
    simulation.started.clear();
    simulation.fill(large, 1000);
    simulation.run_to(11_000);
    assert!(simulation.longest_wait(large) <= 4);
}

#[test]
fn need_scales_with_cost() {
    let mut simulation = Simulation::limited("r1", 10);
    let batch = BatchOptions { max_size: 32, ..BatchOptions::default() };
    let needs = vec![Need { count_per_cost: 1, ..need("r1", 0) }];
    for waiting in [2, 12] {
        let model =
            simulation.add_model(&ModelOptions { batch: batch.clone(), ..Default::default() });
        let options = InstanceOptions { needs: needs.clone(), ..InstanceOptions::default() };
        simulation.add_worker(model, &options, ms(100)).unwrap();
        simulation.fill(model, waiting);
    }
    simulation.run_to(0);
    assert_eq!(simulation.batches(), [(2, 0), (8, 0)]);
}

#[test]
fn cancelled_payload_never_runs() {
    let mut simulation = Simulation::default();
    simulation.backlogged(1, &[need("r1", 1)], 10, 1);
    let waiter = simulation.deploy(1, &[need("r1", 1)], 10).unwrap();
    let ticket = simulation.enqueue(waiter, Payload { data: 7, ..Payload::default() }).unwrap();
    simulation.run_to(5);
    simulation.with(waiter, |model, _| model.queue.cancel(ticket)).unwrap();
    simulation.run_to(100);
    assert_eq!(
        (simulation.turns(waiter), &simulation.dropped[..]),
        (0, &[(7, Status::Cancelled, 5)][..])
    );
    assert_eq!(simulation.pool_stats("r1").unwrap().used, 0);
}

#[test]
fn nested_payload_passes_waiters() {
    for (nested, start) in [(true, 10), (false, 200)] {
        let mut simulation = Simulation::limited("r1", 2);
        simulation.backlogged(1, &[need("r1", 1)], 100, 1);
        simulation.backlogged(1, &[need("r1", 2)], 100, 1);
        let inner = simulation.deploy(1, &[need("r1", 1)], 1).unwrap();
        simulation.run_to(10);
        simulation.enqueue(inner, Payload { nested, ..Payload::default() }).unwrap();
        simulation.run_to(1000);
        assert_eq!(simulation.started.iter().find(|it| it.worker == inner).unwrap().ms, start);
    }
}

#[test]
fn busy_pool_elsewhere_neither_erases_priority_nor_starves() {
    let mut simulation = Simulation::default();
    let [a, b] =
        [1, 2].map(|priority| simulation.backlogged(priority, &[need("slow", 1)], 100, 100));
    simulation.backlogged(1, &[need("quick", 1)], 1, 5000);
    simulation.run_to(2999);
    assert_eq!((simulation.turns(a), simulation.turns(b)), (20, 10));
    let both = simulation.backlogged(1, &[need("slow", 1), need("quick", 1)], 1, 1);
    simulation.run_to(3300);
    assert_eq!(simulation.turns(both), 1);
}

/// Rivals for a pool of two, whose workers all wait in dequeue.
fn waiting_rivals<const COUNT: usize>(needs: [u64; COUNT]) -> (Simulation, [WorkerId; COUNT]) {
    let mut simulation = Simulation::limited("r1", 2);
    let workers = needs.map(|count| simulation.deploy(1, &[need("r1", count)], 1).unwrap());
    simulation.run_to(0);
    (simulation, workers)
}

#[test]
fn nobody_is_woken_for_a_running_batchs_pools_or_for_another_need() {
    let (mut simulation, [running, late]) = waiting_rivals([2, 2]);
    simulation.fill(running, 1);
    simulation.run_to(0);
    simulation.fill(late, 1);
    assert_eq!(simulation.woken, []);

    let (mut simulation, [large, small]) = waiting_rivals([2, 1]);
    simulation.fill(large, 1);
    simulation.fill(small, 1);
    assert_eq!(simulation.woken, [large]);
    assert!(!simulation.dequeue(small, true));
}

#[test]
fn pool_waits_for_an_absent_worker_for_a_sixteenth_of_a_batch() {
    let mut simulation = Simulation::default();
    let [absent, rival] =
        [1, 4].map(|priority| simulation.backlogged(priority, &[need("r1", 1)], 1, 3));
    for worker in [rival, absent] {
        assert!(simulation.dequeue(worker, true));
        simulation.now = simulation.now.after(ms(160));
        simulation.dequeue(absent + rival - worker, true);
        simulation.release(worker);
    }
    simulation.woken.clear();
    assert_eq!(simulation.arbiter.next_deadline(), simulation.now.after(ms(10)));
    simulation.now = simulation.arbiter.next_deadline();
    simulation.settle();
    assert_eq!(simulation.woken, [rival]);
    simulation.run_to(400);
    assert_eq!((simulation.turns(absent), simulation.turns(rival)), (3, 3));
}

#[test]
fn member_that_comes_too_late_for_its_turn_and_its_work_still_competes() {
    let mut simulation = Simulation { now: Instant(1), ..Simulation::default() };
    let rival = simulation.backlogged(1, &[need("r1", 1)], 1, 1);
    let selector = Rc::new(RefCell::new(Selection::new(true)));
    let model = simulation.add_model(&ModelOptions::default());
    let options = InstanceOptions { needs: vec![need("r1", 1)], ..Default::default() };
    let member = simulation.add_instance(model, &options, ms(1), Some(&selector)).unwrap();
    simulation.enqueue(model, Payload { timeout: ms(2), ..Payload::default() }).unwrap();
    simulation.now = Instant::ZERO.after(ms(1));
    assert!(simulation.dequeue(rival, false));
    simulation.release(rival);

    // The selector's worker is the first to learn that the payload has expired.
    simulation.now = Instant::ZERO.after(ms(3));
    assert!(
        simulation.with_batch(member, |it, id, batch, pools| it.take(id, batch, pools)).is_err()
    );
    simulation.woken.clear();
    simulation.fill(model, 1);
    assert_eq!(simulation.woken, [member]);
}

#[test]
fn ample_shared_pool_neither_holds_back_nor_blurs_priority() {
    let mut simulation = Simulation::limited("host", 1000);
    let on = |gpu| [need(gpu, 1), need("host", 1)];
    let [a, b] = [1, 4].map(|priority| simulation.backlogged(priority, &on("gpu0"), 10, 500));
    let elsewhere = simulation.backlogged(1, &on("gpu1"), 1, 6000);
    simulation.run_to(4999);
    assert_eq!([a, b, elsewhere].map(|it| simulation.turns(it)), [400, 100, 5000]);
}

/// One model, whose instances each need 1 of a pool for each unit of cost.
fn scaling(limits: &[(&str, u64)]) -> Simulation {
    let mut simulation = Simulation::default();
    simulation.add_model(&ModelOptions::default());
    for &(name, limit) in limits {
        simulation.set_limit(name, limit);
        let needs = vec![Need { count_per_cost: 1, ..need(name, 0) }];
        simulation.add_worker(0, &InstanceOptions { needs, ..Default::default() }, ms(1)).unwrap();
    }
    simulation
}

fn costing(cost: u64) -> Payload {
    Payload { data: cost as usize, cost, key: cost, ..Payload::default() }
}

#[test]
fn nested_payload_passes_one_that_does_not_fit() {
    let mut simulation = scaling(&[("r1", 10)]);
    let outer = simulation.backlogged(1, &[need("r1", 4)], 100, 1);
    assert!(simulation.dequeue(outer, true));
    simulation.enqueue(0, costing(8)).unwrap();
    simulation.enqueue(0, Payload { nested: true, ..costing(1) }).unwrap();
    simulation.run_to(0);
    assert_eq!(simulation.started[1].data, [1]);
}

#[test]
fn small_instance_passes_a_key_that_it_cannot_hold() {
    let mut simulation = scaling(&[("small", 10), ("large", 100)]);
    simulation.enqueue(0, costing(50)).unwrap();
    simulation.enqueue(0, costing(1)).unwrap();
    assert!(simulation.dequeue(0, true));
    assert_eq!(simulation.started[0].data, [1]);
}

#[test]
fn absent_worker_loses_its_turn_though_its_need_changes() {
    let mut simulation = scaling(&[("r1", 10)]);
    // Its first batch puts the rival far behind in the line.
    let rival = simulation.backlogged(100, &[need("r1", 10)], 1, 1);
    assert!(simulation.dequeue(rival, true));
    simulation.release(rival);
    let tickets = [1, 2, 3].map(|cost| simulation.enqueue(0, costing(cost)).unwrap());
    assert!(simulation.dequeue(0, true));
    simulation.release(0);
    simulation.fill(rival, 1);
    assert!(!simulation.dequeue(rival, true));
    simulation.now = Instant(30_000);
    simulation.with(0, |model, _| model.queue.cancel(tickets[1])).unwrap();
    assert_eq!(simulation.woken, []);
    simulation.now = Instant(60_000);
    simulation.settle();
    assert_eq!(simulation.woken, [rival]);
}

#[test]
fn wait_is_split_by_cause() {
    let mut simulation = Simulation::default();
    let batch = BatchOptions { max_size: 2, max_delay: ms(10), ..BatchOptions::default() };
    simulation.add_model(&ModelOptions { batch, ..ModelOptions::default() });
    let options = InstanceOptions { needs: vec![need("gpu", 1)], ..Default::default() };
    simulation.add_worker(0, &options, ms(30)).unwrap();
    let payload = Payload::default();
    (0..3).for_each(|_| _ = simulation.enqueue(0, payload).unwrap());
    simulation.run_to(1);
    // The third fills until 10, has no instance until 30, and no pool until the rival's end.
    simulation.backlogged(1, &[need("gpu", 1)], 100, 1);
    simulation.run_to(1000);
    assert_eq!(simulation.batches(), [(2, 0), (1, 30), (1, 130)]);
    let it = simulation.models[0].stats().counters;
    let waits = [it.wait, it.wait_to_fill, it.wait_for_instance, it.wait_for_pool];
    let in_ms = waits.map(|wait| (wait.count(), (wait.sum + 500_000) / 1_000_000));
    assert_eq!(in_ms, [(3, 130), (3, 10), (3, 20), (3, 100)]);
}

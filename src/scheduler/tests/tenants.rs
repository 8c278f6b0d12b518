//! Tenants' shares of the model and of its queue. Batches take 1 ms.

use fastrand::Rng;

use super::simulation::{Simulation, batches_of, ms};
use crate::error::Status;
use crate::scheduler::options::*;

fn of(tenant: u64, data: usize) -> Payload {
    Payload { tenant, data, ..Payload::default() }
}

fn limited(size: u64, cost: u64, max_size: u32) -> Simulation {
    let options = ModelOptions { limit: QueueLimit { size, cost }, ..batches_of(max_size) };
    Simulation::of_one_instance(&options, ms(1))
}

fn set_weight(simulation: &mut Simulation, tenant: u64, weight: u32) {
    simulation.with(0, |model, _| model.queue.set_tenant_weight(tenant, weight)).unwrap();
}

/// The cost that a tenant was served from a time on.
fn served(simulation: &Simulation, tenant: u64, from_ms: u64) -> f64 {
    let batches = simulation.started.iter().filter(|batch| batch.ms >= from_ms);
    let payloads = batches.flat_map(|batch| &batch.payloads).filter(|it| it.tenant == tenant);
    payloads.map(|it| it.cost as f64).sum()
}

#[track_caller]
fn assert_near(ratio: f64, expected: f64) {
    assert!((ratio / expected - 1.0).abs() <= 0.1, "{ratio} is not {expected}");
}

#[test]
fn flooding_tenant_shares_batches() {
    for (flooder, batches_before) in [(0, 0), (1, 0), (1, 20)] {
        let mut simulation = limited(1000, UNLIMITED, 8);
        let flood = |simulation: &mut Simulation| {
            (0..).take_while(|&data| simulation.enqueue(0, of(flooder, data)).is_ok()).count()
        };
        for _ in 0..batches_before {
            flood(&mut simulation);
            simulation.dequeue(0, false);
            simulation.release(0);
        }
        let newest = flood(&mut simulation) - 1;
        (0..4).for_each(|data| _ = simulation.enqueue(0, of(2, data)).unwrap());
        assert!(
            simulation
                .dropped
                .iter()
                .map(|it| (it.0, it.1))
                .eq((0..4).map(|it| (newest - it, Status::Full)))
        );
        simulation.dequeue(0, false);
        let tenants = simulation.started.last().unwrap().payloads.iter().map(|it| it.tenant);
        assert_eq!(tenants.filter(|&it| it == 2).count(), 4);
        assert_eq!(simulation.workers[0].batch.rows, 8);
    }
}

#[test]
fn tenant_weights_share_cost() {
    let mut simulation = limited(UNLIMITED, UNLIMITED, 8);
    set_weight(&mut simulation, 1, 3);
    for (tenant, cost) in [(2, 100), (1, 10)] {
        (0..2000)
            .for_each(|_| _ = simulation.enqueue(0, Payload { cost, ..of(tenant, 0) }).unwrap());
    }
    simulation.run_to(100);
    assert_near(served(&simulation, 1, 0) / served(&simulation, 2, 0), 3.0);
    set_weight(&mut simulation, 1, 1);
    simulation.run_to(200);
    assert_near(served(&simulation, 1, 101) / served(&simulation, 2, 101), 1.0);
}

/// Two tenants flood at different rates, and most of their payloads expire or give way.
#[test]
fn shares_hold_under_overload_whatever_the_keys_and_the_order() {
    for (keys, by_deadline, size) in
        [(1, false, UNLIMITED), (12, false, UNLIMITED), (3, true, UNLIMITED), (3, false, 500)]
    {
        let limit = QueueLimit { size, cost: UNLIMITED };
        let options = ModelOptions { limit, earliest_deadline_first: by_deadline, ..batches_of(8) };
        let (mut simulation, mut random) =
            (Simulation::of_one_instance(&options, ms(1)), Rng::with_seed(1));
        set_weight(&mut simulation, 2, 2);
        for now in 1..=600 {
            for (tenant, count) in [(1, 60), (2, 12), (3, usize::from(now % 10 == 0))] {
                for _ in 0..count {
                    let (key, timeout) = (random.u64(..keys), ms(random.u64(40..60)));
                    let _ = simulation.enqueue(0, Payload { key, timeout, ..of(tenant, now) });
                }
            }
            simulation.run_to(now as u64);
        }
        assert_near(served(&simulation, 2, 100) / served(&simulation, 1, 100), 2.0);
        let waits = simulation.started.iter().flat_map(|batch| {
            let light = batch.payloads.iter().filter(|it| it.tenant == 3);
            light.map(|it| batch.ms + 1 - it.data as u64)
        });
        let waits: Vec<u64> = waits.collect();
        assert!(waits.len() >= 59 && waits.iter().all(|&wait| wait <= 3), "{keys}: {waits:?}");
    }
}

#[test]
fn idle_tenant_saves_no_credit() {
    let mut simulation = limited(UNLIMITED, UNLIMITED, 1);
    // A payload that cannot run keeps its tenant known all the time.
    let idle = InstanceOptions { not_ready: true, ..InstanceOptions::default() };
    simulation.add_worker(0, &idle, ms(1)).unwrap();
    simulation.with(0, |model, _| model.enqueue(&of(2, 0), Some(1))).unwrap();
    (0..1000).for_each(|data| _ = simulation.enqueue(0, of(1, data)).unwrap());
    simulation.run_to(500);
    (0..1000).for_each(|data| _ = simulation.enqueue(0, of(2, data)).unwrap());
    simulation.run_to(600);
    assert_near(served(&simulation, 2, 501) / served(&simulation, 1, 501), 1.0);
}

#[test]
fn tenants_that_come_and_go_do_not_starve_one_that_stays() {
    let mut simulation = limited(UNLIMITED, UNLIMITED, 4);
    (0..1000).for_each(|data| _ = simulation.enqueue(0, of(1, data)).unwrap());
    let mut newcomers = 2..;
    for now in 0..400 {
        while simulation.models[0].stats().tenants < 8 {
            simulation.enqueue(0, of(newcomers.next().unwrap(), 0)).unwrap();
        }
        simulation.run_to(now);
    }
    // Of 1,600 rows, an eighth is its share.
    assert!(served(&simulation, 1, 0) >= 120.0, "{}", served(&simulation, 1, 0));
}

#[test]
fn tenant_keeps_its_own_order() {
    let options = ModelOptions { earliest_deadline_first: true, ..batches_of(4) };
    let mut simulation = Simulation::of_one_instance(&options, ms(1));
    for (data, tenant) in (0..400).zip([1, 2].into_iter().cycle()) {
        let timeout = ms(10_000 - data as u64);
        simulation.enqueue(0, Payload { timeout, ..of(tenant, data) }).unwrap();
    }
    simulation.run_to(1000);
    let payloads = simulation.started.iter().flat_map(|batch| &batch.payloads);
    assert!(payloads.filter(|it| it.tenant == 1).map(|it| it.data).eq((0..400).step_by(2).rev()));
}

#[test]
fn costly_payload_takes_as_many_places_as_it_needs() {
    let mut simulation = limited(UNLIMITED, 100, 1);
    (0..100).for_each(|data| _ = simulation.enqueue(0, of(1, data)).unwrap());
    let costly = Payload { cost: 30, ..of(2, 0) };
    let room = simulation.with(0, |model, pools| model.room(&costly, None, pools)).unwrap();
    let accepted = (0..9).take_while(|_| simulation.enqueue(0, costly).is_ok()).count();
    assert_eq!((room.cost, accepted, simulation.dropped.len()), (60, 2, 60));
}

#[test]
fn limit_of_a_level_is_shared_among_the_tenants_on_that_level() {
    let level =
        LevelOptions { limit: QueueLimit { size: 4, cost: UNLIMITED }, ..Default::default() };
    let options = ModelOptions { levels: vec![level, LevelOptions::default()], ..batches_of(1) };
    let mut simulation = Simulation::of_one_instance(&options, ms(1));
    let mut send =
        |tenant, level, data| simulation.enqueue(0, Payload { level, ..of(tenant, data) }).is_ok();
    assert!((0..4).all(|data| send(1, 1, data)) && (4..100).all(|data| send(2, 2, data)));
    assert_eq!(
        [send(2, 1, 100), send(2, 1, 101), send(2, 1, 102), send(1, 1, 103)],
        [true, true, false, false]
    );
    assert!(simulation.dropped.iter().map(|it| it.0).eq([3, 2]));
}

//! Forming batches, and the queue policy. Times are in ms; a batch is (rows, start).

use super::simulation::{Simulation, ms};
use crate::error::Status;
use crate::scheduler::options::*;
use crate::sync::Timeout;

fn batching(max_size: u32, preferred: &[u32], delay_ms: u64) -> ModelOptions {
    let (preferred_sizes, max_delay) = (preferred.to_vec(), ms(delay_ms));
    let batch = BatchOptions { max_size, preferred_sizes, max_delay, ..BatchOptions::default() };
    ModelOptions { batch, ..ModelOptions::default() }
}

fn rows(rows: u32) -> Payload {
    Payload { rows, ..Payload::default() }
}

fn one_instance(options: &ModelOptions, batch_ms: u64) -> Simulation {
    Simulation::of_one_instance(options, ms(batch_ms))
}

/// Payloads that arrive at one time are all queued before the worker looks. Their data is their
/// position, and those that are refused are left out.
fn play(options: &ModelOptions, batch_ms: u64, arrivals: &[(Payload, u64)]) -> Simulation {
    let mut simulation = one_instance(options, batch_ms);
    for (data, &(payload, at)) in arrivals.iter().enumerate() {
        if at > simulation.ms() {
            simulation.run_to(at);
        }
        let _ = simulation.enqueue(0, Payload { data, ..payload });
    }
    simulation.run_to(100_000);
    simulation
}

fn contents(simulation: &Simulation) -> Vec<&[usize]> {
    simulation.started.iter().map(|batch| &batch.data[..]).collect()
}

#[test]
fn lone_payload_waits_unless_preferred() {
    for (size, start) in [(2, 0), (6, 0), (7, 0), (1, 10_000), (3, 10_000)] {
        let simulation = play(&batching(8, &[2, 6], 10_000), 0, &[(rows(size), 0)]);
        assert_eq!(simulation.batches(), [(size.into(), start)]);
    }
}

#[test]
fn delay_runs_from_oldest() {
    let simulation = play(&batching(8, &[2, 6], 10_000), 0, &[(rows(1), 0), (rows(3), 1000)]);
    assert_eq!(simulation.batches(), [(4, 10_000)]);
}

#[test]
fn cut_before_passing_largest_preferred() {
    let after =
        |second| play(&batching(8, &[2, 6], 10_000), 0, &[(rows(3), 0), (rows(second), 1000)]);
    assert_eq!(after(7).batches(), [(3, 1000), (7, 1000)]);
    assert_eq!(after(4).batches(), [(3, 1000), (4, 11_000)]);
}

#[test]
fn no_delay_takes_preferred_prefix() {
    let queued = |count| play(&batching(8, &[4, 6], 0), 0, &vec![(rows(1), 0); count]).batches();
    assert_eq!(queued(3), [(3, 0)]);
    assert_eq!(queued(4), [(4, 0)]);
    assert_eq!(queued(5), [(4, 0), (1, 0)]);
    assert_eq!(queued(7), [(6, 0), (1, 0)]);
}

#[test]
fn batch_forms_when_taken() {
    let arrivals = [vec![(rows(1), 0)], vec![(rows(1), 10); 11]].concat();
    assert_eq!(play(&batching(100, &[], 0), 100, &arrivals).batches(), [(1, 0), (11, 100)]);
}

#[test]
fn keys_batch_separately() {
    let arrivals = [7, 8, 7, 8].map(|key| (Payload { key, ..rows(1) }, 0));
    let simulation = play(&batching(2, &[], 10_000), 0, &arrivals);
    assert_eq!(simulation.batches(), [(2, 0), (2, 0)]);
    assert_eq!(contents(&simulation), [[0, 2], [1, 3]]);
}

#[test]
fn padded_cost_budget() {
    let mut options = batching(32, &[], 0);
    (options.batch.max_cost, options.batch.padded) = (512, true);
    let arrivals = [100, 100, 200, 10].map(|cost| (Payload { cost, ..rows(1) }, 0));
    assert_eq!(contents(&play(&options, 0, &arrivals)), [[0, 1], [2, 3]]);
}

#[test]
fn queue_limit_counts_all_waiting() {
    let mut options = batching(32, &[], 0);
    options.limit.size = 8;
    let simulation = play(&options, 5000, &[vec![(rows(8), 0)], vec![(rows(1), 500); 10]].concat());
    assert_eq!(simulation.batches(), [(8, 0), (8, 5000)]);
    assert_eq!(simulation.models[0].stats().accepted, 9);
}

#[test]
fn expiry_drops_or_demotes() {
    let with_demote = |demote| {
        let level = LevelOptions { timeout: ms(100), demote, ..LevelOptions::default() };
        let options = ModelOptions { levels: vec![level], ..batching(32, &[4, 8], 10_000) };
        play(&options, 0, &[(rows(1), 0), (rows(2), 200), (rows(2), 200)])
    };
    assert_eq!(with_demote(false).dropped, [(0, Status::Expired, 100)]);
    assert_eq!(with_demote(false).batches(), [(4, 200)]);
    assert_eq!(with_demote(true).dropped, []);
    assert_eq!(with_demote(true).batches(), [(4, 200), (1, 10_000)]);
}

#[test]
fn urgent_level_goes_first() {
    let options =
        ModelOptions { levels: vec![LevelOptions::default(); 2], ..batching(32, &[4, 8], 10_000) };
    let at_level = |level, size| Payload { level, ..rows(size) };
    let arrivals = [(at_level(2, 2), 0), (at_level(2, 1), 100), (at_level(1, 2), 300)];
    let simulation = play(&options, 0, &arrivals);
    assert_eq!(simulation.batches(), [(4, 300), (1, 10_100)]);
    assert_eq!(contents(&simulation)[0], [2, 0]);
}

#[test]
fn expiry_is_on_time_while_busy() {
    let mut options = batching(1, &[], 0);
    options.levels[0].timeout = ms(1000);
    let simulation = play(&options, 8000, &[(rows(1), 0), (rows(1), 2000)]);
    assert_eq!(simulation.dropped, [(1, Status::Expired, 3000)]);
}

#[test]
fn control_goes_before_backlog() {
    let mut simulation = one_instance(&batching(8, &[], 0), 1);
    simulation.fill(0, 1000);
    let exit = Payload { data: 1000, operation: Operation::Exit, ..rows(1) };
    simulation.with(0, |model, _| model.enqueue(&exit, Some(0))).unwrap();
    simulation.run_to(0);
    assert_eq!(contents(&simulation), [[1000]]);
}

#[test]
fn handed_back_payloads_keep_their_place() {
    let mut simulation = one_instance(&batching(4, &[], 0), 10);
    simulation.fill(0, 4);
    simulation.run_to(5);
    simulation.enqueue(0, Payload { data: 4, ..rows(1) }).unwrap();
    simulation
        .with_batch(0, |model, id, batch, _| model.hand_back(id, batch, (&[2, 3], &[])))
        .unwrap();
    simulation.run_to(100);
    assert_eq!(contents(&simulation)[1], [2, 3, 4]);
}

#[test]
fn completion_keeps_arrival_order() {
    let options = ModelOptions { ordered_completion: true, ..batching(4, &[], 0) };
    let mut simulation = one_instance(&options, 400);
    simulation.add_worker(0, &InstanceOptions::default(), ms(100)).unwrap();
    simulation.fill(0, 12);
    simulation.run_to(399);
    assert_eq!(
        (simulation.models[0].stats().counters.completed, simulation.completed.len()),
        (8, 0)
    );
    simulation.run_to(400);
    assert_eq!(simulation.completed, (0..12).collect::<Vec<_>>());
}

#[test]
fn only_as_many_workers_wake_as_there_are_batches() {
    let mut simulation = one_instance(&batching(4, &[], 0), 10);
    for _ in 0..7 {
        simulation.add_worker(0, &InstanceOptions::default(), ms(10)).unwrap();
    }
    simulation.run_to(0);
    simulation.fill(0, 9);
    assert_eq!(simulation.woken.len(), 3);
}

#[test]
fn payload_that_was_handed_back_expires_only_for_the_time_that_it_waited() {
    let mut simulation = Simulation::default();
    simulation.add_model(&ModelOptions::default());
    simulation.add_worker(0, &InstanceOptions::default(), Timeout::FOREVER).unwrap();
    simulation.enqueue(0, Payload { timeout: ms(10), ..Payload::default() }).unwrap();
    for _ in 0..3 {
        simulation.now = simulation.now.after(ms(3));
        assert!(simulation.dequeue(0, false));
        simulation.now = simulation.now.after(ms(100));
        simulation.with_batch(0, |it, id, batch, _| it.hand_back(id, batch, (&[0], &[]))).unwrap();
        simulation.release(0);
    }
    simulation.workers.clear();
    simulation.run_to(1000);
    assert_eq!(simulation.dropped, [(0, Status::Expired, 310)]);
}

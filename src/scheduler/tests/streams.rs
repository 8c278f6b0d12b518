//! Streams. The model adds up the inputs of each stream, and a payload's data is its input. There is
//! one instance with 4 slots and batches of up to 4, which take 1 ms, unless a test says otherwise.

use std::collections::{BTreeMap, BTreeSet};

use super::simulation::{Doing, Simulation, batches_of, ms, need};
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::sync::Timeout;

fn with_idle_timeout(idle_timeout: Timeout) -> ModelOptions {
    ModelOptions { streams: StreamOptions { idle_timeout, max_backlog: 1024 }, ..batches_of(4) }
}

fn standard() -> Simulation {
    Simulation::of_one_instance(&with_idle_timeout(Timeout::FOREVER), ms(1))
}

/// `flags` has an `f` for a first payload, and an `l` for a last.
fn chunk(stream: u64, flags: &str, input: usize) -> Payload {
    let chunk =
        Chunk { stream, is_first: flags.contains('f'), is_last: flags.contains('l'), slot: 0 };
    Payload { data: input, chunk, ..Payload::default() }
}

fn send(simulation: &mut Simulation, stream: u64, flags: &str, input: usize) -> Result<Ticket> {
    simulation.enqueue(0, chunk(stream, flags, input))
}

/// Its inputs are the stream's id, and then 1 each.
fn send_stream(simulation: &mut Simulation, stream: u64, length: usize) {
    for index in 0..length {
        let flags = [("f", 0), ("l", length - 1)].map(|it| if it.1 == index { it.0 } else { "" });
        send(simulation, stream, &flags.concat(), if index == 0 { stream as usize } else { 1 })
            .unwrap();
    }
}

/// Plays the model, which has one sum for each slot. Returns each stream that ended, with its sum.
fn ends(simulation: &Simulation) -> Vec<(u64, usize, StreamEnd)> {
    let (mut sums, mut ends) = (BTreeMap::new(), Vec::new());
    for batch in &simulation.started {
        let streams: BTreeSet<u64> = batch.payloads.iter().map(|it| it.chunk.stream).collect();
        assert_eq!(streams.len(), batch.payloads.len(), "a stream meets itself");
        for &Payload { data, chunk, .. } in &batch.payloads {
            let slot = (batch.worker, chunk.slot);
            assert_eq!(
                chunk.is_first,
                !sums.contains_key(&slot),
                "the slot's state is not its own"
            );
            *sums.entry(slot).or_insert(0) += data;
            if chunk.is_last {
                ends.push((chunk.stream, sums.remove(&slot).unwrap(), StreamEnd::Finished));
            }
        }
        if let Some((stream, slot, reason)) = batch.ended {
            ends.push((stream, sums.remove(&(batch.worker, slot)).unwrap(), reason));
        }
    }
    ends
}

fn sizes(simulation: &Simulation) -> Vec<usize> {
    simulation.started.iter().map(|batch| batch.data.len()).collect()
}

fn drops(simulation: &Simulation) -> Vec<(usize, Status)> {
    simulation.dropped.iter().map(|it| (it.0, it.1)).collect()
}

#[test]
fn stream_never_meets_itself_in_a_batch() {
    let mut simulation = Simulation::default();
    simulation.add_model(&batches_of(4));
    let options = InstanceOptions { stream_slots: 8, ..InstanceOptions::default() };
    for batch_ms in [1, 2] {
        simulation.add_worker(0, &options, ms(batch_ms)).unwrap();
    }
    (1..=64).for_each(|stream| send_stream(&mut simulation, stream, 20));
    simulation.run_to(10_000);
    let mut ends = ends(&simulation);
    ends.sort_by_key(|it| it.0);
    assert!(ends.into_iter().eq((1..=64).map(|it| (it, it as usize + 19, StreamEnd::Finished))));
    assert!(simulation.turns(0) > 0 && simulation.turns(1) > 0);
}

#[test]
fn unknown_stream_is_refused() {
    let mut simulation = standard();
    send_stream(&mut simulation, 8, 2);
    for has_run in [false, true] {
        for stream in [7, 8] {
            let error = send(&mut simulation, stream, "", 1).unwrap_err();
            assert_eq!(error.status, Status::NotFound);
            assert!(error.text().contains(&format!("stream {stream} ")), "{has_run}: {error}");
        }
        simulation.run_to(10);
    }
}

#[test]
fn second_start_restarts() {
    let mut simulation = standard();
    for (flags, input) in [("f", 1), ("", 2), ("f", 42), ("l", 9)] {
        send(&mut simulation, 1, flags, input).unwrap();
    }
    simulation.run_to(100);
    assert_eq!(ends(&simulation), [(1, 3, StreamEnd::Restarted), (1, 51, StreamEnd::Finished)]);
}

#[test]
fn fifth_stream_waits_for_a_slot() {
    let mut simulation = standard();
    (1..=5).for_each(|stream| send_stream(&mut simulation, stream, 3));
    simulation.run_to(100);
    assert_eq!(sizes(&simulation), [4, 4, 4, 1, 1, 1]);
    assert_eq!(ends(&simulation)[4], (5, 7, StreamEnd::Finished));
}

#[test]
fn freed_slot_is_refilled_at_once() {
    let mut simulation = standard();
    (1..).zip([3, 2, 2, 3, 1, 1]).for_each(|it| send_stream(&mut simulation, it.0, it.1));
    simulation.run_to(100);
    assert_eq!((sizes(&simulation), ends(&simulation).len()), (vec![4, 4, 4], 6));
}

#[test]
fn reused_id_is_a_new_stream() {
    let mut simulation = standard();
    for (flags, input) in [("f", 1), ("l", 2), ("f", 10), ("l", 20)] {
        send(&mut simulation, 1, flags, input).unwrap();
    }
    simulation.run_to(100);
    assert_eq!(ends(&simulation), [(1, 3, StreamEnd::Finished), (1, 30, StreamEnd::Finished)]);
}

#[test]
fn idle_stream_ends_and_the_worker_hears() {
    let mut simulation = Simulation::of_one_instance(&with_idle_timeout(ms(5000)), ms(0));
    (1..=5).for_each(|stream| _ = send(&mut simulation, stream, "f", 1).unwrap());
    for time in [2500, 5000] {
        simulation.run_to(time);
        (2..=4).for_each(|stream| _ = send(&mut simulation, stream, "", 1).unwrap());
    }
    simulation.run_to(6000);
    assert_eq!(send(&mut simulation, 1, "", 1).unwrap_err().status, Status::NotFound);
    assert_eq!(ends(&simulation), [(1, 1, StreamEnd::Idle)]);
    let find = |stream| {
        let batches = simulation.started.iter();
        let payloads =
            batches.flat_map(|batch| batch.payloads.iter().map(|it| (it.chunk, batch.ms)));
        payloads.filter(|it| it.0.stream == stream).map(|it| (it.0.slot, it.1)).next().unwrap()
    };
    assert_eq!(find(5), (find(1).0, 5000));
}

#[test]
fn queued_stream_is_not_idle() {
    let mut simulation = Simulation::default();
    let options = InstanceOptions { needs: vec![need("gpu", 1)], ..InstanceOptions::default() };
    for batch_ms in [1, 3000] {
        let model = simulation.add_model(&with_idle_timeout(ms(1000)));
        simulation.add_worker(model, &options, ms(batch_ms)).unwrap();
    }
    send(&mut simulation, 1, "f", 1).unwrap();
    simulation.run_to(10);
    simulation.fill(1, 1);
    simulation.run_to(11);
    send(&mut simulation, 1, "l", 2).unwrap();
    simulation.run_to(10_000);
    assert_eq!(simulation.started.remove(1).worker, 1);
    assert_eq!(ends(&simulation), [(1, 3, StreamEnd::Finished)]);
    assert_eq!(simulation.started[1].ms, 3010);
}

#[test]
fn dropped_chunk_breaks_its_stream() {
    let mut simulation = Simulation::of_one_instance(&batches_of(4), ms(10));
    send(&mut simulation, 1, "f", 1).unwrap();
    simulation.enqueue(0, Payload { timeout: ms(5), ..chunk(1, "", 2) }).unwrap();
    send(&mut simulation, 1, "", 3).unwrap();
    send(&mut simulation, 1, "l", 4).unwrap();
    simulation.run_to(100);
    assert_eq!(ends(&simulation), [(1, 1, StreamEnd::Broken)]);
    let broken = Status::InvalidState;
    assert_eq!(drops(&simulation), [(2, Status::Expired), (3, broken), (4, broken)]);
}

#[test]
fn stream_that_no_worker_has_seen_needs_no_notice() {
    let mut simulation = standard();
    let first = send(&mut simulation, 1, "f", 1).unwrap();
    send(&mut simulation, 1, "", 2).unwrap();
    simulation.with(0, |model, _| model.queue.cancel(first)).unwrap();
    simulation.run_to(100);
    assert_eq!((simulation.started.len(), simulation.dropped.len()), (0, 2));
    assert_eq!(simulation.models[0].stats().streams_in_slots, 0);
}

#[test]
fn full_backlog_refuses_a_stream_unless_a_larger_tenant_gives_way() {
    let streams = StreamOptions { max_backlog: 4, ..StreamOptions::default() };
    let mut simulation =
        Simulation::of_one_instance(&ModelOptions { streams, ..batches_of(1) }, ms(1));
    let mut begin = |stream, tenant| {
        simulation.enqueue(0, Payload { tenant, ..chunk(stream, "fl", stream as usize) }).map(drop)
    };
    (1..=5).for_each(|stream| begin(stream, 1).unwrap());
    assert_eq!(begin(6, 1).unwrap_err().status, Status::Full);
    begin(7, 2).unwrap();
    simulation.run_to(100);
    assert_eq!(drops(&simulation), [(5, Status::Full)]);
    assert!(ends(&simulation).iter().map(|it| it.0).eq([1, 2, 7, 3, 4]));
}

#[test]
fn backlog_cannot_keep_a_stream_with_a_slot_out_of_the_queue() {
    let limit = QueueLimit { size: 2, cost: UNLIMITED };
    let mut simulation =
        Simulation::of_one_instance(&ModelOptions { limit, ..batches_of(1) }, ms(1));
    send(&mut simulation, 1, "f", 1).unwrap();
    simulation.run_to(5);
    send_stream(&mut simulation, 2, 2);
    send(&mut simulation, 1, "", 1).unwrap();
    assert_eq!(send(&mut simulation, 1, "l", 1).unwrap_err().status, Status::Full);
    simulation.run_to(10);
    send(&mut simulation, 1, "l", 1).unwrap();
    simulation.run_to(20);
    assert_eq!(ends(&simulation), [(1, 3, StreamEnd::Finished), (2, 3, StreamEnd::Finished)]);
}

#[test]
fn draining_instance_takes_no_new_stream_and_lets_its_own_end() {
    let mut simulation = standard();
    send(&mut simulation, 1, "f", 1).unwrap();
    simulation.run_to(5);
    simulation.with(0, |model, pools| model.close_instance(0, CloseMode::Drain, pools));
    send_stream(&mut simulation, 2, 1);
    simulation.run_to(10);
    assert_eq!((sizes(&simulation), simulation.workers[0].doing), (vec![1], Doing::Waiting));
    send(&mut simulation, 1, "l", 2).unwrap();
    simulation.run_to(15);
    assert_eq!(simulation.workers[0].doing, Doing::Done);
    simulation.add_worker(0, &InstanceOptions::default(), ms(1)).unwrap();
    simulation.run_to(20);
    assert_eq!(ends(&simulation), [(1, 3, StreamEnd::Finished), (2, 2, StreamEnd::Finished)]);
}

#[test]
fn draining_model_refuses_only_new_streams() {
    let mut simulation = Simulation::of_one_instance(&with_idle_timeout(ms(50)), ms(1));
    (1..=5).for_each(|stream| _ = send(&mut simulation, stream, "f", 1).unwrap());
    simulation.with(0, |model, _| model.close(CloseMode::Drain, Status::Removed, false));
    assert_eq!(send(&mut simulation, 6, "f", 1).unwrap_err().status, Status::Closed);
    (2..=5).for_each(|stream| _ = send(&mut simulation, stream, "l", 1).unwrap());
    simulation.run_to(50);
    assert!(ends(&simulation).len() == 4 && !simulation.models[0].is_finished());
    simulation.run_to(51);
    assert!(ends(&simulation)[4] == (1, 1, StreamEnd::Idle) && simulation.models[0].is_finished());
}

#[test]
fn worker_hears_of_an_abort_before_it_is_told_to_stop() {
    let mut simulation = standard();
    (1..=5).for_each(|stream| send_stream(&mut simulation, stream, 2));
    simulation.dequeue(0, true);
    simulation.with(0, |model, _| model.close(CloseMode::Abort, Status::Removed, false));
    assert!(drops(&simulation).iter().map(|it| it.1).eq([Status::Removed; 6]));
    simulation.run_to(100);
    let mut ends = ends(&simulation);
    ends.sort_by_key(|it| it.0);
    assert!(ends.into_iter().eq((1..=4).map(|it| (it, it as usize, StreamEnd::Closed))));
    assert_eq!(simulation.workers[0].doing, Doing::Done);
}

#[test]
fn nothing_waits_for_the_notices_of_an_aborted_instance() {
    let mut simulation = standard();
    send(&mut simulation, 1, "f", 1).unwrap();
    simulation.run_to(5);
    simulation.with(0, |model, pools| model.close_instance(0, CloseMode::Abort, pools));
    let other = simulation.add_worker(0, &InstanceOptions::default(), ms(1)).unwrap();
    send(&mut simulation, 1, "fl", 1).unwrap();
    assert!(simulation.dequeue(other, false));
    simulation.release(other);
    simulation.with(0, |model, _| model.close(CloseMode::Drain, Status::Removed, false));
    assert!(simulation.models[0].is_finished());
}

#[test]
fn chunk_too_large_for_its_instance_is_dropped_and_not_left_waiting() {
    let mut simulation = Simulation::default();
    simulation.add_model(&batches_of(4));
    for (pool, limit) in [("small", 2), ("large", 9)] {
        simulation.set_limit(pool, limit);
        let needs = vec![Need { count_per_cost: 1, ..need(pool, 0) }];
        simulation.add_worker(0, &InstanceOptions { needs, ..Default::default() }, ms(1)).unwrap();
    }
    simulation.enqueue(0, Payload { cost: 3, ..chunk(1, "f", 1) }).unwrap();
    assert_eq!(drops(&simulation), [(1, Status::TooLarge)]);
}

//! Deadlines, promotion, and the cancel of a running payload. Times are in ms.

use fastrand::Rng;

use super::fixture::{enqueue, instance, model};
use super::simulation::{Simulation, batches_of, ms};
use crate::error::Status;
use crate::scheduler::Scheduler;
use crate::scheduler::options::*;
use crate::sync::{Instant, Timeout};

fn due_in(deadline_ms: u64) -> Payload {
    Payload { deadline: ms(deadline_ms), ..Payload::default() }
}

/// A model that has run batches of each size up to 8, with no deadline. The time is then 0 again
/// for the batches and drops that it lists.
struct Trained(Simulation, u64);

impl Trained {
    fn new(delay_ms: u64, fixed_ms: u64, row_ms: u64) -> Self {
        let mut options = batches_of(8);
        options.batch.max_delay = ms(delay_ms);
        let mut simulation = Simulation::of_one_instance(&options, ms(fixed_ms));
        simulation.workers[0].ns_per_cost = ms(row_ms).nanos();
        for size in (1..=8).cycle().take(32) {
            simulation.fill(0, size);
            simulation.run_to(simulation.ms() + 100_000);
        }
        simulation.started.clear();
        let start = simulation.ms();
        Self(simulation, start)
    }

    /// Returns the data and the start of each batch.
    fn play(&mut self, deadlines_ms: &[u64]) -> Vec<(Vec<usize>, u64)> {
        for (data, &deadline) in deadlines_ms.iter().enumerate() {
            self.0.enqueue(0, Payload { data, ..due_in(deadline) }).unwrap();
        }
        self.0.run_to(self.1 + 100_000);
        self.0.started.iter().map(|it| (it.data.clone(), it.ms - self.1)).collect()
    }
}

#[test]
fn batch_leaves_in_time_for_its_deadline() {
    let batches = Trained::new(10_000, 1000, 0).play(&[3000]);
    assert!(matches!(batches[..], [(_, 1000..=2000)]), "{batches:?}");
}

#[test]
fn batch_waits_only_briefly_while_nothing_is_known() {
    let mut options = batches_of(8);
    options.batch.max_delay = Timeout::FOREVER;
    let mut simulation = Simulation::of_one_instance(&options, ms(1));
    simulation.enqueue(0, due_in(1000)).unwrap();
    simulation.run_to(1000);
    assert_eq!(simulation.batches(), [(1, 100)]);
}

#[test]
fn batch_does_not_grow_past_its_earliest_deadline() {
    let batches = Trained::new(0, 10, 10).play(&[48, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(batches, [(vec![0, 1, 2], 0), (vec![3, 4, 5, 6, 7], 40)]);
}

#[test]
fn payloads_with_one_deadline_do_not_give_way_to_each_other() {
    let mut model = Trained::new(0, 10, 10);
    assert_eq!(model.play(&[48; 8]), [(vec![0, 1, 2], 0)]);
    assert_eq!(model.0.dropped.len(), 5);
}

#[test]
fn hopeless_payload_is_dropped_when_that_is_known() {
    let mut model = Trained::new(0, 100, 0);
    model.0.fill(0, 1);
    model.0.dequeue(0, true);
    assert_eq!(model.play(&[50, 150, 250]), [(vec![0], 0), (vec![2], 100)]);
    let drops: Vec<_> = model.0.dropped.iter().map(|it| (it.0, it.1, it.2 - model.1)).collect();
    assert!(
        matches!(drops[..], [(0, Status::Expired, 0), (1, Status::Expired, 50..=70)]),
        "{drops:?}"
    );
}

/// A model under a steady load of payloads with deadlines.
#[derive(Clone, Copy, Debug)]
struct Load {
    max_size: u32,
    /// A full batch takes 2 ms, of which this part is the same for any size.
    fixed_part: f64,
    /// A batch's time is off by up to this part.
    noise: f64,
    times_capacity: f64,
    instances: usize,
    keys: u64,
    tenants: u64,
}

const USUAL: Load = Load {
    max_size: 8,
    fixed_part: 1.0,
    noise: 0.05,
    times_capacity: 2.0,
    instances: 1,
    keys: 1,
    tenants: 0,
};

impl Load {
    /// The payloads that were answered in time, as a part of what was possible.
    fn goodput(self) -> f64 {
        const BATCH_NS: f64 = 2e6;
        const BATCHES: f64 = 400.0;
        let (mut simulation, mut random) = (Simulation::default(), Rng::with_seed(1));
        simulation.add_model(&batches_of(self.max_size));
        for _ in 0..self.instances {
            simulation.add_worker(0, &InstanceOptions::default(), ms(0)).unwrap();
        }
        let capacity = BATCHES * f64::from(self.max_size) * self.instances as f64;
        let (mut now, mut sent) = (0.0, 0.0f64);
        while now < BATCHES * BATCH_NS {
            for worker in &mut simulation.workers {
                let time = BATCH_NS * (1.0 + self.noise * (2.0 * random.f64() - 1.0));
                worker.batch_time = Timeout((time * self.fixed_part) as i64);
                worker.ns_per_cost =
                    (time * (1.0 - self.fixed_part)) as u64 / u64::from(self.max_size);
            }
            let (key, tenant) = (random.u64(..self.keys), random.u64(..=self.tenants));
            simulation.enqueue(0, Payload { key, tenant, ..due_in(10) }).unwrap();
            sent += 1.0;
            now -= (1.0 - random.f64()).ln() * BATCHES * BATCH_NS / capacity / self.times_capacity;
            simulation.run_until(Instant(now as u64));
        }
        let counters = simulation.models[0].stats().counters;
        (counters.completed - counters.late) as f64 / capacity.min(sent)
    }
}

#[test]
fn overload_answers_most_in_time() {
    let loads = [
        USUAL,
        Load { fixed_part: 0.7, ..USUAL },
        Load { fixed_part: 0.3, max_size: 32, ..USUAL },
        Load { fixed_part: 0.0, ..USUAL },
        Load { max_size: 1, ..USUAL },
        Load { max_size: 1, keys: 1000, ..USUAL },
        Load { noise: 0.3, ..USUAL },
        Load { times_capacity: 0.8, fixed_part: 0.7, ..USUAL },
        Load { times_capacity: 1.1, fixed_part: 0.7, ..USUAL },
        Load { times_capacity: 10.0, ..USUAL },
        Load { times_capacity: 10.0, fixed_part: 0.5, ..USUAL },
        Load { instances: 3, fixed_part: 0.7, ..USUAL },
        Load { keys: 3, fixed_part: 0.7, ..USUAL },
        Load { tenants: 3, fixed_part: 0.7, ..USUAL },
    ];
    let results = loads.map(|load| (load.goodput(), load));
    results.iter().for_each(|it| println!("{it:.3?}"));
    assert!(results.iter().all(|it| it.0 >= 0.9));
}

#[test]
fn one_slow_batch_is_forgotten() {
    // The slow batch may be the very first, so that nothing speaks against it.
    for (batches_before, slow_batches) in [(0, 1), (1, 1), (50, 1), (50, 3)] {
        let mut simulation = Simulation::of_one_instance(&batches_of(1), ms(1));
        for batch in 0..batches_before + slow_batches {
            let batch_ms = if batch < batches_before { 1 } else { 100 };
            simulation.workers[0].batch_time = ms(batch_ms);
            simulation.enqueue(0, due_in(1000)).unwrap();
            simulation.run_to(simulation.ms() + batch_ms);
        }
        simulation.workers[0].batch_time = ms(1);
        let start = simulation.ms();
        for now in (start..start + 200).step_by(2) {
            simulation.run_to(now);
            simulation.enqueue(0, due_in(5)).unwrap();
        }
        let last_drop = simulation.dropped.last().map_or(start, |it| it.2);
        assert!(last_drop <= start + 10 * 5, "after {batches_before}: {}", last_drop - start);
    }
}

#[test]
fn payloads_that_really_are_hopeless_take_little_of_the_time() {
    let mut model = Trained::new(0, 100, 0);
    for now in (model.1..model.1 + 10_000).step_by(2) {
        model.0.run_to(now);
        model.0.enqueue(0, due_in(5)).unwrap();
    }
    assert!((1..=11).contains(&model.0.started.len()), "{:?}", model.0.batches());
}

#[test]
fn room_says_how_much_can_still_be_in_time() {
    let mut simulation = Simulation::of_one_instance(&batches_of(8), ms(8));
    let in_time = |simulation: &mut Simulation, tenant| {
        let payload = Payload { tenant, ..due_in(100) };
        simulation.with(0, |model, pools| model.room(&payload, None, pools)).unwrap().cost_in_time
    };
    assert_eq!(in_time(&mut simulation, 0), UNLIMITED);
    (0..160).for_each(|_| {
        _ = simulation.enqueue(0, Payload { tenant: 1, ..Payload::default() }).unwrap()
    });
    // One row runs in each ms. Now 72 rows wait, and then none.
    simulation.run_to(80);
    assert_eq!([1, 2].map(|tenant| in_time(&mut simulation, tenant)), [28, 50]);
    simulation.run_to(1000);
    assert_eq!(in_time(&mut simulation, 2), 100);
}

#[test]
fn old_payload_moves_up() {
    for (promote_after, tenant) in [(None, 0), (Some(ms(5000)), 0), (Some(ms(5000)), 7)] {
        let levels = vec![LevelOptions::default(); 2];
        let options = ModelOptions { levels, promote_after, ..batches_of(1) };
        let mut simulation = Simulation::of_one_instance(&options, ms(100));
        simulation
            .enqueue(0, Payload { data: 99, level: 2, tenant, ..Payload::default() })
            .unwrap();
        for now in (0..20_000).step_by(100) {
            simulation.fill(0, 2);
            simulation.run_to(now);
        }
        let start = simulation.started.iter().find(|it| it.data == [99]).map(|it| it.ms);
        assert_eq!(start.map(|it| (5000..=5200).contains(&it)), promote_after.map(|_| true));
    }
}

#[test]
fn running_payload_sees_its_cancel() {
    let scheduler = Scheduler::new(SchedulerOptions::default()).unwrap();
    let (model, log) = model(&scheduler, batches_of(3));
    let tickets = [0, 1, 2].map(|data| enqueue(&model, data));
    let mut batch = instance(&model, &[], None).dequeue(Timeout::NO_WAIT).unwrap();
    assert_eq!([0, 1, 2].map(|index| batch.is_cancelled(index).unwrap()), [false; 3]);
    assert_eq!(model.cancel(tickets[1]).unwrap_err().status, Status::InvalidState);
    assert_eq!([0, 1, 2].map(|index| batch.is_cancelled(index).unwrap()), [false, true, false]);
    batch.hand_back(&[0], &[]).unwrap();
    assert_eq!([0, 1].map(|index| batch.is_cancelled(index).unwrap()), [true, false]);
    batch.release();
    assert_eq!((model.stats().counters.completed, log.0.lock().len()), (2, 0));
}

//! Random histories, checked against the reference: each batch and refusal is the one that the
//! rules give, each payload has one outcome, no pool is overdrawn, and nothing runnable waits.
//! In half of them most payloads are alike, so that batches fill up.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::reference::{Item, Reference};
use super::simulation::{Doing, Simulation, WorkerId, ms, need};
use crate::error::Status;
use crate::scheduler::options::*;
use crate::sync::Timeout;

const POOLS: [&str; 3] = ["a", "b", "c"];
/// The most that a payload costs by itself, and with it the most that an instance needs for one.
const HEAVIEST: u64 = 9;
const LEAST_LIMIT: u64 = HEAVIEST + 6;

struct History {
    random: Rng,
    simulation: Simulation,
    references: Vec<Reference>,
    /// For each worker: its options, and the batch that it holds.
    instances: Vec<(InstanceOptions, Vec<Item>)>,
    limits: BTreeMap<&'static str, u64>,
    /// What each running batch began with. It keeps that, whatever it hands back.
    holds: BTreeMap<WorkerId, Vec<(&'static str, u64)>>,
    /// The model of each accepted payload, by its data, and how often it has ended.
    outcomes: Vec<(usize, u32)>,
    dropped: Vec<usize>,
    is_alike: bool,
    /// Every instance needs the same, so that all of a model's are of one kind.
    is_uniform: bool,
    /// The data of payloads that were cancelled while a worker had them.
    cancelled_late: Vec<usize>,
}

#[test]
fn random_histories_follow_the_reference() {
    let mut batches = 0;
    for seed in 0..600 {
        println!("seed {seed}");
        let mut history = History::new(seed);
        (0..1000).for_each(|_| history.step());
        batches += history.finish();
    }
    assert!(batches > 20_000, "only {batches} batches ran, so the histories prove little");
}

pub fn random_batching(random: &mut Rng, padded: bool, is_alike: bool) -> BatchOptions {
    let is_alike = is_alike && random.u8(..8) > 0;
    let max_size = random.u32(3..10);
    BatchOptions {
        max_size,
        unbatched: false,
        preferred_sizes: (0..random.u8(..if is_alike { 1 } else { 3 }))
            .map(|_| random.u32(1..=max_size))
            .collect(),
        max_delay: ms(random.u64(..3) * 10),
        max_cost: if is_alike || random.bool() { UNLIMITED } else { random.u64(HEAVIEST..30) },
        padded,
    }
}

fn random_model(random: &mut Rng, is_alike: bool) -> ModelOptions {
    let limit =
        |random: &mut Rng| QueueLimit { size: random.u64(2..60), cost: random.u64(HEAVIEST..300) };
    let level = |_| LevelOptions {
        limit: limit(random),
        timeout: ms(random.u64(..3) * 25).or(Timeout::FOREVER),
        demote: random.bool(),
    };
    let (levels, padded) = ((0..3).map(level).collect(), random.bool());
    ModelOptions {
        levels,
        batch: random_batching(random, padded, is_alike),
        limit: limit(random),
        earliest_deadline_first: random.bool(),
        ordered_completion: !is_alike,
        ..ModelOptions::default()
    }
}

impl History {
    fn new(seed: u64) -> Self {
        let mut history = Self {
            random: Rng::with_seed(seed),
            simulation: Simulation { shares_time: seed % 8 < 2, ..Simulation::default() },
            references: Vec::new(),
            instances: Vec::new(),
            limits: BTreeMap::new(),
            holds: BTreeMap::new(),
            outcomes: Vec::new(),
            dropped: Vec::new(),
            is_alike: seed % 2 == 1,
            is_uniform: seed % 5 == 0,
            cancelled_late: Vec::new(),
        };
        POOLS.into_iter().for_each(|name| history.set_limit(name));
        for _ in 0..history.random.u8(1..4) {
            let options = random_model(&mut history.random, history.is_alike);
            let model = history.simulation.add_model(&options);
            history.references.push(Reference { options, waiting: Vec::new() });
            (0..history.random.u8(1..4)).for_each(|_| history.add_instance(model));
        }
        history
    }

    fn set_limit(&mut self, name: &'static str) {
        let limit = self.random.u64(LEAST_LIMIT..25);
        self.limits.insert(name, limit);
        self.simulation.set_limit(name, limit);
        (0..self.references.len())
            .for_each(|it| self.simulation.with(it, |it, pools| it.refit(pools)));
    }

    fn add_instance(&mut self, model: usize) {
        let random = &mut self.random;
        let scales = !self.is_alike || random.u8(..8) == 0;
        let needs = POOLS.into_iter().filter_map(|name| match random.u8(..6) {
            0 | 1 => Some(need(name, random.u64(1..=LEAST_LIMIT))),
            2 if scales => Some(Need {
                count_per_cost: 1,
                ..need(name, random.u64(..=LEAST_LIMIT - HEAVIEST))
            }),
            _ => None,
        });
        let needs = if self.is_uniform { vec![need("a", HEAVIEST)] } else { needs.collect() };
        let options = InstanceOptions {
            needs,
            priority: random.u32(..4),
            not_ready: random.u8(..8) == 0,
            ..InstanceOptions::default()
        };
        self.simulation.add_worker(model, &options, Timeout::FOREVER).unwrap();
        self.instances.push((options, Vec::new()));
    }

    fn step(&mut self) {
        let worker = self.random.usize(..self.instances.len());
        let (model, id) =
            (self.simulation.workers[worker].model, self.simulation.workers[worker].id);
        let is_running = self.simulation.is_running(worker);
        match self.random.u8(..100) {
            0..35 => self.enqueue(model, worker),
            35..55 if is_running => self.release(worker),
            55..65 if !is_running => {
                let may_wait = self.random.bool();
                self.dequeue(worker, may_wait);
            }
            65..75 => self.check_nothing_runnable_waits(),
            75..83 => self.pass_time(),
            83..87 => self.cancel(model),
            87..91 if is_running => self.hand_back(worker),
            93 => {
                self.instances[worker].0.not_ready = false;
                self.simulation.with(model, |it, pools| it.set_ready(id, true, pools));
            }
            94 => {
                let batch = &mut self.references[model].options.batch;
                *batch = random_batching(&mut self.random, batch.padded, self.is_alike);
                self.simulation
                    .with(model, |it, pools| it.set_batch_options(batch.clone(), pools))
                    .unwrap();
            }
            95 => {
                self.check_nothing_runnable_waits();
                self.set_limit(POOLS[worker % POOLS.len()]);
            }
            96 if !is_running && self.simulation.workers[worker].doing != Doing::Done => {
                self.simulation
                    .with(model, |it, pools| it.close_instance(id, CloseMode::Abort, pools));
                let pinned =
                    self.references[model].waiting.iter().filter(|it| it.pin == Some(worker));
                self.expect_drops(pinned.map(|it| it.payload.data).collect(), Status::Removed);
                assert!(!self.simulation.dequeue(worker, true));
                self.add_instance(model);
            }
            97 if is_running => self.cancel_late(worker),
            99 => self.simulation.arbiter.repair(),
            _ => {}
        }
        self.simulation.settle();
        self.expect_drops(Vec::new(), Status::InternalError);
    }

    fn enqueue(&mut self, model: usize, worker: WorkerId) {
        let (random, reference) = (&mut self.random, &mut self.references[model]);
        let is_alike = self.is_alike && random.u8(..20) > 0;
        let is_pinned = !is_alike
            && random.u8(..6) == 0
            && self.simulation.workers[worker].doing != Doing::Done;
        let operations = [Operation::Infer, Operation::Infer, Operation::WarmUp, Operation::Exit];
        let payload = Payload {
            data: self.outcomes.len(),
            rows: random.u32(1..=3),
            cost: random.u64(1..=3),
            key: random.u64(..8).saturating_sub(5),
            level: random.u32(1..=3),
            timeout: ms(random.u64(..60).saturating_sub(30)),
            operation: if is_pinned { operations[random.usize(..4)] } else { Operation::Infer },
            nested: random.u8(..30) == 0,
            ..Payload::default()
        };
        let alike =
            Payload { data: payload.data, rows: 1, cost: 1, level: 1, ..Payload::default() };
        let payload = if is_alike { alike } else { payload };
        let (pin, now) = (is_pinned.then_some(worker), self.simulation.now);
        let item = Item::new(payload, pin, now);
        let id = pin.map(|worker| self.simulation.workers[worker].id);
        let outcome = self.simulation.with(model, |it, _| it.enqueue(&payload, id));
        assert_eq!(outcome.is_ok(), reference.has_room(&item), "{outcome:?}");
        if let Ok(ticket) = outcome {
            reference.waiting.push(Item {
                ticket,
                timeout_at: reference.timeout_at(&item),
                ..item
            });
            self.outcomes.push((model, 0));
        }
    }

    fn dequeue(&mut self, worker: WorkerId, may_wait: bool) {
        if !self.simulation.dequeue(worker, may_wait) {
            return;
        }
        let taken = &self.simulation.workers[worker].batch;
        let scales = self.instances[worker].0.needs.iter().any(|need| need.count_per_cost > 0);
        // What a cut batch could afford also depends on grants that nobody has collected yet.
        let mut budgets = (taken.cost..25).filter(|_| scales).chain([UNLIMITED]);
        let data = |items: &[Item]| items.iter().map(|it| it.payload.data).collect::<Vec<_>>();
        let batch =
            budgets.find_map(|it| self.expected(worker, it).filter(|it| data(it) == taken.data));
        let batch =
            batch.unwrap_or_else(|| panic!("{:?} is not the batch of the rules", taken.data));
        let model = self.simulation.workers[worker].model;
        for (index, item) in batch.iter().enumerate() {
            let (payload, ticket) =
                self.simulation.models[model].queue.inspect(taken, index).unwrap();
            assert_eq!(
                (payload.data, payload.cost, ticket),
                (item.payload.data, item.payload.cost, item.ticket)
            );
        }
        let reference = &mut self.references[model];
        assert_eq!(taken.cost, reference.cost(&batch));
        reference.waiting.retain(|it| !taken.data.contains(&it.payload.data));
        self.holds.insert(worker, self.needs(worker, &batch));
        self.instances[worker].1 = batch;
        for &(name, _) in &self.holds[&worker] {
            assert!(self.used(name) <= self.limits[name], "pool {name} is overdrawn");
        }
    }

    fn release(&mut self, worker: WorkerId) {
        self.simulation.release(worker);
        self.holds.remove(&worker);
        self.instances[worker].1.drain(..).for_each(|it| self.outcomes[it.payload.data].1 += 1);
    }

    fn hand_back(&mut self, worker: WorkerId) {
        let held = &self.instances[worker].1;
        let indices: Vec<usize> = (0..held.len()).filter(|_| self.random.bool()).collect();
        self.simulation
            .with_batch(worker, |it, id, taken, _| it.hand_back(id, taken, (&indices, &[])))
            .unwrap();
        let mut cancelled = Vec::new();
        for index in indices.into_iter().rev() {
            let mut item = self.instances[worker].1.remove(index);
            let time_run = self.simulation.now.since(self.simulation.workers[worker].batch.started);
            item.time_run = Some(item.time_run.unwrap_or(0) + time_run);
            self.references[self.simulation.workers[worker].model].waiting.push(item);
            cancelled.extend(self.cancelled_late.iter().find(|&&data| data == item.payload.data));
        }
        self.expect_drops(cancelled, Status::Cancelled);
        self.ring_alarms();
    }

    fn cancel_late(&mut self, worker: WorkerId) {
        if let Some(item) = self.random.choice(&self.instances[worker].1) {
            let model = self.simulation.workers[worker].model;
            let outcome = self.simulation.with(model, |it, _| it.queue.cancel(item.ticket));
            assert_eq!(outcome.unwrap_err().status, Status::InvalidState);
            self.cancelled_late.push(item.payload.data);
        }
    }

    fn cancel(&mut self, model: usize) {
        if let Some(&item) = self.random.choice(&self.references[model].waiting) {
            self.simulation.with(model, |it, _| it.queue.cancel(item.ticket)).unwrap();
            self.expect_drops(vec![item.payload.data], Status::Cancelled);
            assert!(self.simulation.with(model, |it, _| it.queue.cancel(item.ticket)).is_err());
        }
    }

    fn pass_time(&mut self) {
        self.simulation.now = self.simulation.now.after(ms(self.random.u64(1..8)));
        self.ring_alarms();
    }

    /// Only for the models that asked, so that a wrong deadline shows.
    fn ring_alarms(&mut self) {
        for model in 0..self.references.len() {
            if self.simulation.models[model].queue.next_deadline() <= self.simulation.now {
                self.simulation.with(model, |_, _| ());
            }
            let expired = self.references[model].expire(self.simulation.now);
            self.expect_drops(expired, Status::Expired);
        }
    }

    fn expect_drops(&mut self, mut expected: Vec<usize>, reason: Status) {
        assert!(self.simulation.dropped.iter().all(|it| it.1 == reason));
        let mut dropped: Vec<usize> = self.simulation.dropped.drain(..).map(|it| it.0).collect();
        dropped.sort_unstable();
        expected.sort_unstable();
        assert_eq!(dropped, expected);
        for data in dropped {
            self.outcomes[data].1 += 1;
            self.references[self.outcomes[data].0].waiting.retain(|it| it.payload.data != data);
            self.dropped.push(data);
        }
    }

    fn expected(&self, worker: WorkerId, affordable: u64) -> Option<Vec<Item>> {
        let reference = &self.references[self.simulation.workers[worker].model];
        reference.batch(
            worker,
            !self.instances[worker].0.not_ready,
            affordable,
            self.simulation.now,
        )
    }

    fn needs(&self, worker: WorkerId, batch: &[Item]) -> Vec<(&'static str, u64)> {
        let cost = self.references[self.simulation.workers[worker].model].cost(batch);
        let needs_pools = batch.first().is_some_and(|it| it.payload.operation != Operation::Exit);
        let needs = self.instances[worker].0.needs.iter().filter(|_| needs_pools);
        let name = |need: &Need| POOLS.into_iter().find(|&name| name == need.pool.name).unwrap();
        needs.map(|it| (name(it), it.count + it.count_per_cost * cost)).collect()
    }

    fn used(&self, name: &str) -> u64 {
        self.holds.values().flatten().filter(|it| it.0 == name).map(|it| it.1).sum()
    }

    /// Once every worker is back, one that waits with work to do must lack a pool, or share one
    /// with a waiter that lacks something.
    fn check_nothing_runnable_waits(&mut self) {
        while let Some(worker) = self.simulation.next_to_dequeue() {
            self.dequeue(worker, true);
        }
        let waiting = (0..self.instances.len())
            .filter(|&it| self.simulation.workers[it].doing == Doing::Waiting);
        let wants: Vec<_> =
            waiting.filter_map(|it| Some((it, self.needs(it, &self.expected(it, 0)?)))).collect();
        let fits = |(worker, needs): &&(WorkerId, Vec<(&str, u64)>)| {
            // A need that grows may be waiting for half of its pool.
            let grows = self.instances[*worker].0.needs.iter().map(|it| it.count_per_cost > 0);
            needs.iter().zip(grows).all(|(&(pool, least), grows)| {
                let limit = self.limits[pool];
                self.used(pool) + if grows { least.max(limit / 2) } else { least } <= limit
            })
        };
        let blocked: Vec<&str> =
            wants.iter().filter(|it| !fits(it)).flat_map(|it| &it.1).map(|it| it.0).collect();
        for (_, needs) in &wants {
            assert!(
                needs.iter().any(|it| blocked.contains(&it.0)),
                "runnable work waits: {needs:?}"
            );
        }
    }

    /// Returns how many batches ran.
    fn finish(mut self) -> usize {
        for model in 0..self.references.len() {
            self.simulation.with(model, |it, _| it.close(CloseMode::Abort, Status::Closed, false));
            let waiting = self.references[model].waiting.iter().map(|it| it.payload.data).collect();
            self.expect_drops(waiting, Status::Closed);
        }
        for worker in 0..self.instances.len() {
            if self.simulation.is_running(worker) {
                self.release(worker);
            }
        }
        self.check_nothing_runnable_waits();
        assert!(self.simulation.workers.iter().all(|it| it.doing == Doing::Done));
        assert!(self.outcomes.iter().all(|it| it.1 == 1));
        assert!(POOLS.iter().all(|it| self.simulation.pool_stats(it).is_none()));
        let stats: Vec<_> = self.simulation.models.iter().map(|model| model.stats()).collect();
        assert!(
            stats.iter().all(|it| it.accepted == it.counters.completed + it.counters.all_dropped())
        );
        assert_eq!(stats.iter().map(|it| it.accepted).sum::<u64>(), self.outcomes.len() as u64);
        if self.is_alike {
            return self.simulation.started.len();
        }
        // Completions of one model are in arrival order, and with the drops they are everything.
        let mut ended = self.simulation.completed.clone();
        ended.sort_by_key(|&data| self.outcomes[data].0);
        assert!(ended.is_sorted_by_key(|&data| (self.outcomes[data].0, data)));
        ended.append(&mut self.dropped);
        ended.sort_unstable();
        assert!(ended.into_iter().eq(0..self.outcomes.len()));
        self.simulation.started.len()
    }
}

//! Shares, busy pools and bounded waits, with batches and workers that take real time.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;

use super::simulation::{Doing, Selector, Simulation, WorkerId, need};
use crate::scheduler::options::*;
use crate::scheduler::policy::{Miss, Selection};
use crate::sync::{Instant, Timeout};

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const FULL_BATCH: u32 = 8;

/// A model with one instance, whose queue never runs dry.
#[derive(Clone, Debug)]
struct Load {
    priority: u32,
    needs: Vec<Need>,
    /// Each batch takes between half and one and a half times this.
    batch_ns: u64,
}

fn load(needs: &[Need], batch_ns: u64) -> Load {
    Load { priority: 1, needs: needs.to_vec(), batch_ns }
}

fn growing(pool: &str) -> Need {
    Need { count_per_cost: 1, ..need(pool, 0) }
}

/// A host's thread. It serves one instance, or a selector of several.
struct Thread {
    members: Vec<WorkerId>,
    selector: Option<Selector>,
    is_event_loop: bool,
    /// How long it is away after each release, as when it writes the replies.
    away_ns: u64,
    step: Step,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    AwayUntil(Instant),
    Waits,
    Runs(WorkerId, Instant),
}

/// What one instance has had.
#[derive(Clone, Copy, Debug, Default)]
struct Service {
    rows: u64,
    held_ns: u64,
    longest_wait_ns: u64,
    waits_since: Instant,
}

struct Server {
    simulation: Simulation,
    random: Rng,
    threads: Vec<Thread>,
    loads: Vec<Load>,
    services: Vec<Service>,
}

impl Server {
    fn new(seed: u64, shares_time: bool) -> Self {
        let simulation =
            Simulation { shares_time, now: Instant(1), ..Simulation::with_turn_timeout(None) };
        let (threads, loads, services) = Default::default();
        Self { simulation, random: Rng::with_seed(seed), threads, loads, services }
    }

    fn add_worker(&mut self, load: Load, away_ns: u64) {
        let members = vec![self.deploy(load, None)];
        let step = Step::AwayUntil(self.simulation.now);
        self.threads.push(Thread { members, selector: None, is_event_loop: false, away_ns, step });
    }

    fn add_selector(&mut self, loads: &[Load], away_ns: u64, is_event_loop: bool) {
        let selector = Rc::new(RefCell::new(Selection::new(is_event_loop)));
        let members = loads.iter().map(|it| self.deploy(it.clone(), Some(&selector))).collect();
        let (selector, step) = (Some(selector), Step::AwayUntil(self.simulation.now));
        self.threads.push(Thread { members, selector, is_event_loop, away_ns, step });
    }

    fn deploy(&mut self, load: Load, selector: Option<&Selector>) -> WorkerId {
        let batch = BatchOptions { max_size: FULL_BATCH, ..BatchOptions::default() };
        let model = self.simulation.add_model(&ModelOptions { batch, ..ModelOptions::default() });
        let Load { priority, needs, .. } = load.clone();
        let options = InstanceOptions { priority, needs, ..InstanceOptions::default() };
        let worker =
            self.simulation.add_instance(model, &options, Timeout::FOREVER, selector).unwrap();
        self.simulation.fill(model, 3 * FULL_BATCH as usize);
        self.loads.push(load);
        self.services.push(Service { waits_since: self.simulation.now, ..Service::default() });
        worker
    }

    /// Runs for `length_ns`, and returns what each instance had in that time.
    fn run(&mut self, length_ns: u64) -> Vec<Service> {
        self.services
            .iter_mut()
            .for_each(|it| *it = Service { waits_since: it.waits_since, ..Service::default() });
        let end = Instant(self.simulation.now.0 + length_ns);
        while self.simulation.now < end {
            let due = (0..self.threads.len()).map(|index| (self.due(index), Some(index)));
            let (time, thread) =
                due.chain([(self.simulation.arbiter.next_deadline(), None)]).min().unwrap();
            assert!(time != Instant::NEVER, "every thread waits for ever");
            self.simulation.now = self.simulation.now.max(time);
            match thread {
                Some(index) => self.step(index),
                None => self.simulation.settle(),
            }
        }
        for service in &mut self.services {
            service.longest_wait_ns = service.longest_wait_ns.max(end.since(service.waits_since));
        }
        self.services.clone()
    }

    fn due(&self, index: usize) -> Instant {
        let thread = &self.threads[index];
        match thread.step {
            Step::AwayUntil(time) | Step::Runs(_, time) => time,
            Step::Waits if self.simulation.woken.iter().any(|it| thread.members.contains(it)) => {
                self.simulation.now
            }
            Step::Waits => {
                thread.selector.as_ref().map_or(Instant::NEVER, |it| it.borrow().next_deadline())
            }
        }
    }

    fn step(&mut self, index: usize) {
        let (now, thread) = (self.simulation.now, &self.threads[index]);
        if let Step::Runs(worker, _) = thread.step {
            self.simulation.release(worker);
            self.simulation.fill(worker, self.simulation.workers[worker].batch.data.len());
            self.services[worker].waits_since = now;
            self.threads[index].step = Step::AwayUntil(Instant(now.0 + thread.away_ns));
            return;
        }
        let started = match thread.selector.clone() {
            Some(selector) => self.select(index, &selector),
            None => self.simulation.dequeue(thread.members[0], true).then_some(thread.members[0]),
        };
        self.simulation.woken.retain(|it| !self.threads[index].members.contains(it));
        self.threads[index].step = started.map_or(Step::Waits, |worker| {
            let (mean, service) = (self.loads[worker].batch_ns, &mut self.services[worker]);
            let length = self.random.u64(mean / 2..=mean * 3 / 2);
            service.rows += self.simulation.workers[worker].batch.rows;
            service.held_ns += length;
            service.longest_wait_ns = service.longest_wait_ns.max(now.since(service.waits_since));
            service.waits_since = Instant::NEVER;
            Step::Runs(worker, Instant(now.0 + length))
        });
    }

    /// What the shell's selector does in a dequeue. An event loop does not wait in it.
    fn select(&mut self, index: usize, selector: &Selector) -> Option<WorkerId> {
        let (Thread { step, is_event_loop, .. }, now) = (&self.threads[index], self.simulation.now);
        selector.borrow_mut().end_reservation_if_due(|| now);
        selector.borrow_mut().call_event_loop(false, || now);
        if *step != Step::Waits || *is_event_loop {
            selector.borrow_mut().enter();
        }
        while let Some(id) = { selector.borrow_mut().next(!is_event_loop) } {
            let worker = *selector.borrow_mut().member(id);
            match self
                .simulation
                .with_batch(worker, |it, id, batch, pools| it.take(id, batch, pools))
            {
                Ok(()) => {
                    selector.borrow_mut().leave_with_batch(id, now);
                    self.simulation.workers[worker].doing = Doing::RunningUntil(Instant::NEVER);
                    return Some(worker);
                }
                Err(Miss::PassedOver(reservation)) => selector.borrow_mut().reserve(reservation),
                Err(_) => {}
            }
        }
        if *is_event_loop {
            selector.borrow_mut().leave_empty_handed(true);
        }
        None
    }
}

fn busy_percent(services: &[Service], length_ns: u64) -> u64 {
    100 * services.iter().map(|it| it.held_ns).sum::<u64>() / length_ns
}

#[test]
fn needs_that_grow_share_the_rows() {
    for (limit, priority, least_percent) in [(8, 1, 45), (8, 2, 60), (12, 1, 42), (9, 3, 70)] {
        let mut server = Server::new(1, false);
        server.simulation.set_limit("memory", limit);
        server.add_worker(Load { priority, ..load(&[growing("memory")], 10 * MS) }, 0);
        server.run(50 * MS);
        server.add_worker(load(&[growing("memory")], 10 * MS), 0);
        let [first, second] = server.run(5000 * MS)[..] else { unreachable!() };
        let percent = 100 * second.rows / (first.rows + second.rows);
        assert!(
            (least_percent..least_percent + 16).contains(&percent),
            "{limit}, {priority}: {percent}"
        );
    }
}

#[test]
fn pool_does_not_wait_for_a_worker_that_is_replying() {
    let mut server = Server::new(1, false);
    server.add_worker(load(&[need("gpu", 1)], 5 * MS), 80 * MS);
    server.add_worker(load(&[need("gpu", 1)], 5 * MS), 0);
    let services = server.run(4000 * MS);
    assert!(busy_percent(&services, 4000 * MS) >= 98, "{services:?}");
    // When it is back, it waits only for the batch that is running.
    assert!(services[0].longest_wait_ns <= 88 * MS, "{services:?}");
}

#[test]
fn worker_that_is_always_a_little_late_keeps_its_priority() {
    let mut server = Server::new(1, false);
    server.add_worker(load(&[need("gpu", 1)], 5 * MS), MS);
    (0..2).for_each(|_| {
        server.add_worker(Load { priority: 2, ..load(&[need("gpu", 1)], 5 * MS) }, 0)
    });
    let rows: Vec<_> = server.run(5000 * MS).iter().map(|it| it.rows).collect();
    assert!(rows[0].abs_diff(rows[1] + rows[2]) <= rows[0] / 20, "{rows:?}");
}

#[test]
fn member_gets_its_turns_although_its_pool_and_its_worker_are_never_free_together() {
    for is_event_loop in [false, true] {
        let mut server = Server::new(1, false);
        server.add_worker(load(&[need("gpu1", 1)], 20 * MS), 0);
        let members = [load(&[need("gpu0", 1)], 300 * MS), load(&[need("gpu1", 1)], 20 * MS)];
        server.add_selector(&members, 0, is_event_loop);
        let [rival, slow, member] = server.run(60_000 * MS)[..] else { unreachable!() };
        assert!(10 * member.rows >= 9 * slow.rows, "{member:?} beside {slow:?}");
        assert!(busy_percent(&[rival, member], 60_000 * MS) >= 95);
        assert!(busy_percent(&[slow, member], 60_000 * MS) >= 85);
    }
}

#[test]
fn selector_does_not_wait_out_a_long_batch_on_one_members_pool() {
    let mut server = Server::new(1, false);
    server.add_worker(load(&[need("gpu1", 1)], 2000 * MS), 0);
    server.add_selector(&[load(&[need("gpu0", 1)], MS), load(&[need("gpu1", 1)], MS)], 0, false);
    let [rival, quick, member] = server.run(40_000 * MS)[..] else { unreachable!() };
    assert!(busy_percent(&[quick], 40_000 * MS) >= 95);
    assert!(member.rows + 2 * u64::from(FULL_BATCH) >= rival.rows, "{member:?} beside {rival:?}");
}

#[test]
fn control_operation_is_not_charged() {
    let mut simulation = Simulation { shares_time: true, ..Simulation::default() };
    let options = InstanceOptions { needs: vec![need("gpu", 1)], ..InstanceOptions::default() };
    let [warming, rival] = [3000, 5].map(|batch_ms| {
        let model = simulation.add_model(&ModelOptions::default());
        simulation.add_worker(model, &options, super::simulation::ms(batch_ms)).unwrap()
    });
    let warm_up = Payload { operation: Operation::WarmUp, ..Payload::default() };
    simulation.with(warming, |model, _| model.enqueue(&warm_up, Some(0))).unwrap();
    simulation.run_to(0);
    simulation.workers[warming].batch_time = simulation.workers[rival].batch_time;
    [warming, rival].into_iter().for_each(|model| simulation.fill(model, 100));
    simulation.run_to(3099);
    assert_eq!((simulation.turns(warming), simulation.turns(rival)), (1 + 10, 10));
}

/// From 10 microseconds to 3 seconds, evenly in the exponent.
fn any_duration(random: &mut Rng) -> u64 {
    (10_000.0 * 300_000f64.powf(random.f64())) as u64
}

/// Several rivals need all of one pool, in any way: by a count, by the cost, or beside other pools.
fn any_rival(random: &mut Rng, scale_ns: u64) -> Load {
    let whole = need("gpu", FULL_BATCH.into());
    let needs = match random.u8(..4) {
        0 => vec![growing("gpu")],
        1 => vec![whole, need("host", 1)],
        _ => vec![whole],
    };
    Load { priority: random.u32(1..=3), needs, batch_ns: random.u64(scale_ns / 8..=scale_ns) }
}

fn contested_server(seed: u64, random: &mut Rng, scale_ns: u64, longest_away_ns: u64) -> Server {
    let mut server = Server::new(seed, random.bool());
    server.simulation.set_limit("gpu", FULL_BATCH.into());
    server.simulation.set_limit("host", 100);
    // This one is always back at once, so the pool need never be idle.
    server.add_worker(any_rival(random, scale_ns), 0);
    for _ in 0..random.u8(1..5) {
        let away_ns = random.u64(..=longest_away_ns);
        let members: Vec<_> = (0..random.u8(1..4)).map(|_| any_rival(random, scale_ns)).collect();
        match random.u8(..3) {
            0 => server.add_selector(&members, away_ns, random.bool()),
            _ => server.add_worker(members[0].clone(), away_ns),
        }
    }
    server
}

#[test]
fn random_prompt_workers_get_their_shares() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let scale_ns = any_duration(&mut random);
        let mut server = contested_server(seed, &mut random, scale_ns, scale_ns / 300);
        let services = server.run(800 * scale_ns);
        let share = |(service, load): (&Service, &Load)| {
            let had = if server.simulation.shares_time { service.held_ns } else { service.rows };
            had * u64::from(load.priority)
        };
        let shares: Vec<_> = services.iter().zip(&server.loads).map(share).collect();
        let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
        assert!(10 * least >= 9 * most, "seed {seed}: {shares:?}");
        assert!(busy_percent(&services, 800 * scale_ns) >= 97, "seed {seed}");
    }
}

#[test]
fn random_late_workers_leave_the_pool_busy_and_wait_within_a_bound() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let scale_ns = any_duration(&mut random);
        let longest_away_ns = (scale_ns << random.u8(..8)) / 8;
        let mut server = contested_server(seed, &mut random, scale_ns, longest_away_ns);
        let services = server.run(400 * scale_ns);
        // Below this, the shortest turn timeout is no small part of a batch.
        if scale_ns >= 4 * MS {
            assert!(busy_percent(&services, 400 * scale_ns) >= 93, "seed {seed}: {services:?}");
        }
        // While it is owed one turn, each rival may have three, and its worker be away after each.
        let round_ns: u64 = server.loads.iter().map(|_| 3 * (scale_ns * 3 / 2 + 50 * US)).sum();
        let turns_of_siblings = if server.simulation.shares_time { 60 } else { 8 };
        let bound = 2 * round_ns + turns_of_siblings * (longest_away_ns + 2 * scale_ns);
        assert!(services.iter().all(|it| it.longest_wait_ns <= bound), "seed {seed}: {services:?}");
    }
}

#[test]
fn random_large_needs_are_served_among_small_ones() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (scale_ns, mut server) = (any_duration(&mut random), Server::new(seed, false));
        server.simulation.set_limit("memory", 10);
        let count = random.u64(2..7);
        for _ in 0..count {
            let need = if random.u8(..3) == 0 {
                growing("memory")
            } else {
                need("memory", random.u64(1..=10))
            };
            server.add_worker(load(&[need], random.u64(scale_ns / 8..=scale_ns)), 0);
        }
        let services = server.run(300 * scale_ns);
        let bound = 4 * count * scale_ns * 3 / 2;
        assert!(services.iter().all(|it| it.longest_wait_ns <= bound), "seed {seed}: {services:?}");
    }
}

#[test]
fn only_as_many_instances_ask_for_a_pool_as_there_are_batches() {
    let mut simulation = Simulation::default();
    simulation.add_model(&ModelOptions::default());
    let options = InstanceOptions { needs: vec![need("gpu", 1)], ..InstanceOptions::default() };
    (0..100).for_each(|_| _ = simulation.add_worker(0, &options, Timeout::FOREVER).unwrap());
    simulation.run_to(0);
    simulation.fill(0, 4);
    simulation.run_to(0);
    assert_eq!((simulation.started.len(), simulation.pool_stats("gpu").unwrap().waiters), (1, 3));
}

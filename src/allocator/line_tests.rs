//! The line on a virtual clock, with simulated threads over a simulated pool.

use super::failure::Miss;
use super::gate::{FIRST_PATIENCE, GRACE};
use super::ledger::NO_LIMIT;
use super::line::{Cue, Facts, Line, Rules, TICK};
use super::waiters::Ticket;
use super::{Need, Request};
use crate::sync::{Instant, Timeout};

const MS: u64 = 1_000_000;
const CAPACITY: u64 = 100;

/// Asks for `size` at `start`, holds it for `hold`, and if it `repeats` asks again at once.
#[derive(Clone, Copy)]
struct Job {
    size: u64,
    start: u64,
    hold: u64,
    repeats: bool,
    urgency: i32,
}

#[derive(Clone, Copy)]
enum Doing {
    Nothing,
    Waiting(Ticket),
    Holding,
}

struct Thread {
    job: Job,
    doing: Doing,
    wakes_at: u64,
    asked_at: u64,
    waits: Vec<u64>,
}

struct World {
    line: Line<usize>,
    threads: Vec<Thread>,
    facts: Facts,
    /// How long a woken thread takes to run.
    latency: u64,
}

impl World {
    fn new(jobs: &[Job], max_hold: u64, limit: u64, latency: u64) -> Self {
        let max_hold = Timeout(max_hold as i64);
        let rules = Rules { max_hold, poll_interval: Timeout::FOREVER, can_reclaim: false };
        let thread = |&job: &Job| Thread {
            job,
            doing: Doing::Nothing,
            wakes_at: job.start,
            asked_at: 0,
            waits: Vec::new(),
        };
        let facts = Facts { now: Instant::ZERO, stamp: 0, in_use: 0, limit };
        Self {
            line: Line::new(rules, 0).unwrap(),
            threads: jobs.iter().map(thread).collect(),
            facts,
            latency,
        }
    }

    /// Runs until `end`, or until every thread sleeps for good.
    fn run(mut self, end: u64) -> Self {
        for _ in 0..1_000_000 {
            let next = (0..self.threads.len()).min_by_key(|&id| self.threads[id].wakes_at).unwrap();
            if self.threads[next].wakes_at >= end {
                return self;
            }
            self.facts.now = self.facts.now.max(Instant(self.threads[next].wakes_at));
            self.act(next);
        }
        panic!("a busy loop");
    }

    fn act(&mut self, id: usize) {
        let Thread { job, doing, .. } = self.threads[id];
        match doing {
            Doing::Holding => {
                self.facts.in_use -= job.size;
                self.facts.stamp += job.size;
                self.set(id, Doing::Nothing, if job.repeats { self.facts.now.0 } else { u64::MAX });
                self.advance(None);
            }
            Doing::Nothing => {
                self.threads[id].asked_at = self.facts.now.0;
                let miss = match (!self.line.is_shut()).then(|| self.attempt(id)) {
                    Some(Ok(())) => return,
                    attempt => attempt.and_then(Result::err),
                };
                let request = Request::new(Need::block(job.size as usize, 0).unwrap());
                let request = request.with_urgency(job.urgency);
                let ticket = self.line.join(request, miss, id, &self.facts).unwrap();
                self.set(id, Doing::Waiting(ticket), self.facts.now.0);
            }
            Doing::Waiting(ticket) => {
                self.line.woke(ticket);
                self.advance(Some(ticket));
                match self.line.cue(ticket) {
                    Cue::SleepUntil(tick) => self.set(id, doing, tick.0),
                    _ => match self.attempt(id) {
                        Ok(()) => {
                            self.line.leave(ticket);
                            self.advance(None);
                        }
                        Err(miss) => self.line.missed(ticket, miss, self.facts.now),
                    },
                }
            }
        }
    }

    fn attempt(&mut self, id: usize) -> Result<(), Miss> {
        let Thread { job, asked_at, .. } = self.threads[id];
        match self.facts.in_use + job.size {
            total if total > self.facts.limit => return Err(Miss::Limit),
            total if total > CAPACITY => return Err(Miss::Backend { stamp: self.facts.stamp }),
            total => self.facts.in_use = total,
        }
        self.threads[id].waits.push(self.facts.now.0 - asked_at);
        self.set(id, Doing::Holding, self.facts.now.0.saturating_add(job.hold));
        Ok(())
    }

    fn advance(&mut self, caller: Option<Ticket>) {
        if let Some(&id) = self.line.advance(&self.facts, caller) {
            let thread = &mut self.threads[id];
            thread.wakes_at = thread.wakes_at.min(self.facts.now.0 + self.latency);
        }
    }

    fn set(&mut self, id: usize, doing: Doing, wakes_at: u64) {
        (self.threads[id].doing, self.threads[id].wakes_at) = (doing, wakes_at);
    }
}

fn once(size: u64, start: u64, hold: u64) -> Job {
    Job { size, start, hold, repeats: false, urgency: 0 }
}

/// Eight threads, out of step, that between them always hold 70 or more.
fn churn(hold: u64) -> Vec<Job> {
    (0..8).map(|at| Job { repeats: true, ..once(10, at * hold / 8, hold) }).collect()
}

/// Either the backend or the limit is what runs out.
const LIMITS: [u64; 2] = [NO_LIMIT, CAPACITY];

#[test]
fn large_request_waits_for_the_grace_and_one_drain() {
    for limit in LIMITS {
        let jobs = [vec![once(60, MS, 0)], churn(MS / 10)].concat();
        let world = World::new(&jobs, 500 * MS, limit, 0).run(100 * MS);
        let wait = world.threads[0].waits[0];
        assert!((GRACE.nanos()..=GRACE.nanos() + MS / 10).contains(&wait), "{wait}");
    }
}

#[test]
fn gate_learns_to_wait_for_slow_holders() {
    for limit in LIMITS {
        let jobs = [vec![once(60, 400 * MS, 0)], churn(400 * MS)].concat();
        let world = World::new(&jobs, 500 * MS, limit, 0).run(2000 * MS);
        assert_eq!(world.threads[0].waits.len(), 1);
    }
}

#[test]
fn gate_keeps_what_it_learned_while_urgent_requests_come_and_go() {
    for limit in LIMITS {
        let urgent = (0..400).map(|at| Job { urgency: 1, ..once(1, at * 5 * MS, 0) }).collect();
        let jobs = [vec![once(60, 100 * MS, 0)], churn(100 * MS), urgent].concat();
        let world = World::new(&jobs, 500 * MS, limit, 0).run(2000 * MS);
        assert_eq!(world.threads[0].waits.len(), 1);
    }
}

#[test]
fn hopeless_head_costs_the_others_about_a_quarter() {
    for limit in LIMITS {
        let served = |head| {
            let jobs = [vec![once(20, 0, u64::MAX), head], churn(MS)].concat();
            let world = World::new(&jobs, 50 * MS, limit, 0).run(3000 * MS);
            world.threads.iter().map(|thread| thread.waits.len()).sum::<usize>()
        };
        let (with, without) = (served(once(90, MS, 0)), served(once(90, u64::MAX, 0)));
        assert!(with < without && with * 10 > without * 7, "{with} of {without}");
    }
}

#[test]
fn request_that_fits_is_held_until_a_stall_or_the_bound() {
    for limit in LIMITS {
        // One byte is freed each millisecond, for `frees` of them, which never serves the head.
        let small_wait = |frees: u64| {
            let trickle = (0..frees).map(|at| once(1, 0, (at + 2) * MS));
            let jobs = [once(20, 0, u64::MAX), once(90, 1, 0), once(1, 2 * MS + 1, 0)];
            let jobs: Vec<Job> = jobs.into_iter().chain(trickle).collect();
            World::new(&jobs, 30 * MS, limit, 0).run(1000 * MS).threads[2].waits[0]
        };
        let stall = FIRST_PATIENCE.nanos();
        assert!((stall - 1..=stall + TICK.nanos()).contains(&small_wait(1)));
        assert!((30 * MS..=30 * MS + TICK.nanos()).contains(&small_wait(60)));
    }
}

#[test]
fn nobody_sleeps_for_good_while_it_would_fit() {
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let jobs: Vec<Job> = (0..random.usize(2..24))
            .map(|_| {
                let hold = if random.u8(..8) == 0 { u64::MAX } else { random.u64(..8 * MS) };
                let size = random.u64(1..=CAPACITY).div_ceil(random.u64(1..5));
                once(size, random.u64(..10 * MS), hold)
            })
            .collect();
        let (limit, latency) = (LIMITS[random.usize(..2)], random.u64(..2 * MS));
        let world = World::new(&jobs, random.u64(1..50 * MS), limit, latency).run(u64::MAX);
        let left = world.threads.iter().filter(|thread| thread.waits.is_empty());
        let sizes: Vec<u64> = left.map(|thread| thread.job.size).collect();
        assert!(sizes.iter().all(|size| world.facts.in_use + size > CAPACITY), "seed {seed}");
        assert_eq!(world.line.waiters().bytes(), sizes.iter().sum::<u64>(), "seed {seed}");
    }
}

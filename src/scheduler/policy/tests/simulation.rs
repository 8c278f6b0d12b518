//! Plays the shell and the host's workers. A waiting worker looks again only when it is woken, so
//! a lost wake-up shows as work left waiting.

use std::collections::{BTreeMap, VecDeque};
use std::iter::from_fn;

use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::scheduler::policy::{
    Arbiter, ArbiterAccess, Dispatcher, InstanceId, Miss, PoolStats, Taken,
};
use crate::sync::{Instant, Timeout};

pub type WorkerId = usize;

impl ArbiterAccess<WorkerId> for Arbiter<WorkerId> {
    fn is_at_hand(&self) -> bool {
        true
    }

    fn arbiter(&mut self) -> &mut Self {
        self
    }
}

/// An arbiter that another thread has locked.
struct Busy;

impl ArbiterAccess<WorkerId> for Busy {
    fn is_at_hand(&self) -> bool {
        false
    }

    fn arbiter(&mut self) -> &mut Arbiter<WorkerId> {
        panic!("the arbiter was used while it was not at hand")
    }
}

pub fn ms(count: u64) -> Timeout {
    Timeout(count as i64 * 1_000_000)
}

pub fn pool(name: &str) -> PoolName {
    PoolName { name: name.into(), place: Place::Device(0) }
}

pub fn need(name: &str, count: u64) -> Need {
    Need { pool: pool(name), count, count_per_cost: 0, pool_limit: None }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Doing {
    Away,
    Waiting,
    RunningUntil(Instant),
    Done,
}

pub struct Worker {
    pub model: usize,
    pub id: InstanceId,
    pub doing: Doing,
    pub taken: Taken,
    pub batch_time: Timeout,
}

#[derive(Debug, PartialEq)]
pub struct Started {
    pub worker: WorkerId,
    pub ms: u64,
    pub rows: u64,
    pub data: Vec<usize>,
    /// How many batches were running, this one included.
    pub running: usize,
}

#[derive(Default)]
pub struct Simulation {
    pub arbiter: Arbiter<WorkerId>,
    pub models: Vec<Dispatcher<WorkerId>>,
    pub workers: Vec<Worker>,
    pub now: Instant,
    pub shares_time: bool,
    pub limits: BTreeMap<PoolName, u64>,
    /// The next transaction first tries to do without the arbiter.
    pub arbiter_is_busy: bool,
    pub woken: VecDeque<WorkerId>,
    pub started: Vec<Started>,
    /// Data, reason and time in ms.
    pub dropped: Vec<(usize, Status, u64)>,
    pub completed: Vec<usize>,
}

impl Simulation {
    pub fn add_model(&mut self, options: &ModelOptions) -> usize {
        options.check().unwrap();
        self.models.push(Dispatcher::new(options, self.shares_time, 0).unwrap());
        self.models.len() - 1
    }

    pub fn add_worker(
        &mut self,
        model: usize,
        options: &InstanceOptions,
        batch_time: Timeout,
    ) -> Result<WorkerId> {
        let worker = self.workers.len();
        let mut options = options.clone();
        options.needs.iter_mut().for_each(|it| it.pool_limit = self.limits.get(&it.pool).copied());
        let id = self.with(model, |it, pools| it.add_instance(&options, false, worker, pools))?;
        self.workers.push(Worker {
            model,
            id,
            doing: Doing::Away,
            taken: Taken::default(),
            batch_time,
        });
        Ok(worker)
    }

    pub fn set_limit(&mut self, name: &str, limit: u64) {
        self.limits.insert(pool(name), limit);
        self.arbiter.set_limit(&pool(name), Some(limit));
    }

    pub fn pool_stats(&self, name: &str) -> Option<PoolStats> {
        self.arbiter.pools.find(&pool(name)).map(|pool| pool.stats())
    }

    /// One transaction of the shell.
    pub fn with<R>(
        &mut self,
        model: usize,
        action: impl FnOnce(&mut Dispatcher<WorkerId>, &mut Arbiter<WorkerId>) -> R,
    ) -> R {
        let (ms, model) = (self.ms(), &mut self.models[model]);
        model.advance(self.now);
        let result = action(model, &mut self.arbiter);
        let is_busy = std::mem::take(&mut self.arbiter_is_busy);
        if model.is_stirred() && !(is_busy && model.react(&mut Busy)) {
            assert!(model.react(&mut self.arbiter));
        }
        self.arbiter.settle();
        model.set_short_of_pools(model.is_short_of_pools(&self.arbiter), || self.now);
        self.woken.extend(model.woken.drain(..));
        if model.has_outcomes() {
            let mut drops = model.claim_drops();
            self.dropped.extend(from_fn(|| model.next_drop(&mut drops)).map(|it| (it.0, it.1, ms)));
            self.completed.extend(from_fn(|| model.next_completion(u64::MAX)));
        }
        self.settle();
        result
    }

    pub fn settle(&mut self) {
        self.arbiter.settle();
        self.woken.extend(self.arbiter.woken.drain(..));
    }

    pub fn ms(&self) -> u64 {
        self.now.0 / 1_000_000
    }

    pub fn enqueue(&mut self, model: usize, payload: Payload) -> Result<Ticket> {
        self.with(model, |model, _| model.enqueue(&payload, None, 1))
    }

    pub fn fill(&mut self, model: usize, count: usize) {
        for data in 0..count {
            self.enqueue(model, Payload { data, ..Payload::default() }).unwrap();
        }
    }

    /// Acts on a worker's model, with its instance and its batch.
    pub fn with_batch<R>(
        &mut self,
        worker: WorkerId,
        action: impl FnOnce(
            &mut Dispatcher<WorkerId>,
            InstanceId,
            &mut Taken,
            &mut Arbiter<WorkerId>,
        ) -> R,
    ) -> R {
        let Worker { model, id, .. } = self.workers[worker];
        let mut taken = std::mem::take(&mut self.workers[worker].taken);
        let result = self.with(model, |model, pools| action(model, id, &mut taken, pools));
        self.workers[worker].taken = taken;
        result
    }

    /// One attempt, after which the worker runs, waits or goes away. True if it got a batch.
    pub fn dequeue(&mut self, worker: WorkerId, may_wait: bool) -> bool {
        let was_waiting = self.workers[worker].doing == Doing::Waiting;
        let until = self.now.after(self.workers[worker].batch_time);
        self.workers[worker].doing = self.with_batch(worker, |model, id, taken, pools| {
            if was_waiting {
                model.remove_worker(id);
            }
            match model.take(id, taken, pools) {
                Ok(()) => return Doing::RunningUntil(until),
                Err(Miss::NoWork) if may_wait => model.add_worker(id),
                Err(Miss::NoWork) => model.set_competing(id, false),
                Err(Miss::Closed) => return Doing::Done,
            }
            if may_wait { Doing::Waiting } else { Doing::Away }
        });
        let has_batch = self.is_running(worker);
        if has_batch {
            let running = (0..self.workers.len()).filter(|&it| self.is_running(it)).count();
            let Taken { rows, data, .. } = &self.workers[worker].taken;
            self.started.push(Started {
                worker,
                ms: self.ms(),
                rows: *rows,
                data: data.clone(),
                running,
            });
        }
        has_batch
    }

    pub fn is_running(&self, worker: WorkerId) -> bool {
        matches!(self.workers[worker].doing, Doing::RunningUntil(_))
    }

    pub fn release(&mut self, worker: WorkerId) {
        self.with_batch(worker, |model, id, taken, pools| {
            taken.begin_release(id);
            model.release(id, taken, pools)
        });
        self.workers[worker].doing = Doing::Away;
    }

    /// The next worker to call dequeue. Those that were woken get there before one that has just
    /// released, which is the order least kind to priorities.
    pub fn next_to_dequeue(&mut self) -> Option<WorkerId> {
        while let Some(worker) = self.woken.pop_front() {
            if self.workers[worker].doing == Doing::Waiting {
                return Some(worker);
            }
        }
        self.workers.iter().position(|worker| worker.doing == Doing::Away)
    }

    /// Lets every worker loop, up to and including the given time.
    pub fn run_to(&mut self, end_ms: u64) {
        let end = Instant::ZERO.after(ms(end_ms));
        loop {
            while let Some(worker) = self.next_to_dequeue() {
                self.dequeue(worker, true);
            }
            let finishes =
                self.workers.iter().enumerate().filter_map(|(index, it)| match it.doing {
                    Doing::RunningUntil(until) => Some((until, false, index)),
                    _ => None,
                });
            let alarms =
                self.models.iter().enumerate().map(|(index, it)| (it.next_deadline(), true, index));
            let Some((time, is_alarm, index)) =
                finishes.chain(alarms).min().filter(|it| it.0 <= end)
            else {
                self.now = end;
                return;
            };
            self.now = self.now.max(time);
            if is_alarm { self.with(index, |_, _| ()) } else { self.release(index) }
        }
    }

    /// The rows of each batch, and when it started.
    pub fn batches(&self) -> Vec<(u64, u64)> {
        self.started.iter().map(|it| (it.rows, it.ms)).collect()
    }

    pub fn turns(&self, worker: WorkerId) -> usize {
        self.started.iter().filter(|it| it.worker == worker).count()
    }
}

//! Plays the shell and the host's workers. A waiting worker looks again only when it is woken, so
//! a lost wake-up shows as work left waiting.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::iter::from_fn;
use std::rc::Rc;

use crate::common::fair_share::{RivalId, Stride};
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::scheduler::policy::{
    self, ArbiterAccess, Contents, InstanceId, Miss, PoolStats, Selection, Transit,
};
use crate::sync::{Instant, Timeout};

pub type WorkerId = usize;
pub type Selector = Rc<RefCell<Selection<WorkerId>>>;
pub type Arbiter = policy::Arbiter<Waker>;
pub type Dispatcher = policy::Dispatcher<Waker>;

#[derive(Clone)]
pub struct Waker(WorkerId, Option<(Selector, RivalId)>);

impl policy::Worker for Waker {
    fn selector(&self) -> Option<usize> {
        self.1.as_ref().map(|it| Rc::as_ptr(&it.0).addr())
    }

    fn away_since(&self) -> Instant {
        self.1.as_ref().map_or(Instant::NEVER, |it| it.0.borrow().away_since())
    }

    fn note_release(&self, service: u64, now: Instant) {
        self.1.as_ref().inspect(|it| it.0.borrow_mut().note_release(it.1, service, now));
    }
}

impl ArbiterAccess<Waker> for Arbiter {
    fn arbiter(&mut self) -> &mut Self {
        self
    }
}

pub fn ms(count: u64) -> Timeout {
    Timeout(count as i64 * 1_000_000)
}

pub fn batches_of(max_size: u32) -> ModelOptions {
    ModelOptions { batch: BatchOptions { max_size, ..Default::default() }, ..Default::default() }
}

pub fn pool(name: &str) -> PoolName {
    PoolName { name: name.into(), place: Place::Device(0) }
}

pub fn need(name: &str, count: u64) -> Need {
    Need { pool: pool(name), count, count_per_cost: 0 }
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
    pub batch: Contents,
    pub batch_time: Timeout,
    /// Each unit of a batch's cost adds this to its time.
    pub ns_per_cost: u64,
}

#[derive(Debug)]
pub struct Started {
    pub worker: WorkerId,
    pub ms: u64,
    pub rows: u64,
    pub data: Vec<usize>,
    pub payloads: Vec<Payload>,
    /// A notice's stream, slot and reason.
    pub ended: Option<(u64, u32, StreamEnd)>,
    /// How many batches were running, this one included.
    pub running: usize,
}

pub struct Simulation {
    pub arbiter: Arbiter,
    pub models: Vec<Dispatcher>,
    pub workers: Vec<Worker>,
    pub now: Instant,
    pub shares_time: bool,
    pub woken: VecDeque<WorkerId>,
    pub started: Vec<Started>,
    /// Data, reason and time in ms.
    pub dropped: Vec<(usize, Status, u64)>,
    pub completed: Vec<usize>,
}

impl Default for Simulation {
    fn default() -> Self {
        Self::with_turn_timeout(None)
    }
}

impl Simulation {
    pub fn with_turn_timeout(turn_timeout: Option<Timeout>) -> Self {
        let (models, workers, now, shares_time, woken, started, dropped, completed) =
            Default::default();
        let arbiter = Arbiter::new(turn_timeout);
        Self { arbiter, models, workers, now, shares_time, woken, started, dropped, completed }
    }

    /// One model, with one instance that needs no pools.
    pub fn of_one_instance(options: &ModelOptions, batch_time: Timeout) -> Self {
        let mut simulation = Self::default();
        simulation.add_model(options);
        simulation.add_worker(0, &InstanceOptions::default(), batch_time).unwrap();
        simulation
    }

    pub fn add_model(&mut self, options: &ModelOptions) -> usize {
        options.check().unwrap();
        self.models.push(Dispatcher::new(options, self.shares_time, 0));
        self.models.len() - 1
    }

    pub fn add_worker(
        &mut self,
        model: usize,
        options: &InstanceOptions,
        batch_time: Timeout,
    ) -> Result<WorkerId> {
        self.add_instance(model, options, batch_time, None)
    }

    pub fn add_instance(
        &mut self,
        model: usize,
        options: &InstanceOptions,
        batch_time: Timeout,
        selector: Option<&Selector>,
    ) -> Result<WorkerId> {
        let (worker, stride) = (self.workers.len(), Stride::of_priority(options.priority));
        let member = selector.map(|it| (it.clone(), it.borrow_mut().add(worker, stride).unwrap()));
        let waker = Waker(worker, member.clone());
        let id = self.with(model, |it, pools| it.add_instance(options, waker, pools))?;
        if let Some(((selector, member), claim)) = member.zip(self.models[model].claim(id)) {
            selector.borrow_mut().set_pools(member, self.arbiter.pools_of(claim));
        }
        self.workers.push(Worker {
            model,
            id,
            doing: Doing::Away,
            batch: Contents::default(),
            batch_time,
            ns_per_cost: 0,
        });
        Ok(worker)
    }

    pub fn set_limit(&mut self, name: &str, limit: u64) {
        self.arbiter.set_limit(&pool(name), Some(limit)).unwrap();
    }

    pub fn pool_stats(&self, name: &str) -> Option<PoolStats> {
        self.arbiter.pools.iter().find(|it| it.name == pool(name)).map(|pool| pool.stats())
    }

    /// One transaction of the shell.
    pub fn with<R>(
        &mut self,
        model: usize,
        action: impl FnOnce(&mut Dispatcher, &mut Arbiter) -> R,
    ) -> R {
        let (ms, model) = (self.ms(), &mut self.models[model]);
        model.queue.advance(self.now);
        let result = action(model, &mut self.arbiter);
        model.react(&mut self.arbiter);
        let (queue, woken) = (&mut model.queue, std::mem::take(&mut model.woken));
        queue.claim_drops().into_iter().for_each(|drops| queue.unclaim(drops));
        self.dropped.extend(from_fn(|| queue.next_unclaimed_drop()).map(|it| (it.0, it.1, ms)));
        self.completed.extend(from_fn(|| queue.next_completion(u64::MAX)));
        self.wake(woken);
        self.settle();
        result
    }

    pub fn settle(&mut self) {
        self.arbiter.settle(self.now);
        let woken = std::mem::take(&mut self.arbiter.woken);
        self.wake(woken);
    }

    fn wake(&mut self, woken: Vec<Waker>) {
        for Waker(worker, member) in woken {
            if let Some((selector, id)) = member {
                selector.borrow_mut().announce(id);
                selector.borrow_mut().call_event_loop(false, || self.now);
            }
            self.woken.push_back(worker);
        }
    }

    pub fn ms(&self) -> u64 {
        self.now.0 / 1_000_000
    }

    pub fn enqueue(&mut self, model: usize, payload: Payload) -> Result<Ticket> {
        self.with(model, |model, _| model.enqueue(&payload, None))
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
        action: impl FnOnce(&mut Dispatcher, InstanceId, &mut Contents, &mut Arbiter) -> R,
    ) -> R {
        let Worker { model, id, .. } = self.workers[worker];
        let mut batch = std::mem::take(&mut self.workers[worker].batch);
        let result = self.with(model, |model, pools| action(model, id, &mut batch, pools));
        self.workers[worker].batch = batch;
        result
    }

    /// One attempt, after which the worker runs, waits or goes away. True if it got a batch.
    pub fn dequeue(&mut self, worker: WorkerId, may_wait: bool) -> bool {
        let was_waiting = self.workers[worker].doing == Doing::Waiting;
        let Worker { batch_time, ns_per_cost, .. } = self.workers[worker];
        let until = self.now.after(batch_time);
        self.workers[worker].doing = self.with_batch(worker, |model, id, batch, pools| {
            if was_waiting {
                model.remove_worker(id);
            }
            match model.take(id, batch, pools) {
                Ok(()) if batch.data.is_empty() => return Doing::RunningUntil(batch.started),
                Ok(()) => return Doing::RunningUntil(Instant(until.0 + ns_per_cost * batch.cost)),
                Err(Miss::Closed) => return Doing::Done,
                Err(_) if may_wait => model.add_worker(id),
                Err(_) => model.give_up(id, pools),
            }
            if may_wait { Doing::Waiting } else { Doing::Away }
        });
        let has_batch = self.is_running(worker);
        if has_batch {
            let running = (0..self.workers.len()).filter(|&it| self.is_running(it)).count();
            let batch @ Contents { rows, data, notice, .. } = &self.workers[worker].batch;
            let queue = &self.models[self.workers[worker].model].queue;
            self.started.push(Started {
                worker,
                ms: self.ms(),
                rows: *rows,
                data: data.clone(),
                payloads: (0..data.len()).map(|it| queue.inspect(batch, it).unwrap().0).collect(),
                ended: data.is_empty().then_some((notice.id, notice.slot, notice.reason)),
                running,
            });
        }
        has_batch
    }

    pub fn is_running(&self, worker: WorkerId) -> bool {
        matches!(self.workers[worker].doing, Doing::RunningUntil(_))
    }

    pub fn release(&mut self, worker: WorkerId) {
        self.with_batch(worker, |model, id, batch, pools| {
            batch.transit = Transit::Ending(id);
            model.release(id, batch, pools);
            model.compete(id, pools);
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
        self.run_until(Instant::ZERO.after(ms(end_ms)));
    }

    pub fn run_until(&mut self, end: Instant) {
        loop {
            while let Some(worker) = self.next_to_dequeue() {
                self.dequeue(worker, true);
            }
            let finishes =
                self.workers.iter().enumerate().filter_map(|(index, it)| match it.doing {
                    Doing::RunningUntil(until) => Some((until, false, index)),
                    _ => None,
                });
            let alarms = self
                .models
                .iter()
                .enumerate()
                .map(|(index, it)| (it.queue.next_deadline(), true, index));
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

//! Simulated threads that use the wait queue as the shell does, on a virtual clock.

use crate::allocator::policy::snapshot::{Miss, Snapshot};
use crate::allocator::policy::wait_queue::{Action, Arrival, Rules, WaitQueue};
use crate::allocator::usage::NO_LIMIT;
use crate::allocator::{Need, Options};
use crate::common::arena::Slot;
use crate::error::Status;
use crate::sync::{Instant, Timeout};

pub const US: u64 = 1000;
pub const MS: u64 = 1000 * US;
pub const SECOND: u64 = 1000 * MS;
pub const NEVER: u64 = u64::MAX;
pub const CAPACITY: u64 = 1000;
/// Either the backend or the limit is what runs out.
pub const LIMITS: [u64; 2] = [NO_LIMIT, CAPACITY];

/// A thread takes `blocks` blocks one after another, and works after each. Then it frees them all.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub size: u64,
    pub blocks: u64,
    pub start: u64,
    /// The work takes a time between these two, with each order of magnitude equally likely.
    pub work: (u64, u64),
    pub repeats: bool,
    pub is_owner: bool,
    pub urgency: i32,
    pub timeout: Timeout,
}

impl Job {
    pub fn once(size: u64, start: u64, work: u64) -> Self {
        let (work, timeout) = ((work, work), Timeout::FOREVER);
        Self { size, blocks: 1, start, work, repeats: false, is_owner: false, urgency: 0, timeout }
    }
}

pub struct Thread {
    pub job: Job,
    held: u64,
    slot: Option<Slot>,
    wakes_at: u64,
    asked_at: u64,
    /// How long each request waited that was granted.
    pub waits: Vec<u64>,
    pub failures: Vec<Status>,
    pub finished: u64,
}

pub struct World {
    pub queue: WaitQueue<usize>,
    pub threads: Vec<Thread>,
    pub memory: Snapshot,
    /// How long a woken thread takes to run.
    pub latency: u64,
    random: fastrand::Rng,
}

impl World {
    /// An allocator with the default options.
    pub fn new(jobs: &[Job], limit: u64) -> Self {
        Self::with_max_hold(jobs, limit, Options::default().max_hold.nanos())
    }

    pub fn with_max_hold(jobs: &[Job], limit: u64, max_hold: u64) -> Self {
        let max_hold = Timeout(max_hold as i64);
        let rules = Rules { max_hold, poll_interval: Timeout::FOREVER, can_reclaim: false };
        let thread = |&job: &Job| {
            let (held, slot, asked_at, waits, failures, finished) = Default::default();
            Thread { job, held, slot, wakes_at: job.start, asked_at, waits, failures, finished }
        };
        let (now, version, in_use, charged, blocked) = Default::default();
        Self {
            queue: WaitQueue::new(rules, 0).unwrap(),
            threads: jobs.iter().map(thread).collect(),
            memory: Snapshot { now, version, in_use, charged, blocked, limit },
            latency: 0,
            random: fastrand::Rng::with_seed(jobs.iter().map(|job| job.size).sum()),
        }
    }

    /// Runs until `end`, or until every thread sleeps for good.
    pub fn run(self, end: u64) -> Self {
        self.run_until(end, |_| false)
    }

    pub fn run_until(mut self, end: u64, is_over: impl Fn(&Self) -> bool) -> Self {
        let mut steps_without_time = 0;
        while !is_over(&self) {
            let id = (0..self.threads.len()).min_by_key(|&id| self.threads[id].wakes_at).unwrap();
            let time = Instant(self.threads[id].wakes_at);
            // The end of a hold that never ends is centuries away.
            if time.0 >= end.min(NEVER / 2) {
                break;
            }
            steps_without_time = if time > self.memory.now { 0 } else { steps_without_time + 1 };
            assert!(steps_without_time < 10_000, "a busy loop");
            self.memory.now = self.memory.now.max(time);
            self.act(id);
        }
        self
    }

    /// The longest that any of the threads has waited, counting the waits that have not ended.
    pub fn longest_wait(&self, threads: std::ops::RangeFrom<usize>) -> u64 {
        let longest = |it: &Thread| {
            let ongoing = it.slot.map(|_| self.memory.now.0 - it.asked_at);
            it.waits.iter().copied().chain(ongoing).max()
        };
        self.threads[threads].iter().filter_map(longest).max().unwrap()
    }

    fn act(&mut self, id: usize) {
        let Thread { job, held, slot, .. } = self.threads[id];
        match slot {
            Some(slot) => self.step(id, slot),
            None if held == job.size * job.blocks => {
                self.threads[id].finished += 1;
                self.free_all(id, job.repeats);
            }
            None => self.ask(id),
        }
    }

    fn ask(&mut self, id: usize) {
        let (Thread { job, held, .. }, now) = (&self.threads[id], self.memory.now);
        let (job, is_holder) = (*job, job.is_owner && *held > 0);
        self.threads[id].asked_at = now.0;
        let miss = match (is_holder || !self.queue.is_holding_back()).then(|| self.attempt(id)) {
            Some(Ok(())) => return,
            attempt => attempt.and_then(Result::err),
        };
        let need = Need::block(job.size as usize, 0).unwrap();
        let (owner, deadline) = (job.is_owner.then_some(id as u64 + 1), now.after(job.timeout));
        let arrival = Arrival { need, urgency: job.urgency, owner, is_holder, deadline, miss };
        self.queue.waiters.make_room().unwrap();
        let slot = self.queue.join(arrival, &self.memory);
        *self.queue.waiters.tag_mut(slot) = id;
        self.threads[id].slot = Some(slot);
        self.step(id, slot);
    }

    fn step(&mut self, id: usize, slot: Slot) {
        let (action, woken) = self.queue.next_action(slot, &self.snapshot());
        self.wake(woken);
        let status = match action {
            Action::SleepUntil(time) => return self.threads[id].wakes_at = time.0,
            Action::GiveWay(status) => Some(status),
            Action::TakeTurn | Action::TryOutOfTurn => match self.attempt(id) {
                Ok(()) => None,
                Err(_) if self.memory.now >= self.queue.waiters[slot].deadline => {
                    Some(Status::OutOfMemory)
                }
                Err(miss) => {
                    self.queue.missed(slot, miss, &self.memory);
                    return self.step(id, slot);
                }
            },
        };
        if status == Some(Status::RollBack) {
            let blocked = self.threads.iter().filter(|it| it.slot.is_some() && it.held > 0);
            let least_urgency = blocked.map(|it| it.job.urgency).min();
            assert_eq!(least_urgency, Some(self.threads[id].job.urgency), "the wrong victim");
        }
        self.queue.leave(slot);
        self.threads[id].slot = None;
        self.advance();
        if let Some(status) = status {
            self.threads[id].failures.push(status);
            self.free_all(id, status == Status::RollBack);
        }
    }

    fn attempt(&mut self, id: usize) -> Result<(), Miss> {
        let (thread, memory) = (&mut self.threads[id], &mut self.memory);
        match memory.in_use + thread.job.size {
            total if total > memory.limit => return Err(Miss::Limit),
            total if total > CAPACITY => return Err(Miss::Backend(memory.version)),
            total => (memory.in_use, memory.charged) = (total, total),
        }
        thread.held += thread.job.size;
        thread.waits.push(memory.now.0 - thread.asked_at);
        let (least, most) = thread.job.work;
        let spread = if least == most { 1.0 } else { most as f64 / least as f64 };
        let work = least as f64 * spread.powf(self.random.f64());
        thread.wakes_at = memory.now.0.saturating_add(work as u64);
        Ok(())
    }

    fn free_all(&mut self, id: usize, starts_again: bool) {
        let (thread, memory) = (&mut self.threads[id], &mut self.memory);
        memory.in_use -= thread.held;
        memory.charged = memory.in_use;
        memory.version += std::mem::take(&mut thread.held);
        thread.wakes_at = if starts_again { memory.now.0 } else { NEVER };
        self.advance();
    }

    fn snapshot(&self) -> Snapshot {
        let blocked = self.threads.iter().filter(|it| it.job.is_owner && it.slot.is_some());
        Snapshot { blocked: blocked.map(|it| it.held).sum(), ..self.memory }
    }

    fn advance(&mut self) {
        let woken = self.queue.advance(&self.snapshot());
        self.wake(woken);
    }

    fn wake(&mut self, slot: Option<Slot>) {
        if let Some(slot) = slot {
            let thread = &mut self.threads[self.queue.waiters[slot].tag];
            thread.wakes_at = thread.wakes_at.min(self.memory.now.0 + self.latency);
        }
    }
}

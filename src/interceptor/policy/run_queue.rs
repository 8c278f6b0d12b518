//! The interceptors that wait for a worker, and the workers that wait for an interceptor.
//!
//! Interceptors wait in one queue, first come first served. One that is pinned to a worker waits in
//! that worker's own queue, and the worker takes from its two queues in turn.
//!
//! No interceptor waits while a worker that could run it sleeps. Scheduling one wakes an idle worker,
//! and a worker that takes something and leaves more behind wakes the next.

use std::collections::VecDeque;

use crate::error::Result;

pub struct RunQueue {
    shared: VecDeque<u32>,
    workers: Box<[Worker]>,
    /// The worker that became idle last is woken first, since it may still be spinning.
    idle: Vec<usize>,
    woken: Vec<usize>,
    len: usize,
}

#[derive(Default)]
struct Worker {
    pinned: VecDeque<u32>,
    prefers_pinned: bool,
    is_idle: bool,
}

impl RunQueue {
    /// `pins` has an item for each interceptor. Nothing allocates after this.
    pub fn new(worker_count: usize, pins: impl Iterator<Item = Option<u32>>) -> Result<Self> {
        let (mut unpinned, mut pinned) = (0, vec![0; worker_count]);
        for pin in pins {
            *pin.map_or(&mut unpinned, |worker| &mut pinned[worker as usize]) += 1;
        }
        let mut queue = Self {
            shared: VecDeque::new(),
            workers: (0..worker_count).map(|_| Worker::default()).collect(),
            idle: Vec::with_capacity(worker_count),
            woken: Vec::with_capacity(worker_count),
            len: 0,
        };
        queue.shared.try_reserve_exact(unpinned)?;
        for (worker, count) in queue.workers.iter_mut().zip(pinned) {
            worker.pinned.try_reserve_exact(count)?;
        }
        Ok(queue)
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Queues an interceptor, and wakes a worker for it if one is idle.
    pub fn schedule(&mut self, index: usize, pin: Option<u32>) {
        self.push(index, pin);
        match pin {
            Some(worker) => self.wake(worker as usize),
            None => self.wake_any(),
        }
    }

    /// Queues an interceptor for a worker that could run it, and that is about to call `pop`.
    pub fn push(&mut self, index: usize, pin: Option<u32>) {
        self.len += 1;
        match pin {
            Some(worker) => self.workers[worker as usize].pinned.push_back(index as u32),
            None => self.shared.push_back(index as u32),
        }
    }

    /// The interceptor that `worker` is to run next.
    pub fn pop(&mut self, worker: usize) -> Option<usize> {
        self.leave_idle(worker);
        let Worker { pinned, prefers_pinned, .. } = &mut self.workers[worker];
        *prefers_pinned = !*prefers_pinned;
        let index = match prefers_pinned {
            true => pinned.pop_front().or_else(|| self.shared.pop_front()),
            false => self.shared.pop_front().or_else(|| pinned.pop_front()),
        }?;
        self.len -= 1;
        if !self.shared.is_empty() {
            self.wake_any();
        }
        Some(index as usize)
    }

    /// For a worker that is about to sleep. It must have called `pop` since it last did so.
    pub fn go_idle(&mut self, worker: usize) {
        self.workers[worker].is_idle = true;
        self.idle.push(worker);
    }

    pub fn wake_any(&mut self) {
        if let Some(&worker) = self.idle.last() {
            self.wake(worker);
        }
    }

    pub fn wake(&mut self, worker: usize) {
        if self.leave_idle(worker) {
            self.woken.push(worker);
        }
    }

    /// A worker that has been woken here, and that the shell must now really wake.
    pub fn take_woken(&mut self) -> Option<usize> {
        self.woken.pop()
    }

    /// Forgets the queued interceptors.
    pub fn clear(&mut self) {
        self.shared.clear();
        self.workers.iter_mut().for_each(|worker| worker.pinned.clear());
        self.len = 0;
    }

    /// True if the worker was idle.
    fn leave_idle(&mut self, worker: usize) -> bool {
        let was_idle = std::mem::take(&mut self.workers[worker].is_idle);
        if was_idle {
            self.idle.retain(|&other| other != worker);
        }
        was_idle
    }
}

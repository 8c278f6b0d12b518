//! Threads for work that the calling thread must not wait for, such as a host's slow callbacks.
//!
//! A job may block for as long as it likes, so no job waits for another to end. While jobs are
//! queued, one thread is always free. It takes the oldest job and, if more are left, wakes or
//! starts the next free thread. So a burst of brief jobs needs few threads, and slow jobs get one
//! each. Threads start when they are needed, and end when they have been idle for a while.
//!
//! The child of a `fork` starts with no threads and no jobs.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::fork::{Errand, Family};
use super::global::ProcessWide;
use super::{Bell, Mutex, RawMutex, Timeout, os, spawn};

/// With this many threads busy, further jobs do wait for one of them.
const MAX_THREADS: usize = 1024;
/// Idle threads are woken in turn, so without this limit a trickle of jobs would keep all alive.
const MAX_IDLE_THREADS: usize = 16;
const IDLE_LIFE: Timeout = Timeout(1_000_000_000);

pub struct ThreadPool<J> {
    name: &'static str,
    run: fn(J),
    state: Mutex<State<J>>,
    bell: Bell,
}

struct State<J> {
    jobs: VecDeque<(J, Errand)>,
    /// A fork raises this. A thread of an earlier epoch is not counted here, and ends after its job.
    epoch: u64,
    threads: usize,
    /// How many of the threads are not in a job. Each of them looks at `jobs` before it ends.
    idle: usize,
}

impl<J: Send> ThreadPool<J> {
    pub fn new(name: &'static str, run: fn(J)) -> Self {
        let state = Mutex::new(State { jobs: VecDeque::new(), epoch: 0, threads: 0, idle: 0 });
        Self { name, run, state, bell: Bell::default() }
    }

    /// Accepts work for an object of `family`. Gives the job back if the system has no memory or no
    /// thread for it.
    pub fn submit(&'static self, family: Family, job: J) -> Result<(), J> {
        let mut state = self.state.lock();
        if state.jobs.try_reserve(1).is_err() || !self.keep_one_idle(&mut state) {
            return Err(job);
        }
        state.jobs.push_back((job, Errand::new(family)));
        drop(state);
        self.bell.ring_for_one();
        Ok(())
    }

    /// Returns false if a thread was needed and could not start.
    fn keep_one_idle(&'static self, state: &mut State<J>) -> bool {
        if state.idle == 0 && state.threads < MAX_THREADS {
            let Ok(_detached) = spawn(self.name, || self.work()) else { return false };
            (state.threads, state.idle) = (state.threads + 1, 1);
        }
        true
    }

    fn work(&'static self) {
        // A thread that is stuck with its starter's low priority does not stay for others' jobs.
        let most_idle = if os::is_in_background() { 0 } else { MAX_IDLE_THREADS };
        let (mut state, mut was_woken) = (self.state.lock(), true);
        let epoch = state.epoch;
        loop {
            if let Some((job, errand)) = state.jobs.pop_front() {
                let _scope = errand.begin();
                state.idle -= 1;
                let has_more = !state.jobs.is_empty() && self.keep_one_idle(&mut state);
                drop(state);
                if has_more {
                    self.bell.ring_for_one();
                }
                // A bug in one job must not take the thread from the others.
                let _ = catch_unwind(AssertUnwindSafe(|| (self.run)(job)));
                (state, was_woken) = (self.state.lock(), true);
                if state.epoch != epoch {
                    return;
                }
                state.idle += 1;
            } else if was_woken && state.idle <= most_idle {
                let rings = self.bell.listen();
                drop(state);
                was_woken = self.bell.sleep(rings, IDLE_LIFE.deadline());
                state = self.state.lock();
            } else {
                (state.threads, state.idle) = (state.threads - 1, state.idle - 1);
                return;
            }
        }
    }
}

impl<J: Send> ProcessWide for ThreadPool<J> {
    fn mutex(&self) -> &RawMutex {
        self.state.raw()
    }

    fn reset_in_child(&self) {
        let mut state = self.state.lock();
        (state.epoch, state.threads, state.idle) = (state.epoch + 1, 0, 0);
        while let Some((job, errand)) = state.jobs.pop_front() {
            // To drop the job would run the host's destructors.
            std::mem::forget(job);
            errand.abandon();
        }
    }
}

//! The callbacks of waits that have ended. They run one after another, never one inside another.
//!
//! A callback often begins the next wait, which may end at once and so run more callbacks. If those
//! were nested, a long chain would overflow the stack. So the callbacks that a callback causes are
//! deferred until it returns, or until it blocks, since it might be waiting for one of them.
//!
//! Callbacks run on the thread that ended their waits, unless that would hold its call up. These
//! move to a pool of Weir's threads:
//!
//! - Those of other threads' waits, if the call has a deadline, since any of them might be slow.
//! - The rest of a long chain that has served another thread. Other threads can keep a chain going
//!   for ever, as when each callback makes room for a request that came while it ran.
//! - One that has asked for a thread of its own.
//!
//! A host with one thread sees only the last. If no thread can start, the caller runs them after
//! all.
//!
//! A callback's memory is taken when its wait begins, where a failure can be reported. Ending a
//! wait and running its callback need none.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[cfg(loom)]
use loom::thread_local;

use crate::error::Result;
use crate::sync::fork::Scope;
use crate::sync::global::Lazy;
use crate::sync::{Family, Instant, ThreadId, ThreadPool};

/// How many callbacks a call runs for other threads, beyond those whose waits it ended itself.
const LONGEST_CHAIN: usize = 16;

/// A function that is to be called once, with the outcome `R` of a wait.
pub struct Callback<R>(Box<dyn AwaitsOutcome<R>>);

impl<R: Send + 'static> Callback<R> {
    /// Fails only if no memory is left.
    pub fn new(function: impl FnOnce(R) + Send + 'static) -> Result<Self> {
        Self::on_own_thread_if(|_| false, function)
    }

    /// Makes a callback that runs beside all others if `wants_thread` says so. That is asked by the
    /// thread that ends the wait, under the object's lock.
    pub fn on_own_thread_if(
        wants_thread: impl Fn(&R) -> bool + Send + 'static,
        function: impl FnOnce(R) + Send + 'static,
    ) -> Result<Self> {
        // Stable Rust has no fallible `Box::new`, but a vector of one item converts to a box.
        let (mut one, origin, family) = (Vec::new(), ThreadId::current(), Family::current());
        one.try_reserve_exact(1)?;
        one.push(Node { function, wants_thread, outcome: None, origin, family, next: None });
        let boxed: Box<[_; 1]> = one.try_into().ok().expect("the vector has one item");
        Ok(Self(boxed))
    }
}

/// Callbacks that have their outcomes.
#[derive(Default)]
#[must_use]
pub struct Callbacks {
    in_order: Chain,
    on_own_threads: Chain,
}

impl Callbacks {
    pub fn push<R>(&mut self, callback: Callback<R>, outcome: R) {
        let wants_thread = callback.0.wants_thread(&outcome);
        let chain = if wants_thread { &mut self.on_own_threads } else { &mut self.in_order };
        chain.push(callback.0.with_outcome(outcome));
    }

    pub fn is_empty(&self) -> bool {
        self.in_order.count == 0 && self.on_own_threads.count == 0
    }

    /// Runs them now or, inside a callback, once that has returned. The caller must hold no lock.
    pub fn run(self) {
        self.run_by(Instant::NEVER);
    }

    /// Does the same for a call that must return by `deadline`.
    pub fn run_by(self, deadline: Instant) {
        let Self { mut in_order, mut on_own_threads } = self;
        while let Some(ready) = on_own_threads.pop() {
            let mut alone = Chain::default();
            alone.push(ready);
            in_order.append(alone.move_to(&HANDLER_POOL));
        }
        if in_order.count == 0 {
            return;
        }
        match replace_deferred(None) {
            Some(mut deferred) => {
                deferred.append(in_order);
                replace_deferred(Some(deferred));
            }
            None => in_order.run(LONGEST_CHAIN, deadline),
        }
    }

    /// Runs only those whose waits this thread began. The others move to the pool at once, even
    /// from inside a callback.
    pub fn run_own(mut self) {
        self.in_order = self.in_order.leave_others_if_timed(Instant::ZERO);
        self.run_by(Instant::ZERO);
    }

    /// Does `work`, and only then runs the callbacks that it has caused, as `run_own` does.
    pub fn run_after(work: impl FnOnce()) {
        let outer = replace_deferred(Some(Chain::default()));
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let in_order = replace_deferred(outer).unwrap_or_default();
        Self { in_order, on_own_threads: Chain::default() }.run_own();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    /// Runs what the current callback has deferred, if this thread is in one. Call it before
    /// blocking.
    pub fn run_deferred() {
        Self::run_deferred_by(Instant::NEVER);
    }

    /// Does the same for a call that must return by `deadline`.
    pub fn run_deferred_by(deadline: Instant) {
        if let Some(deferred) = replace_deferred(None) {
            deferred.run(LONGEST_CHAIN, deadline);
            replace_deferred(Some(Chain::default()));
        }
    }
}

/// A queue of callbacks that run one after another.
#[derive(Default)]
struct Chain {
    /// The queue is two stacks. `newest` is reversed into `oldest` whenever that runs out.
    oldest: Link,
    newest: Link,
    count: usize,
}

impl Chain {
    fn run(self, longest: usize, deadline: Instant) {
        let mut chain = self.leave_others_if_timed(deadline);
        let (here, mut turns) = (ThreadId::current(), chain.count.saturating_add(longest));
        let (mut has_served_others, mut panic) = (false, None);
        while let Some(ready) = chain.pop() {
            has_served_others |= ready.origin() != here;
            replace_deferred(Some(Self::default()));
            // If one panics, the rest must still run.
            panic = panic.or(catch_unwind(AssertUnwindSafe(|| ready.call())).err());
            let caused = replace_deferred(None).unwrap_or_default();
            chain.append(caused.leave_others_if_timed(deadline));
            turns = turns.saturating_sub(1);
            if turns == 0 && has_served_others {
                (chain, turns) = (chain.move_to(&CALLBACK_POOL), longest);
            }
        }
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    /// Returns the callbacks that this thread is to run.
    fn leave_others_if_timed(mut self, deadline: Instant) -> Self {
        if deadline == Instant::NEVER {
            return self;
        }
        let (here, (mut own, mut others)) = (ThreadId::current(), <(Self, Self)>::default());
        while let Some(ready) = self.pop() {
            if ready.origin() == here { own.push(ready) } else { others.push(ready) }
        }
        own.append(others.move_to(&CALLBACK_POOL));
        own
    }

    /// Gives the callbacks back if the pool cannot take them. Under loom there is no pool.
    fn move_to(self, pool: &'static Lazy<ThreadPool<Self>>) -> Self {
        if self.count == 0 || cfg!(loom) {
            return self;
        }
        pool.get().submit(Family::current(), self).err().unwrap_or_default()
    }

    fn push(&mut self, mut ready: Box<dyn Ready>) {
        *ready.next() = self.newest.take();
        self.newest = Some(ready);
        self.count += 1;
    }

    fn pop(&mut self) -> Link {
        if self.oldest.is_none() {
            while let Some(mut ready) = self.newest.take() {
                self.newest = mem::replace(ready.next(), self.oldest.take());
                self.oldest = Some(ready);
            }
        }
        let mut ready = self.oldest.take()?;
        self.oldest = ready.next().take();
        self.count -= 1;
        Some(ready)
    }

    fn append(&mut self, mut later: Self) {
        while let Some(ready) = later.pop() {
            self.push(ready);
        }
    }
}

/// Callbacks that ask for threads can use up a pool, so the others have a pool of their own.
static CALLBACK_POOL: Lazy<ThreadPool<Chain>> = Lazy::new(|| pool("weir-callbacks"));
static HANDLER_POOL: Lazy<ThreadPool<Chain>> = Lazy::new(|| pool("weir-handlers"));

fn pool(name: &'static str) -> ThreadPool<Chain> {
    ThreadPool::new(name, |chain| chain.run(usize::MAX, Instant::NEVER))
}

thread_local! {
    /// `Some` while this thread is inside a callback. It is `None` again before the thread ends, so
    /// it needs no destructor, and registering one would allocate.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no const form")]
    static DEFERRED: Cell<Option<ManuallyDrop<Chain>>> = Cell::new(None);
}

fn replace_deferred(chain: Option<Chain>) -> Option<Chain> {
    DEFERRED.with(|it| it.replace(chain.map(ManuallyDrop::new))).map(ManuallyDrop::into_inner)
}

type Link = Option<Box<dyn Ready>>;

/// One allocation has the function, its outcome and its place in a queue.
struct Node<F, P, R> {
    function: F,
    wants_thread: P,
    outcome: Option<R>,
    /// The thread that began the wait.
    origin: ThreadId,
    /// The family of the object that is waited for.
    family: Family,
    next: Link,
}

trait AwaitsOutcome<R>: Send {
    fn wants_thread(&self, outcome: &R) -> bool;
    fn with_outcome(self: Box<Self>, outcome: R) -> Box<dyn Ready>;
}

trait Ready: Send {
    fn call(self: Box<Self>);
    fn origin(&self) -> ThreadId;
    fn next(&mut self) -> &mut Link;
}

impl<F, P, R> AwaitsOutcome<R> for [Node<F, P, R>; 1]
where
    F: FnOnce(R) + Send + 'static,
    P: Fn(&R) -> bool + Send + 'static,
    R: Send + 'static,
{
    fn wants_thread(&self, outcome: &R) -> bool {
        (self[0].wants_thread)(outcome)
    }

    fn with_outcome(mut self: Box<Self>, outcome: R) -> Box<dyn Ready> {
        self[0].outcome = Some(outcome);
        self
    }
}

impl<F: FnOnce(R) + Send, P: Send, R: Send> Ready for [Node<F, P, R>; 1] {
    fn call(self: Box<Self>) {
        // If an earlier callback has forked, this may be a child that has lost the object.
        let Some(_scope) = Scope::within(self[0].family) else { return mem::forget(self) };
        let [Node { function, outcome, .. }] = *self;
        function(outcome.expect("a callback is queued with its outcome"));
    }

    fn origin(&self) -> ThreadId {
        self[0].origin
    }

    fn next(&mut self) -> &mut Link {
        &mut self[0].next
    }
}

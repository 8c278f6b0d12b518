//! The callbacks of waits that have ended. They run one after another, never one inside another.
//!
//! A callback often begins the next wait, which may end at once and so run more callbacks. If those
//! were nested, a long chain would overflow the stack. So the callbacks that a callback causes are
//! deferred until it returns, or until it blocks, since it might be waiting for one of them.
//!
//! Other threads can keep a chain going for ever, as when each callback makes room for a request
//! that came while it ran. So a long chain that has served another thread moves to a thread of its
//! own, and the host's call returns. A host with one thread never sees that.
//!
//! A callback's memory is taken when its wait begins, where a failure can be reported. Ending a wait
//! and running its callback allocate nothing.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[cfg(loom)]
use loom::thread_local;

use crate::error::Result;
use crate::sync::{Arc, Mutex, ThreadId, spawn};

/// How many callbacks a call runs for other threads, beyond those whose waits it ended itself.
const LONGEST_CHAIN: usize = 16;

/// A function that is to be called once, with the outcome `R` of a wait.
pub struct Callback<R>(Box<dyn AwaitsOutcome<R>>);

impl<R: Send + 'static> Callback<R> {
    /// Fails only if no memory is left.
    pub fn new(function: impl FnOnce(R) + Send + 'static) -> Result<Self> {
        // Stable Rust has no fallible `Box::new`, but a vector of one item converts to a box.
        let mut one = Vec::new();
        one.try_reserve_exact(1)?;
        one.push(Node { function, outcome: None, origin: ThreadId::current(), next: None });
        let boxed: Box<[_; 1]> = one.try_into().ok().expect("the vector has one item");
        Ok(Self(boxed))
    }
}

/// Callbacks that have their outcomes, in the order in which they will run.
#[derive(Default)]
#[must_use]
pub struct Callbacks {
    /// The queue is two stacks. `newest` is reversed into `oldest` whenever that runs out.
    oldest: Link,
    newest: Link,
    count: usize,
}

impl Callbacks {
    pub fn push<R>(&mut self, callback: Callback<R>, outcome: R) {
        self.push_ready(callback.0.with_outcome(outcome));
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Runs them now or, inside a callback, once that has returned. The caller must hold no lock.
    pub fn run(self) {
        if self.is_empty() {
            return;
        }
        match replace_deferred(None) {
            Some(mut deferred) => {
                deferred.append(self);
                replace_deferred(Some(deferred));
            }
            None => self.run_chain(LONGEST_CHAIN),
        }
    }

    /// Runs what the current callback has deferred, if this thread is in one. Call it before blocking.
    pub fn run_deferred() {
        if let Some(deferred) = replace_deferred(None) {
            deferred.run_chain(LONGEST_CHAIN);
            replace_deferred(Some(Self::default()));
        }
    }

    fn run_chain(mut self, longest: usize) {
        let (here, mut turns) = (ThreadId::current(), self.count.saturating_add(longest));
        let (mut has_served_others, mut panic) = (false, None);
        while let Some(ready) = self.pop() {
            has_served_others |= ready.origin() != here;
            replace_deferred(Some(Self::default()));
            // If one panics, the rest must still run.
            panic = panic.or(catch_unwind(AssertUnwindSafe(|| ready.call())).err());
            self.append(replace_deferred(None).unwrap_or_default());
            turns = turns.saturating_sub(1);
            if turns == 0 && has_served_others && !self.is_empty() {
                (self, turns) = (self.move_to_new_thread(), longest);
            }
        }
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    /// Gives the callbacks back if no thread can be started.
    #[cold]
    fn move_to_new_thread(self) -> Self {
        let kept = Arc::new(Mutex::new(self));
        let moved = kept.clone();
        let run_all = move || {
            let all = mem::take(&mut *moved.lock());
            all.run_chain(usize::MAX);
        };
        match spawn("weir-callbacks", run_all) {
            Ok(_detached) => Self::default(),
            Err(_) => mem::take(&mut *kept.lock()),
        }
    }

    fn push_ready(&mut self, mut ready: Box<dyn Ready>) {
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
            self.push_ready(ready);
        }
    }
}

thread_local! {
    /// `Some` while this thread is inside a callback. It is `None` again before the thread ends, so
    /// it needs no destructor, and registering one would allocate.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no const form")]
    static DEFERRED: Cell<Option<ManuallyDrop<Callbacks>>> = Cell::new(None);
}

fn replace_deferred(callbacks: Option<Callbacks>) -> Option<Callbacks> {
    DEFERRED.with(|it| it.replace(callbacks.map(ManuallyDrop::new))).map(ManuallyDrop::into_inner)
}

type Link = Option<Box<dyn Ready>>;

/// One allocation has the function, its outcome and its place in a queue.
struct Node<F, R> {
    function: F,
    outcome: Option<R>,
    /// The thread that began the wait.
    origin: ThreadId,
    next: Link,
}

trait AwaitsOutcome<R>: Send {
    fn with_outcome(self: Box<Self>, outcome: R) -> Box<dyn Ready>;
}

trait Ready: Send {
    fn call(self: Box<Self>);
    fn origin(&self) -> ThreadId;
    fn next(&mut self) -> &mut Link;
}

impl<F: FnOnce(R) + Send + 'static, R: Send + 'static> AwaitsOutcome<R> for [Node<F, R>; 1] {
    fn with_outcome(mut self: Box<Self>, outcome: R) -> Box<dyn Ready> {
        self[0].outcome = Some(outcome);
        self
    }
}

impl<F: FnOnce(R) + Send, R: Send> Ready for [Node<F, R>; 1] {
    fn call(self: Box<Self>) {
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

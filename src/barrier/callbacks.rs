//! Runs the callbacks of waits that have ended, one after another and never one inside another.
//!
//! A callback often arrives in the next round, which may end that round and so run more callbacks.
//! Nested, such a chain would overflow the stack. So what a callback causes is put off until it
//! returns, or until it blocks, since it might be waiting for exactly that.
//!
//! Other threads can keep a chain going for ever, as when each handler frees a slot for a request
//! that came while it ran. So a long chain that has served another thread moves to a thread of its
//! own, and the host's call returns. A host with one thread never sees that.

use std::cell::Cell;
use std::collections::LinkedList;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[cfg(loom)]
use loom::thread_local;

use super::Verdict;
use crate::sync::{Arc, Mutex, ThreadId, spawn};

/// How many callbacks a call runs for others, beyond those whose waits it ended itself.
const LONGEST_CHAIN: usize = 16;

pub type Done = Box<dyn FnOnce(Verdict) + Send>;

pub struct Call {
    pub done: Done,
    pub verdict: Verdict,
    /// The thread that began the wait.
    pub origin: ThreadId,
}

/// Linked, so that ending a million waits at once needs no large allocation.
pub type Calls = LinkedList<Call>;

thread_local! {
    /// `Some` while this thread is inside a callback.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no const form")]
    static PUT_OFF: Cell<Option<Calls>> = Cell::new(None);
}

pub fn run(mut calls: Calls) {
    if let Some(mut put_off) = replace(None) {
        put_off.append(&mut calls);
        replace(Some(put_off));
    } else {
        run_chain(calls, LONGEST_CHAIN);
    }
}

/// Call before blocking.
pub fn catch_up() {
    if let Some(put_off) = replace(None) {
        run_chain(put_off, LONGEST_CHAIN);
        replace(Some(Calls::new()));
    }
}

fn run_chain(mut calls: Calls, longest: usize) {
    let (here, mut turns) = (ThreadId::current(), calls.len().saturating_add(longest));
    let (mut has_served_others, mut panic) = (false, None);
    while let Some(Call { done, verdict, origin }) = calls.pop_front() {
        replace(Some(Calls::new()));
        // The rest must still run.
        panic = panic.or(catch_unwind(AssertUnwindSafe(|| done(verdict))).err());
        calls.append(&mut replace(None).unwrap_or_default());
        has_served_others |= origin != here;
        turns = turns.saturating_sub(1);
        if turns == 0 && has_served_others && !calls.is_empty() {
            (calls, turns) = (move_to_new_thread(calls), longest);
        }
    }
    if let Some(panic) = panic {
        resume_unwind(panic);
    }
}

/// Gives the calls back if no thread can be started.
#[cold]
fn move_to_new_thread(calls: Calls) -> Calls {
    let kept = Arc::new(Mutex::new(calls));
    let moved = kept.clone();
    let run_all = move || {
        let calls = mem::take(&mut *moved.lock());
        run_chain(calls, usize::MAX);
    };
    match spawn("weir-callbacks", run_all) {
        Ok(_detached) => Calls::new(),
        Err(_) => mem::take(&mut *kept.lock()),
    }
}

/// A thread that is running its destructors puts nothing off.
fn replace(calls: Option<Calls>) -> Option<Calls> {
    PUT_OFF.try_with(|slot| slot.replace(calls)).ok().flatten()
}

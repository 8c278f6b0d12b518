//! Runs the callbacks of waits that have ended, one after another and never one inside another.
//!
//! A callback often arrives in the next round, which may end that round and so run more callbacks.
//! Nested, such a chain would overflow the stack. So what a callback causes is put off until it
//! returns, or until it blocks, since it might be waiting for exactly that.

use std::cell::Cell;
use std::collections::VecDeque;

#[cfg(loom)]
use loom::thread_local;

use super::Verdict;

pub type Done = Box<dyn FnOnce(Verdict) + Send>;
pub type Calls = Vec<(Done, Verdict)>;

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
        run_now(calls);
    }
}

/// Call before blocking.
#[inline]
pub fn catch_up() {
    if let Some(put_off) = replace(None) {
        run_now(put_off);
        replace(Some(Calls::new()));
    }
}

fn run_now(calls: Calls) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            replace(None);
        }
    }

    let _even_after_a_panic = Leave;
    let mut calls = VecDeque::from(calls);
    while let Some((done, verdict)) = calls.pop_front() {
        replace(Some(Calls::new()));
        done(verdict);
        calls.extend(replace(None).into_iter().flatten());
    }
}

/// A thread that is running its destructors puts nothing off.
#[inline]
fn replace(calls: Option<Calls>) -> Option<Calls> {
    PUT_OFF.try_with(|slot| slot.replace(calls)).ok().flatten()
}

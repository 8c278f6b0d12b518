//! What the thread that forks does just before the fork, and just after it on each side.

use std::cell::UnsafeCell;

use super::{errand, record};
use crate::sync::global::AllLocks;
use crate::sync::{check_heap, os, thread, timer};

/// How long a fork lets the errands go on before it looks at them again.
const PAUSE_NS: u64 = 50_000;

/// The locks, from one handler to the next.
struct Held(UnsafeCell<Option<AllLocks>>);

// SAFETY: only the thread that has all the locks uses the cell.
unsafe impl Sync for Held {}

static HELD: Held = Held(UnsafeCell::new(None));

/// Call this once, as early as possible. A handler that is installed later runs outside these, so
/// the host's own may call Weir.
pub fn install() {
    // A `malloc` installs its handlers at its first use. Ours must come after those, because threads
    // allocate under the locks that `before` waits for.
    let _ = check_heap();
    os::on_fork(before, in_parent, in_child);
}

extern "C" fn before() {
    let (deadline, mut locks) = (errand::PATIENCE.deadline(), AllLocks::take());
    while errand::is_worth_waiting_for() && !deadline.has_passed() {
        drop(locks);
        os::sleep(PAUSE_NS);
        locks = AllLocks::take();
    }
    // SAFETY: this thread has all the locks.
    unsafe { *HELD.0.get() = Some(locks) };
}

extern "C" fn in_parent() {
    drop(take_held());
}

extern "C" fn in_child() {
    os::reset_in_child();
    thread::hand_over_to_host();
    record::lose_other_threads();
    errand::forget_all();
    if let Some(locks) = take_held() {
        locks.release_in_child();
    }
    timer::resume_in_child();
}

fn take_held() -> Option<AllLocks> {
    // SAFETY: this thread has had all the locks since `before`.
    unsafe { (*HELD.0.get()).take() }
}

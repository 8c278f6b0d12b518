//! The library's own threads.

use std::cell::Cell;

#[cfg(loom)]
use loom::thread as base;
#[cfg(not(loom))]
use std::thread as base;

use super::fork::{self, Family, Reserved};
use super::os::{reset_scheduling, set_thread_name, unblock_signals, with_signals_blocked};
use crate::error::{Result, Status};

thread_local!(static IS_WEIRS: Cell<bool> = const { Cell::new(false) });

pub struct JoinHandle(base::JoinHandle<()>);

impl JoinHandle {
    /// Waits for the thread to end. Dropping the handle detaches it instead.
    pub fn join(self) {
        fork::leave_if_stranded();
        // A panic there has been reported by whoever owns the thread's work.
        let _ = self.0.join();
    }
}

/// Tells live threads apart, the host's too, without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(usize);

impl ThreadId {
    pub fn current() -> Self {
        #[cfg(loom)]
        loom::thread_local!(static MARK: Box<u8> = Box::new(0));
        #[cfg(loom)]
        return MARK.with(|mark| Self(std::ptr::from_ref::<u8>(mark).addr()));
        #[cfg(not(loom))]
        Self(super::os::thread_pointer())
    }

    /// A number below `count`, which is a power of two above 1, that threads seldom share.
    pub fn spread(self, count: usize) -> usize {
        ((self.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - count.ilog2())) as usize
    }
}

/// Fails if the heap has run out. The standard library aborts if one of its small allocations fails,
/// so call this before those that cannot be avoided when memory may be gone.
pub fn check_heap() -> Result<()> {
    Ok(std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(4096)?)
}

/// Starts a thread that takes none of the host's signals, and has the process's priority and CPU
/// mask, whichever thread calls this. Linux shows 15 bytes of the name.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle> {
    check_heap()?;
    // The standard library would keep the name on the heap. If the thread ended before its handle
    // was dropped, ThreadSanitizer would take the freeing of that for a race.
    let mut short_name = [0; 15];
    short_name.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
    let body = move || {
        IS_WEIRS.set(true);
        set_thread_name(&short_name);
        reset_scheduling();
        body();
    };
    // The host's callbacks run here, and C code expects the stack that pthreads would give it.
    let builder = base::Builder::new().stack_size(8 << 20);
    #[cfg(loom)]
    let builder = builder.stack_size(1 << 16);
    with_signals_blocked(|| builder.spawn(body)).map(JoinHandle).map_err(|error| {
        Status::SystemError.formatted(format_args!("cannot start the thread \"{name}\": {error}"))
    })
}

/// Starts a thread that belongs to one object. A child lacks the thread, and so loses the object.
pub fn spawn_for(
    family: Family,
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle> {
    let record = (!cfg!(loom)).then(|| Reserved::new(Some(family)));
    spawn(name, move || {
        record.into_iter().for_each(Reserved::move_in);
        body();
    })
}

/// If a callback on one of Weir's threads has forked, that thread is now the child's main thread. It
/// must take signals, and so must a program that it starts with `exec`.
pub(super) fn hand_over_to_host() {
    if IS_WEIRS.replace(false) {
        unblock_signals();
    }
}

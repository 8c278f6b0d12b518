//! The library's own threads.

#[cfg(loom)]
use loom::thread as base;
#[cfg(not(loom))]
use std::thread as base;

use crate::error::{Result, Status};

pub struct JoinHandle(base::JoinHandle<()>);

impl JoinHandle {
    /// Waits for the thread to end. Dropping the handle detaches it instead.
    pub fn join(self) {
        // A panic there has been reported by whoever owns the thread's work.
        let _ = self.0.join();
    }
}

/// Tells live threads apart, the host's too, without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(usize);

impl ThreadId {
    #[inline]
    pub fn current() -> Self {
        #[cfg(loom)]
        loom::thread_local!(static MARK: Box<u8> = Box::new(0));
        #[cfg(loom)]
        return MARK.with(|mark| Self(std::ptr::from_ref::<u8>(mark).addr()));
        #[cfg(not(loom))]
        // SAFETY: pthread_self has no preconditions.
        Self(unsafe { libc::pthread_self() } as usize)
    }

    /// A number below `count` that threads seldom share.
    #[inline]
    pub fn spread(self, count: usize) -> usize {
        ((self.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % count
    }
}

/// Starts a thread that takes none of the host's signals. Linux shows 15 bytes of the name.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle> {
    // The host's callbacks run here, and C code expects the stack that pthreads would give it.
    let builder = base::Builder::new().name(name.into()).stack_size(8 << 20);
    #[cfg(loom)]
    let builder = builder.stack_size(1 << 16);
    with_signals_blocked(|| builder.spawn(body)).map(JoinHandle).map_err(|error| {
        Status::SystemError.with(format!("cannot start the thread \"{name}\": {error}"))
    })
}

/// A new thread inherits its creator's mask. Faults stay unblocked for the host's crash handler.
fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: all zeroes is a valid sigset_t, and each pointer is to a live one or may be null.
    unsafe {
        let (mut blocked, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

//! What all POSIX systems have: signal masks, keys for each thread, aligned memory, and `fork`.

use std::ffi::c_void;
use std::ptr::null_mut;

/// A new thread inherits its creator's mask. Faults stay unblocked for the host's crash handler.
pub fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: all zeroes is a valid sigset_t, and each pointer is to a live one or may be null.
    unsafe {
        let (mut blocked, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS]
        {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}

pub fn unblock_signals() {
    // SAFETY: all zeroes is a valid sigset_t, and the last pointer may be null.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, null_mut());
    }
}

pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions stay loaded. It fails only if a process that is starting has no memory.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

pub fn create_key(destructor: unsafe extern "C" fn(*mut c_void)) -> Option<usize> {
    let mut key = 0;
    // SAFETY: the pointer is to a live key.
    (unsafe { libc::pthread_key_create(&mut key, Some(destructor)) } == 0).then_some(key as usize)
}

pub fn delete_key(key: usize) {
    // SAFETY: the key is one that `create_key` has made.
    unsafe { libc::pthread_key_delete(key as _) };
}

pub fn key_value(key: usize) -> *mut c_void {
    // SAFETY: as above.
    unsafe { libc::pthread_getspecific(key as _) }
}

#[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the system only keeps the pointer")]
pub fn set_key_value(key: usize, value: *mut c_void) -> bool {
    // SAFETY: as above.
    unsafe { libc::pthread_setspecific(key as _, value) == 0 }
}

/// Returns `None` if there is no room. The alignment is a power of two.
pub fn allocate_aligned(size: usize, alignment: usize) -> Option<*mut c_void> {
    let (mut block, alignment) = (null_mut(), alignment.max(size_of::<usize>()));
    // SAFETY: the output is live.
    (unsafe { libc::posix_memalign(&mut block, alignment, size) } == 0).then_some(block)
}

/// # Safety
/// The block came from `allocate_aligned`, and is not used again.
pub unsafe fn free_aligned(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { libc::free(block) }
}

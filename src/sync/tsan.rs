//! Tells a host's ThreadSanitizer about the ordering that Rust's atomics provide.
//!
//! The sanitizer cannot see uninstrumented code, so without this every hand-off through Weir would
//! look like a race. Its hooks are weak symbols: in any other host each call is a load and a branch.

use super::os::TSAN_HOOKS as HOOKS;

pub fn is_active() -> bool {
    HOOKS.acquire.is_some()
}

/// What follows happens after every earlier [`release`] of the same object.
pub fn acquire<T>(object: *const T) {
    if is_active() {
        report_acquire(object.cast());
    }
}

/// What came before happens before every later [`acquire`] of the same object.
pub fn release<T>(object: *const T) {
    if is_active() {
        report_release(object.cast());
    }
}

#[cold]
fn report_acquire(address: *const ()) {
    // SAFETY: the hook is the sanitizer's, which uses the address only as a key.
    HOOKS.acquire.inspect(|hook| unsafe { hook(address) });
}

#[cold]
fn report_release(address: *const ()) {
    // SAFETY: as above.
    HOOKS.release.inspect(|hook| unsafe { hook(address) });
}

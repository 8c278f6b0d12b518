//! The clock and the threads' identity, as POSIX gives them. Linux has quicker ways.

/// Nanoseconds on the monotonic clock.
pub fn precise_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// After a signal this asks the clock what is left. The remainder that the system reports includes
/// the timer's slack, so under frequent signals it may never shrink.
pub fn sleep(nanos: u64) {
    let end = precise_time() + nanos;
    while let left @ 1.. = end.saturating_sub(precise_time()) {
        let time = libc::timespec { tv_sec: 0, tv_nsec: left.min(999_999_999) as _ };
        // SAFETY: the time outlives the call, and the last pointer may be null.
        unsafe { libc::nanosleep(&time, std::ptr::null_mut()) };
    }
}

/// A number that no other live thread has.
pub fn thread_pointer() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as _ }
}

/// Names this thread for debuggers. A shorter name is padded with zeroes.
pub fn set_thread_name(name: &[u8; 15]) {
    let mut text = [0; 16];
    text[..15].copy_from_slice(name);
    // SAFETY: the text ends with a zero.
    unsafe {
        #[cfg(target_vendor = "apple")]
        libc::pthread_setname_np(text.as_ptr().cast());
        #[cfg(not(target_vendor = "apple"))]
        libc::pthread_setname_np(libc::pthread_self(), text.as_ptr().cast());
    }
}

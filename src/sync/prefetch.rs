//! Hints to the processor, which change no result.
//!
//! On Zen 4, a producer gains nothing by prefetching a line that its consumer has only read: its
//! next atomic operation still waits for a whole transfer. So a consumer *writes* to each line that
//! it has read, which leaves the producer no copy.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// A byte for a consumer to write, where it may write nothing else.
#[derive(Default)]
pub struct Scratch(AtomicU8);

impl Scratch {
    pub fn write(&self) {
        // Relaxed: nobody reads it.
        self.0.store(0, Relaxed);
    }
}

/// Starts to fetch the cache lines of a small `item` that this thread will soon write.
pub fn prefetch_for_write<T>(item: &T) {
    let first = std::ptr::from_ref(item).cast::<u8>();
    prefetch_line_for_write(first);
    if size_of::<T>() > align_of::<T>() {
        prefetch_line_for_write(first.wrapping_add(size_of::<T>() - 1));
    }
}

/// The same for the first `lines` cache lines of a large `item`.
pub fn prefetch_start_for_write<T>(item: &T, lines: usize) {
    let first = std::ptr::from_ref(item).cast::<u8>();
    (0..lines).for_each(|line| prefetch_line_for_write(first.wrapping_add(64 * line)));
}

/// For a thread that has written `item` in an array, and will go on to write those after it.
pub fn prefetch_ahead<T>(item: &T) {
    const ITEMS_AHEAD: usize = 8;
    prefetch_line_for_write(std::ptr::from_ref(item).wrapping_add(ITEMS_AHEAD).cast());
}

fn prefetch_line_for_write(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither reads, writes nor faults, and old processors ignore this one.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to fetch the cache line of an `item` that this thread will soon read.
pub fn prefetch_for_read<T>(_item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither reads, writes nor faults, and every x86-64 processor has this one.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_item).cast());
    }
}

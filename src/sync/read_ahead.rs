//! A hint to the processor that leaves a cache line shared, unlike `prefetch_for_write`.

/// Starts to fetch the cache line of an `item` that this thread will soon read.
#[inline(always)]
pub fn prefetch_for_read<T>(_item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither reads, writes nor faults, and every x86-64 processor has this one.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_item).cast());
    }
}

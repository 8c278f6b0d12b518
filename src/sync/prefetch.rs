//! A hint to the processor, which changes no result.

/// Starts to fetch the cache lines of a small `item` that this thread will soon write.
#[inline(always)]
pub fn prefetch_for_write<T>(item: &T) {
    let first = std::ptr::from_ref(item).cast::<u8>();
    for _address in [first, first.wrapping_add(size_of::<T>() - 1)] {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch neither reads, writes nor faults, and old processors ignore this one.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        }
    }
}

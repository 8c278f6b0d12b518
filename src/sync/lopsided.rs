//! A pair of fences for when one side is hot and the other rare: the rare side pays for both.

use std::sync::OnceLock;
use std::sync::atomic::compiler_fence;

use super::atomic::Ordering::SeqCst;
use super::atomic::fence;
use super::os;

/// Whether this process may use the two fences below. The first call can take milliseconds.
pub fn has_lopsided_fence() -> bool {
    static HAS: OnceLock<bool> = OnceLock::new();
    cfg!(loom) || *HAS.get_or_init(os::enable_fence_all_threads)
}

/// Free of cost, and as good as a `SeqCst` fence towards a thread that calls [`heavy_fence`].
pub fn light_fence() {
    if cfg!(loom) { fence(SeqCst) } else { compiler_fence(SeqCst) }
}

/// Makes every running thread of the process execute a fence.
pub fn heavy_fence() {
    fence(SeqCst);
    if !cfg!(loom) && !os::fence_all_threads() {
        // A sandbox has since forbidden the call. No processor buffers a store for this long.
        os::sleep(10_000_000);
    }
}

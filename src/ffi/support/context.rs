//! The pointer that a host's callbacks get, and its destructor.

use std::ffi::c_void;

use crate::ffi::library::weir_destroy_fn;

/// Runs the host's destructor when dropped, so never drop one under a lock. Make it before
/// checking other arguments: the destructor runs on failure too.
pub struct HostContext {
    pointer: *mut c_void,
    destroy: weir_destroy_fn,
}

// SAFETY: the header says on which threads callbacks run, and Weir never reads the context.
unsafe impl Send for HostContext {}
// SAFETY: as above.
unsafe impl Sync for HostContext {}

impl HostContext {
    /// # Safety
    /// `destroy`, if any, may be called once with `pointer`, on any thread.
    pub unsafe fn new(pointer: *mut c_void, destroy: weir_destroy_fn) -> Self {
        Self { pointer, destroy }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for HostContext {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: promised to `new`.
            unsafe { destroy(self.pointer) }
        }
    }
}

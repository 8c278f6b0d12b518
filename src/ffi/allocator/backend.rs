//! Where the memory comes from
//!
//! These callbacks run on any thread that calls the allocator, and on Weir's timer threads for
//! weir_allocator_request_async. Several can run at once. They may call back in.

use std::ffi::{CStr, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use crate::allocator::{Backend, Block, Need, Reason, Refusal};
use crate::ffi::status::{WEIR_OK, WEIR_OUT_OF_MEMORY, weir_status};
use crate::ffi::support::{HostContext, last_error, status_code};

/// Tries once to allocate `size` bytes, which is never 0, and does not wait for memory. Returns
/// WEIR_OK and sets `*block`; or WEIR_OUT_OF_MEMORY, which is retried; or any other status, which
/// is not. To say why, return weir_fail(status, text); its first 256 bytes are kept.
pub type weir_allocate_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        size: usize,
        alignment: usize,
        block: *mut *mut c_void,
    ) -> weir_status,
>;

/// Frees a block, which comes with the size and alignment that its user passed.
pub type weir_free_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        block: *mut c_void,
        size: usize,
        alignment: usize,
    ),
>;

/// Frees memory that can be spared, such as a cache, through the allocator or not. A request lacks
/// about `wanted` bytes. Returns the bytes freed. After 0, that request reclaims again only if it
/// fails when fewer bytes are in use.
pub type weir_reclaim_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, wanted: usize) -> usize>;

type Allocate =
    unsafe extern "C-unwind" fn(*mut c_void, usize, usize, *mut *mut c_void) -> weir_status;
type Free = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, usize, usize);

pub struct Host {
    allocate: Allocate,
    free: Free,
    reclaim: weir_reclaim_fn,
    context: HostContext,
}

impl Host {
    /// The system's allocator stands in for a backend of `None`.
    pub(super) fn new(
        backend: Option<(Allocate, Free)>,
        reclaim: weir_reclaim_fn,
        context: HostContext,
    ) -> Self {
        let (allocate, free) = backend.unwrap_or((allocate_from_system, free_to_system));
        Self { allocate, free, reclaim, context }
    }
}

pub(super) fn to_block(pointer: *mut c_void) -> Block {
    Block(pointer.expose_provenance())
}

pub(super) fn to_pointer(block: Block) -> *mut c_void {
    with_exposed_provenance_mut(block.0)
}

impl Backend for Host {
    fn allocate(&self, need: Need, reason: &mut Reason) -> Result<Block, Refusal> {
        let mut block = null_mut();
        // So that a failure without a text shows none left over from before.
        status_code(Ok(()));
        // SAFETY: the host's function, with its context and a live output.
        let status = unsafe {
            (self.allocate)(self.context.pointer(), need.size, need.alignment, &mut block)
        };
        if status == WEIR_OK && !block.is_null() {
            return Ok(to_block(block));
        }
        Err(explain(status, reason))
    }

    fn free(&self, block: Block, need: Need) {
        // SAFETY: the host promises that the block came from this backend.
        unsafe { (self.free)(self.context.pointer(), to_pointer(block), need.size, need.alignment) }
    }

    fn can_reclaim(&self) -> bool {
        self.reclaim.is_some()
    }

    fn reclaim(&self, wanted: usize) -> usize {
        // SAFETY: the host's function, with its context.
        self.reclaim.map_or(0, |reclaim| unsafe { reclaim(self.context.pointer(), wanted) })
    }
}

unsafe extern "C-unwind" fn allocate_from_system(
    _: *mut c_void,
    size: usize,
    alignment: usize,
    block: *mut *mut c_void,
) -> weir_status {
    let Some(allocated) = crate::sync::allocate_aligned(size, alignment) else {
        return WEIR_OUT_OF_MEMORY;
    };
    // SAFETY: the output is live.
    unsafe { block.write(allocated) };
    WEIR_OK
}

unsafe extern "C-unwind" fn free_to_system(_: *mut c_void, block: *mut c_void, _: usize, _: usize) {
    // SAFETY: the host promises that the block came from `allocate_from_system`.
    unsafe { crate::sync::free_aligned(block) }
}

/// Unlike `call_host`, this takes nothing from the heap.
#[cold]
fn explain(status: weir_status, reason: &mut Reason) -> Refusal {
    if status == WEIR_OK {
        reason.push_str("it reported success, but gave a NULL block");
        return Refusal::Broken;
    }
    // SAFETY: the last error is a C string until this thread's next call.
    let text = unsafe { CStr::from_ptr(last_error()) }.to_str().unwrap_or_default();
    let _ = text.chars().try_for_each(|char| reason.try_push(char));
    if status == WEIR_OUT_OF_MEMORY { Refusal::OutOfMemory } else { Refusal::Broken }
}

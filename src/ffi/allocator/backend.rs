//! Where the memory comes from
//!
//! These callbacks run on any thread that calls the allocator, several at once, and on the timer
//! thread for weir_allocator_request_async. They may call back in, with one exception: so that
//! they cost no reference count, `allocate` and `free` must not destroy the allocator or an owner.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use crate::allocator::{Backend, Block, Need, Reason, Refusal};
use crate::ffi::status::{WEIR_OK, WEIR_OUT_OF_MEMORY, weir_status};
use crate::ffi::support::HostContext;

/// Tries once to allocate `size` bytes, which is never 0, and does not wait for memory. Returns
/// WEIR_OK and sets `*block`; or WEIR_OUT_OF_MEMORY, which is retried; or any other status, which
/// is not. On failure it may write a C string of up to `message_size` bytes to `message`.
pub type weir_allocate_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        size: usize,
        alignment: usize,
        block: *mut *mut c_void,
        message: *mut c_char,
        message_size: usize,
    ) -> weir_status,
>;

/// Frees a block, which comes with the size and alignment that its user gave.
pub type weir_free_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        block: *mut c_void,
        size: usize,
        alignment: usize,
    ),
>;

/// Frees memory that can be spared, such as a cache, through the allocator or not. A request lacks
/// about `wanted` bytes. Returns the bytes freed; 0 ends reclaiming for that request, until
/// fewer bytes are in use and it fails again.
pub type weir_reclaim_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, wanted: usize) -> usize>;

const MESSAGE_SIZE: usize = 256;

/// The system's allocator stands in for `allocate` and `free` when they are `None`.
pub struct Host {
    pub allocate: weir_allocate_fn,
    pub free: weir_free_fn,
    pub reclaim: weir_reclaim_fn,
    pub context: HostContext,
}

pub(super) fn to_block(pointer: *mut c_void) -> Block {
    Block(pointer.expose_provenance())
}

pub(super) fn to_pointer(block: Block) -> *mut c_void {
    with_exposed_provenance_mut(block.0)
}

impl Backend for Host {
    #[inline(always)]
    fn allocate(&self, need: Need, reason: &mut Reason) -> Result<Block, Refusal> {
        let Some(allocate) = self.allocate else { return allocate_from_system(need) };
        let (mut block, mut message) = (null_mut(), [MaybeUninit::uninit(); MESSAGE_SIZE]);
        message[0].write(0);
        let (context, text) = (self.context.pointer(), message.as_mut_ptr().cast());
        // SAFETY: the host's function, with its context and outputs of the promised sizes.
        let status =
            unsafe { allocate(context, need.size, need.alignment, &mut block, text, MESSAGE_SIZE) };
        if status == WEIR_OK && !block.is_null() {
            return Ok(to_block(block));
        }
        // SAFETY: the buffer held a C string, and the host writes only another or fills it.
        Err(unsafe { explain(status, text, reason) })
    }

    #[inline(always)]
    fn free(&self, block: Block, need: Need) {
        let block = to_pointer(block);
        // SAFETY: the host promises that the block came from this backend.
        unsafe {
            match self.free {
                Some(free) => free(self.context.pointer(), block, need.size, need.alignment),
                None => libc::free(block),
            }
        }
    }

    fn can_reclaim(&self) -> bool {
        self.reclaim.is_some()
    }

    fn reclaim(&self, wanted: usize) -> usize {
        // SAFETY: the host's function, with its context.
        self.reclaim.map_or(0, |reclaim| unsafe { reclaim(self.context.pointer(), wanted) })
    }
}

fn allocate_from_system(Need { size, alignment }: Need) -> Result<Block, Refusal> {
    let mut block = null_mut();
    // SAFETY: the alignment is a power of two and at least a pointer's, and the output is live.
    let code = unsafe { libc::posix_memalign(&mut block, alignment.max(size_of::<usize>()), size) };
    if code == 0 { Ok(to_block(block)) } else { Err(Refusal::OutOfMemory) }
}

/// # Safety
/// `message` is initialised up to a terminator, or for `MESSAGE_SIZE` bytes.
#[cold]
unsafe fn explain(status: weir_status, message: *const c_char, reason: &mut Reason) -> Refusal {
    if status == WEIR_OK {
        reason.push_str("it reported success, but gave a NULL block");
        return Refusal::Broken;
    }
    // SAFETY: the caller's promise.
    let bytes =
        unsafe { std::slice::from_raw_parts(message.cast(), libc::strnlen(message, MESSAGE_SIZE)) };
    for chunk in <[u8]>::utf8_chunks(bytes) {
        reason.push_str(chunk.valid());
        reason.push_str(if chunk.invalid().is_empty() { "" } else { "?" });
    }
    if status == WEIR_OUT_OF_MEMORY { Refusal::OutOfMemory } else { Refusal::Broken }
}

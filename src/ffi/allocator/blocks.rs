//! Blocks and reservations

use std::ffi::c_void;

use super::backend::to_block;
use super::lifecycle::weir_allocator;
use super::outcome::{give_block, pointer};
use crate::allocator::{Block, Need, Request};
use crate::ffi::status::weir_status;
use crate::ffi::support::{borrow, guard};
use crate::sync::Timeout;

/// As the timeout of a request for memory, this stands for the allocator's own `timeout_ns`.
pub const WEIR_DEFAULT_TIMEOUT: i64 = 9223372036854775806;

pub(super) fn timeout(timeout_ns: i64) -> Option<Timeout> {
    (timeout_ns != WEIR_DEFAULT_TIMEOUT).then_some(Timeout(timeout_ns))
}

/// Allocates a block, which the caller owns until it frees it. The call blocks for up to
/// `timeout_ns`, counted from its first failed attempt. `*block` is NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_allocate(
    allocator: *mut weir_allocator,
    size: usize,
    alignment: usize,
    timeout_ns: i64,
    block: *mut *mut c_void,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        give_block(block, || {
            let allocator = borrow(allocator)?;
            let request = Request::new(Need::block(size, alignment)?);
            pointer(allocator.acquire(request, timeout(timeout_ns)))
        })
    }
}

/// Frees a block that has no owner, and lets waiters try again. Pass the size and alignment that
/// the block was allocated with. A NULL block is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_free(
    allocator: *mut weir_allocator,
    block: *mut c_void,
    size: usize,
    alignment: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }?.free(to_block(block), Need::block(size, alignment)?))
}

/// Takes `size` bytes of the limit without a block, for memory that the host allocates elsewhere.
/// The call blocks for up to `timeout_ns`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_reserve(
    allocator: *mut weir_allocator,
    size: usize,
    timeout_ns: i64,
) -> weir_status {
    guard(|| {
        let request = Request::new(Need::reservation(size));
        // SAFETY: the header's contract.
        pointer(unsafe { borrow(allocator) }?.acquire(request, timeout(timeout_ns))).map(drop)
    })
}

/// Gives back reserved bytes that have no owner, in any portions. If `size` is more than is
/// reserved, it returns WEIR_INVALID_ARGUMENT and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_release(
    allocator: *mut weir_allocator,
    size: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }?.free(Block::NONE, Need::reservation(size)))
}

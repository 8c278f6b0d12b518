//! Blocks and reservations

use std::ffi::c_void;

use super::backend::{Host, to_block};
use super::lifecycle::weir_allocator;
use super::outcome::{give_block, pointer, timeout};
use crate::allocator::{Allocator, Block, Need, Request};
use crate::error::Result;
use crate::ffi::status::weir_status;
use crate::ffi::support::{borrow, guard};

/// As the timeout of a request for memory: the allocator's own `timeout_ns`.
pub const WEIR_DEFAULT_TIMEOUT: i64 = 9223372036854775806;

/// Allocates a block, which the caller owns until it frees it. Blocks for up to `timeout_ns`,
/// counted from the first failure. `*block` is NULL on failure.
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
            if let Some(need) = Need::ordinary_block(size, alignment) {
                if let Some(outcome) = allocator.allocate_quickly(need, timeout(timeout_ns)) {
                    return pointer(outcome);
                }
            }
            allocate_slowly(&allocator, size, alignment, timeout_ns)
        })
    }
}

#[cold]
#[inline(never)]
fn allocate_slowly(
    allocator: &Allocator<Host>,
    size: usize,
    alignment: usize,
    timeout_ns: i64,
) -> Result<*mut c_void> {
    pointer(allocator.acquire(Request::new(Need::block(size, alignment)?), timeout(timeout_ns)))
}

/// Frees a block that has no owner, given the size and alignment that it was asked with, and lets
/// waiters try again. A NULL block is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_free(
    allocator: *mut weir_allocator,
    block: *mut c_void,
    size: usize,
    alignment: usize,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        let (allocator, block) = (unsafe { borrow(allocator) }?, to_block(block));
        match Need::ordinary_block(size, alignment) {
            Some(need) if allocator.free_quickly(block, need) => Ok(()),
            _ => free_slowly(&allocator, block, size, alignment),
        }
    })
}

#[cold]
#[inline(never)]
fn free_slowly(
    allocator: &Allocator<Host>,
    block: Block,
    size: usize,
    alignment: usize,
) -> Result<()> {
    allocator.release(block, Need::block(size, alignment)?)
}

/// Takes `size` bytes of the limit without a block, for memory that the host allocates elsewhere.
/// Blocks for up to `timeout_ns`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_reserve(
    allocator: *mut weir_allocator,
    size: usize,
    timeout_ns: i64,
) -> weir_status {
    guard(|| {
        let request = Request::new(Need::reservation(size)?);
        // SAFETY: the header's contract.
        pointer(unsafe { borrow(allocator) }?.acquire(request, timeout(timeout_ns))).map(drop)
    })
}

/// Gives back reserved bytes that have no owner, in any portions. More than is reserved is
/// WEIR_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_release(
    allocator: *mut weir_allocator,
    size: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }?.release(Block::NONE, Need { size, alignment: 0 }))
}

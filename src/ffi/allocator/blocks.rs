//! Blocks and reservations

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::backend::{Host, to_block, to_pointer};
use super::lifecycle::weir_allocator;
use super::outcome::{give_block, pointer, timeout};
use crate::allocator::{Allocator, Block, Missed, Need, Reason, Request};
use crate::ffi::status::{WEIR_INTERNAL_ERROR, weir_status};
use crate::ffi::support::{borrow, guard, guard_or, status_code};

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
        let quickly = shortcut(|| {
            let (block, mut reason) = (NonNull::new(block)?, Reason::new());
            let (allocator, need) = ordinary(allocator, size, alignment)?;
            match allocator.allocate_quickly(need, &mut reason)? {
                Ok(given) => {
                    block.write(to_pointer(given));
                    Some(status_code(Ok(())))
                }
                Err(missed) => Some(wait_for_block(missed, timeout_ns, block.as_ptr())),
            }
        });
        match quickly {
            Some(status) => status,
            None => allocate_slowly(allocator, size, alignment, timeout_ns, block),
        }
    }
}

/// Runs a way round the whole of a function, which gives `None` if it has done nothing. It builds
/// no `Error`, since merely passing one on would take as long as all the rest.
fn shortcut(body: impl FnOnce() -> Option<weir_status>) -> Option<weir_status> {
    guard_or(Some(WEIR_INTERNAL_ERROR), || Ok(body()))
}

/// The arguments, if there is nothing odd about them.
unsafe fn ordinary(
    allocator: *mut weir_allocator,
    size: usize,
    alignment: usize,
) -> Option<(ManuallyDrop<Allocator<Host>>, Need)> {
    // SAFETY: the header's contract.
    let allocator = unsafe { borrow(NonNull::new(allocator)?.as_ptr()) }.ok()?;
    Some((allocator, Need::ordinary_block(size, alignment)?))
}

#[cold]
unsafe fn wait_for_block(
    missed: Missed<Host>,
    timeout_ns: i64,
    block: *mut *mut c_void,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { give_block(block, || pointer(missed.wait(timeout(timeout_ns)))) }
}

#[cold]
unsafe extern "C" fn allocate_slowly(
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

/// Frees a block that has no owner, given the size and alignment that it was asked with, and lets
/// waiters try again. A NULL block is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_free(
    allocator: *mut weir_allocator,
    block: *mut c_void,
    size: usize,
    alignment: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let quickly = shortcut(|| {
            let (allocator, need) = ordinary(allocator, size, alignment)?;
            allocator.free_quickly(to_block(block), need)?;
            Some(status_code(Ok(())))
        });
        quickly.unwrap_or_else(|| free_slowly(allocator, block, size, alignment))
    }
}

#[cold]
unsafe extern "C" fn free_slowly(
    allocator: *mut weir_allocator,
    block: *mut c_void,
    size: usize,
    alignment: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }?.release(to_block(block), Need::block(size, alignment)?))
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

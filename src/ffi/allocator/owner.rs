//! Owners
//!
//! An owner stands for one request or batch. Once it holds memory, it is not queued behind others.
//! It counts as blocked while a request of its own waits.
//!
//! When blocked and idle owners hold all the memory that is in use, none can be freed, so Weir does
//! not let them wait out their timeouts. The least urgent blocked holder, and among equals the
//! youngest, gets WEIR_ROLL_BACK. It should free everything and start again, as the same owner so
//! that it keeps its age. An owner that has no other to wait for gets WEIR_SPLIT. It should free
//! everything and try with less.
//!
//! Memory without an owner might be freed at any moment, so while there is any, nobody gets either
//! status. Put memory that stays, such as weights, under an idle owner.

use std::ffi::{c_char, c_void};

use super::backend::{Host, to_block};
use super::blocks::timeout;
use super::lifecycle::weir_allocator;
use super::outcome::{give_block, pointer};
use crate::allocator::{Block, Need, Owner};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, boolean, borrow, guard, optional_text};
use crate::{handle, sized_struct};

/// The request or batch that memory is held for.
pub struct weir_owner;
handle!(weir_owner, Owner<Host>, "owner");

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_owner_options {
    pub struct_size: u32,
    /// Its requests are served before those of a lower urgency, and it is rolled back after their
    /// owners. It may be negative.
    pub urgency: i32,
    /// The state dump and the messages of failures show its first 64 bytes.
    pub name: *const c_char,
}
sized_struct!(weir_owner_options, name);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_owner_stats {
    pub struct_size: u32,
    /// The bytes of its blocks and reservations.
    pub bytes_in_use: u64,
    /// The most that it has held at once.
    pub peak_bytes: u64,
    pub reserved_bytes: u64,
    /// Its requests that wait now.
    pub waiters: u64,
}
sized_struct!(weir_owner_stats, waiters);

/// Creates an owner, which is younger than all before it. The caller must destroy it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_create(
    allocator: *mut weir_allocator,
    options: *const weir_owner_options,
    owner: *mut *mut weir_owner,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = support::read(options)?;
            let name = optional_text(options.name, "name")?.unwrap_or_default();
            Owner::new(&*borrow(allocator)?, name, options.urgency)
        };
        support::create(owner, make, Owner::destroy)
    }
}

/// Ends its waiting and later requests with WEIR_CANCELLED. Frees and releases still work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_close(owner: *mut weir_owner) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(owner) }.map(|owner| owner.close()))
}

/// Closes the owner and gives up the handle. It frees nothing: what the owner still holds has no
/// owner from then on, and goes back through weir_allocator_free and weir_allocator_release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_destroy(owner: *mut weir_owner) {
    // SAFETY: the header's contract.
    unsafe { support::destroy(owner, Owner::destroy) }
}

/// Does what weir_allocator_allocate does, for this owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_allocate(
    owner: *mut weir_owner,
    size: usize,
    alignment: usize,
    timeout_ns: i64,
    block: *mut *mut c_void,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        give_block(block, || {
            pointer(borrow(owner)?.acquire(Need::block(size, alignment)?, timeout(timeout_ns)))
        })
    }
}

/// Does what weir_allocator_free does, for a block of this owner's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_free(
    owner: *mut weir_owner,
    block: *mut c_void,
    size: usize,
    alignment: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(owner) }?.free(to_block(block), Need::block(size, alignment)?))
}

/// Does what weir_allocator_reserve does, for this owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_reserve(
    owner: *mut weir_owner,
    size: usize,
    timeout_ns: i64,
) -> weir_status {
    guard(|| {
        let need = Need::reservation(size);
        // SAFETY: the header's contract.
        pointer(unsafe { borrow(owner) }?.acquire(need, timeout(timeout_ns))).map(drop)
    })
}

/// Does what weir_allocator_release does, for bytes that this owner reserved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_release(owner: *mut weir_owner, size: usize) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(owner) }?.free(Block::NONE, Need::reservation(size)))
}

/// Says whether the owner is idle. An idle owner will free nothing soon, so nobody waits for it.
/// Being idle does not make it roll back. `idle` is a boolean.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_set_idle(owner: *mut weir_owner, idle: u32) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { borrow(owner) }?.set_idle(boolean(idle, "idle")?);
        Ok(())
    })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_owner_get_stats(
    owner: *const weir_owner,
    stats: *mut weir_owner_stats,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        let now = unsafe { borrow(owner) }?.stats();
        let filled = weir_owner_stats {
            struct_size: 0,
            bytes_in_use: now.bytes,
            peak_bytes: now.peak,
            reserved_bytes: now.reserved,
            waiters: now.waiters,
        };
        // SAFETY: the header's contract.
        unsafe { support::write(stats, filled) }
    })
}

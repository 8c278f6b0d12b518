//! Allocators

use std::ffi::{c_char, c_void};

use super::backend::{Host, weir_allocate_fn, weir_free_fn, weir_reclaim_fn};
use crate::allocator::{Allocator, Options};
use crate::error::{Result, Status};
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, borrow, guard, optional_text};
use crate::ffi::values::weir_histogram;
use crate::sync::Timeout;
use crate::{bail, handle, sized_struct};

/// A source of memory, with its limit and its waiters.
pub struct weir_allocator;
handle!(weir_allocator, Allocator<Host>, "allocator");

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_allocator_options {
    pub struct_size: u32,
    /// Its name in metrics, traces and the state dump. Default: "allocator".
    pub name: *const c_char,
    /// The most bytes in use at once, blocks and reservations together. Default: no limit.
    pub limit: u64,
    /// What WEIR_DEFAULT_TIMEOUT stands for. Default: 10 s. Below 0: no waiting.
    pub timeout_ns: i64,
    /// The longest that a request which fits is held back for a waiter ahead. It is also held for
    /// no more than three quarters of its timeout. Default: 60 s.
    pub max_hold_ns: i64,
    /// How often waiters retry though nothing was freed, for memory that another process shares.
    /// Default: never.
    pub poll_interval_ns: i64,
    /// The backend. Give both functions or neither. Default: the system's allocator.
    pub allocate: weir_allocate_fn,
    pub free: weir_free_fn,
    /// This runs when an attempt has failed, before the request waits.
    pub reclaim: weir_reclaim_fn,
    /// This is passed to the three callbacks.
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_allocator_options, destroy_context);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_allocator_stats {
    pub struct_size: u32,
    /// The bytes of blocks and reservations. An attempt that is still under way does not count.
    pub bytes_in_use: u64,
    /// The most bytes that have been in use at once.
    pub peak_bytes: u64,
    /// The part of `bytes_in_use` that is reservations.
    pub reserved_bytes: u64,
    /// This is 0 if there is no limit.
    pub limit: u64,
    /// The requests that wait now, and the sum of their sizes.
    pub waiters: u64,
    pub waiting_bytes: u64,
    /// The owners that have not been destroyed.
    pub owners: u64,
    /// The rest are totals since creation. This counts the requests that got memory, except those
    /// for 0 bytes.
    pub granted: u64,
    /// Requests that ended with the status of that name.
    pub out_of_memory: u64,
    pub roll_backs: u64,
    pub splits: u64,
    pub too_large: u64,
    pub host_errors: u64,
    pub cancelled: u64,
    pub closed: u64,
    pub full: u64,
    /// Attempts after a request's first.
    pub retries: u64,
    /// The bytes that the reclaim callback has reported.
    pub reclaimed_bytes: u64,
    /// The requests that had to wait, and how long each took, once it had ended.
    pub waits: u64,
    pub wait_ns: weir_histogram,
}
sized_struct!(weir_allocator_stats, wait_ns);

/// Creates an allocator. The caller must destroy it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_create(
    options: *const weir_allocator_options,
    allocator: *mut *mut weir_allocator,
) -> weir_status {
    let make = || {
        // SAFETY: the host's options, and the destructor that it gave for their context.
        let (given, context) = unsafe {
            let given = support::read(options)?;
            (given, HostContext::new(given.context, given.destroy_context))
        };
        let weir_allocator_options { allocate, free, reclaim, .. } = given;
        if allocate.is_some() != free.is_some() {
            bail!(InvalidArgument, "allocate and free must be given together");
        }
        let default = Options::default();
        let options = Options {
            // SAFETY: the header's contract.
            name: unsafe { optional_text(given.name, "name") }?,
            limit: (given.limit != 0).then_some(given.limit),
            timeout: if given.timeout_ns == 0 {
                default.timeout
            } else {
                Timeout(given.timeout_ns)
            },
            max_hold: length(given.max_hold_ns, default.max_hold, "max_hold_ns")?,
            poll_interval: length(
                given.poll_interval_ns,
                default.poll_interval,
                "poll_interval_ns",
            )?,
        };
        Allocator::new(Host::new(allocate.zip(free), reclaim, context), &options)
    };
    // SAFETY: the header's contract.
    unsafe { support::create(allocator, make, Allocator::destroy) }
}

fn length(ns: i64, default: Timeout, name: &str) -> Result<Timeout> {
    match ns {
        ..0 => bail!(InvalidArgument, "{name} is {ns}, but must not be negative"),
        0 => Ok(default),
        _ => Ok(Timeout(ns)),
    }
}

/// Ends every waiting and later request with WEIR_CLOSED. Frees and releases still work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_close(allocator: *mut weir_allocator) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }.map(|allocator| allocator.close()))
}

/// Closes the allocator and gives up the handle. It frees no block. Its owners can still free
/// theirs, so the backend is in use until they are destroyed and calls under way have returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_destroy(allocator: *mut weir_allocator) {
    // SAFETY: the header's contract.
    unsafe { support::destroy(allocator, Allocator::destroy) }
}

/// Changes the limit, or removes it if `limit` is 0. A limit below the bytes in use takes nothing
/// away. Waiters that ask for more than the new limit get WEIR_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_set_limit(
    allocator: *mut weir_allocator,
    limit: u64,
) -> weir_status {
    let limit = (limit != 0).then_some(limit);
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }.map(|allocator| allocator.set_limit(limit)))
}

/// Says that the backend got memory back by another route, so that waiters try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_notify(allocator: *mut weir_allocator) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }.map(|allocator| allocator.notify()))
}

/// Lets `skip` attempts through, then fails the next `fail` with `status`, without asking the
/// backend. This is for testing how a host handles failures. WEIR_OUT_OF_MEMORY acts like a refusal
/// by the backend, and is retried a millisecond later. WEIR_HOST_ERROR, WEIR_ROLL_BACK and
/// WEIR_SPLIT end the request. Each call replaces the faults of the one before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_inject_faults(
    allocator: *mut weir_allocator,
    skip: u64,
    fail: u64,
    status: weir_status,
) -> weir_status {
    guard(|| {
        let Some(status) = Status::from_code(status) else {
            bail!(InvalidArgument, "status is {status}, which cannot be injected");
        };
        // SAFETY: the header's contract.
        unsafe { borrow(allocator) }?.inject_faults(skip, fail, status)
    })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_get_stats(
    allocator: *const weir_allocator,
    stats: *mut weir_allocator_stats,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        let now = unsafe { borrow(allocator) }?.stats();
        let filled = weir_allocator_stats {
            struct_size: 0,
            bytes_in_use: now.in_use,
            peak_bytes: now.peak,
            reserved_bytes: now.reserved,
            limit: now.limit.unwrap_or(0),
            waiters: now.waiters,
            waiting_bytes: now.waiting_bytes,
            owners: now.owners,
            granted: now.granted,
            out_of_memory: now.totals.failures(Status::OutOfMemory),
            roll_backs: now.totals.failures(Status::RollBack),
            splits: now.totals.failures(Status::Split),
            too_large: now.totals.failures(Status::TooLarge),
            host_errors: now.totals.failures(Status::HostError),
            cancelled: now.totals.failures(Status::Cancelled),
            closed: now.totals.failures(Status::Closed),
            full: now.totals.failures(Status::Full),
            retries: now.retries,
            reclaimed_bytes: now.totals.reclaimed_bytes,
            waits: now.totals.waits,
            wait_ns: (&now.totals.wait_times).into(),
        };
        // SAFETY: the header's contract.
        unsafe { support::write(stats, filled) }
    })
}

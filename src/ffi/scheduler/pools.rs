//! The scheduler and its pools
//!
//! A pool is a named count, such as the bytes of a GPU, of which each running batch holds a part. A
//! name stands either for one global pool, or for one pool on each device. Unless the host sets a
//! limit, a pool is as large as the largest need of any one instance.

use std::ffi::c_char;

use super::handles::weir_scheduler;
use crate::error::Result;
use crate::ffi::library::{close_mode, weir_close_mode};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, boolean, borrow, guard};
use crate::scheduler::options::{MAX_POOL_LIMITS, Place, PoolName, SchedulerOptions};
use crate::scheduler::{PoolStats, Scheduler};
use crate::sync::Timeout;
use crate::{bail, sized_struct};

/// In place of a device: the pool is global.
pub const WEIR_GLOBAL_POOL: i32 = -1;
/// In place of a device: each device that has no limit of its own.
pub const WEIR_EVERY_DEVICE: i32 = -2;

/// The size of one pool.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_pool_limit {
    pub struct_size: u32,
    /// A device, WEIR_EVERY_DEVICE or WEIR_GLOBAL_POOL.
    pub device: i32,
    pub pool: *const c_char,
    pub limit: u64,
}
sized_struct!(weir_pool_limit, limit);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_scheduler_options {
    pub struct_size: u32,
    /// Boolean: pools and instance priorities do not apply.
    pub ignore_resources_and_priority: u32,
    /// Metrics, traces and dumps show this name. The default is "scheduler".
    pub name: *const c_char,
    /// Boolean: instances share the time that they hold a batch, and not the number of batches.
    pub share_time: u32,
    /// Start each with WEIR_INIT.
    pub limits: *const weir_pool_limit,
    /// There can be at most 65,536.
    pub limit_count: usize,
    /// A released instance that has work can get the next turn before its worker is back in dequeue.
    /// This is how long after the release its pools wait for that worker, if a rival wants them.
    /// The default is a sixteenth of the time that the latest batch took, and at least 50 us.
    pub turn_timeout_ns: i64,
}
sized_struct!(weir_scheduler_options, turn_timeout_ns);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_pool_stats {
    pub struct_size: u32,
    /// How many instances wait for the pool.
    pub waiters: u64,
    pub limit: u64,
    /// How much is held by batches, or granted to instances that are about to start one.
    pub used: u64,
    /// How many batches have held some of it.
    pub batches: u64,
}
sized_struct!(weir_pool_stats, batches);

/// Creates a scheduler, which the caller owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_create(
    options: *const weir_scheduler_options,
    scheduler: *mut *mut weir_scheduler,
) -> weir_status {
    // SAFETY: the header's rules for structs and outputs.
    unsafe {
        support::create(scheduler, || Scheduler::new(read_options(options)?), Scheduler::destroy)
    }
}

/// Sets a pool's limit; 0 takes it away. `device` may be WEIR_EVERY_DEVICE or WEIR_GLOBAL_POOL.
/// Running batches keep what they hold.
/// A waiting payload that can now never fit is dropped with WEIR_TOO_LARGE.
/// Returns WEIR_TOO_LARGE if an instance needs more than `limit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_set_pool_limit(
    scheduler: *mut weir_scheduler,
    pool: *const c_char,
    device: i32,
    limit: u64,
) -> weir_status {
    // SAFETY: the header's rules for handles and strings.
    guard(|| unsafe { borrow(scheduler)?.set_limit(&pool_name(pool, device)?, explicit(limit)) })
}

/// Fills `stats`. Returns WEIR_NOT_FOUND if the pool has no limit and no instance needs it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_get_pool_stats(
    scheduler: *const weir_scheduler,
    pool: *const c_char,
    device: i32,
    stats: *mut weir_pool_stats,
) -> weir_status {
    // SAFETY: the header's rules for handles, strings and structs.
    guard(|| unsafe {
        let PoolStats { limit, used, waiters, batches } =
            borrow(scheduler)?.pool_stats(&pool_name(pool, device)?)?;
        support::write(stats, weir_pool_stats { struct_size: 0, waiters, limit, used, batches })
    })
}

/// Closes every model, as weir_model_close does; what is dropped gets WEIR_CLOSED. In a drain,
/// every model accepts nested payloads until all have run out of work. A selector closes with the
/// last of its instances. Waits up to `timeout_ns` for all to finish.
/// Returns WEIR_TIMEOUT if they have not; the closing goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_close(
    scheduler: *mut weir_scheduler,
    mode: weir_close_mode,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(scheduler) }?.close(close_mode(mode)?, Timeout(timeout_ns)))
}

/// Closes with WEIR_ABORT, without waiting, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_destroy(scheduler: *mut weir_scheduler) {
    // SAFETY: the header's rules for handles.
    unsafe { support::destroy(scheduler, Scheduler::destroy) }
}

fn explicit(limit: u64) -> Option<u64> {
    (limit > 0).then_some(limit)
}

unsafe fn read_options(options: *const weir_scheduler_options) -> Result<SchedulerOptions> {
    // SAFETY: the header's rules for structs, arrays and strings.
    unsafe {
        let it = support::read(options)?;
        let limits = support::read_array(it.limits, it.limit_count, MAX_POOL_LIMITS, "limits")?;
        let limits =
            limits.iter().map(|it| Ok((pool_name(it.pool, it.device)?, explicit(it.limit))));
        Ok(SchedulerOptions {
            name: support::optional_text(it.name, "name")?.map(String::from),
            ignore_resources_and_priority: boolean(
                it.ignore_resources_and_priority,
                "ignore_resources_and_priority",
            )?,
            share_time: boolean(it.share_time, "share_time")?,
            turn_timeout: Some(Timeout(it.turn_timeout_ns)).filter(|timeout| timeout.waits()),
            limits: limits.collect::<Result<_>>()?,
        })
    }
}

pub(super) unsafe fn pool_name(pool: *const c_char, device: i32) -> Result<PoolName> {
    let place = match device {
        WEIR_GLOBAL_POOL => Place::Global,
        WEIR_EVERY_DEVICE => Place::EveryDevice,
        0.. => Place::Device(device),
        _ => bail!(InvalidArgument, "device is {device}, below WEIR_EVERY_DEVICE"),
    };
    // SAFETY: the header's rules for strings.
    Ok(PoolName { name: unsafe { support::text(pool, "pool") }?.into(), place })
}

//! Instances

use std::ffi::{c_char, c_void};

use super::handles::{weir_batch, weir_instance, weir_model, weir_selector};
use super::pools::{WEIR_GLOBAL_POOL, pool_name};
use crate::error::{Result, check_limit};
use crate::ffi::library::{close_mode, weir_close_mode};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, boolean, borrow, guard};
use crate::scheduler::options::{InstanceOptions, MAX_NEEDS, MAX_STREAM_SLOTS, Need};
use crate::scheduler::{Batch, Instance, InstanceStats};
use crate::sync::Timeout;
use crate::{bail, sized_struct};

pub type weir_instance_state = u32;
/// It has no work that it could start.
pub const WEIR_INSTANCE_AVAILABLE: weir_instance_state = 0;
/// It competes for work that is ready, and waits for its pools or its worker.
pub const WEIR_INSTANCE_STAGED: weir_instance_state = 1;
/// It has a batch.
pub const WEIR_INSTANCE_ALLOCATED: weir_instance_state = 2;
/// It is closed and has finished.
pub const WEIR_INSTANCE_REMOVED: weir_instance_state = 3;

/// How much of one pool each batch of an instance holds: count + count_per_cost * the batch's cost.
/// If less than that is free, the batch gets fewer payloads.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_need {
    pub struct_size: u32,
    /// Boolean: the pool is global, and not that of the instance's device.
    pub global: u32,
    pub pool: *const c_char,
    pub count: u64,
    pub count_per_cost: u64,
}
sized_struct!(weir_need, count_per_cost);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_instance_options {
    pub struct_size: u32,
    /// Where instances compete, priority 2 gets half the turns of priority 1. The default is 1.
    pub priority: u32,
    /// Traces and dumps show this after its model's name and a slash. The default
    /// is its number within the model, from 0.
    pub name: *const c_char,
    /// The device whose pools it needs. It must not be negative.
    pub device: i32,
    /// Boolean: it gets only control operations until weir_instance_set_ready.
    pub not_ready: u32,
    /// Start each with WEIR_INIT.
    pub needs: *const weir_need,
    /// There can be at most 64.
    pub need_count: usize,
    /// If this is set, the instance is its member for life, and its batches come only from there.
    pub selector: *mut weir_selector,
    /// The host's pointer for it, which each of its batches carries.
    pub data: *mut c_void,
    /// How many streams it can have at once, up to 65,536. The default is the max_batch_size that
    /// its model has now, and at least 1.
    pub stream_slots: usize,
}
sized_struct!(weir_instance_options, stream_slots);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_instance_stats {
    pub struct_size: u32,
    pub state: weir_instance_state,
    /// How many batches it has started.
    pub batches: u64,
}
sized_struct!(weir_instance_stats, batches);

/// Creates an instance, which the caller owns. A model can have 4,096.
/// Returns WEIR_TOO_LARGE if it needs more than a pool's limit, or WEIR_CLOSED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_create(
    model: *mut weir_model,
    options: *const weir_instance_options,
    instance: *mut *mut weir_instance,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs and outputs.
    unsafe {
        let make = || {
            let it = support::read(options)?;
            let selector = (!it.selector.is_null()).then(|| borrow(it.selector)).transpose()?;
            let data = it.data.expose_provenance();
            let (model, options) = (borrow(model)?, convert(&it)?);
            match selector {
                Some(selector) => selector.add_instance(&model, options, data),
                None => Instance::new(&model, options, data),
            }
        };
        support::create(instance, make, Instance::abort)
    }
}

/// Waits up to `timeout_ns` until a batch can start, and gives it to the caller, who must release
/// it. From its first dequeue until one gives no batch, the instance takes its turns at the pools,
/// even while its worker is briefly between a release and the next dequeue.
/// Returns WEIR_TIMEOUT or WEIR_CLOSED, and then `*batch` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_dequeue(
    instance: *mut weir_instance,
    timeout_ns: i64,
    batch: *mut *mut weir_batch,
) -> weir_status {
    // SAFETY: the header's rules for handles and outputs.
    unsafe { give_batch(batch, "batch", || borrow(instance)?.dequeue(Timeout(timeout_ns))) }
}

/// Says whether the instance gets inference payloads. `ready` is a boolean.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_set_ready(
    instance: *mut weir_instance,
    ready: u32,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(instance) }?.set_ready(boolean(ready, "ready")?))
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_get_stats(
    instance: *const weir_instance,
    stats: *mut weir_instance_stats,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    guard(|| unsafe {
        let InstanceStats { state, batches } = borrow(instance)?.stats();
        let state = state as weir_instance_state;
        support::write(stats, weir_instance_stats { struct_size: 0, state, batches })
    })
}

/// Makes the instance take no new stream and no more unpinned payloads. Those stay for the model's
/// other instances, or its next one. With WEIR_DRAIN its pinned payloads run, and its streams go on
/// until they end. With WEIR_ABORT the payloads of both are dropped with WEIR_REMOVED. Its workers
/// get WEIR_CLOSED once they have had the notice of each stream's end.
/// This waits up to `timeout_ns` until its last batch is released. An abort does not wait for
/// notices that no worker has taken. Returns WEIR_TIMEOUT if the closing still goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_close(
    instance: *mut weir_instance,
    mode: weir_close_mode,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(instance) }?.close(close_mode(mode)?, Timeout(timeout_ns)))
}

/// Closes with WEIR_ABORT, without waiting, and frees the handle. Its batch stays valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_destroy(instance: *mut weir_instance) {
    // SAFETY: the header's rules for handles.
    unsafe { support::destroy(instance, Instance::abort) }
}

/// The whole body of a dequeue.
pub(super) unsafe fn give_batch(
    out: *mut *mut weir_batch,
    name: &str,
    dequeue: impl FnOnce() -> Result<Batch>,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's rules for outputs.
        let out = unsafe { support::output(out, name) }?.write(std::ptr::null_mut());
        *out = support::into_raw(dequeue()?);
        Ok(())
    })
}

unsafe fn convert(it: &weir_instance_options) -> Result<InstanceOptions> {
    if it.device < 0 {
        bail!(InvalidArgument, "device is {}, but must not be negative", it.device);
    }
    // SAFETY: the header's rules for arrays.
    let needs = unsafe { support::read_array(it.needs, it.need_count, MAX_NEEDS, "needs") }?;
    let needs = needs.iter().map(|need| {
        let device = if boolean(need.global, "global")? { WEIR_GLOBAL_POOL } else { it.device };
        // SAFETY: the header's rules for strings.
        let pool = unsafe { pool_name(need.pool, device) }?;
        if need.count == 0 && need.count_per_cost == 0 {
            bail!(InvalidArgument, "the need for the {pool} has neither count nor count_per_cost");
        }
        Ok(Need { pool, count: need.count, count_per_cost: need.count_per_cost })
    });
    check_limit("stream_slots", it.stream_slots, MAX_STREAM_SLOTS as usize)?;
    let not_ready = boolean(it.not_ready, "not_ready")?;
    // SAFETY: the header's rules for strings.
    let name = unsafe { support::optional_text(it.name, "name") }?.map(String::from);
    Ok(InstanceOptions {
        name,
        priority: it.priority,
        needs: needs.collect::<Result<_>>()?,
        not_ready,
        stream_slots: it.stream_slots as u32,
    })
}

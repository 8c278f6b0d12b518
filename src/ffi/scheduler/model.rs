//! Models

use super::handles::{weir_model, weir_scheduler};
use super::model_options::{self, queue_limit, read_sizes, weir_model_options};
use super::or_unlimited;
use super::payload::{self, weir_payload};
use crate::error::Status;
use crate::ffi::library::{close_mode, weir_close_mode, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, borrow, guard};
use crate::ffi::values::weir_histogram;
use crate::scheduler::{Model, Room};
use crate::sized_struct;
use crate::sync::Timeout;

/// How much more a model accepts now. UINT64_MAX means no limit.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_room {
    pub struct_size: u32,
    /// Boolean: the payload would be accepted, and an instance would start on it at once.
    pub would_start: u32,
    /// These two include the places that the largest tenant would give up to the payload's.
    pub payloads: u64,
    pub cost: u64,
    /// How much more cost of such payloads is likely to have run by the payload's deadline. This goes
    /// by what waits ahead of them, and by how fast the latest batches have emptied the queue. It is
    /// UINT64_MAX without a deadline, and before the first batch. An enqueue does not check it.
    pub cost_in_time: u64,
}
sized_struct!(weir_room, cost_in_time);

/// Payloads are counted so that accepted = waiting + running + completed + dropped.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_model_stats {
    pub struct_size: u32,
    /// The threads that wait in weir_instance_dequeue, and the instances on which a callback waits.
    pub idle_workers: u64,
    /// The calls that wait in an enqueue or a close.
    pub blocked_callers: u64,
    pub accepted: u64,
    pub waiting: u64,
    pub running: u64,
    pub completed: u64,
    pub dropped: u64,
    /// These two are among the dropped payloads.
    pub expired: u64,
    pub cancelled: u64,
    /// The payloads that were not accepted.
    pub refused: u64,
    /// How many times a payload was handed back.
    pub handed_back: u64,
    /// The rows of each batch.
    pub batch_rows: weir_histogram,
    /// The time from the start of a batch to its release.
    pub run_ns: weir_histogram,
    /// The time from an enqueue to the start of the payload's first batch. The next three add up to it.
    pub wait_ns: weir_histogram,
    /// The part of a wait during which its batch was not ready.
    pub wait_to_fill_ns: weir_histogram,
    /// The part during which no instance, or no worker, was free.
    pub wait_for_instance_ns: weir_histogram,
    /// The part during which a free instance waited for pools.
    pub wait_for_pool_ns: weir_histogram,
    /// The dropped payloads that lost their places to smaller tenants.
    pub displaced: u64,
    /// The completed payloads that were released after their deadlines.
    pub late: u64,
    /// How many times a payload moved up a level.
    pub promoted: u64,
    /// The tenants that have payloads waiting. This is 0 until a payload names a tenant.
    pub tenants: u64,
    /// The streams that have a slot now, and those that wait for one.
    pub streams_in_slots: u64,
    pub streams_in_backlog: u64,
    pub streams_ended: u64,
}
sized_struct!(weir_model_stats, streams_ended);

/// Creates a model, which the caller owns. It accepts payloads before it has an instance.
/// Returns WEIR_CLOSED if the scheduler is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_create(
    scheduler: *mut weir_scheduler,
    options: *const weir_model_options,
    model: *mut *mut weir_model,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs and outputs.
    unsafe {
        let make = || {
            let (options, callbacks) = model_options::read(options)?;
            Model::new(&*borrow(scheduler)?, options, callbacks)
        };
        support::create(model, make, Model::destroy)
    }
}

/// Queues a payload, waiting up to `timeout_ns` for room, though not past its own deadline. Callers
/// that wait get in by their order of arrival. A tenant that is below its share of a full queue does
/// not wait, but takes the place of the largest tenant's newest payload. Nor does a stream that has
/// a slot and nothing waiting.
/// `ticket` may be NULL. An accepted payload may run or be dropped even before this returns.
/// Returns WEIR_FULL if there was no room in time, in the queue or in the backlog of streams. Returns
/// WEIR_TOO_LARGE if it could never fit a batch, the queue or a pool, or WEIR_CLOSED. For a stream,
/// it returns WEIR_NOT_FOUND if that has ended and the payload is not a first, and
/// WEIR_INVALID_STATE if an earlier enqueue of the stream still waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_enqueue(
    model: *mut weir_model,
    payload: *const weir_payload,
    timeout_ns: i64,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs and outputs.
    guard(|| unsafe {
        let model = borrow(model)?;
        let (payload, pin) = payload::read_required(payload)?;
        let accepted =
            model.enqueue(&payload, pin.as_ref().map(|it| &it.0), Timeout(timeout_ns))?;
        support::write_optional(ticket, accepted);
        Ok(())
    })
}

/// Drops a waiting payload: on_drop gets it, with WEIR_CANCELLED, before this returns.
/// Returns WEIR_NOT_FOUND if it has ended, or WEIR_INVALID_STATE if a worker has it in hand. That
/// worker can see the cancel with weir_batch_is_cancelled, and if it hands the payload back, it is
/// dropped. In both cases the cancel breaks the payload's stream, if it has one.
/// Given the ticket of an `_async` call on the model, this ends that wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_cancel(
    model: *mut weir_model,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.cancel(ticket))
}

/// Fills `room` for a payload like this one, or like the default if it is NULL.
/// Returns WEIR_TOO_LARGE, WEIR_CLOSED or WEIR_NOT_FOUND as an enqueue would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_get_room(
    model: *const weir_model,
    payload: *const weir_payload,
    room: *mut weir_room,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    guard(|| unsafe {
        let (payload, pin) = payload::read(payload)?;
        let it = borrow(model)?.room(&payload, pin.as_ref().map(|it| &it.0))?;
        let (would_start, Room { payloads, cost, cost_in_time, .. }) = (it.would_start.into(), it);
        support::write(
            room,
            weir_room { struct_size: 0, would_start, payloads, cost, cost_in_time },
        )
    })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_get_stats(
    model: *const weir_model,
    stats: *mut weir_model_stats,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    guard(|| unsafe {
        let it = borrow(model)?.stats();
        let filled = weir_model_stats {
            struct_size: 0,
            idle_workers: it.idle_workers,
            blocked_callers: it.blocked_callers,
            accepted: it.accepted,
            waiting: it.waiting,
            running: it.running,
            completed: it.counters.completed,
            dropped: it.counters.all_dropped(),
            expired: it.counters.dropped_for(Status::Expired),
            cancelled: it.counters.dropped_for(Status::Cancelled),
            refused: it.counters.refused.iter().sum(),
            handed_back: it.counters.handed_back,
            batch_rows: (&it.counters.batch_rows).into(),
            run_ns: (&it.counters.run_time).into(),
            wait_ns: (&it.counters.wait).into(),
            wait_to_fill_ns: (&it.counters.wait_to_fill).into(),
            wait_for_instance_ns: (&it.counters.wait_for_instance).into(),
            wait_for_pool_ns: (&it.counters.wait_for_pool).into(),
            displaced: it.counters.dropped_for(Status::Full),
            late: it.counters.late,
            promoted: it.counters.promoted,
            tenants: it.tenants,
            streams_in_slots: it.streams_in_slots,
            streams_in_backlog: it.streams_in_backlog,
            streams_ended: it.counters.streams_ended.iter().sum(),
        };
        support::write(stats, filled)
    })
}

/// Changes these options under load. A waiting payload with more rows still runs, alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_set_batch_size(
    model: *mut weir_model,
    max_batch_size: u32,
    preferred_sizes: *const u32,
    preferred_size_count: usize,
) -> weir_status {
    // SAFETY: the header's rules for handles and arrays.
    guard(|| unsafe {
        let sizes = read_sizes(preferred_sizes, preferred_size_count)?;
        borrow(model)?
            .change_batching(|it| (it.max_size, it.preferred_sizes) = (max_batch_size, sizes))
    })
}

/// Changes this option under load. A waiting payload that costs more still runs, alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_set_max_batch_cost(
    model: *mut weir_model,
    max_batch_cost: u64,
) -> weir_status {
    let budget = or_unlimited(max_batch_cost);
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.change_batching(|it| it.max_cost = budget))
}

/// Changes this option under load, also for the payloads that are waiting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_set_max_delay(
    model: *mut weir_model,
    max_delay_ns: i64,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.change_batching(|it| it.max_delay = Timeout(max_delay_ns)))
}

/// Changes the limits of a level, or of the model if `level` is 0. What is waiting stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_set_queue_limit(
    model: *mut weir_model,
    level: u32,
    max_queue_size: u64,
    max_queue_cost: u64,
) -> weir_status {
    let limit = queue_limit(max_queue_size, max_queue_cost);
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.set_queue_limit(level, limit))
}

/// Sets a tenant's share of the cost that is served and of a full queue, up to 1,000,000. It also
/// holds for the payloads that wait now. A weight of 0 or 1 is the default, and takes no memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_set_tenant_weight(
    model: *mut weir_model,
    tenant: u64,
    weight: u32,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.set_tenant_weight(tenant, weight))
}

/// Makes the model refuse new payloads. With WEIR_ABORT, those that wait are dropped with
/// WEIR_REMOVED. With WEIR_DRAIN they run without delay, unless no instance is left. A drain still
/// accepts what its work needs to finish: the further payloads of streams that have begun, and nested
/// payloads while an earlier batch runs. Then the instances close.
/// This waits up to `timeout_ns` until every batch is released, and on_drop and on_complete have
/// returned. Returns WEIR_TIMEOUT if the closing still goes on. It can then be changed to an abort.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_close(
    model: *mut weir_model,
    mode: weir_close_mode,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.close(close_mode(mode)?, Timeout(timeout_ns)))
}

/// Closes with WEIR_ABORT, without waiting, and frees the handle. Batches stay valid. The context
/// is destroyed when the model's last instance and batch are gone too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_destroy(model: *mut weir_model) {
    // SAFETY: the header's rules for handles.
    unsafe { support::destroy(model, Model::destroy) }
}

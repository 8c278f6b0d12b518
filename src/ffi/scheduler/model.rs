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
use crate::scheduler::Model;
use crate::sized_struct;
use crate::sync::Timeout;

/// How much more a model accepts now. UINT64_MAX means no limit.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_room {
    pub struct_size: u32,
    /// Boolean: the payload would be accepted, and an instance would start on it at once.
    pub would_start: u32,
    pub payloads: u64,
    pub cost: u64,
}
sized_struct!(weir_room, cost);

/// Payloads are counted so that accepted = waiting + running + completed + dropped.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_model_stats {
    pub struct_size: u32,
    /// The threads that wait in weir_instance_dequeue.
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
}
sized_struct!(weir_model_stats, wait_for_pool_ns);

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

/// Queues a payload, waiting up to `timeout_ns` for room. Callers that wait get in by their order of
/// arrival. `ticket` may be NULL. An accepted payload may run or be dropped even before this returns.
/// Returns WEIR_FULL if there was no room in time, WEIR_TOO_LARGE if it could never fit a batch,
/// the queue or a pool, or WEIR_CLOSED.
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
        let (payload, pin) =
            payload::read(support::required((!payload.is_null()).then_some(payload), "payload")?)?;
        let accepted =
            model.enqueue(&payload, pin.as_ref().map(|it| &it.0), Timeout(timeout_ns))?;
        support::write_optional(ticket, accepted);
        Ok(())
    })
}

/// Drops a waiting payload: on_drop gets it, with WEIR_CANCELLED, before this returns.
/// Returns WEIR_NOT_FOUND if it has ended, or WEIR_INVALID_STATE if a worker has it in hand; it
/// is then dropped only if the worker hands it back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_cancel(
    model: *mut weir_model,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.cancel(ticket))
}

/// Fills `room` for a payload like this one, or like the default if it is NULL.
/// Returns WEIR_TOO_LARGE or WEIR_CLOSED as an enqueue would.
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
        let (would_start, payloads, cost) = (it.would_start.into(), it.payloads, it.cost);
        support::write(room, weir_room { struct_size: 0, would_start, payloads, cost })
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

/// Refuses new payloads, except nested ones while a drain still runs earlier batches.
/// Those that wait run without delay (WEIR_DRAIN), or are dropped with
/// WEIR_REMOVED (WEIR_ABORT, or no instance is left). Then the instances close. Waits up to
/// `timeout_ns` until every batch is released and every callback has returned.
/// Returns WEIR_TIMEOUT if that is not so yet; the closing goes on, and may be changed to an abort.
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

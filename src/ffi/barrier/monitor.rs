//! The monitor
//!
//! Rounds alternate between two kinds. A receive round ends when all workers have arrived. A send
//! round then waits for the server, which updates and signals. A round that passes its time limit
//! is WEIR_MEMBERS_MISSING for all; no update is due, and the next round is of the same kind.

use std::ffi::c_void;

use super::convert::{self, Completion, call, call_for_number, named, wait_async};
use super::round::{weir_member_id, weir_round, weir_round_fn, weir_wait_id};
use crate::barrier::monitor::{Kind, Monitor, Party};
use crate::error::Result;
use crate::ffi::status::weir_status;
use crate::ffi::support::{create, destroy, read, write};
use crate::sync::Timeout;
use crate::{bail, handle, sized_struct};

const DEFAULT_LIMIT: Timeout = Timeout(120_000_000_000);

pub struct weir_monitor;
handle!(weir_monitor, Monitor, "monitor");

/// The kind of a monitor's round.
pub type weir_round_kind = u32;
/// Workers read what the server has.
pub const WEIR_ROUND_RECEIVE: weir_round_kind = 0;
/// Workers have sent, and the server updates.
pub const WEIR_ROUND_SEND: weir_round_kind = 1;

/// How to make a monitor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_monitor_options {
    pub struct_size: u32,
    /// At least 1.
    pub worker_count: u32,
    /// Their ids. NULL means 0 to worker_count - 1.
    pub workers: *const weir_member_id,
    /// How long a round may last, from its first arrival to its last. 0 means 120 seconds, and
    /// WEIR_FOREVER no limit.
    pub round_limit_ns: i64,
    /// Whether those who miss the time limit are made to leave.
    pub evict_missing: u32,
    pub first_kind: weir_round_kind,
}
sized_struct!(weir_monitor_options, first_kind);

/// A monitor at one moment.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_monitor_info {
    pub struct_size: u32,
    /// Of the running round.
    pub kind: weir_round_kind,
    pub round: u64,
    /// Those who count in it.
    pub worker_count: u32,
    /// Those who count from a later one.
    pub joiner_count: u32,
    pub arrived_count: u32,
    /// Whether an update is due: all have sent, and the server has not signalled.
    pub ready: u32,
    /// The workers' and the server's waits that have not ended.
    pub waiting_count: u64,
}
sized_struct!(weir_monitor_info, waiting_count);

/// Makes a monitor, which the caller owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_create(
    options: *const weir_monitor_options,
    monitor: *mut *mut weir_monitor,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let workers =
                convert::members(options.workers, options.worker_count as usize, "worker")?;
            let limit =
                convert::limit(options.round_limit_ns, DEFAULT_LIMIT, options.evict_missing)?;
            Monitor::new(&workers, to_kind(options.first_kind, "first_kind")?, limit)
        };
        create(monitor, make, Monitor::close)
    }
}

/// Ends every wait with WEIR_CLOSED, also those of workers whose update is under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_close(monitor: *mut weir_monitor) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        call(monitor, |it| {
            it.close();
            Ok(())
        })
    }
}

/// Closes the monitor and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_destroy(monitor: *mut weir_monitor) {
    // SAFETY: the header's contract.
    unsafe { destroy(monitor, Monitor::close) }
}

/// Adds a worker. It counts from the next round of the first kind that nobody has arrived in, so it
/// starts its loop as every worker does. That round is `*first_round` or later, and its first
/// arrival may name `*first_round` either way. `first_round` may be NULL. WEIR_ALREADY_EXISTS if
/// the id is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_join(
    monitor: *mut weir_monitor,
    worker: weir_member_id,
    first_round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call_for_number(monitor, first_round, |it| it.join(worker)) }
}

/// Removes a worker, and withdraws its arrival unless an update is due. Leaving twice is
/// WEIR_NOT_FOUND, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_leave(
    monitor: *mut weir_monitor,
    worker: weir_member_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call(monitor, |it| it.leave(worker)) }
}

/// Starts a new round with these workers, given as in the options. Workers who are waiting get
/// WEIR_CANCELLED; a server that is waiting goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_reset(
    monitor: *mut weir_monitor,
    workers: *const weir_member_id,
    worker_count: usize,
    first_kind: weir_round_kind,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        call(monitor, |it| {
            it.reset(
                &convert::members(workers, worker_count, "worker")?,
                to_kind(first_kind, "first_kind")?,
            )
        })
    }
}

/// Arrives, and blocks until the round has ended. An arrival of the other kind first waits for its
/// turn. WEIR_OK if the round was valid, and WEIR_MEMBERS_MISSING if not.
///
/// After WEIR_TIMEOUT an arrival that had its turn stands; to wait on, call again with
/// `result->number` as the round. Finished rounds are remembered as a barrier's are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_arrive(
    monitor: *mut weir_monitor,
    worker: weir_member_id,
    kind: weir_round_kind,
    round: u64,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(monitor, result, |it| {
            Ok(it.wait(worker_party(worker, kind, round)?, Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_monitor_arrive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_arrive_async(
    monitor: *mut weir_monitor,
    worker: weir_member_id,
    kind: weir_round_kind,
    round: u64,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(monitor, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(worker_party(worker, kind, round)?, callback)
        })
    }
}

/// Blocks until an update is due, which it stays until weir_monitor_signal. Also ends with
/// WEIR_MEMBERS_MISSING if a round passes its limit meanwhile, and with WEIR_NO_MEMBERS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_wait_ready(
    monitor: *mut weir_monitor,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { convert::wait(monitor, result, |it| Ok(it.wait(Party::Server, Timeout(timeout_ns)))) }
}

/// The callback form of weir_monitor_wait_ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_wait_ready_async(
    monitor: *mut weir_monitor,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(monitor, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(Party::Server, callback)
        })
    }
}

/// Says that the update for `round` is done, and releases its workers. WEIR_INVALID_STATE if none
/// is due for that round.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_signal(
    monitor: *mut weir_monitor,
    round: u64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call(monitor, |it| it.signal(named(round))) }
}

/// Ends a callback wait with WEIR_CANCELLED. WEIR_NOT_FOUND if it has ended already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_cancel(
    monitor: *mut weir_monitor,
    wait: weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call(monitor, |it| it.cancel(wait)) }
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_get_info(
    monitor: *const weir_monitor,
    info: *mut weir_monitor_info,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        call(monitor, |it| {
            let now = it.info();
            write(
                info,
                weir_monitor_info {
                    struct_size: 0,
                    kind: if now.kind == Kind::Send { WEIR_ROUND_SEND } else { WEIR_ROUND_RECEIVE },
                    round: now.census.round,
                    worker_count: now.census.members as u32,
                    joiner_count: now.census.joiners as u32,
                    arrived_count: now.census.arrived as u32,
                    ready: now.is_ready.into(),
                    waiting_count: now.waiting as u64,
                },
            )
        })
    }
}

fn to_kind(kind: weir_round_kind, name: &str) -> Result<Kind> {
    match kind {
        WEIR_ROUND_RECEIVE => Ok(Kind::Receive),
        WEIR_ROUND_SEND => Ok(Kind::Send),
        _ => bail!(InvalidArgument, "{name} is {kind}, which is no weir_round_kind"),
    }
}

fn worker_party(id: weir_member_id, kind: weir_round_kind, round: u64) -> Result<Party> {
    Ok(Party::Worker { id, kind: to_kind(kind, "kind")?, round: named(round) })
}

//! The coordinator: phases
//!
//! The server's side of a parameter server, with no transport. Every registered kind of request is
//! a phase of the same name, and at most one phase is open. An unknown name is WEIR_NOT_FOUND.
//!
//! The server's loop: open "send", wait for its arrivals, update, open "get", wait for its
//! arrivals, reset. A client's round: dispatch "send", arrive in it, dispatch "get", arrive in it.

use std::ffi::{c_char, c_void};

use super::convert::{self, Completion, Value, call, call_for_number, named, wait_async};
use super::round::{weir_member_id, weir_round, weir_round_fn, weir_wait_id};
use crate::barrier::coordinator::{Condition, Coordinator};
use crate::ffi::status::weir_status;
use crate::ffi::support::{create, destroy, optional_text, output, read, text, write};
use crate::sync::Timeout;
use crate::{handle, sized_struct};

pub struct weir_coordinator;
handle!(weir_coordinator, Coordinator<Value>, "coordinator");

/// How to make a coordinator.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_coordinator_options {
    pub struct_size: u32,
    /// How many clients there are at first. More can join.
    pub client_count: u32,
    /// Their ids. NULL means 0 to client_count - 1.
    pub clients: *const weir_member_id,
}
sized_struct!(weir_coordinator_options, clients);

/// A coordinator at one moment.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_coordinator_info {
    pub struct_size: u32,
    /// In the open phase.
    pub arrived_count: u32,
    /// The running round.
    pub round: u64,
    /// Those who count in it.
    pub client_count: u32,
    /// Those who count from the next.
    pub joiner_count: u32,
    /// Waits of every sort that have not ended.
    pub waiting_count: u64,
}
sized_struct!(weir_coordinator_info, waiting_count);

/// Makes a coordinator, which the caller owns. No phase is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_create(
    options: *const weir_coordinator_options,
    coordinator: *mut *mut weir_coordinator,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            Coordinator::new(&convert::members(
                options.clients,
                options.client_count as usize,
                "client",
            )?)
        };
        create(coordinator, make, Coordinator::close)
    }
}

/// Ends every wait with WEIR_CLOSED, and refuses new calls. Requests that hold a slot still run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_close(coordinator: *mut weir_coordinator) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        call(coordinator, |it| {
            it.close();
            Ok(())
        })
    }
}

/// Closes the coordinator and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_destroy(coordinator: *mut weir_coordinator) {
    // SAFETY: the header's contract.
    unsafe { destroy(coordinator, Coordinator::close) }
}

/// Adds a client. It counts from `*first_round`: the running round if nobody has arrived in it and
/// none of its phases has closed, else the next. Until then its arrivals and gated requests wait.
/// `first_round` may be NULL. WEIR_ALREADY_EXISTS if the id is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_join(
    coordinator: *mut weir_coordinator,
    client: weir_member_id,
    first_round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call_for_number(coordinator, first_round, |it| it.join(client)) }
}

/// Removes a client, and withdraws its arrivals. Any thread may do it, so it also evicts. The id
/// may join again. Leaving twice is WEIR_NOT_FOUND, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_leave(
    coordinator: *mut weir_coordinator,
    client: weir_member_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call(coordinator, |it| it.leave(client)) }
}

/// Gives how many clients have left since this was last called. A reset does not clear it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_take_departures(
    coordinator: *mut weir_coordinator,
    count: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        call(coordinator, |it| {
            output(count, "count")?.write(it.take_departures());
            Ok(())
        })
    }
}

/// Closes the open phase and opens `phase`, or none if it is NULL. Whoever waits for it now gets
/// through, however briefly it is open; their callbacks, and the handlers of their callback
/// requests, run on this thread. To wait for the closed phase's handlers, see
/// weir_coordinator_wait_idle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_open(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call(coordinator, |it| it.open(optional_text(phase, "phase")?)) }
}

/// Clears the arrivals in all phases, and starts the next round, whose number goes to `*round`
/// unless that is NULL. The open phase stays open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_reset(
    coordinator: *mut weir_coordinator,
    round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call_for_number(coordinator, round, Coordinator::reset) }
}

/// Blocks until `phase` is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_open(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(coordinator, result, |it| {
            Ok(it.wait(Condition::Open(text(phase, "phase")?), Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_wait_open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_open_async(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(coordinator, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(Condition::Open(text(phase, "phase")?), callback)
        })
    }
}

/// Blocks until `phase` is open and records the client's arrival, in one step. It does not wait for
/// the other clients. If it fails, no arrival is recorded.
///
/// Naming the next round waits for that round too. Repeating a recorded arrival of this round or
/// the last is WEIR_OK at once; any other for a finished round is WEIR_EXPIRED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_arrive(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    client: weir_member_id,
    round: u64,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(coordinator, result, |it| {
            Ok(it.wait(
                Condition::Arrive { phase: text(phase, "phase")?, client, round: named(round) },
                Timeout(timeout_ns),
            ))
        })
    }
}

/// The callback form of weir_coordinator_arrive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_arrive_async(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    client: weir_member_id,
    round: u64,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(coordinator, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(
                Condition::Arrive { phase: text(phase, "phase")?, client, round: named(round) },
                callback,
            )
        })
    }
}

/// Blocks until every client has arrived in `phase`. WEIR_TIMEOUT names the missing.
/// WEIR_NO_MEMBERS if no client counts in this round; a reset lets joiners in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_arrivals(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(coordinator, result, |it| {
            Ok(it.wait(Condition::AllArrived(text(phase, "phase")?), Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_wait_arrivals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_arrivals_async(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(coordinator, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(Condition::AllArrived(text(phase, "phase")?), callback)
        })
    }
}

/// Blocks until there are at least `count` clients, joiners included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_clients(
    coordinator: *mut weir_coordinator,
    count: usize,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(coordinator, result, |it| {
            Ok(it.wait(Condition::Clients(count), Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_wait_clients.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_clients_async(
    coordinator: *mut weir_coordinator,
    count: usize,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(coordinator, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(Condition::Clients(count), callback)
        })
    }
}

/// Ends a callback wait with WEIR_CANCELLED. WEIR_NOT_FOUND if it has ended already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_cancel(
    coordinator: *mut weir_coordinator,
    wait: weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { call(coordinator, |it| it.cancel(wait)) }
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_get_info(
    coordinator: *const weir_coordinator,
    info: *mut weir_coordinator_info,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        call(coordinator, |it| {
            let (census, waiting) = it.census();
            write(
                info,
                weir_coordinator_info {
                    struct_size: 0,
                    arrived_count: census.arrived as u32,
                    round: census.round,
                    client_count: census.members as u32,
                    joiner_count: census.joiners as u32,
                    waiting_count: waiting as u64,
                },
            )
        })
    }
}

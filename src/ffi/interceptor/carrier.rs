//! Carriers: the interceptors of one rank, and their runs
//!
//! Interceptors work only during a run. A graph with built-in nodes is a pipeline, whose run ends
//! when nothing is left to do: complete, or else stalled. Any other run lasts until it is stopped.

use std::ffi::{c_char, c_void};

use super::body::OwnedBody;
use super::graph::weir_graph;
use super::host::C;
use super::message::{weir_body, weir_message};
use super::registry::{weir_registry, with_registry};
use super::transport::weir_transport;
use crate::error::check_limit;
use crate::ffi::library::{close_mode, weir_close_mode, weir_destroy_fn, weir_ready_fn};
use crate::ffi::status::{WEIR_OK, weir_status};
use crate::ffi::support::{
    HostContext, array, borrow, create, destroy, guard, optional_text, read, status_code, write,
    write_optional,
};
use crate::interceptor::{
    Carrier, CarrierOptions, Failure, Message, NO_ID, Outcome, RunOptions, try_collect,
};
use crate::sync::{Arc, Timeout};
use crate::{handle, sized_struct};

pub struct weir_carrier;
handle!(weir_carrier, Carrier<C>, "carrier");

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_carrier_options {
    pub struct_size: u32,
    /// The carrier's own threads, at most 1,024. With none, handlers run only inside
    /// weir_carrier_wait and weir_carrier_poll.
    pub thread_count: u32,
    /// For metrics, traces and dumps. Default: "carrier".
    pub name: *const c_char,
    /// Where the nodes' types are looked up. Default: the default registry.
    pub registry: *const weir_registry,
    /// Gives the carrier its rank. Default: it is rank 0 of 1.
    pub transport: *mut weir_transport,
    pub root_scope: *mut c_void,
    /// For a carrier without threads in an event loop, which then calls weir_carrier_poll. It runs
    /// inside whichever call brings the work, on that thread.
    pub on_ready: weir_ready_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_carrier_options, destroy_context);

pub struct Doorbell {
    pub(super) on_ready: unsafe extern "C-unwind" fn(*mut c_void),
    pub(super) context: HostContext,
}

/// How a run ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_run_result {
    pub struct_size: u32,
    /// WEIR_OK if it was complete or drained; WEIR_HOST_ERROR if a handler, a firing or a transport
    /// failed; WEIR_STALLED; WEIR_CANCELLED by an abort; WEIR_CLOSED if some rank's carrier was
    /// closed; WEIR_INVALID_STATE if the ranks differ in their graphs or options.
    pub status: weir_status,
    /// What the failing callback returned; else the same as `status`.
    pub cause: weir_status,
    /// The rank where it failed.
    pub rank: u32,
    /// The interceptor that failed, or WEIR_NO_ID.
    pub id: i64,
    /// Its micro-batch, or -1.
    pub micro_batch: i64,
}
sized_struct!(weir_run_result, micro_batch);

/// Called once, on any thread, for each micro-batch that has reached this rank: as soon as no node
/// of any rank can use it any more, or else as the run ends.
pub type weir_release_scope_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, micro_batch: i64, scope: *mut c_void)>;

/// A run's last callback, usually on a thread of the carrier; weir_last_error() has the message.
/// The run is over, so a wait may have returned already, and the next run may be started.
pub type weir_run_end_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, result: *const weir_run_result)>;

/// All ranks give the same micro_batches, and all or none give a release_scope.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_run_options {
    pub struct_size: u32,
    /// M, for the nodes that have no `firings` of their own. With 0, sinks and serving sources have
    /// no limit, and other sources emit nothing.
    pub micro_batches: u64,
    pub mini_batch_scope: *mut c_void,
    /// Micro-batch i has the scope at i modulo the count, which is at most 2^24.
    pub micro_batch_scopes: *const *mut c_void,
    pub micro_batch_scope_count: usize,
    pub release_scope: weir_release_scope_fn,
    /// The callback form of weir_carrier_wait. It runs exactly once if the run starts.
    pub on_end: weir_run_end_fn,
    /// For both callbacks.
    pub context: *mut c_void,
    /// Runs after `on_end`, or at once if the run does not start.
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_run_options, destroy_context);

const MAX_SCOPES: usize = 1 << 24;

pub struct Observer {
    pub(super) release_scope: weir_release_scope_fn,
    pub(super) on_end: weir_run_end_fn,
    /// Not its owner, since threads keep a run's options past its end.
    pub(super) context: HostContext,
    pub(super) destroy_context: weir_destroy_fn,
}

impl weir_run_result {
    pub(super) fn of(outcome: &Outcome) -> Self {
        let struct_size = size_of::<Self>() as u32;
        let (status, cause, rank, id, micro_batch) = match *outcome {
            Ok(()) => (WEIR_OK, WEIR_OK, 0, NO_ID, -1),
            Err(Failure { ref error, cause, rank, id, micro_batch }) => {
                (error.status as weir_status, cause as weir_status, rank, id, micro_batch)
            }
        };
        Self { struct_size, status, cause, rank, id, micro_batch }
    }
}

/// Checks the graph, creates an interceptor for each node of this rank, and starts the threads.
/// WEIR_NOT_FOUND names an edge's unknown id, or an unknown type and those that are known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_create(
    graph: *const weir_graph,
    options: *const weir_carrier_options,
    carrier: *mut *mut weir_carrier,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let context = HostContext::new(options.context, options.destroy_context);
            let doorbell = options.on_ready.map(|on_ready| Doorbell { on_ready, context });
            let (graph, name) = (borrow(graph)?, optional_text(options.name, "options.name")?);
            let transport = borrow(options.transport).ok().map(|it| Arc::clone(&it));
            let (threads, root_scope) = (options.thread_count, options.root_scope as usize);
            with_registry(options.registry, |registry| {
                let options =
                    CarrierOptions { name, threads, registry, transport, root_scope, doorbell };
                Carrier::new(&graph, options)
            })
        };
        create(carrier, make, Carrier::destroy)
    }
}

/// Aborts the run, on every rank, with WEIR_CLOSED, and refuses later ones. Does not block.
/// Without threads, the run ends inside this call, or else inside the one that was keeping it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_close(carrier: *mut weir_carrier) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(carrier) }.map(|carrier| carrier.close()))
}

/// Closes the carrier, blocks until its running callbacks have returned, and destroys its
/// interceptors. From inside one of its callbacks, or while a firing is deferred, the interceptors
/// are destroyed when that is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_destroy(carrier: *mut weir_carrier) {
    // SAFETY: the header's contract.
    unsafe { destroy(carrier, Carrier::destroy) }
}

/// Starts a run, without blocking. Each rank starts it for itself, in any order.
/// WEIR_INVALID_STATE if the last one has not ended here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_start(
    carrier: *mut weir_carrier,
    options: *const weir_run_options,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let options = read(options)?;
        let weir_run_options { micro_batches, release_scope, on_end, destroy_context, .. } =
            options;
        let unless_started = HostContext::new(options.context, destroy_context);
        check_limit("micro_batches", micro_batches, i64::MAX as u64)?;
        let (scopes, count) = (options.micro_batch_scopes, options.micro_batch_scope_count);
        let scopes = array(scopes, count, MAX_SCOPES, "micro_batch_scopes")?;
        let context = HostContext::new(options.context, None);
        borrow(carrier)?.start(RunOptions {
            micro_batches,
            mini_batch_scope: options.mini_batch_scope as usize,
            micro_batch_scopes: try_collect(scopes.iter().map(|&scope| scope as usize))?,
            releases_scopes: release_scope.is_some(),
            observer: Observer { release_scope, on_end, context, destroy_context },
        })?;
        std::mem::forget(unless_started);
        Ok(())
    })
}

/// Blocks until the latest run has ended, which may have happened already, and returns its status.
/// weir_last_error() has a failed callback's message, or says which edge each node of a stalled run
/// waits on. By then this rank has released every body and scope that it held. `result`, unless
/// NULL, is filled in too, but not on WEIR_TIMEOUT or any other failure of the wait itself. Without
/// threads, the caller runs the handlers meanwhile, and sees the timeout only between two turns
/// of an interceptor.
///
/// Closing this carrier fails the wait itself, at once, with WEIR_CLOSED: handlers may still be
/// running then, and bodies and scopes be held, until `on_end` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_wait(
    carrier: *mut weir_carrier,
    timeout_ns: i64,
    result: *mut weir_run_result,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let outcome = borrow(carrier)?.wait(Timeout(timeout_ns))?;
        if !result.is_null() {
            write(result, weir_run_result::of(&outcome))?;
        }
        outcome.map_err(|failure| failure.error)
    })
}

/// For a carrier without threads: blocks until there is work, and does a bounded amount of it on
/// this thread. WEIR_TIMEOUT if there was none, or WEIR_CLOSED. One caller at a time gets work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_poll(
    carrier: *mut weir_carrier,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(carrier) }?.poll(Timeout(timeout_ns)))
}

/// Sends a message from outside, to any rank, and takes its body. Blocks while the destination has
/// no room, and may sleep on until half its mailbox has been handled: WEIR_FULL if there was none
/// in time. WEIR_NOT_FOUND if the destination is unknown. WEIR_CLOSED if there is no run, or it is
/// stopping; a drain still takes control types. WEIR_INVALID_STATE if it would wait on a thread
/// that is running this carrier's callbacks, which may be the one to make room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_post(
    carrier: *mut weir_carrier,
    message: *mut weir_message,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        if let (Ok(carrier), Some((kind, message))) =
            (borrow(carrier), weir_message::usual(message))
        {
            if carrier.try_post((message.destination, kind), || {
                let body = OwnedBody::take_usual(&mut message.body)?;
                Some(Message::new(message.source, kind, message.micro_batch, body))
            }) {
                return status_code(Ok(()));
            }
        }
        post_in_full(carrier, message, timeout_ns)
    }
}

/// # Safety
/// As for `weir_carrier_post`.
unsafe extern "C" fn post_in_full(
    carrier: *mut weir_carrier,
    message: *mut weir_message,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let (carrier, timeout) = (borrow(carrier)?, Timeout(timeout_ns));
        weir_message::offer(message, &mut |to, message| carrier.post(to, message, timeout))
    })
}

/// Gives a serving source of this rank its next item, and takes the body; NULL is an empty one.
/// Blocks until each of the source's edges has a slot for it, and fails as a post does.
/// `*micro_batch`, unless NULL, is the item's number. Drain the carrier after the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_submit(
    carrier: *mut weir_carrier,
    source: i64,
    body: *mut weir_body,
    timeout_ns: i64,
    micro_batch: *mut i64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let (carrier, timeout) = (borrow(carrier)?, Timeout(timeout_ns));
        let number = OwnedBody::offer(body, |body| carrier.submit(source, body, timeout))?;
        write_optional(micro_batch, number);
        Ok(())
    })
}

/// Stops the run on every rank. Does not block, and does nothing if there is no run. The carrier
/// can be started again once the run has ended.
///
/// WEIR_DRAIN refuses posts and submissions, and sources emit no more. What is in flight is
/// handled, with all that it sends; then the run ends with WEIR_OK.
///
/// WEIR_ABORT releases what is in flight, and may cut a drain short. The run ends with
/// WEIR_CANCELLED once running handlers and deferred firings have finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_stop(
    carrier: *mut weir_carrier,
    mode: weir_close_mode,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { borrow(carrier) }?.stop(close_mode(mode)?);
        Ok(())
    })
}

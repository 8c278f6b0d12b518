//! Carriers: the interceptors of one rank, and the threads that run them
//!
//! Callback forms. A function named `_async` begins the same wait as the one without, and holds no
//! thread. A failure that takes no waiting is returned, and `done` is not called. Otherwise the
//! function returns WEIR_OK, and `done` runs exactly once: before the function returns, on the
//! thread that ended the wait, or on one of Weir's. weir_last_error() then has the message. It may
//! be holding up a thread of the carrier, so keep it brief. `*ticket`, unless NULL, is written before
//! `done` can run.

use std::ffi::{c_char, c_void};

use super::C;
use super::graph::weir_graph;
use super::registry::{weir_registry, with_registry};
use super::transport::weir_transport;
use crate::ffi::library::{weir_destroy_fn, weir_ready_fn, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{HostContext, borrow, create, destroy, guard, optional_text, read};
use crate::interceptor::{Carrier, CarrierOptions};
use crate::sync::{Arc, Timeout};
use crate::{handle, sized_struct};

pub struct weir_carrier;
handle!(weir_carrier, Carrier<C>, "carrier");

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_carrier_options {
    pub struct_size: u32,
    /// How many threads the carrier starts, up to 1,024. With none, handlers run only inside
    /// weir_carrier_wait and weir_carrier_poll, and inside a post that would otherwise wait for its
    /// own thread to call those.
    pub thread_count: u32,
    /// Metrics, traces and dumps show this name. Default: "carrier".
    pub name: *const c_char,
    /// Where the nodes' types are looked up. Default: the default registry.
    pub registry: *const weir_registry,
    /// Gives the carrier its rank. Default: it is rank 0 of 1.
    pub transport: *mut weir_transport,
    /// Weir only hands this back, in weir_scopes.
    pub root_scope: *mut c_void,
    /// Tells an event loop that a carrier without threads has work, so that the loop calls
    /// weir_carrier_poll. It runs inside whichever call brings the work, on that thread.
    pub on_ready: weir_ready_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_carrier_options, destroy_context);

pub struct EventLoop {
    pub(super) on_ready: unsafe extern "C-unwind" fn(*mut c_void),
    pub(super) context: HostContext,
}

/// Checks the graph, creates an interceptor for each node of this rank, and starts the threads.
/// Returns WEIR_NOT_FOUND if an edge has an unknown id, or if a node has an unknown type. The
/// message then lists the types that are known.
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
            let event_loop = options.on_ready.map(|on_ready| EventLoop { on_ready, context });
            let (graph, name) = (borrow(graph)?, optional_text(options.name, "options.name")?);
            let transport = (!options.transport.is_null()).then(|| borrow(options.transport));
            let transport = transport.transpose()?.map(|it| Arc::clone(&it));
            let (threads, root_scope) = (options.thread_count, options.root_scope as usize);
            with_registry(options.registry, |registry| {
                let options =
                    CarrierOptions { name, threads, registry, transport, root_scope, event_loop };
                Carrier::new(&graph, options)
            })
        };
        create(carrier, make, Carrier::destroy)
    }
}

/// Aborts the run on every rank with WEIR_CLOSED, ends every wait, and refuses later runs. It does
/// not block. Without threads, the run ends inside this call, unless another call or a deferred
/// firing is keeping it from ending. It then ends inside that call, or in weir_firing_finish.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_close(carrier: *mut weir_carrier) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(carrier) }.map(|carrier| carrier.close()))
}

/// Closes the carrier, blocks until its running handlers have returned, and destroys its
/// interceptors. If it is called from one of the carrier's callbacks, or while a firing is deferred,
/// the interceptors are destroyed when that is over. To avoid blocking, close the carrier first, and
/// destroy it once `on_end` has been called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_destroy(carrier: *mut weir_carrier) {
    // SAFETY: the header's contract.
    unsafe { destroy(carrier, Carrier::destroy) }
}

/// For a carrier without threads: blocks until there is work, and then does it on this thread for
/// up to a millisecond. It begins no handler after that time, or after a positive timeout has
/// passed, except that it always begins one. Only one caller at a time gets work.
/// Returns WEIR_TIMEOUT if there was no work, or WEIR_CLOSED. Its callback form is `on_ready`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_poll(
    carrier: *mut weir_carrier,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(carrier) }?.poll(Timeout(timeout_ns)))
}

/// Ends the wait of any of the carrier's callback forms, whose `done` gets WEIR_CANCELLED. The run
/// goes on. Returns WEIR_NOT_FOUND if `done` has run already, or is about to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_cancel(
    carrier: *mut weir_carrier,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(carrier) }?.cancel(ticket))
}

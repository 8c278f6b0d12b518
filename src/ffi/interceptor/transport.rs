//! Transports: the host's way from one rank to another
//!
//! A transport moves packets and need not understand them. Weir itself sees to credit, to errors,
//! stops and the end of a run, and to ranks that start a run at different times.

use std::ffi::{c_char, c_void};

use super::body::OwnedBody;
use super::host::C;
use super::message::weir_body;
use crate::error::Status;
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::{WEIR_HOST_ERROR, weir_status};
use crate::ffi::support::{
    HostContext, borrow, create, destroy, guard, host_error, read, required,
};
use crate::interceptor::Transport;
use crate::sync::Arc;
use crate::{handle, sized_struct};

/// One rank's end of a transport. It serves one carrier in its life, and takes packets even before
/// that carrier exists.
pub struct weir_transport;
handle!(weir_transport, Arc<Transport<C>>, "transport");

pub const WEIR_PACKET_HEADER_BYTES: usize = 48;

/// Both parts must arrive as they were sent. The header is the same on machines of either byte
/// order. This struct never grows.
#[repr(C)]
pub struct weir_packet {
    pub header: [u8; WEIR_PACKET_HEADER_BYTES],
    pub body: weir_body,
}

/// Queues a packet for another rank, and must not block. It is called on any thread, on several at
/// once, and also from inside the carrier's and the transport's calls, weir_transport_deliver and
/// the destroy functions included. If one call for a rank returns before another begins, their
/// packets must be delivered in that order. The queue needs no limit of its own: the edges' buffers
/// and the mailboxes' capacities bound it. The packet lasts for the call; see weir_body for how to
/// keep its buffer. A failure ends the run, and Weir then tries to send word of it to every rank.
pub type weir_send_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        packet: *mut weir_packet,
    ) -> weir_status,
>;

/// A short cut for a transport that the carrier's own caller drives. A carrier without threads calls
/// it inside a poll or a wait, when it has handled all that it has, and takes the packet straight to
/// its handler. It fills `packet` with the next that has arrived and returns WEIR_OK, or returns
/// WEIR_TIMEOUT. It may spin for a few microseconds, but must not block. Until that poll or wait
/// returns, no other thread may deliver a later packet of the same sender. Weir takes the body's
/// buffer; copied bytes must last until the next call. Any other status, or a malformed packet, ends
/// the run.
pub type weir_receive_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, packet: *mut weir_packet) -> weir_status,
>;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_transport_options {
    pub struct_size: u32,
    /// This rank, counted from 0. Rank 0 decides when a run is over.
    pub rank: u32,
    /// Required: from 1 to 65,536. Every rank takes part in every run, even one without nodes.
    pub rank_count: u32,
    /// Required.
    pub send: weir_send_fn,
    pub context: *mut c_void,
    /// Runs once both the transport and its carrier are gone.
    pub destroy_context: weir_destroy_fn,
    /// Optional. The host must still deliver whatever the carrier does not ask for.
    pub receive: weir_receive_fn,
}
sized_struct!(weir_transport_options, receive);

pub struct Wire {
    pub(super) send: unsafe extern "C-unwind" fn(*mut c_void, u32, *mut weir_packet) -> weir_status,
    pub(super) receive: weir_receive_fn,
    pub(super) context: HostContext,
}

/// Makes a transport, to be named in a carrier's options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_transport_create(
    options: *const weir_transport_options,
    transport: *mut *mut weir_transport,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let context = HostContext::new(options.context, options.destroy_context);
            let send = required(options.send, "options.send")?;
            let wire = Wire { send, receive: options.receive, context };
            Transport::new(options.rank, options.rank_count, wire).map(Arc::new)
        };
        create(transport, make, |_| ())
    }
}

/// Frees the transport. Unless its carrier has been closed, this is also a weir_transport_fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_transport_destroy(transport: *mut weir_transport) {
    // SAFETY: the header's contract.
    unsafe { destroy(transport, |it| it.fail(&Status::Closed.because(c"it was destroyed"))) }
}

/// Hands over a packet from another rank, and takes its body. Deliver the packets of one sender one
/// after another. It never blocks, never runs a handler, and refuses only a malformed packet, or
/// for lack of memory: one for a run that has not started is kept, and one for a run that is over
/// is released. It may call `send` and release callbacks, so hold no lock that they take.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_transport_deliver(
    transport: *mut weir_transport,
    packet: *mut weir_packet,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        // The host may destroy the handle as soon as this packet has ended the run.
        let transport = Arc::clone(&*borrow(transport)?);
        let header = required(packet.as_ref(), "packet")?.header;
        OwnedBody::offer(&raw mut (*packet).body, |body| transport.deliver(&header, body))
    })
}

/// Reports that the transport is broken for good, as when a peer has died. The present run ends
/// with WEIR_HOST_ERROR and `message`, on every rank that `send` still reaches, directly or
/// through others, and no other run can start.
/// It needs no carrier, so it also suits a set-up that has failed. Does not block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_transport_fail(
    transport: *mut weir_transport,
    message: *const c_char,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        Arc::clone(&*borrow(transport)?).fail(&host_error(WEIR_HOST_ERROR, message));
        Ok(())
    })
}

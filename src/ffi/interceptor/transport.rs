//! Transports: the host's way from one rank to another
//!
//! A transport moves packets and need not understand them. Weir itself sees to credit, to errors,
//! stops and the end of a run, and to ranks that start a run at different times.

use std::ffi::{c_char, c_void};

use super::C;
use super::body::OwnedBody;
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

/// Queues a packet for another rank, and must not block. It is called on any thread, and on several
/// at once. It is also called from inside the carrier's and the transport's own functions, including
/// weir_transport_deliver and the destroy functions.
///
/// If one call for a rank returns before another begins, their packets must be delivered in that
/// order. The queue needs no limit of its own, since the edges' buffers and the mailboxes'
/// capacities bound it. The packet lasts for the call, and weir_body says how to keep its buffer.
/// A failure ends the run, and Weir then tries to tell every rank of it.
pub type weir_send_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        packet: *mut weir_packet,
    ) -> weir_status,
>;

/// Lets a carrier without threads ask for packets, which suits a host whose one thread both reads
/// the link and runs the carrier. The carrier calls it inside a poll or a wait, when it has just run
/// out of work. So an answer from another rank is handled without a return to the host's loop.
///
/// It fills `packet` with the next one that has arrived and returns WEIR_OK, or else it returns
/// WEIR_TIMEOUT. It may spin for a few microseconds, but must not block. Any other status, or a
/// malformed packet, ends the run. Weir takes the body's buffer, and copied bytes must last until
/// the next call. Until the poll or the wait returns, no other thread may deliver a later packet of
/// the same sender.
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
/// after another. A packet for a run that has not started is kept, and one for a run that is over is
/// released. The call fails only if the packet is malformed or no memory is left.
///
/// It never blocks and never runs a handler. But it may call `send`, release callbacks, on_failure
/// and the `done` of a post, so hold no lock that those take.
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

/// Reports that the transport is broken for good, as when a peer has died. The present run ends with
/// WEIR_HOST_ERROR and `message` on every rank that `send` still reaches, directly or through
/// others. No later run can start. This needs no carrier, so it also suits a set-up that has failed.
/// It does not block.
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

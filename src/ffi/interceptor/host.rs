//! How interceptors call a C host.

use std::ffi::c_void;
use std::ptr::{from_mut, null_mut};

use super::body::OwnedBody;
use super::carrier::{Doorbell, Observer, weir_run_result};
use super::graph::{Task, weir_node};
use super::message::{weir_body_release, weir_message};
use super::registry::{HandleFn, Type};
use super::transport::{Wire, weir_packet};
use crate::error::Result;
use crate::ffi::status::{WEIR_OK, WEIR_TIMEOUT};
use crate::ffi::support::{HostContext, call_host, host_error, last_error, status_code};
use crate::interceptor::{Context, Firing, Header, Host, Message, Node, Outcome};
use crate::sync::Arc;

pub struct C;

pub struct Actor {
    pub(super) handler: HandleFn,
    state: HostContext,
    /// Declared last, so that the type's context outlives the state.
    _of_type: Arc<Type>,
}

impl Host for C {
    type Body = OwnedBody;
    type Type = Type;
    type Actor = Actor;
    type Task = Task;
    type Observer = Observer;
    type Doorbell = Doorbell;
    type Thread = ();
    type Wire = Wire;

    fn create(of_type: Arc<Type>, node: &Node<Self>) -> Result<Actor> {
        let (mut state, mut destroy) = (node.task.context.pointer(), None);
        if let Some(create) = of_type.create {
            (state, destroy) = (null_mut(), of_type.destroy);
            // SAFETY: the host's function with its own context; the pointers last for the call.
            call_host(|| unsafe {
                create(of_type.context.pointer(), &weir_node::of(node), &mut state)
            })?;
        }
        // SAFETY: the type's `destroy` is for what its `create` made.
        let state = unsafe { HostContext::new(state, destroy) };
        Ok(Actor { handler: of_type.handle, state, _of_type: of_type })
    }

    fn this_thread() {}

    fn handle(context: &mut Context<Self>, message: &mut Message<OwnedBody>) -> Result<()> {
        let Some(actor) = context.state() else { return Ok(()) };
        let (handler, state) = (actor.handler, actor.state.pointer());
        let mut shown = weir_message::of(message, context.id());
        // From here the buffer belongs to `shown`, which the handler may change.
        message.body.disown();
        status_code(Ok(()));
        // SAFETY: the host's function with its own state; the pointers last for the call. A failure
        // leaves a C string as the last error, and `shown` has a live body.
        unsafe {
            let status = handler(state, from_mut(context).cast(), &mut shown);
            if status == WEIR_OK && shown.body.release.is_none() {
                return Ok(());
            }
            let result =
                if status == WEIR_OK { Ok(()) } else { Err(host_error(status, last_error())) };
            weir_body_release(&mut shown.body);
            result
        }
    }

    fn has_fire(task: &Task) -> bool {
        task.fire.is_some()
    }

    fn fire(task: &Task, firing: &mut Firing<Self>) -> Result<()> {
        let Some(fire) = task.fire else { return Ok(()) };
        // SAFETY: the host's function with its own context; the firing lasts for the call.
        call_host(|| unsafe { fire(task.context.pointer(), from_mut(firing).cast()) })
    }

    fn ring(doorbell: &Doorbell) {
        // SAFETY: the host's function with its own context.
        unsafe { (doorbell.on_ready)(doorbell.context.pointer()) }
    }

    fn release_scope(observer: &Observer, micro_batch: i64, scope: usize) {
        if let Some(release) = observer.release_scope {
            // SAFETY: the host's function with its own pointers.
            unsafe { release(observer.context.pointer(), micro_batch, scope as *mut c_void) }
        }
    }

    fn run_ended(observer: &Observer, outcome: &Outcome) {
        // SAFETY: a run that has started ends once, and this is its last use of the context.
        let _owner =
            unsafe { HostContext::new(observer.context.pointer(), observer.destroy_context) };
        if let Some(on_end) = observer.on_end {
            status_code(outcome.clone().map_err(|failure| failure.error));
            // SAFETY: the host's function with its own context; the result lasts for the call.
            unsafe { on_end(observer.context.pointer(), &weir_run_result::of(outcome)) }
        }
    }

    fn transmit(wire: &Wire, rank: u32, header: Header, body: &mut OwnedBody) -> Result<()> {
        let mut packet = weir_packet { header, body: body.as_c() };
        // SAFETY: the host's function with its own context; the packet lasts for the call.
        let result =
            call_host(|| unsafe { (wire.send)(wire.context.pointer(), rank, &mut packet) });
        if packet.body.release.is_none() {
            body.disown();
        } else if result.is_ok() {
            *body = OwnedBody::default();
        }
        result
    }

    fn can_receive(wire: &Wire) -> bool {
        wire.receive.is_some()
    }

    fn receive(
        wire: &Wire,
        take: impl FnOnce(&Header, &mut OwnedBody) -> Result<()>,
    ) -> Result<()> {
        let Some(receive) = wire.receive else { return Ok(()) };
        status_code(Ok(()));
        // SAFETY: all zeroes is an empty packet. This is the host's function with its own context;
        // a success leaves a valid body, and a failure a C string as the last error.
        unsafe {
            let mut packet: weir_packet = std::mem::zeroed();
            match receive(wire.context.pointer(), &mut packet) {
                WEIR_OK => {}
                WEIR_TIMEOUT => return Ok(()),
                status => return Err(host_error(status, last_error())),
            }
            let mut body = match OwnedBody::take_usual(&mut packet.body) {
                Some(body) => body,
                None => OwnedBody::take_or_release(&mut packet.body)?,
            };
            take(&packet.header, &mut body)
        }
    }
}

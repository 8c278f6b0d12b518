//! How interceptors call a C host.

use std::ffi::c_void;
use std::ptr::{from_mut, null_mut};

use super::C;
use super::body::OwnedBody;
use super::carrier::EventLoop;
use super::graph::{Task, weir_node};
use super::message::weir_message;
use super::registry::{Instance, Type};
use super::run::Observer;
use super::transport::{Wire, weir_packet};
use crate::error::Result;
use crate::ffi::status::{WEIR_OK, WEIR_TIMEOUT};
use crate::ffi::support::{HostContext, call_host, host_error, last_error, status_code};
use crate::interceptor::{
    Context, Failure, Firing, Handlers, Header, Host, Message, Node, Outcome,
};
use crate::sync::Arc;

impl Host for C {
    type Body = OwnedBody;
    type Type = Type;
    type Instance = Instance;
    type Task = Task;
    type Observer = Observer;
    type EventLoop = EventLoop;
    type Wire = Wire;

    fn create(of_type: Arc<Type>, node: &Node<Task>) -> Result<Instance> {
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
        Ok(Instance { handler: of_type.handle, state, _of_type: of_type })
    }

    fn on_ready(event_loop: &EventLoop) {
        // SAFETY: the host's function with its own context.
        unsafe { (event_loop.on_ready)(event_loop.context.pointer()) }
    }

    fn release_scope(observer: &Observer, micro_batch: i64, scope: usize) {
        if let Some(release) = observer.release_scope {
            // SAFETY: the host's function with its own pointers.
            unsafe { release(observer.context.pointer(), micro_batch, scope as *mut c_void) }
        }
    }

    fn run_failed(observer: &Observer, failure: &Failure) {
        observer.tell(observer.on_failure, &Err(failure.clone()));
    }

    fn run_ended(observer: &Observer, outcome: &Outcome) {
        // SAFETY: a run that has started ends once, and this is its last use of the context.
        let _owner =
            unsafe { HostContext::new(observer.context.pointer(), observer.destroy_context) };
        observer.tell(observer.on_end, outcome);
    }

    fn transmit(wire: &Wire, rank: u32, header: Header, body: &mut OwnedBody) -> Result<()> {
        let mut packet = weir_packet { header, body: body.as_c() };
        let result =
            // SAFETY: the host's function with its own context; the packet lasts for the call.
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

    fn receive(wire: &Wire) -> Result<Option<(Header, OwnedBody)>> {
        let Some(receive) = wire.receive else { return Ok(None) };
        status_code(Ok(()));
        // SAFETY: all zeroes is an empty packet. This is the host's function with its own context.
        // A success leaves a valid body, and a failure leaves a C string as the last error.
        unsafe {
            let mut packet: weir_packet = std::mem::zeroed();
            match receive(wire.context.pointer(), &mut packet) {
                WEIR_OK => Ok(Some((packet.header, OwnedBody::take_or_release(&mut packet.body)?))),
                WEIR_TIMEOUT => Ok(None),
                status => Err(host_error(status, last_error())),
            }
        }
    }
}

impl Handlers for C {
    fn handle(context: &mut Context<Self>, message: &mut Message<OwnedBody>) -> Result<()> {
        let Some(instance) = context.instance() else { return Ok(()) };
        let (handler, state) = (instance.handler, instance.state.pointer());
        let mut shown = weir_message::of(message, context.id());
        // From here on the buffer belongs to `shown`, which the handler may change.
        message.body.disown();
        // SAFETY: the host's function with its own state, and the pointers last for the call.
        let result = call_host(|| unsafe { handler(state, from_mut(context).cast(), &mut shown) });
        if let Some(release) = shown.body.release {
            // SAFETY: the handler has left the buffer to Weir, and this is its one release.
            unsafe { release(shown.body.context) }
        }
        result
    }

    fn fire(task: &Task, firing: &mut Firing<Self>) -> Result<()> {
        let Some(fire) = task.fire else { return Ok(()) };
        // SAFETY: the host's function with its own context, and the firing lasts for the call.
        call_host(|| unsafe { fire(task.context.pointer(), from_mut(firing).cast()) })
    }
}

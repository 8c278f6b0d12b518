//! Graphs: task nodes and edges
//!
//! A node has a type that the host has registered, or one of these built-in types.
//!
//! "compute" fires while every input has an item and every output a free slot. It calls `fire`,
//! sends READY downstream, then USELESS upstream.
//!
//! "amplifier" is a compute node with filters on its count k of earlier firings.
//!
//! "source" emits micro-batches 0 to M - 1 within each edge's credit, or what the host submits.
//!
//! "sink" fires for each item of each input, and answers it. The run is complete when all
//! inputs of all sinks have given M.
//!
//! "cond" is a while loop whose `fire` is the predicate. It has one entry edge, whose buffer bounds
//! how many items are inside, a loop edge, a back edge, and exits. Items leave in their order.

use std::ffi::{CStr, CString, c_char, c_void};

use super::firing::weir_fire_fn;
use crate::error::Result;
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, boolean, borrow, create, destroy, guard, optional_text, read, required, write,
};
use crate::ffi::values::{give_text, weir_text};
use crate::interceptor::{Edge, Graph, Node, Periods, Role, SINK_ID, SOURCE_ID};
use crate::sync::Arc;
use crate::{bail, handle, sized_struct};

/// The nodes and edges of all ranks. Each rank declares the same graph, of at most 2^20 nodes and
/// 2^22 edges. A carrier keeps what it needs, so later changes to the graph do not reach it.
pub struct weir_graph;
handle!(weir_graph, Arc<Graph<Task>>, "graph");

/// A task node, from which a carrier makes an interceptor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_node {
    pub struct_size: u32,
    pub rank: u32,
    /// 0 or more, WEIR_SOURCE_ID or WEIR_SINK_ID.
    pub id: i64,
    /// A built-in or registered type. Default: "source" or "sink" for those two ids, and "compute"
    /// for all others.
    pub r#type: *const c_char,
    /// Errors, metrics, traces and DOT show this name.
    pub name: *const c_char,
    /// How often a built-in node fires in a run. A sink fires so often for each input. Default: the
    /// run's M for a sink and for a node without inputs, and otherwise as often as it can.
    pub firings: u64,
    /// An amplifier calls `fire` when k mod run_per_steps = run_at_offset. Default: 1 and 0.
    pub run_per_steps: u32,
    pub run_at_offset: u32,
    /// It sends down when (k + 1) mod send_down_per_steps = 0. Default: 1.
    pub send_down_per_steps: u32,
    /// It consumes and answers its inputs when (k + 1) mod reply_up_per_steps = 0. Default: 1.
    pub reply_up_per_steps: u32,
    /// Pins it to one of the carrier's threads, counted from 1. Default: any.
    pub thread: u32,
    /// Weir only hands this back, in weir_scopes.
    pub device: i32,
    /// How many messages may wait for it from each rank, up to 2^30. A turn may have taken out as
    /// many again, or 255 if that is less. Default: 1024.
    pub mailbox_capacity: u32,
    /// Boolean: this source emits what weir_carrier_submit gives it.
    pub serves: u32,
    /// Boolean: posts from outside may move it. Without this, a pipeline that has nothing left to
    /// do is complete or stalled.
    pub awaits_posts: u32,
    /// What a built-in type does when it fires. Default: none, so that items pass through.
    pub fire: weir_fire_fn,
    /// `fire` gets this, and a registered type may read it.
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_node, destroy_context);

pub type weir_edge_role = u32;
/// An ordinary edge, or a cond's entry or exit.
pub const WEIR_EDGE_PLAIN: weir_edge_role = 0;
/// From a cond into its loop.
pub const WEIR_EDGE_LOOP: weir_edge_role = 1;
/// From the end of a loop back to its cond.
pub const WEIR_EDGE_BACK: weir_edge_role = 2;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_edge {
    pub struct_size: u32,
    pub role: weir_edge_role,
    pub from: i64,
    pub to: i64,
    /// How many slots the edge has, from 1 to 2^30. There is no default. Each item holds a slot until
    /// the consumer has finished with it.
    pub buffer: u64,
}
sized_struct!(weir_edge, buffer);

const DEFAULT_MAILBOX_CAPACITY: u32 = 1024;

pub struct Task {
    pub(super) fire: weir_fire_fn,
    pub(super) context: HostContext,
}

impl weir_node {
    pub(super) fn of(node: &Node<Task>) -> Self {
        let Node { rank, id, firings, periods, device, mailbox_capacity, .. } = *node;
        Self {
            struct_size: size_of::<Self>() as u32,
            rank,
            id,
            r#type: node.type_name.as_ptr(),
            name: node.name.as_deref().map_or(std::ptr::null(), CStr::as_ptr),
            firings,
            run_per_steps: periods.run_per_steps,
            run_at_offset: periods.run_at_offset,
            send_down_per_steps: periods.send_down_per_steps,
            reply_up_per_steps: periods.reply_up_per_steps,
            thread: node.thread.map_or(0, |thread| thread + 1),
            device,
            mailbox_capacity,
            serves: node.serves.into(),
            awaits_posts: node.awaits_posts.into(),
            fire: node.task.fire,
            context: node.task.context.pointer(),
            destroy_context: None,
        }
    }

    /// # Safety
    /// Its pointers are as the header says.
    unsafe fn into_node(self) -> Result<Node<Task>> {
        // SAFETY: the caller's promise.
        let (context, type_name, name) = unsafe {
            let context = HostContext::new(self.context, self.destroy_context);
            let type_name = optional_text(self.r#type, "node.type")?;
            (context, type_name, optional_text(self.name, "node.name")?)
        };
        let owned = |text: &str| CString::new(text).unwrap_or_default().into_boxed_c_str();
        let default_type = match self.id {
            SOURCE_ID => "source",
            SINK_ID => "sink",
            _ => "compute",
        };
        Ok(Node {
            id: self.id,
            rank: self.rank,
            type_name: owned(type_name.unwrap_or(default_type)),
            name: name.map(owned),
            firings: self.firings,
            periods: Periods {
                run_per_steps: self.run_per_steps.max(1),
                run_at_offset: self.run_at_offset,
                send_down_per_steps: self.send_down_per_steps.max(1),
                reply_up_per_steps: self.reply_up_per_steps.max(1),
            },
            thread: self.thread.checked_sub(1),
            device: self.device,
            mailbox_capacity: match self.mailbox_capacity {
                0 => DEFAULT_MAILBOX_CAPACITY,
                given => given,
            },
            serves: boolean(self.serves, "node.serves")?,
            awaits_posts: boolean(self.awaits_posts, "node.awaits_posts")?,
            has_fire: self.fire.is_some(),
            task: Task { fire: self.fire, context },
        })
    }
}

impl From<Edge> for weir_edge {
    fn from(Edge { from, to, buffer, role }: Edge) -> Self {
        Self { struct_size: 0, role: role as u32, from, to, buffer: buffer.into() }
    }
}

/// Makes an empty graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_graph_create(graph: *mut *mut weir_graph) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { create(graph, || Ok(Arc::default()), |_| ()) }
}

/// Frees the graph. A node's context is destroyed once no carrier needs it either.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_graph_destroy(graph: *mut weir_graph) {
    // SAFETY: the header's contract.
    unsafe { destroy(graph, |_| ()) }
}

/// Declares a node. Returns WEIR_ALREADY_EXISTS if its id is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_graph_add_node(
    graph: *mut weir_graph,
    node: *const weir_node,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let node = read(required((!node.is_null()).then_some(node), "node")?)?.into_node()?;
        borrow(graph)?.add_node(node)
    })
}

/// Declares an edge, once for both its ends. Those nodes may be added later. Returns
/// WEIR_ALREADY_EXISTS if there is already an edge from the same node to the same node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_graph_add_edge(
    graph: *mut weir_graph,
    edge: *const weir_edge,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let weir_edge { role, from, to, buffer, .. } =
            read(required((!edge.is_null()).then_some(edge), "edge")?)?;
        let role = match role {
            WEIR_EDGE_PLAIN => Role::Plain,
            WEIR_EDGE_LOOP => Role::Loop,
            WEIR_EDGE_BACK => Role::Back,
            _ => bail!(InvalidArgument, "edge.role is {role}, which is no WEIR_EDGE_ constant"),
        };
        borrow(graph)?.add_edge(Edge::new(from, to, buffer, role)?)
    })
}

/// Fills `node` with the node that has this id, defaults included, or returns WEIR_NOT_FOUND. Its
/// strings last as long as the graph, and it has no destroy_context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_graph_get_node(
    graph: *const weir_graph,
    id: i64,
    node: *mut weir_node,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { write(node, weir_node::of(&*borrow(graph)?.node(id)?)) })
}

/// Gives the graph as Graphviz DOT, which the caller owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_graph_export_dot(
    graph: *const weir_graph,
    text: *mut *mut weir_text,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { give_text(text, &|| borrow(graph)?.to_dot()) }
}

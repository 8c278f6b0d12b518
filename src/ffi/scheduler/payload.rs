//! Payloads

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use super::handles::weir_instance;
use crate::error::Result;
use crate::ffi::support::{self, boolean, borrow};
use crate::scheduler::Instance;
use crate::scheduler::options::{Chunk, Operation, Payload};
use crate::sync::Timeout;
use crate::{bail, sized_struct};

/// What a payload asks its worker to do. The three after WEIR_OPERATION_INFER are control operations,
/// whose meaning is up to the worker. Each must be pinned to an instance, where it runs alone and
/// before any inference, in its order of arrival. No queue limit or default timeout applies to it,
/// and it does not count as one of the instance's turns.
pub type weir_operation = u32;
pub const WEIR_OPERATION_INFER: weir_operation = 0;
pub const WEIR_OPERATION_INITIALIZE: weir_operation = 1;
pub const WEIR_OPERATION_WARM_UP: weir_operation = 2;
/// This one needs no pools. Once it is released, the instance stops competing until its next dequeue.
pub const WEIR_OPERATION_EXIT: weir_operation = 3;
/// No payload can have this. It marks the batch that tells a worker of the end of a stream.
pub const WEIR_OPERATION_END_STREAM: weir_operation = 4;

/// One unit of work.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_payload {
    pub struct_size: u32,
    /// How many of a batch's max_batch_size rows it takes. The default is 1.
    pub rows: u32,
    /// The host's request. Weir never reads it.
    pub data: *mut c_void,
    /// How much work it is, in a unit of the host's, such as tokens. It must be below 2^40. The
    /// default is `rows`. With padded_cost it is the cost of each row, and the default is 1.
    pub cost: u64,
    /// Only payloads with the same key share a batch.
    pub key: u64,
    /// How long it may wait in the queue. It can only shorten the model's timeout. Below 0, it
    /// expires at once.
    pub timeout_ns: i64,
    /// If this is set, the payload is pinned: only this instance of the model can run it.
    pub instance: *mut weir_instance,
    /// Its priority level, of which 1 is the most urgent. The default is the model's default_level.
    pub level: u32,
    pub operation: weir_operation,
    /// Boolean: a running batch waits for this payload. So it goes before every level and before
    /// blocked enqueues, instances that wait for pools do not hold it back, and a drain accepts it.
    pub nested: u32,
    /// Must be 0.
    pub reserved: u32,
    /// Any number for the client that it is from, and 0 is one too. Within a level, tenants share
    /// the model's cost and its queue limits by their weights. Their payloads still share batches.
    pub tenant: u64,
    /// How soon after the enqueue begins its batch must be released. The model learns how long its
    /// batches take. It stops filling and growing a batch in time for this, and drops the payload
    /// with WEIR_EXPIRED once it cannot finish. The default is no deadline. Below 0, it expires at
    /// once. weir_batch_get_payload gives the time that was left when the batch started.
    pub deadline_ns: i64,
    /// The host's id for the stream that it is part of, or 0 for none. It then cannot be pinned.
    pub stream: u64,
    /// Boolean: it begins a stream. That runs only after any earlier stream with its id has ended.
    pub stream_first: u32,
    /// Boolean: it ends its stream. One payload may be both the first and the last.
    pub stream_last: u32,
    /// weir_batch_get_payload fills in the slot of its stream, from 0. An enqueue ignores this.
    pub stream_slot: usize,
}
sized_struct!(weir_payload, stream_slot);

/// In the order of their numbers.
const OPERATIONS: [Operation; 4] =
    [Operation::Infer, Operation::Init, Operation::WarmUp, Operation::Exit];

pub(super) unsafe fn read_required(
    payload: *const weir_payload,
) -> Result<(Payload, Option<ManuallyDrop<Instance>>)> {
    // SAFETY: the header's rules for structs.
    unsafe { read(support::required((!payload.is_null()).then_some(payload), "payload")?) }
}

pub(super) unsafe fn read(
    payload: *const weir_payload,
) -> Result<(Payload, Option<ManuallyDrop<Instance>>)> {
    // SAFETY: the header's rules for structs.
    let it = unsafe { support::read(payload) }?;
    let Some(&operation) = OPERATIONS.get(it.operation as usize) else {
        bail!(InvalidArgument, "payload.operation is {}, above WEIR_OPERATION_EXIT", {
            it.operation
        });
    };
    if it.reserved != 0 {
        bail!(InvalidArgument, "payload.reserved is {}, but must be 0", { it.reserved });
    }
    let weir_payload { rows, cost, key, level, tenant, .. } = it;
    let [timeout, deadline] =
        [it.timeout_ns, it.deadline_ns].map(|it| Timeout(if it < 0 { 1 } else { it }));
    let (data, chunk) = (it.data.expose_provenance(), read_chunk(&it)?);
    let nested = boolean(it.nested, "payload.nested")?;
    // SAFETY: the header's rules for handles.
    let pin = (!it.instance.is_null()).then(|| unsafe { borrow(it.instance) }).transpose()?;
    Ok((
        Payload {
            data,
            rows,
            cost,
            key,
            level,
            timeout,
            operation,
            nested,
            tenant,
            deadline,
            chunk,
        },
        pin,
    ))
}

fn read_chunk(it: &weir_payload) -> Result<Chunk> {
    if it.stream_first | it.stream_last == 0 {
        return Ok(Chunk { stream: it.stream, ..Chunk::default() });
    }
    let is_first = boolean(it.stream_first, "payload.stream_first")?;
    let is_last = boolean(it.stream_last, "payload.stream_last")?;
    if it.stream == 0 {
        let flag = if is_first { "stream_first" } else { "stream_last" };
        bail!(
            InvalidArgument,
            "payload.{flag} is set, but payload.stream is 0, which is no stream"
        );
    }
    Ok(Chunk { stream: it.stream, is_first, is_last, slot: 0 })
}

pub(super) fn describe(payload: &Payload, instance: *mut weir_instance) -> weir_payload {
    weir_payload {
        struct_size: 0,
        rows: payload.rows,
        data: host_pointer(payload.data),
        cost: payload.cost,
        key: payload.key,
        timeout_ns: payload.timeout.0,
        instance,
        level: payload.level,
        operation: payload.operation as weir_operation,
        nested: payload.nested.into(),
        reserved: 0,
        tenant: payload.tenant,
        deadline_ns: payload.deadline.0,
        stream: payload.chunk.stream,
        stream_first: payload.chunk.is_first.into(),
        stream_last: payload.chunk.is_last.into(),
        stream_slot: payload.chunk.slot as usize,
    }
}

pub(super) fn host_pointer(data: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(data)
}

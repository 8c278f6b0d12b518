//! Payloads

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use super::handles::weir_instance;
use crate::error::Result;
use crate::ffi::support::{self, boolean, borrow};
use crate::scheduler::Instance;
use crate::scheduler::options::{Operation, Payload};
use crate::sync::Timeout;
use crate::{bail, sized_struct};

/// What a payload asks for. All but the first are control operations: they are pinned, run alone,
/// go before inference in their own order, and are under no queue limit or default timeout.
/// They do not count as turns.
pub type weir_operation = u32;
pub const WEIR_OPERATION_INFER: weir_operation = 0;
pub const WEIR_OPERATION_INITIALIZE: weir_operation = 1;
pub const WEIR_OPERATION_WARM_UP: weir_operation = 2;
/// Needs no pools. Once it is released, the instance stops competing until its next dequeue.
pub const WEIR_OPERATION_EXIT: weir_operation = 3;

/// One unit of work.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_payload {
    pub struct_size: u32,
    /// Its share of max_batch_size. The default is 1.
    pub rows: u32,
    /// The host's request. Weir never reads it.
    pub data: *mut c_void,
    /// In the host's unit, such as tokens; below 2^40. The default is `rows`. With padded_cost it
    /// is the cost of each row, and the default is 1.
    pub cost: u64,
    /// Only payloads with the same key share a batch.
    pub key: u64,
    /// How long it may wait in the queue. It can only shorten the model's timeout. Below 0, it
    /// expires at once.
    pub timeout_ns: i64,
    /// Pins it to one instance of the model.
    pub instance: *mut weir_instance,
    /// 1 is the most urgent. The default is the model's default_level.
    pub level: u32,
    pub operation: weir_operation,
    /// Boolean: a running batch waits for this payload. It goes before every level, other waiters do
    /// not hold it back, and a drain still accepts it.
    pub nested: u32,
    /// Must be 0.
    pub reserved: u32,
}
sized_struct!(weir_payload, reserved);

/// In the order of their numbers.
const OPERATIONS: [Operation; 4] =
    [Operation::Infer, Operation::Init, Operation::WarmUp, Operation::Exit];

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
    let weir_payload { rows, cost, key, level, .. } = it;
    let (data, timeout) =
        (it.data.expose_provenance(), Timeout(if it.timeout_ns < 0 { 1 } else { it.timeout_ns }));
    let nested = boolean(it.nested, "payload.nested")?;
    // SAFETY: the header's rules for handles.
    let pin = (!it.instance.is_null()).then(|| unsafe { borrow(it.instance) }).transpose()?;
    Ok((Payload { data, rows, cost, key, level, timeout, operation, nested }, pin))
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
    }
}

pub(super) fn host_pointer(data: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(data)
}

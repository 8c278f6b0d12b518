//! Steps
//!
//! A step is one forward pass. The engine deals with its endings, then applies its operations in
//! order, and then runs its work items as one batch. Any of the three may be empty.
//!
//! Several steps may be out at once, and they share no sequence. Their operations must be applied
//! in the order in which the steps were given. A step may move between threads, but only one at a
//! time may use it.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::with_exposed_provenance;

use super::sequence::weir_token;
use super::{host_pointer, reason_code};
use crate::error::Result;
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, borrow, guard};
use crate::generator::{MAX_SEQUENCE_TOKENS, Operation, Plan, Step, item};
use crate::{handle, sized_struct};

/// It keeps its sequences and their memory until it is released.
pub struct weir_step;
handle!(weir_step, Step, "step");

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_step_info {
    pub struct_size: u32,
    /// Of all its work items together. The next two add up to it.
    pub token_count: u32,
    pub prompt_tokens: u32,
    /// Drafts count here too.
    pub generation_tokens: u32,
    /// The sum of its work items' positions, which is what the engine reads from the cache.
    pub read_tokens: u64,
    pub ending_count: usize,
    pub operation_count: usize,
    pub work_count: usize,
}
sized_struct!(weir_step_info, work_count);

/// A sequence that has ended. Its `data` is the host's again.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_ending {
    pub struct_size: u32,
    /// WEIR_OK after weir_step_finish. Otherwise WEIR_MAX_LENGTH, WEIR_CANCELLED, WEIR_EXPIRED,
    /// WEIR_CLOSED, or WEIR_HOST_ERROR if its step failed or gave it no token.
    pub reason: weir_status,
    pub data: *mut c_void,
    pub ticket: weir_ticket,
    pub prompt_tokens: usize,
    /// Of the prompt's tokens, those that came from the cache.
    pub cached_tokens: usize,
    /// Those that were appended.
    pub new_tokens: usize,
}
sized_struct!(weir_ending, new_tokens);

pub type weir_slot_action = u32;
/// Remove every position from `position` on from `slot`.
pub const WEIR_SLOT_TRIM: weir_slot_action = 0;
/// Let `slot`, which is empty, share the cells of `source` at the positions below `position`.
pub const WEIR_SLOT_SHARE: weir_slot_action = 1;

/// What a slotted engine must do to its cache, in order, before a step's work. A step that has no
/// work has none, and a paged engine gets none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_slot_operation {
    pub struct_size: u32,
    pub action: weir_slot_action,
    pub slot: u32,
    pub source: u32,
    pub position: u32,
}
sized_struct!(weir_slot_operation, position);

/// A run of one sequence's tokens. Its arrays last until the step is released.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_work {
    pub struct_size: u32,
    /// That of its first token. The cache has all the tokens before it.
    pub position: u32,
    pub data: *mut c_void,
    pub ticket: weir_ticket,
    /// The sequence's earlier tokens lie before these, so `tokens - position` is its first.
    pub tokens: *const weir_token,
    pub token_count: usize,
    /// For a paged engine: position p is in block blocks[p / block_size]. After a preemption, any
    /// of a sequence's blocks may be different.
    pub blocks: *const u32,
    pub block_count: usize,
    /// For a slotted engine. A sequence's slot may differ from one step to the next.
    pub slot: u32,
    /// The place of its first token in the batch, which is the count of the tokens before it.
    pub row: u32,
    /// How many of its last tokens need logits. It is 0 if its prompt goes on, and then it takes no
    /// answer. Otherwise it is 1 more than the drafts with which `tokens` ends.
    pub sample_count: u32,
    /// Boolean: it is part of a prompt, or of what a preempted sequence has lost.
    pub is_prompt: u32,
}
sized_struct!(weir_work, is_prompt);

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_get_info(
    step: *const weir_step,
    info: *mut weir_step_info,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    unsafe {
        with_plan(step, |plan| {
            let filled = weir_step_info {
                struct_size: 0,
                token_count: plan.load.tokens(),
                prompt_tokens: plan.load.prompt_tokens,
                generation_tokens: plan.load.generation_tokens,
                read_tokens: plan.load.read_tokens,
                ending_count: plan.endings.len(),
                operation_count: plan.operations.len(),
                work_count: plan.work.len(),
            };
            support::write(info, filled)
        })
    }
}

/// Fills `ending` with the one at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_get_ending(
    step: *const weir_step,
    index: usize,
    ending: *mut weir_ending,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    unsafe {
        with_plan(step, |plan| {
            let it = item(&plan.endings, index, "endings")?;
            let filled = weir_ending {
                struct_size: 0,
                reason: reason_code(it.reason.status()),
                data: host_pointer(it.data),
                ticket: it.ticket,
                prompt_tokens: it.prompt_tokens as usize,
                cached_tokens: it.cached_tokens as usize,
                new_tokens: it.new_tokens as usize,
            };
            support::write(ending, filled)
        })
    }
}

/// Fills `operation` with the one at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_get_operation(
    step: *const weir_step,
    index: usize,
    operation: *mut weir_slot_operation,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    unsafe {
        with_plan(step, |plan| {
            let (action, slot, source, position) =
                match *item(&plan.operations, index, "operations")? {
                    Operation::Trim { slot, position } => (WEIR_SLOT_TRIM, slot, 0, position),
                    Operation::Share { slot, source, count } => {
                        (WEIR_SLOT_SHARE, slot, source, count)
                    }
                };
            let filled = weir_slot_operation { struct_size: 0, action, slot, source, position };
            support::write(operation, filled)
        })
    }
}

/// Fills `work` with the item at `index`. Those that generate come before the prompts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_get_work(
    step: *const weir_step,
    index: usize,
    work: *mut weir_work,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    unsafe {
        with_plan(step, |plan| {
            let it = item(&plan.work, index, "work items")?;
            let first_token = with_exposed_provenance::<weir_token>(it.tokens_address);
            let filled = weir_work {
                struct_size: 0,
                position: it.position,
                data: host_pointer(it.data),
                ticket: it.ticket,
                tokens: first_token.wrapping_add(it.position as usize),
                token_count: it.token_count as usize,
                blocks: with_exposed_provenance(it.blocks_address),
                block_count: it.block_count as usize,
                slot: it.slot,
                row: it.row,
                sample_count: it.sample_count,
                is_prompt: it.is_prompt.into(),
            };
            support::write(work, filled)
        })
    }
}

/// Answers the work item at `index` with the token that was sampled for it. If the item has drafts,
/// `tokens` is those that the engine accepts, followed by the token sampled after them.
/// Returns WEIR_INVALID_STATE if the item samples nothing, or has its answer already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_append(
    step: *mut weir_step,
    index: usize,
    tokens: *const weir_token,
    token_count: usize,
) -> weir_status {
    // SAFETY: the header's rules for handles and arrays.
    unsafe { with_plan(step, |plan| plan.append(index, read_tokens(tokens, token_count)?)) }
}

/// Ends the answer of the work item at `index`. Call it instead of an append at an end token, or
/// after the append at a stop string. Returns WEIR_INVALID_STATE if the item samples nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_finish(step: *mut weir_step, index: usize) -> weir_status {
    // SAFETY: the header's rules for handles.
    unsafe { with_plan(step, |plan| plan.finish(index)) }
}

/// For speculative decoding: offers a guess at the tokens that follow the item's append. The
/// sequence's next work item ends with as many of them as there is budget and memory for.
/// Returns WEIR_INVALID_STATE if nothing has been appended for the item.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_offer_drafts(
    step: *mut weir_step,
    index: usize,
    tokens: *const weir_token,
    token_count: usize,
) -> weir_status {
    // SAFETY: the header's rules for handles and arrays.
    unsafe { with_plan(step, |plan| plan.offer(index, read_tokens(tokens, token_count)?)) }
}

/// Says that the forward pass has failed. At the release, every sequence that has work in the step
/// ends with WEIR_HOST_ERROR, and none of that work is cached. The step's endings must still be dealt
/// with. Its operations need not: if it has any, no cell of the engine's is trusted any more. The
/// prefix cache is then cleared, the sequences of other steps that are out fail too, and all other
/// sequences compute their tokens again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_fail(step: *mut weir_step) -> weir_status {
    // SAFETY: the header's rules for handles.
    unsafe {
        with_plan(step, |plan| {
            plan.has_failed = true;
            Ok(())
        })
    }
}

/// Hands in the step's answers, and frees the handle. The generator learns what tokens cost from
/// the time between a step's start and its release.
/// Returns WEIR_INVALID_STATE if an item that samples got no answer. The step is released all the
/// same: that item's sequence ends with WEIR_HOST_ERROR, and the others go on. If no item got an
/// answer, the step's operations are not trusted, as after weir_step_fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_step_release(step: *mut weir_step) -> weir_status {
    guard(|| {
        // SAFETY: the header's rules for handles.
        let mut step = unsafe { borrow(step) }?;
        step.plan()?;
        ManuallyDrop::into_inner(step).release()
    })
}

/// An engine makes two of these calls for each token. They use only the step's own plan.
///
/// # Safety
/// The header's rules for handles hold.
unsafe fn with_plan(
    step: *const weir_step,
    body: impl FnOnce(&mut Plan) -> Result<()>,
) -> weir_status {
    // SAFETY: the caller's promise.
    support::guard_unshared(|| body(unsafe { support::borrow_unshared(step) }?.plan()?))
}

/// # Safety
/// The header's rules for arrays hold.
unsafe fn read_tokens<'a>(tokens: *const weir_token, count: usize) -> Result<&'a [weir_token]> {
    // SAFETY: the caller's promise.
    unsafe { support::array(tokens, count, MAX_SEQUENCE_TOKENS as usize, "tokens") }
}

//! A generator's statistics and recordings

use super::options::weir_generator;
use crate::error::check_limit;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, borrow, guard};
use crate::ffi::values::{give_text, weir_histogram, weir_text};
use crate::sized_struct;

const DEFAULT_RECORDING_BYTES: usize = 64 << 20;
const MAX_RECORDING_BYTES: usize = 1 << 31;

/// Sequences are counted so that accepted = waiting + running + preempted + the seven that ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_generator_stats {
    pub struct_size: u32,
    pub accepted: u64,
    /// Not accepted.
    pub refused: u64,
    /// They have not had their first step.
    pub waiting: u64,
    /// They hold memory.
    pub running: u64,
    /// They have lost their memory, and will resume.
    pub preempted: u64,
    pub finished: u64,
    pub reached_max_length: u64,
    pub cancelled: u64,
    pub expired: u64,
    pub failed: u64,
    pub closed: u64,
    /// They lost their places in a full queue to smaller tenants.
    pub displaced: u64,
    /// Of those that have not ended.
    pub paused: u64,
    /// Submits of either form that wait for room.
    pub blocked_submits: u64,
    /// That have a sequence now.
    pub tenants: u64,
    pub preemptions: u64,
    /// Steps that had work, and ran.
    pub steps: u64,
    /// Tokens of prompts that were computed, each counted once.
    pub prompt_tokens: u64,
    /// Tokens of prompts that came from the cache instead.
    pub reused_tokens: u64,
    /// Tokens that a preempted sequence had lost, and computed again.
    pub recomputed_tokens: u64,
    /// Tokens that were appended.
    pub generated_tokens: u64,
    /// Drafts that were computed, and those of them that were appended.
    pub draft_tokens: u64,
    pub accepted_drafts: u64,
    /// Running sequences hold these. With the next two they make up the cache.
    pub used_blocks: u64,
    /// These hold a prefix, and can be evicted.
    pub cached_blocks: u64,
    pub free_blocks: u64,
    /// By running sequences and by cached prefixes. It is 0 for a paged engine.
    pub used_slots: u64,
    pub step_tokens: weir_histogram,
    /// From the start of a step to its release.
    pub step_ns: weir_histogram,
    /// From a submit to the release of the step that sampled its first token.
    pub first_token_ns: weir_histogram,
    /// From each token to the next, without the time that the sequence was paused.
    pub token_gap_ns: weir_histogram,
    /// From a submit to the start of its first step. The next four add up to it. Each is the time
    /// during which one cause held up the head of the queue.
    pub wait_ns: weir_histogram,
    /// The engine had not asked for its next step yet.
    pub wait_for_step_ns: weir_histogram,
    /// The last step had no tokens or no time left.
    pub wait_for_budget_ns: weir_histogram,
    /// The head's prompt did not fit in the cache.
    pub wait_for_memory_ns: weir_histogram,
    /// max_running sequences were running.
    pub wait_for_running_ns: weir_histogram,
}
sized_struct!(weir_generator_stats, wait_for_running_ns);

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_get_stats(
    generator: *const weir_generator,
    stats: *mut weir_generator_stats,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    guard(|| unsafe {
        let (it, blocked_submits) = borrow(generator)?.figures()?;
        let [finished, reached_max_length, cancelled, expired, failed, closed, displaced] =
            it.ended;
        let [for_step, for_budget, for_memory, for_running] = &it.wait_by_cause;
        let filled = weir_generator_stats {
            struct_size: 0,
            accepted: it.accepted,
            refused: it.refused,
            waiting: it.waiting,
            running: it.running,
            preempted: it.preempted,
            finished,
            reached_max_length,
            cancelled,
            expired,
            failed,
            closed,
            displaced,
            paused: it.paused,
            blocked_submits: blocked_submits as u64,
            tenants: it.tenants,
            preemptions: it.preemptions,
            steps: it.steps,
            prompt_tokens: it.prompt_tokens,
            reused_tokens: it.reused_tokens,
            recomputed_tokens: it.recomputed_tokens,
            generated_tokens: it.generated_tokens,
            draft_tokens: it.draft_tokens,
            accepted_drafts: it.accepted_drafts,
            used_blocks: it.used_blocks,
            cached_blocks: it.cached_blocks,
            free_blocks: it.free_blocks,
            used_slots: it.used_slots,
            step_tokens: (&it.step_tokens).into(),
            step_ns: (&it.step_time).into(),
            first_token_ns: (&it.first_token).into(),
            token_gap_ns: (&it.token_gap).into(),
            wait_ns: (&it.wait).into(),
            wait_for_step_ns: for_step.into(),
            wait_for_budget_ns: for_budget.into(),
            wait_for_memory_ns: for_memory.into(),
            wait_for_running_ns: for_running.into(),
        };
        support::write(stats, filled)
    })
}

/// Starts to record arrivals, endings and steps, for a replay. A recording has times, lengths and
/// which prefixes were equal, but no token and no tenant's id. It sets `max_bytes` aside at once:
/// 64 MiB by default, and up to 2 GiB. Once those are used, later events are counted as lost.
/// Returns WEIR_ALREADY_EXISTS if the generator is recording.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_start_recording(
    generator: *mut weir_generator,
    max_bytes: usize,
) -> weir_status {
    guard(|| {
        check_limit("max_bytes", max_bytes, MAX_RECORDING_BYTES)?;
        let max_bytes = if max_bytes == 0 { DEFAULT_RECORDING_BYTES } else { max_bytes };
        // SAFETY: the header's rules for handles.
        unsafe { borrow(generator) }?.start_recording(max_bytes)
    })
}

/// Ends the recording, and gives it as JSON Lines, whose format is in the manual. The caller owns
/// the text. Returns WEIR_INVALID_STATE if the generator is not recording.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_stop_recording(
    generator: *mut weir_generator,
    text: *mut *mut weir_text,
) -> weir_status {
    // SAFETY: the header's rules for handles and outputs.
    unsafe { give_text(text, &|| borrow(generator)?.stop_recording()) }
}

//! The part of `weir.h` that a replay uses. The ABI only grows, so these declarations stay right.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

pub const WEIR_OK: i32 = 0;
pub const WEIR_TIMEOUT: i32 = 1;
pub const WEIR_FULL: i32 = 2;
pub const WEIR_EXPIRED: i32 = 5;
pub const WEIR_MAX_LENGTH: i32 = 21;
pub const WEIR_FOREVER: i64 = i64::MAX;

/// A pointer that is never followed here, or is NULL.
pub type address = usize;

#[repr(C)]
#[derive(Default)]
pub struct weir_generator_options {
    pub struct_size: u32,
    pub cache_blocks: u32,
    pub name: address,
    pub block_size: u32,
    pub slot_count: u32,
    pub max_sequence_tokens: u32,
    pub max_step_tokens: u32,
    pub max_step_sequences: u32,
    pub max_running: u32,
    pub gap_target_ns: i64,
    pub pause_timeout_ns: i64,
    pub max_waiting: u32,
    pub level_count: u32,
    pub default_level: u32,
    pub order: u32,
    pub pass_limit: u32,
    pub growth_margin: i32,
    pub reserve_whole_length: u32,
    pub no_prefix_cache: u32,
    pub host_clock: u32,
    pub reserved: u32,
    pub on_drop: Option<unsafe extern "C" fn(context: address, data: address, reason: i32)>,
    pub on_ready: address,
    pub context: address,
    pub destroy_context: address,
}

#[repr(C)]
#[derive(Default)]
pub struct weir_sequence {
    pub struct_size: u32,
    pub max_new_tokens: u32,
    pub data: address,
    pub tokens: address,
    pub token_count: usize,
    pub tenant: u64,
    pub cache_group: u64,
    pub first_token_timeout_ns: i64,
    pub level: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct weir_step_info {
    pub struct_size: u32,
    pub token_count: u32,
    pub prompt_tokens: u32,
    pub generation_tokens: u32,
    pub read_tokens: u64,
    pub ending_count: usize,
    pub operation_count: usize,
    pub work_count: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct weir_ending {
    pub struct_size: u32,
    pub reason: i32,
    pub data: address,
    pub ticket: u64,
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub new_tokens: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct weir_work {
    pub struct_size: u32,
    pub position: u32,
    pub data: address,
    pub ticket: u64,
    pub tokens: address,
    pub token_count: usize,
    pub blocks: address,
    pub block_count: usize,
    pub slot: u32,
    pub row: u32,
    pub sample_count: u32,
    pub is_prompt: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct weir_histogram {
    pub count: u64,
    pub sum: f64,
    pub first_bound: u64,
    pub buckets: [u64; 28],
}

#[repr(C)]
#[derive(Default)]
pub struct weir_generator_stats {
    pub struct_size: u32,
    pub accepted: u64,
    pub refused: u64,
    pub waiting: u64,
    pub running: u64,
    pub preempted: u64,
    pub finished: u64,
    pub reached_max_length: u64,
    pub cancelled: u64,
    pub expired: u64,
    pub failed: u64,
    pub closed: u64,
    pub displaced: u64,
    pub paused: u64,
    pub blocked_submits: u64,
    pub tenants: u64,
    pub preemptions: u64,
    pub steps: u64,
    pub prompt_tokens: u64,
    pub reused_tokens: u64,
    pub recomputed_tokens: u64,
    pub generated_tokens: u64,
    pub draft_tokens: u64,
    pub accepted_drafts: u64,
    pub used_blocks: u64,
    pub cached_blocks: u64,
    pub free_blocks: u64,
    pub used_slots: u64,
    pub step_tokens: weir_histogram,
    pub step_ns: weir_histogram,
    pub first_token_ns: weir_histogram,
    pub token_gap_ns: weir_histogram,
    pub wait_ns: weir_histogram,
    /// For a step, for the budget, for memory, and for a place among the running.
    pub wait_for_ns: [weir_histogram; 4],
}

pub type handle = *mut c_void;

unsafe extern "C" {
    pub safe fn weir_version() -> *const c_char;
    pub safe fn weir_last_error() -> *const c_char;

    pub fn weir_generator_create(options: &weir_generator_options, generator: &mut handle) -> i32;
    pub fn weir_generator_destroy(generator: handle);
    pub fn weir_generator_set_time(generator: handle, now_ns: i64) -> i32;
    pub fn weir_generator_set_tenant_weight(generator: handle, tenant: u64, weight: u32) -> i32;
    pub fn weir_generator_get_stats(generator: handle, stats: &mut weir_generator_stats) -> i32;
    pub fn weir_generator_next(generator: handle, timeout_ns: i64, step: &mut handle) -> i32;
    pub fn weir_generator_submit(
        generator: handle,
        sequence: &weir_sequence,
        timeout_ns: i64,
        ticket: Option<&mut u64>,
    ) -> i32;

    pub fn weir_step_get_info(step: handle, info: &mut weir_step_info) -> i32;
    pub fn weir_step_get_ending(step: handle, index: usize, ending: &mut weir_ending) -> i32;
    pub fn weir_step_get_work(step: handle, index: usize, work: &mut weir_work) -> i32;
    pub fn weir_step_append(step: handle, index: usize, tokens: &i32, count: usize) -> i32;
    pub fn weir_step_finish(step: handle, index: usize) -> i32;
    pub fn weir_step_release(step: handle) -> i32;
}

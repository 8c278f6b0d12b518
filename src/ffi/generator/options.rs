//! A generator and its options

use std::ffi::{c_char, c_void};

use super::{host_pointer, reason_code};
use crate::error::{Result, Status};
use crate::ffi::library::{weir_destroy_fn, weir_drop_fn, weir_ready_fn};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, boolean, required};
use crate::generator::{Generator, Host, Options, OrderKind};
use crate::sync::Timeout;
use crate::{bail, handle, sized_struct};

/// The sequences and the cache of one engine.
pub struct weir_generator;
handle!(weir_generator, Generator, "generator");

/// The order of one tenant's prompts within a level.
pub type weir_prompt_order = u32;
/// A short prompt passes a long one, within pass_limit.
pub const WEIR_ORDER_SHORT_FIRST: weir_prompt_order = 0;
pub const WEIR_ORDER_ARRIVAL: weir_prompt_order = 1;

/// Only cache_blocks and on_drop must be set.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_generator_options {
    pub struct_size: u32,
    /// The size of the engine's cache, up to 16,777,216 blocks.
    pub cache_blocks: u32,
    /// For metrics, traces and dumps. The default is "generator".
    pub name: *const c_char,
    /// The tokens in a block, up to 65,536. The default is 16, or 1 for a slotted engine.
    pub block_size: u32,
    /// How many sequence ids a slotted engine has, up to 65,536. It is 0 for a paged engine.
    pub slot_count: u32,
    /// The most tokens of a prompt and its answer together, such as the model's context length.
    /// The default is what the cache holds, and the limit is 16,777,216.
    pub max_sequence_tokens: u32,
    /// The most tokens in a step. The default is 2,048.
    pub max_step_tokens: u32,
    /// The most work items in a step. The default is max_running, or 256.
    pub max_step_sequences: u32,
    /// The most sequences that hold memory at once, up to 65,536 and to slot_count. The default is
    /// max_step_sequences. An engine that has several steps out needs more than that.
    pub max_running: u32,
    /// The target for the time between a sequence's tokens, to which prompts are cut. The default
    /// is 200 ms. With WEIR_FOREVER, only max_step_tokens cuts them.
    pub gap_target_ns: i64,
    /// A sequence that has been paused for so long ends with WEIR_EXPIRED, since its client may be
    /// gone. The default is 60 seconds, and WEIR_FOREVER is none.
    pub pause_timeout_ns: i64,
    /// The most sequences that may wait for their first step. The default is the limit, 4,194,304.
    pub max_waiting: u32,
    /// Priority levels, at most 64. The default is 1.
    pub level_count: u32,
    /// The default is the least urgent.
    pub default_level: u32,
    pub order: weir_prompt_order,
    /// The later prompts that pass a prompt have at most this many times its own tokens together,
    /// and at most this many times the mean prompt's. Tokens that were cached on arrival do not
    /// count. The limit is 65,536. The default follows the load: it is the most sequences that have
    /// ever waited at once, but at least 16 and at most 128.
    pub pass_limit: u32,
    /// A prompt starts only if there is room left for each running sequence to grow by so many
    /// tokens. The default is 32. Below 0, there is no margin.
    pub growth_margin: i32,
    /// Boolean: a sequence starts only if all of its max_new_tokens fit, and is never preempted.
    pub reserve_whole_length: u32,
    /// Boolean: sequences share nothing, and nothing is kept once they end.
    pub no_prefix_cache: u32,
    /// Boolean: the time is what weir_generator_set_time last said, and no timer is set. Callbacks
    /// then run inside the host's calls. A blocking call still times out by the real clock.
    pub host_clock: u32,
    /// Must be 0.
    pub reserved: u32,
    /// Gets each sequence that ends before its first step, with WEIR_EXPIRED, WEIR_CANCELLED,
    /// WEIR_CLOSED, or WEIR_FULL if a smaller tenant took its place. A cancel runs it for its own
    /// sequence. The others run on a timer thread, one at a time. Once the generator is destroyed,
    /// or a bug has closed it, this gets every ending that no step has had.
    pub on_drop: weir_drop_fn,
    /// Tells an event loop to call weir_generator_next until that returns WEIR_TIMEOUT.
    pub on_ready: weir_ready_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_generator_options, destroy_context);

/// Creates a generator, which the caller owns. It sets aside the memory to keep track of the whole
/// cache: about 120 bytes for each block, and 4 for each token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_create(
    options: *const weir_generator_options,
    generator: *mut *mut weir_generator,
) -> weir_status {
    // SAFETY: the header's rules for structs, strings, callbacks and outputs.
    unsafe {
        let make = || {
            let it = support::read(options)?;
            let context = HostContext::new(it.context, it.destroy_context);
            let on_drop = required(it.on_drop, "on_drop")?;
            let host = Callbacks { on_drop, on_ready: it.on_ready, context };
            let name = support::optional_text(it.name, "name")?;
            Generator::new(
                name,
                convert(&it)?,
                boolean(it.host_clock, "host_clock")?,
                Box::new(host),
            )
        };
        support::create(generator, make, Generator::destroy)
    }
}

/// Closes with WEIR_ABORT, without waiting, and frees the handle. Steps that are out stay valid.
/// The context is destroyed when the last of them is released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_destroy(generator: *mut weir_generator) {
    // SAFETY: the header's rules for handles.
    unsafe { support::destroy(generator, Generator::destroy) }
}

fn convert(it: &weir_generator_options) -> Result<Options> {
    if it.reserved != 0 {
        bail!(InvalidArgument, "reserved is {}, but must be 0", it.reserved);
    }
    Ok(Options {
        cache_blocks: it.cache_blocks,
        block_size: it.block_size,
        slot_count: it.slot_count,
        max_sequence_tokens: it.max_sequence_tokens,
        max_step_tokens: it.max_step_tokens,
        max_step_sequences: it.max_step_sequences,
        max_running: it.max_running,
        max_waiting: it.max_waiting,
        gap_target: Timeout(it.gap_target_ns),
        pause_timeout: Timeout(it.pause_timeout_ns),
        level_count: it.level_count,
        default_level: it.default_level,
        order: match it.order {
            WEIR_ORDER_SHORT_FIRST => OrderKind::ShortFirst,
            WEIR_ORDER_ARRIVAL => OrderKind::Arrival,
            order => bail!(InvalidArgument, "order is {order}, above WEIR_ORDER_ARRIVAL"),
        },
        pass_limit: it.pass_limit,
        growth_margin: (it.growth_margin != 0).then_some(it.growth_margin.max(0) as u32),
        reserve_whole_length: boolean(it.reserve_whole_length, "reserve_whole_length")?,
        no_prefix_cache: boolean(it.no_prefix_cache, "no_prefix_cache")?,
    })
}

struct Callbacks {
    on_drop: unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, weir_status),
    on_ready: weir_ready_fn,
    context: HostContext,
}

impl Host for Callbacks {
    fn dropped(&self, data: usize, reason: Option<Status>) {
        // SAFETY: the host gave this function for this context.
        unsafe { (self.on_drop)(self.context.pointer(), host_pointer(data), reason_code(reason)) }
    }

    fn ready(&self) {
        if let Some(on_ready) = self.on_ready {
            // SAFETY: the host gave this function for this context.
            unsafe { on_ready(self.context.pointer()) }
        }
    }
}

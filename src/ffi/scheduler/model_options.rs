//! A model's options

use std::ffi::{c_char, c_void};

use super::or_unlimited;
use super::payload::host_pointer;
use crate::error::{Result, Status, check_limit};
use crate::ffi::library::{weir_destroy_fn, weir_drop_fn};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, boolean};
use crate::scheduler::Callbacks;
use crate::scheduler::options::*;
use crate::sync::Timeout;
use crate::{bail, sized_struct};

/// What becomes of a payload that has waited past its timeout. 0 is the default.
pub type weir_expiry = u32;
/// It is dropped with WEIR_EXPIRED.
pub const WEIR_EXPIRY_DROP: weir_expiry = 1;
/// It goes behind the live payloads of its level.
pub const WEIR_EXPIRY_DEMOTE: weir_expiry = 2;

/// Reports a released payload, once every earlier arrival has been released or dropped. These run
/// one at a time, on the same threads as on_drop.
pub type weir_complete_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, data: *mut c_void)>;

/// The queue policy of one priority level. Its limits apply as well as the model's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_level_options {
    pub struct_size: u32,
    /// The default is the model's.
    pub on_expiry: weir_expiry,
    pub max_queue_size: u64,
    pub max_queue_cost: u64,
    /// The default is the model's. WEIR_FOREVER is none.
    pub timeout_ns: i64,
}
sized_struct!(weir_level_options, timeout_ns);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_model_options {
    pub struct_size: u32,
    /// The most rows in a batch. With the default of 0, each payload runs alone, whatever its rows.
    pub max_batch_size: u32,
    /// Metrics, traces and dumps show this name. The default is "model".
    pub name: *const c_char,
    /// How long a payload may wait for its batch to fill. By default it does not wait, and a batch
    /// has whatever is queued when a worker comes. A payload's deadline can shorten the wait.
    pub max_delay_ns: i64,
    /// The most that a batch may cost. The default is no limit.
    pub max_batch_cost: u64,
    /// A batch with one of these numbers of rows does not wait to fill further.
    /// The default is max_batch_size alone.
    pub preferred_sizes: *const u32,
    /// There can be at most 1,024.
    pub preferred_size_count: usize,
    /// Boolean: payloads run alone, and max_batch_size only limits their rows.
    pub unbatched: u32,
    /// Boolean: a batch costs its largest cost times its rows, and not the sum of its costs.
    pub padded_cost: u32,
    /// Boolean: within a level and a tenant, the payload whose timeout or deadline is nearest goes
    /// first, and not the oldest.
    pub earliest_deadline_first: u32,
    /// This is for timeouts. The default is WEIR_EXPIRY_DROP, which is what a deadline always does.
    pub on_expiry: weir_expiry,
    /// The most payloads that may wait, on all levels together. The default is no limit.
    pub max_queue_size: u64,
    /// The most cost that may wait, likewise.
    pub max_queue_cost: u64,
    /// How long a payload may wait. The default is for ever.
    pub timeout_ns: i64,
    /// NULL, or a policy for each level, from level 1 on. Start each with WEIR_INIT.
    pub levels: *const weir_level_options,
    /// How many priority levels there are, up to 4,096. The default is 1.
    pub level_count: usize,
    /// The level of a payload that names none. The default is the least urgent.
    pub default_level: u32,
    /// Gets each payload that ends outside a batch, with WEIR_EXPIRED, WEIR_CANCELLED, WEIR_REMOVED
    /// (its instance or model was closed), WEIR_CLOSED (the scheduler was), WEIR_TOO_LARGE (its
    /// pools shrank), WEIR_FULL (a smaller tenant took its place), WEIR_INVALID_STATE (its stream is
    /// broken), WEIR_OUT_OF_MEMORY (for its stream) or WEIR_INTERNAL_ERROR. It runs inside the call
    /// that dropped the payload, or on one of Weir's threads, so several may run at once. Without
    /// it, a dropped payload is forgotten, so set it if `data` needs a reply or a free.
    pub on_drop: weir_drop_fn,
    /// If this is set, it gets each released payload, in the order of their arrival.
    pub on_complete: weir_complete_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
    /// A payload moves up a level each time that it has waited for so long. The limits and the
    /// timeout of its own level still apply to it. By default no payload moves up.
    pub promote_after_ns: i64,
    /// A stream ends once nothing of it has waited or run for so long. The default is 60 seconds,
    /// and WEIR_FOREVER is none.
    pub stream_idle_timeout_ns: i64,
    /// How many streams may wait for a slot, up to 1,048,576. The default is 1,024.
    pub max_stream_backlog: usize,
}
sized_struct!(weir_model_options, max_stream_backlog);

struct HostCallbacks {
    on_drop: weir_drop_fn,
    on_complete: weir_complete_fn,
    context: HostContext,
}

impl Callbacks for HostCallbacks {
    fn dropped(&self, data: usize, reason: Status) {
        if let Some(on_drop) = self.on_drop {
            // SAFETY: the host gave this function for this context.
            unsafe { on_drop(self.context.pointer(), host_pointer(data), reason as weir_status) }
        }
    }

    fn completed(&self, data: usize) {
        if let Some(on_complete) = self.on_complete {
            // SAFETY: the host gave this function for this context.
            unsafe { on_complete(self.context.pointer(), host_pointer(data)) }
        }
    }
}

pub(super) unsafe fn read(
    options: *const weir_model_options,
) -> Result<(ModelOptions, Box<dyn Callbacks>)> {
    // SAFETY: the header's rules for structs, arrays, strings and callbacks.
    unsafe {
        let it = support::read(options)?;
        let context = HostContext::new(it.context, it.destroy_context);
        let callbacks = HostCallbacks { on_drop: it.on_drop, on_complete: it.on_complete, context };
        let levels = read_levels(&it)?;
        let options = ModelOptions {
            name: support::optional_text(it.name, "name")?.map(String::from),
            batch: BatchOptions {
                max_size: it.max_batch_size,
                unbatched: boolean(it.unbatched, "unbatched")?,
                preferred_sizes: read_sizes(it.preferred_sizes, it.preferred_size_count)?,
                max_delay: Timeout(it.max_delay_ns),
                max_cost: or_unlimited(it.max_batch_cost),
                padded: boolean(it.padded_cost, "padded_cost")?,
            },
            limit: queue_limit(it.max_queue_size, it.max_queue_cost),
            default_level: if it.default_level == 0 {
                levels.len() as u32
            } else {
                it.default_level
            },
            levels,
            earliest_deadline_first: boolean(
                it.earliest_deadline_first,
                "earliest_deadline_first",
            )?,
            ordered_completion: it.on_complete.is_some(),
            promote_after: Some(Timeout(it.promote_after_ns)).filter(|time| time.waits()),
            streams: stream_options(&it),
        };
        Ok((options, Box::new(callbacks)))
    }
}

unsafe fn read_levels(model: &weir_model_options) -> Result<Vec<LevelOptions>> {
    let count = model.level_count;
    check_limit("level_count", count, MAX_LEVELS)?;
    let inherited = LevelOptions {
        limit: QueueLimit::default(),
        timeout: Timeout(model.timeout_ns).or(Timeout::FOREVER),
        demote: demotes(model.on_expiry, false)?,
    };
    if model.levels.is_null() || count == 0 {
        return Ok(vec![inherited; count.max(1)]);
    }
    // SAFETY: the header's rules for arrays.
    let levels = unsafe { support::read_array(model.levels, count, MAX_LEVELS, "levels") }?;
    let convert = |level: weir_level_options| {
        Ok(LevelOptions {
            limit: queue_limit(level.max_queue_size, level.max_queue_cost),
            timeout: Timeout(level.timeout_ns).or(inherited.timeout),
            demote: demotes(level.on_expiry, inherited.demote)?,
        })
    };
    levels.into_iter().map(convert).collect()
}

fn stream_options(model: &weir_model_options) -> StreamOptions {
    let StreamOptions { idle_timeout, max_backlog } = StreamOptions::default();
    StreamOptions {
        idle_timeout: Timeout(model.stream_idle_timeout_ns).or(idle_timeout),
        max_backlog: if model.max_stream_backlog == 0 {
            max_backlog
        } else {
            model.max_stream_backlog
        },
    }
}

fn demotes(on_expiry: weir_expiry, default: bool) -> Result<bool> {
    match on_expiry {
        0 => Ok(default),
        WEIR_EXPIRY_DROP => Ok(false),
        WEIR_EXPIRY_DEMOTE => Ok(true),
        _ => bail!(InvalidArgument, "on_expiry is {on_expiry}, above WEIR_EXPIRY_DEMOTE"),
    }
}

pub(super) unsafe fn read_sizes(sizes: *const u32, count: usize) -> Result<Vec<u32>> {
    // SAFETY: the header's rules for arrays.
    Ok(unsafe { support::array(sizes, count, MAX_PREFERRED_SIZES, "preferred_sizes") }?.to_vec())
}

pub(super) fn queue_limit(size: u64, cost: u64) -> QueueLimit {
    QueueLimit { size: or_unlimited(size), cost: or_unlimited(cost) }
}

//! A timeline

use crate::error::check_limit;
use crate::ffi::status::weir_status;
use crate::ffi::support::{borrow, create, destroy, guard, read, write};
use crate::ffi::values::{give_text, weir_text};
use crate::observe::trace::{Counts, Trace};
use crate::{handle, sized_struct};

const DEFAULT_CAPACITY: u32 = 1 << 18;
const MAX_CAPACITY: u32 = 1 << 26;

pub struct weir_trace;
handle!(weir_trace, Box<Trace>, "trace", |_| crate::sync::Family::NONE);

/// How to make a trace.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_trace_options {
    pub struct_size: u32,
    /// The most events to keep: 262,144 by default, and up to 67,108,864. Room for them, 32 bytes
    /// each, is allocated at once. Once it is used up, further events are counted as lost.
    pub capacity: u32,
}
sized_struct!(weir_trace_options, capacity);

/// A trace's statistics.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_trace_stats {
    pub struct_size: u32,
    pub recorded: u64,
    pub lost: u64,
}
sized_struct!(weir_trace_stats, lost);

/// Starts recording a trace, which the caller owns. WEIR_ALREADY_EXISTS while another is recording.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_trace_create(
    options: *const weir_trace_options,
    trace: *mut *mut weir_trace,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let capacity = read(options)?.capacity;
            check_limit("capacity", capacity, MAX_CAPACITY)?;
            let capacity = if capacity == 0 { DEFAULT_CAPACITY } else { capacity };
            Trace::start(capacity as usize).map(Box::new)
        };
        create(trace, make, |_| ())
    }
}

/// Stops recording, and keeps what was recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_trace_close(trace: *mut weir_trace) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| borrow(trace).map(|it| it.stop())) }
}

/// Closes the trace and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_trace_destroy(trace: *mut weir_trace) {
    // SAFETY: the header's contract.
    unsafe { destroy(trace, |_| ()) }
}

/// Closes the trace, and gives it as Chrome trace JSON, which Perfetto opens. The caller owns the
/// text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_trace_export(
    trace: *mut weir_trace,
    text: *mut *mut weir_text,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { give_text(text, &|| borrow(trace)?.export()) }
}

/// Counts the events so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_trace_get_stats(
    trace: *const weir_trace,
    stats: *mut weir_trace_stats,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        guard(|| {
            let Counts { recorded, lost } = borrow(trace)?.counts();
            write(stats, weir_trace_stats { struct_size: 0, recorded, lost })
        })
    }
}

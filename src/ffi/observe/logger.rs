//! A log of rare events

use std::ffi::{c_char, c_void};

use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::weir_status;
use crate::ffi::support::{HostContext, create, destroy, read, required};
use crate::ffi::values::Terminated;
use crate::observe::log::{Level, Logger};
use crate::{bail, handle, sized_struct};

pub struct weir_logger;
handle!(weir_logger, Box<Logger>, "logger");

/// How grave an event is. Later releases may add levels between these.
pub type weir_log_level = u32;
/// An object was closed, or the like.
pub const WEIR_LOG_INFO: weir_log_level = 20;
/// Work was given up, or the host is slow or stuck.
pub const WEIR_LOG_WARNING: weir_log_level = 30;
/// An object or a run has failed.
pub const WEIR_LOG_ERROR: weir_log_level = 40;

/// One line of the log.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_log_entry {
    pub struct_size: u32,
    pub level: weir_log_level,
    /// It starts with the object's kind and name, and has no newline. Its wording may change.
    pub message: *const c_char,
}
sized_struct!(weir_log_entry, message);

/// Runs on the logger's own thread, in the order of the events. `entry` lasts for the call. If
/// 1,024 lines are waiting, further ones are lost, and a line says how many.
pub type weir_log_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, entry: *const weir_log_entry)>;

/// How to make a logger.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_logger_options {
    pub struct_size: u32,
    /// Lines below this level are left out; WEIR_LOG_INFO by default.
    pub level: weir_log_level,
    /// Required.
    pub on_log: weir_log_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_logger_options, destroy_context);

/// Starts a logger, which the caller owns, and its thread. Each logger gets every line, perhaps
/// even before this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_logger_create(
    options: *const weir_logger_options,
    logger: *mut *mut weir_logger,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let context = HostContext::new(options.context, options.destroy_context);
            let on_log = required(options.on_log, "on_log")?;
            let least = match options.level {
                0 | WEIR_LOG_INFO => Level::Info,
                WEIR_LOG_WARNING => Level::Warning,
                WEIR_LOG_ERROR => Level::Error,
                level => {
                    bail!(InvalidArgument, "level is {level}, which is no WEIR_LOG_ constant")
                }
            };
            let on_line = move |level, line| {
                let (struct_size, line) =
                    (size_of::<weir_log_entry>() as u32, Terminated::new(line));
                let entry = weir_log_entry {
                    struct_size,
                    level: level as weir_log_level,
                    message: line.as_ptr(),
                };
                on_log(context.pointer(), &entry);
            };
            Logger::start(least, Box::new(on_line)).map(Box::new)
        };
        create(logger, make, |_| ())
    }
}

/// Frees the logger. It waits until the lines so far have been delivered; from a logger's or a
/// watchdog's callback it does not wait, and they follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_logger_destroy(logger: *mut weir_logger) {
    // SAFETY: the header's contract.
    unsafe { destroy(logger, |_| ()) }
}

//! Metrics and the state dump

use crate::bail;
use crate::error::Result;
use crate::ffi::status::weir_status;
use crate::ffi::values::{give_text, weir_text};
use crate::observe::{Format, export_metrics, export_state};

/// Gives every object's statistics in Prometheus's text format, version 0.0.4. The caller owns the
/// text. Statistics are always on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_metrics_export(text: *mut *mut weir_text) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { give_text(text, &export_metrics) }
}

/// How a state dump is written.
pub type weir_state_format = u32;
/// Lines for people. Their wording may change.
pub const WEIR_STATE_TEXT: weir_state_format = 0;
pub const WEIR_STATE_JSON: weir_state_format = 1;

pub(super) fn state_format(format: weir_state_format) -> Result<Format> {
    match format {
        WEIR_STATE_TEXT => Ok(Format::Text),
        WEIR_STATE_JSON => Ok(Format::Json),
        _ => bail!(
            InvalidArgument,
            "format is {format}, but must be WEIR_STATE_TEXT or WEIR_STATE_JSON"
        ),
    }
}

/// Says who holds what, who waits for what, and for how long. The caller owns the text. It works
/// from any thread or callback while all the others are stuck, but not from a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_state_export(
    format: weir_state_format,
    text: *mut *mut weir_text,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { give_text(text, &|| export_state(state_format(format)?)) }
}

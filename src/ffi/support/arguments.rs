//! Checks on plain arguments. Each takes the name that its message should use.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::bail;
use crate::error::{Error, Result, Status, check_limit};

/// The longest name that Weir accepts, in bytes.
const MAX_TEXT: usize = 1024;

#[cold]
pub(super) fn null(name: &str) -> Error {
    Status::InvalidArgument.with(format!("{name} is NULL"))
}

/// For a function pointer, or anything else that C may leave NULL.
pub fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| null(name))
}

pub fn boolean(value: u32, name: &str) -> Result<bool> {
    if value > 1 {
        bail!(InvalidArgument, "{name} is {value}, but must be 0 or 1");
    }
    Ok(value == 1)
}

/// An output that must be there. Get it before doing the work, so that a NULL changes nothing.
///
/// # Safety
/// `out` is null, or writable for `'a`.
pub unsafe fn output<'a, T>(out: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise; `MaybeUninit` asks nothing of the contents.
    required(unsafe { out.cast::<MaybeUninit<T>>().as_mut() }, name)
}

/// Fills an output that the host may decline.
///
/// # Safety
/// `out` is null or writable.
pub unsafe fn write_optional<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: the caller's promise.
        unsafe { out.write(value) }
    }
}

/// # Safety
/// `text` is null, or a C string that lasts for `'a`.
pub unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    if text.is_null() {
        return Ok(None);
    }
    // SAFETY: strnlen stops at the terminator, so all the bytes that it counts are readable.
    let bytes =
        unsafe { std::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_TEXT + 1)) };
    if bytes.len() > MAX_TEXT {
        bail!(InvalidArgument, "{name} is longer than the limit of {MAX_TEXT} bytes");
    }
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(Some(text)),
        Err(error) => bail!(InvalidArgument, "{name} is not UTF-8 at byte {}", error.valid_up_to()),
    }
}

/// # Safety
/// As for `optional_text`.
pub unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    required(unsafe { optional_text(text, name) }?, name)
}

/// # Safety
/// Unless it is null or `count` is 0 or above `limit`, `items` has `count` items for `'a`.
pub unsafe fn array<'a, T>(
    items: *const T,
    count: usize,
    limit: usize,
    name: &str,
) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if count > limit {
        check_limit(&format!("the count of {name}"), count, limit)?;
    }
    if items.is_null() {
        bail!(InvalidArgument, "{name} is NULL, but its count is {count}");
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(items, count) })
}

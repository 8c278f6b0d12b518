//! Text and histograms, which several parts hand out

use std::ffi::c_char;
use std::ptr::NonNull;

use crate::error::Result;
use crate::ffi::status::weir_status;
use crate::ffi::support::{borrow, create, destroy, guard_or, required};
use crate::handle;
use crate::observe::{BUCKETS, Histogram};
use crate::sync::Family;

/// UTF-8 text, which the caller owns.
pub struct weir_text;
handle!(weir_text, Box<Terminated>, "text", |_| Family::NONE);

/// A string as C wants it. Weir's texts have no other NUL.
pub struct Terminated(String);

impl Terminated {
    pub(super) fn new(mut text: String) -> Self {
        text.push('\0');
        Self(text)
    }

    pub(super) fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// The whole body of a function that hands out text.
///
/// # Safety
/// `text` is null or writable.
pub(super) unsafe fn give_text(
    text: *mut *mut weir_text,
    make: &dyn Fn() -> Result<String>,
) -> weir_status {
    // `create` calls it even for a NULL output, and making a text may stop a trace.
    let make = || {
        required(NonNull::new(text), "text")?;
        Ok(Box::new(Terminated::new(make()?)))
    };
    // SAFETY: the caller's promise.
    unsafe { create(text, make, |_| ()) }
}

/// Returns the text with a terminating NUL, until it is destroyed; "" for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_text_data(text: *const weir_text) -> *const c_char {
    // SAFETY: the header's contract.
    unsafe { guard_or(c"".as_ptr(), || Ok(borrow(text)?.as_ptr())) }
}

/// Returns its length in bytes, without the terminator; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_text_size(text: *const weir_text) -> usize {
    // SAFETY: the header's contract.
    unsafe { guard_or(0, || Ok(borrow(text)?.0.len() - 1)) }
}

/// Frees the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_text_destroy(text: *mut weir_text) {
    // SAFETY: the header's contract.
    unsafe { destroy(text, |_| ()) }
}

pub const WEIR_HISTOGRAM_BUCKETS: usize = 28;

/// How values were spread. Its layout is final, so that statistics can hold it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct weir_histogram {
    pub count: u64,
    /// Of the values. Times are nanoseconds.
    pub sum: f64,
    /// 1 for sizes, and 1000 for times.
    pub first_bound: u64,
    /// Bucket i counts the values up to first_bound << i that are in no earlier bucket. The last
    /// has no bound.
    pub buckets: [u64; WEIR_HISTOGRAM_BUCKETS],
}

impl<const FIRST: u64> From<&Histogram<FIRST>> for weir_histogram {
    fn from(histogram: &Histogram<FIRST>) -> Self {
        let buckets: [u64; BUCKETS] = histogram.buckets;
        Self { count: histogram.count(), sum: histogram.sum as f64, first_bound: FIRST, buckets }
    }
}

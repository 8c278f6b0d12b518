//! Hugging Face's `tokenizers` for C and C++. `tokenizer_shim.h` documents each function.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice, str};

use tokenizers::{Result, Tokenizer, TruncationParams};

/// Bounds the work on a text that is mostly blank, or one endless word. Prose has about 5.
const MAX_BYTES_PER_TOKEN: usize = 256;

/// `tokenizer_error` of the header.
#[repr(C)]
pub struct ErrorText([u8; 256]);

/// A tokenizer that never pads, and truncates to `max_tokens`.
pub struct Handle {
    tokenizer: Tokenizer,
    max_tokens: usize,
}

impl Handle {
    fn open(path: &str, max_tokens: usize) -> Result<Self> {
        let mut tokenizer = Tokenizer::from_file(path)?;
        // The file has settings of its own: MiniLM's pads and cuts every text to 128.
        tokenizer.with_padding(None).with_truncation(Some(TruncationParams {
            max_length: max_tokens,
            ..TruncationParams::default()
        }))?;
        Ok(Self { tokenizer, max_tokens })
    }

    /// The library tokenises a whole text before it truncates, so this tries ever longer prefixes.
    /// A cut can change only the word it falls in: once a further `max_tokens` lie between that
    /// and the tokens that are kept, those are the same as the whole text's.
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut bytes_per_token = 16;
        loop {
            let end = (self.max_tokens * bytes_per_token..text.len())
                .find(|&end| text.is_char_boundary(end))
                .unwrap_or(text.len());
            let encoding = self.tokenizer.encode_fast(&text[..end], true)?;
            let settled = end == text.len() || encoding.get_overflowing().len() > 1;
            if settled || bytes_per_token >= MAX_BYTES_PER_TOKEN {
                return Ok(encoding.get_ids().to_vec());
            }
            bytes_per_token *= 4;
        }
    }
}

/// Runs `body`, and turns an error or a panic into `None` and a message.
fn guard<T>(error: &mut ErrorText, body: impl FnOnce() -> Result<T>) -> Option<T> {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "the tokenizer panicked".to_owned(),
    };
    let length = message.len().min(error.0.len() - 1);
    error.0[..length].copy_from_slice(&message.as_bytes()[..length]);
    error.0[length] = 0;
    None
}

/// # Safety
/// `path` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tokenizer_open(
    path: *const c_char,
    max_tokens: usize,
    error: &mut ErrorText,
) -> Option<Box<Handle>> {
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path) };
    guard(error, || Handle::open(path.to_str()?, max_tokens)).map(Box::new)
}

/// # Safety
/// `text` points to `length` bytes, and `ids` has room for the handle's `max_tokens`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tokenizer_encode(
    handle: &Handle,
    text: *const u8,
    length: usize,
    ids: *mut u32,
    error: &mut ErrorText,
) -> isize {
    // SAFETY: the caller's promise; an empty text may be NULL, so it is not read.
    let bytes = if length == 0 { &[] } else { unsafe { slice::from_raw_parts(text, length) } };
    guard(error, || {
        let found = handle.encode(str::from_utf8(bytes)?)?;
        assert!(found.len() <= handle.max_tokens);
        // SAFETY: `ids` has room for `max_tokens`, and the line above checks that they suffice.
        unsafe { ptr::copy_nonoverlapping(found.as_ptr(), ids, found.len()) };
        Ok(isize::try_from(found.len())?)
    })
    .unwrap_or(-1)
}

/// Frees a tokenizer.
#[unsafe(no_mangle)]
pub extern "C" fn tokenizer_close(handle: Option<Box<Handle>>) {
    drop(handle);
}

//! Sequences

use std::ffi::c_void;

use crate::error::Result;
use crate::ffi::support::{self, required};
use crate::generator::{Generator, Request};
use crate::sized_struct;
use crate::sync::Timeout;

/// A number in the model's vocabulary. Weir only compares tokens.
pub type weir_token = i32;

/// One request for an answer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_sequence {
    pub struct_size: u32,
    /// The default is all that max_sequence_tokens leaves, which is the limit too. A submit sets
    /// memory aside for so many.
    pub max_new_tokens: u32,
    /// The host's request. Weir never reads it.
    pub data: *mut c_void,
    /// The prompt. It must have at least one token, and fewer than max_sequence_tokens.
    pub tokens: *const weir_token,
    pub token_count: usize,
    /// Any number. Tenants share the engine and the queue by their weights.
    pub tenant: u64,
    /// Sequences share cached prefixes only within a group. By default each tenant is a group.
    /// Whatever else makes equal tokens differ, such as an adapter or an image, needs a group too.
    pub cache_group: u64,
    /// How soon after the submit its first token must come. It expires as soon as that cannot be.
    /// The default is no deadline. Below 0, it expires at once.
    pub first_token_timeout_ns: i64,
    /// 1 is the most urgent. The default is the generator's default_level.
    pub level: u32,
    /// Must be 0.
    pub reserved: u32,
}
sized_struct!(weir_sequence, reserved);

/// # Safety
/// The header's rules for structs and arrays hold, and the tokens last for `'a`.
pub(super) unsafe fn read<'a>(
    sequence: *const weir_sequence,
    generator: &Generator,
) -> Result<Request<'a>> {
    let sequence = required((!sequence.is_null()).then_some(sequence), "sequence")?;
    // SAFETY: the caller's promise.
    let it = unsafe { support::read(sequence) }?;
    if it.reserved != 0 {
        crate::bail!(InvalidArgument, "sequence.reserved is {}, but must be 0", it.reserved);
    }
    generator.check_prompt_length(it.token_count)?;
    Ok(Request {
        data: it.data.expose_provenance(),
        // SAFETY: the caller's promise.
        prompt: unsafe { support::array(it.tokens, it.token_count, usize::MAX, "tokens") }?,
        max_new_tokens: it.max_new_tokens,
        level: it.level,
        tenant: it.tenant,
        cache_group: it.cache_group,
        first_token_timeout: Timeout(it.first_token_timeout_ns),
    })
}

//! Allocator
//!
//! When memory runs out, a request waits for some to be freed and tries again. The memory is the
//! host's, perhaps on a device: Weir never reads or writes a block. docs/allocator.md has the rules.
//!
//! Every call that asks for memory has the same outcomes:
//!   WEIR_OUT_OF_MEMORY  the last attempt failed, at the timeout; the message has the figures
//!   WEIR_TOO_LARGE      the size is above the limit, or overflows; this takes no waiting
//!   WEIR_HOST_ERROR     the backend failed in another way; this is never retried
//!   WEIR_CLOSED         the allocator is closed
//!   WEIR_FULL           16384 requests are waiting already, or 1024 of the same owner
//!   WEIR_ROLL_BACK, WEIR_SPLIT, WEIR_CANCELLED  for a request that has an owner
//! A size of 0 succeeds with a NULL block, and counts nothing. An alignment is a power of two up to
//! 2^30, or 0 for 16. A blocking call does not wait if it is made from a reclaim or completion
//! callback, or from the backend during a retry. Whatever its timeout, a request that only
//! unfinished attempts keep from the limit waits to see them end, for about a second at most.

pub mod backend;
pub mod lifecycle;
pub mod blocks;
pub mod owner;
pub mod request;

mod outcome;

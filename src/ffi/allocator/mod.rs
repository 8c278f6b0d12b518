//! Allocator
//!
//! When memory runs out, a request waits for some to be freed, and tries again. The memory is the
//! host's, and may be on a device, so Weir never reads or writes a block. docs/allocator.md has the
//! rules.
//!
//! Every call that asks for memory can fail in these ways:
//!   WEIR_OUT_OF_MEMORY  The timeout has passed. The message has the figures.
//!   WEIR_TOO_LARGE      The size is above the limit, or overflows. The call does not wait.
//!   WEIR_HOST_ERROR     The backend failed in another way, which is never retried.
//!   WEIR_CLOSED         The allocator is closed.
//!   WEIR_FULL           16384 requests are waiting already, or 1024 of the same owner.
//! A request that has an owner can also get WEIR_ROLL_BACK, WEIR_SPLIT or WEIR_CANCELLED.
//!
//! A size of 0 succeeds with a NULL block, and counts nothing. An alignment is a power of two up to
//! 2^30, or 0 for 16. A blocking call does not wait if it is made from the reclaim callback, from a
//! request's `done`, or from the backend during a retry, because others may be waiting for those.

pub mod backend;
pub mod lifecycle;
pub mod blocks;
pub mod owner;
pub mod request;

mod outcome;

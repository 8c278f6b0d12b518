//! The KV cache: who holds which blocks, which prefixes stay cached, and what is evicted next.
//!
//! Memory is held by *paths*. A path runs from a first block down the tree of `blocks` to its *tip*.
//! A running sequence has a live path, through its [`Lease`]. When the sequence ends or is
//! preempted, its path is *parked*: the blocks stay, but may be evicted. A slotted engine keeps each
//! path in the slot of the same number. Apart from the operations in `slots`, both kinds of engine
//! are served alike.
//!
//! Eviction shortens the path that was parked longest ago, and ends that path where it meets
//! another. That takes the least recently used blocks first, and tails before heads. The paths of
//! preempted sequences go last, so such a sequence loses only what is needed, from its tail.
//!
//! The count is exact. A lease is promised its blocks before it takes them, and
//! `available` = all blocks - those that leases hold - those that they are promised.
//!
//! | File | Job |
//! |---|---|
//! | `leases` | the count of memory, and how a sequence finds, takes and seals its blocks |
//! | `paths` | opening, parking and evicting paths |
//! | `blocks` | the tree of blocks, and its index |
//! | `slots` | the operations of a slotted engine |

mod blocks;
mod leases;
mod paths;
mod slots;

pub use leases::{Cache, Hit, Lease};
pub use slots::Operation;

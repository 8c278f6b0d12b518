//! What several parts need. Everything here is plain data that lives under its owner's lock, except
//! for the running of callbacks, which happens after the owner has unlocked.
//!
//! | File | Job |
//! |---|---|
//! | `fair_share` | scores by which rivals take turns |
//! | `tenants` | tenants' weights, and who gives way when a queue is full |
//! | `learned_cost` | an estimate of how long work takes, learned from the work that has run |
//! | `waits` | the waits of one object, whether a thread blocks in them or a callback ends them |
//! | `callbacks` | the callbacks of waits that have ended, and the order in which they run |
//! | `arena`, `linked_list`, `sorted_list` | containers that allocate nothing once they are warm |
//! | `close_mode` | what closing does with accepted work |

pub mod arena;
pub mod callbacks;
mod close_mode;
pub mod fair_share;
pub mod learned_cost;
pub mod linked_list;
pub mod sorted_list;
pub mod tenants;
pub mod waits;

pub use close_mode::CloseMode;

#[cfg(test)]
mod tests;

//! The arbiter decides whose turn it is, among the instances that need pools.
//!
//! Each such instance has a *claim* with a fair-share score, and the waiting claim with the lowest
//! score goes first. A grant is all or nothing. If a claim does not fit, what it needs is set aside,
//! and the claims behind it can have only the rest. So a large need never starves, and work that
//! needs other pools never waits.
//!
//! A claim can be granted while its worker is away, which is what lets an instance take two turns
//! in a row. But pools wait for that worker only for a small part of a batch's time. After that the
//! claim is passed over. It keeps its place, so it goes first when the worker is back.
//!
//! A need that grows with the cost is granted as much as is free, and the batch is cut to that. A
//! cut batch is charged as part of a turn. An instance that falls a whole turn behind in this way
//! stops taking what others leave over, and waits for up to half of the pool.

mod claim;
mod grants;
mod groups;
mod pools;

pub use claim::{ClaimId, Demand, Usage, Worker};
pub use grants::{Answer, Arbiter, Reservation};
pub use pools::{PoolId, PoolStats};

//! Primitives for a `static`. These are never loom's, which cannot outlive one run of a model.

#[cfg(not(loom))]
pub use super::{Mutex, MutexGuard, atomic::AtomicU32};
#[cfg(loom)]
pub use {
    parking_lot::{Mutex, MutexGuard},
    std::sync::atomic::AtomicU32,
};

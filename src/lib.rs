//! Weir is the flow-control core of an inference server: it decides what runs next, what waits,
//! and for how long. Hosts use it through `include/weir.h`; `docs/architecture.md` is the map.
//!
//! Imports point one way: `ffi` → a part → `common`, `observe` → `sync` → `error`. No part imports
//! another.

pub mod error;
#[allow(unsafe_code)]
pub mod sync;

pub mod common;
pub mod observe;

pub mod scheduler;
pub mod generator;
pub mod allocator;
pub mod barrier;
pub mod queue;
pub mod interceptor;

#[cfg(not(loom))]
#[allow(unsafe_code)]
pub mod ffi;

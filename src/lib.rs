//! Weir is the flow-control core of an inference server: it decides what runs next, what waits,
//! and for how long. Hosts use it through `include/weir.h`; `docs/architecture.md` is the map.
//!
//! Imports point one way: `ffi` → a part → `observe` → `sync`, `error`, `close_mode`, `sort`.

pub mod scheduler;
pub mod allocator;
pub mod close_mode;
pub mod error;
pub mod interceptor;
pub mod sort;
#[allow(unsafe_code)]
pub mod sync;
pub mod barrier;
pub mod queue;
pub mod observe;

#[cfg(not(loom))]
#[allow(unsafe_code)]
pub mod ffi;

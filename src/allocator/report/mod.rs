//! What an allocator tells about itself. The shell passes in the state, under its lock.

pub mod dump;
pub mod log;
pub mod metrics;
pub mod trace;

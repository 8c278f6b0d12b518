//! Seeing inside
//!
//! Metrics, the state dump, traces and the log each cover every object in the process. An object
//! appears under the name in its options, or else under its kind, until it is destroyed. If a live
//! one of its kind has that name already, "#2" or the like is added.

pub mod export;
pub mod trace;
pub mod watchdog;
pub mod logger;

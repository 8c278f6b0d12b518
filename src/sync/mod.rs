//! The only way to threads, atomics, clocks and locks.
//!
//! Each primitive has two shims built in, so that the parts need neither: under `--cfg loom` it is
//! loom's, and in a host built with ThreadSanitizer it reports the ordering that it provides.
//!
//! | File | Job |
//! |---|---|
//! | `mutex`, `once`, `arc`, `atomic`, `own_line` | locks, shared ownership and atomics |
//! | `event`, `bell`, `spin`, `futex` | the one way to wait: spin, yield, then sleep |
//! | `time`, `timer/` | the clock, and alarms |
//! | `thread`, `pool` | Weir's own threads |
//! | `global`, `per_thread` | state of the whole process, and of each thread |
//! | `fork/` | what lets the child of a `fork` go on |
//! | `panic`, `tsan` | where a panic happened, and what ThreadSanitizer is told |
//! | `os/` | all that is the operating system's |

mod arc;
pub mod atomic;
mod bell;
mod event;
pub mod fork;
mod futex;
pub mod global;
mod mutex;
mod once;
mod os;
mod own_line;
pub mod panic;
mod per_thread;
mod pool;
mod spin;
mod thread;
mod time;
pub mod timer;
pub mod tsan;

pub use arc::{Arc, Weak};
pub use bell::{Bell, Rings};
pub use event::Event;
pub use fork::Family;
pub use mutex::{Mutex, MutexGuard, RawMutex};
pub use once::OnceLock;
pub use os::{allocate_aligned, core_count, free_aligned};
pub use own_line::OwnLine;
#[cfg(test)]
pub use panic::arm_fail_point;
pub use panic::fail_point;
pub use per_thread::PerThread;
pub use pool::ThreadPool;
pub use spin::{Pace, Spinner, back_off, set_spin_limit};
pub use thread::{JoinHandle, ThreadId, check_heap, spawn, spawn_for};
pub use time::{Instant, Timeout};
pub use timer::Alarm;

/// Does what must be done once, while no thread can fork in the middle of it.
fn on_load() {
    if !cfg!(loom) {
        panic::install_hook();
        spin::count_cores();
        fork::handlers::install();
    }
}

#[cfg(test)]
mod tests;

//! Words of a thread's own, for the hottest paths, found without thread-local storage.
//!
//! In a shared library that storage costs a call, and its faster kind can make `dlopen` fail. So a
//! thread's address picks a seat in a static table. Each word there names the thread that it speaks
//! for. A thread that finds another's name takes a slower path; one that reuses the address of a
//! dead thread inherits its words.

use super::atomic::unreported::AtomicUsize;
use super::os::thread_pointer;

const SEAT_COUNT: usize = 512;

#[cfg(not(loom))]
pub(super) static SEATS: [Seat; SEAT_COUNT] = [const { Seat::new() }; SEAT_COUNT];
/// Loom's atomics cannot be static, so there every thread takes the slower paths.
#[cfg(loom)]
pub(super) static SEATS: [Seat; 0] = [];

#[derive(Default)]
#[repr(align(64))]
pub(super) struct Seat {
    /// The thread, or the object that it is visiting.
    pub presence: AtomicUsize,
    /// The object to which the visitor has been left a reference.
    pub bequest: AtomicUsize,
}

impl Seat {
    #[cfg(not(loom))]
    const fn new() -> Self {
        Self { presence: AtomicUsize::new(0), bequest: AtomicUsize::new(0) }
    }

    /// This thread's seat, which others may share, and its name.
    pub fn home() -> Option<(&'static Self, usize)> {
        let thread = thread_pointer();
        Some((SEATS.get(spread(thread, SEAT_COUNT))?, thread))
    }
}

/// A number below `count`, which is a power of two above 1, that threads seldom share.
pub(super) fn spread(thread: usize, count: usize) -> usize {
    ((thread as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - count.ilog2())) as usize
}

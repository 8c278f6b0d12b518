//! Counters that many threads add to without an atomic read-modify-write.

use std::marker::PhantomData;

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::unreported::{AtomicU64, AtomicUsize};
use super::os::thread_pointer;
use super::seat::spread;

const HOMES: usize = 64;
/// Loom needs the same steps on every run, so there all threads use the common row.
const ROWS: usize = if cfg!(loom) { 0 } else { HOMES };
const PROBES: usize = 4;

/// `COLUMNS` wrapping sums. A thread claims a row, which it alone writes. Rows are never given
/// back, but a new thread that reuses the stack of a dead one inherits its row.
pub struct Tally<const COLUMNS: usize> {
    rows: [Cells<COLUMNS>; ROWS],
    /// For threads that found no free row.
    common: Cells<COLUMNS>,
}

#[repr(align(64))]
struct Cells<const COLUMNS: usize> {
    thread: AtomicUsize,
    cells: [AtomicU64; COLUMNS],
}

/// Where the thread that asked for it adds. It is not for any other.
#[derive(Clone, Copy)]
pub struct Row<'a, const COLUMNS: usize> {
    cells: &'a [AtomicU64; COLUMNS],
    is_own: bool,
    not_send: PhantomData<*const ()>,
}

impl<const COLUMNS: usize> Default for Tally<COLUMNS> {
    fn default() -> Self {
        let row = |_| Cells {
            thread: AtomicUsize::new(0),
            cells: std::array::from_fn(|_| AtomicU64::new(0)),
        };
        Self { rows: std::array::from_fn(row), common: row(0) }
    }
}

impl<const COLUMNS: usize> Tally<COLUMNS> {
    /// This thread's row, if it has one where it looks first.
    pub fn home_row(&self) -> Option<Row<'_, COLUMNS>> {
        let (thread, home) = this_thread();
        let row = self.rows.get(home)?;
        // Relaxed: only this thread stores its own key.
        (row.thread.load(Relaxed) == thread).then_some(row.as_row(true))
    }

    pub fn row(&self) -> Row<'_, COLUMNS> {
        let (thread, home) = this_thread();
        // Relaxed: a row that was never claimed holds nothing to see.
        let claim = |row: &&Cells<COLUMNS>| match row.thread.load(Relaxed) {
            0 => row.thread.compare_exchange(0, thread, Relaxed, Relaxed).is_ok(),
            key => key == thread,
        };
        let own = self.rows.iter().skip(home).take(PROBES).find(claim);
        own.unwrap_or(&self.common).as_row(own.is_some())
    }

    pub fn sum(&self, column: usize) -> u64 {
        let rows = self.rows.iter().chain([&self.common]);
        // Acquire: pairs with the Release of each addition.
        rows.fold(0, |sum, row| sum.wrapping_add(row.cells[column].load(Acquire)))
    }
}

impl<const COLUMNS: usize> Cells<COLUMNS> {
    fn as_row(&self, is_own: bool) -> Row<'_, COLUMNS> {
        Row { cells: &self.cells, is_own, not_send: PhantomData }
    }
}

impl<const COLUMNS: usize> Row<'_, COLUMNS> {
    pub fn add(self, column: usize, amount: u64) {
        let cell = &self.cells[column];
        // Release, on both: pairs with the Acquire in `sum`.
        if self.is_own {
            // Relaxed: this thread is the only writer.
            cell.store(cell.load(Relaxed).wrapping_add(amount), Release);
        } else {
            cell.fetch_add(amount, Release);
        }
    }
}

/// A key that no other live thread has, and the row to try first.
fn this_thread() -> (usize, usize) {
    let key = thread_pointer();
    (key, spread(key, HOMES))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::{ROWS, Tally};

    #[test]
    fn more_threads_than_rows_lose_nothing() {
        let (tally, threads) = (Tally::<2>::default(), 2 * ROWS);
        let all_alive = std::sync::Barrier::new(threads);
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    all_alive.wait();
                    (0..1000).for_each(|_| tally.row().add(1, 3));
                    all_alive.wait();
                });
            }
        });
        assert_eq!((tally.sum(0), tally.sum(1)), (0, 3000 * threads as u64));
    }
}

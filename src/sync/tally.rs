//! Counters that many threads add to without an atomic read-modify-write.
//!
//! They publish none of the host's data, so they report nothing to ThreadSanitizer.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU64, AtomicUsize};
use super::linux::thread_pointer;
use super::seat::spread;

/// Loom needs the same steps on every run, so there all threads use the common row.
const ROWS: usize = if cfg!(loom) { 0 } else { 64 };
const PROBES: usize = 4;

/// `COLUMNS` wrapping sums. A thread claims a row, which it alone writes. Rows are never given
/// back, but a new thread that reuses the stack of a dead one inherits its row.
pub struct Tally<const COLUMNS: usize> {
    rows: [Row<COLUMNS>; ROWS],
    /// For threads that found no free row.
    common: Row<COLUMNS>,
}

#[repr(align(64))]
struct Row<const COLUMNS: usize> {
    thread: AtomicUsize,
    cells: [AtomicU64; COLUMNS],
}

impl<const COLUMNS: usize> Default for Tally<COLUMNS> {
    fn default() -> Self {
        let row = |_| Row {
            thread: AtomicUsize::new(0),
            cells: std::array::from_fn(|_| AtomicU64::new(0)),
        };
        Self { rows: std::array::from_fn(row), common: row(0) }
    }
}

impl<const COLUMNS: usize> Tally<COLUMNS> {
    #[inline(always)]
    pub fn add(&self, column: usize, amount: u64) {
        let (thread, home) = this_thread();
        // Relaxed: only this thread stores its own key.
        match self.rows.get(home) {
            Some(row) if row.thread.load(Relaxed) == thread => row.add(column, amount),
            _ => self.add_away_from_home(column, amount),
        }
    }

    #[cold]
    #[inline(never)]
    fn add_away_from_home(&self, column: usize, amount: u64) {
        let (thread, home) = this_thread();
        // Relaxed: a row that was never claimed holds nothing to see.
        let claim = |row: &&Row<COLUMNS>| match row.thread.load(Relaxed) {
            0 => row.thread.compare_exchange(0, thread, Relaxed, Relaxed).is_ok(),
            key => key == thread,
        };
        match self.rows.iter().skip(home).take(PROBES).find(claim) {
            Some(row) => row.add(column, amount),
            // Release: pairs with the Acquire in `sum`.
            None => _ = self.common.cells[column].0.fetch_add(amount, Release),
        }
    }

    pub fn sum(&self, column: usize) -> u64 {
        let rows = self.rows.iter().chain([&self.common]);
        // Acquire: pairs with the Release of each addition.
        rows.fold(0, |sum, row| sum.wrapping_add(row.cells[column].0.load(Acquire)))
    }
}

impl<const COLUMNS: usize> Row<COLUMNS> {
    #[inline(always)]
    fn add(&self, column: usize, amount: u64) {
        let cell = &self.cells[column].0;
        // Relaxed: this thread is the only writer. Release: pairs with the Acquire in `sum`.
        cell.store(cell.load(Relaxed).wrapping_add(amount), Release);
    }
}

/// A key that no other live thread has, and the row to try first.
#[inline(always)]
fn this_thread() -> (usize, usize) {
    let key = thread_pointer();
    (key, spread(key, ROWS.max(2)))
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
                    (0..1000).for_each(|_| tally.add(1, 3));
                    all_alive.wait();
                });
            }
        });
        assert_eq!((tally.sum(0), tally.sum(1)), (0, 3000 * threads as u64));
    }
}

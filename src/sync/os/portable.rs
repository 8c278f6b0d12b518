//! What stands in for Linux's own features on other systems.
//!
//! A futex becomes a condition variable, which its address picks from a table. The system alone
//! decides where Weir's threads run, and ThreadSanitizer is told nothing.

use std::cell::UnsafeCell;
use std::num::NonZero;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{TsanHooks, precise_time};

pub use super::precise_time as coarse_time;

pub static TSAN_HOOKS: TsanHooks = TsanHooks { acquire: None, release: None };

/// The loader calls this before `main`, or before it returns the library to the host.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCL"))]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        #[cfg(windows)]
        super::stay_loaded();
        crate::sync::on_load();
    }
    on_load
};

pub fn core_count() -> usize {
    // A linker takes from an archive only the objects that something refers to. All code that can
    // wait refers to this function.
    std::hint::black_box(&ON_LOAD);
    std::thread::available_parallelism().map_or(usize::MAX, NonZero::get)
}

pub fn reset_scheduling() {}

pub fn is_in_background() -> bool {
    false
}

const BED_COUNT: usize = 251;

/// Where the sleepers on some of the words wait.
struct Bed {
    sleepers: Mutex<Sleepers>,
    wake_up: Condvar,
}

struct Sleepers {
    count: usize,
    /// The address that they all wait on, or `None` if they may wait on several.
    only_word: Option<usize>,
}

struct Beds(UnsafeCell<[Bed; BED_COUNT]>);

// SAFETY: a bed is `Sync`, and only a process that has one thread writes to the cell.
unsafe impl Sync for Beds {}

static BEDS: Beds = Beds(UnsafeCell::new(Bed::all_empty()));

impl Bed {
    const fn all_empty() -> [Self; BED_COUNT] {
        [const {
            let sleepers = Mutex::new(Sleepers { count: 0, only_word: None });
            Self { sleepers, wake_up: Condvar::new() }
        }; BED_COUNT]
    }

    /// The count of beds is prime, so words spread over them whatever their alignment.
    fn of(address: usize) -> &'static Self {
        // SAFETY: see `Beds`.
        let beds = unsafe { &*BEDS.0.get() };
        &beds[address % BED_COUNT]
    }

    fn lock(&self) -> MutexGuard<'_, Sleepers> {
        self.sleepers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sleeps if the word is still `seen`, until `deadline` on the monotonic clock at the latest.
pub fn futex_wait(word: &AtomicU32, seen: u32, deadline: Option<u64>) {
    let address = word.as_ptr().addr();
    let bed = Bed::of(address);
    let mut sleepers = bed.lock();
    // Relaxed: the bed's lock orders this with `futex_wake`, which follows each change of the word.
    if word.load(Relaxed) != seen {
        return;
    }
    let is_only_word = sleepers.count == 0 || sleepers.only_word == Some(address);
    *sleepers = Sleepers { count: sleepers.count + 1, only_word: is_only_word.then_some(address) };
    let mut sleepers = match deadline {
        None => bed.wake_up.wait(sleepers).unwrap_or_else(PoisonError::into_inner),
        Some(deadline) => {
            let left = Duration::from_nanos(deadline.saturating_sub(precise_time()));
            bed.wake_up.wait_timeout(sleepers, left).unwrap_or_else(PoisonError::into_inner).0
        }
    };
    sleepers.count -= 1;
}

/// Wakes at least `most` sleepers, if the word has that many.
pub fn futex_wake(word: &AtomicU32, most: u32) {
    let address = word.as_ptr().addr();
    let bed = Bed::of(address);
    // The lock is held to the end, so that no sleeper on another word can take a single wake-up.
    let sleepers = bed.lock();
    if most == 1 && sleepers.only_word == Some(address) {
        bed.wake_up.notify_one();
    } else {
        bed.wake_up.notify_all();
    }
}

/// A child lacks the threads that slept in the beds or had them locked, so it gets new beds.
pub fn reset_in_child() {
    // SAFETY: this is the child's only thread, and it is in `fork`, not in a bed.
    unsafe { BEDS.0.get().write(Bed::all_empty()) };
}

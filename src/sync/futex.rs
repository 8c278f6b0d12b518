//! Sleeping on a word. This is Linux's futex; loom gets a model of it.

use super::Instant;
use super::atomic::AtomicU32;

#[derive(Default)]
pub struct Futex {
    pub word: AtomicU32,
    #[cfg(loom)]
    kernel: (loom::sync::Mutex<()>, loom::sync::Condvar),
}

#[cfg(not(loom))]
impl Futex {
    pub const fn new() -> Self {
        Self { word: AtomicU32::new(0) }
    }

    /// Sleeps if the word is still `seen`, and may return early. False once the deadline is past.
    pub fn wait(&self, seen: u32, deadline: Instant) -> bool {
        let time = libc::timespec {
            tv_sec: (deadline.0 / 1_000_000_000).try_into().unwrap_or(libc::time_t::MAX),
            tv_nsec: (deadline.0 % 1_000_000_000) as _,
        };
        let time = (deadline != Instant::NEVER).then_some(&time);
        // The bitset form takes an absolute monotonic time, so a signal does not stretch the wait.
        self.call(libc::FUTEX_WAIT_BITSET, seen, time);
        !deadline.has_passed()
    }

    pub fn wake(&self, sleepers: u32) {
        self.call(libc::FUTEX_WAKE, sleepers.min(i32::MAX as u32), None);
    }

    fn call(&self, operation: i32, value: u32, time: Option<&libc::timespec>) {
        // SAFETY: the word and the time outlive the call, and the kernel only reads them.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.word.0.as_ptr(),
                operation | libc::FUTEX_PRIVATE_FLAG,
                value,
                time.map_or(std::ptr::null(), std::ptr::from_ref),
                std::ptr::null::<u32>(),
                libc::FUTEX_BITSET_MATCH_ANY,
            );
        }
    }
}

#[cfg(loom)]
impl Futex {
    pub fn new() -> Self {
        Self::default()
    }

    /// Loom has no time: a wait with a deadline lets others run, and then times out.
    pub fn wait(&self, seen: u32, deadline: Instant) -> bool {
        if deadline != Instant::NEVER {
            loom::thread::yield_now();
            return false;
        }
        let guard = self.kernel.0.lock().unwrap();
        // Relaxed: the model's lock orders this with `wake`, as the kernel's does.
        if self.word.load(super::atomic::Ordering::Relaxed) == seen {
            drop(self.kernel.1.wait(guard));
        }
        true
    }

    pub fn wake(&self, sleepers: u32) {
        let _guard = self.kernel.0.lock().unwrap();
        if sleepers == 1 { self.kernel.1.notify_one() } else { self.kernel.1.notify_all() }
    }
}

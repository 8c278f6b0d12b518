//! Sleeping on a word. Loom gets a model of the kernel's part.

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
    /// Sleeps if the word is still `seen`, and may return early. Returns false past the deadline.
    pub fn wait(&self, seen: u32, deadline: Instant) -> bool {
        super::fork::leave_if_stranded();
        let time = (deadline != Instant::NEVER).then_some(deadline.0);
        super::os::futex_wait(&self.word.0, seen, time);
        !deadline.has_passed()
    }

    pub fn wake(&self, sleepers: u32) {
        super::os::futex_wake(&self.word.0, sleepers);
    }
}

#[cfg(loom)]
impl Futex {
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

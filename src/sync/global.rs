//! Primitives for a `static`: state that belongs to the whole process.
//!
//! Each lock here is held across a `fork`, so a child finds it free and its state whole. A lock adds
//! itself to the list at its first use. No callback may run under one.
//!
//! These are never loom's, which cannot outlive one run of a model.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;

use super::OnceLock;
use super::mutex::{RawGuard, RawMutex};

#[cfg(not(loom))]
pub use super::{Mutex as InnerMutex, MutexGuard, atomic::AtomicU32};
#[cfg(loom)]
pub use {
    outside_loom::InnerMutex,
    std::sync::{MutexGuard, atomic::AtomicU32},
};

const MAX_LOCKS: usize = 64;

type List = ArrayVec<&'static dyn ProcessWide, MAX_LOCKS>;

/// Whoever holds this waits for no other lock.
static LIST: std::sync::Mutex<List> = std::sync::Mutex::new(ArrayVec::new_const());

fn list() -> std::sync::MutexGuard<'static, List> {
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Something that has one lock, and lasts as long as the process.
pub trait ProcessWide: Sync {
    fn mutex(&self) -> &RawMutex;
    /// This runs in a new child, which has no other thread yet. It must not use the heap.
    fn reset_in_child(&self) {}
}

/// The lock of a `static`. What that leads to may have an [`InnerMutex`], which a fork does not hold.
pub struct Mutex<T> {
    inner: InnerMutex<T>,
    /// Relaxed: it is set under the list's lock, which a fork takes too.
    is_listed: std::sync::atomic::AtomicBool,
}

impl<T: Send> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { inner: InnerMutex::new(value), is_listed: std::sync::atomic::AtomicBool::new(false) }
    }

    pub fn lock(&'static self) -> MutexGuard<'static, T> {
        self.listed().lock()
    }

    /// Locks without telling ThreadSanitizer, so that the lock hides none of the host's races.
    pub(super) fn lock_unreported(&'static self) -> RawGuard<'static> {
        self.listed().raw().lock()
    }

    fn listed(&'static self) -> &'static InnerMutex<T> {
        if !self.is_listed.load(Relaxed) && !cfg!(loom) {
            add_once(self, &self.is_listed);
        }
        &self.inner
    }
}

impl<T: Send> ProcessWide for Mutex<T> {
    fn mutex(&self) -> &RawMutex {
        self.inner.raw()
    }
}

#[cold]
fn add_once(added: &'static dyn ProcessWide, is_listed: &std::sync::atomic::AtomicBool) {
    let mut list = list();
    if !is_listed.swap(true, Relaxed) {
        list.push(added);
    }
}

/// A `static` that is made at its first use. A fork never catches it half made.
pub struct Lazy<T> {
    value: OnceLock<T>,
    make: fn() -> T,
}

impl<T: ProcessWide> Lazy<T> {
    /// `make` must take no lock.
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: OnceLock::new(), make }
    }

    pub fn get(&'static self) -> &'static T {
        self.value.get().unwrap_or_else(|| self.make())
    }

    /// Returns `None` before its first use.
    pub fn get_if_made(&'static self) -> Option<&'static T> {
        self.value.get()
    }

    #[cold]
    fn make(&'static self) -> &'static T {
        let mut list = list();
        self.value.get().unwrap_or_else(|| {
            let value = self.value.get_or_init(self.make);
            list.push(value);
            value
        })
    }
}

/// Every process-wide lock, held at once.
pub(super) struct AllLocks {
    guards: ArrayVec<RawGuard<'static>, MAX_LOCKS>,
    list: std::sync::MutexGuard<'static, List>,
}

impl AllLocks {
    /// This waits for one lock at a time while it holds no other, and only tries the rest. So it
    /// needs to know nothing of the order in which others take them.
    pub fn take() -> Self {
        let mut awaited: Option<&'static RawMutex> = None;
        'again: loop {
            let mut guards: ArrayVec<_, MAX_LOCKS> = awaited.iter().map(|it| it.lock()).collect();
            let (list, held) = (list(), awaited.map(std::ptr::from_ref));
            for mutex in list.iter().map(|&it| it.mutex()) {
                if held != Some(mutex) {
                    let Some(guard) = mutex.try_lock() else {
                        awaited = Some(mutex);
                        continue 'again;
                    };
                    guards.push(guard);
                }
            }
            return Self { guards, list };
        }
    }

    pub fn release_in_child(self) {
        let Self { guards, list } = self;
        let all = list.clone();
        drop((guards, list));
        all.iter().for_each(|it| it.reset_in_child());
    }
}

#[cfg(loom)]
mod outside_loom {
    #[derive(Default)]
    pub struct InnerMutex<T>(std::sync::Mutex<T>);

    impl<T> InnerMutex<T> {
        pub const fn new(value: T) -> Self {
            Self(std::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> std::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
        }

        pub fn raw(&self) -> &super::RawMutex {
            unreachable!("no model forks")
        }
    }
}

//! A value for each thread, which is dropped when the thread ends.
//!
//! `thread_local!` would not do for a type with a destructor. glibc runs those destructors before the
//! ones of `pthread_key_create`, so a value that one of the host's made there would leak. And it
//! aborts if it has no memory to note one. A key has neither fault.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::os;

pub struct PerThread<T>(Key, PhantomData<fn() -> T>);

impl<T: Default> PerThread<T> {
    #[allow(clippy::new_without_default, reason = "it is only for a `static`")]
    pub const fn new() -> Self {
        Self(Key::new(Self::drop_value), PhantomData)
    }

    /// A thread's first call allocates. It returns `None` if the system has no room for the value.
    pub fn with<R>(&'static self, body: impl FnOnce(&T) -> R) -> Option<R> {
        let value = Some(self.0.get()).filter(|it| !it.is_null()).or_else(|| self.make_value())?;
        // SAFETY: the key holds this thread's box, which lasts until the thread ends.
        Some(body(unsafe { &*value.cast::<T>() }))
    }

    #[cold]
    fn make_value(&self) -> Option<*mut c_void> {
        // Stable Rust has no fallible `Box::new`, but a vector of one item converts to a box.
        let mut one = Vec::new();
        one.try_reserve_exact(1).ok()?;
        one.push(T::default());
        let value = Box::into_raw(Box::<[T; 1]>::try_from(one).ok()?).cast();
        if self.0.set(value) {
            return Some(value);
        }
        // SAFETY: it is the box from above, and nothing else has it.
        unsafe { Self::drop_value(value) };
        None
    }

    unsafe extern "C" fn drop_value(value: *mut c_void) {
        // SAFETY: it is a box from `make_value`, and the key has let go of it.
        drop(unsafe { Box::from_raw(value.cast::<[T; 1]>()) });
    }
}

/// One of the system's keys, which is made at its first use. It takes no lock, so a fork cannot
/// catch it half made.
pub(super) struct Key {
    /// One more than the system's number, or 0.
    number: AtomicUsize,
    destructor: unsafe extern "C" fn(*mut c_void),
}

impl Key {
    /// When a thread ends, `destructor` gets the value that it has set.
    pub const fn new(destructor: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self { number: AtomicUsize::new(0), destructor }
    }

    pub fn get(&self) -> *mut c_void {
        self.made().map_or(std::ptr::null_mut(), os::key_value)
    }

    /// Returns false if the system has no key or no memory left.
    pub fn set(&self, value: *mut c_void) -> bool {
        self.made().or_else(|| self.make()).is_some_and(|key| os::set_key_value(key, value))
    }

    fn made(&self) -> Option<usize> {
        // Acquire: pairs with the exchange in `make`.
        self.number.load(Acquire).checked_sub(1)
    }

    #[cold]
    fn make(&self) -> Option<usize> {
        let key = os::create_key(self.destructor)?;
        // AcqRel: pairs with the Acquire in `made`.
        if self.number.compare_exchange(0, key + 1, AcqRel, Acquire).is_err() {
            os::delete_key(key);
        }
        self.made()
    }
}

//! The one guard around each call, and the message that it leaves for `weir_last_error`.
//!
//! The guard stops a panic, and it is the scope in which the thread uses the call's objects.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Message, Result, Status};
use crate::ffi::status::{WEIR_OK, weir_status};
use crate::sync::fork::{self, Scope};
use crate::sync::{PerThread, panic};

/// The room for a message that needs no heap, with its terminator.
const INLINE_SIZE: usize = 768;

thread_local! {
    // Kept apart from the text: without a destructor, clearing it is one store.
    static MESSAGE: Cell<*const c_char> = const { Cell::new(c"".as_ptr()) };
    static INLINE: UnsafeCell<[u8; INLINE_SIZE]> = const { UnsafeCell::new([0; INLINE_SIZE]) };
}

static FORMATTED: PerThread<Formatted> = PerThread::new();

#[derive(Default)]
struct Formatted(Cell<Option<CString>>);

impl Drop for Formatted {
    fn drop(&mut self) {
        MESSAGE.set(c"".as_ptr());
    }
}

/// Runs the body of a function that returns a status.
pub fn guard(body: impl FnOnce() -> Result<()>) -> weir_status {
    let _scope = Scope::begin();
    guard_unshared(body)
}

/// Does the same for a body that touches nothing which other threads can reach. A fork cannot spoil
/// such a call, so it needs no scope.
pub fn guard_unshared(body: impl FnOnce() -> Result<()>) -> weir_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(outcome) => status_code(outcome),
        Err(panic) => fail(describe(panic)),
    }
}

/// Runs the body of a function that returns no status, and so leaves the last message alone.
pub fn guard_or<T>(fallback: T, body: impl FnOnce() -> Result<T>) -> T {
    let _scope = Scope::begin();
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        _ => fallback,
    }
}

/// Runs `body`, whose callbacks may leave messages of their own, and puts this thread's back. So a
/// host can clean up after a failure, and then ask why it failed.
pub(super) fn keeping_message(body: &mut dyn FnMut()) {
    let message = MESSAGE.get();
    // SAFETY: the message is a C string, and only this thread uses the buffer.
    let (is_empty, inline) = unsafe { (*message == 0, INLINE.with(|buffer| *buffer.get())) };
    let formatted = (!is_empty).then(|| FORMATTED.with(|slot| slot.0.take()));
    body();
    if let Some(Some(text)) = formatted {
        FORMATTED.with(|slot| slot.0.set(text));
    }
    if is_empty {
        return MESSAGE.set(c"".as_ptr());
    }
    // SAFETY: as above.
    INLINE.with(|buffer| unsafe { *buffer.get() = inline });
    MESSAGE.set(message);
}

/// Makes `outcome` this thread's last, for a return value or for a callback that is about to run.
pub fn status_code(outcome: Result<()>) -> weir_status {
    match outcome {
        Ok(()) => {
            MESSAGE.set(c"".as_ptr());
            WEIR_OK
        }
        Err(error) => fail(error),
    }
}

/// An error whose text takes nothing from the heap, which may be what has run out; `None` if it is
/// too long. The error must become this thread's last before the thread calls this again.
pub fn inline_error(status: Status, text: &str) -> Option<Error> {
    // SAFETY: the buffer has no destructor, so it lasts as long as this thread, which alone uses it.
    // The text fits, and may be the buffer's own.
    (text.len() < INLINE_SIZE).then(|| unsafe {
        let buffer = INLINE.with(UnsafeCell::get).cast::<u8>();
        buffer.copy_from(text.as_ptr(), text.len());
        buffer.add(text.len()).write(0);
        status.because(CStr::from_ptr(buffer.cast()))
    })
}

pub fn last_error() -> *const c_char {
    MESSAGE.get()
}

fn fail(error: Error) -> weir_status {
    MESSAGE.set(match error.message {
        Message::Fixed(text) => text.as_ptr(),
        Message::Formatted(text) => keep(&text).unwrap_or(error.status.name().as_ptr()),
    });
    error.status as weir_status
}

/// Copies a message for C. `None` if no memory is left.
fn keep(text: &str) -> Option<*const c_char> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(text.len() + text.matches('\0').count() + 1).ok()?;
    for (index, part) in text.split('\0').enumerate() {
        bytes.extend(if index > 0 { "\\0" } else { "" }.bytes().chain(part.bytes()));
    }
    let text = CString::new(bytes).ok()?;
    let pointer = text.as_ptr();
    FORMATTED.with(|slot| slot.0.set(Some(text))).map(|()| pointer)
}

#[cold]
fn describe(payload: Box<dyn Any + Send>) -> Error {
    if fork::is_stranded() {
        return fork::LOST;
    }
    let text = panic::describe(&*payload);
    Status::InternalError.with(format!("a bug in Weir stopped the call: {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> String {
        // SAFETY: the message is a C string that lasts until this thread's next guarded call.
        unsafe { CStr::from_ptr(last_error()) }.to_string_lossy().into_owned()
    }

    #[test]
    fn panic_becomes_a_status_and_success_clears_its_message() {
        let (status, line) = (guard(|| panic!("slot {}", 7)), line!());
        let ending = format!("slot 7 (at {}:{line})", file!());
        assert_eq!(status, Status::InternalError as weir_status);
        assert!(message().ends_with(&ending), "{}", message());
        assert_eq!(guard_or(3, || panic!("ignored")), 3);
        assert!(message().ends_with(&ending));
        assert_eq!(guard(|| Ok(())), WEIR_OK);
        assert_eq!(message(), "");
    }
}

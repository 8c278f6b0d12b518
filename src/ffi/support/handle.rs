//! Handles. A handle is the bits of a Rust object that is itself one owning pointer.

use std::mem::{ManuallyDrop, transmute_copy};

use super::arguments::{null, output};
use super::guard::{guard, guard_or, keeping_message};
use crate::error::Result;
use crate::ffi::status::weir_status;
use crate::sync::Family;

/// Ties an opaque C type to the object that it stands for. Declare it with [`crate::handle!`].
///
/// # Safety
/// `Object` must be an `Arc` or a `Box`, or a struct of nothing else.
pub unsafe trait Handle {
    type Object: Send;
    /// What messages call an argument of this type.
    const NAME: &'static str;
    fn family(object: &Self::Object) -> Family;
}

/// `handle!(weir_model, Model, "model")`, beside `pub struct weir_model;`. The object says which
/// family it is of with a method `family`, unless a fourth argument does.
#[macro_export]
macro_rules! handle {
    ($opaque:ty, $object:ty, $name:literal) => {
        $crate::handle!($opaque, $object, $name, |object| object.family());
    };
    ($opaque:ty, $object:ty, $name:literal, $family:expr) => {
        const _: () = assert!(size_of::<Option<$object>>() == size_of::<*mut $opaque>());
        // SAFETY: the object is one pointer that is never null, as asserted above.
        unsafe impl $crate::ffi::support::Handle for $opaque {
            type Object = $object;
            const NAME: &'static str = $name;
            fn family(object: &$object) -> $crate::sync::Family {
                let family: fn(&$object) -> $crate::sync::Family = $family;
                family(object)
            }
        }
    };
}

pub fn into_raw<H: Handle>(object: H::Object) -> *mut H {
    // SAFETY: by `Handle`, the object is a pointer. Its ownership moves into the copy.
    unsafe { transmute_copy(&ManuallyDrop::new(object)) }
}

/// The handle that the host already has for `object`.
pub fn as_raw<H: Handle>(object: &H::Object) -> *mut H {
    // SAFETY: by `Handle`, the object is a pointer.
    unsafe { transmute_copy(object) }
}

/// The object, without touching its reference count. So a method that blocks, or that runs a
/// callback, must clone it first and use only the clone: the host may destroy the handle meanwhile.
///
/// The thread uses the object's family from here to the end of its guard. This fails if a fork has
/// lost that family.
///
/// # Safety
/// `handle` is null, or came from `into_raw` and has not been taken.
pub unsafe fn borrow<H: Handle>(handle: *const H) -> Result<ManuallyDrop<H::Object>> {
    // SAFETY: the caller's promise.
    let object = unsafe { borrow_unshared(handle) }?;
    H::family(&object).enter()?;
    Ok(object)
}

/// Does the same under `guard_unshared`, where the thread uses no family.
///
/// # Safety
/// As for `borrow`.
pub unsafe fn borrow_unshared<H: Handle>(handle: *const H) -> Result<ManuallyDrop<H::Object>> {
    if handle.is_null() {
        return Err(null(H::NAME));
    }
    // SAFETY: the reverse of `into_raw`. The copy is never dropped, so the host stays the owner.
    Ok(unsafe { transmute_copy(&handle) })
}

/// Takes ownership back from the host. An object that a fork has lost is left as it is.
///
/// # Safety
/// As for `borrow`.
pub unsafe fn take<H: Handle>(handle: *const H) -> Result<H::Object> {
    // SAFETY: the caller's promise.
    unsafe { borrow(handle) }.map(ManuallyDrop::into_inner)
}

/// The whole body of a `create` function. `*out` is NULL on failure. `make` runs even if `out`
/// is NULL, so that a context which it takes is destroyed as promised.
///
/// # Safety
/// `out` is null or writable.
pub unsafe fn create<H: Handle>(
    out: *mut *mut H,
    make: impl FnOnce() -> Result<H::Object>,
    close: impl FnOnce(&H::Object),
) -> weir_status {
    guard(|| {
        // SAFETY: the caller's promise.
        let out = unsafe { output(out, H::NAME) }.map(|out| out.write(std::ptr::null_mut()));
        let object = make()?;
        let out = out.inspect_err(|_| close(&object))?;
        *out = into_raw(object);
        Ok(())
    })
}

/// The whole body of a `destroy` function.
///
/// # Safety
/// As for `take`.
pub unsafe fn destroy<H: Handle>(handle: *mut H, close: impl FnOnce(&H::Object)) {
    // SAFETY: the caller's promise.
    let mut end = Some(|| unsafe { take(handle) }.map(|object| close(&object)));
    keeping_message(&mut || end.take().map_or((), |end| guard_or((), end)));
}

//! The one way to read and fill a struct that starts with `struct_size`.
//!
//! Such a struct only ever grows at its end. A host built against an older header passes a shorter
//! one, whose missing fields count as zero. One built against a newer header passes a longer one,
//! which works as long as it uses none of the fields that this library lacks.

use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

use super::arguments::{array, null};
use crate::bail;
use crate::error::Result;

const SIZE_FIELD: usize = size_of::<u32>();
const MAX_SIZE: usize = 4096;

/// Declare it with [`crate::sized_struct!`].
///
/// # Safety
/// The type is `repr(C)`, starts with `struct_size: u32`, and is valid with any field zero.
pub unsafe trait SizedStruct: Copy {
    const NAME: &'static str;
}

/// `sized_struct!(weir_payload, last_field)`. Refuses tail padding, which a later field could
/// land in while older hosts leave garbage there.
#[macro_export]
macro_rules! sized_struct {
    ($name:ident, $last:ident) => {
        const _: () = {
            const fn field_size<T>(_: fn(&$name) -> &T) -> usize {
                size_of::<T>()
            }
            let _: fn(&$name) -> u32 = |it| it.struct_size;
            assert!(std::mem::offset_of!($name, struct_size) == 0);
            let end = std::mem::offset_of!($name, $last) + field_size(|it| &it.$last);
            assert!(end == size_of::<$name>(), "tail padding, or not the last field");
        };
        // SAFETY: the layout is asserted above; C structs hold only numbers and nullable pointers.
        unsafe impl $crate::ffi::support::SizedStruct for $name {
            const NAME: &'static str = stringify!($name);
        }
    };
}

/// Copies a struct from the host. NULL gives all zeroes.
///
/// # Safety
/// `source` is null, or has as many readable bytes as its `struct_size` says.
#[inline(always)]
pub unsafe fn read<T: SizedStruct>(source: *const T) -> Result<T> {
    let mut copy = MaybeUninit::<T>::uninit();
    // SAFETY: the caller's promise covers the size field, and then a struct of that size. Both
    // cases end in one read, which the compiler turns into reads of just the fields that are used.
    unsafe {
        let is_whole = !source.is_null() && source.cast::<u32>().read() as usize == size_of::<T>();
        Ok(*if is_whole { source } else { read_other_size(source, &mut copy)? })
    }
}

/// Copies an array of structs, whose stride is the `struct_size` of the first.
///
/// # Safety
/// As for `array`, with each item as for `read`.
pub unsafe fn read_array<T: SizedStruct>(
    items: *const T,
    count: usize,
    limit: usize,
    name: &str,
) -> Result<Vec<T>> {
    // SAFETY: the first `count` bytes lie in the array, and so does each item at the stride.
    unsafe {
        if array(items.cast::<u8>(), count, limit, name)?.is_empty() {
            return Ok(Vec::new());
        }
        let stride = checked_size(items)?;
        let mut copies = Vec::new();
        copies.try_reserve_exact(count)?;
        for index in 0..count {
            let item = items.byte_add(index * stride);
            let size = item.cast::<u32>().read();
            if size as usize != stride {
                bail!(InvalidArgument, "{name}[{index}].struct_size is {size}, not {stride}");
            }
            copies.push(read(item)?);
        }
        Ok(copies)
    }
}

/// Fills as much of the host's struct as it has, and zeroes what this library does not know. The
/// `struct_size` of `value` is ignored.
///
/// # Safety
/// `target` is null, or has as many writable bytes as its `struct_size` says.
pub unsafe fn write<T: SizedStruct>(target: *mut T, value: T) -> Result<()> {
    if target.is_null() {
        return Err(null(T::NAME));
    }
    // SAFETY: every write stays below `size`, and every read below the size of `value`.
    unsafe {
        let size = checked_size(target)?;
        let known = size.min(size_of::<T>());
        let (from, to) = ((&raw const value).cast::<u8>(), target.cast::<u8>());
        copy_nonoverlapping(from.add(SIZE_FIELD), to.add(SIZE_FIELD), known - SIZE_FIELD);
        to.add(known).write_bytes(0, size - known);
    }
    Ok(())
}

#[inline(never)]
unsafe fn read_other_size<T: SizedStruct>(
    source: *const T,
    copy: &mut MaybeUninit<T>,
) -> Result<*const T> {
    *copy = MaybeUninit::zeroed();
    // SAFETY: `source` has `size` bytes, and a `SizedStruct` is valid with the rest left zero.
    unsafe {
        if !source.is_null() {
            let size = checked_size(source)?;
            let known = size.min(size_of::<T>());
            let tail = std::slice::from_raw_parts(source.cast::<u8>().add(known), size - known);
            if let Some(offset) = tail.iter().position(|&byte| byte != 0) {
                let (name, offset) = (T::NAME, known + offset);
                bail!(
                    InvalidArgument,
                    "{name} sets a field at byte {offset}, but this Weir knows only {known} bytes"
                );
            }
            copy_nonoverlapping(source.cast::<u8>(), copy.as_mut_ptr().cast(), known);
        }
        Ok(copy.as_ptr())
    }
}

/// A size that is no multiple of the alignment would cut a field, perhaps a pointer, in two.
unsafe fn checked_size<T: SizedStruct>(host: *const T) -> Result<usize> {
    // SAFETY: every sized struct has its size field.
    let size = unsafe { host.cast::<u32>().read() } as usize;
    if !(SIZE_FIELD..=MAX_SIZE).contains(&size) || size % align_of::<T>() != 0 {
        let (name, own) = (T::NAME, size_of::<T>());
        bail!(InvalidArgument, "{name}.struct_size is {size}, not {own}: use WEIR_INIT({name})");
    }
    Ok(size)
}

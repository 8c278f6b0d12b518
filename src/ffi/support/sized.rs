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
pub unsafe fn read<T: SizedStruct>(source: *const T) -> Result<T> {
    let mut copy = MaybeUninit::<T>::uninit();
    // SAFETY: the caller's promise covers the size field, and then a struct of that size. Both
    // cases end in one read, which the compiler turns into reads of just the fields that are used.
    unsafe {
        let is_whole = !source.is_null() && source.cast::<u32>().read() as usize == size_of::<T>();
        if !is_whole {
            copy_in(const { &Shape::of::<T>() }, source.cast(), copy.as_mut_ptr().cast())?;
        }
        Ok(*if is_whole { source } else { copy.as_ptr() })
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
        let stride = checked_size(const { &Shape::of::<T>() }, items.cast())?;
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
    // SAFETY: the caller's promise covers the size field, and then a struct of that size. `value`
    // is of that shape, and starts with its size.
    unsafe {
        if target.is_null() || target.cast::<u32>().read() as usize != size_of::<T>() {
            // Only this copy needs an address, so the usual case below stores straight from registers.
            let copy = Some(value);
            let own = copy.as_slice().as_ptr().cast();
            return copy_out(const { &Shape::of::<T>() }, own, target.cast());
        }
        target.write(value);
        target.cast::<u32>().write(size_of::<T>() as u32);
    }
    Ok(())
}

/// A `SizedStruct` without its type, so that one copy of the code below serves all of them.
struct Shape {
    name: &'static str,
    size: usize,
    align: usize,
}

impl Shape {
    const fn of<T: SizedStruct>() -> Self {
        Self { name: T::NAME, size: size_of::<T>(), align: align_of::<T>() }
    }
}

unsafe fn copy_out(shape: &Shape, own: *const u8, host: *mut u8) -> Result<()> {
    if host.is_null() {
        return Err(null(shape.name));
    }
    // SAFETY: every write stays below the host's `size`, and every read below the shape's.
    unsafe {
        let size = checked_size(shape, host)?;
        let known = size.min(shape.size);
        copy_nonoverlapping(own.add(SIZE_FIELD), host.add(SIZE_FIELD), known - SIZE_FIELD);
        host.add(known).write_bytes(0, size - known);
    }
    Ok(())
}

unsafe fn copy_in(shape: &Shape, host: *const u8, own: *mut u8) -> Result<()> {
    // SAFETY: `host` has `size` bytes, and a `SizedStruct` is valid with the rest left zero.
    unsafe {
        own.write_bytes(0, shape.size);
        if !host.is_null() {
            let size = checked_size(shape, host)?;
            let known = size.min(shape.size);
            let tail = std::slice::from_raw_parts(host.add(known), size - known);
            if let Some(offset) = tail.iter().position(|&byte| byte != 0) {
                let (name, offset) = (shape.name, known + offset);
                bail!(
                    InvalidArgument,
                    "{name} sets a field at byte {offset}, but this Weir knows only {known} bytes"
                );
            }
            copy_nonoverlapping(host, own, known);
        }
    }
    Ok(())
}

/// A size that is no multiple of the alignment would cut a field, perhaps a pointer, in two.
unsafe fn checked_size(shape: &Shape, host: *const u8) -> Result<usize> {
    // SAFETY: every sized struct has its size field.
    let size = unsafe { host.cast::<u32>().read() } as usize;
    if !(SIZE_FIELD..=MAX_SIZE).contains(&size) || size % shape.align != 0 {
        let (name, own) = (shape.name, shape.size);
        bail!(InvalidArgument, "{name}.struct_size is {size}, not {own}: use WEIR_INIT({name})");
    }
    Ok(size)
}

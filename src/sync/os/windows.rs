//! Windows: its clock, threads, keys and aligned memory. It has neither signals nor `fork`.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;

#[cfg(target_arch = "x86")]
compile_error!("32-bit Windows would call a key's destructor with another calling convention");

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn QueryPerformanceCounter(ticks: &mut i64) -> i32;
    safe fn QueryPerformanceFrequency(ticks_per_second: &mut i64) -> i32;
    safe fn GetCurrentThread() -> *mut c_void;
    safe fn GetCurrentThreadId() -> u32;
    fn SetThreadDescription(thread: *mut c_void, name: *const u16) -> i32;
    fn GetModuleHandleExW(flags: u32, address: *const c_void, module: &mut *mut c_void) -> i32;
    fn FlsAlloc(destructor: unsafe extern "C" fn(*mut c_void)) -> u32;
    fn FlsFree(key: u32) -> i32;
    fn FlsGetValue(key: u32) -> *mut c_void;
    fn FlsSetValue(key: u32, value: *mut c_void) -> i32;
}

/// Nanoseconds on the performance counter, which is monotonic.
pub fn precise_time() -> u64 {
    let (mut ticks, mut per_second) = (0, 0);
    QueryPerformanceCounter(&mut ticks);
    QueryPerformanceFrequency(&mut per_second);
    (ticks as u128 * 1_000_000_000 / per_second as u128) as u64
}

pub fn sleep(nanos: u64) {
    std::thread::sleep(Duration::from_nanos(nanos));
}

/// A number that no other live thread has.
pub fn thread_pointer() -> usize {
    GetCurrentThreadId() as usize
}

/// Names this thread for debuggers. A shorter name is padded with zeroes.
pub fn set_thread_name(name: &[u8; 15]) {
    let mut text = [0; 16];
    text[..15].copy_from_slice(&name.map(u16::from));
    // SAFETY: the handle means this thread, and the text ends with a zero.
    unsafe { SetThreadDescription(GetCurrentThread(), text.as_ptr()) };
}

/// Weir's threads and the keys' destructors must outlive a `FreeLibrary` of the module that has
/// this code.
pub(super) fn stay_loaded() {
    const PIN: u32 = 1;
    const FROM_ADDRESS: u32 = 4;
    // SAFETY: with that flag, the address only picks the module.
    unsafe { GetModuleHandleExW(PIN | FROM_ADDRESS, stay_loaded as *const _, &mut null_mut()) };
}

pub fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    action()
}

pub fn unblock_signals() {}

pub fn on_fork(_before: extern "C" fn(), _in_parent: extern "C" fn(), _in_child: extern "C" fn()) {}

/// A key is fiber-local, because only that kind has a destructor.
pub fn create_key(destructor: unsafe extern "C" fn(*mut c_void)) -> Option<usize> {
    // SAFETY: the destructor stays loaded.
    let key = unsafe { FlsAlloc(destructor) };
    (key != u32::MAX).then_some(key as usize)
}

pub fn delete_key(key: usize) {
    // SAFETY: the key is one that `create_key` has made.
    unsafe { FlsFree(key as u32) };
}

pub fn key_value(key: usize) -> *mut c_void {
    // SAFETY: as above.
    unsafe { FlsGetValue(key as u32) }
}

#[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the system only keeps the pointer")]
pub fn set_key_value(key: usize, value: *mut c_void) -> bool {
    // SAFETY: as above.
    unsafe { FlsSetValue(key as u32, value) != 0 }
}

/// Returns `None` if there is no room. The alignment is a power of two.
pub fn allocate_aligned(size: usize, alignment: usize) -> Option<*mut c_void> {
    // SAFETY: it takes no pointer.
    Some(unsafe { libc::aligned_malloc(size, alignment) }).filter(|block| !block.is_null())
}

/// # Safety
/// The block came from `allocate_aligned`, and is not used again.
pub unsafe fn free_aligned(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { libc::aligned_free(block) }
}

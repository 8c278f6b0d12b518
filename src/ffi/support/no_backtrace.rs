//! Keeps the standard library's backtrace printer, a fifth of the library, out of the release build.
//!
//! Weir prints no panic, so that code never runs, but stable Rust has no switch for it. All of it
//! is reached through the unwinder's `_Unwind_Backtrace`. Given one of our own that visits no
//! frames, link-time optimisation drops the rest. Unwinding itself does not use this function.

use std::ffi::{c_int, c_void};

const END_OF_STACK: c_int = 5;

// Hidden, so the host still gets the real one; a test checks what the libraries export.
std::arch::global_asm!(".hidden _Unwind_Backtrace");

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: *const c_void, _context: *mut c_void) -> c_int {
    END_OF_STACK
}

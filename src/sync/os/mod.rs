//! What Weir asks of the operating system. Each system gets the same functions from two or three of
//! these files, and no code outside this folder knows which are in use.
//!
//! | File | Linux | macOS | Windows |
//! |---|---|---|---|
//! | `linux`: futexes, a coarse clock, CPU masks and priorities, the sanitizer's hooks | yes | | |
//! | `portable`: what stands in for those, from the standard library | | yes | yes |
//! | `unix`: signal masks, keys, aligned memory and `fork` | yes | yes | |
//! | `posix`: the clock and the threads' identity | | yes | |
//! | `windows`: what `unix` and `posix` give elsewhere | | | yes |
//!
//! With `--cfg weir_portable` Linux takes the files of macOS, so that they can be tested there.

#[cfg(all(target_os = "linux", not(weir_portable)))]
mod linux;
#[cfg(any(not(target_os = "linux"), weir_portable))]
mod portable;
#[cfg(all(unix, any(not(target_os = "linux"), weir_portable)))]
mod posix;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(all(target_os = "linux", not(weir_portable)))]
pub use linux::*;
#[cfg(any(not(target_os = "linux"), weir_portable))]
pub use portable::*;
#[cfg(all(unix, any(not(target_os = "linux"), weir_portable)))]
pub use posix::*;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

type TsanHook = Option<unsafe extern "C" fn(*const ())>;

/// ThreadSanitizer's functions, if the host has them.
#[repr(C)]
pub struct TsanHooks {
    pub acquire: TsanHook,
    pub release: TsanHook,
}

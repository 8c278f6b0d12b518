//! Tells a host's ThreadSanitizer about the ordering that Rust's atomics provide.
//!
//! The sanitizer cannot see uninstrumented code, so without this every hand-off through Weir would
//! look like a race. Its hooks are weak symbols: in any other host each call is a load and a branch.

type Hook = Option<unsafe extern "C" fn(*const ())>;

#[repr(C)]
struct Hooks {
    acquire: Hook,
    release: Hook,
}

// Stable Rust cannot declare a weak symbol, but the assembler can.
std::arch::global_asm!(
    ".weak __tsan_acquire",
    ".weak __tsan_release",
    ".pushsection .data.rel.ro.weir_tsan_hooks, \"aw\"",
    ".balign 8",
    ".globl __weir_tsan_hooks",
    ".hidden __weir_tsan_hooks",
    "__weir_tsan_hooks:",
    ".dc.a __tsan_acquire",
    ".dc.a __tsan_release",
    ".popsection",
);

unsafe extern "C" {
    // Written once by the loader, before any code runs.
    #[link_name = "__weir_tsan_hooks"]
    safe static HOOKS: Hooks;
}

#[inline(always)]
pub fn is_active() -> bool {
    HOOKS.acquire.is_some()
}

/// What follows happens after every earlier [`release`] of the same object.
#[inline(always)]
pub fn acquire<T>(object: *const T) {
    if is_active() {
        report(&HOOKS.acquire, object.cast());
    }
}

/// What came before happens before every later [`acquire`] of the same object.
#[inline(always)]
pub fn release<T>(object: *const T) {
    if is_active() {
        report(&HOOKS.release, object.cast());
    }
}

#[cold]
#[inline(never)]
fn report(hook: &Hook, address: *const ()) {
    if let Some(hook) = hook {
        // SAFETY: the hook is the sanitizer's, which uses the address only as a key.
        unsafe { hook(address) }
    }
}

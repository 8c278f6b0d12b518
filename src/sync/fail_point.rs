//! Places where a test can make Weir panic, to see what a bug there would do.

#[cfg(test)]
thread_local!(static ARMED: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") });

/// Panics if a test has armed `name` on this thread. Outside tests it is nothing.
#[inline(always)]
pub fn fail_point(name: &'static str) {
    #[cfg(test)]
    if ARMED.get() == name {
        ARMED.set("");
        panic!("injected at {name}");
    }
    let _ = name;
}

/// Makes this thread panic once, when it next passes `name`. To reach one of Weir's own threads,
/// call it from a callback that runs there.
#[cfg(test)]
pub fn arm_fail_point(name: &'static str) {
    ARMED.set(name);
}

//! Panics, which are bugs in Weir: what is reported of one, and how a test injects one.
//!
//! Weir prints nothing. A panic is caught, and becomes an error or a log line. Rust gives the
//! panic's file and line only to the hook, so the hook keeps them for whoever catches the panic.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Write;
use std::panic::{set_hook, take_hook};

use arrayvec::ArrayString;

type Place = ArrayString<160>;

thread_local!(static LATEST_PLACE: Cell<Place> = const { Cell::new(Place::new_const()) });

/// The hook belongs to this library's own copy of `std`, so a Rust host keeps its own.
pub(super) fn install_hook() {
    let print = take_hook();
    set_hook(Box::new(move |panic| {
        let mut place = Place::new();
        if let Some(location) = panic.location() {
            let _ = write!(place, " (at {}:{})", location.file(), location.line());
        }
        LATEST_PLACE.set(place);
        if cfg!(any(test, debug_assertions)) {
            print(panic);
        }
    }));
}

/// The message, file and line of a panic that this thread has just caught.
pub fn describe(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let text = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
    format!("{}{}", text.unwrap_or("unknown"), LATEST_PLACE.get())
}

#[cfg(test)]
thread_local!(static ARMED: Cell<&'static str> = const { Cell::new("") });

/// Panics if a test has armed `name` on this thread. Outside tests it does nothing.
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

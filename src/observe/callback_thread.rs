//! A thread that calls one host callback, so that a slow one holds up nothing else.

use std::cell::Cell;

use crate::error::Result;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{Arc, Bell, Family, Instant, JoinHandle, spawn_for};

#[cfg(not(loom))]
thread_local!(static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) });
#[cfg(loom)]
loom::thread_local!(static IS_CALLBACK_THREAD: Cell<bool> = Cell::new(false));

/// Dropping it ends the thread, and waits for that. A callback thread does not wait: it
/// could be waiting for itself, or for one that is dropping it in turn.
pub(super) struct CallbackThread {
    pub control: Arc<Control>,
    thread: Option<JoinHandle>,
}

pub(super) struct Control {
    pub family: Family,
    /// Asks for a round now.
    pub bell: Bell,
    is_ending: AtomicBool,
}

impl CallbackThread {
    /// `round` returns when it is next due. Its argument tells it that this is the last.
    pub fn start(name: &str, mut round: Box<dyn FnMut(bool) -> Instant + Send>) -> Result<Self> {
        let (family, (bell, is_ending)) = (Family::new(), Default::default());
        let control = Arc::new(Control { family, bell, is_ending });
        let own = control.clone();
        let thread = spawn_for(family, name, move || {
            IS_CALLBACK_THREAD.with(|it| it.set(true));
            loop {
                // Acquire: pairs with the Release in `drop`.
                let (rings, is_last) = (own.bell.listen(), own.is_ending.load(Acquire));
                let due = round(is_last);
                if is_last {
                    break;
                }
                own.bell.sleep(rings, due);
            }
        })?;
        Ok(Self { control, thread: Some(thread) })
    }
}

impl Drop for CallbackThread {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in the thread's loop.
        self.control.is_ending.store(true, Release);
        self.control.bell.ring();
        if let Some(thread) = self.thread.take().filter(|_| !IS_CALLBACK_THREAD.with(Cell::get)) {
            thread.join();
        }
    }
}

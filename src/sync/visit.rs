//! Keeps an object alive during a call, without touching its reference count.
//!
//! A visitor writes the object's address in its seat. Whoever gives up the host's reference calls
//! `bequeath`, which leaves a reference to each visitor, who drops it on the way out. A lopsided
//! fence makes sure that the visitor sees the bequest, or the giver sees that the visitor is gone.
//! A visit must have begun before the bequest does, as the header asks of every call.

use std::mem::{ManuallyDrop, forget};

use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use super::lopsided::{has_lopsided_fence, heavy_fence, light_fence};
use super::seat::{SEATS, Seat};
use super::{Arc, global, tsan};

pub struct Visit<'a, T> {
    seat: &'a Seat,
    thread: usize,
    /// Owns nothing, unless a reference is bequeathed.
    object: ManuallyDrop<Arc<T>>,
}

impl<'a, T> Visit<'a, T> {
    /// `None` if the thread has no seat yet, is on a visit already, or runs under ThreadSanitizer.
    /// Use `hold` then.
    pub fn begin(object: &Arc<T>) -> Option<Self> {
        let (seat, thread) = Seat::home()?;
        Self::begin_at(seat, thread, object)
    }

    pub(super) fn begin_at(seat: &'a Seat, thread: usize, object: &Arc<T>) -> Option<Self> {
        // Relaxed, on both: only this thread stores its name, and what tells the host that the call
        // has begun orders the store before a bequest.
        if seat.presence.load(Relaxed) != thread {
            return None;
        }
        seat.presence.store(mark(object), Relaxed);
        // SAFETY: the copy is dropped only in exchange for a reference that `bequeath` forgot.
        Some(Self { seat, thread, object: ManuallyDrop::new(unsafe { std::ptr::read(object) }) })
    }

    /// Ends the visit, and keeps the object alive in the ordinary way.
    pub fn into_reference(self) -> Arc<T> {
        Arc::clone(&self.object)
    }

    /// Keeps the object alive by a visit, or else by a reference.
    pub fn hold(object: &Arc<T>) -> Result<Self, Arc<T>> {
        match Self::begin(object) {
            Some(visit) => Ok(visit),
            None => {
                claim_seat();
                Err(object.clone())
            }
        }
    }
}

impl<T> Drop for Visit<'_, T> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `bequeath_at`.
        self.seat.presence.store(self.thread, Release);
        // Pairs with the heavy fence there.
        light_fence();
        if self.seat.bequest.load(Relaxed) != 0 {
            // SAFETY: a second copy that owns nothing. Passing `self` would keep it in memory.
            accept_bequest(self.seat, unsafe { std::ptr::read(&self.object) });
        }
    }
}

/// Call before dropping the reference through which the object is visited.
pub fn bequeath<T>(object: &Arc<T>) {
    // A seat has room for one bequest, and a late one must not overwrite the next visit's.
    static ONE_AT_A_TIME: global::Mutex<()> = global::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    SEATS.iter().for_each(|seat| bequeath_at(seat, object));
}

pub(super) fn bequeath_at<T>(seat: &Seat, object: &Arc<T>) {
    // Acquire: pairs with the Release at the end of a visit.
    let is_visiting = || seat.presence.load(Acquire) == mark(object);
    if is_visiting() {
        let reference = object.clone();
        // Release: pairs with `take_bequest`, so that the count is raised before it is lowered.
        seat.bequest.store(mark(object), Release);
        heavy_fence();
        if is_visiting() || !take_bequest(seat, object) {
            forget(reference);
        }
    }
}

#[cold]
fn accept_bequest<T>(seat: &Seat, object: ManuallyDrop<Arc<T>>) {
    if take_bequest(seat, &object) {
        drop(ManuallyDrop::into_inner(object));
    }
}

fn take_bequest<T>(seat: &Seat, object: &Arc<T>) -> bool {
    // AcqRel: pairs with the store in `bequeath_at`.
    seat.bequest.compare_exchange(mark(object), 0, AcqRel, Relaxed).is_ok()
}

/// Odd, so that it is no thread's name.
fn mark<T>(object: &Arc<T>) -> usize {
    Arc::address(object) | 1
}

/// ThreadSanitizer would not see the order that a visit gives, so under it nobody has a seat.
#[cold]
fn claim_seat() {
    let Some((seat, thread)) = Seat::home() else { return };
    // Relaxed: a seat that was never claimed holds nothing to see.
    if seat.presence.load(Relaxed) == 0 && !tsan::is_active() && has_lopsided_fence() {
        let _ = seat.presence.compare_exchange(0, thread, Relaxed, Relaxed);
    }
}

//! The waits of one object, in both forms: a thread that blocks, or a callback that is to run.
//!
//! The object keeps a [`Waits`] under its lock. Whoever changes the object decides there and then
//! which waits end, and with what outcome. After unlocking, it tells those waiters with
//! [`Ended::notify`]. So a waiter cannot miss a condition that held only briefly, however late it
//! wakes, and the two forms differ only in how they are told.
//!
//! A blocked thread keeps its own deadline, in [`block`]. For the callbacks, the object sets its
//! alarm to [`Waits::next_deadline`], and ends each [`Waits::first_overdue`] when that rings.
//!
//! Each wait ends exactly once. Only [`Waits::make_room`] needs memory.

use std::mem;

use arrayvec::ArrayVec;

use super::arena::{Arena, Slot};
use super::callbacks::{Callback, Callbacks};
use super::linked_list::{LinkedList, Links, linked_by};
use super::sorted_list::{SortedList, sorted_by};
use crate::error::{Result, Status};
use crate::sync::{Arc, Bell, Instant, Rings};

pub const MAX_WAITS: usize = 1 << 20;

/// Names a wait. It rises with each one and is never 0. It is harmless once its wait has ended.
pub type WaitId = u64;

/// Who waits for an outcome `R`.
pub enum Waiter<R> {
    /// A thread that is about to [`block`] on this bell.
    Thread(Arc<Bell>),
    Callback {
        callback: Callback<R>,
        deadline: Instant,
    },
}

/// The waits that have not ended, in their order of arrival. `W` says what each one waits for.
pub struct Waits<W, R> {
    waits: Arena<Wait<W, R>>,
    by_arrival: LinkedList<Wait<W, R>, ByArrival>,
    by_deadline: SortedList<Wait<W, R>, ByDeadline>,
    count: usize,
    last_serial: u64,
    ended: Ended,
}

pub struct Wait<W, R> {
    id: WaitId,
    stage: Stage<W, R>,
    /// `NEVER` for a thread, which keeps its own time.
    deadline: Instant,
    in_arrivals: Links,
    in_deadlines: Links,
}

enum Stage<W, R> {
    Waiting(W, Waiter<R>),
    /// The thread has not yet collected its outcome.
    Ended(R),
    Free,
}

linked_by!(ByArrival for Wait<W, R>: in_arrivals);
sorted_by!(ByDeadline for Wait<W, R>: in_deadlines, (Instant, WaitId) = |it| (it.deadline, it.id));

impl<W, R> Default for Waits<W, R> {
    fn default() -> Self {
        let (waits, by_arrival, by_deadline, count, last_serial, ended) = Default::default();
        Self { waits, by_arrival, by_deadline, count, last_serial, ended }
    }
}

impl<W, R> Waits<W, R> {
    /// Call this before `add`, and before changing anything that a refusal would have to undo.
    pub fn make_room(&mut self) -> Result<()> {
        if self.waits.len() >= MAX_WAITS {
            return Err(Status::Full.because(c"the limit of 1048576 waits is reached"));
        }
        self.waits.make_room()
    }

    pub fn add(&mut self, want: W, waiter: Waiter<R>) -> WaitId {
        let deadline = match waiter {
            Waiter::Thread(_) => Instant::NEVER,
            Waiter::Callback { deadline, .. } => deadline,
        };
        let (stage, (in_arrivals, in_deadlines)) = (Stage::Waiting(want, waiter), <_>::default());
        let slot = self.waits.insert(Wait { id: 0, stage, deadline, in_arrivals, in_deadlines });
        self.last_serial += 1;
        self.waits[slot].id = self.last_serial * MAX_WAITS as u64 + u64::from(slot);
        self.by_arrival.push(&mut self.waits, slot);
        if deadline != Instant::NEVER {
            self.by_deadline.insert(&mut self.waits, slot);
        }
        self.count += 1;
        self.waits[slot].id
    }

    /// What a wait is for, or `None` if it has ended.
    pub fn get(&self, id: WaitId) -> Option<&W> {
        match &self.waits[self.slot(id)?].stage {
            Stage::Waiting(want, _) => Some(want),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, id: WaitId) -> Option<&mut W> {
        let slot = self.slot(id)?;
        match &mut self.waits[slot].stage {
            Stage::Waiting(want, _) => Some(want),
            _ => None,
        }
    }

    /// Whether this is a callback that still waits. The host may cancel only those.
    pub fn is_callback(&self, id: WaitId) -> bool {
        let stage = self.slot(id).map(|slot| &self.waits[slot].stage);
        matches!(stage, Some(Stage::Waiting(_, Waiter::Callback { .. })))
    }

    /// Moves the deadline of a callback that still waits.
    pub fn set_deadline(&mut self, id: WaitId, deadline: Instant) {
        let Some(slot) = self.slot(id).filter(|_| self.is_callback(id)) else { return };
        if self.waits[slot].deadline != Instant::NEVER {
            self.by_deadline.remove(&mut self.waits, slot);
        }
        self.waits[slot].deadline = deadline;
        if deadline != Instant::NEVER {
            self.by_deadline.insert(&mut self.waits, slot);
        }
    }

    /// Ends a wait, and returns what it was for. If it has ended already, this does nothing.
    pub fn end(&mut self, id: WaitId, outcome: R) -> Option<W> {
        let slot = self.get(id).and(self.slot(id))?;
        self.by_arrival.remove(&mut self.waits, slot);
        if self.waits[slot].deadline != Instant::NEVER {
            self.by_deadline.remove(&mut self.waits, slot);
        }
        self.count -= 1;
        let stage = &mut self.waits[slot].stage;
        let Stage::Waiting(want, waiter) = mem::replace(stage, Stage::Free) else { return None };
        match waiter {
            Waiter::Thread(bell) => {
                *stage = Stage::Ended(outcome);
                // The rest of a large crowd is woken under the lock, which needs no memory.
                if let Err(full) = self.ended.bells.try_push(bell) {
                    full.element().ring();
                }
            }
            Waiter::Callback { callback, .. } => {
                self.waits.free(slot);
                self.ended.callbacks.push(callback, outcome);
            }
        }
        Some(want)
    }

    /// Gives a thread the outcome of its wait, once that has ended.
    pub fn collect(&mut self, id: WaitId) -> Option<R> {
        let slot = self.slot(id).filter(|_| self.get(id).is_none())?;
        let stage = mem::replace(&mut self.waits[slot].stage, Stage::Free);
        let Stage::Ended(outcome) = stage else { return None };
        self.waits.free(slot);
        Some(outcome)
    }

    /// Whether any wait has ended since the last `take_ended`.
    pub fn has_ended(&self) -> bool {
        !self.ended.bells.is_empty() || !self.ended.callbacks.is_empty()
    }

    /// Those whose waits have ended since the last call, if there are any.
    pub fn take_ended(&mut self) -> Option<Ended> {
        self.has_ended().then(|| mem::take(&mut self.ended))
    }

    /// The oldest wait.
    pub fn first(&self) -> Option<WaitId> {
        self.by_arrival.first().map(|slot| self.waits[slot].id)
    }

    /// The wait that came next after one that has not ended.
    pub fn after(&self, id: WaitId) -> Option<WaitId> {
        let next = self.waits[self.get(id).and(self.slot(id))?].in_arrivals.after();
        next.map(|slot| self.waits[slot].id)
    }

    /// Every wait, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (WaitId, &W)> {
        let ids = self.by_arrival.iter(&self.waits).map(|slot| self.waits[slot].id);
        ids.filter_map(|id| Some((id, self.get(id)?)))
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The earliest deadline of any callback.
    pub fn next_deadline(&self) -> Instant {
        self.by_deadline.first().map_or(Instant::NEVER, |slot| self.waits[slot].deadline)
    }

    pub fn first_overdue(&self, now: Instant) -> Option<WaitId> {
        let first = &self.waits[self.by_deadline.first()?];
        (first.deadline <= now).then_some(first.id)
    }

    fn slot(&self, id: WaitId) -> Option<Slot> {
        let slot = (id % MAX_WAITS as u64) as Slot;
        (self.waits.get(slot)?.id == id).then_some(slot)
    }
}

/// The waiters who must be told that their waits have ended.
#[derive(Default)]
#[must_use]
pub struct Ended {
    bells: ArrayVec<Arc<Bell>, 16>,
    callbacks: Callbacks,
}

impl Ended {
    /// Wakes the threads, and then runs the callbacks. The caller must hold no lock.
    pub fn notify(self) {
        self.notify_by(Instant::NEVER);
    }

    /// Does the same for a call that must return by `deadline`, or for an alarm's action. Unless
    /// that is `NEVER`, the callbacks of other threads' waits are left to a thread of Weir's.
    pub fn notify_by(mut self, deadline: Instant) {
        self.wake();
        self.callbacks.run_by(deadline);
    }

    /// Does the same for an object none of whose calls may be held up by another thread's callback.
    pub fn notify_own(mut self) {
        self.wake();
        self.callbacks.run_own();
    }

    /// Wakes only the threads. Whoever has several `Ended` does this for all before any callback
    /// runs.
    pub fn wake(&mut self) {
        self.bells.drain(..).for_each(|bell| bell.ring());
    }
}

/// Blocks the thread that was added with `bell` until its wait has ended.
///
/// `collect` locks the object and calls [`Waits::collect`]. If its argument is true, the deadline
/// has passed, and it must first end the wait as timed out.
pub fn block<R>(bell: &Bell, deadline: Instant, collect: impl FnMut(bool) -> Option<R>) -> R {
    block_with(Bell::wait, bell, deadline, collect)
}

/// Does the same without spinning, for a thread that has spun already.
pub fn sleep<R>(bell: &Bell, deadline: Instant, collect: impl FnMut(bool) -> Option<R>) -> R {
    block_with(Bell::sleep, bell, deadline, collect)
}

fn block_with<R>(
    wait: impl Fn(&Bell, Rings, Instant) -> bool,
    bell: &Bell,
    deadline: Instant,
    mut collect: impl FnMut(bool) -> Option<R>,
) -> R {
    let mut is_overdue = deadline == Instant::ZERO;
    if !is_overdue {
        Callbacks::run_deferred_by(deadline);
    }
    loop {
        let rings = bell.listen();
        match collect(is_overdue) {
            Some(outcome) => return outcome,
            None => is_overdue = !wait(bell, rings, deadline),
        }
    }
}

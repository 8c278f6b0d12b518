//! Which thread runs which interceptor next.
//!
//! Runnable interceptors wait in one queue, first come first served, or in their thread's own if
//! they are pinned. The exception is those that a thread keeps on its desk, to run there straight
//! after their sender, with warm caches and nobody woken.
//!
//! That sender might block, though. So while desks are in use one idle thread *watches*: it wakes
//! now and then, and clears the desk of a thread that is in the same call as at its last look.
//! Whenever a thread is idle, either one watches, or one has been woken and will decide that again,
//! or `unwatched` is set, and then whoever begins to use a desk wakes one. While none is idle, the
//! busy ones look instead.

use std::collections::VecDeque;

use super::meter::Pulse;
use crate::error::Result;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU32, fence};
use crate::sync::{Bell, Instant, ThreadId, Timeout};

const BETWEEN_BUSY_LOOKS: Timeout = Timeout(1_000_000);

/// What others may touch of a thread without the carrier's lock.
#[derive(Default)]
#[repr(align(128))]
pub struct Seat {
    pub bell: Bell,
    /// Odd while its desk is in use. Written under the desk's lock.
    desk_changes: AtomicU32,
    pub pulse: Pulse,
}

impl Seat {
    pub fn uses_desk(&self) -> bool {
        // Relaxed: a look that misses it is followed by another.
        is_odd(self.desk_changes.load(Relaxed))
    }
}

fn is_odd(changes: u32) -> bool {
    changes % 2 == 1
}

pub struct Seats {
    pub all: Box<[Seat]>,
    /// Written under the carrier's lock.
    unwatched: AtomicBool,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        let all = (0..count).map(|_| Seat::default()).collect();
        Self { all, unwatched: AtomicBool::new(false) }
    }

    /// Says that a desk is now in use. True if the caller must then wake a watcher.
    pub fn announce(&self, seat: usize) -> bool {
        self.note_change(seat);
        // SeqCst: pairs with the fence in `ask_to_be_told`; one of the two sees the other's store.
        fence(SeqCst);
        self.unwatched.load(Relaxed)
    }

    /// By itself, says that a desk is no longer in use.
    pub fn note_change(&self, seat: usize) {
        let changes = &self.all[seat].desk_changes;
        // Relaxed: a watcher that misses an end only watches for longer.
        changes.store(changes.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Sets `unwatched`, and then reads the desks' changes.
    fn ask_to_be_told(&self) -> impl Iterator<Item = u32> {
        self.unwatched.store(true, Relaxed);
        // SeqCst: pairs with the fence in `announce`.
        fence(SeqCst);
        self.all.iter().map(|seat| seat.desk_changes.load(Relaxed))
    }

    fn stop_asking(&self) {
        // Relaxed: a stale `true` costs a needless look under the lock.
        if self.unwatched.load(Relaxed) {
            self.unwatched.store(false, Relaxed);
        }
    }
}

#[derive(Default)]
struct Post {
    pinned: VecDeque<u32>,
    prefers_pinned: bool,
    is_idle: bool,
    /// As they were when somebody last looked.
    desk_changes: u32,
    beats: u64,
    occupant: Option<ThreadId>,
}

pub enum Duty {
    /// The interceptor at this index.
    Run(usize),
    /// The desk of this seat, whose thread is stuck in a call.
    Relieve(usize),
}

/// The part that is under the carrier's lock. A method that returns a seat wants its bell rung.
pub struct Roster {
    shared: VecDeque<u32>,
    posts: Box<[Post]>,
    idle: Vec<usize>,
    watcher: Option<usize>,
    next_busy_look: Instant,
    last_relieved: usize,
    queued: usize,
}

impl Roster {
    pub fn new(seats: usize, interceptors: usize) -> Result<Self> {
        let mut shared = VecDeque::new();
        shared.try_reserve_exact(interceptors)?;
        Ok(Self {
            shared,
            posts: (0..seats).map(|_| Post::default()).collect(),
            idle: Vec::with_capacity(seats),
            watcher: None,
            next_busy_look: Instant(1),
            last_relieved: 0,
            queued: 0,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.queued == 0
    }

    pub fn set_occupant(&mut self, seat: usize, thread: Option<ThreadId>) {
        self.posts[seat].occupant = thread;
    }

    /// Whether the calling thread is one that runs this carrier's handlers.
    pub fn is_inside(&self) -> bool {
        let caller = Some(ThreadId::current());
        self.posts.iter().any(|post| post.occupant == caller)
    }

    /// Queues an interceptor, and wakes nobody.
    pub fn push(&mut self, index: usize, thread: Option<u32>) {
        self.queued += 1;
        match thread {
            Some(seat) => self.posts[seat as usize].pinned.push_back(index as u32),
            None => self.shared.push_back(index as u32),
        }
    }

    #[must_use]
    pub fn schedule(&mut self, seats: &Seats, index: usize, thread: Option<u32>) -> Option<usize> {
        self.push(index, thread);
        match thread.map(|seat| seat as usize) {
            Some(seat) => self.leave_idle(seat).then_some(seat),
            None => self.wake_one(seats),
        }
    }

    #[must_use]
    pub fn wake_one(&mut self, seats: &Seats) -> Option<usize> {
        seats.stop_asking();
        let seat = self.idle.pop()?;
        self.posts[seat].is_idle = false;
        Some(seat)
    }

    #[must_use]
    pub fn wake_watcher(&mut self, seats: &Seats) -> Option<usize> {
        if self.watcher.is_some() { None } else { self.wake_one(seats) }
    }

    /// True if it was idle.
    fn leave_idle(&mut self, seat: usize) -> bool {
        let was_idle = std::mem::take(&mut self.posts[seat].is_idle);
        if was_idle {
            self.idle.retain(|&other| other != seat);
        }
        was_idle
    }

    /// What `seat` is to do next. `has_watched`: its last wait ran to the end.
    pub fn pop(&mut self, seats: &Seats, seat: usize, has_watched: bool) -> Option<Duty> {
        self.leave_idle(seat);
        let was_watcher = self.watcher.take_if(|watcher| *watcher == seat).is_some();
        let now = seats.all[seat].pulse.clock();
        let stands_in = self.idle.is_empty() && now >= self.next_busy_look;
        if stands_in || (was_watcher && has_watched) {
            self.next_busy_look = now.after(BETWEEN_BUSY_LOOKS);
            if let Some(stuck) = self.look_at_desks(seats) {
                self.last_relieved = stuck;
                return Some(Duty::Relieve(stuck));
            }
        }
        let post = &mut self.posts[seat];
        post.prefers_pinned = !post.prefers_pinned;
        let (first, second) = match post.prefers_pinned {
            true => (&mut post.pinned, &mut self.shared),
            false => (&mut self.shared, &mut post.pinned),
        };
        let index = first.pop_front().or_else(|| second.pop_front())?;
        self.queued -= 1;
        Some(Duty::Run(index as usize))
    }

    /// A seat whose desk is in use, and whose thread is in the same call as at the last look.
    /// Several take turns, since one that sends during a long call is stuck again and again.
    fn look_at_desks(&mut self, seats: &Seats) -> Option<usize> {
        let (mut first, mut next) = (None, None);
        for (index, (seat, post)) in seats.all.iter().zip(&mut self.posts).enumerate() {
            if seat.uses_desk() {
                let beats = seat.pulse.beats();
                if std::mem::replace(&mut post.beats, beats) == beats {
                    first = first.or(Some(index));
                    next = next.or(Some(index).filter(|&index| index > self.last_relieved));
                }
            }
        }
        next.or(first)
    }

    /// For a thread that has found work: somebody must see to what it leaves.
    #[must_use]
    pub fn find_relief(&mut self, seats: &Seats) -> Option<usize> {
        let is_needed = !self.idle.is_empty()
            && (!self.shared.is_empty()
                || (self.watcher.is_none() && seats.ask_to_be_told().any(is_odd)));
        if is_needed { self.wake_one(seats) } else { None }
    }

    /// For a thread that has found none. True if it is to watch.
    pub fn go_idle(&mut self, seats: &Seats, seat: usize) -> bool {
        self.posts[seat].is_idle = true;
        self.idle.push(seat);
        if self.watcher.is_some() || self.posts.len() == 1 {
            return false;
        }
        let mut in_use = false;
        for (changes, post) in seats.ask_to_be_told().zip(&mut self.posts) {
            in_use |=
                std::mem::replace(&mut post.desk_changes, changes) != changes || is_odd(changes);
        }
        if in_use {
            self.watcher = Some(seat);
            self.look_at_desks(seats);
            seats.stop_asking();
        }
        in_use
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn stuck_seats_are_relieved_in_turn() {
        let (seats, mut roster) = (Seats::new(4), Roster::new(4, 0).unwrap());
        for stuck in [0, 1, 3] {
            seats.announce(stuck);
        }
        let relieved = [(); 5].map(|()| {
            assert!(roster.go_idle(&seats, 2));
            match roster.pop(&seats, 2, true) {
                Some(Duty::Relieve(seat)) => Some(seat),
                _ => None,
            }
        });
        assert_eq!(relieved, [1, 3, 0, 1, 3].map(Some));
    }
}

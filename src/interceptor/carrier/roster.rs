//! Which thread runs which interceptor next.
//!
//! Runnable interceptors wait in one queue, first come first served, or in their thread's own if
//! they are pinned. The exception is the first that a handler's send makes runnable: it goes into
//! its thread's `next` slot and runs there straight after, with warm caches and nobody woken.
//!
//! That handler might block, though. So while slots are in use one idle thread *watches*: it wakes
//! now and then, and takes over a slot that has not changed since its last look. Whenever a thread
//! is idle, either one watches, or one has been woken and will decide that again, or `unwatched` is
//! set, and then whoever fills a slot wakes one.

use std::collections::VecDeque;

use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Bell, ThreadId};

/// A slot's low half is an index plus one, or 0. Its high half counts how often it was filled.
const INDEX: u64 = u32::MAX as u64;

/// What others may touch of a thread without the carrier's lock.
#[derive(Default)]
#[repr(align(128))]
pub struct Seat {
    pub bell: Bell,
    next: AtomicU64,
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

    /// Fills the caller's own empty slot. True if it must then wake a watcher.
    #[inline]
    pub fn offer(&self, seat: usize, index: usize) -> bool {
        let next = &self.all[seat].next;
        // Relaxed: only this thread changes the count.
        let count = (next.load(Relaxed) | INDEX).wrapping_add(1);
        // SeqCst, twice: pairs with `ask_to_be_told`; one of the two sees the other's store.
        next.store(count | (index as u64 + 1), SeqCst);
        self.unwatched.load(SeqCst)
    }

    /// Empties the caller's own slot. False if a watcher was first.
    #[inline]
    pub fn withdraw(&self, seat: usize) -> bool {
        let next = &self.all[seat].next;
        // Relaxed: this only picks a winner. The mailbox's lock hands over the data.
        next.swap(next.load(Relaxed) & !INDEX, Relaxed) & INDEX != 0
    }

    /// Sets `unwatched`, and then reads the slots.
    fn ask_to_be_told(&self) -> impl Iterator<Item = u64> {
        // SeqCst, twice: pairs with `offer`.
        self.unwatched.store(true, SeqCst);
        self.all.iter().map(|seat| seat.next.load(SeqCst))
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
    /// Its slot, when a watcher last looked.
    seen: u64,
    occupant: Option<ThreadId>,
}

/// The part that is under the carrier's lock. A method that returns a seat wants its bell rung.
pub struct Roster {
    shared: VecDeque<u32>,
    posts: Box<[Post]>,
    idle: Vec<usize>,
    watcher: Option<usize>,
    queued: usize,
}

impl Roster {
    pub fn new(seats: usize) -> Self {
        Self {
            shared: VecDeque::new(),
            posts: (0..seats).map(|_| Post::default()).collect(),
            idle: Vec::with_capacity(seats),
            watcher: None,
            queued: 0,
        }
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

    /// The next interceptor for `seat`. `has_watched`: its last wait ran to the end.
    pub fn pop(&mut self, seats: &Seats, seat: usize, has_watched: bool) -> Option<usize> {
        self.leave_idle(seat);
        let was_watcher = self.watcher.take_if(|watcher| *watcher == seat).is_some();
        let post = &mut self.posts[seat];
        post.prefers_pinned = !post.prefers_pinned;
        let (first, second) = match post.prefers_pinned {
            true => (&mut post.pinned, &mut self.shared),
            false => (&mut self.shared, &mut post.pinned),
        };
        if let Some(index) = first.pop_front().or_else(|| second.pop_front()) {
            self.queued -= 1;
            return Some(index as usize);
        }
        if was_watcher && has_watched { self.take_over(seats) } else { None }
    }

    fn take_over(&self, seats: &Seats) -> Option<usize> {
        let mut filled = seats.all.iter().zip(&self.posts).filter(|it| it.1.seen & INDEX != 0);
        filled.find_map(|(seat, &Post { seen, .. })| {
            // Relaxed: as in `withdraw`.
            seat.next.compare_exchange(seen, seen & !INDEX, Relaxed, Relaxed).ok()?;
            Some((seen & INDEX) as usize - 1)
        })
    }

    /// For a thread that has found work: somebody must see to what it leaves.
    #[must_use]
    pub fn find_relief(&mut self, seats: &Seats) -> Option<usize> {
        let is_needed = !self.idle.is_empty()
            && (!self.shared.is_empty()
                || (self.watcher.is_none() && seats.ask_to_be_told().any(|it| it & INDEX != 0)));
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
        for (slot, post) in seats.ask_to_be_told().zip(&mut self.posts) {
            in_use |= std::mem::replace(&mut post.seen, slot) != slot || slot & INDEX != 0;
        }
        if in_use {
            self.watcher = Some(seat);
            seats.stop_asking();
        }
        in_use
    }
}

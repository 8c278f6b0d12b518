//! An interceptor's mailbox, which is also where the interceptor lies while no thread has it.
//!
//! Whoever pushes into a mailbox that is not scheduled marks it so and must get it a thread. That
//! thread takes the interceptor out with a batch, and puts it back under the same lock that finds
//! the mailbox empty or not. So a handler never runs twice at once, and no message is left behind.

use std::collections::VecDeque;

use arrayvec::ArrayVec;

use super::meter::Meter;
use crate::error::{Result, Status};
use crate::interceptor::Message;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{SpinLock, prefetch_ahead};

/// The most messages in one turn of an interceptor.
pub const BATCH: usize = u8::MAX as usize;

pub type Batch<B> = ArrayVec<Message<B>, BATCH>;

/// For a node of another rank it stays empty, and only counts that node's credit.
#[repr(C, align(64))]
pub struct Mailbox<B, A> {
    inner: SpinLock<Inner<B, A>>,
    /// Whether the queue has anything. Written under the lock. Relaxed: a reader needs to see only
    /// what its own senders pushed, and their mailboxes' locks order that.
    has_mail: AtomicBool,
    pub meter: Meter,
}

struct Inner<B, A> {
    queue: VecDeque<Message<B>>,
    actor: Option<A>,
    /// How many bounded messages it has taken in this run, and how many more it can take now. What
    /// comes from a thread's tray was accepted already, and may overdraw the room.
    accepted: u64,
    room: i32,
    is_scheduled: bool,
    /// Somebody has been refused since posters were last woken.
    is_wanted: bool,
    /// It numbers what it accepts, and its interceptor sets the limit.
    serves: bool,
}

/// What is left to do after an interceptor's turn.
pub struct AfterTurn {
    pub has_more: bool,
    pub wakes_posters: bool,
}

/// What a handler's send has found.
pub enum Reception<A> {
    /// The mailbox was idle, and now counts as scheduled. The message is still the sender's.
    Lent(A),
    Pushed {
        must_schedule: bool,
        /// How many more it could take without growing.
        spare: usize,
    },
}

impl<B: Default, A> Inner<B, A> {
    fn reserve(&mut self) -> Result<()> {
        if self.room <= 0 {
            self.is_wanted = true;
            return Err(Status::Full.because(c"the destination has no room"));
        }
        self.room -= 1;
        self.accepted += 1;
        Ok(())
    }

    fn push(&mut self, message: &mut Message<B>, has_mail: &AtomicBool) -> Result<bool> {
        if self.queue.len() == self.queue.capacity() && (self.room > 0 || !message.takes_room()) {
            self.grow()?;
        }
        if message.takes_room() {
            self.reserve()?;
            if self.serves {
                message.micro_batch = self.accepted as i64 - 1;
            }
        }
        if self.queue.is_empty() {
            has_mail.store(true, Relaxed);
        }
        self.queue.push_back(message.take());
        Ok(!std::mem::replace(&mut self.is_scheduled, true))
    }

    /// It grows as far as it is used, and then stays, so that a warm send never allocates.
    #[cold]
    fn grow(&mut self) -> Result<()> {
        Ok(self.queue.try_reserve(1)?)
    }

    fn lend(&mut self) -> Option<A> {
        if self.is_scheduled {
            return None;
        }
        self.is_scheduled = true;
        self.actor.take()
    }

    /// True if posters should be woken.
    fn set_room(&mut self, room: i32) -> bool {
        self.room = room;
        room > 0 && std::mem::take(&mut self.is_wanted)
    }

    /// Gives back the room of messages that have been taken out. True if posters should be woken:
    /// each time half the capacity has gone by, since a wake-up costs as much as many messages.
    fn free(&mut self, count: u32, capacity: u32) -> bool {
        self.room += count as i32;
        let passes_a_half = |inner: &Self| {
            let taken = inner.accepted.wrapping_add_signed(inner.room.into()) - u64::from(capacity);
            taken % u64::from(capacity.div_ceil(2)) < count.into()
        };
        self.is_wanted && passes_a_half(self) && std::mem::take(&mut self.is_wanted)
    }
}

impl<B: Default, A> Mailbox<B, A> {
    pub fn new(actor: Option<A>, serves: bool, meter: Meter) -> Self {
        let inner = SpinLock::new(Inner {
            queue: VecDeque::with_capacity(if actor.is_some() { 2 } else { 0 }),
            actor,
            accepted: 0,
            room: 0,
            is_scheduled: false,
            is_wanted: false,
            serves,
        });
        Self { inner, has_mail: AtomicBool::new(false), meter }
    }

    /// Begins a run's count.
    pub fn open(&self, room: u32) {
        let mut inner = self.inner.lock();
        (inner.accepted, inner.room) = (0, room as i32);
    }

    /// True if the caller must now schedule the mailbox.
    pub fn push(&self, message: &mut Message<B>) -> Result<bool> {
        self.inner.lock().push(message, &self.has_mail)
    }

    /// For a bounded message of this rank. True if it has pushed what `make` gives: some thread is
    /// sure to come, and `admits` held under the lock.
    pub fn push_if_scheduled(
        &self,
        admits: impl FnOnce() -> bool,
        make: impl FnOnce() -> Option<Message<B>>,
    ) -> bool {
        let inner = &mut *self.inner.lock_in_stream();
        let length = inner.queue.len();
        if !(inner.is_scheduled && inner.room > 0 && length != inner.queue.capacity() && admits()) {
            return false;
        }
        let Some(message) = make() else { return false };
        inner.queue.push_back(message);
        (inner.room, inner.accepted) = (inner.room - 1, inner.accepted + 1);
        if length == 0 {
            self.has_mail.store(true, Relaxed);
        }
        // The next lock would wait for this store's cache line, which the receiver had last.
        if let (_, [.., last]) | ([.., last], []) = inner.queue.as_slices() {
            prefetch_ahead(last);
        }
        true
    }

    /// For a handler's send, whose thread `may_borrow` the interceptor if it is idle.
    pub fn receive(&self, message: &mut Message<B>, may_borrow: bool) -> Result<Reception<A>> {
        let mut inner = self.inner.lock();
        if let Some(actor) = if may_borrow { inner.lend() } else { None } {
            return Ok(Reception::Lent(actor));
        }
        let must_schedule = inner.push(message, &self.has_mail)?;
        let spare = (inner.queue.capacity() - inner.queue.len()).min(inner.room.max(0) as usize);
        Ok(Reception::Pushed { must_schedule, spare })
    }

    /// The interceptor, if it is idle. The mailbox then counts as scheduled.
    pub fn lend(&self) -> Option<A> {
        self.inner.lock().lend()
    }

    /// Takes in a thread's tray. If that comes with the lent interceptor, its messages are older
    /// than all that are here. True if the caller must now schedule the mailbox.
    pub fn take_in(&self, messages: &mut Batch<B>, actor: Option<A>) -> bool {
        let bounded = messages.iter().filter(|message| message.takes_room()).count();
        let mut inner = self.inner.lock();
        inner.room -= bounded as i32;
        inner.accepted += bounded as u64;
        if actor.is_some() {
            while let Some(message) = messages.pop() {
                inner.queue.push_front(message);
            }
            (inner.actor, inner.is_scheduled) = (actor, false);
        } else {
            inner.queue.extend(messages.drain(..));
        }
        let has_mail = !inner.queue.is_empty();
        self.has_mail.store(has_mail, Relaxed);
        has_mail && !std::mem::replace(&mut inner.is_scheduled, true)
    }

    /// Counts a message that goes to another rank.
    pub fn reserve(&self) -> Result<()> {
        self.inner.lock().reserve()
    }

    /// Takes credit from another rank. True if posters should be woken.
    pub fn make_room(&self, count: u32, capacity: u32) -> bool {
        let mut inner = self.inner.lock();
        let room = inner.room.saturating_add_unsigned(count).min(capacity as i32);
        inner.set_room(room)
    }

    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    pub fn has_room(&self) -> bool {
        self.inner.lock().room > 0
    }

    pub fn accepted(&self) -> u64 {
        self.inner.lock().accepted
    }

    pub fn depth(&self) -> usize {
        self.inner.lock().queue.len()
    }

    /// Begins a turn, of as many messages as the interceptor `takes`. Also tells whether posters
    /// should be woken.
    pub fn begin_turn(
        &self,
        batch: &mut Batch<B>,
        capacity: u32,
        takes: impl FnOnce(&A) -> usize,
    ) -> Option<(A, bool)> {
        let mut inner = self.inner.lock_in_stream();
        let actor = inner.actor.take()?;
        let (most, mut room) = (takes(&actor).min(BATCH), 0);
        while batch.len() < most {
            // `take` writes to its place, so that the prefetch in `push_if_scheduled` works.
            let Some(message) = inner.queue.front_mut().map(Message::take) else { break };
            std::mem::forget(inner.queue.pop_front());
            room += u32::from(message.takes_room());
            batch.push(message);
        }
        if inner.queue.is_empty() {
            self.has_mail.store(false, Relaxed);
            if batch.len() > 1 {
                // Back to the start of the buffer, which is in the cache.
                inner.queue.clear();
            }
        }
        let wakes_posters = !inner.serves && inner.free(room, capacity);
        Some((actor, wakes_posters))
    }

    /// If it has more, the mailbox stays scheduled, and is still the caller's to see to.
    pub fn end_turn(&self, actor: A, new_limit: Option<u64>) -> AfterTurn {
        let mut inner = self.inner.lock_in_stream();
        inner.actor = Some(actor);
        inner.is_scheduled = !inner.queue.is_empty();
        let wakes_posters = new_limit.is_some_and(|limit| {
            let room = limit.saturating_sub(inner.accepted) as i32;
            inner.set_room(room)
        });
        AfterTurn { has_more: inner.is_scheduled, wakes_posters }
    }

    /// Looks at an interceptor that no thread has. `look` runs under the lock.
    pub fn inspect<R>(&self, look: impl FnOnce(&A) -> R) -> Option<R> {
        self.inner.lock().actor.as_ref().map(look)
    }

    /// For when no turn can begin.
    pub fn take_actor(&self) -> Option<A> {
        self.inner.lock().actor.take()
    }

    /// The caller drops them, now that the lock is free.
    pub fn take_messages(&self) -> VecDeque<Message<B>> {
        std::mem::take(&mut self.inner.lock().queue)
    }
}

//! An interceptor's mailbox, which is also where the interceptor lies between its turns.
//!
//! Whoever pushes into a mailbox that is not scheduled marks it so and must get it a thread. That
//! thread takes the interceptor out with a batch, and puts it back under the same lock that finds
//! the mailbox empty or not. So a handler never runs twice at once, and no message is left behind.

use std::collections::VecDeque;

use crate::error::{Result, Status};
use crate::interceptor::Message;
use crate::sync::SpinLock;

/// The most messages that an interceptor handles before others get a turn.
pub const BATCH: usize = 64;

/// For a node of another rank it stays empty, and only counts that node's credit.
#[repr(align(64))]
pub struct Mailbox<B, A>(SpinLock<Inner<B, A>>);

struct Inner<B, A> {
    queue: VecDeque<Message<B>>,
    actor: Option<A>,
    /// How many bounded messages it has taken in this run, and how many more it can take now.
    accepted: u64,
    room: u32,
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

impl<B: Default, A> Inner<B, A> {
    #[inline(always)]
    fn reserve(&mut self) -> Result<()> {
        if self.room == 0 {
            self.is_wanted = true;
            return Err(Status::Full.because(c"the destination has no room"));
        }
        self.room -= 1;
        self.accepted += 1;
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, message: &mut Message<B>) -> Result<bool> {
        if message.takes_room() {
            self.reserve()?;
            if self.serves {
                message.micro_batch = self.accepted as i64 - 1;
            }
        }
        self.queue.push_back(message.take());
        Ok(!std::mem::replace(&mut self.is_scheduled, true))
    }

    /// True if posters should be woken.
    #[inline(always)]
    fn set_room(&mut self, room: u32) -> bool {
        self.room = room;
        room > 0 && std::mem::take(&mut self.is_wanted)
    }

    /// Gives back the room of messages that have been taken out. True if posters should be woken:
    /// each time half the capacity has gone by, since a wake-up costs as much as many messages.
    #[inline(always)]
    fn free(&mut self, count: u32, capacity: u32) -> bool {
        self.room += count;
        let passes_a_half = |inner: &Self| {
            let taken_in_all = inner.accepted + u64::from(inner.room) - u64::from(capacity);
            taken_in_all % u64::from(capacity.div_ceil(2)) < count.into()
        };
        self.is_wanted && passes_a_half(self) && std::mem::take(&mut self.is_wanted)
    }
}

impl<B: Default, A> Mailbox<B, A> {
    pub fn new(actor: Option<A>, serves: bool) -> Self {
        Self(SpinLock::new(Inner {
            // It grows as far as it is used, and then stays, so that a warm send never allocates.
            queue: VecDeque::with_capacity(if actor.is_some() { 2 } else { 0 }),
            actor,
            accepted: 0,
            room: 0,
            is_scheduled: false,
            is_wanted: false,
            serves,
        }))
    }

    /// Begins a run's count.
    pub fn open(&self, room: u32) {
        let mut inner = self.0.lock();
        (inner.accepted, inner.room) = (0, room);
    }

    /// True if the caller must now schedule the mailbox.
    #[inline(always)]
    pub fn push(&self, message: &mut Message<B>) -> Result<bool> {
        self.0.lock().push(message)
    }

    /// True if it has pushed: some thread is sure to come, and `admits` held under the lock.
    #[inline(always)]
    pub fn push_if_scheduled(
        &self,
        message: &mut Message<B>,
        admits: impl FnOnce() -> bool,
    ) -> bool {
        let mut inner = self.0.lock();
        inner.is_scheduled && inner.room > 0 && admits() && inner.push(message).is_ok()
    }

    /// Counts a message that goes to another rank.
    pub fn reserve(&self) -> Result<()> {
        self.0.lock().reserve()
    }

    /// Takes credit from another rank. True if posters should be woken.
    pub fn make_room(&self, count: u32) -> bool {
        let mut inner = self.0.lock();
        let room = inner.room.saturating_add(count);
        inner.set_room(room)
    }

    pub fn has_room(&self) -> bool {
        self.0.lock().room > 0
    }

    pub fn accepted(&self) -> u64 {
        self.0.lock().accepted
    }

    /// Begins a turn. Also tells whether posters should be woken.
    #[inline(always)]
    pub fn begin_turn(&self, batch: &mut Vec<Message<B>>, capacity: u32) -> (Option<A>, bool) {
        let mut inner = self.0.lock();
        let mut room = 0;
        while batch.len() < BATCH {
            let Some(message) = inner.queue.pop_front() else { break };
            room += u32::from(message.takes_room());
            batch.push(message);
        }
        if batch.len() > 1 && inner.queue.is_empty() {
            // Back to the start of the buffer, which is in the cache.
            inner.queue.clear();
        }
        let wakes_posters = !inner.serves && inner.free(room, capacity);
        (inner.actor.take(), wakes_posters)
    }

    /// If it has more, the mailbox stays scheduled, and is still the caller's to see to.
    #[inline(always)]
    pub fn end_turn(&self, actor: A, new_limit: Option<u64>) -> AfterTurn {
        let mut inner = self.0.lock();
        inner.actor = Some(actor);
        inner.is_scheduled = !inner.queue.is_empty();
        let wakes_posters = new_limit.is_some_and(|limit| {
            let room = limit.saturating_sub(inner.accepted) as u32;
            inner.set_room(room)
        });
        AfterTurn { has_more: inner.is_scheduled, wakes_posters }
    }

    /// Looks at an interceptor between its turns. `look` runs under the lock.
    pub fn inspect<R>(&self, look: impl FnOnce(&A) -> R) -> Option<R> {
        self.0.lock().actor.as_ref().map(look)
    }

    /// For when no turn can begin.
    pub fn take_actor(&self) -> Option<A> {
        self.0.lock().actor.take()
    }

    /// The caller drops them, now that the lock is free.
    pub fn take_messages(&self) -> VecDeque<Message<B>> {
        std::mem::take(&mut self.0.lock().queue)
    }
}

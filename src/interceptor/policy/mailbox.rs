//! An interceptor's queue of messages, its room for more, and who is to run it.
//!
//! Whoever pushes a message then calls [`Mailbox::wake`]. If the interceptor was idle, that caller
//! must find it a worker. The worker takes a batch of messages out with `begin_turn`, and puts back
//! what it has not handled with `end_turn`, which also looks for newer ones. So only one worker has
//! an interceptor at a time, and no message is left behind.
//!
//! A node of another rank has a mailbox here too. That one stays empty, and only counts the room.

use std::collections::VecDeque;

use crate::error::{Error, Result, Status};
use crate::interceptor::message::{Kind, Message};
use crate::interceptor::support::make_room;

/// The most messages that a worker takes for one turn.
pub const BATCH: usize = 255;

pub const NO_ROOM: Error = Status::Full.because(c"the destination has no room");

/// Who is to run an interceptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Nobody is, since it has nothing to do.
    Idle,
    /// It is in the run queue, or on its way there.
    Queued,
    /// The worker that sent to it will run it next, unless the monitor moves it to the run queue.
    Next,
    /// It is having its turn.
    Running,
}

pub struct Mailbox<B> {
    queue: VecDeque<Message<B>>,
    schedule: Schedule,
    capacity: u32,
    /// How many more bounded messages it takes now. What a turn puts back was accepted already, so
    /// that can make this negative.
    room: i32,
    /// How many bounded messages it has accepted in this run.
    accepted: u64,
    /// How many messages the node's edges can bring at once.
    edge_slots: u32,
    /// A serving source numbers the items that it accepts, and its edges' credit sets its room.
    serves: bool,
    /// It has refused a message, so posts may be waiting for its room.
    is_wanted: bool,
}

impl<B: Default> Mailbox<B> {
    pub fn new(capacity: u32, edge_slots: u32, serves: bool) -> Self {
        let (queue, schedule) = (VecDeque::new(), Schedule::Idle);
        Self {
            queue,
            schedule,
            capacity,
            room: 0,
            accepted: 0,
            edge_slots,
            serves,
            is_wanted: false,
        }
    }

    /// Makes sure that a run's first message needs no memory, so that a start cannot fail halfway.
    pub fn prepare(&mut self) -> Result<()> {
        Ok(self.queue.try_reserve_exact(2)?)
    }

    /// Begins a run in which it takes at most `most` bounded messages.
    pub fn open(&mut self, most: u64) {
        (self.accepted, self.room) = (0, most.min(self.capacity.into()) as i32);
    }

    /// Takes the body only if it succeeds.
    pub fn push(&mut self, message: &mut Message<B>) -> Result<()> {
        let takes_room = message.takes_room();
        if takes_room {
            self.check_room()?;
        }
        let bound = if message.kind == Kind::START { 0 } else { self.edge_slots as usize };
        make_room(&mut self.queue, bound)?;
        if self.serves && takes_room {
            message.micro_batch = self.accepted as i64;
        }
        self.room -= i32::from(takes_room);
        self.accepted += u64::from(takes_room);
        self.queue.push_back(message.take());
        Ok(())
    }

    /// Counts a bounded message that goes to another rank.
    pub fn take_room(&mut self) -> Result<()> {
        self.check_room()?;
        self.room -= 1;
        Ok(())
    }

    fn check_room(&mut self) -> Result<()> {
        if self.room <= 0 {
            self.is_wanted = true;
            return Err(NO_ROOM);
        }
        Ok(())
    }

    /// Takes credit back from the rank that has the real mailbox.
    pub fn add_room(&mut self, count: u32) {
        self.room = self.room.saturating_add_unsigned(count).min(self.capacity as i32);
    }

    /// Lets a serving source accept so many items in all in this run.
    pub fn set_limit(&mut self, limit: u64) {
        self.room = limit.saturating_sub(self.accepted) as i32;
    }

    /// True if the caller must now admit the posts that wait for this mailbox.
    pub fn has_wanted_room(&self) -> bool {
        self.room > 0 && self.is_wanted
    }

    /// Notes that no post waits for it any more.
    pub fn clear_wanted(&mut self) {
        self.is_wanted = false;
    }

    /// Whether a post may be pushed without more ado: a worker is sure to come for it, and it would
    /// overtake no post that waits.
    pub fn is_open_to_posts(&self) -> bool {
        self.schedule != Schedule::Idle && self.room > 0 && !self.is_wanted
    }

    /// Schedules an idle interceptor. True if it was idle, and the caller must now do as it has said.
    pub fn wake(&mut self, how: Schedule) -> bool {
        self.change(Schedule::Idle, how)
    }

    /// True if it was to run next on some worker, and the caller must now queue it instead.
    pub fn move_to_queue(&mut self) -> bool {
        self.change(Schedule::Next, Schedule::Queued)
    }

    fn change(&mut self, from: Schedule, to: Schedule) -> bool {
        let is_so = self.schedule == from;
        if is_so {
            self.schedule = to;
        }
        is_so
    }

    /// Moves the oldest messages into an empty `batch`, and frees their room. False if the
    /// interceptor is no longer scheduled as the worker `expected`.
    pub fn begin_turn(&mut self, expected: Schedule, batch: &mut VecDeque<Message<B>>) -> bool {
        if !self.change(expected, Schedule::Running) {
            return false;
        }
        let count = self.queue.len().min(BATCH).min(self.capacity as usize);
        if !self.serves {
            self.room += self.queue.range(..count).filter(|it| it.takes_room()).count() as i32;
        }
        batch.extend(self.queue.drain(..count));
        true
    }

    /// Puts back the messages that a turn had no time for. It leaves them if no memory is left.
    pub fn put_back(&mut self, batch: &mut VecDeque<Message<B>>) -> Result<()> {
        self.queue.try_reserve(batch.len())?;
        while let Some(message) = batch.pop_back() {
            self.room -= i32::from(message.takes_room() && !self.serves);
            self.queue.push_front(message);
        }
        Ok(())
    }

    /// True if the interceptor needs another turn, and the caller must queue it.
    pub fn end_turn(&mut self, has_other_work: bool) -> bool {
        self.schedule = Schedule::Idle;
        (has_other_work || !self.queue.is_empty()) && self.wake(Schedule::Queued)
    }

    /// For the end of a run: makes the interceptor idle, and gives up its messages one by one.
    pub fn pop_leftover(&mut self) -> Option<Message<B>> {
        self.schedule = Schedule::Idle;
        self.queue.pop_front()
    }

    pub fn has_room(&self) -> bool {
        self.room > 0
    }

    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }
}

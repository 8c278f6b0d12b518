//! The host's waits on a carrier, in both forms: for the end of a run, and for room in a mailbox.
//!
//! A post that waits leaves its message here. Whoever frees room then moves the message into the
//! mailbox, so the posts for one mailbox get in in the order in which they came.

use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::common::waits::{self, WaitId, Waiter, Waits};
use crate::error::{Error, Result, Status};
use crate::interceptor::message::Message;
use crate::interceptor::outcome::Outcome;
use crate::interceptor::policy::mailbox::NO_ROOM;
use crate::interceptor::support::try_collect;
use crate::sync::Instant;

pub const NOT_ENDED: Error = Status::Timeout.because(c"the run has not ended yet");

/// What a post gets when it is let in.
#[derive(Clone, Copy)]
pub enum Grant {
    /// The message is in its mailbox.
    Delivered,
    /// The poster must now send the message itself, in the run with this number. That may call the
    /// transport, and so it cannot be done under the lock.
    Permit(u64),
}

/// How a post's wait has ended. The message still has its body unless it was delivered.
pub type Admission<B> = (Result<Grant>, Message<B>);

/// Names a wait of either kind for the host.
pub type Ticket = u64;

pub fn ticket_of_post(id: WaitId) -> Ticket {
    2 * id
}

pub fn ticket_of_end(id: WaitId) -> Ticket {
    2 * id + 1
}

pub struct Waiters<B> {
    pub ends: Waits<(), Result<Outcome>>,
    waits: Waits<Slot, Admission<B>>,
    posts: Arena<Post<B>>,
    by_mailbox: Box<[LinkedList<Post<B>, InMailbox>]>,
}

pub struct Ended([Option<waits::Ended>; 2]);

impl Ended {
    /// The caller must hold no lock. See `waits::Ended::notify_by` for the deadline.
    pub fn notify_by(self, deadline: Instant) {
        self.0.into_iter().flatten().for_each(|ended| ended.notify_by(deadline));
    }
}

pub struct Post<B> {
    id: WaitId,
    index: usize,
    message: Message<B>,
    since: Instant,
    links: Links,
}

linked_by!(InMailbox for Post<B>: links);

impl<B: Default> Waiters<B> {
    pub fn new(mailbox_count: usize) -> Result<Self> {
        let by_mailbox = try_collect((0..mailbox_count).map(|_| LinkedList::default()))?.into();
        let (mut ends, waits, posts): (Waits<_, _>, _, _) = Default::default();
        // The usual single waiter then needs no memory.
        ends.make_room()?;
        Ok(Self { ends, waits, posts, by_mailbox })
    }

    /// Call this before `add_post`.
    pub fn make_room(&mut self) -> Result<()> {
        self.waits.make_room()?;
        self.posts.make_room()
    }

    pub fn add_post(
        &mut self,
        index: usize,
        message: Message<B>,
        since: Instant,
        waiter: Waiter<Admission<B>>,
    ) -> WaitId {
        let slot = self.posts.insert(Post { id: 0, index, message, since, links: <_>::default() });
        self.by_mailbox[index].push(&mut self.posts, slot);
        self.posts[slot].id = self.waits.add(slot, waiter);
        self.posts[slot].id
    }

    /// The post that has waited longest for a mailbox, and its message.
    pub fn first_post(&mut self, index: usize) -> Option<(WaitId, &mut Message<B>)> {
        let post = &mut self.posts[self.by_mailbox[index].first()?];
        Some((post.id, &mut post.message))
    }

    /// Does nothing if that wait has ended already.
    pub fn end_post(&mut self, id: WaitId, grant: Result<Grant>) {
        let Some(&slot) = self.waits.get(id) else { return };
        let (index, message) = (self.posts[slot].index, self.posts[slot].message.take());
        self.by_mailbox[index].remove(&mut self.posts, slot);
        self.posts.free(slot);
        self.waits.end(id, (grant, message));
    }

    pub fn collect_post(&mut self, id: WaitId) -> Option<Admission<B>> {
        self.waits.collect(id)
    }

    pub fn refuse_posts(&mut self, error: &Error) {
        while let Some(id) = self.waits.first() {
            self.end_post(id, Err(error.clone()));
        }
    }

    pub fn announce_end(&mut self, result: &Result<Outcome>) {
        while let Some(id) = self.ends.first() {
            self.ends.end(id, result.clone());
        }
    }

    /// False if the ticket names no callback that still waits.
    pub fn cancel(&mut self, ticket: Ticket) -> bool {
        let (id, error) = (ticket / 2, Status::Cancelled.because(c"the wait was cancelled"));
        if ticket == ticket_of_end(id) {
            return self.ends.is_callback(id) && self.ends.end(id, Err(error)).is_some();
        }
        let is_waiting = self.waits.is_callback(id);
        if is_waiting {
            self.end_post(id, Err(error));
        }
        is_waiting
    }

    /// Ends the callbacks' waits that are overdue, and returns the next deadline.
    pub fn expire(&mut self, now: Instant) -> Instant {
        while let Some(id) = self.waits.first_overdue(now) {
            self.end_post(id, Err(NO_ROOM));
        }
        while let Some(id) = self.ends.first_overdue(now) {
            self.ends.end(id, Err(NOT_ENDED));
        }
        self.waits.next_deadline().min(self.ends.next_deadline())
    }

    /// Those who must be told, once the lock is free, that their waits have ended.
    pub fn take_ended(&mut self) -> Option<Ended> {
        match (self.waits.take_ended(), self.ends.take_ended()) {
            (None, None) => None,
            (posts, ends) => Some(Ended([posts, ends])),
        }
    }

    pub fn post_count(&self) -> usize {
        self.waits.len()
    }

    /// For each mailbox that posts wait for: its index, their number, and since when.
    pub fn queues(&self) -> impl Iterator<Item = (usize, usize, Instant)> {
        self.by_mailbox.iter().enumerate().filter_map(|(index, list)| {
            Some((index, list.iter(&self.posts).count(), self.posts[list.first()?].since))
        })
    }
}

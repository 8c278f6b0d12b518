//! The waits that have not ended, findable by topic, by member and by deadline.
//!
//! Whoever changes the state decides each wait's verdict there and then, under the lock. So a
//! waiter cannot miss a condition that held only briefly, however late it wakes.

use std::collections::BTreeSet;
use std::mem;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::callbacks::{self, Calls, Done};
use super::{MemberId, Verdict};
use crate::error::{Result, Status};
use crate::sync::{Arc, Bell, Instant};

/// Rises with each wait, so it also gives their order. Never 0.
pub type WaitId = u64;

const MAX_WAITS: usize = 1 << 20;

/// What somebody waits for.
pub struct Want<T> {
    pub topic: T,
    /// On whose behalf. The wait ends if that member leaves.
    pub member: Option<MemberId>,
    /// The round, or version, that the caller named.
    pub number: Option<u64>,
}

impl<T> From<T> for Want<T> {
    fn from(topic: T) -> Self {
        Self { topic, member: None, number: None }
    }
}

pub enum Next<T> {
    End(Verdict),
    WaitFor(T),
}

pub enum Waiter {
    Thread(Arc<Bell>),
    Callback(Done, Instant),
}

/// Those who must be told, after unlocking, that their wait has ended.
#[derive(Default)]
#[must_use]
pub struct Ended {
    bells: SmallVec<[Arc<Bell>; 16]>,
    calls: Calls,
}

impl Ended {
    pub fn tell(self) {
        self.bells.iter().for_each(|bell| bell.ring());
        if !self.calls.is_empty() {
            callbacks::run(self.calls);
        }
    }
}

pub struct Waits<T> {
    pending: HashMap<WaitId, (Want<T>, Waiter)>,
    by_topic: BTreeSet<(T, WaitId)>,
    by_member: BTreeSet<(MemberId, WaitId)>,
    /// Callbacks only: a thread keeps its own time.
    by_deadline: BTreeSet<(Instant, WaitId)>,
    /// For threads that have not woken yet.
    uncollected: HashMap<WaitId, Verdict>,
    ended: Option<Ended>,
    last_id: WaitId,
}

impl<T: Ord + Clone> Waits<T> {
    pub fn new() -> Self {
        Self {
            pending: HashMap::default(),
            by_topic: BTreeSet::new(),
            by_member: BTreeSet::new(),
            by_deadline: BTreeSet::new(),
            uncollected: HashMap::default(),
            ended: None,
            last_id: 0,
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.pending.len()
    }

    pub fn check_room(&self) -> Result<()> {
        if self.count() >= MAX_WAITS {
            return Err(Status::Full.with(format!("the limit of {MAX_WAITS} waits is reached")));
        }
        Ok(())
    }

    pub fn add(&mut self, want: Want<T>, next: Next<T>, waiter: Waiter) -> WaitId {
        self.last_id += 1;
        self.place(self.last_id, want, next, waiter);
        self.last_id
    }

    /// False if the wait has ended already.
    pub fn end(&mut self, id: WaitId, verdict: impl FnOnce(&T) -> Verdict) -> bool {
        let Some((want, waiter)) = self.remove(id) else { return false };
        self.tell(id, waiter, verdict(&want.topic));
        true
    }

    /// False unless `id` is a callback wait that has not ended.
    pub fn cancel(&mut self, id: WaitId) -> bool {
        matches!(self.pending.get(&id), Some((_, Waiter::Callback(..))))
            && self.end(id, |_| Status::Cancelled.into())
    }

    /// Ends the oldest wait for `topic`. False if there is none.
    pub fn end_first(&mut self, topic: &T, verdict: &Verdict) -> bool {
        let first = self.ids(topic).next();
        first.is_some_and(|id| self.end(id, |_| verdict.clone()))
    }

    #[inline]
    pub fn end_topic(&mut self, topic: &T, verdict: &Verdict) {
        while self.count() > 0 && self.end_first(topic, verdict) {}
    }

    pub fn end_if(&mut self, verdict: &Verdict, chosen: impl Fn(&T) -> bool) {
        let topics = self.by_topic.iter().filter(|(topic, _)| chosen(topic));
        for id in topics.map(|entry| entry.1).collect::<Vec<_>>() {
            self.end(id, |_| verdict.clone());
        }
    }

    /// Ends the chosen waits of a member who has left.
    pub fn end_member(&mut self, member: MemberId, chosen: impl Fn(&T) -> bool) {
        let ids = self.by_member.range((member, 0)..=(member, WaitId::MAX)).map(|entry| entry.1);
        for id in ids.filter(|id| chosen(&self.pending[id].0.topic)).collect::<Vec<_>>() {
            self.end(id, |_| Verdict::left(member));
        }
    }

    /// Decides again on each wait for `topic`, oldest first.
    pub fn review(&mut self, topic: &T, mut decide: impl FnMut(&Want<T>) -> Result<Next<T>>) {
        for id in self.ids(topic).collect::<SmallVec<[_; 16]>>() {
            let Some((want, waiter)) = self.remove(id) else { continue };
            let next = decide(&want).unwrap_or_else(|error| Next::End(error.into()));
            self.place(id, want, next, waiter);
        }
    }

    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.by_deadline.first().map_or(Instant::NEVER, |entry| entry.0)
    }

    pub fn first_overdue(&self, now: Instant) -> Option<WaitId> {
        self.by_deadline.first().filter(|entry| entry.0 <= now).map(|entry| entry.1)
    }

    /// The verdict of a thread's wait, once it has ended.
    pub fn collect(&mut self, id: WaitId) -> Option<Verdict> {
        self.uncollected.remove(&id)
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    pub fn take_ended(&mut self) -> Ended {
        mem::take(&mut self.ended).unwrap_or_default()
    }

    fn ids(&self, topic: &T) -> impl Iterator<Item = WaitId> {
        let range = (topic.clone(), 0)..=(topic.clone(), WaitId::MAX);
        self.by_topic.range(range).map(|entry| entry.1)
    }

    fn place(&mut self, id: WaitId, want: Want<T>, next: Next<T>, waiter: Waiter) {
        let topic = match next {
            Next::End(verdict) => return self.tell(id, waiter, verdict),
            Next::WaitFor(topic) => topic,
        };
        self.by_topic.insert((topic.clone(), id));
        self.by_member.extend(want.member.map(|member| (member, id)));
        if let Waiter::Callback(_, deadline) = waiter {
            self.by_deadline.extend((deadline != Instant::NEVER).then_some((deadline, id)));
        }
        self.pending.insert(id, (Want { topic, ..want }, waiter));
    }

    fn remove(&mut self, id: WaitId) -> Option<(Want<T>, Waiter)> {
        let (want, waiter) = self.pending.remove(&id)?;
        self.by_topic.remove(&(want.topic.clone(), id));
        if let Some(member) = want.member {
            self.by_member.remove(&(member, id));
        }
        if let Waiter::Callback(_, deadline) = waiter {
            self.by_deadline.remove(&(deadline, id));
        }
        Some((want, waiter))
    }

    fn tell(&mut self, id: WaitId, waiter: Waiter, verdict: Verdict) {
        let ended = self.ended.get_or_insert_default();
        match waiter {
            Waiter::Thread(bell) => {
                self.uncollected.insert(id, verdict);
                ended.bells.push(bell);
            }
            Waiter::Callback(done, _) => ended.calls.push((done, verdict)),
        }
    }
}

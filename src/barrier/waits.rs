//! The waits that have not ended, findable by topic, by member and by deadline.
//!
//! Whoever changes the state decides each wait's verdict there and then, under the lock. So a
//! waiter cannot miss a condition that held only briefly, however late it wakes.

use std::collections::BTreeSet;
use std::hash::{BuildHasherDefault, Hasher};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::callbacks::{self, Call, Calls, Done};
use super::topic::Topic;
use super::verdict::Few;
use super::{MemberId, Verdict};
use crate::error::{Result, Status};
use crate::observe::Durations;
use crate::sync::{Arc, Bell, Instant, ThreadId};

/// Rises with each wait, so it also gives their order. Never 0.
pub type WaitId = u64;

const FEW_IDS: usize = 16;
type Ids = SmallVec<[WaitId; FEW_IDS]>;

const MAX_WAITS: usize = 1 << 20;

/// What somebody waits for.
#[derive(Clone)]
pub struct Want {
    pub topic: Topic,
    /// On whose behalf. The wait ends if that member leaves.
    pub member: Option<MemberId>,
    /// The round, or version, that the caller named.
    pub number: Option<u64>,
}

impl From<Topic> for Want {
    fn from(topic: Topic) -> Self {
        Self { topic, member: None, number: None }
    }
}

pub enum Next {
    End(Verdict),
    WaitFor(Topic),
}

pub enum Waiter {
    Thread(Arc<Bell>),
    Callback { done: Done, deadline: Instant, origin: ThreadId },
}

impl Waiter {
    /// A thread keeps its own time.
    fn deadline(&self) -> Option<u64> {
        match *self {
            Self::Callback { deadline, .. } if deadline != Instant::NEVER => Some(deadline.0),
            _ => None,
        }
    }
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

struct Pending {
    want: Want,
    waiter: Waiter,
    since: Instant,
}

/// Hashes each run of eight ids to neighbouring places. Waits end in about the order of their ids,
/// and in a large crowd each would otherwise miss the cache.
#[derive(Default)]
struct InRuns(u64);

impl Hasher for InRuns {
    fn write_u64(&mut self, id: WaitId) {
        let run = (id / 8).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        // The table takes the place from the low bits, and a tag from the high ones.
        self.0 = (run * 8 + id % 8) | (id << 57);
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("it hashes only ids")
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Those who wait for one topic.
pub struct Crowd<'a> {
    pub topic: &'a Topic,
    pub count: usize,
    /// On whose behalf the first few wait.
    pub members: Vec<MemberId>,
    pub since: Instant,
}

#[derive(Default)]
pub struct Waits {
    pending: std::collections::HashMap<WaitId, Pending, BuildHasherDefault<InRuns>>,
    by_topic: BTreeSet<(Topic, WaitId)>,
    by_member: BTreeSet<(MemberId, WaitId)>,
    /// In nanoseconds, so that the two sets share their code.
    by_deadline: BTreeSet<(u64, WaitId)>,
    /// For threads that have not woken yet.
    uncollected: HashMap<WaitId, Verdict>,
    ended: Option<Ended>,
    last_id: WaitId,
    /// How long the ended waits lasted, by `Topic::label`.
    pub times: Vec<(&'static str, Durations)>,
}

impl Waits {
    pub fn count(&self) -> usize {
        self.pending.len()
    }

    pub fn make_room(&mut self) -> Result<()> {
        if self.count() >= MAX_WAITS {
            return Err(Status::Full.with(format!("the limit of {MAX_WAITS} waits is reached")));
        }
        Ok(self.pending.try_reserve(1)?)
    }

    pub fn add(&mut self, want: Want, next: Next, waiter: Waiter) -> WaitId {
        self.last_id += 1;
        let id = self.last_id;
        match next {
            Next::End(verdict) => self.tell(id, &want.topic, waiter, 0, verdict),
            Next::WaitFor(topic) => {
                self.by_topic.insert((topic.clone(), id));
                self.by_member.extend(want.member.map(|member| (member, id)));
                self.by_deadline.extend(waiter.deadline().map(|deadline| (deadline, id)));
                let want = Want { topic, ..want };
                self.pending.insert(id, Pending { want, waiter, since: Instant::now() });
            }
        }
        id
    }

    /// `None` once the wait has ended.
    pub fn want(&self, id: WaitId) -> Option<&Want> {
        self.pending.get(&id).map(|pending| &pending.want)
    }

    /// False if the wait has ended already.
    pub fn end(&mut self, id: WaitId, verdict: Verdict) -> bool {
        let Some(Pending { want, waiter, since }) = self.pending.remove(&id) else { return false };
        self.by_topic.remove(&(want.topic.clone(), id));
        if let Some(member) = want.member {
            self.by_member.remove(&(member, id));
        }
        if let Some(deadline) = waiter.deadline() {
            self.by_deadline.remove(&(deadline, id));
        }
        self.tell(id, &want.topic, waiter, Instant::now().since(since), verdict);
        true
    }

    /// False unless `id` is a callback wait that has not ended.
    pub fn cancel(&mut self, id: WaitId) -> bool {
        matches!(self.pending.get(&id), Some(Pending { waiter: Waiter::Callback { .. }, .. }))
            && self.end(id, Status::Cancelled.into())
    }

    /// Ends the oldest wait for `topic`. False if there is none.
    pub fn end_first(&mut self, topic: &Topic, verdict: &Verdict) -> bool {
        let first = self.ids(topic).next();
        first.is_some_and(|id| self.end(id, verdict.clone()))
    }

    pub fn end_topic(&mut self, topic: &Topic, verdict: &Verdict) {
        while self.count() > 0 && self.end_first_few(topic, verdict) {}
    }

    /// One search finds as many as `Ids` holds without the heap. False if that was all of them.
    fn end_first_few(&mut self, topic: &Topic, verdict: &Verdict) -> bool {
        let ids: Ids = self.ids(topic).take(FEW_IDS).collect();
        ids.iter().for_each(|&id| _ = self.end(id, verdict.clone()));
        ids.len() == FEW_IDS
    }

    pub fn end_if(&mut self, verdict: &Verdict, chosen: &dyn Fn(&Topic) -> bool) {
        let topics = self.by_topic.iter().filter(|(topic, _)| chosen(topic));
        for id in topics.map(|entry| entry.1).collect::<Ids>() {
            self.end(id, verdict.clone());
        }
    }

    /// Ends the chosen waits of a member who has left.
    pub fn end_member(&mut self, member: MemberId, chosen: &dyn Fn(&Topic) -> bool) {
        let ids = self.by_member.range((member, 0)..=(member, WaitId::MAX)).map(|entry| entry.1);
        for id in ids.filter(|id| chosen(&self.pending[id].want.topic)).collect::<Ids>() {
            self.end(id, Verdict::left(member));
        }
    }

    /// Decides again on each wait for `topic`, oldest first.
    pub fn review(&mut self, topic: &Topic, decide: &mut dyn FnMut(&Want) -> Result<Next>) {
        for id in self.ids(topic).collect::<Ids>() {
            let Some(Pending { want, .. }) = self.pending.get_mut(&id) else { continue };
            match decide(want).unwrap_or_else(|error| Next::End(error.into())) {
                Next::End(verdict) => _ = self.end(id, verdict),
                Next::WaitFor(next) if next == *topic => {}
                Next::WaitFor(next) => {
                    self.by_topic.remove(&(std::mem::replace(&mut want.topic, next.clone()), id));
                    self.by_topic.insert((next, id));
                }
            }
        }
    }

    pub fn next_deadline(&self) -> Instant {
        self.by_deadline.first().map_or(Instant::NEVER, |entry| Instant(entry.0))
    }

    pub fn first_overdue(&self, now: Instant) -> Option<(WaitId, &Want)> {
        let &(_, id) = self.by_deadline.first().filter(|entry| entry.0 <= now.0)?;
        Some((id, self.want(id)?))
    }

    /// The verdict of a thread's wait, once it has ended.
    pub fn collect(&mut self, id: WaitId) -> Option<Verdict> {
        self.uncollected.remove(&id)
    }

    pub fn take_ended(&mut self) -> Option<Ended> {
        // Looking first saves copying it.
        if self.ended.is_some() { self.ended.take() } else { None }
    }

    /// For the first `most` topics.
    pub fn crowds(&self, most: usize) -> Vec<Crowd<'_>> {
        let mut crowds = Vec::<Crowd>::new();
        for (topic, id) in &self.by_topic {
            if crowds.last().is_none_or(|crowd| crowd.topic != topic) {
                if crowds.len() == most {
                    break;
                }
                let since = self.pending[id].since;
                crowds.push(Crowd { topic, count: 0, members: Vec::new(), since });
            }
            let Some(crowd) = crowds.last_mut() else { break };
            crowd.count += 1;
            if crowd.count <= Few::SHOWN {
                crowd.members.extend(self.pending[id].want.member);
            }
        }
        crowds
    }

    fn ids(&self, topic: &Topic) -> impl Iterator<Item = WaitId> {
        let range = (topic.clone(), 0)..=(topic.clone(), WaitId::MAX);
        self.by_topic.range(range).map(|entry| entry.1)
    }

    fn tell(&mut self, id: WaitId, topic: &Topic, waiter: Waiter, waited: u64, verdict: Verdict) {
        times_of(&mut self.times, topic.label()).record(waited);
        let ended = self.ended.get_or_insert_default();
        match waiter {
            Waiter::Thread(bell) => {
                self.uncollected.insert(id, verdict);
                ended.bells.push(bell);
            }
            Waiter::Callback { done, origin, .. } => {
                ended.calls.push_back(Call { done, verdict, origin });
            }
        }
    }
}

pub fn times_of<'a>(
    all: &'a mut Vec<(&'static str, Durations)>,
    label: &'static str,
) -> &'a mut Durations {
    let index = all.iter().position(|entry| entry.0 == label).unwrap_or_else(|| {
        all.push((label, Durations::default()));
        all.len() - 1
    });
    &mut all[index].1
}

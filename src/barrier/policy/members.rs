//! Who the members are, which round it is, and who has arrived.
//!
//! Each member has an index, a small number that is reused after it leaves, and arrivals are a set
//! of indexes. So joining, arriving and leaving take constant time, and nobody is counted twice.
//! Whoever joins a round that has begun is a *joiner*, and counts only once it is admitted.

use foldhash::HashMap;
use slab::Slab;

use super::bit_set::BitSet;
use super::events::{Entry, LAST, Subject, TraceEvent};
use super::verdict::{MemberId, Round, ShortList};
use crate::bail;
use crate::error::{Result, check_limit};
use crate::observe::trace;
use crate::sync::{Arc, Instant};

pub const MAX_MEMBERS: usize = 65_536;

#[derive(Clone, Copy)]
pub struct Member {
    index: usize,
    /// The round that `join` stated.
    pub stated_round: u64,
    /// The first round in which it counts, or `None` for a joiner. Only a monitor's can be later
    /// than the stated one.
    pub first_round: Option<u64>,
}

impl Member {
    pub fn counts(self) -> bool {
        self.first_round.is_some()
    }
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Arrivals {
    /// When the first of those who count came. It means nothing while none counts.
    began: Instant,
    /// How many count in this round. The others are joiners who came early.
    counted: usize,
    indexes: BitSet,
}

impl Arrivals {
    /// Returns false if the member had arrived already.
    pub fn record(&mut self, member: Member, now: Instant) -> bool {
        let is_new = self.indexes.insert(member.index);
        self.set_count(self.counted + usize::from(is_new && member.counts()), now);
        is_new
    }

    /// Returns false if the member had not arrived.
    pub fn withdraw(&mut self, member: Member) -> bool {
        let had_arrived = self.indexes.remove(member.index);
        self.counted -= usize::from(had_arrived && member.counts());
        had_arrived
    }

    pub fn has(&self, member: Member) -> bool {
        self.indexes.contains(member.index)
    }

    /// Whether nobody has arrived, not even a joiner.
    pub fn is_empty(&self) -> bool {
        self.counted == 0 && self.indexes.iter().next().is_none()
    }

    pub fn count(&self) -> usize {
        self.counted
    }

    /// When the first of those who count arrived.
    pub fn began(&self) -> Option<Instant> {
        (self.counted > 0).then_some(self.began)
    }

    fn set_count(&mut self, counted: usize, now: Instant) {
        if self.counted == 0 && counted > 0 {
            self.began = now;
        }
        self.counted = counted;
    }
}

/// How the finished rounds ended.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub completed: u64,
    pub overdue: u64,
    /// These ended by a reset, because all had left, or because a coordinator went on.
    pub abandoned: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct Members {
    round: u64,
    has_begun: bool,
    /// Who most recently came last.
    pub last_member: Option<MemberId>,
    pub outcomes: Outcomes,
    /// Rises with every departure and admission.
    version: u64,
    /// A result says that membership changed if `version` has moved on from this.
    known_version: u64,
    counted: BitSet,
    joiners: BitSet,
    joiner_count: usize,
    /// For each index, the id, and how often that member was the one that the others waited for.
    by_index: Slab<(MemberId, u64)>,
    by_id: HashMap<MemberId, Member>,
    pub events: Vec<TraceEvent>,
}

impl Members {
    pub fn new(ids: &[MemberId]) -> Result<Self> {
        let mut members = Self { round: 1, ..Self::default() };
        for &id in ids {
            members.join(id)?;
        }
        members.known_version = members.version;
        Ok(members)
    }

    /// Takes the members of `fresh`, which is new, and goes on counting rounds.
    pub fn replace(&mut self, mut fresh: Self) {
        let Self { round, outcomes, last_member, .. } = *self;
        for (id, member) in &mut fresh.by_id {
            // A member that stays may yet ask about an earlier round.
            let old = self.by_id.get(id);
            member.stated_round = old.map_or(round, |old| old.stated_round);
            member.first_round = old.and_then(|old| old.first_round).or(Some(round));
            fresh.by_index[member.index].1 = old.map_or(0, |old| self.by_index[old.index].1);
        }
        let (version, events) = (fresh.version + 1, std::mem::take(&mut self.events));
        *self = Self { round, outcomes, last_member, version, events, ..fresh };
    }

    /// Returns the round from which the member counts.
    pub fn join(&mut self, id: MemberId) -> Result<u64> {
        if let Some(Member { stated_round, .. }) = self.by_id.get(&id) {
            bail!(AlreadyExists, "member {id} has joined already, for round {stated_round}");
        }
        check_limit("the member id", id, MemberId::MAX - 1)?;
        if self.len() == MAX_MEMBERS {
            bail!(Full, "member {id} would pass the limit of {MAX_MEMBERS} members");
        }
        let index = self.by_index.insert((id, 0));
        let stated_round = self.round + u64::from(self.has_begun);
        let first_round = (!self.has_begun).then_some(self.round);
        if self.has_begun {
            self.joiners.insert(index);
            self.joiner_count += 1;
        } else {
            self.counted.insert(index);
            self.version += 1;
        }
        self.by_id.insert(id, Member { index, stated_round, first_round });
        Ok(stated_round)
    }

    /// The member's index will be reused, so the caller must withdraw it from all its `Arrivals`.
    pub fn leave(&mut self, id: MemberId) -> Result<Member> {
        let member = self.get(id)?;
        self.by_id.remove(&id);
        self.by_index.remove(member.index);
        self.counted.remove(member.index);
        self.joiner_count -= usize::from(self.joiners.remove(member.index));
        self.version += 1;
        Ok(member)
    }

    pub fn get(&self, id: MemberId) -> Result<Member> {
        match self.by_id.get(&id) {
            Some(&member) => Ok(member),
            None => bail!(NotFound, "no member has id {id}"),
        }
    }

    pub fn round(&self) -> u64 {
        self.round
    }

    /// The earliest round in which the member's next arrival can count.
    pub fn round_of(&self, member: Member) -> u64 {
        self.round + u64::from(!member.counts())
    }

    /// How many there are, joiners included.
    pub fn len(&self) -> usize {
        self.by_index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_index.is_empty()
    }

    /// How many count in this round.
    pub fn expected(&self) -> usize {
        self.len() - self.joiner_count
    }

    pub fn all_in(&self, arrivals: &Arrivals) -> bool {
        arrivals.counted == self.expected() && arrivals.counted > 0
    }

    /// Call this after recording an arrival.
    pub fn note_if_last(&mut self, id: MemberId, member: Member, arrivals: &Arrivals) {
        if member.counts() && self.all_in(arrivals) {
            self.by_index[member.index].1 += 1;
            self.last_member = Some(id);
            self.trace_member(id, member, Entry::Mark(LAST));
        }
    }

    /// Returns the few who have come last most often, and how often.
    pub fn laggards(&self) -> Vec<(MemberId, u64)> {
        let mut worst = Vec::<(MemberId, u64)>::new();
        for (_, &(id, times)) in &self.by_index {
            let place = worst.partition_point(|entry| entry.1 >= times);
            if times > 0 && place < ShortList::SHOWN {
                worst.truncate(ShortList::SHOWN - 1);
                worst.insert(place, (id, times));
            }
        }
        worst
    }

    /// From here on, whoever joins waits for a later round.
    pub fn begin(&mut self) {
        // A needless write would take the cache line from the other cores.
        if !self.has_begun {
            self.has_begun = true;
        }
    }

    /// Forgets this round's arrivals, and keeps those of joiners who came early.
    pub fn clear(&self, arrivals: &mut Arrivals) {
        arrivals.indexes.remove_all(&self.counted);
        arrivals.counted = 0;
    }

    pub fn next_round(&mut self) {
        self.round += 1;
        self.has_begun = false;
    }

    /// Counts the joiners from this round on. If it returns true, `recount` all `Arrivals`.
    pub fn admit(&mut self) -> bool {
        if self.joiner_count == 0 {
            return false;
        }
        for index in std::mem::take(&mut self.joiners).iter() {
            self.counted.insert(index);
            let member = self.by_id.entry(self.by_index[index].0);
            member.and_modify(|member| member.first_round = Some(self.round));
        }
        self.joiner_count = 0;
        self.version += 1;
        true
    }

    pub fn recount(&self, arrivals: &mut Arrivals, now: Instant) {
        arrivals.set_count(arrivals.indexes.count_common(&self.counted), now);
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Later results report only the changes after `version`.
    pub fn acknowledge(&mut self, version: u64) {
        // As in `begin`, this avoids a needless write.
        if self.known_version != version {
            self.known_version = version;
        }
    }

    pub fn report(&self) -> Round {
        let (number, membership_changed) = (self.round, self.version != self.known_version);
        Round { number, member_count: self.expected(), membership_changed, ..Round::default() }
    }

    /// Reports the round, and lists at most `listed` of those who have not arrived.
    pub fn report_missing(&self, arrivals: &Arrivals, listed: usize) -> Round {
        let ids = self.sorted_ids(self.counted.difference(&arrivals.indexes).take(listed));
        let unlisted = self.expected() - arrivals.counted - ids.len();
        Round { missing: (!ids.is_empty()).then(|| Arc::new(ids)), unlisted, ..self.report() }
    }

    /// Returns the first few of those who count and have arrived.
    pub fn arrived(&self, arrivals: &Arrivals) -> Vec<MemberId> {
        self.sorted_ids(arrivals.indexes.difference(&self.joiners).take(ShortList::SHOWN))
    }

    fn sorted_ids(&self, indexes: impl Iterator<Item = usize>) -> Vec<MemberId> {
        let mut ids: Vec<_> = indexes.map(|index| self.by_index[index].0).collect();
        ids.sort_unstable();
        ids
    }

    pub fn trace(&mut self, subject: Subject, round: u64, entry: Entry) {
        if trace::is_on() {
            self.events.push(TraceEvent { subject, round, entry });
        }
    }

    pub fn trace_member(&mut self, id: MemberId, member: Member, entry: Entry) {
        self.trace(Subject::Member { index: member.index, id }, self.round_of(member), entry);
    }

    /// Traces `entry` for each member who has arrived, or for each who has not.
    pub fn trace_all(&mut self, arrivals: &Arrivals, has_arrived: bool, entry: Entry) {
        if trace::is_on() {
            let all = self.counted.iter();
            for index in all.filter(|&index| arrivals.indexes.contains(index) == has_arrived) {
                let subject = Subject::Member { index, id: self.by_index[index].0 };
                self.events.push(TraceEvent { subject, round: self.round, entry });
            }
        }
    }
}

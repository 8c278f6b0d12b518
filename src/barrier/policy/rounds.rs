//! Rounds that end by themselves, as the barrier's and the monitor's do.
//!
//! A round is open until its last member arrives. Then it is *sealed*: its success is certain, and
//! the owner can do its work before anybody hears of it. `finish` starts the next round.

use super::events::{COMPLETION, Entry, MISSING, Subject, WAIT};
use super::history::History;
use super::members::{Arrivals, MAX_MEMBERS, Member, Members};
use super::verdict::{MemberId, Round, Verdict};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::{Instant, Timeout};

/// How long a round may last from its first arrival, and whether the missing are then evicted.
#[derive(Clone, Copy)]
pub struct Limit {
    pub time: Timeout,
    pub evicts: bool,
}

impl Limit {
    pub const NONE: Self = Self { time: Timeout::FOREVER, evicts: false };
}

#[repr(C)]
pub struct Rounds {
    pub arrivals: Arrivals,
    pub members: Members,
    pub limit: Limit,
    /// This is `NEVER` unless the limit is running.
    deadline: Instant,
    /// The result of the running round once it is sealed, and since when it has been.
    pub sealed: Option<(Round, Instant)>,
    pub is_closed: bool,
    pub history: History,
}

impl Rounds {
    pub fn new(members: Members, limit: Limit) -> Result<Self> {
        if limit.evicts && limit.time == Timeout::FOREVER {
            bail!(InvalidArgument, "evict_missing is set, but rounds have no time limit");
        }
        let (arrivals, history) = (Arrivals::default(), History::new(members.len()));
        let (deadline, sealed) = (Instant::NEVER, None);
        Ok(Self { arrivals, members, limit, deadline, sealed, is_closed: false, history })
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed { Err(Status::Closed.into()) } else { Ok(()) }
    }

    pub fn join(&mut self, id: MemberId) -> Result<u64> {
        self.check_open()?;
        self.members.join(id)
    }

    /// Returns the round from which an arrival was withdrawn. An arrival in a sealed round stands.
    pub fn leave(&mut self, id: MemberId) -> Result<Option<u64>> {
        self.check_open()?;
        let member = self.members.leave(id)?;
        if !self.arrivals.withdraw(member) {
            return Ok(None);
        }
        self.members.trace_member(id, member, Entry::End(WAIT));
        if self.sealed.is_some() && member.counts() {
            return Ok(None);
        }
        let round = self.members.round_of(member);
        self.history.note_withdrawal(round, id);
        // Members who keep nobody waiting are not late.
        if self.arrivals.is_empty() {
            self.deadline = Instant::NEVER;
        }
        Ok(Some(round))
    }

    /// Returns the round of the arrival. An arrival that names its round may be repeated.
    pub fn arrive(&mut self, id: MemberId, named: Option<u64>, now: Instant) -> Result<u64> {
        if let Some(finished) = named.filter(|&round| round < self.members.round()) {
            return self.check_took_part(id, finished).map(|()| finished);
        }
        self.check_open()?;
        let member = self.members.get(id)?;
        let round = self.members.round_of(member);
        if let Some(other) = named.filter(|&named| named != round) {
            bail!(InvalidState, "member {id} is due in round {round}, not in round {other}");
        }
        if self.arrivals.record(member, now) {
            self.history.note_arrival(round, id);
            self.begin(now);
            self.members.trace_member(id, member, Entry::Begin(WAIT));
            self.members.note_if_last(id, member, &self.arrivals);
        } else if named.is_none() {
            bail!(InvalidState, "member {id} has arrived in round {round} already");
        }
        Ok(round)
    }

    /// Refuses an id that a finished round did not concern.
    pub fn check_took_part(&self, id: MemberId, round: u64) -> Result<()> {
        let was_missing = || self.history.verdict(round).round.missing().binary_search(&id);
        match self.members.get(id) {
            Ok(member) if member.first_round.is_some_and(|first| first <= round) => Ok(()),
            _ if self.history.was_withdrawn(round, id) || was_missing().is_ok() => Ok(()),
            Ok(_) => bail!(Expired, "member {id} joined too late for round {round}"),
            Err(unknown) => Err(unknown),
        }
    }

    /// Starts the round's limit, unless it is running or no longer matters.
    pub fn begin(&mut self, now: Instant) {
        self.members.begin();
        if self.limit.time != Timeout::FOREVER
            && self.deadline == Instant::NEVER
            && self.sealed.is_none()
        {
            self.deadline = now.after(self.limit.time);
        }
    }

    /// Seals the round if everybody has just arrived.
    pub fn seal(&mut self, now: Instant) -> Option<Round> {
        if !self.members.all_in(&self.arrivals) || self.sealed.is_some() || self.is_closed {
            return None;
        }
        let round = self.members.report();
        self.members.acknowledge(self.members.version());
        self.members.trace(Subject::Rounds, round.number, Entry::Begin(COMPLETION));
        (self.sealed, self.deadline) = (Some((round.clone(), now)), Instant::NEVER);
        Some(round)
    }

    pub fn sealed(&self) -> Option<&Round> {
        self.sealed.as_ref().map(|(round, _)| round)
    }

    /// Returns the verdict on a round that nobody is left to complete.
    pub fn desertion(&self) -> Option<Verdict> {
        (self.members.expected() == 0 && self.sealed.is_none())
            .then(|| Verdict::failure(Status::NoMembers, self.members.report()))
    }

    pub fn deadline(&self) -> Instant {
        if self.is_closed { Instant::NEVER } else { self.deadline }
    }

    pub fn postpone(&mut self, by: Timeout) {
        self.deadline = self.deadline.after(by);
    }

    /// Returns the verdict on a round that has passed its limit, and evicts if that was asked for.
    pub fn expire(&mut self, now: Instant) -> Option<Verdict> {
        if now < self.deadline() {
            return None;
        }
        let mut round = self.progress(MAX_MEMBERS);
        self.members.trace_all(&self.arrivals, false, Entry::Mark(MISSING));
        if self.limit.evicts {
            round.membership_changed = true;
            // This cannot fail, and the missing have no arrivals to withdraw.
            round.missing().iter().for_each(|&id| drop(self.members.leave(id)));
        }
        Some(Verdict::overdue(round))
    }

    /// Ends the round and starts the next. Returns whether it was *plain*: a success with the same
    /// members as the round before.
    pub fn finish(&mut self, verdict: &Verdict) -> bool {
        let is_plain = verdict.outcome.is_ok() && !verdict.round.membership_changed;
        if !is_plain {
            self.history.record(verdict);
        }
        self.members.trace_all(&self.arrivals, true, Entry::End(WAIT));
        if let Some((round, _)) = self.sealed.take() {
            self.members.trace(Subject::Rounds, round.number, Entry::End(COMPLETION));
        }
        let outcomes = &mut self.members.outcomes;
        *match &verdict.outcome {
            Ok(()) => &mut outcomes.completed,
            Err(error) if error.status == Status::MembersMissing => &mut outcomes.overdue,
            Err(_) => &mut outcomes.abandoned,
        } += 1;
        self.deadline = Instant::NEVER;
        self.members.clear(&mut self.arrivals);
        self.members.next_round();
        is_plain
    }

    /// Lets the joiners into the round that `finish` has just started.
    pub fn admit(&mut self, now: Instant) {
        if self.members.admit() {
            self.members.recount(&mut self.arrivals, now);
            if self.arrivals.count() > 0 {
                self.begin(now);
            }
        }
    }

    /// Returns what a member, or an onlooker, is told about `round`, or `None` if it must wait on.
    pub fn verdict(&self, id: Option<MemberId>, round: u64) -> Option<Verdict> {
        match id {
            Some(id) if self.history.was_withdrawn(round, id) => Some(Verdict::left(id)),
            _ if round < self.members.round() => Some(self.history.verdict(round)),
            _ => None,
        }
    }

    pub fn has_arrived(&self, member: Member, round: u64) -> bool {
        self.arrivals.has(member) && self.members.round_of(member) == round
    }

    /// Reports the running round, and lists at most `listed` of those who have not arrived.
    pub fn progress(&self, listed: usize) -> Round {
        self.members.report_missing(&self.arrivals, listed)
    }
}

//! The coordinator's rules: who gets through, and whose wait each change ends.
//!
//! `V` is whatever the host publishes. Handlers and values may run the host's destructors, so the
//! last reference to one is never dropped here.

pub mod phases;
pub mod variables;

use super::condition::{Condition, Next, Want};
use super::events::{ARRIVAL, Entry, HANDLER, OPEN, Subject};
use super::interface::Policy;
use super::members::{Arrivals, MAX_MEMBERS, Members};
use super::rounds::Rounds;
use super::verdict::{MemberId, Round, Verdict};
use super::waitlist::Waitlist;
use crate::bail;
use crate::error::{Result, Status, check_limit};
use crate::observe::trace;
use crate::sync::{Arc, Instant};
use phases::Phases;
use variables::Variables;

/// What a caller can wait for, apart from a handler and a variable's value.
#[derive(Clone, Copy)]
pub enum Until<'a> {
    Open(&'a str),
    /// The phase is open, and the member's arrival is recorded in the same step.
    Arrive {
        phase: &'a str,
        member: MemberId,
        round: Option<u64>,
    },
    AllArrived(&'a str),
    /// No handler of the phase runs, and none is about to.
    Idle(&'a str),
    AllRead(&'a str),
    Members(usize),
}

pub struct CoordinatorPolicy<V> {
    pub members: Members,
    pub phases: Phases,
    pub variables: Variables<V>,
    pub open: Option<usize>,
    has_opened_this_round: bool,
    /// The members' version when the server last heard that all had arrived.
    reported_version: u64,
    pub departures: u64,
    pub is_closed: bool,
}

impl<V> CoordinatorPolicy<V> {
    pub fn new(members: Members) -> Self {
        Self {
            reported_version: members.version(),
            members,
            phases: Phases::default(),
            variables: Variables::default(),
            open: None,
            has_opened_this_round: false,
            departures: 0,
            is_closed: false,
        }
    }

    pub fn if_open(&mut self) -> Result<&mut Self> {
        if self.is_closed { Err(Status::Closed.into()) } else { Ok(self) }
    }

    /// When the running round had its first arrival, in any phase.
    pub fn began(&self) -> Option<Instant> {
        let first = self.phases.all.iter().filter_map(|phase| phase.arrivals.began()).min();
        first.filter(|_| !self.is_closed)
    }

    pub fn want(&self, until: Until) -> Result<Want> {
        let condition = match until {
            Until::Arrive { phase, member, round } => {
                let condition = Condition::Arrive(self.phases.index(phase)?);
                return Ok(Want { condition, member: Some(member), number: round });
            }
            Until::Open(phase) => Condition::Open(self.phases.index(phase)?),
            Until::AllArrived(phase) => Condition::AllArrived(self.phases.index(phase)?),
            Until::Idle(phase) => Condition::Idle(self.phases.index(phase)?),
            Until::AllRead(name) => Condition::AllRead(name.into()),
            Until::Members(count) => {
                check_limit("count", count, MAX_MEMBERS)?;
                Condition::Members(count)
            }
        };
        Ok(condition.into())
    }

    pub fn join(&mut self, id: MemberId, waits: &mut Waitlist) -> Result<u64> {
        let round = self.members.join(id)?;
        waits.end_all(&Condition::Members(self.members.len()), &self.success());
        Ok(round)
    }

    pub fn leave(&mut self, id: MemberId, waits: &mut Waitlist) -> Result<()> {
        let member = self.members.leave(id)?;
        self.departures += 1;
        waits.end_member(id, |_| true);
        for index in 0..self.phases.all.len() {
            let phase = &mut self.phases.all[index];
            phase.arrivals.withdraw(member);
            phase.last_arrivals.withdraw(member);
            self.check_arrivals(index, waits);
        }
        for (name, entry) in &mut self.variables.by_name {
            entry.readers.withdraw(member);
            check_readers(&self.members, name, entry, waits);
        }
        Ok(())
    }

    /// Closes the open phase, and opens `phase` if there is one.
    pub fn open(&mut self, phase: Option<&str>, waits: &mut Waitlist) -> Result<()> {
        let phase = phase.map(|name| self.phases.index(name)).transpose()?;
        // Whoever joins after a phase of this round has closed could never arrive in it.
        if self.has_opened_this_round && phase != self.open {
            self.members.begin();
        }
        self.has_opened_this_round |= phase.is_some();
        for (traced, entry) in [(self.open, Entry::End(OPEN)), (phase, Entry::Begin(OPEN))] {
            if let Some(index) = traced.filter(|_| phase != self.open) {
                self.members.trace(Subject::Phase(index), self.members.round(), entry);
            }
        }
        self.open = phase;
        if let Some(phase) = phase {
            self.review_gate(phase, waits);
        }
        Ok(())
    }

    pub fn next_round(&mut self, waits: &mut Waitlist) -> u64 {
        let mut attended =
            self.phases.all.iter().filter(|phase| phase.arrivals.count() > 0).peekable();
        if attended.peek().is_some() && attended.all(|phase| self.members.all_in(&phase.arrivals)) {
            self.members.outcomes.completed += 1;
        } else {
            self.members.outcomes.abandoned += 1;
        }
        for phase in &mut self.phases.all {
            std::mem::swap(&mut phase.arrivals, &mut phase.last_arrivals);
            self.members.clear(&mut phase.arrivals);
        }
        self.members.acknowledge(self.reported_version);
        self.members.next_round();
        self.has_opened_this_round = false;
        if self.members.admit() {
            for (name, entry) in &mut self.variables.by_name {
                self.members.recount(&mut entry.readers, waits.now);
                check_readers(&self.members, name, entry, waits);
            }
        }
        (0..self.phases.all.len()).for_each(|phase| self.review_gate(phase, waits));
        self.members.round()
    }

    /// Returns the key for `end_handler`.
    pub fn begin_handler(&mut self, index: usize, member: Option<MemberId>, now: Instant) -> usize {
        self.trace_member(member, Entry::Begin(HANDLER));
        self.phases.all[index].handlers.insert((member, now))
    }

    pub fn end_handler(
        &mut self,
        index: usize,
        key: usize,
        has_failed: bool,
        waits: &mut Waitlist,
    ) {
        let phase = &mut self.phases.all[index];
        let (member, since) = phase.handlers.remove(key);
        phase.handler_times.record(waits.now.since(since));
        phase.failures += u64::from(has_failed);
        self.trace_member(member, Entry::End(HANDLER));
        self.free_slot(index, waits);
    }

    fn trace_member(&mut self, id: Option<MemberId>, entry: Entry) {
        let Some(id) = id.filter(|_| trace::is_on()) else { return };
        if let Ok(member) = self.members.get(id) {
            self.members.trace_member(id, member, entry);
        }
    }

    /// The slot passes straight to the oldest waiter, so nobody can overtake.
    fn free_slot(&mut self, index: usize, waits: &mut Waitlist) {
        let success = self.success();
        if !waits.end_first(&Condition::Slot(index), &success) {
            self.phases.all[index].running -= 1;
            if self.phases.all[index].running == 0 {
                waits.end_all(&Condition::Idle(index), &success);
            }
        }
    }

    pub fn publish(
        &mut self,
        name: &str,
        phase: Option<&str>,
        value: &Arc<V>,
        waits: &mut Waitlist,
    ) -> Result<u64> {
        let phase = phase.map(|phase| self.phases.options(phase)).transpose()?.map(|found| found.1);
        let version = self.variables.publish(name, phase, value)?;
        self.review(Condition::Published(name.into()), waits);
        Ok(version)
    }

    pub fn mark_read(
        &mut self,
        name: &str,
        id: MemberId,
        named: Option<u64>,
        waits: &mut Waitlist,
    ) -> Result<()> {
        let member = self.members.get(id)?;
        let entry = self.variables.entry(name)?;
        let version = entry.variable.version;
        match named {
            Some(earlier) if earlier < version => return Ok(()),
            Some(later) if later > version => {
                bail!(InvalidState, "the variable {name:?} has version {version}, not {later}")
            }
            _ => {}
        }
        if !entry.readers.record(member, waits.now) && named.is_none() {
            bail!(InvalidState, "member {id} has read the variable {name:?} already");
        }
        check_readers(&self.members, name, entry, waits);
        Ok(())
    }

    /// Returns what must be dropped after unlocking.
    pub fn withdraw(
        &mut self,
        name: Option<&str>,
        waits: &mut Waitlist,
    ) -> Result<impl Sized + use<V>> {
        let removed = self.variables.remove(name)?;
        for (name, _) in &removed {
            waits.review(&Condition::AllRead(name.clone()), |_| Err(variables::withdrawn(name)));
        }
        Ok(removed)
    }

    fn success(&self) -> Verdict {
        Verdict::success(self.members.report())
    }

    fn review(&mut self, condition: Condition, waits: &mut Waitlist) {
        let now = waits.now;
        waits.review(&condition, |want| self.attempt(want, now));
    }

    fn review_gate(&mut self, phase: usize, waits: &mut Waitlist) {
        for condition in [Condition::Gate(phase), Condition::Arrive(phase), Condition::Open(phase)]
        {
            self.review(condition, waits);
        }
    }

    fn check_arrivals(&mut self, phase: usize, waits: &mut Waitlist) {
        if attendance(&self.members, &self.phases.all[phase].arrivals).is_some() {
            self.review(Condition::AllArrived(phase), waits);
        }
    }

    /// Whether the round that `want` is meant for is the running one, rather than the next.
    fn is_due(&self, want: &Want) -> Result<bool> {
        let running = self.members.round();
        let member = want.member.map(|id| self.members.get(id)).transpose()?;
        let earliest = member.map_or(running, |member| self.members.round_of(member));
        match want.number.unwrap_or(earliest) {
            round if round < earliest => bail!(Expired, "it is too late for round {round}"),
            round if round > running + 1 => {
                bail!(InvalidState, "round {round} is not next after {running}")
            }
            round => Ok(round == running),
        }
    }

    fn arrive(&mut self, index: usize, id: MemberId, want: &Want, now: Instant) -> Result<Next> {
        let (member, running) = (self.members.get(id)?, self.members.round());
        let phase = &self.phases.all[index];
        match want.number {
            Some(number) if number == running && phase.arrivals.has(member) => {
                return Ok(Next::End(self.success()));
            }
            Some(number) if number == running - 1 && phase.last_arrivals.has(member) => {
                return Ok(Next::End(Verdict::success(Round { number, ..self.members.report() })));
            }
            _ => {}
        }
        if !self.is_due(want)? || self.open != Some(index) {
            return Ok(Next::WaitFor(Condition::Arrive(index)));
        }
        let phase = &mut self.phases.all[index];
        if !phase.arrivals.record(member, now) {
            let name = &phase.name;
            bail!(InvalidState, "member {id} has arrived in {name:?} of round {running} already");
        }
        self.members.trace_member(id, member, Entry::Mark(ARRIVAL));
        self.members.note_if_last(id, member, &phase.arrivals);
        self.members.begin();
        Ok(Next::End(self.success()))
    }

    fn admit(&mut self, index: usize, want: &Want) -> Result<Next> {
        let is_due = self.is_due(want)?;
        let phase = &mut self.phases.all[index];
        if phase.options.is_gated && (!is_due || self.open != Some(index)) {
            return Ok(Next::WaitFor(Condition::Gate(index)));
        }
        if phase.running == phase.options.max_running {
            return Ok(Next::WaitFor(Condition::Slot(index)));
        }
        phase.running += 1;
        Ok(Next::End(self.success()))
    }
}

/// Returns the verdict of a wait for `arrivals`, or `None` while somebody is missing.
fn attendance(members: &Members, arrivals: &Arrivals) -> Option<Verdict> {
    if members.expected() == 0 {
        return Some(Verdict::failure(Status::NoMembers, members.report()));
    }
    members.all_in(arrivals).then(|| Verdict::success(members.report()))
}

fn check_readers<V>(
    members: &Members,
    name: &str,
    entry: &variables::Entry<V>,
    waits: &mut Waitlist,
) {
    if let Some(verdict) = attendance(members, &entry.readers) {
        waits.end_all(&Condition::AllRead(name.into()), &verdict);
    }
}

impl<V> Policy for CoordinatorPolicy<V> {
    fn members(&mut self) -> &mut Members {
        &mut self.members
    }

    fn rounds(&mut self) -> Option<&mut Rounds> {
        None
    }

    fn attempt(&mut self, want: &Want, now: Instant) -> Result<Next> {
        self.if_open()?;
        let success_if = |holds: bool, state: &Self| holds.then(|| state.success());
        let verdict = match (&want.condition, want.member) {
            (&Condition::Arrive(phase), Some(member)) => {
                return self.arrive(phase, member, want, now);
            }
            (&Condition::Gate(phase), _) => return self.admit(phase, want),
            (&Condition::Open(phase), _) => success_if(self.open == Some(phase), self),
            (&Condition::Idle(phase), _) => success_if(self.phases.all[phase].running == 0, self),
            (&Condition::Members(count), _) => success_if(self.members.len() >= count, self),
            (Condition::Published(name), _) => {
                let version = self.variables.by_name.get(name).map(|it| it.variable.version);
                success_if(version > want.number, self)
            }
            (Condition::AllRead(name), _) => {
                attendance(&self.members, &self.variables.entry(name)?.readers)
            }
            (&Condition::AllArrived(phase), _) => {
                let verdict = attendance(&self.members, &self.phases.all[phase].arrivals);
                if verdict.as_ref().is_some_and(|verdict| verdict.outcome.is_ok()) {
                    self.reported_version = self.members.version();
                }
                verdict
            }
            _ => None,
        };
        Ok(verdict.map_or_else(|| Next::WaitFor(want.condition.clone()), Next::End))
    }

    fn progress(&self, condition: &Condition, listed: usize) -> Round {
        let arrivals = match condition {
            Condition::AllArrived(phase) => Some(&self.phases.all[*phase].arrivals),
            Condition::AllRead(name) => {
                self.variables.by_name.get(name).map(|entry| &entry.readers)
            }
            _ => None,
        };
        arrivals.map_or_else(|| self.members.report(), |it| self.members.report_missing(it, listed))
    }

    fn settle(&mut self, waits: &mut Waitlist) -> Option<Round> {
        self.check_arrivals(self.open?, waits);
        None
    }

    fn close(&mut self, verdict: &Verdict, waits: &mut Waitlist) {
        self.is_closed = true;
        waits.end_if(verdict, |_| true);
    }
}

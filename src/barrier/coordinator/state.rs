//! The coordinator's rules: who gets through, and whose wait each change ends.

use super::Condition;
use super::phases::Phases;
use super::variables::{self, Entry, Variables};
use crate::bail;
use crate::barrier::hub::Rules;
use crate::barrier::roster::{Arrivals, Census, Roster};
use crate::barrier::waits::{Next, Want};
use crate::barrier::{MAX_MEMBERS, MemberId, Round, Verdict};
use crate::error::{Result, Status, check_limit};
use crate::sync::Arc;

type Waits = crate::barrier::waits::Waits<Topic>;

/// Numbers are indexes of phases, except in `Clients`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Open(usize),
    Arrive(usize),
    /// A request waits at the gate, and then for a slot, whatever the gate does meanwhile.
    Gate(usize),
    Slot(usize),
    Idle(usize),
    AllArrived(usize),
    Published(Box<str>),
    AllRead(Box<str>),
    Clients(usize),
}

pub struct State<V> {
    roster: Roster,
    pub phases: Phases,
    pub variables: Variables<V>,
    open: Option<usize>,
    has_opened_this_round: bool,
    /// The roster's version when the server last heard that all had arrived.
    reported_version: u64,
    pub departures: u64,
    pub is_closed: bool,
}

impl<V> State<V> {
    pub fn new(roster: Roster) -> Self {
        Self {
            reported_version: roster.version(),
            roster,
            phases: Phases::default(),
            variables: Variables::new(),
            open: None,
            has_opened_this_round: false,
            departures: 0,
            is_closed: false,
        }
    }

    pub fn if_open(&mut self) -> Result<&mut Self> {
        if self.is_closed { Err(Status::Closed.into()) } else { Ok(self) }
    }

    pub fn census(&self) -> Census {
        self.roster.census(self.open.map_or(0, |phase| self.phases.all[phase].arrivals.count()))
    }

    pub fn want(&self, condition: Condition) -> Result<Want<Topic>> {
        let topic = match condition {
            Condition::Arrive { phase, client, round } => {
                let topic = Topic::Arrive(self.phases.index(phase)?);
                return Ok(Want { topic, member: Some(client), number: round });
            }
            Condition::Open(phase) => Topic::Open(self.phases.index(phase)?),
            Condition::AllArrived(phase) => Topic::AllArrived(self.phases.index(phase)?),
            Condition::Idle(kind) => Topic::Idle(self.phases.index(kind)?),
            Condition::AllRead(name) => Topic::AllRead(name.into()),
            Condition::Clients(count) => {
                check_limit("count", count, MAX_MEMBERS)?;
                Topic::Clients(count)
            }
        };
        Ok(topic.into())
    }

    pub fn join(&mut self, client: MemberId, waits: &mut Waits) -> Result<u64> {
        let round = self.roster.join(client)?;
        waits.end_topic(&Topic::Clients(self.roster.len()), &self.success());
        Ok(round)
    }

    pub fn leave(&mut self, client: MemberId, waits: &mut Waits) -> Result<()> {
        let seat = self.roster.leave(client)?;
        self.departures += 1;
        waits.end_member(client, |_| true);
        for index in 0..self.phases.all.len() {
            let phase = &mut self.phases.all[index];
            phase.arrivals.withdraw(seat);
            phase.last_arrivals.withdraw(seat);
            self.check_arrivals(index, waits);
        }
        for (name, entry) in &mut self.variables.by_name {
            entry.readers.withdraw(seat);
            check_readers(&self.roster, name, entry, waits);
        }
        Ok(())
    }

    pub fn open(&mut self, phase: Option<&str>, waits: &mut Waits) -> Result<()> {
        let phase = phase.map(|name| self.phases.index(name)).transpose()?;
        // Whoever joins after a phase of this round has closed could never arrive in it.
        if self.has_opened_this_round && phase != self.open {
            self.roster.begin();
        }
        self.has_opened_this_round |= phase.is_some();
        self.open = phase;
        if let Some(phase) = phase {
            self.review_gate(phase, waits);
        }
        Ok(())
    }

    pub fn reset(&mut self, waits: &mut Waits) -> u64 {
        for phase in &mut self.phases.all {
            std::mem::swap(&mut phase.arrivals, &mut phase.last_arrivals);
            self.roster.clear(&mut phase.arrivals);
        }
        self.roster.acknowledge(self.reported_version);
        self.roster.next_round();
        self.has_opened_this_round = false;
        if self.roster.admit() {
            for (name, entry) in &mut self.variables.by_name {
                self.roster.recount(&mut entry.readers);
                check_readers(&self.roster, name, entry, waits);
            }
        }
        (0..self.phases.all.len()).for_each(|phase| self.review_gate(phase, waits));
        self.roster.round()
    }

    /// The slot passes straight to the oldest waiter, so nobody can overtake.
    pub fn free_slot(&mut self, index: usize, waits: &mut Waits) {
        let success = self.success();
        if !waits.end_first(&Topic::Slot(index), &success) {
            self.phases.all[index].running -= 1;
            if self.phases.all[index].running == 0 {
                waits.end_topic(&Topic::Idle(index), &success);
            }
        }
    }

    pub fn publish(
        &mut self,
        name: &str,
        kind: Option<&str>,
        value: &Arc<V>,
        waits: &mut Waits,
    ) -> Result<u64> {
        let kind = kind.map(|kind| self.phases.kind(kind)).transpose()?.map(|found| found.1);
        let version = self.variables.publish(name, kind, value)?;
        waits.review(&Topic::Published(name.into()), |want| self.attempt(want));
        Ok(version)
    }

    pub fn mark_read(
        &mut self,
        name: &str,
        client: MemberId,
        named: Option<u64>,
        waits: &mut Waits,
    ) -> Result<()> {
        let seat = self.roster.seat(client)?;
        let entry = self.variables.entry(name)?;
        let version = entry.variable.version;
        match named {
            Some(earlier) if earlier < version => return Ok(()),
            Some(later) if later > version => {
                bail!(InvalidState, "the variable {name:?} has version {version}, not {later}")
            }
            _ => {}
        }
        if !entry.readers.record(seat) && named.is_none() {
            bail!(InvalidState, "client {client} has read the variable {name:?} already");
        }
        check_readers(&self.roster, name, entry, waits);
        Ok(())
    }

    /// Returns what must be dropped after unlocking.
    pub fn withdraw(
        &mut self,
        name: Option<&str>,
        waits: &mut Waits,
    ) -> Result<impl Sized + use<V>> {
        let removed = self.variables.remove(name)?;
        for (name, _) in &removed {
            waits.review(&Topic::AllRead(name.clone()), |_| Err(variables::withdrawn(name)));
        }
        Ok(removed)
    }

    fn success(&self) -> Verdict {
        Verdict::success(self.roster.report())
    }

    fn review_gate(&mut self, phase: usize, waits: &mut Waits) {
        for topic in [Topic::Gate(phase), Topic::Arrive(phase), Topic::Open(phase)] {
            waits.review(&topic, |want| self.attempt(want));
        }
    }

    fn check_arrivals(&mut self, phase: usize, waits: &mut Waits) {
        if attendance(&self.roster, &self.phases.all[phase].arrivals).is_some() {
            waits.review(&Topic::AllArrived(phase), |want| self.attempt(want));
        }
    }

    /// Whether the round that `want` is meant for is the running one, rather than the next.
    fn is_due(&self, want: &Want<Topic>) -> Result<bool> {
        let now = self.roster.round();
        let seat = want.member.map(|client| self.roster.seat(client)).transpose()?;
        let earliest = seat.map_or(now, |seat| self.roster.round_of(seat));
        match want.number.unwrap_or(earliest) {
            round if round < earliest => bail!(Expired, "it is too late for round {round}"),
            round if round > now + 1 => {
                bail!(InvalidState, "round {round} is not next after {now}")
            }
            round => Ok(round == now),
        }
    }

    fn arrive(
        &mut self,
        index: usize,
        client: MemberId,
        want: &Want<Topic>,
    ) -> Result<Next<Topic>> {
        let (seat, now) = (self.roster.seat(client)?, self.roster.round());
        let phase = &self.phases.all[index];
        match want.number {
            Some(number) if number == now && phase.arrivals.has(seat) => {
                return Ok(Next::End(self.success()));
            }
            Some(number) if number == now - 1 && phase.last_arrivals.has(seat) => {
                return Ok(Next::End(Verdict::success(Round { number, ..self.roster.report() })));
            }
            _ => {}
        }
        if !self.is_due(want)? || self.open != Some(index) {
            return Ok(Next::WaitFor(Topic::Arrive(index)));
        }
        let phase = &mut self.phases.all[index];
        if !phase.arrivals.record(seat) {
            let name = phase.kind.name.to_string_lossy();
            bail!(InvalidState, "client {client} has arrived in {name:?} of round {now} already");
        }
        self.roster.begin();
        Ok(Next::End(self.success()))
    }

    fn admit(&mut self, index: usize, want: &Want<Topic>) -> Result<Next<Topic>> {
        let is_due = self.is_due(want)?;
        let phase = &mut self.phases.all[index];
        if phase.kind.is_gated && (!is_due || self.open != Some(index)) {
            return Ok(Next::WaitFor(Topic::Gate(index)));
        }
        if phase.running == phase.kind.max_running {
            return Ok(Next::WaitFor(Topic::Slot(index)));
        }
        phase.running += 1;
        Ok(Next::End(self.success()))
    }
}

/// The verdict of a wait for `arrivals`, or `None` while somebody is missing.
fn attendance(roster: &Roster, arrivals: &Arrivals) -> Option<Verdict> {
    if roster.expected() == 0 {
        return Some(Verdict::failure(Status::NoMembers, roster.report()));
    }
    roster.all_in(arrivals).then(|| Verdict::success(roster.report()))
}

fn check_readers<V>(roster: &Roster, name: &str, entry: &Entry<V>, waits: &mut Waits) {
    if let Some(verdict) = attendance(roster, &entry.readers) {
        waits.end_topic(&Topic::AllRead(name.into()), &verdict);
    }
}

impl<V> Rules for State<V> {
    type Topic = Topic;

    fn attempt(&mut self, want: &Want<Topic>) -> Result<Next<Topic>> {
        self.if_open()?;
        let success_if = |holds: bool, state: &Self| holds.then(|| state.success());
        let verdict = match (&want.topic, want.member) {
            (&Topic::Arrive(phase), Some(client)) => return self.arrive(phase, client, want),
            (&Topic::Gate(phase), _) => return self.admit(phase, want),
            (&Topic::Open(phase), _) => success_if(self.open == Some(phase), self),
            (&Topic::Idle(phase), _) => success_if(self.phases.all[phase].running == 0, self),
            (&Topic::Clients(count), _) => success_if(self.roster.len() >= count, self),
            (Topic::Published(name), _) => {
                let version = self.variables.by_name.get(name).map(|it| it.variable.version);
                success_if(version > want.number, self)
            }
            (Topic::AllRead(name), _) => {
                attendance(&self.roster, &self.variables.entry(name)?.readers)
            }
            (&Topic::AllArrived(phase), _) => {
                let verdict = attendance(&self.roster, &self.phases.all[phase].arrivals);
                if verdict.as_ref().is_some_and(|verdict| verdict.outcome.is_ok()) {
                    self.reported_version = self.roster.version();
                }
                verdict
            }
            (Topic::Slot(_) | Topic::Arrive(_), _) => None,
        };
        Ok(verdict.map_or_else(|| Next::WaitFor(want.topic.clone()), Next::End))
    }

    fn progress(&self, topic: &Topic) -> Round {
        let arrivals = match topic {
            Topic::AllArrived(phase) => Some(&self.phases.all[*phase].arrivals),
            Topic::AllRead(name) => self.variables.by_name.get(name).map(|entry| &entry.readers),
            _ => None,
        };
        arrivals.map_or_else(|| self.roster.report(), |it| self.roster.report_missing(it))
    }

    fn settle(&mut self, waits: &mut Waits) {
        if let Some(phase) = self.open {
            self.check_arrivals(phase, waits);
        }
    }
}

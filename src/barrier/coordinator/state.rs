//! The coordinator's rules: who gets through, and whose wait each change ends.

use super::Condition;
use super::phases::Phases;
use super::variables::{self, Entry, Variables};
use crate::bail;
use crate::barrier::hub::Rules;
use crate::barrier::roster::{Arrivals, Census, Roster};
use crate::barrier::timeline::{self, ARRIVAL, HANDLER, OPEN};
use crate::barrier::topic::Topic;
use crate::barrier::waits::{Next, Waits, Want};
use crate::barrier::{MAX_MEMBERS, MemberId, Round, Verdict};
use crate::error::{Result, Status, check_limit};
use crate::observe::trace;
use crate::sync::{Arc, Instant};

pub struct State<V> {
    pub roster: Roster,
    pub phases: Phases,
    pub variables: Variables<V>,
    pub open: Option<usize>,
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
        let none = Arrivals::default();
        let arrivals = self.open.map_or(&none, |phase| &self.phases.all[phase].arrivals);
        let open_ns = self.began().map_or(0, |began| Instant::now().since(began));
        Census { open_ns, ..self.roster.census(arrivals) }
    }

    /// When the round had its first arrival, in any phase.
    pub fn began(&self) -> Option<Instant> {
        self.phases.all.iter().filter_map(|phase| phase.arrivals.began()).min()
    }

    pub fn want(&self, condition: Condition) -> Result<Want> {
        let topic = match condition {
            Condition::Arrive { phase, member, round } => {
                let topic = Topic::Arrive(self.phases.index(phase)?);
                return Ok(Want { topic, member: Some(member), number: round });
            }
            Condition::Open(phase) => Topic::Open(self.phases.index(phase)?),
            Condition::AllArrived(phase) => Topic::AllArrived(self.phases.index(phase)?),
            Condition::Idle(phase) => Topic::Idle(self.phases.index(phase)?),
            Condition::AllRead(name) => Topic::AllRead(name.into()),
            Condition::Members(count) => {
                check_limit("count", count, MAX_MEMBERS)?;
                Topic::Members(count)
            }
        };
        Ok(topic.into())
    }

    pub fn join(&mut self, member: MemberId, waits: &mut Waits) -> Result<u64> {
        let round = self.roster.join(member)?;
        waits.end_topic(&Topic::Members(self.roster.len()), &self.success());
        Ok(round)
    }

    pub fn leave(&mut self, member: MemberId, waits: &mut Waits) -> Result<()> {
        let seat = self.roster.leave(member)?;
        self.departures += 1;
        waits.end_member(member, &|_| true);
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
        if trace::is_on() && phase != self.open {
            self.trace_phase(self.open, timeline::Entry::End(OPEN));
            self.trace_phase(phase, timeline::Entry::Begin(OPEN));
        }
        self.open = phase;
        if let Some(phase) = phase {
            self.review_gate(phase, waits);
        }
        Ok(())
    }

    pub fn next_round(&mut self, waits: &mut Waits) -> u64 {
        let mut attended =
            self.phases.all.iter().filter(|phase| phase.arrivals.count() > 0).peekable();
        if attended.peek().is_some() && attended.all(|phase| self.roster.all_in(&phase.arrivals)) {
            self.roster.outcomes.completed += 1;
        } else {
            self.roster.outcomes.abandoned += 1;
        }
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

    /// Returns the key for `end_handler`.
    pub fn begin_handler(&mut self, index: usize, member: Option<MemberId>) -> usize {
        self.trace_member(member, timeline::Entry::Begin(HANDLER));
        self.phases.all[index].handlers.insert((member, Instant::now()))
    }

    pub fn end_handler(&mut self, index: usize, key: usize, has_failed: bool, waits: &mut Waits) {
        let phase = &mut self.phases.all[index];
        let (member, since) = phase.handlers.remove(key);
        phase.handler_times.record(Instant::now().since(since));
        phase.failures += u64::from(has_failed);
        self.trace_member(member, timeline::Entry::End(HANDLER));
        self.free_slot(index, waits);
    }

    fn trace_member(&mut self, member: Option<MemberId>, entry: timeline::Entry) {
        let Some(member) = member.filter(|_| trace::is_on()) else { return };
        if let Ok(seat) = self.roster.seat(member) {
            self.roster.trace(seat, member, entry);
        }
    }

    fn trace_phase(&self, index: Option<usize>, entry: timeline::Entry) {
        if let Some(phase) = index.map(|index| &self.phases.all[index]) {
            let (timeline, round) = (&self.roster.timeline, self.roster.round());
            timeline.on(&phase.track, format_args!("phase {}", phase.name), round, entry);
        }
    }

    /// The slot passes straight to the oldest waiter, so nobody can overtake.
    fn free_slot(&mut self, index: usize, waits: &mut Waits) {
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
        phase: Option<&str>,
        value: &Arc<V>,
        waits: &mut Waits,
    ) -> Result<u64> {
        let phase = phase.map(|phase| self.phases.options(phase)).transpose()?.map(|found| found.1);
        let version = self.variables.publish(name, phase, value)?;
        waits.review(&Topic::Published(name.into()), &mut |want| self.attempt(want));
        Ok(version)
    }

    pub fn mark_read(
        &mut self,
        name: &str,
        member: MemberId,
        named: Option<u64>,
        waits: &mut Waits,
    ) -> Result<()> {
        let seat = self.roster.seat(member)?;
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
            bail!(InvalidState, "member {member} has read the variable {name:?} already");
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
            waits.review(&Topic::AllRead(name.clone()), &mut |_| Err(variables::withdrawn(name)));
        }
        Ok(removed)
    }

    fn success(&self) -> Verdict {
        Verdict::success(self.roster.report())
    }

    fn review_gate(&mut self, phase: usize, waits: &mut Waits) {
        for topic in [Topic::Gate(phase), Topic::Arrive(phase), Topic::Open(phase)] {
            waits.review(&topic, &mut |want| self.attempt(want));
        }
    }

    fn check_arrivals(&mut self, phase: usize, waits: &mut Waits) {
        if attendance(&self.roster, &self.phases.all[phase].arrivals).is_some() {
            waits.review(&Topic::AllArrived(phase), &mut |want| self.attempt(want));
        }
    }

    /// Whether the round that `want` is meant for is the running one, rather than the next.
    fn is_due(&self, want: &Want) -> Result<bool> {
        let now = self.roster.round();
        let seat = want.member.map(|member| self.roster.seat(member)).transpose()?;
        let earliest = seat.map_or(now, |seat| self.roster.round_of(seat));
        match want.number.unwrap_or(earliest) {
            round if round < earliest => bail!(Expired, "it is too late for round {round}"),
            round if round > now + 1 => {
                bail!(InvalidState, "round {round} is not next after {now}")
            }
            round => Ok(round == now),
        }
    }

    fn arrive(&mut self, index: usize, member: MemberId, want: &Want) -> Result<Next> {
        let (seat, now) = (self.roster.seat(member)?, self.roster.round());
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
            let name = &phase.name;
            bail!(InvalidState, "member {member} has arrived in {name:?} of round {now} already");
        }
        self.roster.trace(seat, member, timeline::Entry::Mark(ARRIVAL));
        self.roster.note_if_last(member, seat, &phase.arrivals);
        self.roster.begin();
        Ok(Next::End(self.success()))
    }

    fn admit(&mut self, index: usize, want: &Want) -> Result<Next> {
        let is_due = self.is_due(want)?;
        let phase = &mut self.phases.all[index];
        if phase.options.is_gated && (!is_due || self.open != Some(index)) {
            return Ok(Next::WaitFor(Topic::Gate(index)));
        }
        if phase.running == phase.options.max_running {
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
    fn attempt(&mut self, want: &Want) -> Result<Next> {
        self.if_open()?;
        let success_if = |holds: bool, state: &Self| holds.then(|| state.success());
        let verdict = match (&want.topic, want.member) {
            (&Topic::Arrive(phase), Some(member)) => return self.arrive(phase, member, want),
            (&Topic::Gate(phase), _) => return self.admit(phase, want),
            (&Topic::Open(phase), _) => success_if(self.open == Some(phase), self),
            (&Topic::Idle(phase), _) => success_if(self.phases.all[phase].running == 0, self),
            (&Topic::Members(count), _) => success_if(self.roster.len() >= count, self),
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
            _ => None,
        };
        Ok(verdict.map_or_else(|| Next::WaitFor(want.topic.clone()), Next::End))
    }

    fn progress(&self, topic: &Topic, listed: usize) -> Round {
        let arrivals = match topic {
            Topic::AllArrived(phase) => Some(&self.phases.all[*phase].arrivals),
            Topic::AllRead(name) => self.variables.by_name.get(name).map(|entry| &entry.readers),
            _ => None,
        };
        arrivals.map_or_else(|| self.roster.report(), |it| self.roster.report_missing(it, listed))
    }

    fn phase_name(&self, index: usize) -> &str {
        &self.phases.all[index].name
    }

    fn abandon(&mut self) {
        self.is_closed = true;
    }

    fn settle(&mut self, waits: &mut Waits) -> bool {
        if let Some(phase) = self.open {
            self.check_arrivals(phase, waits);
        }
        false
    }
}

//! Rounds that end by themselves, as the barrier's and the monitor's do.
//!
//! A round is open until its last member arrives. Then it is *sealed*: its success is certain, and
//! the owner can do its work before anybody hears of it. `finish` starts the next round.

use super::history::History;
use super::report::{describe_missing, summarise};
use super::roster::{Arrivals, Census, Roster, Seat};
use super::timeline::{COMPLETION, Entry, MISSING, WAIT};
use super::{MAX_MEMBERS, MemberId, Round, Verdict};
use crate::bail;
use crate::error::{Result, Status};
use crate::observe::log::{self, Level};
use crate::observe::{Activity, State, trace};
use crate::sync::{Instant, Timeout};

/// How long a round may last from its first arrival, and what then becomes of the missing.
#[derive(Clone, Copy)]
pub struct Limit {
    pub time: Timeout,
    pub evicts: bool,
}

impl Limit {
    pub const NONE: Self = Self { time: Timeout::FOREVER, evicts: false };

    pub(super) fn start_timer(self) -> Result<()> {
        match (self.time, self.evicts) {
            (Timeout::FOREVER, true) => {
                bail!(InvalidArgument, "evict_missing is set, but rounds have no time limit")
            }
            (Timeout::FOREVER, false) => Ok(()),
            _ => crate::sync::timer::start(),
        }
    }
}

pub struct Rounds {
    pub arrivals: Arrivals,
    pub roster: Roster,
    limit: Limit,
    /// `NEVER` unless the clock is running.
    deadline: Instant,
    sealed: Option<Round>,
    sealed_at: Instant,
    pub is_closed: bool,
    pub history: History,
}

impl Rounds {
    pub fn new(roster: Roster, limit: Limit) -> Self {
        Self {
            arrivals: Arrivals::default(),
            history: History::new(roster.len()),
            roster,
            limit,
            deadline: Instant::NEVER,
            sealed: None,
            sealed_at: Instant::ZERO,
            is_closed: false,
        }
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed { Err(Status::Closed.into()) } else { Ok(()) }
    }

    pub fn join(&mut self, member: MemberId) -> Result<u64> {
        self.check_open()?;
        self.roster.join(member)
    }

    /// Returns the round from which an arrival was withdrawn. One in a sealed round stands.
    pub fn leave(&mut self, member: MemberId) -> Result<Option<u64>> {
        self.check_open()?;
        let seat = self.roster.leave(member)?;
        let stands = self.sealed.is_some() && seat.counts();
        let had_arrived = self.arrivals.withdraw(seat);
        if had_arrived {
            self.roster.trace(seat, member, Entry::End(WAIT));
        }
        let round = (had_arrived && !stands).then(|| self.roster.round_of(seat));
        if let Some(round) = round {
            self.history.note_withdrawal(round, member);
            // Members who keep nobody waiting are not late.
            if self.arrivals.is_empty() {
                self.deadline = Instant::NEVER;
            }
        }
        Ok(round)
    }

    /// Returns the round of the arrival. One that names its round may be repeated.
    pub fn arrive(&mut self, member: MemberId, named: Option<u64>) -> Result<u64> {
        if let Some(finished) = named.filter(|&round| round < self.roster.round()) {
            return self.check_took_part(member, finished).map(|()| finished);
        }
        self.check_open()?;
        let seat = self.roster.seat(member)?;
        let round = self.roster.round_of(seat);
        if let Some(other) = named.filter(|&named| named != round) {
            bail!(InvalidState, "member {member} is due in round {round}, not in round {other}");
        }
        if self.arrivals.record(seat) {
            self.history.note_arrival(round, member);
            self.begin();
            self.roster.trace(seat, member, Entry::Begin(WAIT));
            self.roster.note_if_last(member, seat, &self.arrivals);
        } else if named.is_none() {
            bail!(InvalidState, "member {member} has arrived in round {round} already");
        }
        Ok(round)
    }

    /// Refuses an id that a finished round did not concern.
    #[cold]
    pub fn check_took_part(&self, member: MemberId, round: u64) -> Result<()> {
        let was_missing = || self.history.verdict(round).round.missing().binary_search(&member);
        match self.roster.seat(member) {
            Ok(seat) if seat.first_round.is_some_and(|first| first <= round) => Ok(()),
            _ if self.history.was_withdrawn(round, member) || was_missing().is_ok() => Ok(()),
            Ok(_) => bail!(Expired, "member {member} joined too late for round {round}"),
            Err(unknown) => Err(unknown),
        }
    }

    /// Starts the round's clock, unless it is running or no longer matters.
    pub fn begin(&mut self) {
        self.roster.begin();
        let is_limited = self.limit.time != Timeout::FOREVER;
        if is_limited && self.deadline == Instant::NEVER && self.sealed.is_none() {
            self.deadline = self.limit.time.deadline();
        }
    }

    /// Seals the round if everybody has just arrived.
    pub fn seal(&mut self) -> Option<Round> {
        if !self.roster.all_in(&self.arrivals) || self.sealed.is_some() || self.is_closed {
            return None;
        }
        let round = self.roster.report();
        self.roster.acknowledge(self.roster.version());
        (self.sealed, self.deadline) = (Some(round.clone()), Instant::NEVER);
        self.sealed_at = Instant::coarse();
        if trace::is_on() {
            self.roster.timeline.of_rounds(round.number, Entry::Begin(COMPLETION));
        }
        Some(round)
    }

    pub fn sealed(&self) -> Option<&Round> {
        self.sealed.as_ref()
    }

    /// Closes, and gives up a sealed round too.
    pub fn abandon(&mut self) {
        (self.is_closed, self.sealed) = (true, None);
    }

    /// The verdict on a round that nobody is left to complete.
    pub fn desertion(&self) -> Option<Verdict> {
        (self.roster.expected() == 0 && self.sealed.is_none())
            .then(|| Verdict::failure(Status::NoMembers, self.roster.report()))
    }

    pub fn deadline(&self) -> Instant {
        if self.is_closed { Instant::NEVER } else { self.deadline }
    }

    /// The verdict on a round that has passed its limit. Evicts, if that was asked for.
    pub fn expire(&mut self, now: Instant) -> Option<Verdict> {
        if now < self.deadline() || self.deadline() == Instant::NEVER {
            return None;
        }
        let mut round = self.progress(MAX_MEMBERS);
        if trace::is_on() {
            self.roster.trace_all(&self.arrivals, false, Entry::Mark(MISSING));
        }
        if self.limit.evicts {
            round.membership_changed = true;
            // They are members, and have no arrival to withdraw.
            round.missing().iter().for_each(|&member| drop(self.roster.leave(member)));
        }
        let verdict = Verdict::overdue(round);
        if let Err(error) = &verdict.outcome {
            let fate = if self.limit.evicts { ", now evicted" } else { "" };
            log::write(
                Level::Warning,
                &self.roster.timeline.listing,
                format_args!("{error}{fate}"),
            );
        }
        Some(verdict)
    }

    /// Ends the round and starts the next. False if the round was plain.
    pub fn finish(&mut self, verdict: &Verdict) -> bool {
        let is_news = verdict.outcome.is_err() || verdict.round.membership_changed;
        if is_news {
            self.history.record(verdict);
        }
        if trace::is_on() {
            self.roster.trace_all(&self.arrivals, true, Entry::End(WAIT));
            if let Some(round) = &self.sealed {
                self.roster.timeline.of_rounds(round.number, Entry::End(COMPLETION));
            }
        }
        let outcomes = &mut self.roster.outcomes;
        *match &verdict.outcome {
            Ok(()) => &mut outcomes.completed,
            Err(error) if error.status == Status::MembersMissing => &mut outcomes.overdue,
            Err(_) => &mut outcomes.abandoned,
        } += 1;
        (self.sealed, self.deadline) = (None, Instant::NEVER);
        self.roster.clear(&mut self.arrivals);
        self.roster.next_round();
        is_news
    }

    /// Lets the joiners into the round that `finish` has just started.
    pub fn admit(&mut self) {
        if self.roster.admit() {
            self.roster.recount(&mut self.arrivals);
            if self.arrivals.count() > 0 {
                self.begin();
            }
        }
    }

    /// What is known of a round that `member`, or an onlooker, waits for. `None`: wait on.
    pub fn verdict(&self, member: Option<MemberId>, round: u64) -> Option<Verdict> {
        match member {
            Some(member) if self.history.was_withdrawn(round, member) => {
                Some(Verdict::left(member))
            }
            _ if round < self.roster.round() => Some(self.history.verdict(round)),
            _ => None,
        }
    }

    pub fn has_arrived(&self, seat: Seat, round: u64) -> bool {
        self.arrivals.has(seat) && self.roster.round_of(seat) == round
    }

    /// The running round, with at most `listed` of those who have not arrived yet.
    pub fn progress(&self, listed: usize) -> Round {
        self.roster.report_missing(&self.arrivals, listed)
    }

    pub fn census(&self) -> Census {
        self.roster.census(&self.arrivals)
    }

    /// For the dump. A sealed round waits for `completion`. True if the round has a line.
    pub fn describe(&self, more: &str, completion: &str, out: &mut State) -> bool {
        summarise(&self.census(), self.is_closed, more, out);
        match (&self.sealed, self.arrivals.began()) {
            _ if self.is_closed => return false,
            (None, None) => return false,
            (None, Some(since)) => describe_missing(&self.roster, &self.arrivals, since, out),
            (Some(Round { number, .. }), _) => {
                out.waits(
                    format_args!("round {number}"),
                    format_args!("{completion}"),
                    self.sealed_at,
                )
                .watch(Activity::Round);
            }
        }
        true
    }
}

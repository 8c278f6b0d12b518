//! Rounds that end by themselves, as the barrier's and the monitor's do.
//!
//! A round is open until its last member arrives. Then it is *sealed*: its success is certain, and
//! the owner can do its work before anybody hears of it. `finish` starts the next round.

use super::history::History;
use super::roster::{Arrivals, Census, Roster, Seat};
use super::{MemberId, Round, Verdict};
use crate::bail;
use crate::error::{Result, Status};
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
    arrivals: Arrivals,
    pub roster: Roster,
    limit: Limit,
    /// `NEVER` unless the clock is running.
    deadline: Instant,
    sealed: Option<Round>,
    pub is_closed: bool,
    history: History,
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
            is_closed: false,
        }
    }

    #[inline]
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
        let round = (self.arrivals.withdraw(seat) && !stands).then(|| self.roster.round_of(seat));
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
    #[inline]
    pub fn arrive(&mut self, member: MemberId, named: Option<u64>) -> Result<u64> {
        if let Some(finished) = named.filter(|&round| round < self.roster.round()) {
            return Ok(finished);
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
        } else if named.is_none() {
            bail!(InvalidState, "member {member} has arrived in round {round} already");
        }
        Ok(round)
    }

    /// Starts the round's clock, unless it is running or no longer matters.
    #[inline]
    pub fn begin(&mut self) {
        self.roster.begin();
        let is_limited = self.limit.time != Timeout::FOREVER;
        if is_limited && self.deadline == Instant::NEVER && self.sealed.is_none() {
            self.deadline = self.limit.time.deadline();
        }
    }

    /// Seals the round if everybody has just arrived.
    #[inline]
    pub fn seal(&mut self) -> Option<Round> {
        if !self.roster.all_in(&self.arrivals) || self.sealed.is_some() || self.is_closed {
            return None;
        }
        let round = self.roster.report();
        self.roster.acknowledge(self.roster.version());
        (self.sealed, self.deadline) = (Some(round.clone()), Instant::NEVER);
        Some(round)
    }

    pub fn sealed(&self) -> Option<&Round> {
        self.sealed.as_ref()
    }

    /// The verdict on a round that nobody is left to complete.
    pub fn desertion(&self) -> Option<Verdict> {
        (self.roster.expected() == 0 && self.sealed.is_none())
            .then(|| Verdict::failure(Status::NoMembers, self.roster.report()))
    }

    #[inline]
    pub fn deadline(&self) -> Instant {
        if self.is_closed { Instant::NEVER } else { self.deadline }
    }

    /// The verdict on a round that has passed its limit. Evicts, if that was asked for.
    pub fn expire(&mut self, now: Instant) -> Option<Verdict> {
        if now < self.deadline() || self.deadline() == Instant::NEVER {
            return None;
        }
        let mut round = self.progress();
        if self.limit.evicts {
            round.membership_changed = true;
            // They are members, and have no arrival to withdraw.
            round.missing().iter().for_each(|&member| drop(self.roster.leave(member)));
        }
        Some(Verdict::overdue(round))
    }

    /// Ends the round and starts the next. False if the round was plain.
    #[inline]
    pub fn finish(&mut self, verdict: &Verdict) -> bool {
        let is_news = verdict.outcome.is_err() || verdict.round.membership_changed;
        if is_news {
            self.history.record(verdict);
        }
        (self.sealed, self.deadline) = (None, Instant::NEVER);
        self.roster.clear(&mut self.arrivals);
        self.roster.next_round();
        is_news
    }

    /// Lets the joiners into the round that `finish` has just started.
    #[inline]
    pub fn admit(&mut self) {
        if self.roster.admit() {
            self.roster.recount(&mut self.arrivals);
            if self.arrivals.count() > 0 {
                self.begin();
            }
        }
    }

    pub fn catch_up(&mut self, plain_rounds: u64, seats: u64) {
        self.roster.catch_up(plain_rounds, seats, &mut self.arrivals);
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

    /// The running round, with those who have not arrived yet.
    pub fn progress(&self) -> Round {
        self.roster.report_missing(&self.arrivals)
    }

    pub fn census(&self) -> Census {
        self.roster.census(self.arrivals.count())
    }
}

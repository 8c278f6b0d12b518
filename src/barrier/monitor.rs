//! The monitor: rounds that alternate between two kinds, with the server's update after each send.
//!
//! A complete send round stays sealed until the server signals. Joiners are admitted only to a
//! round of the first kind, so that they start their loop where every worker does.

use std::collections::VecDeque;

use super::hub::{Callback, Hub, Rules};
use super::report::{self, Families, Figures, families};
use super::roster::Roster;
use super::rounds::{Limit, Rounds};
use super::topic::Topic;
use super::waits::{Next, WaitId, Waits, Want};
use super::{MemberId, Round, Verdict};
use crate::bail;
use crate::error::{Result, Status};
use crate::observe::{self, Listing, Metric, Metrics, Source};
use crate::sync::{Arc, Instant, Timeout, Weak};

const FAMILIES: Families = families!("monitor");
const WAITERS: Metric = Metric::gauge("weir_monitor_waiters", "Waits that have not ended.");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Receive,
    Send,
}

impl Kind {
    fn other(self) -> Self {
        if self == Self::Send { Self::Receive } else { Self::Send }
    }

    pub(super) fn name(self) -> &'static str {
        if self == Self::Send { "send" } else { "receive" }
    }
}

/// Who waits.
#[derive(Clone, Copy)]
pub enum Party {
    /// Arrives, and waits for the end of that round.
    Worker { id: MemberId, kind: Kind, round: Option<u64> },
    /// Waits until an update is due.
    Server,
}

pub struct Stats {
    pub common: report::Stats,
    pub kind: Kind,
    pub is_ready: bool,
}

#[derive(Clone)]
pub struct Monitor(Arc<Hub<State>>);

struct State {
    rounds: Rounds,
    kind: Kind,
    first_kind: Kind,
    /// The rounds from which kinds alternated, and the kind of each.
    runs: VecDeque<(u64, Kind)>,
}

impl Monitor {
    pub fn new(
        name: Option<&str>,
        workers: &[MemberId],
        first_kind: Kind,
        limit: Limit,
    ) -> Result<Self> {
        let listing = Arc::new(Listing::new("monitor", name));
        let rounds = Rounds::new(roster_of(workers, &listing)?, limit);
        limit.start_timer()?;
        let hub = Arc::new_cyclic(|weak: Weak<Hub<State>>| {
            let runs = [(1, first_kind)].into();
            Hub::new(State { rounds, kind: first_kind, first_kind, runs }, listing, move || {
                if let Some(hub) = weak.upgrade() {
                    Self(hub).expire(Instant::now());
                }
            })
        });
        hub.listing.publish(&hub);
        Ok(Self(hub))
    }

    /// Returns the earliest round in which the worker can count.
    pub fn join(&self, worker: MemberId) -> Result<u64> {
        self.0.clone().update(|state, _| state.rounds.join(worker))
    }

    pub fn leave(&self, worker: MemberId) -> Result<()> {
        self.0.clone().update(|state, waits| {
            let withdrawn = state.rounds.leave(worker)?.is_some();
            waits.end_member(worker, &|topic| withdrawn || *topic != Topic::End);
            if let Some(verdict) = state.rounds.desertion() {
                state.finish(&verdict, waits);
            } else if withdrawn && state.rounds.arrivals.count() == 0 {
                // Those who wait for their turn still need the clock.
                state.review_turns(waits, &State::attempt);
            }
            Ok(())
        })
    }

    pub fn wait(&self, party: Party, timeout: Timeout) -> Verdict {
        self.0.clone().wait(timeout, &|_| Ok(party.want()))
    }

    pub fn wait_async(&self, party: Party, callback: Callback) -> Result<()> {
        self.0.clone().wait_async(callback, &|_| Ok(party.want()))
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.0.clone().cancel(wait)
    }

    /// The update is done: releases the workers.
    pub fn signal(&self, named: Option<u64>) -> Result<()> {
        self.0.clone().update(|state, waits| {
            state.rounds.check_open()?;
            let number = named.unwrap_or(state.rounds.roster.round());
            let Some(round) = state.rounds.sealed().filter(|it| it.number == number) else {
                bail!(InvalidState, "round {number} is not waiting for an update");
            };
            state.finish(&Verdict::success(round.clone()), waits);
            Ok(())
        })
    }

    pub fn reset(&self, workers: &[MemberId], first_kind: Kind) -> Result<()> {
        let fresh = roster_of(workers, &self.0.listing)?;
        self.0.clone().update(|state, waits| {
            state.rounds.check_open()?;
            let reset = Status::Cancelled.because(c"the monitor was reset");
            let verdict = Verdict::failure(reset, state.rounds.roster.report());
            waits.end_if(&verdict, &|topic| *topic != Topic::Update);
            state.rounds.finish(&verdict);
            state.rounds.roster.replace_members(fresh);
            state.first_kind = first_kind;
            state.start_round(first_kind);
            Ok(())
        })
    }

    pub fn stats(&self) -> Stats {
        self.0.read(|state, waits| Stats {
            common: report::Stats::new(state.rounds.census(), waits),
            kind: state.kind,
            is_ready: state.rounds.sealed().is_some() && !state.rounds.is_closed,
        })
    }

    /// For when the host lets go.
    pub fn retire(&self) {
        self.0.listing.withdraw();
        self.close();
    }

    pub fn close(&self) {
        self.0.clone().update(|state, waits| {
            state.rounds.is_closed = true;
            waits.end_if(&Status::Closed.into(), &|_| true);
        });
    }

    pub(super) fn expire(&self, now: Instant) {
        self.0.clone().update(|state, waits| {
            let Some(verdict) = state.rounds.expire(now) else { return };
            // The round is invalid for all who counted in it, whichever kind they came with.
            state.review_turns(waits, &|state, want| {
                let seat = want.member.and_then(|worker| state.rounds.roster.seat(worker).ok());
                let is_joiner = seat.is_some_and(|seat| !seat.counts());
                Ok(if is_joiner {
                    Next::WaitFor(want.topic.clone())
                } else {
                    Next::End(verdict.clone())
                })
            });
            waits.end_topic(&Topic::Update, &verdict);
            state.finish(&verdict, waits);
        });
        self.0.time_out(now);
    }
}

fn roster_of(workers: &[MemberId], listing: &Arc<Listing>) -> Result<Roster> {
    if workers.is_empty() {
        bail!(InvalidArgument, "member_count is 0, but a monitor needs at least 1 member");
    }
    Roster::new(workers, listing)
}

impl Source for Hub<State> {
    fn metrics(&self, metrics: &mut Metrics) {
        let figures =
            self.read(|it, waits| Figures::new(it.rounds.census(), &it.rounds.roster, waits));
        figures.write(&FAMILIES, metrics);
        metrics.value(&WAITERS, &[], figures.waiters);
    }

    fn state(&self, out: &mut observe::State) {
        self.describe(out, |state, out| {
            let kind = format!(", a {} round", state.kind.name());
            state.rounds.describe(&kind, "the server's update", out)
        });
    }
}

impl Party {
    fn want(self) -> Want {
        match self {
            Self::Worker { id, kind, round } => {
                Want { topic: Topic::Turn(kind), member: Some(id), number: round }
            }
            Self::Server => Topic::Update.into(),
        }
    }
}

impl State {
    fn finish(&mut self, verdict: &Verdict, waits: &mut Waits) {
        waits.end_topic(&Topic::End, verdict);
        self.rounds.finish(verdict);
        self.start_round(match verdict.outcome {
            _ if self.rounds.roster.expected() == 0 => self.first_kind,
            Ok(()) => self.kind.other(),
            Err(_) => self.kind,
        });
        if self.kind == self.first_kind {
            self.rounds.admit();
        } else {
            self.rounds.roster.begin();
        }
        if self.rounds.roster.is_empty() {
            waits.end_topic(&Topic::Update, &Status::NoMembers.into());
        }
        self.review_turns(waits, &Self::attempt);
    }

    fn start_round(&mut self, kind: Kind) {
        if std::mem::replace(&mut self.kind, kind) == kind {
            self.runs.push_back((self.rounds.roster.round(), kind));
            while self.runs.get(1).is_some_and(|run| run.0 <= self.rounds.history.oldest_round()) {
                self.runs.pop_front();
            }
        }
    }

    fn check_kind(&self, round: u64, named: Kind) -> Result<()> {
        let run = self.runs.iter().rfind(|run| run.0 <= round);
        match run.map(|&(start, kind)| if (round - start) % 2 == 0 { kind } else { kind.other() }) {
            Some(kind) if kind != named => {
                bail!(
                    InvalidState,
                    "round {round} is of kind {}, not {}",
                    kind.name(),
                    named.name()
                )
            }
            _ => Ok(()),
        }
    }

    fn review_turns(
        &mut self,
        waits: &mut Waits,
        decide: &dyn Fn(&mut Self, &Want) -> Result<Next>,
    ) {
        for kind in [Kind::Receive, Kind::Send] {
            waits.review(&Topic::Turn(kind), &mut |want| decide(self, want));
        }
    }

    /// The result of `round`, if that has finished.
    fn recall(&self, worker: MemberId, kind: Kind, round: u64) -> Result<Option<Verdict>> {
        if round >= self.rounds.roster.round() {
            return Ok(None);
        }
        self.rounds.check_took_part(worker, round)?;
        let verdict = self.rounds.verdict(Some(worker), round);
        // A round that failed did so for those who came with the other kind too.
        if verdict.as_ref().is_some_and(|verdict| verdict.outcome.is_ok()) {
            self.check_kind(round, kind)?;
        }
        Ok(verdict)
    }

    fn arrive(&mut self, worker: MemberId, kind: Kind, named: Option<u64>) -> Result<Next> {
        let (now, seat) = (self.rounds.roster.round(), self.rounds.roster.seat(worker));
        // A joiner knows only the earliest round that it might count in.
        let named = named.map(|named| match &seat {
            Ok(seat) if named >= seat.stated_round => {
                named.max(seat.first_round.unwrap_or(now + 1))
            }
            _ => named,
        });
        if let Some(verdict) = named.and_then(|round| self.recall(worker, kind, round).transpose())
        {
            return verdict.map(Next::End);
        }
        self.rounds.check_open()?;
        let counts = seat?.counts();
        let is_due = counts && kind == self.kind;
        match named {
            Some(round) if round > now + 1 => {
                bail!(InvalidState, "round {round} is not next after {now}")
            }
            _ if named == Some(now) || (named.is_none() && is_due) => {
                self.check_kind(now, kind)?;
                self.rounds.arrive(worker, named)?;
                Ok(Next::WaitFor(Topic::End))
            }
            _ => {
                // Or workers who all came with the wrong kind would wait without a limit.
                if counts {
                    self.rounds.begin();
                }
                Ok(Next::WaitFor(Topic::Turn(kind)))
            }
        }
    }
}

impl Rules for State {
    fn attempt(&mut self, want: &Want) -> Result<Next> {
        if let (&Topic::Turn(kind), Some(worker)) = (&want.topic, want.member) {
            return self.arrive(worker, kind, want.number);
        }
        self.rounds.check_open()?;
        Ok(match self.rounds.sealed() {
            Some(round) => Next::End(Verdict::success(round.clone())),
            None if self.rounds.roster.is_empty() => Next::End(Status::NoMembers.into()),
            None => Next::WaitFor(Topic::Update),
        })
    }

    fn progress(&self, topic: &Topic, listed: usize) -> Round {
        match topic {
            // It has arrived in no round, so a retry must name none.
            Topic::Turn(_) => Round { number: 0, ..self.rounds.progress(listed) },
            _ => self.rounds.progress(listed),
        }
    }

    fn abandon(&mut self) {
        self.rounds.abandon();
    }

    fn settle(&mut self, waits: &mut Waits) -> bool {
        while let Some(round) = self.rounds.seal() {
            let verdict = Verdict::success(round);
            match self.kind {
                Kind::Send => waits.end_topic(&Topic::Update, &verdict),
                Kind::Receive => self.finish(&verdict, waits),
            }
        }
        false
    }

    fn deadline(&self) -> Instant {
        self.rounds.deadline()
    }
}

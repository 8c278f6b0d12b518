//! The monitor: rounds that alternate between two kinds, with the server's update after each send.
//!
//! A complete send round stays sealed until the server signals. Joiners are admitted only to a
//! round of the first kind, so that they start their loop where every worker does.

use super::hub::{Callback, Hub, Rules};
use super::roster::{Census, Roster};
use super::rounds::{Limit, Rounds};
use super::waits::{Next, WaitId, Waits, Want};
use super::{MemberId, Round, Verdict};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::{Arc, Instant, Timeout, Weak};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Receive,
    Send,
}

/// Who waits.
#[derive(Clone, Copy)]
pub enum Party {
    /// Arrives, and waits for the end of that round.
    Worker { id: MemberId, kind: Kind, round: Option<u64> },
    /// Waits until an update is due.
    Server,
}

pub struct Info {
    pub census: Census,
    pub kind: Kind,
    pub is_ready: bool,
    pub waiting: usize,
}

#[derive(Clone)]
pub struct Monitor(Arc<Hub<State>>);

struct State {
    rounds: Rounds,
    kind: Kind,
    first_kind: Kind,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    /// To arrive in a round of this kind.
    Turn(Kind),
    /// The end of the running round.
    End,
    Update,
}

impl Monitor {
    pub fn new(workers: &[MemberId], first_kind: Kind, limit: Limit) -> Result<Self> {
        let rounds = Rounds::new(roster_of(workers)?, limit);
        limit.start_timer()?;
        Ok(Self(Arc::new_cyclic(|weak: Weak<Hub<State>>| {
            Hub::new(State { rounds, kind: first_kind, first_kind }, move || {
                if let Some(hub) = weak.upgrade() {
                    Self(hub).expire(Instant::now());
                }
            })
        })))
    }

    /// Returns the earliest round in which the worker can count.
    pub fn join(&self, worker: MemberId) -> Result<u64> {
        self.0.update(|state, _| state.rounds.join(worker))
    }

    pub fn leave(&self, worker: MemberId) -> Result<()> {
        self.0.update(|state, waits| {
            let withdrawn = state.rounds.leave(worker)?.is_some();
            waits.end_member(worker, |topic| withdrawn || *topic != Topic::End);
            if let Some(verdict) = state.rounds.desertion() {
                state.finish(&verdict, waits);
            } else if withdrawn && state.rounds.census().arrived == 0 {
                // Those who wait for their turn still need the clock.
                state.review_turns(waits, State::attempt);
            }
            Ok(())
        })
    }

    pub fn wait(&self, party: Party, timeout: Timeout) -> Verdict {
        self.0.wait(timeout, |_| Ok(party.want()))
    }

    pub fn wait_async(&self, party: Party, callback: Callback) -> Result<()> {
        self.0.wait_async(callback, |_| Ok(party.want()))
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.0.cancel(wait)
    }

    /// The update is done: releases the workers.
    pub fn signal(&self, named: Option<u64>) -> Result<()> {
        self.0.update(|state, waits| {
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
        let fresh = roster_of(workers)?;
        self.0.update(|state, waits| {
            state.rounds.check_open()?;
            let reset = Status::Cancelled.because(c"the monitor was reset");
            let verdict = Verdict::failure(reset, state.rounds.roster.report());
            waits.end_if(&verdict, |topic| *topic != Topic::Update);
            state.rounds.finish(&verdict);
            state.rounds.roster.replace_members(fresh);
            (state.kind, state.first_kind) = (first_kind, first_kind);
            Ok(())
        })
    }

    pub fn info(&self) -> Info {
        self.0.read(|state, waits| Info {
            census: state.rounds.census(),
            kind: state.kind,
            is_ready: state.rounds.sealed().is_some() && !state.rounds.is_closed,
            waiting: waits.count(),
        })
    }

    pub fn close(&self) {
        self.0.update(|state, waits| {
            state.rounds.is_closed = true;
            waits.end_if(&Status::Closed.into(), |_| true);
        });
    }

    pub(super) fn expire(&self, now: Instant) {
        self.0.update(|state, waits| {
            let Some(verdict) = state.rounds.expire(now) else { return };
            // The round is invalid for all who counted in it, whichever kind they came with.
            state.review_turns(waits, |state, want| {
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

fn roster_of(workers: &[MemberId]) -> Result<Roster> {
    if workers.is_empty() {
        bail!(InvalidArgument, "worker_count is 0, but a monitor needs at least 1 worker");
    }
    Roster::new(workers)
}

impl Party {
    fn want(self) -> Want<Topic> {
        match self {
            Self::Worker { id, kind, round } => {
                Want { topic: Topic::Turn(kind), member: Some(id), number: round }
            }
            Self::Server => Topic::Update.into(),
        }
    }
}

impl State {
    fn finish(&mut self, verdict: &Verdict, waits: &mut Waits<Topic>) {
        waits.end_topic(&Topic::End, verdict);
        self.rounds.finish(verdict);
        if self.rounds.roster.expected() == 0 {
            self.kind = self.first_kind;
        } else if verdict.outcome.is_ok() {
            self.kind = if self.kind == Kind::Send { Kind::Receive } else { Kind::Send };
        }
        if self.kind == self.first_kind {
            self.rounds.admit();
        } else {
            self.rounds.roster.begin();
        }
        if self.rounds.roster.is_empty() {
            waits.end_topic(&Topic::Update, &Status::NoMembers.into());
        }
        self.review_turns(waits, Self::attempt);
    }

    fn review_turns(
        &mut self,
        waits: &mut Waits<Topic>,
        decide: impl Fn(&mut Self, &Want<Topic>) -> Result<Next<Topic>>,
    ) {
        for kind in [Kind::Receive, Kind::Send] {
            waits.review(&Topic::Turn(kind), |want| decide(self, want));
        }
    }

    fn arrive(&mut self, worker: MemberId, kind: Kind, named: Option<u64>) -> Result<Next<Topic>> {
        let (now, seat) = (self.rounds.roster.round(), self.rounds.roster.seat(worker));
        // A joiner knows only the earliest round that it might count in.
        let named = named.map(|named| match &seat {
            Ok(seat) if named >= seat.stated_round => {
                named.max(seat.first_round.unwrap_or(now + 1))
            }
            _ => named,
        });
        let finished = named.filter(|&round| round < now);
        if let Some(verdict) = finished.and_then(|round| self.rounds.verdict(Some(worker), round)) {
            return Ok(Next::End(verdict));
        }
        self.rounds.check_open()?;
        let counts = seat?.counts();
        let is_due = counts && kind == self.kind;
        match named {
            Some(round) if round > now + 1 => {
                bail!(InvalidState, "round {round} is not next after {now}")
            }
            Some(round) if round == now && counts && !is_due => {
                bail!(InvalidState, "round {now} is of kind {:?}, not {kind:?}", self.kind)
            }
            _ if named == Some(now) || (named.is_none() && is_due) => {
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
    type Topic = Topic;

    fn attempt(&mut self, want: &Want<Topic>) -> Result<Next<Topic>> {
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

    fn progress(&self, topic: &Topic) -> Round {
        match topic {
            // It has arrived in no round, so a retry must name none.
            Topic::Turn(_) => Round { number: 0, ..self.rounds.progress() },
            _ => self.rounds.progress(),
        }
    }

    fn settle(&mut self, waits: &mut Waits<Topic>) {
        while let Some(round) = self.rounds.seal() {
            let verdict = Verdict::success(round);
            match self.kind {
                Kind::Send => waits.end_topic(&Topic::Update, &verdict),
                Kind::Receive => self.finish(&verdict, waits),
            }
        }
    }

    fn deadline(&self) -> Instant {
        self.rounds.deadline()
    }
}

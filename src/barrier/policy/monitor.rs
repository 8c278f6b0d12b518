//! The monitor's rules: rounds alternate between two kinds, and the server updates after each send.
//!
//! A complete send round stays sealed until the server signals. Joiners are admitted only to a
//! round of the first kind, so that they start their loop where every worker does.

use std::collections::VecDeque;

use super::condition::{Condition, Kind, Next, Want};
use super::interface::Policy;
use super::members::Members;
use super::rounds::Rounds;
use super::verdict::{MemberId, Round, Verdict};
use super::waitlist::Waitlist;
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::Instant;

const TURNS: [Condition; 2] = [Condition::Turn(Kind::Receive), Condition::Turn(Kind::Send)];

pub struct MonitorPolicy {
    pub rounds: Rounds,
    pub kind: Kind,
    first_kind: Kind,
    /// Kinds alternate from each of these rounds on. A failed round or a reset adds an entry.
    runs: VecDeque<(u64, Kind)>,
}

impl MonitorPolicy {
    pub fn new(rounds: Rounds, first_kind: Kind) -> Self {
        Self { rounds, kind: first_kind, first_kind, runs: [(1, first_kind)].into() }
    }

    pub fn leave(&mut self, worker: MemberId, waits: &mut Waitlist) -> Result<()> {
        let withdrawn = self.rounds.leave(worker)?.is_some();
        waits.end_member(worker, |condition| withdrawn || *condition != Condition::End);
        if let Some(verdict) = self.rounds.desertion() {
            self.finish(&verdict, waits);
        } else if withdrawn && self.rounds.arrivals.count() == 0 {
            // The withdrawal has stopped the limit, but those who wait for their turn still need
            // it.
            self.review_turns(waits);
        }
        Ok(())
    }

    pub fn signal(&mut self, named: Option<u64>, waits: &mut Waitlist) -> Result<()> {
        self.rounds.check_open()?;
        let number = named.unwrap_or(self.rounds.members.round());
        let Some(round) = self.rounds.sealed().filter(|round| round.number == number) else {
            bail!(InvalidState, "round {number} is not waiting for an update");
        };
        self.finish(&Verdict::success(round.clone()), waits);
        Ok(())
    }

    pub fn reset(
        &mut self,
        workers: Members,
        first_kind: Kind,
        waits: &mut Waitlist,
    ) -> Result<()> {
        self.rounds.check_open()?;
        let reset = Status::Cancelled.because(c"the monitor was reset");
        let verdict = Verdict::failure(reset, self.rounds.members.report());
        waits.end_if(&verdict, |condition| *condition != Condition::Update);
        self.rounds.finish(&verdict);
        self.rounds.members.replace(workers);
        self.first_kind = first_kind;
        self.start_round(first_kind);
        Ok(())
    }

    /// An overdue round is invalid for the server, and for all who counted in it with either kind.
    fn end_other_waits(&self, overdue: &Verdict, waits: &mut Waitlist) {
        for turn in &TURNS {
            waits.review(turn, |want| {
                let worker = want.member.and_then(|id| self.rounds.members.get(id).ok());
                let is_joiner = worker.is_some_and(|worker| !worker.counts());
                Ok(if is_joiner { Next::WaitFor(turn.clone()) } else { Next::End(overdue.clone()) })
            });
        }
        waits.end_all(&Condition::Update, overdue);
    }

    fn start_round(&mut self, kind: Kind) {
        if std::mem::replace(&mut self.kind, kind) == kind {
            self.runs.push_back((self.rounds.members.round(), kind));
            while self.runs.get(1).is_some_and(|run| run.0 <= self.rounds.history.oldest_round()) {
                self.runs.pop_front();
            }
        }
    }

    fn check_kind(&self, round: u64, named: Kind) -> Result<()> {
        let Some(&(start, first)) = self.runs.iter().rfind(|run| run.0 <= round) else {
            return Ok(());
        };
        let kind = if (round - start) % 2 == 0 { first } else { first.other() };
        if kind != named {
            bail!(InvalidState, "round {round} is of kind {}, not {}", kind.name(), named.name());
        }
        Ok(())
    }

    fn review_turns(&mut self, waits: &mut Waitlist) {
        let now = waits.now;
        TURNS.iter().for_each(|turn| waits.review(turn, |want| self.attempt(want, now)));
    }

    /// Returns the result of a round that has finished.
    fn recall(&self, worker: MemberId, kind: Kind, round: u64) -> Result<Option<Verdict>> {
        self.rounds.check_took_part(worker, round)?;
        let verdict = self.rounds.verdict(Some(worker), round);
        // A round that failed did so for those who came with the other kind too.
        if verdict.as_ref().is_some_and(|verdict| verdict.outcome.is_ok()) {
            self.check_kind(round, kind)?;
        }
        Ok(verdict)
    }

    fn arrive(
        &mut self,
        id: MemberId,
        kind: Kind,
        named: Option<u64>,
        now: Instant,
    ) -> Result<Next> {
        let (running, worker) = (self.rounds.members.round(), self.rounds.members.get(id));
        // A joiner knows only the earliest round that it might count in.
        let named = named.map(|named| match &worker {
            Ok(worker) if named >= worker.stated_round => {
                named.max(worker.first_round.unwrap_or(running + 1))
            }
            _ => named,
        });
        let finished = named.filter(|&round| round < running);
        if let Some(verdict) = finished.and_then(|round| self.recall(id, kind, round).transpose()) {
            return verdict.map(Next::End);
        }
        self.rounds.check_open()?;
        let counts = worker?.counts();
        if let Some(round) = named.filter(|&round| round > running + 1) {
            bail!(InvalidState, "round {round} is not next after {running}");
        }
        if named.map_or(counts && kind == self.kind, |round| round == running) {
            self.check_kind(running, kind)?;
            self.rounds.arrive(id, named, now)?;
            return Ok(Next::WaitFor(Condition::End));
        }
        // Start the limit, or workers who all came with the wrong kind would wait for ever.
        if counts {
            self.rounds.begin(now);
        }
        Ok(Next::WaitFor(Condition::Turn(kind)))
    }
}

impl Policy for MonitorPolicy {
    fn members(&mut self) -> &mut Members {
        &mut self.rounds.members
    }

    fn rounds(&mut self) -> Option<&mut Rounds> {
        Some(&mut self.rounds)
    }

    fn attempt(&mut self, want: &Want, now: Instant) -> Result<Next> {
        if let (&Condition::Turn(kind), Some(worker)) = (&want.condition, want.member) {
            return self.arrive(worker, kind, want.number, now);
        }
        self.rounds.check_open()?;
        Ok(match self.rounds.sealed() {
            Some(round) => Next::End(Verdict::success(round.clone())),
            None if self.rounds.members.is_empty() => Next::End(Status::NoMembers.into()),
            None => Next::WaitFor(Condition::Update),
        })
    }

    fn progress(&self, condition: &Condition, listed: usize) -> Round {
        match condition {
            // The worker has arrived in no round, so a retry must name none.
            Condition::Turn(_) => Round { number: 0, ..self.rounds.progress(listed) },
            _ => self.rounds.progress(listed),
        }
    }

    fn settle(&mut self, waits: &mut Waitlist) -> Option<Round> {
        loop {
            let verdict = Verdict::success(self.rounds.seal(waits.now)?);
            match self.kind {
                Kind::Send => waits.end_all(&Condition::Update, &verdict),
                Kind::Receive => self.finish(&verdict, waits),
            }
        }
    }

    fn finish(&mut self, verdict: &Verdict, waits: &mut Waitlist) {
        if verdict.outcome.as_ref().is_err_and(|error| error.status == Status::MembersMissing) {
            self.end_other_waits(verdict, waits);
        }
        waits.end_all(&Condition::End, verdict);
        self.rounds.finish(verdict);
        self.start_round(match verdict.outcome {
            _ if self.rounds.members.expected() == 0 => self.first_kind,
            Ok(()) => self.kind.other(),
            Err(_) => self.kind,
        });
        if self.kind == self.first_kind {
            self.rounds.admit(waits.now);
        } else {
            self.rounds.members.begin();
        }
        if self.rounds.members.is_empty() {
            waits.end_all(&Condition::Update, &Status::NoMembers.into());
        }
        self.review_turns(waits);
    }

    fn close(&mut self, verdict: &Verdict, waits: &mut Waitlist) {
        self.rounds.is_closed = true;
        waits.end_if(verdict, |_| true);
    }
}

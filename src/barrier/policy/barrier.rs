//! The barrier's rules.
//!
//! Its blocked members are not in the waitlist. They all wait for the same thing, so they watch one
//! number, the *generation*, and one wake-up releases them all. The generation rises by 1 at the
//! end of a plain round, and by 2 for anything else that they must hear of. So a member who sees it
//! rise by exactly 1 knows its result, and returns without taking the lock again.

use super::condition::{Condition, Next, Want};
use super::interface::Policy;
use super::members::Members;
use super::rounds::Rounds;
use super::verdict::{MemberId, Round, Verdict};
use super::waitlist::Waitlist;
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::Instant;

const PLAIN_END: u32 = 1;
const OTHER_CHANGE: u32 = 2;

#[repr(C)]
pub struct BarrierPolicy {
    /// It wraps, so compare it only for equality.
    generation: u32,
    has_step: bool,
    /// These are listed only so that their waits can be timed.
    blocked: Vec<Blocked>,
    pub rounds: Rounds,
}

/// A member whose thread waits for the end of a round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Blocked {
    pub member: MemberId,
    pub round: u64,
    pub since: Instant,
}

/// What a blocked member knows when it unlocks.
pub enum Standing {
    Ended(Verdict),
    Waiting(Watch),
}

pub struct Watch {
    pub generation: u32,
    /// How many members have yet to arrive.
    pub missing: usize,
    running: Round,
}

impl Watch {
    /// Returns the result of `round`, if the generation that came next shows it.
    pub fn result(self, round: u64, generation: u32) -> Option<Verdict> {
        let is_plain_end = generation == self.generation.wrapping_add(PLAIN_END);
        (is_plain_end && self.running.number == round).then(|| Verdict::success(self.running))
    }
}

impl BarrierPolicy {
    pub fn new(rounds: Rounds, has_step: bool) -> Self {
        Self { rounds, has_step, generation: 0, blocked: Vec::new() }
    }

    pub fn leave(&mut self, member: MemberId, waits: &mut Waitlist) -> Result<()> {
        if let Some(round) = self.rounds.leave(member)? {
            self.announce(OTHER_CHANGE);
            waits.end_member(member, |awaited| *awaited == Condition::Round(round));
        }
        if let Some(verdict) = self.rounds.desertion() {
            self.finish(&verdict, waits);
        }
        Ok(())
    }

    /// Only an onlooker may leave the round unnamed, since a member's may have ended just now.
    pub fn want(&self, member: Option<MemberId>, round: Option<u64>) -> Result<Want> {
        let round = match (member, round) {
            (_, Some(round)) => round,
            (None, None) => self.rounds.members.round(),
            (Some(member), None) => {
                bail!(InvalidArgument, "round is 0: name the round in which {member} arrived")
            }
        };
        Ok(Want { condition: Condition::Round(round), member, number: Some(round) })
    }

    pub fn begin_wait(&mut self, blocked: Blocked, waits: &mut Waitlist) -> Result<Standing> {
        let verdict = self.look(Some(blocked.member), blocked.round)?;
        self.blocked.push(blocked);
        Ok(self.standing(blocked, verdict, waits))
    }

    /// Call this when the generation has changed and shows no result, or when time has passed.
    pub fn resume_wait(
        &mut self,
        blocked: Blocked,
        is_late: bool,
        waits: &mut Waitlist,
    ) -> Standing {
        let Blocked { member, round, .. } = blocked;
        let timed_out = || self.timed_out(&Condition::Round(round), Some(member));
        let verdict = self.look(Some(member), round).unwrap_or_else(|error| Some(error.into()));
        self.standing(blocked, verdict.or_else(|| is_late.then(timed_out)), waits)
    }

    fn standing(
        &mut self,
        blocked: Blocked,
        end: Option<Verdict>,
        waits: &mut Waitlist,
    ) -> Standing {
        let Some(verdict) = end else {
            let Rounds { members, arrivals, .. } = &self.rounds;
            let running = self.rounds.sealed().cloned().unwrap_or_else(|| members.report());
            let missing = members.expected() - arrivals.count();
            return Standing::Waiting(Watch { generation: self.generation, missing, running });
        };
        // If the round has finished, that has timed the wait already.
        if let Some(index) = self.blocked.iter().rposition(|listed| *listed == blocked) {
            self.blocked.swap_remove(index);
            waits.record(&Condition::Round(blocked.round), blocked.since);
        }
        Standing::Ended(verdict)
    }

    /// Returns the verdict on `round`, or `None` if it is worth waiting for.
    fn look(&self, member: Option<MemberId>, round: u64) -> Result<Option<Verdict>> {
        let rounds = &self.rounds;
        let verdict = rounds.verdict(member, round);
        if verdict.is_some() || rounds.sealed().is_some_and(|sealed| sealed.number == round) {
            return Ok(verdict);
        }
        rounds.check_open()?;
        if let Some(member) = member {
            if !rounds.has_arrived(rounds.members.get(member)?, round) {
                bail!(InvalidState, "member {member} has not arrived in round {round}");
            }
        }
        Ok(rounds.members.is_empty().then(|| Status::NoMembers.into()))
    }

    fn announce(&mut self, change: u32) {
        self.generation = self.generation.wrapping_add(change);
    }
}

impl Policy for BarrierPolicy {
    fn members(&mut self) -> &mut Members {
        &mut self.rounds.members
    }

    fn rounds(&mut self) -> Option<&mut Rounds> {
        Some(&mut self.rounds)
    }

    fn attempt(&mut self, want: &Want, _now: Instant) -> Result<Next> {
        let verdict = self.look(want.member, want.number.unwrap_or_default())?;
        Ok(verdict.map_or_else(|| Next::WaitFor(want.condition.clone()), Next::End))
    }

    /// The number is that of the awaited round, which a retry will name.
    fn progress(&self, condition: &Condition, listed: usize) -> Round {
        let running = self.rounds.progress(listed);
        if let &Condition::Round(number) = condition {
            Round { number, ..running }
        } else {
            running
        }
    }

    fn settle(&mut self, waits: &mut Waitlist) -> Option<Round> {
        loop {
            let round = self.rounds.seal(waits.now)?;
            if self.has_step {
                return Some(round);
            }
            self.finish(&Verdict::success(round), waits);
        }
    }

    fn finish(&mut self, verdict: &Verdict, waits: &mut Waitlist) {
        let change = if self.rounds.finish(verdict) { PLAIN_END } else { OTHER_CHANGE };
        self.announce(change);
        self.rounds.admit(waits.now);
        let (round, ended) = (verdict.round.number, Condition::Round(verdict.round.number));
        self.blocked.retain(|blocked| {
            if blocked.round == round {
                waits.record(&ended, blocked.since);
            }
            blocked.round != round
        });
        waits.end_all(&ended, verdict);
        if self.rounds.members.is_empty() {
            waits.end_if(&Status::NoMembers.into(), |_| true);
        }
    }

    /// A sealed round is a success all the same, so its waits go on until its step has returned.
    fn close(&mut self, verdict: &Verdict, waits: &mut Waitlist) {
        self.rounds.is_closed = true;
        self.announce(OTHER_CHANGE);
        let sealed = self.rounds.sealed().map(|round| Condition::Round(round.number));
        waits.end_if(verdict, |condition| Some(condition) != sealed.as_ref());
    }

    fn generation(&self) -> u32 {
        self.generation
    }
}

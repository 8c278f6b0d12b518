//! The barrier's handle. It is cyclic: when a round ends, the next one starts.

use super::handle::Handle;
use super::policy::barrier::{BarrierPolicy, Blocked, Standing};
use super::policy::members::Members;
use super::policy::rounds::{Limit, Rounds};
use super::policy::stops::Countdown;
use super::policy::verdict::{MemberId, Verdict};
use super::report::objects::Report;
use super::report::stats::Stats;
use super::shell::{AsyncWait, Shell, Step};
use crate::common::callbacks::Callback;
use crate::error::Result;
use crate::sync::{Instant, Pace, Timeout};

pub type Barrier = Handle<BarrierPolicy>;

impl Barrier {
    pub fn new(
        name: Option<&str>,
        members: &[MemberId],
        limit: Limit,
        step: Option<Step>,
    ) -> Result<Self> {
        let rounds = Rounds::new(Members::new(members)?, limit)?;
        Shell::new(name, BarrierPolicy::new(rounds, step.is_some()), step).map(Self)
    }

    /// Returns the round from which the member counts.
    pub fn join(&self, member: MemberId) -> Result<u64> {
        self.update(|barrier, _| barrier.rounds.join(member))
    }

    pub fn leave(&self, member: MemberId) -> Result<()> {
        self.update(|barrier, waits| barrier.leave(member, waits))
    }

    /// Returns the round of the arrival.
    pub fn arrive(&self, member: MemberId, round: Option<u64>) -> Result<u64> {
        self.update(|barrier, waits| barrier.rounds.arrive(member, round, waits.now))
    }

    /// Waits for the end of `round`, as a member who has arrived in it or as an onlooker.
    pub fn wait(&self, member: Option<MemberId>, round: Option<u64>, timeout: Timeout) -> Verdict {
        match (member, round) {
            (Some(member), Some(round)) => self.block(member, timeout, |_, _| Ok(round)),
            // An onlooker holds no round up, so it needs the waitlist to keep its verdict for it.
            _ => self.0.clone().wait(timeout, |barrier| barrier.want(member, round)),
        }
    }

    pub fn wait_async(
        &self,
        member: Option<MemberId>,
        round: Option<u64>,
        wait: AsyncWait,
        done: impl FnOnce(Verdict) + Send + 'static,
    ) -> Result<()> {
        self.0.clone().wait_async(wait, Callback::new(done)?, |it, _| it.want(member, round))
    }

    pub fn arrive_and_wait(
        &self,
        member: MemberId,
        round: Option<u64>,
        timeout: Timeout,
    ) -> Verdict {
        self.block(member, timeout, |barrier, now| barrier.rounds.arrive(member, round, now))
    }

    pub fn arrive_and_wait_async(
        &self,
        member: MemberId,
        round: Option<u64>,
        wait: AsyncWait,
        done: impl FnOnce(Verdict) + Send + 'static,
    ) -> Result<()> {
        self.0.clone().wait_async(wait, Callback::new(done)?, |barrier, now| {
            let round = barrier.rounds.arrive(member, round, now)?;
            barrier.want(Some(member), Some(round))
        })
    }

    pub fn stats(&self) -> Stats {
        self.0.read(Report::stats)
    }

    /// Blocks a member until the end of the round that `arrive` gives.
    fn block(
        &self,
        member: MemberId,
        timeout: Timeout,
        arrive: impl FnOnce(&mut BarrierPolicy, Instant) -> Result<u64>,
    ) -> Verdict {
        let shell = self.0.clone();
        let begun = shell.update_within(timeout, |barrier, waits| {
            let blocked = Blocked { member, round: arrive(barrier, waits.now)?, since: waits.now };
            Result::<_>::Ok((blocked, barrier.begin_wait(blocked, waits)?))
        });
        let (blocked, mut standing) = match begun {
            Ok(begun) => begun,
            Err(refusal) => return refusal.into(),
        };
        let mut countdown = Countdown::new(blocked.since, timeout);
        let mut next_check = countdown.next_check(blocked.since);
        loop {
            let watch = match standing {
                Standing::Ended(verdict) => return verdict,
                Standing::Waiting(watch) => watch,
            };
            let (until, pace) = (next_check.unwrap_or(Instant::ZERO), Pace::among(watch.missing));
            let generation = shell.wait_for_generation(watch.generation, until, pace);
            if let Some(verdict) = watch.result(blocked.round, generation) {
                return verdict;
            }
            standing = shell.update_within(timeout, |barrier, waits| {
                next_check = countdown.next_check(waits.now);
                barrier.resume_wait(blocked, next_check.is_none(), waits)
            });
        }
    }
}

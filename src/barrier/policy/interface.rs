//! What the shell asks of each object's policy.

use super::condition::{Condition, Next, Want};
use super::members::{MAX_MEMBERS, Members};
use super::rounds::Rounds;
use super::verdict::{MemberId, Round, Verdict};
use super::waitlist::Waitlist;
use crate::common::waits::WaitId;
use crate::error::{Result, Status};
use crate::sync::Instant;

/// How many of the missing a member's own timeout lists. If each of many members had them all
/// listed, a round would take quadratic time.
const LISTED_FOR_A_MEMBER: usize = 64;

pub trait Policy {
    fn members(&mut self) -> &mut Members;

    /// Returns the rounds if they end by themselves, and so can have a time limit.
    fn rounds(&mut self) -> Option<&mut Rounds>;

    /// Does what can be done for `want` now. An error must change nothing.
    fn attempt(&mut self, want: &Want, now: Instant) -> Result<Next>;

    /// Says how far `condition` is from holding, and lists at most `listed` of the missing.
    fn progress(&self, condition: &Condition, listed: usize) -> Round;

    /// Draws the consequences of a change, such as the end of a round. If it returns a round, the
    /// caller must run the completion step, and then `finish` that round.
    fn settle(&mut self, waits: &mut Waitlist) -> Option<Round>;

    /// Ends the running round, when it has passed its limit or its completion step has returned.
    fn finish(&mut self, _verdict: &Verdict, _waits: &mut Waitlist) {}

    /// Refuses all further work, and ends the waits that can no longer succeed.
    fn close(&mut self, verdict: &Verdict, waits: &mut Waitlist);

    /// Threads that are blocked outside the waitlist look again whenever this changes.
    fn generation(&self) -> u32 {
        0
    }

    /// Call this before each change.
    fn set_time(&mut self, now: Instant, waits: &mut Waitlist) {
        if let (Some(stopped), Some(rounds)) = (waits.set_time(now), self.rounds()) {
            rounds.postpone(stopped);
        }
    }

    /// Call this after each change. It returns when `expire` and `time_out_callbacks` are next due.
    fn next_check(&mut self, waits: &mut Waitlist) -> Instant {
        waits.next_check(self.rounds().map_or(Instant::NEVER, |rounds| rounds.deadline()))
    }

    /// Ends the running round if it has passed its limit, and returns the verdict on it.
    fn expire(&mut self, waits: &mut Waitlist) -> Option<Verdict> {
        self.rounds()?.expire(waits.now).inspect(|verdict| self.finish(verdict, waits))
    }

    /// The verdict for a caller whose own timeout has passed.
    fn timed_out(&self, condition: &Condition, member: Option<MemberId>) -> Verdict {
        let listed = if member.is_some() { LISTED_FOR_A_MEMBER } else { MAX_MEMBERS };
        Verdict::failure(Status::Timeout, self.progress(condition, listed))
    }

    /// Ends a wait whose own timeout has passed, unless it has ended already.
    fn time_out(&self, id: WaitId, waits: &mut Waitlist) {
        if let Some(want) = waits.get(id) {
            waits.end(id, self.timed_out(&want.condition, want.member));
        }
    }

    /// Ends every callback wait whose own timeout has passed.
    fn time_out_callbacks(&self, waits: &mut Waitlist) {
        // Thousands of onlookers may time out together, and should share one list of the missing.
        let mut latest = None;
        while let Some((id, want)) = waits.first_overdue() {
            let key = (want.condition.clone(), want.member.is_some());
            latest.take_if(|(known, _)| *known != key);
            let fresh = || (key, self.timed_out(&want.condition, want.member));
            let (_, verdict) = latest.get_or_insert_with(fresh);
            waits.end(id, verdict.clone());
        }
    }
}

//! The waits of one object. This adds to `common::waits` a way to find them by their condition or
//! their member, and a record of how long they lasted.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::condition::{Condition, Next, Want};
use super::stops::StopDetector;
use super::verdict::{MemberId, Verdict};
use crate::common::waits::{Ended, WaitId, Waiter, Waits};
use crate::error::{Result, Status};
use crate::observe::Durations;
use crate::sync::{Instant, Timeout};

type Ids = SmallVec<[WaitId; 16]>;

#[derive(Default)]
pub struct Waitlist {
    /// The time of the change that is under way.
    pub now: Instant,
    /// Each wait has the time at which it began.
    waits: Waits<(Want, Instant), Verdict>,
    /// Ids rise, so the waits for one condition are in order of age.
    by_condition: BTreeSet<(Condition, WaitId)>,
    by_member: BTreeSet<(MemberId, WaitId)>,
    /// Every deadline is this much later than `waits` has it, so that all can be postponed at once.
    postponed: Timeout,
    stops: StopDetector,
    /// How long the ended waits lasted, by `Condition::label`.
    pub times: Vec<(&'static str, Durations)>,
}

impl Waitlist {
    pub fn len(&self) -> usize {
        self.waits.len()
    }

    /// Call this before `add`, and before changing anything that a refusal would have to undo.
    pub fn make_room(&mut self) -> Result<()> {
        self.waits.make_room()
    }

    pub fn add(&mut self, want: Want, next: Next, mut waiter: Waiter<Verdict>) -> WaitId {
        if let Waiter::Callback { deadline, .. } = &mut waiter {
            if *deadline != Instant::NEVER {
                deadline.0 = deadline.0.saturating_sub(self.postponed.nanos());
            }
        }
        let member = want.member;
        let id = self.waits.add((want, self.now), waiter);
        if let Next::WaitFor(_) = next {
            self.by_member.extend(member.map(|member| (member, id)));
        }
        self.proceed(id, next);
        id
    }

    /// Returns `None` once the wait has ended.
    pub fn get(&self, id: WaitId) -> Option<&Want> {
        self.waits.get(id).map(|(want, _)| want)
    }

    /// Does nothing if the wait has ended already.
    pub fn end(&mut self, id: WaitId, verdict: Verdict) {
        let Some((want, since)) = self.waits.end(id, verdict) else { return };
        self.record(&want.condition, since);
        self.by_condition.remove(&(want.condition, id));
        if let Some(member) = want.member {
            self.by_member.remove(&(member, id));
        }
    }

    /// Records the length of a wait that ends now.
    pub fn record(&mut self, condition: &Condition, since: Instant) {
        let label = condition.label();
        let index = self.times.iter().position(|entry| entry.0 == label).unwrap_or_else(|| {
            self.times.push((label, Durations::default()));
            self.times.len() - 1
        });
        self.times[index].1.record(self.now.since(since));
    }

    pub fn cancel(&mut self, id: WaitId) -> Result<()> {
        if !self.waits.is_callback(id) {
            return Err(Status::NotFound.because(c"that wait has ended, or never began"));
        }
        self.end(id, Status::Cancelled.into());
        Ok(())
    }

    /// Ends the oldest wait for `condition`. Returns false if there is none.
    pub fn end_first(&mut self, condition: &Condition, verdict: &Verdict) -> bool {
        let first = self.ids(condition).next();
        first.map(|id| self.end(id, verdict.clone())).is_some()
    }

    pub fn end_all(&mut self, condition: &Condition, verdict: &Verdict) {
        while !self.waits.is_empty() && self.end_first(condition, verdict) {}
    }

    pub fn end_if(&mut self, verdict: &Verdict, is_chosen: impl Fn(&Condition) -> bool) {
        let mut next = self.waits.first();
        while let Some(id) = next {
            next = self.waits.after(id);
            if self.get(id).is_some_and(|want| is_chosen(&want.condition)) {
                self.end(id, verdict.clone());
            }
        }
    }

    /// Ends the chosen waits of a member who has left.
    pub fn end_member(&mut self, member: MemberId, is_chosen: impl Fn(&Condition) -> bool) {
        let ids = self.by_member.range((member, 0)..=(member, WaitId::MAX)).map(|entry| entry.1);
        for id in ids.collect::<Ids>() {
            if self.get(id).is_some_and(|want| is_chosen(&want.condition)) {
                self.end(id, Verdict::left(member));
            }
        }
    }

    /// Decides again on each wait for `condition`, oldest first.
    pub fn review(&mut self, condition: &Condition, mut decide: impl FnMut(&Want) -> Result<Next>) {
        for id in self.ids(condition).collect::<Ids>() {
            let Some(want) = self.get(id) else { continue };
            let next = decide(want).unwrap_or_else(|error| Next::End(error.into()));
            self.proceed(id, next);
        }
    }

    /// Gives each wait with its condition and start, sorted by condition and then by age.
    pub fn iter(&self) -> impl Iterator<Item = &(Want, Instant)> {
        self.by_condition.iter().filter_map(|entry| self.waits.get(entry.1))
    }

    pub fn first_overdue(&self) -> Option<(WaitId, &Want)> {
        let id =
            self.waits.first_overdue(Instant(self.now.0.saturating_sub(self.postponed.nanos())))?;
        Some((id, self.get(id)?))
    }

    /// Sets the time. If the process was stopped, it postpones the deadlines and returns by how
    /// much.
    pub fn set_time(&mut self, now: Instant) -> Option<Timeout> {
        self.now = now;
        self.stops.check(now).inspect(|stopped| self.postponed.0 += stopped.0)
    }

    /// Returns when the alarm must ring, for these waits and for a round that ends at `limit`.
    pub fn next_check(&mut self, limit: Instant) -> Instant {
        self.stops.plan(self.now, limit.min(self.waits.next_deadline().after(self.postponed)))
    }

    pub fn collect(&mut self, id: WaitId) -> Option<Verdict> {
        self.waits.collect(id)
    }

    pub fn take_ended(&mut self) -> Option<Ended> {
        self.waits.take_ended()
    }

    fn proceed(&mut self, id: WaitId, next: Next) {
        match (next, self.waits.get_mut(id)) {
            (Next::End(verdict), _) => self.end(id, verdict),
            (Next::WaitFor(condition), Some((want, _))) => {
                let old = std::mem::replace(&mut want.condition, condition.clone());
                if old != condition {
                    self.by_condition.remove(&(old, id));
                }
                self.by_condition.insert((condition, id));
            }
            (Next::WaitFor(_), None) => {}
        }
    }

    fn ids(&self, condition: &Condition) -> impl Iterator<Item = WaitId> {
        let range = (condition.clone(), 0)..=(condition.clone(), WaitId::MAX);
        self.by_condition.range(range).map(|entry| entry.1)
    }
}

//! Drives a policy as the shell does, but on a virtual clock.

use std::sync::mpsc::{Receiver, channel};

use crate::barrier::policy::barrier::BarrierPolicy;
use crate::barrier::policy::condition::Want;
use crate::barrier::policy::interface::Policy;
use crate::barrier::policy::members::Members;
use crate::barrier::policy::rounds::Rounds;
use crate::barrier::policy::waitlist::Waitlist;
use crate::barrier::{Limit, MemberId, Verdict};
use crate::common::callbacks::Callback;
use crate::common::waits::Waiter;
use crate::error::Status;
use crate::sync::{Instant, Timeout};

/// A wait's status if it failed, and the missing.
pub type Outcome = (Option<Status>, Vec<MemberId>);

pub fn outcome(verdict: &Verdict) -> Outcome {
    (verdict.outcome.as_ref().err().map(|error| error.status), verdict.round.missing().to_vec())
}

pub fn rounds(members: &[MemberId], limit: Limit) -> Rounds {
    Rounds::new(Members::new(members).unwrap(), limit).unwrap()
}

pub fn barrier(members: &[MemberId], limit: Limit) -> Simulation<BarrierPolicy> {
    Simulation::new(BarrierPolicy::new(rounds(members, limit), false))
}

pub struct Simulation<P> {
    pub policy: P,
    pub waits: Waitlist,
    pub now: Instant,
    pub rings: u32,
    alarm: Instant,
}

impl<P: Policy> Simulation<P> {
    pub fn new(policy: P) -> Self {
        Self {
            policy,
            waits: Waitlist::default(),
            now: Instant(1),
            rings: 0,
            alarm: Instant::NEVER,
        }
    }

    pub fn update<T>(&mut self, change: impl FnOnce(&mut P, &mut Waitlist) -> T) -> T {
        self.policy.set_time(self.now, &mut self.waits);
        let result = change(&mut self.policy, &mut self.waits);
        assert!(self.policy.settle(&mut self.waits).is_none());
        self.alarm = self.alarm.min(self.policy.next_check(&mut self.waits));
        self.waits.take_ended().into_iter().for_each(|ended| ended.notify());
        result
    }

    pub fn listen(&mut self, want: Want, timeout: Timeout) -> Receiver<Outcome> {
        let (tell, told) = channel();
        let callback = Callback::new(move |verdict| _ = tell.send(outcome(&verdict))).unwrap();
        self.update(|policy, waits| {
            let (next, deadline) = (policy.attempt(&want, waits.now), waits.now.after(timeout));
            waits.add(want, next.unwrap(), Waiter::Callback { callback, deadline });
        });
        told
    }

    /// Lets time pass, and rings the alarm whenever it is due.
    pub fn run_for(&mut self, time: Timeout) {
        let end = self.now.after(time);
        while self.alarm <= end {
            (self.now, self.alarm) = (self.now.max(self.alarm), Instant::NEVER);
            self.rings += 1;
            self.update(P::expire);
            self.update(|policy, waits| policy.time_out_callbacks(waits));
        }
        self.now = end;
    }

    /// Lets time pass while nothing runs.
    pub fn stop_for(&mut self, time: Timeout) {
        self.now = self.now.after(time);
    }
}

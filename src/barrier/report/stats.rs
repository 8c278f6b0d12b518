//! A copy of an object's figures, which can be used after unlocking.

use crate::barrier::policy::coordinator::phases::Phase;
use crate::barrier::policy::members::{Arrivals, Members, Outcomes};
use crate::barrier::policy::verdict::MemberId;
use crate::barrier::policy::waitlist::Waitlist;
use crate::observe::Durations;
use crate::sync::Instant;

pub struct Stats {
    pub round: u64,
    pub members: usize,
    pub joiners: usize,
    pub arrived: usize,
    /// The time since the running round's first arrival. A closed object has no running round.
    pub open_ns: u64,
    pub outcomes: Outcomes,
    pub last_member: Option<MemberId>,
    /// How many waits have not ended. A barrier's blocked members are not among them.
    pub waiters: usize,
    /// How long the ended waits lasted, by what they were for.
    pub wait_times: Vec<(&'static str, Durations)>,
}

impl Stats {
    pub(super) fn new(
        members: &Members,
        arrivals: &Arrivals,
        began: Option<Instant>,
        waits: &Waitlist,
    ) -> Self {
        Self {
            round: members.round(),
            members: members.expected(),
            joiners: members.len() - members.expected(),
            arrived: arrivals.count(),
            open_ns: began.map_or(0, |began| waits.now.since(began)),
            outcomes: members.outcomes,
            last_member: members.last_member,
            waiters: waits.len(),
            wait_times: waits.times.clone(),
        }
    }

    pub fn all_wait_times(&self) -> Durations {
        let mut all = Durations::default();
        self.wait_times.iter().for_each(|(_, times)| all.merge(times));
        all
    }
}

/// The handlers of one of a coordinator's phases, or of all.
#[derive(Default)]
pub struct HandlerStats {
    pub running: u64,
    pub failed: u64,
    pub times: Durations,
}

impl HandlerStats {
    pub fn of<'a>(phases: impl IntoIterator<Item = &'a Phase>) -> Self {
        let mut all = Self::default();
        for phase in phases {
            all.running += phase.handlers.len() as u64;
            all.failed += phase.failures;
            all.times.merge(&phase.handler_times);
        }
        all
    }
}

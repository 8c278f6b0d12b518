//! What all three objects put in the metrics and the state dump.

use super::hub::{Hub, Rules};
use super::roster::{Arrivals, Census, Roster};
use super::topic::Topic;
use super::verdict::Few;
use super::waits::Waits;
use crate::observe::{Activity, Durations, Metric, Metrics, State};
use crate::sync::Instant;

/// The dump has a line for each of so many things that are waited for.
const MOST_TOPICS: usize = 32;

pub struct Families {
    pub members: Metric,
    pub arrived: Metric,
    pub open: Metric,
    pub rounds: Metric,
    pub last: Metric,
    pub waits: Metric,
}

/// The `Families` of one sort of object.
macro_rules! families {
    ($object:literal) => {
        $crate::barrier::report::Families {
            members: Metric::gauge(
                concat!("weir_", $object, "_members"),
                "Members who count in the running round.",
            ),
            arrived: Metric::gauge(
                concat!("weir_", $object, "_arrived_members"),
                "Those of them who have arrived.",
            ),
            open: Metric::gauge(
                concat!("weir_", $object, "_open_seconds"),
                "Time since the first of them arrived.",
            ),
            rounds: Metric::counter(
                concat!("weir_", $object, "_rounds_total"),
                "Finished rounds, by outcome.",
            ),
            last: Metric::counter(
                concat!("weir_", $object, "_last_arrivals_total"),
                "How often a member came last, for the 8 who did so most.",
            ),
            waits: Metric::histogram(
                concat!("weir_", $object, "_wait_seconds"),
                "How long waits lasted, by what they were for.",
            ),
        }
    };
}
pub(super) use families;

pub struct Stats {
    pub census: Census,
    /// Waits that have not ended. A barrier's blocked members are not among them.
    pub waiters: usize,
    pub wait_times: Durations,
}

impl Stats {
    pub(super) fn new(census: Census, waits: &Waits) -> Self {
        let mut wait_times = Durations::default();
        waits.times.iter().for_each(|(_, times)| wait_times.merge(times));
        Self { census, waiters: waits.count(), wait_times }
    }
}

/// A copy of the figures, to be written after unlocking.
pub struct Figures {
    census: Census,
    laggards: Vec<(u64, u64)>,
    pub waiters: u64,
    pub wait_times: Vec<(&'static str, Durations)>,
}

impl Figures {
    pub fn new(census: Census, roster: &Roster, waits: &Waits) -> Self {
        let (laggards, wait_times) = (roster.laggards(), waits.times.clone());
        Self { census, laggards, waiters: waits.count() as u64, wait_times }
    }

    pub fn write(&self, families: &Families, metrics: &mut Metrics) {
        let Census { members, arrived, open_ns, outcomes, .. } = self.census;
        metrics.value(&families.members, &[], members as u64);
        metrics.value(&families.arrived, &[], arrived as u64);
        metrics.value(&families.open, &[], open_ns);
        metrics.value(&families.rounds, &[("outcome", "completed")], outcomes.completed);
        metrics.value(&families.rounds, &[("outcome", "overdue")], outcomes.overdue);
        metrics.value(&families.rounds, &[("outcome", "abandoned")], outcomes.abandoned);
        for (member, times) in &self.laggards {
            metrics.value(&families.last, &[("member", &member.to_string())], *times);
        }
        for (until, times) in &self.wait_times {
            metrics.histogram(&families.waits, &[("until", until)], times);
        }
    }
}

/// "round 7, 3 of 4 members arrived", and then `more`.
pub fn summarise(census: &Census, is_closed: bool, more: &str, state: &mut State) {
    let Census { round, arrived, members, joiners, .. } = census;
    let joiners = if *joiners > 0 { format!(", {joiners} joining") } else { String::new() };
    let closed = if is_closed { ", closed" } else { "" };
    state.summary(format_args!(
        "round {round}, {arrived} of {members} members arrived{joiners}{more}{closed}"
    ));
}

/// "round 7 has waited 4.2 s for member 3 (arrived: 0, 1, 2)"
pub fn describe_missing(roster: &Roster, arrivals: &Arrivals, since: Instant, state: &mut State) {
    let (round, arrived) = (roster.report_missing(arrivals, Few::SHOWN), roster.arrived(arrivals));
    let missing = Few::missing(&round);
    let fact = state.waits(
        format_args!("round {}", round.number),
        format_args!("{} {missing}", missing.noun()),
        since,
    );
    fact.watch(Activity::Round);
    if !arrived.is_empty() {
        fact.detail(format_args!("arrived: {}", Few::of(&arrived, arrivals.count())));
    }
}

impl<R: Rules> Hub<R> {
    /// `describe` tells of the object, and says whether it has a line for the round.
    pub fn describe(&self, state: &mut State, describe: fn(&R, &mut State) -> bool) {
        self.read(|rules, waits| describe_waits(rules, waits, describe(rules, state), state));
    }
}

/// A line for each thing that is waited for, with the age of its oldest wait.
fn describe_waits(rules: &dyn Rules, waits: &Waits, has_round_line: bool, state: &mut State) {
    for crowd in waits.crowds(MOST_TOPICS) {
        let members = Few::of(&crowd.members, crowd.count.max(crowd.members.len()));
        let who = match crowd.count {
            1 if crowd.members.is_empty() => "a caller".into(),
            count if crowd.members.is_empty() => format!("the first of {count} callers"),
            1 => format!("member {members}"),
            _ => format!("the first of members {members}"),
        };
        let what = crowd.topic.describe(&|index| rules.phase_name(index));
        let fact = state.waits(format_args!("{who}"), format_args!("{what}"), crowd.since);
        if let Topic::AllArrived(_) | Topic::AllRead(_) = crowd.topic {
            let round = rules.progress(crowd.topic, Few::SHOWN);
            fact.detail(format_args!("missing: {}", Few::missing(&round)));
        }
        // A round can also be stuck before anybody has arrived in it.
        let is_watched = match crowd.topic {
            Topic::Turn(_) | Topic::AllArrived(_) => !has_round_line,
            topic => matches!(topic, Topic::AllRead(_)),
        };
        if is_watched {
            fact.watch(Activity::Round);
        }
    }
}

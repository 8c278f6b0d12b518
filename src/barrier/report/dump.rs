//! The lines of the state dump that the objects share.

use super::stats::Stats;
use crate::barrier::policy::condition::Condition;
use crate::barrier::policy::coordinator::phases::Phase;
use crate::barrier::policy::interface::Policy;
use crate::barrier::policy::members::{Arrivals, Members};
use crate::barrier::policy::rounds::Rounds;
use crate::barrier::policy::verdict::ShortList;
use crate::barrier::policy::waitlist::Waitlist;
use crate::observe::{Activity, State};
use crate::sync::Instant;

/// The dump has a line for each of at most this many conditions.
const MOST_CONDITIONS: usize = 32;

/// Writes "round 7, 3 of 4 members arrived", and then `more`.
pub fn summarise(stats: &Stats, more: &str, is_closed: bool, out: &mut State) {
    let Stats { round, arrived, members, joiners, .. } = stats;
    let joiners = if *joiners > 0 { format!(", {joiners} joining") } else { String::new() };
    let closed = if is_closed { ", closed" } else { "" };
    out.summary(format_args!(
        "round {round}, {arrived} of {members} members arrived{joiners}{more}{closed}"
    ));
}

/// Says what the running round waits for, which is `completion` once it is sealed. Returns false
/// if it waits for nothing.
pub fn describe_round(rounds: &Rounds, completion: &str, out: &mut State) -> bool {
    match (&rounds.sealed, rounds.arrivals.began()) {
        _ if rounds.is_closed => return false,
        (None, None) => return false,
        (None, Some(since)) => describe_missing(&rounds.members, &rounds.arrivals, since, out),
        (Some((round, since)), _) => describe_pause(round.number, completion, *since, out),
    }
    true
}

/// Writes "round 7 has waited 4.2 s for the server's update".
pub fn describe_pause(round: u64, cause: &str, since: Instant, out: &mut State) {
    out.waits(format_args!("round {round}"), format_args!("{cause}"), since).watch(Activity::Round);
}

/// Writes "round 7 has waited 4.2 s for member 3 (arrived: 0, 1, 2)".
pub fn describe_missing(members: &Members, arrivals: &Arrivals, since: Instant, out: &mut State) {
    let round = members.report_missing(arrivals, ShortList::SHOWN);
    let (missing, arrived) = (ShortList::missing(&round), members.arrived(arrivals));
    let what = format!("{} {missing}", missing.noun());
    let fact = out.waits(format_args!("round {}", round.number), format_args!("{what}"), since);
    fact.watch(Activity::Round);
    if !arrived.is_empty() {
        fact.detail(format_args!("arrived: {}", ShortList::of(&arrived, arrivals.count())));
    }
}

/// Writes a line for each condition that is waited for, with the age of its oldest wait.
pub fn describe_waits(
    policy: &impl Policy,
    phases: &[Phase],
    waits: &Waitlist,
    has_round_line: bool,
    out: &mut State,
) {
    let mut all = waits.iter().peekable();
    for _ in 0..MOST_CONDITIONS {
        let Some((first, since)) = all.peek().copied() else { break };
        let (condition, mut count, mut ids) = (&first.condition, 0, Vec::new());
        while let Some((want, _)) = all.next_if(|(want, _)| want.condition == *condition) {
            count += 1;
            ids.extend(want.member.filter(|_| count <= ShortList::SHOWN));
        }
        let who = match (count, ids.is_empty()) {
            (1, true) => "a caller".into(),
            (_, true) => format!("the first of {count} callers"),
            (1, false) => format!("member {}", ids[0]),
            (_, false) => format!("the first of members {}", ShortList::of(&ids, count)),
        };
        let what = describe_condition(condition, phases);
        let fact = out.waits(format_args!("{who}"), format_args!("{what}"), *since);
        if let Condition::AllArrived(_) | Condition::AllRead(_) = condition {
            let round = policy.progress(condition, ShortList::SHOWN);
            fact.detail(format_args!("missing: {}", ShortList::missing(&round)));
        }
        // A round can also be stuck before anybody has arrived in it.
        let is_watched = match condition {
            Condition::Turn(_) | Condition::AllArrived(_) => !has_round_line,
            _ => matches!(condition, Condition::AllRead(_)),
        };
        if is_watched {
            fact.watch(Activity::Round);
        }
    }
}

fn describe_condition(condition: &Condition, phases: &[Phase]) -> String {
    let phase = |index: &usize| &phases[*index].name;
    match condition {
        Condition::Round(number) => format!("the end of round {number}"),
        Condition::Turn(kind) => format!("a {} round", kind.name()),
        Condition::End => "the end of the round".into(),
        Condition::Update => "an update to be due".into(),
        Condition::Open(index) => format!("phase {} to open", phase(index)),
        Condition::Arrive(index) => format!("phase {} to take an arrival", phase(index)),
        Condition::Gate(index) => format!("phase {} to take a request", phase(index)),
        Condition::Slot(index) => format!("a slot of phase {}", phase(index)),
        Condition::Idle(index) => format!("the handlers of phase {}", phase(index)),
        Condition::AllArrived(index) => format!("all to arrive in phase {}", phase(index)),
        Condition::Published(name) => format!("variable {name}"),
        Condition::AllRead(name) => format!("all to read variable {name}"),
        Condition::Members(count) => format!("{count} members"),
    }
}

//! What a quiet rank tells rank 0, which decides from all such reports whether the run is over.
//! `policy/termination.rs` explains how.

use super::run::Run;
use super::shared::{Shared, State};
use crate::interceptor::host::Host;
use crate::interceptor::packet::Signal;
use crate::interceptor::policy::termination::Quiet;
use crate::sync::atomic::Ordering::Relaxed;

/// A report of a stall names this many nodes of each rank, and counts the rest.
pub const MOST_NODES_NAMED: usize = 200;

impl<H: Host> Shared<H> {
    /// What rank 0 must be told now, if anything. The rank must be quiet.
    pub fn news_for_first_rank(&self, state: &mut State<H>) -> Option<Signal> {
        if std::mem::take(&mut state.is_asked) {
            return Some(self.answer());
        }
        let report = self.report(state.run.as_ref()?);
        // Such a report could decide nothing, and a later one will replace it.
        if report.is_open && !report.is_complete {
            return None;
        }
        (state.reported.replace(report) != Some(report)).then_some(Signal::Quiet(report))
    }

    fn report(&self, run: &Run<H>) -> Quiet {
        let has_room = |&index: &usize| {
            self.plan.routes[index].rank == self.rank
                && self.inboxes[index].lock().mailbox.has_room()
        };
        let is_short = |index: usize| {
            let inbox = self.inboxes[index].lock();
            let stage = inbox.actor.as_ref().and_then(|actor| actor.stage.as_ref());
            stage.is_some_and(|stage| stage.flow.is_short_of_goal())
        };
        let is_open = self.plan.awaits_posts(self.rank) || self.plan.serving.iter().any(has_room);
        let mut sinks = self.plan.sinks_with_goal(run.options.micro_batches);
        Quiet {
            balance: run.balance.load(Relaxed),
            is_open: is_open && self.phase().admits(),
            is_complete: run.has_goal && !sinks.any(is_short),
            is_draining: !self.phase().admits(),
        }
    }

    /// Says what is left undone. A drain gives up the goals, and the micro-batches that it cuts in
    /// half. It does not give up what the host has submitted.
    fn answer(&self) -> Signal {
        let keeps_goals = self.phase().admits();
        let keeps_work = keeps_goals || !self.plan.serving.is_empty();
        let (mut unfinished, mut waits, mut waiting) = (false, String::new(), 0);
        for (inbox, route) in self.inboxes.iter().zip(&self.plan.routes) {
            let inbox = inbox.lock();
            let Some(stage) = inbox.actor.as_ref().and_then(|it| it.stage.as_ref()) else {
                continue;
            };
            unfinished |= keeps_goals && stage.flow.is_short_of_goal();
            unfinished |= keeps_work && stage.flow.holds_work();
            let awaited = stage.flow.awaited();
            waiting += usize::from(!awaited.is_empty());
            if !awaited.is_empty() && waiting <= MOST_NODES_NAMED {
                waits += &format!("\n  {route} waits for {}", awaited.join(", and "));
            }
        }
        if waiting > MOST_NODES_NAMED {
            waits += &format!("\n  and {} more nodes wait", waiting - MOST_NODES_NAMED);
        }
        Signal::Answer { unfinished, waits }
    }
}

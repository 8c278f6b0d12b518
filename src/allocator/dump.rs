//! An allocator's lines in the state dump: who waits for how many bytes, and who holds them.

use std::fmt::{self, Display};

use super::Backend;
use super::shell::{Shared, State};
use super::wait::Waker;
use super::waiters::Waiter;
use crate::observe::{self, Activity, Metrics, Source};
use crate::sync::Instant;

/// So many from the front of the line get a line each. The rest share one.
const WAITERS_SHOWN: usize = 16;

impl<B: Backend> Source for Shared<B> {
    fn metrics(&self, metrics: &mut Metrics) {
        self.stats().report(metrics);
    }

    fn state(&self, dump: &mut observe::State) {
        let mut state = self.state.lock();
        let (in_use, waiters) = (self.ledger.in_use_and_peak().0, state.line.waiters());
        let limit = self.limit().map_or("no limit".into(), |limit| format!("limit {limit}"));
        let closed = if self.is_closed() { ", closed" } else { "" };
        let (count, bytes) = (waiters.count(), waiters.bytes());
        dump.summary(format_args!(
            "{in_use} bytes in use, {limit}, {count} waiting for {bytes} bytes{closed}"
        ));
        if !self.is_broken() {
            show_waiters(&state, dump);
        }
        state.owners.rank();
        show_holders(&state, in_use, dump);
    }
}

fn show_waiters(state: &State, dump: &mut observe::State) {
    let mut line = state.line.waiters().iter();
    for waiter in line.by_ref().take(WAITERS_SHOWN) {
        let doing = match waiter.standing {
            standing if standing.is_away => ", trying or reclaiming",
            standing if standing.is_untried => ", held back for a waiter ahead",
            standing if standing.refused.is_some() => ", refused by the backend",
            _ => ", over the limit",
        };
        dump.waits(format_args!("{waiter}"), format_args!("memory"), waiter.joined)
            .detail(format_args!("needs {} bytes{doing}", waiter.need.size))
            .watch(Activity::Allocation);
    }
    let (count, bytes, since) = line.fold((0, 0, Instant::NEVER), |(count, bytes, since), next| {
        (count + 1, next.need.bytes().saturating_add(bytes), next.joined.min(since))
    });
    if count > 0 {
        dump.waits(format_args!("the rest of the line"), format_args!("memory"), since)
            .detail(format_args!("{count} requests need {bytes} bytes"))
            .watch(Activity::Allocation);
    }
}

fn show_holders(state: &State, in_use: u64, dump: &mut observe::State) {
    let mut holds = |who: &dyn Display, since, bytes: u64, doing: &str| {
        if bytes > 0 {
            dump.holds(format_args!("{who}"), format_args!("memory"), since)
                .detail(format_args!("{bytes} bytes{doing}"));
        }
    };
    let mut shown = 0;
    for (owner, bytes) in state.owners.largest() {
        let doing = match (owner.waiters(), owner.is_stuck()) {
            (1.., _) => ", blocked",
            (0, true) => ", idle",
            (0, false) => "",
        };
        holds(owner, owner.created, bytes, doing);
        shown += bytes;
    }
    let owned: u64 = state.owners.all.iter().map(|(_, owner)| owner.bytes()).sum();
    holds(&"the rest of the owners", Instant::NEVER, owned.saturating_sub(shown), "");
    holds(&"the host", Instant::NEVER, in_use.saturating_sub(owned), " without an owner");
}

impl Display for Waiter<Waker> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.owner, &self.waker) {
            (Some(owner), _) => owner.fmt(out),
            (None, Waker::Thread(_)) => write!(out, "request {}", self.ticket.arrival),
            (None, Waker::Callback { id, .. }) => write!(out, "ticket {id}"),
        }
    }
}

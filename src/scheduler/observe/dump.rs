//! The scheduler's lines in a state dump.

use std::fmt::Write;

use super::Shown;
use crate::observe::{Activity, Listing, State};
use crate::scheduler::policy::{Arbiter, Doing};
use crate::scheduler::port::Port;
use crate::scheduler::{model, registry};
use crate::sync::{Arc, Instant};

pub fn describe_scheduler(scheduler: &registry::Shared, out: &mut State) {
    let mut pools = String::new();
    for (pool, stats) in scheduler.directory.lock().pools() {
        let _ = write!(pools, "; {} has {} of {} in use", Shown(pool), stats.used, stats.limit);
    }
    let models = scheduler.children.lock().models.len();
    out.summary(format_args!("{}{pools}", Counted(models as u64, "model")));
}

pub fn describe_model(model: &model::Shared, out: &mut State) {
    let (mut seat, state) = model.lock_to_read();
    let stats = state.policy.stats();
    out.summary(format_args!(
        "{}{} waiting, {} running, {}, {}",
        if state.policy.is_open() { "" } else { "closed; " },
        stats.waiting,
        stats.running,
        Counted(stats.idle_workers, "idle worker"),
        Counted(state.blocked_callers.into(), "blocked caller"),
    ));
    let (mut is_short_of_pools, mut has_idle_instance, mut has_instance) = (false, false, false);
    for doing in state.policy.doings() {
        if let Some((since, count)) = doing.running {
            let (name, payloads) = (doing.waker.name(), Counted(count as u64, "payload"));
            out.runs(format_args!("{name}"), format_args!("a batch of {payloads}"), since)
                .watch(Activity::Batch);
        }
        let waits = seat.as_mut().is_some_and(|seat| {
            describe_claim(&doing, seat.arbiter(), &model.scheduler.listing, out)
        });
        is_short_of_pools |= waits;
        has_instance |= doing.is_ready;
        has_idle_instance |= doing.is_ready && doing.running.is_none() && !waits;
    }
    if let Some((since, is_ready)) = state.policy.oldest_head() {
        let cause = match () {
            () if !is_ready => "its batch to fill",
            () if !has_instance => "an instance that is ready",
            () if is_short_of_pools => "its instance's pools",
            () if has_idle_instance => "a worker to dequeue",
            () => "a free instance",
        };
        let (name, payloads) = (model.listing.name(), Counted(stats.waiting, "payload"));
        out.waits(format_args!("the head of {name}'s queue"), format_args!("{cause}"), since)
            .detail(format_args!("{payloads} in all"));
    }
}

/// True if the instance waits for pools.
fn describe_claim(
    doing: &Doing<'_, Arc<Port>>,
    arbiter: &Arbiter<Arc<Port>>,
    scheduler: &Listing,
    out: &mut State,
) -> bool {
    let Some(claim) = doing.claim else { return false };
    let (name, is_waiting) = (doing.waker.name(), arbiter.is_waiting(claim));
    let since = doing.running.map(|it| it.0).or(doing.staked_since).unwrap_or(Instant::NEVER);
    let (has_them, amounts) = arbiter.amounts(claim);
    let fits = arbiter.amounts(claim).1.all(|(pool, amount)| amount <= pool.free());
    for (pool, amount) in amounts {
        let (shown, free, limit) = (Shown(&pool.name), pool.free(), pool.limit);
        let fact = if has_them {
            let note = if doing.running.is_some() { "" } else { ", for a worker that is to come" };
            out.holds(format_args!("{name}"), format_args!("{shown}"), since)
                .detail(format_args!("{amount} of {limit}{note}"))
        } else if is_waiting && (amount > free || fits) {
            let note = if fits { ", behind another waiter" } else { "" };
            out.waits(format_args!("{name}"), format_args!("{shown}"), since)
                .detail(format_args!("needs {amount}, {free} of {limit} free{note}"))
        } else {
            continue;
        };
        fact.within(scheduler);
    }
    is_waiting
}

/// "1 payload", "2 payloads".
struct Counted(u64, &'static str);

impl std::fmt::Display for Counted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

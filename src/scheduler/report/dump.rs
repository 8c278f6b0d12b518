//! The scheduler's lines in a state dump.

use std::fmt::Write;

use crate::observe::{Activity, Listing, State};
use crate::scheduler::policy::{Arbiter, InstanceView, ModelStats};
use crate::scheduler::state::{ModelCore, Policy, SchedulerCore};
use crate::scheduler::waker::Waker;
use crate::sync::{Arc, Instant};

pub fn describe_scheduler(scheduler: &SchedulerCore, out: &mut State) {
    let mut pools = String::new();
    for (pool, stats) in scheduler.pool_stats() {
        let _ = write!(pools, "; {} has {} of {} in use", pool.short(), stats.used, stats.limit);
    }
    let models = scheduler.children.lock().models.len();
    out.summary(format_args!("{}{pools}", Counted(models as u64, "model")));
}

pub fn describe_model(model: &ModelCore, out: &mut State) {
    let state = model.state.lock();
    let stats = state.stats();
    out.summary(format_args!(
        "{}{} waiting, {} running, {}, {}{}",
        if state.policy.is_open() { "" } else { "closed; " },
        stats.waiting,
        stats.running,
        Counted(stats.idle_workers, "idle worker"),
        Counted(stats.blocked_callers, "blocked caller"),
        describe_terms(&state.policy, &stats),
    ));
    let (mut is_short_of_pools, mut has_idle_instance, mut has_instance) = (false, false, false);
    for instance in state.policy.instance_views() {
        if let Some((since, count)) = instance.batch {
            let (name, payloads) = (instance.worker.name(), Counted(count as u64, "payload"));
            out.runs(format_args!("{name}"), format_args!("a batch of {payloads}"), since)
                .watch(Activity::Batch);
        }
        if let Some(stream) = instance.notice {
            let (id, name) = (stream.id, instance.worker.name());
            out.waits(
                format_args!("the end of stream {id}"),
                format_args!("a dequeue of {name}"),
                stream.since,
            );
        }
        let waits = instance.claim.is_some()
            && describe_claim(
                &instance,
                &model.scheduler.arbiter.lock(),
                &model.scheduler.listing,
                out,
            );
        is_short_of_pools |= waits;
        has_instance |= instance.is_ready;
        has_idle_instance |= instance.is_ready && instance.batch.is_none() && !waits;
    }
    if let Some((since, is_ready)) = state.policy.queue.oldest_head() {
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
    let streams = &state.policy.queue.streams;
    if let Some(stream) = streams.backlog.first().map(|it| &streams[it]) {
        let (id, name) = (stream.id, model.listing.name());
        out.waits(format_args!("stream {id}"), format_args!("a slot of {name}"), stream.since)
            .detail(format_args!("{} in the backlog", Counted(stats.streams_in_backlog, "stream")));
    }
}

/// What a model's summary says of the tenants, streams and deadlines that it has.
fn describe_terms(policy: &Policy, stats: &ModelStats) -> String {
    let (mut text, queue) = (String::new(), &policy.queue);
    if queue.tenants.is_some() {
        let _ = write!(text, "; {} waiting", Counted(stats.tenants, "tenant"));
    }
    if !queue.streams.all.is_empty() {
        let in_slots = Counted(stats.streams_in_slots, "stream");
        let _ =
            write!(text, "; {in_slots} in slots and {} in the backlog", stats.streams_in_backlog);
    }
    let full_cost = queue.lanes.rules.full_cost();
    if let Some(nanos) = queue.lanes.forecast.as_ref().and_then(|it| it.usual_time(full_cost)) {
        let _ =
            write!(text, "; a batch that costs {full_cost} is thought to take {} us", nanos / 1000);
    }
    text
}

/// True if the instance waits for pools.
fn describe_claim(
    instance: &InstanceView<'_, Arc<Waker>>,
    arbiter: &Arbiter<Arc<Waker>>,
    scheduler: &Listing,
    out: &mut State,
) -> bool {
    let Some(claim) = instance.claim else { return false };
    let name = instance.worker.name();
    let since = instance.batch.map(|it| it.0).or(instance.requested_at).unwrap_or(Instant::NEVER);
    let has_them = arbiter.has_pools(claim);
    let fits = arbiter.amounts(claim).all(|(_, pool, amount)| amount <= pool.free());
    // Pools that are free pass over a claim whose worker is away, so it is not they that it lacks.
    let is_waiting = arbiter.is_waiting(claim) && !(fits && arbiter.is_worker_away(claim));
    for (_, pool, amount) in arbiter.amounts(claim) {
        let (shown, free, limit) = (pool.name.short(), pool.free(), pool.limit);
        let fact = if has_them {
            let note = if instance.batch.is_some() { "" } else { ", for a worker that is to come" };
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

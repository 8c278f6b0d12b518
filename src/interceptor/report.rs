//! What a carrier tells of itself: its statistics, its metrics, and its lines of the state dump.

use super::carrier::Handlers;
use super::carrier::counters::{Outcomes, Task};
use super::carrier::handle::Carrier;
use super::carrier::quiet::MOST_NODES_NAMED;
use super::carrier::shared::{Phase, Shared};
use super::host::Host;
use super::message::Id;
use crate::bail;
use crate::error::Result;
use crate::observe::{Activity, Durations, Labels, Metric, Metrics, Source, State};
use crate::sync::Instant;

const RUNS: Metric =
    Metric::counter("weir_carrier_runs_total", "Runs that have ended, by outcome.");
const RUNNING: Metric = Metric::gauge("weir_carrier_running", "1 during a run, else 0.");
const THREADS: Metric = Metric::gauge("weir_carrier_threads", "The carrier's own threads.");
const BUSY: Metric = Metric::gauge("weir_carrier_busy_threads", "Threads that are at work.");
const WAITERS: Metric =
    Metric::gauge("weir_carrier_waiters", "Posts and submits waiting for room.");
const DEFERRED: Metric =
    Metric::gauge("weir_carrier_deferred_firings", "Deferred firings that are not finished.");
const DEPTH: Metric =
    Metric::gauge("weir_interceptor_mailbox_messages", "Messages accepted and not yet handled.");
const HANDLED: Metric = Metric::counter("weir_interceptor_messages_total", "Messages handled.");
const TIME: Metric = Metric::histogram(
    "weir_interceptor_handler_seconds",
    "Time in a handler, or in a node's fire.",
);

#[derive(Clone, Copy, Default)]
pub struct InterceptorStats {
    pub messages: u64,
    pub handled: u64,
    pub busy_ns: u64,
}

impl InterceptorStats {
    fn add(&mut self, other: Self) {
        self.messages += other.messages;
        self.handled += other.handled;
        self.busy_ns = self.busy_ns.wrapping_add(other.busy_ns);
    }
}

#[derive(Default)]
pub struct CarrierStats {
    pub is_running: bool,
    pub runs: Outcomes,
    pub busy_threads: u64,
    pub waiters: u64,
    pub deferred_firings: u64,
    pub all: InterceptorStats,
    pub handler_time: Durations,
}

impl<H: Handlers> Carrier<H> {
    pub fn stats(&self) -> CarrierStats {
        let shared = &self.0.shared;
        let mut stats = CarrierStats { handler_time: shared.other_times(), ..shared.own_stats() };
        for index in shared.local_indices() {
            stats.all.add(shared.stats_of(index));
            shared.counters[index].times.iter().for_each(|it| it.add_to(&mut stats.handler_time));
        }
        stats.handler_time.sum = stats.all.busy_ns.into();
        stats
    }

    pub fn interceptor_stats(&self, id: Id) -> Result<InterceptorStats> {
        let (shared, index) = (&self.0.shared, self.0.shared.plan.index_of(id)?);
        let route = &shared.plan.routes[index];
        if route.rank != shared.rank {
            bail!(NotFound, "{route} is on rank {}, not on this one", route.rank);
        }
        Ok(shared.stats_of(index))
    }
}

impl<H: Host> Shared<H> {
    /// All but the interceptors' figures.
    fn own_stats(&self) -> CarrierStats {
        let state = self.lock();
        CarrierStats {
            is_running: state.run.is_some(),
            runs: state.outcomes,
            busy_threads: state.busy_workers as u64,
            waiters: state.waiters.post_count() as u64,
            deferred_firings: state.deferred_firings as u64,
            ..CarrierStats::default()
        }
    }

    fn local_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.plan.routes.len()).filter(|&index| self.plan.routes[index].rank == self.rank)
    }

    fn stats_of(&self, index: usize) -> InterceptorStats {
        let (inbox, counters) = (self.inboxes[index].lock(), &self.counters[index]);
        let handled = counters.handled();
        let messages = inbox.mailbox.len() as u64 + inbox.batch_end.saturating_sub(handled);
        InterceptorStats { messages, handled, busy_ns: counters.busy_ns() }
    }

    /// The buckets of the interceptors that have no series of their own.
    fn other_times(&self) -> Durations {
        let mut times = Durations::default();
        self.workers.iter().for_each(|worker| worker.other_times.add_to(&mut times));
        times
    }

    fn describe_workers(&self, out: &mut State) {
        for (number, worker) in (1..).zip(&self.workers) {
            let fact = match worker.task() {
                (Task::Idle, _) => continue,
                (Task::Housekeeping, since) => {
                    let what = format_args!("a callback of the run or the transport");
                    out.runs(format_args!("thread {number}"), what, since)
                }
                (Task::Turn(index), since) => {
                    let who = &self.plan.routes[index];
                    out.runs(format_args!("{who}"), format_args!("its handler"), since)
                        .detail(format_args!("on thread {number}"))
                }
            };
            fact.watch(Activity::Handler);
        }
    }

    fn describe_posts(&self, out: &mut State) {
        let queues: Vec<_> = self.lock().waiters.queues().collect();
        for (index, count, since) in queues {
            let route = &self.plan.routes[index];
            out.waits(format_args!("a caller"), format_args!("room at {route}"), since)
                .detail(format_args!("{count} waiting, capacity {}", route.capacity));
        }
    }

    /// Describes the stages that are not having a turn, in a run that began at `started`.
    fn describe_stages(&self, started: Instant, out: &mut State) {
        let mut named = 0;
        for (inbox, who) in self.inboxes.iter().zip(&self.plan.routes) {
            let inbox = inbox.lock();
            let Some(actor) = &inbox.actor else { continue };
            let Some(stage) = &actor.stage else { continue };
            if let Some((count, since)) = stage.deferred() {
                out.runs(format_args!("{who}"), format_args!("a deferred firing"), since)
                    .detail(format_args!("{count} under way"))
                    .watch(Activity::Handler);
            }
            let awaited = if named < MOST_NODES_NAMED { stage.flow.awaited() } else { Vec::new() };
            if !awaited.is_empty() {
                let (what, since) = (awaited.join(", and "), actor.last_call_ended.max(started));
                out.waits(format_args!("{who}"), format_args!("{what}"), since);
                named += 1;
            }
        }
    }
}

fn write_series(out: &mut Metrics, labels: Labels, stats: InterceptorStats, times: Durations) {
    out.value(&DEPTH, labels, stats.messages);
    out.value(&HANDLED, labels, stats.handled);
    out.histogram(&TIME, labels, &Durations { sum: stats.busy_ns.into(), ..times });
}

impl<H: Host> Source for Shared<H> {
    fn metrics(&self, out: &mut Metrics) {
        let own = self.own_stats();
        let Outcomes { complete, failed, stalled, cancelled, closed } = own.runs;
        for (outcome, count) in [
            ("completed", complete),
            ("failed", failed),
            ("stalled", stalled),
            ("cancelled", cancelled),
            ("closed", closed),
        ] {
            out.value(&RUNS, &[("outcome", outcome)], count);
        }
        out.value(&RUNNING, &[], own.is_running.into());
        out.value(&THREADS, &[], if self.has_threads { self.workers.len() as u64 } else { 0 });
        out.value(&BUSY, &[], own.busy_threads);
        out.value(&WAITERS, &[], own.waiters);
        out.value(&DEFERRED, &[], own.deferred_firings);
        let mut others = None;
        for index in self.local_indices() {
            let (route, stats) = (&self.plan.routes[index], self.stats_of(index));
            let Some(buckets) = &self.counters[index].times else {
                others.get_or_insert_with(InterceptorStats::default).add(stats);
                continue;
            };
            let (id, name) = (route.id.to_string(), route.name.as_deref().unwrap_or_default());
            let mut times = Durations::default();
            buckets.add_to(&mut times);
            write_series(out, &[("node", &id), ("name", name)], stats, times);
        }
        if let Some(others) = others {
            write_series(out, &[("node", "others"), ("name", "")], others, self.other_times());
        }
    }

    fn state(&self, out: &mut State) {
        let state = self.lock();
        let (runs, busy) = (state.runs_started, state.busy_workers);
        let started = state.run.as_ref().map(|run| run.started);
        let phase = match self.phase() {
            Phase::Running => "running",
            Phase::Draining => "draining",
            Phase::Halting => "ending",
            Phase::Idle if state.lost.is_some() => "closed after",
            Phase::Idle => "idle after",
        };
        drop(state);
        self.describe_workers(out);
        self.describe_posts(out);
        if let Some(started) = started {
            self.describe_stages(started, out);
        }
        let messages: u64 = self.local_indices().map(|index| self.stats_of(index).messages).sum();
        let (rank, ranks, workers) = (self.rank, self.rank_count(), self.workers.len());
        out.summary(format_args!(
            "{phase} run {runs}, rank {rank} of {ranks}, {busy} of {workers} threads busy, \
             {messages} messages unhandled"
        ));
    }
}

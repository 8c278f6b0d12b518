//! What a carrier tells of itself: statistics, metrics, its lines of the dump, and the log.

use super::Carrier;
use super::actor::Actor;
use super::core::{Core, Phase};
use super::ending::MOST_NODES_NAMED;
use super::meter::Task;
use super::run::Run;
use crate::bail;
use crate::error::{Result, Status};
use crate::interceptor::{Host, Id, Numbers, Outcome};
use crate::observe::log::{self, Level};
use crate::observe::{Activity, Durations, Labels, Metric, Metrics, Source, State};
use crate::sync::Instant;

/// So many of a rank's interceptors have series of their own. The rest share one.
pub(super) const OWN_SERIES: usize = 256;

const RUNS: Metric =
    Metric::counter("weir_carrier_runs_total", "Runs that have ended, by outcome.");
const RUNNING: Metric = Metric::gauge("weir_carrier_running", "1 during a run, else 0.");
const THREADS: Metric = Metric::gauge("weir_carrier_threads", "The carrier's own threads.");
const BUSY: Metric = Metric::gauge("weir_carrier_busy_threads", "Threads that are at work.");
const POSTERS: Metric =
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

/// Runs that have ended.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub complete: u64,
    pub failed: u64,
    pub stalled: u64,
    pub cancelled: u64,
    pub closed: u64,
}

impl Outcomes {
    pub(super) fn count(&mut self, outcome: &Outcome) {
        *match outcome.as_ref().map_err(|failure| failure.error.status) {
            Ok(()) => &mut self.complete,
            Err(Status::Stalled) => &mut self.stalled,
            Err(Status::Cancelled) => &mut self.cancelled,
            Err(Status::Closed) => &mut self.closed,
            Err(_) => &mut self.failed,
        } += 1;
    }
}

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

/// What a dump saw of a thread. An untimed call began after the last look that found another.
#[derive(Clone, Copy, Default)]
pub(super) struct Sighting {
    beats: u64,
    began: Instant,
    seen: Instant,
}

/// How many messages lie in the threads' trays, by their receiver's index.
type Trays = Numbers;

impl<H: Host> Carrier<H> {
    pub fn stats(&self) -> CarrierStats {
        let mut stats = self.0.own_stats();
        self.0.for_each_interceptor(&mut |_, one| stats.all.add(one));
        self.0.handler_times.iter().for_each(|times| stats.handler_time.merge(&times.0.lock()));
        stats
    }

    pub fn interceptor_stats(&self, id: Id) -> Result<InterceptorStats> {
        let (core, index) = (&self.0, self.0.plan.index_of(id)?);
        let route = &core.plan.routes[index];
        if route.rank != core.rank {
            bail!(NotFound, "{route} is on rank {}, not on this one", route.rank);
        }
        Ok(core.stats_of(index, &core.trays(&mut |_| ())))
    }
}

impl<H: Host> Core<H> {
    /// All but the interceptors' figures.
    fn own_stats(&self) -> CarrierStats {
        let state = self.lock();
        CarrierStats {
            is_running: state.run.is_some(),
            runs: state.outcomes,
            busy_threads: state.busy_threads as u64,
            waiters: state.posters.len() as u64,
            deferred_firings: (state.holds - state.visitors.len()) as u64,
            ..CarrierStats::default()
        }
    }

    /// Also lets the caller `look` at the interceptors that lie on desks.
    fn trays(&self, look: &mut dyn FnMut(&Actor<H>)) -> Trays {
        let mut trays = Trays::default();
        for (_, desk) in self.seats.all.iter().zip(&self.desks).filter(|it| it.0.uses_desk()) {
            desk.lock().inspect(|index, messages, actor| {
                *trays.entry(index as i64).or_default() += messages as u64;
                actor.into_iter().for_each(&mut *look);
            });
        }
        trays
    }

    fn stats_of(&self, index: usize, trays: &Trays) -> InterceptorStats {
        let (mailbox, meter) = (&self.mailboxes[index], &self.mailboxes[index].meter);
        let in_trays = trays.get(&(index as i64)).copied().unwrap_or(0);
        let messages = mailbox.depth() as u64 + in_trays + meter.in_hand();
        InterceptorStats { messages, handled: meter.handled(), busy_ns: meter.busy_ns() }
    }

    fn for_each_interceptor(&self, visit: &mut dyn FnMut(usize, InterceptorStats)) {
        let trays = self.trays(&mut |_| ());
        for (index, route) in self.plan.routes.iter().enumerate() {
            if route.rank == self.rank {
                visit(index, self.stats_of(index, &trays));
            }
        }
    }

    fn write_series(&self, out: &mut Metrics, labels: Labels, series: usize, it: InterceptorStats) {
        out.value(&DEPTH, labels, it.messages);
        out.value(&HANDLED, labels, it.handled);
        let times = *self.handler_times[series].0.lock();
        out.histogram(&TIME, labels, &times);
    }

    fn describe_threads(&self, out: &mut State) {
        let mut sightings = self.busy.sightings.lock();
        sightings.resize(self.seats.all.len(), Sighting::default());
        for (number, (seat, last)) in (1..).zip(self.seats.all.iter().zip(&mut *sightings)) {
            let (now, beats, task) = (Instant::now(), seat.pulse.beats(), seat.pulse.task());
            if beats != last.beats {
                (last.beats, last.began) = (beats, seat.pulse.clock().max(last.seen));
            }
            last.seen = now;
            let fact = match task {
                Task::Idle => continue,
                Task::Chore => {
                    let what = format_args!("the callbacks of a run's end");
                    out.runs(format_args!("thread {number}"), what, last.began)
                }
                Task::Turn(index) => {
                    let who = &self.plan.routes[index];
                    out.runs(format_args!("{who}"), format_args!("its handler"), last.began)
                        .detail(format_args!("on thread {number}"))
                }
            };
            fact.watch(Activity::Handler);
        }
    }

    fn describe_posters(&self, out: &mut State) {
        let (mut counts, mut oldest) = (Numbers::default(), Numbers::default());
        for (_, &(index, Instant(since))) in &self.lock().posters {
            *counts.entry(index as i64).or_default() += 1;
            let oldest = oldest.entry(index as i64).or_insert(since);
            *oldest = since.min(*oldest);
        }
        for (index, count) in counts {
            let (route, since) = (&self.plan.routes[index as usize], Instant(oldest[&index]));
            out.waits(format_args!("a caller"), format_args!("room at {route}"), since)
                .detail(format_args!("{count} waiting, capacity {}", route.capacity));
        }
    }

    /// False if it has nothing to say. Waits are told only while `has_space`.
    fn describe_node(
        &self,
        actor: &Actor<H>,
        started: Instant,
        has_space: bool,
        out: &mut State,
    ) -> bool {
        let (Some(shell), who) = (actor.shell.as_ref(), &*actor.node) else { return false };
        if let Some((count, since)) = shell.deferred() {
            out.runs(format_args!("{who}"), format_args!("a deferred firing"), since)
                .detail(format_args!("{count} under way"))
                .watch(Activity::Handler);
        }
        let awaited = if has_space { shell.flow.awaited() } else { Vec::new() };
        if !awaited.is_empty() {
            let (what, since) = (awaited.join(", and "), actor.pace.last_timed.max(started));
            out.waits(format_args!("{who}"), format_args!("{what}"), since);
        }
        !awaited.is_empty()
    }

    /// A run that is complete or that the host has cancelled is routine.
    pub(super) fn log_end(&self, run: &Run<H>, outcome: &Outcome) {
        let Err(failure) = outcome else { return };
        let level = match failure.error.status {
            Status::Cancelled => return,
            Status::Closed => Level::Info,
            Status::Stalled => Level::Warning,
            _ => Level::Error,
        };
        let (number, error) = (run.stamp.run, &failure.error);
        log::write(level, &self.listing, format_args!("run {number} has ended: {error}"));
    }
}

impl<H: Host> Source for Core<H> {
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
        out.value(&THREADS, &[], if self.has_threads { self.seats.all.len() as u64 } else { 0 });
        out.value(&BUSY, &[], own.busy_threads);
        out.value(&POSTERS, &[], own.waiters);
        out.value(&DEFERRED, &[], own.deferred_firings);
        let mut others = None;
        self.for_each_interceptor(&mut |index, stats| {
            let (route, series) = (&self.plan.routes[index], self.mailboxes[index].meter.series);
            if series as usize == OWN_SERIES {
                return others.get_or_insert_with(InterceptorStats::default).add(stats);
            }
            let (id, name) = (route.id.to_string(), route.name.as_deref().unwrap_or_default());
            self.write_series(out, &[("node", &id), ("name", name)], series as usize, stats);
        });
        if let Some(others) = others {
            self.write_series(out, &[("node", "others"), ("name", "")], OWN_SERIES, others);
        }
    }

    fn state(&self, out: &mut State) {
        let state = self.lock();
        let (runs, busy) = (state.runs_started, state.busy_threads);
        let started = state.run.as_ref().map(|run| run.started);
        let phase = match self.phase() {
            Phase::RUNNING => "running",
            Phase::DRAINING => "draining",
            Phase::HALTING => "ending",
            _ if state.lost.is_some() => "closed after",
            _ => "idle after",
        };
        drop(state);
        self.describe_threads(out);
        self.describe_posters(out);
        let (mut named, mut messages) = (0, 0);
        if let Some(started) = started {
            let mut describe = |actor: &Actor<H>| {
                named +=
                    usize::from(self.describe_node(actor, started, named < MOST_NODES_NAMED, out));
            };
            messages = self.trays(&mut describe).values().sum();
            for mailbox in &self.mailboxes {
                mailbox.inspect(|actor| describe(actor));
                messages += mailbox.depth() as u64 + mailbox.meter.in_hand();
            }
        }
        let (rank, ranks, seats) = (self.rank, self.rank_count(), self.seats.all.len());
        out.summary(format_args!(
            "{phase} run {runs}, rank {rank} of {ranks}, {busy} of {seats} threads busy, \
             {messages} messages unhandled"
        ));
    }
}

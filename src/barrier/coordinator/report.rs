//! The coordinator in the metrics and the state dump.

use super::state::State;
use crate::barrier::hub::Hub;
use crate::barrier::report::{Families, Figures, describe_missing, families, summarise};
use crate::observe::{self, Activity, Metric, Metrics, Source};

const FAMILIES: Families = families!("coordinator");
const WAITERS: Metric = Metric::gauge("weir_coordinator_waiters", "Waits that have not ended.");
const VARIABLES: Metric = Metric::gauge("weir_coordinator_variables", "Published variables.");
const RUNNING: Metric = Metric::gauge("weir_coordinator_running_handlers", "Handlers that run.");
const FAILURES: Metric =
    Metric::counter("weir_coordinator_handler_failures_total", "Handlers that failed.");
const HANDLERS: Metric =
    Metric::histogram("weir_coordinator_handler_seconds", "How long handlers ran.");

impl<V: Send + Sync + 'static> Source for Hub<State<V>> {
    fn metrics(&self, metrics: &mut Metrics) {
        let mut phases = Vec::new();
        let (figures, variables) = self.read(|state, waits| {
            for it in state.phases.all.iter().filter(|it| it.options.handler.is_some()) {
                phases.push((it.name.clone(), it.handlers.len(), it.failures, it.handler_times));
            }
            (Figures::new(state.census(), &state.roster, waits), state.variables.by_name.len())
        });
        figures.write(&FAMILIES, metrics);
        metrics.value(&WAITERS, &[], figures.waiters);
        metrics.value(&VARIABLES, &[], variables as u64);
        for (name, running, failures, times) in &phases {
            let labels = &[("phase", &**name)];
            metrics.value(&RUNNING, labels, *running as u64);
            metrics.value(&FAILURES, labels, *failures);
            metrics.histogram(&HANDLERS, labels, times);
        }
    }

    fn state(&self, out: &mut observe::State) {
        self.describe(out, State::describe);
    }
}

impl<V> State<V> {
    fn describe(&self, out: &mut observe::State) -> bool {
        let open = self.open.map(|index| &self.phases.all[index]);
        let more = open.map_or(", no phase open".into(), |it| format!(", phase {} open", it.name));
        summarise(&self.census(), self.is_closed, &more, out);
        for phase in &self.phases.all {
            for (_, &(member, since)) in &phase.handlers {
                let who = member.map_or("a caller".into(), |member| format!("member {member}"));
                let what = format!("the handler of phase {}", phase.name);
                out.runs(format_args!("{who}"), format_args!("{what}"), since)
                    .watch(Activity::Handler);
            }
        }
        let Some(since) = self.began().filter(|_| !self.is_closed) else { return false };
        match open.filter(|phase| phase.arrivals.count() < self.roster.expected()) {
            Some(phase) => describe_missing(&self.roster, &phase.arrivals, since, out),
            None => {
                let round = self.roster.round();
                out.waits(
                    format_args!("round {round}"),
                    format_args!("the server to go on"),
                    since,
                )
                .watch(Activity::Round);
            }
        }
        true
    }
}

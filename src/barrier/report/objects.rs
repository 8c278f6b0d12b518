//! What the barrier, the monitor and the coordinator each put in the metrics and the state dump.

use super::dump::{describe_missing, describe_pause, describe_round, describe_waits, summarise};
use super::metrics::{self, Snapshot};
use super::stats::{HandlerStats, Stats};
use crate::barrier::policy::barrier::BarrierPolicy;
use crate::barrier::policy::coordinator::CoordinatorPolicy;
use crate::barrier::policy::coordinator::phases::Phase;
use crate::barrier::policy::interface::Policy;
use crate::barrier::policy::members::Arrivals;
use crate::barrier::policy::monitor::MonitorPolicy;
use crate::barrier::policy::rounds::Rounds;
use crate::barrier::policy::waitlist::Waitlist;
use crate::observe::{Activity, State};

pub trait Report: Policy + Send + 'static {
    /// Every output calls the object this.
    const KIND: &str;

    fn stats(&self, waits: &Waitlist) -> Stats;

    fn snapshot(&self, waits: &Waitlist) -> Snapshot;

    fn describe(&self, waits: &Waitlist, out: &mut State);

    fn phases(&self) -> &[Phase] {
        &[]
    }
}

fn stats_of(rounds: &Rounds, waits: &Waitlist) -> Stats {
    let began = rounds.arrivals.began().filter(|_| !rounds.is_closed);
    Stats::new(&rounds.members, &rounds.arrivals, began, waits)
}

impl Report for BarrierPolicy {
    const KIND: &str = "barrier";

    fn stats(&self, waits: &Waitlist) -> Stats {
        stats_of(&self.rounds, waits)
    }

    fn snapshot(&self, waits: &Waitlist) -> Snapshot {
        let (stats, laggards) = (self.stats(waits), self.rounds.members.laggards());
        Snapshot { families: metrics::BARRIER, stats, laggards, gauges: vec![], phases: vec![] }
    }

    fn describe(&self, waits: &Waitlist, out: &mut State) {
        summarise(&self.stats(waits), "", self.rounds.is_closed, out);
        let has_round_line = describe_round(&self.rounds, "its completion step", out);
        describe_waits(self, &[], waits, has_round_line, out);
    }
}

impl Report for MonitorPolicy {
    const KIND: &str = "monitor";

    fn stats(&self, waits: &Waitlist) -> Stats {
        stats_of(&self.rounds, waits)
    }

    fn snapshot(&self, waits: &Waitlist) -> Snapshot {
        let (stats, laggards) = (self.stats(waits), self.rounds.members.laggards());
        let gauges = vec![(metrics::MONITOR_WAITERS, stats.waiters)];
        Snapshot { families: metrics::MONITOR, stats, laggards, gauges, phases: vec![] }
    }

    fn describe(&self, waits: &Waitlist, out: &mut State) {
        let kind = format!(", a {} round", self.kind.name());
        summarise(&self.stats(waits), &kind, self.rounds.is_closed, out);
        let has_round_line = describe_round(&self.rounds, "the server's update", out);
        describe_waits(self, &[], waits, has_round_line, out);
    }
}

impl<V: Send + Sync + 'static> Report for CoordinatorPolicy<V> {
    const KIND: &str = "coordinator";

    fn stats(&self, waits: &Waitlist) -> Stats {
        let none = Arrivals::default();
        let arrivals = self.open.map_or(&none, |index| &self.phases.all[index].arrivals);
        Stats::new(&self.members, arrivals, self.began(), waits)
    }

    fn snapshot(&self, waits: &Waitlist) -> Snapshot {
        let (stats, laggards) = (self.stats(waits), self.members.laggards());
        let gauges = vec![
            (metrics::COORDINATOR_WAITERS, stats.waiters),
            (metrics::VARIABLES, self.variables.by_name.len()),
        ];
        let handled = self.phases.all.iter().filter(|phase| phase.options.handler.is_some());
        let phases = handled.map(|phase| (phase.name.clone(), HandlerStats::of([phase]))).collect();
        Snapshot { families: metrics::COORDINATOR, stats, laggards, gauges, phases }
    }

    fn describe(&self, waits: &Waitlist, out: &mut State) {
        let open = self.open.map(|index| &self.phases.all[index]);
        let more = open.map_or(", no phase open".into(), |it| format!(", phase {} open", it.name));
        summarise(&self.stats(waits), &more, self.is_closed, out);
        for phase in &self.phases.all {
            for (_, &(member, since)) in &phase.handlers {
                let who = member.map_or("a caller".into(), |member| format!("member {member}"));
                let what = format!("the handler of phase {}", phase.name);
                out.runs(format_args!("{who}"), format_args!("{what}"), since)
                    .watch(Activity::Handler);
            }
        }
        if let Some(since) = self.began() {
            match open.filter(|phase| phase.arrivals.count() < self.members.expected()) {
                Some(phase) => describe_missing(&self.members, &phase.arrivals, since, out),
                None => describe_pause(self.members.round(), "the server to go on", since, out),
            }
        }
        describe_waits(self, &self.phases.all, waits, self.began().is_some(), out);
    }

    fn phases(&self) -> &[Phase] {
        &self.phases.all
    }
}

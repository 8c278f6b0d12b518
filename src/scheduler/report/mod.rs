//! What the scheduler shows of itself: its metrics, its lines in a dump, and its trace events.

mod dump;
mod metrics;
mod trace;

pub use trace::{DropCounts, trace_end, trace_enqueue, trace_start};

use super::state::{ModelCore, SchedulerCore};
use crate::observe::{Metrics, Source, State};

impl Source for ModelCore {
    fn metrics(&self, out: &mut Metrics) {
        let stats = self.state.lock().stats();
        metrics::of_model(&stats, out);
    }

    fn state(&self, out: &mut State) {
        dump::describe_model(self, out);
    }
}

impl Source for SchedulerCore {
    fn metrics(&self, out: &mut Metrics) {
        self.pool_stats().iter().for_each(|(pool, stats)| metrics::of_pool(pool, *stats, out));
    }

    fn state(&self, out: &mut State) {
        dump::describe_scheduler(self, out);
    }
}

//! What a run counts. These structs are also the format of `--json`, where times are in seconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::timeline::Timeline;
use crate::latency::Latency;
use crate::settings::Settings;
use crate::trace::Trace;
use crate::units::share;

/// What a request waits for before it starts, in the order of the generator's statistics.
pub const CAUSES: [&str; 4] = ["step", "budget", "memory", "running"];
/// The tenants with the most requests have figures of their own.
const MOST_TENANTS: usize = 20;

/// The requests of a run, or of one tenant or level. Each ends in one of the three ways.
#[derive(Default, Serialize)]
pub struct Group {
    pub requests: u64,
    pub finished: u64,
    pub expired: u64,
    pub refused: u64,
    /// Those whose first token came, and by their deadline if they had one.
    pub in_time: u64,
    pub first_token: Latency,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub all: Group,
    /// Of the refused, those whose prompts could never fit.
    pub too_long: u64,
    /// Of the finished, those that a limit stopped before their answer's end.
    pub cut_short: u64,
    pub gap: Latency,
    pub last_token: Latency,
    /// The mean for each of the `CAUSES`, over the requests that started.
    pub wait: BTreeMap<&'static str, f64>,

    /// Of all requests. Of these, the next two are those that were computed and found in the cache.
    pub prompt_tokens: u64,
    pub computed_tokens: u64,
    pub reused_tokens: u64,
    pub generated_tokens: u64,
    pub recomputed_tokens: u64,
    pub preemptions: u64,
    pub steps: u64,
    /// The most that running sequences held at once.
    pub peak_cache_tokens: u64,
    /// The most generated tokens in one step.
    pub largest_batch: u64,

    /// From the first arrival to the last, and to the end of the run.
    pub arrival_seconds: f64,
    pub seconds: f64,
    /// The time during which a step was running.
    pub busy_seconds: f64,
    /// Generated tokens.
    pub tokens_per_second: f64,

    #[serde(flatten)]
    pub groups: Groups,
    pub settings: Settings,
    #[serde(skip)]
    pub timeline: Option<Timeline>,
}

impl Outcome {
    /// The share of the prompts' tokens that came from the cache.
    pub fn hit_rate(&self) -> f64 {
        share(self.reused_tokens as f64, (self.reused_tokens + self.computed_tokens) as f64)
    }

    /// Changes each group that a request is in.
    pub(super) fn count(&mut self, tenant: u64, level: u32, change: impl Fn(&mut Group)) {
        let Groups { tenants, levels, places, has_levels } = &mut self.groups;
        change(&mut self.all);
        if let Some(last) = tenants.len().checked_sub(1) {
            change(&mut tenants[places.get(&tenant).copied().unwrap_or(last)].group);
        }
        if *has_levels {
            change(levels.entry(level).or_default());
        }
    }
}

#[derive(Serialize)]
pub struct Tenant {
    /// `None` for all the smaller tenants together.
    pub name: Option<String>,
    #[serde(flatten)]
    pub group: Group,
}

/// These are empty where the trace has only one tenant, or one level.
#[derive(Default, Serialize)]
pub struct Groups {
    pub tenants: Vec<Tenant>,
    pub levels: BTreeMap<u32, Group>,
    /// The index in `tenants` for a tenant's number.
    #[serde(skip)]
    places: BTreeMap<u64, usize>,
    #[serde(skip)]
    has_levels: bool,
}

impl Groups {
    pub(super) fn new(trace: &Trace, level_count: u32) -> Self {
        let mut groups = Self { has_levels: level_count > 1, ..Self::default() };
        let mut all: Vec<_> = trace.totals.tenants.iter().zip(0..).collect();
        if all.len() == 1 {
            return groups;
        }
        all.sort_by_key(|&((_, &requests), _)| Reverse(requests));
        for (index, ((name, _), number)) in all.into_iter().take(MOST_TENANTS + 1).enumerate() {
            let name = (index < MOST_TENANTS).then(|| name.clone());
            groups.tenants.push(Tenant { name, group: Group::default() });
            groups.places.insert(number, index);
        }
        groups
    }
}

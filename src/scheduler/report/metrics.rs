//! The scheduler's Prometheus series.

use crate::observe::{Metric, Metrics};
use crate::scheduler::options::{Place, PoolName, StreamEnd};
use crate::scheduler::policy::{Counters, ModelStats, PoolStats};

const ACCEPTED: Metric = Metric::counter("weir_model_accepted_total", "Payloads accepted.");
const REFUSED: Metric = Metric::counter("weir_model_refused_total", "Payloads refused, by reason.");
const COMPLETED: Metric =
    Metric::counter("weir_model_completed_total", "Payloads in batches that were released.");
const DROPPED: Metric = Metric::counter(
    "weir_model_dropped_total",
    "Accepted payloads that ended outside a batch, by reason. Some may have been handed back.",
);
const HANDED_BACK: Metric = Metric::counter(
    "weir_model_handed_back_total",
    "Times that a worker returned a payload to the queue.",
);
const LATE: Metric =
    Metric::counter("weir_model_late_total", "Payloads that were released after their deadlines.");
const PROMOTED: Metric = Metric::counter(
    "weir_model_promoted_total",
    "Times that a payload moved up a level by its age.",
);
const TENANTS: Metric = Metric::gauge("weir_model_tenants", "Tenants that have payloads waiting.");
const STREAMS: Metric = Metric::gauge("weir_model_streams", "Streams, by where they are.");
const STREAMS_ENDED: Metric =
    Metric::counter("weir_model_streams_ended_total", "Streams that have ended, by reason.");
const WAITING: Metric = Metric::gauge("weir_model_waiting_payloads", "Payloads in the queue.");
const RUNNING: Metric = Metric::gauge("weir_model_running_payloads", "Payloads in batches.");
const BLOCKED: Metric =
    Metric::gauge("weir_model_blocked_callers", "Calls that wait in an enqueue or a close.");
const INSTANCES: Metric = Metric::gauge("weir_model_instances", "Instances, by state.");
const BATCH_ROWS: Metric = Metric::histogram("weir_model_batch_rows", "The rows of each batch.");
const RUN_TIME: Metric =
    Metric::histogram("weir_model_run_seconds", "From the start of a batch to its release.");
const WAIT: Metric = Metric::histogram(
    "weir_model_wait_seconds",
    "From an enqueue to the start of the payload's first batch.",
);
const WAIT_BY_CAUSE: Metric = Metric::histogram(
    "weir_model_wait_by_cause_seconds",
    "The part of a wait that each cause had.",
);
const POOL_LIMIT: Metric = Metric::gauge("weir_pool_limit", "The size of a pool.");
const POOL_USED: Metric = Metric::gauge("weir_pool_used", "How much of a pool is held or granted.");
const POOL_WAITERS: Metric = Metric::gauge("weir_pool_waiters", "Instances that wait for a pool.");
const POOL_BATCHES: Metric =
    Metric::counter("weir_pool_batches_total", "Batches that have held some of a pool.");

pub fn of_model(stats: &ModelStats, out: &mut Metrics) {
    let counters = &stats.counters;
    for (metric, value) in [
        (&ACCEPTED, stats.accepted),
        (&COMPLETED, counters.completed),
        (&HANDED_BACK, counters.handed_back),
        (&LATE, counters.late),
        (&PROMOTED, counters.promoted),
        (&TENANTS, stats.tenants),
        (&WAITING, stats.waiting),
        (&RUNNING, stats.running),
        (&BLOCKED, stats.blocked_callers),
    ] {
        out.value(metric, &[], value);
    }
    for ((_, reason), count) in Counters::REFUSALS.iter().zip(counters.refused) {
        out.value(&REFUSED, &[("reason", reason)], count);
    }
    for ((_, reason), count) in Counters::DROP_REASONS.iter().zip(counters.dropped) {
        out.value(&DROPPED, &[("reason", reason)], count);
    }
    for (state, count) in ["available", "staged", "allocated"].iter().zip(stats.instances) {
        out.value(&INSTANCES, &[("state", state)], count);
    }
    for (state, count) in [("slot", stats.streams_in_slots), ("backlog", stats.streams_in_backlog)]
    {
        out.value(&STREAMS, &[("state", state)], count);
    }
    for (reason, count) in StreamEnd::NAMES.iter().zip(counters.streams_ended) {
        out.value(&STREAMS_ENDED, &[("reason", reason)], count);
    }
    out.histogram(&BATCH_ROWS, &[], &counters.batch_rows);
    out.histogram(&RUN_TIME, &[], &counters.run_time);
    out.histogram(&WAIT, &[], &counters.wait);
    for (cause, histogram) in [
        ("filling", &counters.wait_to_fill),
        ("instance", &counters.wait_for_instance),
        ("pool", &counters.wait_for_pool),
    ] {
        out.histogram(&WAIT_BY_CAUSE, &[("cause", cause)], histogram);
    }
}

pub fn of_pool(pool: &PoolName, stats: PoolStats, out: &mut Metrics) {
    let device = match pool.place {
        Place::Device(device) => device.to_string(),
        _ => "global".into(),
    };
    for (metric, value) in [
        (&POOL_LIMIT, stats.limit),
        (&POOL_USED, stats.used),
        (&POOL_WAITERS, stats.waiters),
        (&POOL_BATCHES, stats.batches),
    ] {
        out.value(metric, &[("pool", &pool.name), ("device", &device)], value);
    }
}

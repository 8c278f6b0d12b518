//! What the page's plots show.

use super::plot::{Axis, Plot};
use crate::latency::Latency;
use crate::simulation::{Bin, CAUSES, Outcome};
use crate::study::Answer;
use crate::units::{round, show_rate, show_time};

type Series = (&'static str, Vec<Option<f64>>);

/// A run over time. It must have a timeline.
pub fn of_run(outcome: &Outcome) -> Vec<Plot> {
    let Some(timeline) = &outcome.timeline else { return Vec::new() };
    let (bins, width) = (&timeline.bins, timeline.bin_seconds());
    let end = outcome.seconds.max(width);
    let (per_unit, unit) = match end {
        ..300.0 => (1.0, "seconds"),
        ..18000.0 => (60.0, "minutes"),
        _ => (3600.0, "hours"),
    };
    let axis = Axis::Time { width: width / per_unit, end: end / per_unit, unit };
    let each = |name, value: &dyn Fn(&Bin) -> Option<f64>| (name, bins.iter().map(value).collect());
    let per_second = |name, sum: &dyn Fn(&Bin) -> f64| -> Series {
        // The last bin is cut short. A sliver of one would turn a single event into a spike.
        let lengths = (0..).map(|index| width.min(end - f64::from(index) * width));
        let rate = |(bin, length)| (length >= width / 2.0).then(|| sum(bin) / length);
        (name, bins.iter().zip(lengths).map(rate).collect())
    };
    let spread = |of: fn(&Bin) -> &Latency| {
        let percentile = |(name, percent)| each(name, &|bin| of(bin).percentile(percent));
        [("p50", 50.0), ("p99", 99.0)].map(percentile).to_vec()
    };
    let cache_share = 100.0 * f64::from(outcome.settings.block_size())
        / f64::from(outcome.settings.cache_tokens());
    let wait = |(cause, name)| {
        each(name, &|bin| (bin.started > 0.0).then(|| bin.waits[cause] / bin.started))
    };

    let lines = |title, show, series| plot(title, &axis, show, series);
    let stack = |title, show, series| Plot { is_stacked: true, ..plot(title, &axis, show, series) };
    vec![
        lines(
            "Load: requests a second",
            show_rate,
            vec![
                per_second("arrived", &|it| it.arrived),
                per_second("finished", &|it| it.finished),
                per_second("expired or refused", &|it| it.dropped),
            ],
        ),
        lines(
            "Load: tokens computed a second",
            show_rate,
            vec![
                per_second("of prompts", &|it| it.tokens[0]),
                per_second("generated", &|it| it.tokens[1]),
            ],
        ),
        lines("Latency: time to first token", seconds, spread(|it| &it.first_token)),
        lines("Latency: gap between tokens", seconds, spread(|it| &it.gap)),
        stack(
            "Cache use",
            percent,
            vec![
                per_second("held by running requests", &|it| it.gauges[2] * cache_share),
                per_second("cached prefixes", &|it| it.gauges[3] * cache_share),
            ],
        ),
        stack(
            "Mean wait before starting, by cause",
            seconds,
            CAUSES.into_iter().enumerate().map(wait).collect(),
        ),
        stack(
            "Requests in flight",
            show_rate,
            vec![
                per_second("running", &|it| it.gauges[0]),
                per_second("waiting or preempted", &|it| it.gauges[1]),
            ],
        ),
    ]
}

/// The runs of a sweep side by side.
pub fn of_sweep(name: &str, answers: &[Answer]) -> Vec<Plot> {
    let labels = answers.iter().filter_map(|it| it.value.clone()).collect();
    let axis = Axis::Labels { name: name.into(), labels };
    let each =
        |name, value: &dyn Fn(&Answer) -> Option<f64>| (name, answers.iter().map(value).collect());
    let spread = |of: fn(&Outcome) -> &Latency| {
        let percentile = |(name, percent)| each(name, &|it| of(&it.outcome).percentile(percent));
        [("p50", 50.0), ("p99", 99.0)].map(percentile).to_vec()
    };
    let speed = each("highest speed", &|it| it.capacity.as_ref()?.highest_speed);
    let capacity =
        answers[0].capacity.is_some().then(|| plot("Capacity", &axis, show_rate, vec![speed]));
    let hits = each("prompt tokens from the cache", &|it| Some(100.0 * it.outcome.hit_rate()));
    let throughput = each("generated tokens a second", &|it| Some(it.outcome.tokens_per_second));
    let always = [
        plot("Cache hits", &axis, percent, vec![hits]),
        plot("Throughput", &axis, show_rate, vec![throughput]),
        plot("Time to first token", &axis, seconds, spread(|it| &it.all.first_token)),
        plot("Gap between tokens", &axis, seconds, spread(|it| &it.gap)),
    ];
    capacity.into_iter().chain(always).collect()
}

fn plot(title: &str, axis: &Axis, show: fn(f64) -> String, series: Vec<Series>) -> Plot {
    Plot { title: title.into(), axis: axis.clone(), series, is_stacked: false, show }
}

/// An axis has round numbers of seconds, which would not be round in minutes.
fn seconds(value: f64) -> String {
    if value < 1.0 { show_time(value) } else { format!("{} s", show_rate(value)) }
}

fn percent(value: f64) -> String {
    format!("{} %", round(value))
}

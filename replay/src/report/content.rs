//! The sentences and tables of a report, as plain text that each form then lays out and escapes.

use crate::capacity::Capacity;
use crate::engine::{Cost, Fit};
use crate::latency::{Latency, Percentiles};
use crate::simulation::{CAUSES, Group, Outcome};
use crate::study::{Answer, Recorded, Study};
use crate::units::{share, show_count, show_rate, show_share, show_time};

pub enum Block {
    Sentence(String),
    /// Each is a label and its text.
    Facts(Vec<(&'static str, String)>),
    /// The first row is the head, and the first column has names.
    Table(Vec<Vec<String>>),
}

/// What comes first: the fit, and the table of a sweep.
pub fn overview(study: &Study) -> Vec<Block> {
    let sweep = study.sweep.as_ref().map(|name| sweep(name, &study.answers));
    study.fit.as_ref().map(fit).into_iter().chain(sweep).collect()
}

pub fn answer(Answer { outcome, capacity, recorded, notes, .. }: &Answer) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(capacity) = capacity {
        blocks.extend([Block::Sentence(verdict(capacity)), trials(capacity)]);
    }
    blocks.extend([facts(outcome), latencies(outcome)]);
    let tenants =
        outcome.groups.tenants.iter().map(|it| (tenant_name(it.name.as_deref()), &it.group));
    blocks.extend(groups("Tenant", tenants));
    blocks.extend(groups("Level", outcome.groups.levels.iter().map(|it| (it.0.to_string(), it.1))));
    blocks.extend(recorded.as_ref().map(|recorded| comparison(recorded, outcome)));
    blocks.extend(notes.iter().cloned().map(Block::Sentence));
    blocks
}

fn fit(fit: &Fit) -> Block {
    let stalls = match fit.stalls {
        0 => String::new(),
        count => format!(" Stalls that were left out: {}.", show_count(count)),
    };
    Block::Sentence(format!(
        "The costs are fitted to {} recorded steps, and half of those are within {} of the fit.{stalls}",
        show_count(fit.steps),
        show_share(fit.median_error)
    ))
}

fn sweep(name: &str, answers: &[Answer]) -> Block {
    let mut head = vec![name];
    if answers[0].capacity.is_some() {
        head.extend(["speed", "replicas"]);
    }
    head.extend(["finished", "dropped", "hits", "tokens/s", "first p50", "first p99", "gap p99"]);
    let row = |Answer { value, outcome, capacity, .. }: &Answer| {
        let mut row = vec![value.clone().unwrap_or_default()];
        if let Some(Capacity { highest_speed, replicas, is_unbounded, .. }) = capacity {
            let bound = if *is_unbounded { "≥ " } else { "" };
            row.push(highest_speed.map_or("none".into(), |it| format!("{bound}{it}")));
            row.push(replicas.map_or("-".into(), show_count));
        }
        let all = &outcome.all;
        row.extend([show_count(all.finished), show_count(all.expired + all.refused)]);
        row.extend([show_share(outcome.hit_rate()), show_rate(outcome.tokens_per_second)]);
        row.extend(
            [
                all.first_token.percentile(50.0),
                all.first_token.percentile(99.0),
                outcome.gap.percentile(99.0),
            ]
            .map(time),
        );
        row
    };
    table(&head, answers.iter().map(row))
}

fn verdict(capacity: &Capacity) -> String {
    let targets = capacity.targets.iter().map(|it| it.describe()).collect::<Vec<_>>().join(" and ");
    let (Some(speed), Some(replicas)) = (capacity.highest_speed, capacity.replicas) else {
        let lowest = capacity.trials[0].speed;
        return format!(
            "No speed down to {lowest} meets {targets}, so more replicas will not help."
        );
    };
    let found = match capacity.is_unbounded {
        true => format!(
            "Every speed up to {speed} meets {targets}. The trace is too short for these targets to find a limit, or they leave the first token's wait open."
        ),
        false => format!("The highest speed that meets {targets} is {speed}."),
    };
    let (wanted, plural) = (capacity.wanted_speed, if replicas == 1 { "" } else { "s" });
    format!("{found} At speed {wanted} the trace needs {replicas} replica{plural}.")
}

fn trials(capacity: &Capacity) -> Block {
    let names = capacity.targets.iter().map(|it| it.name.as_str());
    let head: Vec<&str> = ["Speed"].into_iter().chain(names).chain(["met"]).collect();
    let rows = capacity.trials.iter().map(|trial| {
        let met = if trial.met { "yes" } else { "no" };
        let times = trial.seconds.iter().copied().map(show_time);
        [trial.speed.to_string()].into_iter().chain(times).chain([met.into()]).collect()
    });
    table(&head, rows)
}

fn facts(it: &Outcome) -> Block {
    let (all, count) = (&it.all, |count: u64| show_count(count));
    let arrivals = match it.arrival_seconds > 0.0 {
        true => format!("in {} (speed {})", show_time(it.arrival_seconds), it.settings.speed()),
        false => "at once".into(),
    };
    let late = match all.finished - all.in_time {
        0 => String::new(),
        late => format!(" ({} late)", count(late)),
    };
    let [step, prompt, generated, read] = Cost::of(&it.settings).0.map(show_time);
    let waits = CAUSES.map(|cause| format!("{cause} {}", show_time(it.wait[cause]))).join(", ");
    let (finished, expired, refused) =
        (count(all.finished), count(all.expired), count(all.refused));
    let (busy, cache) = (share(it.busy_seconds, it.seconds), it.settings.cache_tokens());
    Block::Facts(vec![
        (
            "Requests",
            format!(
                "{} {arrivals}: {finished} finished{late}, {expired} expired, {refused} refused",
                count(all.requests)
            ),
        ),
        (
            "Generated",
            format!(
                "{} tokens in {}, {} a second; the engine is busy {} of the time",
                count(it.generated_tokens),
                show_time(it.seconds),
                show_rate(it.tokens_per_second),
                show_share(busy)
            ),
        ),
        (
            "Prompts",
            format!(
                "{} tokens computed, {} reused ({})",
                count(it.computed_tokens),
                count(it.reused_tokens),
                show_share(it.hit_rate())
            ),
        ),
        (
            "Cache",
            format!(
                "{} of {} tokens held at most; {} preemptions, {} tokens computed again",
                count(it.peak_cache_tokens),
                show_count(cache),
                count(it.preemptions),
                count(it.recomputed_tokens)
            ),
        ),
        ("Mean wait", waits),
        (
            "Engine",
            format!(
                "{step} a step; {prompt} a prompt token, {generated} a generated one, {read} a cached one"
            ),
        ),
    ])
}

fn latencies(outcome: &Outcome) -> Block {
    let row = |(name, latency): (&str, &Latency)| {
        let Percentiles { mean, p50, p90, p99, max } = latency.percentiles();
        [name.into()].into_iter().chain([mean, p50, p90, p99, max].map(time)).collect()
    };
    let rows = [
        ("First token", &outcome.all.first_token),
        ("Gap", &outcome.gap),
        ("Last token", &outcome.last_token),
    ];
    table(&["", "mean", "p50", "p90", "p99", "max"], rows.into_iter().map(row))
}

fn tenant_name(name: Option<&str>) -> String {
    // A control character could move a terminal's cursor.
    let visible =
        |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    match name {
        None => "(the others)".into(),
        Some("") => "(none)".into(),
        Some(name) => name.chars().map(visible).collect(),
    }
}

fn groups<'a>(
    kind: &str,
    all: impl ExactSizeIterator<Item = (String, &'a Group)>,
) -> Option<Block> {
    let row = |(name, it): (String, &Group)| {
        let counts = [it.requests, it.finished, it.expired, it.refused].map(show_count);
        let times = [50.0, 99.0].map(|percent| time(it.first_token.percentile(percent)));
        [name].into_iter().chain(counts).chain(times).collect()
    };
    let head = [kind, "requests", "finished", "expired", "refused", "first p50", "first p99"];
    (all.len() > 1).then(|| table(&head, all.map(row)))
}

fn comparison(recorded: &Recorded, outcome: &Outcome) -> Block {
    let row = |name: &str, real: Option<f64>, replayed: Option<f64>, show: fn(f64) -> String| {
        let difference = real
            .filter(|&it| it > 0.0)
            .zip(replayed)
            .map(|(real, it)| format!("{:+.1} %", 100.0 * (it / real - 1.0)));
        let cells = [Some(name.into()), real.map(show), replayed.map(show), difference];
        cells.map(|it| it.unwrap_or("-".into())).to_vec()
    };
    let first_token = |percent: f64| {
        let (real, replayed) = (&recorded.first_token, &outcome.all.first_token);
        row(
            &format!("First token p{percent}"),
            real.percentile(percent),
            replayed.percentile(percent),
            show_time,
        )
    };
    let rate = row(
        "Tokens a second",
        Some(recorded.tokens_per_second),
        Some(outcome.tokens_per_second),
        show_rate,
    );
    table(
        &["Beside the real engine", "recorded", "replayed", "difference"],
        [rate, first_token(50.0), first_token(99.0)].into_iter(),
    )
}

fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Block {
    Block::Table([head.iter().map(|&it| it.into()).collect()].into_iter().chain(rows).collect())
}

fn time(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), show_time)
}

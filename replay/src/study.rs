//! The runs that answer a user's question: one run or a search for the capacity, and that once or
//! for each value of a sweep.

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::capacity::{self, Capacity, Target};
use crate::engine::Fit;
use crate::latency::Latency;
use crate::settings::Settings;
use crate::simulation::{Outcome, simulate};
use crate::trace::Trace;
use crate::units::{NANOS, share, show_count};

#[derive(Clone)]
pub struct Sweep {
    /// The setting's flag, without its dashes.
    pub name: String,
    pub values: Vec<String>,
}

impl Sweep {
    pub fn parse(text: &str) -> Result<Self> {
        let parts = text.split_once('=');
        let (name, values) =
            parts.context("give a setting and its values, as in cache-tokens=32k,64k")?;
        let name = name.trim().trim_start_matches('-').replace('_', "-");
        let values: Vec<String> = values.split(',').map(|it| it.trim().into()).collect();
        for value in &values {
            Settings::default().set(&name, value)?;
        }
        Ok(Self { name, values })
    }
}

pub struct Question<'a> {
    pub settings: Settings,
    pub targets: &'a [Target],
    pub sweep: Option<&'a Sweep>,
    pub with_timelines: bool,
}

/// A run, which is the one at the highest speed if there are targets.
#[derive(Serialize)]
pub struct Answer {
    /// The swept setting's, as it was typed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Capacity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Recorded>,
    /// What a reader must know to judge the figures.
    pub notes: Vec<String>,
}

/// What the real engine did with the same requests at the same speed.
#[derive(Serialize)]
pub struct Recorded {
    pub tokens_per_second: f64,
    pub first_token: Latency,
}

pub struct Study {
    pub fit: Option<Fit>,
    /// The name of the swept setting. Without one there is one answer.
    pub sweep: Option<String>,
    pub answers: Vec<Answer>,
}

impl Study {
    pub fn run(trace: &Trace, fit: Option<Fit>, question: &Question) -> Result<Self> {
        let style = ProgressStyle::with_template(
            "{prefix}{msg}{wide_bar} {human_pos}/{human_len} requests",
        )?;
        let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        let answer =
            |settings: &Settings| answer(trace, fit.as_ref(), question, settings, &progress);
        let answers = match question.sweep {
            None => vec![answer(&question.settings)?],
            Some(Sweep { name, values }) => {
                let with = |value: &String| {
                    let mut settings = question.settings.clone();
                    settings.set(name, value)?;
                    progress.set_prefix(format!("{name} {value} "));
                    let answer = answer(&settings).with_context(|| format!("{name}={value}"))?;
                    Ok(Answer { value: Some(value.clone()), ..answer })
                };
                values.iter().map(with).collect::<Result<_>>()?
            }
        };
        Ok(Self { fit, sweep: question.sweep.map(|it| it.name.clone()), answers })
    }
}

fn answer(
    trace: &Trace,
    fit: Option<&Fit>,
    question: &Question,
    settings: &Settings,
    progress: &ProgressBar,
) -> Result<Answer> {
    let run_at = |speed| {
        progress.set_message(format!("speed {speed} "));
        let settings = Settings { speed: Some(speed), ..settings.clone() };
        simulate(trace, &settings, question.with_timelines, progress)
    };
    let (capacity, outcome) = if question.targets.is_empty() {
        (None, run_at(settings.speed())?)
    } else {
        ensure!(settings.speed().is_finite(), "--target cannot count replicas for --speed inf");
        let (capacity, outcome) = capacity::search(question.targets, settings.speed(), run_at)?;
        (Some(capacity), outcome)
    };
    let is_same_load =
        outcome.settings.speed() == 1.0 && outcome.all.requests == trace.totals.requests;
    let recorded = trace.recording.as_ref().filter(|_| is_same_load).map(|it| {
        let seconds = it.span.map_or(0.0, |(first, last)| (last - first) as f64 / NANOS);
        let tokens_per_second = share(it.generated_tokens as f64, seconds);
        Recorded { tokens_per_second, first_token: it.first_token.clone() }
    });
    Ok(Answer { value: None, notes: notes(trace, fit, &outcome), outcome, capacity, recorded })
}

fn notes(trace: &Trace, fit: Option<&Fit>, outcome: &Outcome) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note = |count: u64, text: String| {
        notes.extend((count > 0).then(|| format!("{text}: {}.", show_count(count))));
    };
    let longest = show_count(outcome.settings.longest_sequence());
    let limit = match outcome.settings.longest_sequence() < outcome.settings.cache_tokens() {
        true => "--max-sequence-tokens",
        false => "--cache-tokens",
    };
    note(outcome.too_long, format!("Prompts refused as too long for {longest} tokens ({limit})"));
    note(outcome.cut_short, format!("Answers cut short by {limit} or --max-new-tokens"));
    let mean = trace.totals.mean_answer();
    note(
        trace.totals.unanswered,
        format!("Recorded requests that have no answer, and were given the mean of {mean} tokens"),
    );
    let lost = trace.recording.as_ref().map_or(0, |it| it.lost_events);
    note(lost, "Events that came after the recording's buffer was full".into());
    if let Some(seen) =
        fit.map(|it| it.most_generated_tokens).filter(|it| outcome.largest_batch > 2 * it)
    {
        notes.push(format!(
            "Up to {} sequences generate in a step here, but the fit saw only {seen}. Record a \
             heavier load to be sure of the costs.",
            outcome.largest_batch
        ));
    }
    notes
}

//! A trace that a generator has recorded. `docs/generator.md` has the format.
//!
//! A request is made from its arrival and its ending, which may come in any order. Fields and kinds
//! of event that this release does not know are skipped, as the format demands.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::number::{DecimalMark, whole};
use super::objects::{self, Object};
use super::request::{MAX_LEVEL, Request};
use super::rows::bad_value;
use super::source::Source;
use crate::latency::Latency;
use crate::settings::{MAX_SEQUENCE_TOKENS, Settings};
use crate::weir;

const FORMAT: &str = "weir-generator-recording";
const VERSION: u64 = 1;
const MAX_TOKENS: u64 = MAX_SEQUENCE_TOKENS as u64;
const MAX_NANOS: u64 = i64::MAX as u64;

#[derive(Default)]
pub struct Recording {
    pub prefix_tokens: u32,
    /// Those of the generator that was recorded.
    pub settings: Settings,
    pub lost_events: u64,
    /// What the real engine did, to set beside the replay.
    pub first_token: Latency,
    pub generated_tokens: u64,
    /// The first arrival and the last ending.
    pub span: Option<(i64, i64)>,
}

/// One step of the real engine.
#[derive(Clone, Copy)]
pub struct StepSample {
    pub nanos: u64,
    pub prompt_tokens: u64,
    pub generation_tokens: u64,
    pub read_tokens: u64,
}

struct Ending {
    line: u64,
    time: i64,
    is_finished: bool,
    new_tokens: u32,
    prefix_ids: Vec<u64>,
}

/// The events of one request that have been read so far.
#[derive(Default)]
struct Events {
    arrival: Option<Request>,
    first_token: Option<i64>,
    ending: Option<Ending>,
}

pub fn is_header(object: &Object) -> bool {
    object.get("format").is_some_and(|it| it == FORMAT)
}

pub fn read(
    source: &mut Source,
    header: &Object,
    mut add: impl FnMut(Request) -> Result<()>,
    mut on_step: impl FnMut(StepSample),
) -> Result<Recording> {
    let mut recording = read_header(header).with_context(|| source.place())?;
    let mut open = BTreeMap::new();
    while let Some(event) = objects::next(source)? {
        let id = read_event(&event, source.line, &mut open, &mut on_step);
        let id = id.with_context(|| source.place())?.filter(|id| open[id].is_complete());
        if let Some(events) = id.and_then(|id| open.remove(&id)) {
            recording.join(events)?.map(&mut add).transpose()?;
        }
    }
    for events in open.into_values() {
        recording.join(events)?.map(&mut add).transpose()?;
    }
    Ok(recording)
}

fn read_header(header: &Object) -> Result<Recording> {
    let version = field(header, "version", 1, u64::MAX)?;
    ensure!(
        version <= VERSION,
        "this is version {version} of {FORMAT}, but weir-replay {} reads only up to version \
         {VERSION}; use a later release",
        weir::version()
    );
    let count = |name| field(header, name, 0, u32::MAX.into());
    let cache_tokens = count("cache_blocks")? * count("block_size")?;
    let mut settings = Settings { share_cache: Some(true), ..Settings::default() };
    settings.set("cache-tokens", &cache_tokens.to_string())?;
    match field(header, "gap_target_ns", 0, MAX_NANOS)? {
        0 => settings.set("gap-target", "none")?,
        nanos => settings.set("gap-target", &format!("{nanos}ns"))?,
    }
    let mut names =
        vec!["block_size", "slot_count", "max_step_tokens", "max_running", "pass_limit"];
    names.extend(["growth_margin", "order", "reserve_whole_length", "no_prefix_cache"]);
    // A limit that only followed from another must follow it again when a flag changes that one.
    for (name, default) in
        [("max_sequence_tokens", cache_tokens), ("max_step_sequences", count("max_running")?)]
    {
        if count(name)? != default {
            names.push(name);
        }
    }
    for name in names {
        settings.set(&name.replace('_', "-"), &objects::text(value(header, name)?))?;
    }
    Ok(Recording {
        prefix_tokens: field(header, "prefix_tokens", 1, MAX_TOKENS)? as u32,
        settings,
        lost_events: field(header, "lost_events", 0, u64::MAX)?,
        ..Recording::default()
    })
}

/// Returns the id of the request that the event is about, if it is about one.
fn read_event(
    event: &Object,
    line: u64,
    open: &mut BTreeMap<u64, Events>,
    on_step: &mut impl FnMut(StepSample),
) -> Result<Option<u64>> {
    ensure!(!is_header(event), "a second recording starts here, but a file can hold only one");
    let any = |name| field(event, name, 0, u64::MAX);
    let nanos = |name| field(event, name, 0, MAX_NANOS).map(|it| it as i64);
    let tokens = |name, least| field(event, name, least, MAX_TOKENS).map(|it| it as u32);
    let kind = objects::text(value(event, "event")?);
    let is_repeated = match kind.as_str() {
        "step" => {
            on_step(StepSample {
                nanos: any("duration_ns")?,
                prompt_tokens: tokens("prompt_tokens", 0)?.into(),
                generation_tokens: tokens("generation_tokens", 0)?.into(),
                read_tokens: any("read_tokens")?,
            });
            return Ok(None);
        }
        "arrival" => {
            let request = Request {
                time: nanos("time_ns")?,
                tie_break: any("id")?,
                prefix_ids: prefix_ids(event)?,
                prompt_tokens: tokens("prompt_tokens", 1)?,
                max_new_tokens: Some(tokens("max_new_tokens", 1)?),
                tenant: any("tenant")?.to_string(),
                level: field(event, "level", 1, MAX_LEVEL.into())? as u32,
                timeout: nanos("timeout_ns")?,
                ..Request::default()
            };
            open.entry(any("id")?).or_default().arrival.replace(request).is_some()
        }
        "first_token" => {
            open.entry(any("id")?).or_default().first_token.replace(nanos("time_ns")?).is_some()
        }
        "ending" => {
            let ending = Ending {
                line,
                time: nanos("time_ns")?,
                is_finished: value(event, "reason")? == "finished",
                new_tokens: tokens("new_tokens", 0)?,
                prefix_ids: prefix_ids(event)?,
            };
            open.entry(any("id")?).or_default().ending.replace(ending).is_some()
        }
        _ => return Ok(None),
    };
    ensure!(!is_repeated, "this is a second {kind} with the id {}", any("id")?);
    any("id").map(Some)
}

impl Ending {
    fn had_answer(&self) -> bool {
        self.is_finished || self.new_tokens > 0
    }
}

impl Events {
    fn is_complete(&self) -> bool {
        let has_all = |ending: &Ending| self.first_token.is_some() || !ending.had_answer();
        self.arrival.is_some() && self.ending.as_ref().is_some_and(has_all)
    }
}

impl Recording {
    /// Makes a request from its events, and counts what the real engine did for it.
    fn join(&mut self, Events { arrival, first_token, ending }: Events) -> Result<Option<Request>> {
        let Some(mut request) = arrival else {
            let Some(Ending { line, .. }) = ending else { return Ok(None) };
            bail!("line {line}: no arrival has this ending's id");
        };
        if let Some(time) = first_token {
            self.first_token.record((time - request.time).max(0));
        }
        let end = ending.as_ref().map_or(request.time, |it| it.time);
        let (first, last) = self.span.unwrap_or((request.time, end));
        self.span = Some((first.min(request.time), last.max(end)));
        if let Some(ending) = ending.filter(Ending::had_answer) {
            self.generated_tokens += u64::from(ending.new_tokens);
            request.answer_tokens = Some(ending.new_tokens);
            request.has_end_token = ending.is_finished;
            request.prefix_ids.extend(ending.prefix_ids);
        }
        Ok(Some(request))
    }
}

fn value<'a>(object: &'a Object, name: &str) -> Result<&'a Value> {
    object.get(name).filter(|it| !it.is_null()).with_context(|| format!("{name} has no value"))
}

fn field(object: &Object, name: &str, least: u64, most: u64) -> Result<u64> {
    number(name, value(object, name)?, least, most)
}

fn number(name: &str, value: &Value, least: u64, most: u64) -> Result<u64> {
    let text = objects::text(value);
    whole(&text, Some(DecimalMark::Point), least, most).map_err(|why| bad_value(name, &text, why))
}

fn prefix_ids(event: &Object) -> Result<Vec<u64>> {
    match event.get("prefix_ids") {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Array(ids)) => {
            ids.iter().map(|id| number("prefix_ids", id, 0, u64::MAX)).collect()
        }
        Some(_) => bail!("prefix_ids is not an array"),
    }
}

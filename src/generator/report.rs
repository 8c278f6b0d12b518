//! The generator's metrics, its lines in a state dump, and its events on the timeline.
//!
//! None of them names a tenant. There may be any number of tenants, and a host may have made their
//! ids from secrets.

use super::policy::{Cause, Figures, Plan, Policy, Reason, Sequence, Stage};
use crate::observe::trace::{self, Name, Track};
use crate::observe::{Activity, Listing, Metric, Metrics, State};
use crate::sync::{Arc, Instant};

/// The dump names at most so many running sequences.
const NAMED_SEQUENCES: usize = 16;

const ACCEPTED: Metric = Metric::counter("weir_generator_accepted_total", "Sequences accepted.");
const REFUSED: Metric = Metric::counter("weir_generator_refused_total", "Sequences not accepted.");
const ENDED: Metric =
    Metric::counter("weir_generator_ended_total", "Accepted sequences that have ended, by reason.");
const SEQUENCES: Metric =
    Metric::gauge("weir_generator_sequences", "Accepted sequences that have not ended, by state.");
const PAUSED: Metric =
    Metric::gauge("weir_generator_paused_sequences", "Sequences that the host has paused.");
const BLOCKED: Metric =
    Metric::gauge("weir_generator_blocked_submits", "Submits that wait for room in the queue.");
const TENANTS: Metric = Metric::gauge("weir_generator_tenants", "Tenants that have a sequence.");
const PREEMPTIONS: Metric = Metric::counter(
    "weir_generator_preemptions_total",
    "Times that a running sequence was stopped.",
);
const TOKENS: Metric = Metric::counter(
    "weir_generator_tokens_total",
    "Tokens of prompts that were computed or reused, tokens computed again, and new tokens.",
);
const DRAFTS: Metric =
    Metric::counter("weir_generator_drafts_total", "Draft tokens that were computed, by outcome.");
const BLOCKS: Metric =
    Metric::gauge("weir_generator_cache_blocks", "The cache's blocks, by state.");
const SLOTS: Metric =
    Metric::gauge("weir_generator_used_slots", "Slots that hold a sequence or a cached prefix.");
const STEP_TOKENS: Metric =
    Metric::histogram("weir_generator_step_tokens", "The tokens of each step that ran.");
const STEP_TIME: Metric =
    Metric::histogram("weir_generator_step_seconds", "From the start of a step to its release.");
const FIRST_TOKEN: Metric =
    Metric::histogram("weir_generator_first_token_seconds", "From a submit to its first token.");
const TOKEN_GAP: Metric =
    Metric::histogram("weir_generator_token_gap_seconds", "From a sequence's token to its next.");
const WAIT: Metric =
    Metric::histogram("weir_generator_wait_seconds", "From a submit to its first step.");
const WAIT_BY_CAUSE: Metric = Metric::histogram(
    "weir_generator_wait_by_cause_seconds",
    "The part of a wait during which each cause held up the queue.",
);

pub fn metrics(it: &Figures, blocked_submits: usize, out: &mut Metrics) {
    for (metric, value) in [
        (&ACCEPTED, it.accepted),
        (&REFUSED, it.refused),
        (&PAUSED, it.paused),
        (&BLOCKED, blocked_submits as u64),
        (&TENANTS, it.tenants),
        (&PREEMPTIONS, it.preemptions),
        (&SLOTS, it.used_slots),
    ] {
        out.value(metric, &[], value);
    }
    for (reason, count) in Reason::NAMES.into_iter().zip(it.ended) {
        out.value(&ENDED, &[("reason", reason)], count);
    }
    for (metric, label, value) in [
        (&SEQUENCES, ("state", "waiting"), it.waiting),
        (&SEQUENCES, ("state", "running"), it.running),
        (&SEQUENCES, ("state", "preempted"), it.preempted),
        (&TOKENS, ("kind", "prompt"), it.prompt_tokens),
        (&TOKENS, ("kind", "reused"), it.reused_tokens),
        (&TOKENS, ("kind", "recomputed"), it.recomputed_tokens),
        (&TOKENS, ("kind", "generated"), it.generated_tokens),
        (&DRAFTS, ("outcome", "accepted"), it.accepted_drafts),
        (&DRAFTS, ("outcome", "rejected"), it.draft_tokens - it.accepted_drafts),
        (&BLOCKS, ("state", "used"), it.used_blocks),
        (&BLOCKS, ("state", "cached"), it.cached_blocks),
        (&BLOCKS, ("state", "free"), it.free_blocks),
    ] {
        out.value(metric, &[label], value);
    }
    out.histogram(&STEP_TOKENS, &[], &it.step_tokens);
    for (metric, histogram) in [
        (&STEP_TIME, &it.step_time),
        (&FIRST_TOKEN, &it.first_token),
        (&TOKEN_GAP, &it.token_gap),
        (&WAIT, &it.wait),
    ] {
        out.histogram(metric, &[], histogram);
    }
    for (cause, histogram) in Cause::NAMES.into_iter().zip(&it.wait_by_cause) {
        out.histogram(&WAIT_BY_CAUSE, &[("cause", cause)], histogram);
    }
}

/// What the dump says of a step that the engine has.
#[derive(Clone, Copy)]
pub struct StepOut {
    since: Instant,
    prompt_tokens: u32,
    generation_tokens: u32,
}

impl StepOut {
    pub fn of(plan: &Plan) -> Self {
        let (prompt_tokens, generation_tokens) =
            (plan.load.prompt_tokens, plan.load.generation_tokens);
        Self { since: plan.started, prompt_tokens, generation_tokens }
    }
}

/// `waits` has the numbers of submits, nexts and closes that wait.
pub fn dump(
    policy: &Policy,
    steps_out: &[Option<StepOut>],
    waits: [usize; 3],
    host_time: Option<Instant>,
    out: &mut State,
) {
    summarise(policy, waits, out);
    // The dump takes ages from the real clock.
    let real = |time| {
        host_time.map_or(time, |now| Instant(Instant::now().0.saturating_sub(now.since(time))))
    };
    for StepOut { since, prompt_tokens, generation_tokens } in steps_out.iter().flatten() {
        let fact = out.runs(format_args!("the engine"), format_args!("a step"), real(*since));
        fact.detail(format_args!("{prompt_tokens} prompt tokens, {generation_tokens} generating"));
        if host_time.is_none() {
            fact.watch(Activity::Batch);
        }
    }
    let (paused, others) = (policy.running().filter(|it| it.is_paused), policy.running());
    for it in paused.chain(others.filter(|it| !it.is_paused)).take(NAMED_SEQUENCES) {
        let Sequence { serial, computed, length, .. } = it;
        let doing = if it.stage == Stage::Reading { "reading" } else { "generating" };
        let (doing, blocks) = (if it.is_paused { "paused" } else { doing }, it.lease.table.len());
        out.holds(format_args!("sequence {serial}"), format_args!("cache memory"), Instant::NEVER)
            .detail(format_args!(
                "{doing}; {blocks} blocks, {computed} of {length} tokens computed"
            ));
    }
    if let Some((Sequence { serial, length, level, arrived, stage, .. }, cause)) = policy.head() {
        let what = match cause {
            Cause::Step => "the engine's next step",
            Cause::Budget => "room in a step",
            Cause::Memory => "cache memory",
            Cause::Running => "a running sequence to end",
        };
        let since = if *stage == Stage::Waiting { real(*arrived) } else { Instant::NEVER };
        out.waits(format_args!("sequence {serial}"), format_args!("{what}"), since)
            .detail(format_args!("the head of the queue; {length} tokens, level {}", level + 1));
    }
}

fn summarise(policy: &Policy, [submits, nexts, _]: [usize; 3], out: &mut State) {
    let it = policy.figures();
    let [first_token, gap] = [&it.first_token, &it.token_gap]
        .map(|times| times.sum / u128::from(times.count().max(1)) / 1_000_000);
    let Figures { waiting, running, preempted, paused, preemptions, .. } = it;
    let Figures { used_blocks, cached_blocks, free_blocks, .. } = it;
    let Figures { prompt_tokens, reused_tokens, recomputed_tokens, generated_tokens, .. } = it;
    out.summary(format_args!(
        "{}{waiting} waiting, {running} running, {preempted} preempted, {paused} paused; \
         blocked submits: {submits}, idle engines: {nexts}; \
         blocks: {used_blocks} used, {cached_blocks} cached, {free_blocks} free; \
         tokens: {prompt_tokens} computed, {reused_tokens} reused, {recomputed_tokens} recomputed, \
         {generated_tokens} generated; preemptions: {preemptions}; \
         mean first token {first_token} ms, mean gap {gap} ms",
        if policy.is_closed() { "closed; " } else { "" },
    ));
}

const STEP: &Name = &Name("step", "tokens");
const FIRST_TOKEN_MARK: &Name = &Name("first token", "longest_ns");
const GAP_MARK: &Name = &Name("gap", "longest_ns");
/// By `Cause`.
const HELD_UP: [&Name; 4] = [
    &Name("queue waits for a step", ""),
    &Name("queue waits for budget", ""),
    &Name("queue waits for memory", ""),
    &Name("queue waits for a running sequence", ""),
];
/// The graphs, in the order of `Policy::levels`: a track's name, and what its number counts.
const GRAPHS: [(&str, &Name); 9] = [
    ("waiting", &Name("sequences", "")),
    ("running", &Name("sequences", "")),
    ("used cache", &Name("blocks", "")),
    ("cached prefixes", &Name("blocks", "")),
    ("prompts computed", &Name("tokens", "")),
    ("prompts reused", &Name("tokens", "")),
    ("recomputed", &Name("tokens", "")),
    ("generated", &Name("tokens", "")),
    ("preemptions", &Name("sequences", "")),
];

/// The timeline is always on the real clock. Steps that overlap have a track each.
pub struct Tracks {
    listing: Arc<Listing>,
    /// Each with the value that it last showed.
    graphs: [(Track, u64); GRAPHS.len()],
}

impl Tracks {
    pub fn new(listing: Arc<Listing>) -> Self {
        Self { listing, graphs: Default::default() }
    }

    pub fn show_levels(&mut self, policy: &Policy) {
        let Some(mut recorder) = trace::recorder() else { return };
        let now = Instant::now();
        let graphs = self.graphs.iter_mut().zip(GRAPHS).zip(policy.levels());
        for (((track, shown), (title, name)), level) in graphs {
            if std::mem::replace(shown, level) != level || recorder.known(track).is_none() {
                let track = recorder.track(track, &self.listing, format_args!("{title}"));
                recorder.count(track, now, name, level);
            }
        }
    }

    pub fn begin_step(&self, track: &Track, number: usize, plan: &Plan, policy: &Policy) {
        let Some(mut recorder) = trace::recorder() else { return };
        let track = recorder.track(track, &self.listing, format_args!("steps {number}"));
        let now = Instant::now();
        recorder.begin(track, now, STEP, plan.load.tokens().into());
        if let Some((_, cause)) = policy.head() {
            recorder.mark(track, now, HELD_UP[cause as usize], 0);
        }
    }

    pub fn end_step(&self, track: &Track, number: usize, plan: &Plan) {
        let Some(mut recorder) = trace::recorder() else { return };
        let track = recorder.track(track, &self.listing, format_args!("steps {number}"));
        let now = Instant::now();
        for (name, time) in
            [(FIRST_TOKEN_MARK, plan.longest_first_token), (GAP_MARK, plan.longest_gap)]
        {
            time.inspect(|&time| recorder.mark(track, now, name, time));
        }
        recorder.end(track, now, STEP);
    }
}

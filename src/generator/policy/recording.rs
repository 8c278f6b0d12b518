//! A bounded record of arrivals, first tokens, endings and steps, from which a load can be replayed
//! and an engine's costs can be fitted. `docs/generator.md` has the format.
//!
//! While it runs, a recording is a list of numbers in memory that was taken at its start. Tenants
//! and prefixes are renumbered when it is written out, so the text shows only which were equal.

use foldhash::HashMap;

use super::options::{Options, OrderKind};
use super::plan::Plan;
use super::sequence::{Reason, Sequence};
use crate::error::Result;
use crate::observe::Text;
use crate::sync::{Instant, Timeout};

const VERSION: u32 = 1;
/// Smaller blocks are recorded in groups of at least so many tokens, to keep the record short.
const LEAST_BLOCK_TOKENS: u32 = 16;

/// An event is its kind, its count of prefixes, its time, these fields, and then its prefixes.
const KINDS: [(&str, &[&str]); 4] = [
    ("arrival", &["id", "prompt_tokens", "max_new_tokens", "tenant", "level", "timeout_ns"]),
    ("ending", &["id", "reason", "new_tokens", "cached_tokens"]),
    ("step", &["duration_ns", "sequences", "prompt_tokens", "generation_tokens", "read_tokens"]),
    ("first_token", &["id"]),
];

pub struct Recording {
    words: Vec<u64>,
    /// Once one event has not fitted, all later ones are lost too. So what is kept has no holes.
    is_full: bool,
    lost: u64,
    options: Options,
    started: Instant,
    /// The serial of the first sequence that can be in it.
    first_serial: u64,
}

impl Recording {
    pub fn new(max_bytes: usize, options: &Options) -> Result<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(max_bytes / size_of::<u64>())?;
        Ok(Self {
            words,
            is_full: false,
            lost: 0,
            options: *options,
            started: Instant::ZERO,
            first_serial: 0,
        })
    }

    pub(super) fn start(&mut self, now: Instant, first_serial: u64) {
        (self.started, self.first_serial) = (now, first_serial);
    }

    pub(super) fn cut_short(&mut self) {
        self.is_full = true;
    }

    pub(super) fn arrival(&mut self, sequence: &Sequence) {
        let Some(id) = sequence.serial.checked_sub(self.first_serial) else { return };
        let timeout = match sequence.first_token_timeout {
            Timeout::FOREVER => 0,
            timeout => timeout.nanos().max(1),
        };
        let [prompt, most, level] =
            [sequence.length, sequence.max_length - sequence.length, sequence.level + 1];
        let fields = [id, prompt.into(), most.into(), sequence.tenant_key, level.into(), timeout];
        self.add(0, sequence.arrived, &fields, &sequence.tokens.hashes);
    }

    pub(super) fn ending(&mut self, sequence: &Sequence, reason: Reason, now: Instant) {
        let Some(id) = sequence.serial.checked_sub(self.first_serial) else { return };
        let answer = sequence.length - sequence.prompt_length;
        let in_arrival = sequence.prompt_length / self.block_tokens() * self.stride();
        let fields = [id, reason as u64, answer.into(), sequence.reused.into()];
        self.add(1, now, &fields, &sequence.tokens.hashes[in_arrival as usize..]);
    }

    pub(super) fn step(&mut self, plan: &Plan, now: Instant) {
        let (load, time) = (plan.load, now.since(plan.started));
        let [prompt, generation] = [load.prompt_tokens, load.generation_tokens].map(u64::from);
        if plan.started >= self.started {
            let fields = [time, plan.work.len() as u64, prompt, generation, load.read_tokens];
            self.add(2, plan.started, &fields, &[]);
        }
    }

    pub(super) fn first_token(&mut self, sequence: &Sequence, now: Instant) {
        let Some(id) = sequence.serial.checked_sub(self.first_serial) else { return };
        self.add(3, now, &[id], &[]);
    }

    /// Gives JSON Lines.
    pub fn write(&self) -> Result<String> {
        let mut out = Text::default();
        self.write_header(&mut out);
        let (mut tenants, mut prefixes) = <(Numbering, Numbering)>::default();
        let mut rest = &self.words[..];
        while let [kind, prefix_count, time, after @ ..] = rest {
            let (event, names) = KINDS[*kind as usize];
            write!(out, "{{\"event\":\"{event}\",\"time_ns\":{time}");
            for (&name, &value) in names.iter().zip(after) {
                match name {
                    "reason" => write!(out, ",\"reason\":\"{}\"", Reason::NAMES[value as usize]),
                    "tenant" => write!(out, ",\"tenant\":{}", tenants.number(value)?),
                    _ => write!(out, ",\"{name}\":{value}"),
                }
            }
            let hashes;
            (hashes, rest) = after[names.len()..].split_at(*prefix_count as usize);
            for (index, &hash) in hashes.iter().enumerate() {
                let lead = if index == 0 { ",\"prefix_ids\":[" } else { "," };
                write!(out, "{lead}{}", prefixes.number(hash)?);
            }
            writeln!(out, "{}}}", if hashes.is_empty() { "" } else { "]" });
        }
        out.finish()
    }

    fn write_header(&self, out: &mut Text) {
        write!(out, "{{\"format\":\"weir-generator-recording\",\"version\":{VERSION}");
        let options = &self.options;
        for (name, value) in [
            ("prefix_tokens", self.block_tokens()),
            ("cache_blocks", options.cache_blocks),
            ("block_size", options.block_size),
            ("slot_count", options.slot_count),
            ("max_sequence_tokens", options.max_sequence_tokens),
            ("max_step_tokens", options.max_step_tokens),
            ("max_step_sequences", options.max_step_sequences),
            ("max_running", options.max_running),
            ("pass_limit", options.pass_limit),
            ("growth_margin", options.growth_margin.unwrap_or(0)),
        ] {
            write!(out, ",\"{name}\":{value}");
        }
        let order = match options.order {
            OrderKind::ShortFirst => "short_first",
            OrderKind::Arrival => "arrival",
        };
        write!(out, ",\"order\":\"{order}\"");
        write!(out, ",\"reserve_whole_length\":{}", options.reserve_whole_length);
        write!(out, ",\"no_prefix_cache\":{}", options.no_prefix_cache);
        let gap = Some(options.gap_target).filter(|&it| it != Timeout::FOREVER).unwrap_or_default();
        writeln!(out, ",\"gap_target_ns\":{},\"lost_events\":{}}}", gap.0, self.lost);
    }

    fn add(&mut self, kind: u64, time: Instant, fields: &[u64], hashes: &[u64]) {
        let prefixes = hashes.chunks_exact(self.stride() as usize).map(|it| it[it.len() - 1]);
        let head = [kind, prefixes.len() as u64, time.since(self.started)];
        let room = self.words.capacity() - self.words.len();
        self.is_full |= head.len() + fields.len() + prefixes.len() > room;
        if self.is_full {
            self.lost += 1;
        } else {
            self.words.extend(head.iter().chain(fields).copied().chain(prefixes));
        }
    }

    /// How many of the cache's blocks make one of the record's.
    fn stride(&self) -> u32 {
        self.options.blocks_for(LEAST_BLOCK_TOKENS)
    }

    fn block_tokens(&self) -> u32 {
        self.stride() * self.options.block_size
    }
}

/// Numbers values from 0, in the order of their first appearance.
#[derive(Default)]
struct Numbering(HashMap<u64, usize>);

impl Numbering {
    fn number(&mut self, value: u64) -> Result<usize> {
        self.0.try_reserve(1)?;
        let next = self.0.len();
        Ok(*self.0.entry(value).or_insert(next))
    }
}

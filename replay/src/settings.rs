//! Everything that may differ between two runs of one trace. Each setting is a flag, and can be swept.
//!
//! Settings come in layers: the defaults, a recording's, the flags, and then a sweep's value. clap
//! applies a layer, by changing only the fields that it names.

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use serde::Serialize;

use crate::units::{count, nanos, positive_count, positive_time, time, time_or_none};
use crate::weir::{FOREVER, Options};

pub const DEFAULT_CACHE_TOKENS: u32 = 32768;
/// The generator's limit on a prompt and its answer together.
pub const MAX_SEQUENCE_TOKENS: u32 = 1 << 24;

const LOAD: &str = "The load";
const ENGINE: &str = "The engine (times are in seconds, or end in ms, us or ns)";
const GENERATOR: &str = "The generator (k is 1,024 and M is 1,048,576; the defaults are Weir's)";

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    #[value(alias = "short_first")]
    ShortFirst,
    Arrival,
}

#[derive(Clone, Default, Parser, Serialize)]
#[command(no_binary_name = true, about = None, long_about = None)]
pub struct Settings {
    /// Multiply the trace's rate by X. With inf, all requests arrive at once
    #[arg(long, value_name = "X", value_parser = speed, help_heading = LOAD)]
    pub speed: Option<f64>,
    /// Drop a request whose first token cannot come within this time, or: none
    #[arg(long, value_name = "SECONDS", value_parser = time_or_none, help_heading = LOAD)]
    pub deadline: Option<f64>,
    /// Replay only the first N requests
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = LOAD)]
    pub limit: Option<u32>,
    /// The most tokens that each request asks for [default: the trace's longest answer]
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = LOAD)]
    pub max_new_tokens: Option<u32>,
    /// A tenant's share of the engine. Give it once for each tenant that is not to have 1
    #[arg(long, value_name = "TENANT=N", value_parser = weight, help_heading = LOAD)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weight: Vec<(String, u32)>,
    /// Let all tenants share cached prefixes
    #[arg(long, value_name = "BOOL", help_heading = LOAD)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub share_cache: Option<bool>,

    /// What every step takes [default: 12ms]
    #[arg(long, value_name = "TIME", value_parser = positive_time, help_heading = ENGINE)]
    pub step_time: Option<f64>,
    /// What each token of a prompt adds to its step [default: 0.07ms]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = ENGINE)]
    pub prompt_token_time: Option<f64>,
    /// What each generating sequence adds [default: 0.07ms]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = ENGINE)]
    pub generated_token_time: Option<f64>,
    /// What each cached token that a step reads adds [default: 0.09us]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = ENGINE)]
    pub read_time: Option<f64>,

    /// The size of the KV cache [default: 32k]
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub cache_tokens: Option<u32>,
    /// The tokens in a block of the cache
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub block_size: Option<u32>,
    /// The sequence ids of a slotted engine, or 0 for a paged one
    #[arg(long, value_name = "N", value_parser = count, help_heading = GENERATOR)]
    pub slot_count: Option<u32>,
    /// The most tokens of a prompt and its answer together
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub max_sequence_tokens: Option<u32>,
    /// The most tokens in a step
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub max_step_tokens: Option<u32>,
    /// The most sequences in a step
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub max_step_sequences: Option<u32>,
    /// The most sequences that hold memory
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub max_running: Option<u32>,
    /// Refuse requests while so many wait
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub max_waiting: Option<u32>,
    /// The time between tokens to which prompts are cut, or: none
    #[arg(long, value_name = "TIME", value_parser = time_or_none, help_heading = GENERATOR)]
    pub gap_target: Option<f64>,
    /// The level of a request that has none [default: the trace's least urgent]
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = GENERATOR)]
    pub default_level: Option<u32>,
    /// The order of one tenant's prompts
    #[arg(long, help_heading = GENERATOR)]
    pub order: Option<Order>,
    /// How many times its own tokens may pass a prompt, or 0 to follow the load
    #[arg(long, value_name = "N", value_parser = count, help_heading = GENERATOR)]
    pub pass_limit: Option<u32>,
    /// The tokens of room that each running sequence keeps before another starts
    #[arg(long, value_name = "N", value_parser = count, help_heading = GENERATOR)]
    pub growth_margin: Option<u32>,
    /// Start a request only when its longest answer fits
    #[arg(long, value_name = "BOOL", help_heading = GENERATOR)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub reserve_whole_length: Option<bool>,
    /// Share and keep no prefixes
    #[arg(long, value_name = "BOOL", help_heading = GENERATOR)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub no_prefix_cache: Option<bool>,
}

impl Settings {
    /// Changes one setting, as the flag `--name=value` would.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.try_update_from([format!("--{name}={value}")]).map_err(|error| {
            let text = error.to_string();
            anyhow::anyhow!("{}", text.lines().next().unwrap_or("").trim_start_matches("error: "))
        })
    }

    pub fn speed(&self) -> f64 {
        self.speed.unwrap_or(1.0)
    }

    pub fn block_size(&self) -> u32 {
        self.block_size.unwrap_or(if self.slot_count.unwrap_or(0) > 0 { 1 } else { 16 })
    }

    /// Only whole blocks count.
    pub fn cache_tokens(&self) -> u32 {
        self.cache_tokens.unwrap_or(DEFAULT_CACHE_TOKENS) / self.block_size() * self.block_size()
    }

    /// The most tokens of a prompt and its answer together.
    pub fn longest_sequence(&self) -> u32 {
        self.max_sequence_tokens.unwrap_or(MAX_SEQUENCE_TOKENS).min(self.cache_tokens())
    }

    /// The generator's options, for a trace whose levels go up to `level_count`.
    pub fn options(&self, level_count: u32) -> Result<Options> {
        let block_size = self.block_size();
        ensure!(self.cache_tokens() > 0, "the cache is less than one block of {block_size} tokens");
        let or_default = |value: Option<u32>| value.unwrap_or(0);
        Ok(Options {
            cache_blocks: self.cache_tokens() / block_size,
            block_size,
            slot_count: or_default(self.slot_count),
            max_sequence_tokens: or_default(self.max_sequence_tokens),
            max_step_tokens: or_default(self.max_step_tokens),
            max_step_sequences: or_default(self.max_step_sequences),
            max_running: or_default(self.max_running),
            max_waiting: or_default(self.max_waiting),
            gap_target_ns: self.gap_target.map_or(0, timeout),
            level_count: level_count.max(or_default(self.default_level)),
            default_level: or_default(self.default_level),
            order: self.order.map_or(0, |order| order as u32),
            pass_limit: or_default(self.pass_limit),
            growth_margin: self.growth_margin.map_or(0, |it| if it == 0 { -1 } else { it as i32 }),
            reserve_whole_length: u32::from(self.reserve_whole_length == Some(true)),
            no_prefix_cache: u32::from(self.no_prefix_cache == Some(true)),
            ..Options::default()
        })
    }
}

/// Seconds, or infinity for none, as a timeout of Weir's.
pub fn timeout(seconds: f64) -> i64 {
    if seconds.is_finite() { nanos(seconds) } else { FOREVER }
}

fn speed(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&it| it > 0.0).ok_or("give a number above 0, such as 1.5".into())
}

fn weight(text: &str) -> Result<(String, u32), String> {
    let (name, weight) = text.rsplit_once('=').ok_or("give a name and a weight, as in acme=2")?;
    Ok((name.into(), positive_count(weight)?))
}

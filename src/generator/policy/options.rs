//! A generator's settings, and the limits on them.

use crate::bail;
use crate::error::{Result, check_limit};
use crate::sync::Timeout;

pub const MAX_BLOCKS: u32 = 1 << 24;
pub const MAX_BLOCK_SIZE: u32 = 1 << 16;
pub const MAX_SEQUENCE_TOKENS: u32 = 1 << 24;
pub const MAX_STEP_TOKENS: u32 = 1 << 24;
/// Of those that run, and so of slots too.
pub const MAX_RUNNING: u32 = 1 << 16;
pub const MAX_WAITING: u32 = 1 << 22;
pub const MAX_LEVELS: u32 = 64;
pub const MAX_PASS_LIMIT: u32 = 1 << 16;

/// In the order of their numbers in the C ABI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OrderKind {
    #[default]
    ShortFirst,
    Arrival,
}

/// `weir_generator_options` explains each field. Until [`Options::resolve`], 0 means the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub cache_blocks: u32,
    pub block_size: u32,
    /// 0 for a paged engine.
    pub slot_count: u32,
    pub max_sequence_tokens: u32,
    pub max_step_tokens: u32,
    pub max_step_sequences: u32,
    pub max_running: u32,
    pub max_waiting: u32,
    pub gap_target: Timeout,
    pub pause_timeout: Timeout,
    pub level_count: u32,
    pub default_level: u32,
    pub order: OrderKind,
    /// 0 stays, since its default follows the load.
    pub pass_limit: u32,
    /// `None` is the default here, since 0 is a margin too.
    pub growth_margin: Option<u32>,
    pub reserve_whole_length: bool,
    pub no_prefix_cache: bool,
}

impl Options {
    /// Checks the limits, fills in the defaults, and lowers what another setting makes unreachable.
    pub fn resolve(mut self) -> Result<Self> {
        if self.cache_blocks == 0 {
            bail!(InvalidArgument, "cache_blocks is 0, but must be the size of the engine's cache");
        }
        for (name, value, limit) in [
            ("cache_blocks", self.cache_blocks, MAX_BLOCKS),
            ("block_size", self.block_size, MAX_BLOCK_SIZE),
            ("slot_count", self.slot_count, MAX_RUNNING),
            ("max_sequence_tokens", self.max_sequence_tokens, MAX_SEQUENCE_TOKENS),
            ("max_step_tokens", self.max_step_tokens, MAX_STEP_TOKENS),
            ("max_step_sequences", self.max_step_sequences, MAX_RUNNING),
            ("max_running", self.max_running, MAX_RUNNING),
            ("max_waiting", self.max_waiting, MAX_WAITING),
            ("level_count", self.level_count, MAX_LEVELS),
            ("default_level", self.default_level, self.level_count.max(1)),
            ("pass_limit", self.pass_limit, MAX_PASS_LIMIT),
            ("growth_margin", self.growth_margin.unwrap_or(0), MAX_SEQUENCE_TOKENS),
        ] {
            check_limit(name, value, limit)?;
        }
        self.block_size = or(self.block_size, if self.slot_count > 0 { 1 } else { 16 });
        let cache_tokens = u64::from(self.cache_blocks) * u64::from(self.block_size);
        let longest = or(self.max_sequence_tokens, MAX_SEQUENCE_TOKENS);
        self.max_sequence_tokens = cache_tokens.min(longest.into()) as u32;
        self.max_step_tokens = or(self.max_step_tokens, 2048);
        let per_step = or(self.max_step_sequences, or(self.max_running, 256));
        let per_step = per_step.min(self.max_step_tokens);
        self.max_running = or(self.max_running, per_step).min(or(self.slot_count, MAX_RUNNING));
        self.max_step_sequences = per_step.min(self.max_running);
        self.max_waiting = or(self.max_waiting, MAX_WAITING);
        self.gap_target = self.gap_target.or(Timeout(200_000_000));
        self.pause_timeout = self.pause_timeout.or(Timeout(60_000_000_000));
        self.level_count = or(self.level_count, 1);
        self.default_level = or(self.default_level, self.level_count);
        self.growth_margin = self.growth_margin.or(Some(32));
        Ok(self)
    }

    /// The blocks that hold so many tokens.
    pub fn blocks_for(&self, tokens: u32) -> u32 {
        tokens.div_ceil(self.block_size)
    }
}

pub fn or(value: u32, default: u32) -> u32 {
    if value == 0 { default } else { value }
}

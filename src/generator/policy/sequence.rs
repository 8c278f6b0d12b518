//! A sequence: what the host asks for, and what the policy keeps about it.

use super::cache::Lease;
use super::options::{Options, or};
use super::order::Standing;
use super::tokens::{Group, PrefixHasher, Token, Tokens};
use crate::bail;
use crate::common::arena::{Arena, Slot};
use crate::common::fair_share::RivalId;
use crate::common::linked_list::{Links, linked_by};
use crate::common::sorted_list::sorted_by;
use crate::common::tenants::TenantId;
use crate::error::{Result, Status, check_limit};
use crate::sync::{Instant, Timeout};

pub type SequenceId = Slot;
pub type Sequences = Arena<Sequence>;

/// Names a sequence to the host. It is never 0, its top bit is clear, and it is not reused.
pub type Ticket = u64;

/// `weir_sequence` explains each field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub data: usize,
    pub prompt: &'a [Token],
    pub max_new_tokens: u32,
    pub level: u32,
    pub tenant: u64,
    pub cache_group: u64,
    pub first_token_timeout: Timeout,
}

/// Why a sequence ended, in the order in which the figures count them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Finished,
    Length,
    Cancelled,
    Expired,
    Failed,
    Closed,
    /// It lost its place in a full queue to a smaller tenant.
    Displaced,
}

impl Reason {
    pub const NAMES: [&str; 7] =
        ["finished", "length", "cancelled", "expired", "failed", "closed", "displaced"];

    /// `None` stands for success.
    pub fn status(self) -> Option<Status> {
        match self {
            Self::Finished => None,
            Self::Length => Some(Status::MaxLength),
            Self::Cancelled => Some(Status::Cancelled),
            Self::Expired => Some(Status::Expired),
            Self::Failed => Some(Status::HostError),
            Self::Closed => Some(Status::Closed),
            Self::Displaced => Some(Status::Full),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// Its place in the arena is not in use.
    #[default]
    Gone,
    /// It is not accepted yet, and is still the caller's.
    Offered,
    /// It has never started.
    Waiting,
    /// It holds memory, and has a prompt to read or lost tokens to compute again.
    Reading,
    /// It holds memory, and has only its newest token to compute.
    Generating,
    /// It has started, but holds no memory now.
    Preempted,
    /// The host has not been told yet.
    Ended(Reason),
}

/// The fields that every step uses come first, and `repr(C)` keeps them together in the CPU's cache.
#[derive(Default)]
#[repr(C)]
pub struct Sequence {
    pub stage: Stage,
    pub is_paused: bool,
    pub is_in_step: bool,
    /// Why it will end when the step that has it is released.
    pub doom: Option<Reason>,
    /// The prompt and the answer so far, without drafts.
    pub length: u32,
    pub max_length: u32,
    /// How many tokens its memory has.
    pub computed: u32,
    /// The most that its memory has ever had.
    pub reached: u32,
    /// 0 is the most urgent.
    pub level: u32,
    pub lane: RivalId,
    /// For the one list that its stage puts it in.
    pub in_stage: Links,
    pub last_token: Option<Instant>,
    pub data: usize,
    pub ticket: Ticket,
    pub lease: Lease,
    pub tokens: Tokens,

    /// Rises with each sequence.
    pub serial: u64,
    pub prompt_length: u32,
    /// Of its prompt, the tokens that came from the cache.
    pub reused: u32,
    pub tenant_key: u64,
    pub tenant: TenantId,
    /// Whether its lane counts it as a prompt that wants a turn.
    pub wants_turn: bool,
    pub in_tenant: Links,
    pub standing: Standing,
    pub rank: u64,

    pub arrived: Instant,
    /// The queue's clocks for each cause of waiting, as of its arrival.
    pub clocks: [u64; 4],
    pub first_token_timeout: Timeout,
    /// When its pause began, while it is paused.
    pub paused_since: Instant,
    /// When it will expire, while it is in the list of those that have a deadline.
    pub hopeless_at: Option<Instant>,
    pub in_deadlines: Links,
    /// The shell's number for the call that waits to have it accepted.
    pub wait: u64,
}

linked_by!(ByStage for Sequence: in_stage);
linked_by!(ByArrival for Sequence: in_tenant);
sorted_by!(ByRank for Sequence: in_stage, (u64, u64) = |it| (it.rank, it.serial));
sorted_by!(ByUrgency for Sequence: in_stage, (u32, u64) = |it| (it.level, it.serial));
sorted_by!(
    ByHope for Sequence: in_deadlines, (Option<Instant>, u64) = |it| (it.hopeless_at, it.serial)
);

impl Sequence {
    /// Checks a request, and takes all the memory that it will ever need. That takes time for a
    /// long prompt, so it needs nothing that is under the lock.
    pub fn new(request: &Request<'_>, options: &Options, hasher: &PrefixHasher) -> Result<Self> {
        check_prompt_length(request.prompt.len(), options)?;
        check_limit("level", request.level, options.level_count)?;
        let length = request.prompt.len() as u32;
        let max_length = length.saturating_add(or(request.max_new_tokens, u32::MAX));
        let max_length = max_length.min(options.max_sequence_tokens);
        let group = match request.cache_group {
            0 => Group::OfTenant(request.tenant),
            named => Group::Named(named),
        };
        Ok(Self {
            stage: Stage::Offered,
            data: request.data,
            tokens: Tokens::new(request.prompt, max_length, group, hasher)?,
            lease: Lease::new(options.blocks_for(max_length), options.no_prefix_cache)?,
            prompt_length: length,
            length,
            max_length,
            level: or(request.level, options.default_level) - 1,
            tenant_key: request.tenant,
            first_token_timeout: match request.first_token_timeout {
                Timeout(0) => Timeout::FOREVER,
                timeout => timeout,
            },
            ..Self::default()
        })
    }

    pub fn holds_memory(&self) -> bool {
        matches!(self.stage, Stage::Reading | Stage::Generating)
    }

    /// When its first token is due. Once it has one, it has no deadline.
    pub fn deadline(&self) -> Instant {
        match self.last_token {
            Some(_) => Instant::NEVER,
            None => self.arrived.after(self.first_token_timeout),
        }
    }

    /// The blocks that it must be promised in order to run.
    pub fn blocks_needed(&self, options: &Options) -> u32 {
        // The last token of an answer is never computed.
        let whole = self.max_length - 1;
        options.blocks_for(if options.reserve_whole_length { whole } else { self.length })
    }
}

pub fn check_prompt_length(length: usize, options: &Options) -> Result<()> {
    let limit = options.max_sequence_tokens - 1;
    if length == 0 {
        bail!(InvalidArgument, "the prompt has 0 tokens, but must have from 1 to {limit}");
    }
    if length > limit as usize {
        bail!(TooLarge, "the prompt has {length} tokens, above the limit of {limit}");
    }
    Ok(())
}

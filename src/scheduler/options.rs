//! What a host can set, and the limits on it. Defaults are already filled in here.

use crate::bail;
pub use crate::common::CloseMode;
use crate::error::{Result, check_limit};
use crate::sync::Timeout;

pub const MAX_LEVELS: usize = 4096;
pub const MAX_PREFERRED_SIZES: usize = 1024;
pub const MAX_INSTANCES: usize = 4096;
pub const MAX_NEEDS: usize = 64;
pub const MAX_POOL_LIMITS: usize = 65_536;
/// How many payloads one model can have that have not ended. A ticket has 24 bits for the slot.
pub const MAX_PAYLOADS: usize = 1 << 24;
/// This is small enough that the costs of all payloads add up without overflow.
pub const MAX_COST: u64 = (1 << 40) - 1;
/// For one instance, and for the backlog of one model.
pub const MAX_STREAM_SLOTS: u32 = 65_536;
pub const MAX_BACKLOG: usize = 1 << 20;
pub const UNLIMITED: u64 = u64::MAX;

/// Names an accepted payload. It is never 0.
pub type Ticket = u64;

#[derive(Clone, Debug, Default)]
pub struct SchedulerOptions {
    pub name: Option<String>,
    pub ignore_resources_and_priority: bool,
    /// Scores rise with the time held, and not with each batch.
    pub share_time: bool,
    /// How long pools are kept for an instance whose worker does not come for its turn. `None`
    /// makes that a small part of a batch's time.
    pub turn_timeout: Option<Timeout>,
    pub limits: Vec<(PoolName, Option<u64>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolName {
    pub name: String,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Global,
    /// This is only for a limit, and means each device that has none of its own.
    EveryDevice,
    Device(i32),
}

impl PoolName {
    /// The name in dumps and traces, where device 0 goes without saying.
    pub fn short(&self) -> impl std::fmt::Display {
        struct Short<'a>(&'a PoolName);
        impl std::fmt::Display for Short<'_> {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.0.place {
                    Place::Device(device @ 1..) => {
                        write!(out, "pool {} of device {device}", self.0.name)
                    }
                    _ => write!(out, "pool {}", self.0.name),
                }
            }
        }
        Short(self)
    }
}

impl std::fmt::Display for PoolName {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.place {
            Place::Global => write!(out, "global pool \"{}\"", self.name),
            Place::EveryDevice => write!(out, "pool \"{}\" of every device", self.name),
            Place::Device(device) => write!(out, "pool \"{}\" of device {device}", self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub pool: PoolName,
    pub count: u64,
    pub count_per_cost: u64,
}

#[derive(Clone, Debug, Default)]
pub struct InstanceOptions {
    pub name: Option<String>,
    /// 0 counts as 1.
    pub priority: u32,
    pub needs: Vec<Need>,
    pub not_ready: bool,
    /// 0 means as many as a batch has rows.
    pub stream_slots: u32,
}

#[derive(Clone, Debug)]
pub struct BatchOptions {
    /// The most rows. 0 means that payloads of any size run alone.
    pub max_size: u32,
    /// Payloads run alone, and `max_size` only limits their rows.
    pub unbatched: bool,
    pub preferred_sizes: Vec<u32>,
    pub max_delay: Timeout,
    pub max_cost: u64,
    /// A batch costs its largest cost times its rows, and not the sum of its costs.
    pub padded: bool,
}

impl Default for BatchOptions {
    fn default() -> Self {
        Self {
            max_size: 0,
            unbatched: false,
            preferred_sizes: Vec::new(),
            max_delay: Timeout::NO_WAIT,
            max_cost: UNLIMITED,
            padded: false,
        }
    }
}

impl BatchOptions {
    pub fn check(&self) -> Result<()> {
        let max = self.max_size;
        if let Some(size) = self.preferred_sizes.iter().find(|&&size| size == 0 || size > max) {
            bail!(InvalidArgument, "preferred size {size} is not within 1 to max_batch_size {max}");
        }
        if self.max_delay.waits() && (max == 0 || self.unbatched) {
            let delay = self.max_delay.0;
            bail!(InvalidArgument, "max_delay_ns is {delay}, but the model does not batch");
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct QueueLimit {
    pub size: u64,
    pub cost: u64,
}

impl Default for QueueLimit {
    fn default() -> Self {
        Self { size: UNLIMITED, cost: UNLIMITED }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LevelOptions {
    pub limit: QueueLimit,
    pub timeout: Timeout,
    /// An expired payload goes behind the live ones of its level, and is not dropped.
    pub demote: bool,
}

impl Default for LevelOptions {
    fn default() -> Self {
        Self { limit: QueueLimit::default(), timeout: Timeout::FOREVER, demote: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StreamOptions {
    pub idle_timeout: Timeout,
    /// How many streams may wait for a slot.
    pub max_backlog: usize,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self { idle_timeout: Timeout(60_000_000_000), max_backlog: 1024 }
    }
}

#[derive(Clone, Debug)]
pub struct ModelOptions {
    pub name: Option<String>,
    pub batch: BatchOptions,
    /// The limit on all levels together.
    pub limit: QueueLimit,
    /// Level 1, the most urgent, comes first. There is at least one.
    pub levels: Vec<LevelOptions>,
    pub default_level: u32,
    pub earliest_deadline_first: bool,
    pub ordered_completion: bool,
    /// A payload moves up a level each time that it has waited for so long.
    pub promote_after: Option<Timeout>,
    pub streams: StreamOptions,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            name: None,
            batch: BatchOptions::default(),
            limit: QueueLimit::default(),
            levels: vec![LevelOptions::default()],
            default_level: 1,
            earliest_deadline_first: false,
            ordered_completion: false,
            promote_after: None,
            streams: StreamOptions::default(),
        }
    }
}

impl ModelOptions {
    pub fn check(&self) -> Result<()> {
        check_limit("level_count", self.levels.len(), MAX_LEVELS)?;
        check_limit("default_level", self.default_level as usize, self.levels.len())?;
        check_limit("max_stream_backlog", self.streams.max_backlog, MAX_BACKLOG)?;
        self.batch.check()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operation {
    #[default]
    Infer,
    Init,
    WarmUp,
    Exit,
    /// No payload has this. It marks a batch that tells of the end of a stream.
    EndStream,
}

/// A payload's part in a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Chunk {
    /// 0 means that the payload is in no stream.
    pub stream: u64,
    pub is_first: bool,
    pub is_last: bool,
    /// Weir sets this, for the worker.
    pub slot: u32,
}

/// Why a stream has ended. The numbers are part of the C ABI.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StreamEnd {
    /// Its last payload has run, so its worker needs no notice.
    #[default]
    Finished,
    Idle,
    Cancelled,
    Restarted,
    Broken,
    Closed,
}

impl StreamEnd {
    pub const NAMES: [&str; 6] = ["finished", "idle", "cancelled", "restarted", "broken", "closed"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// One unit of work. Zero means the default for each number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload {
    /// The host's pointer.
    pub data: usize,
    pub rows: u32,
    pub cost: u64,
    pub key: u64,
    pub level: u32,
    pub timeout: Timeout,
    pub operation: Operation,
    pub nested: bool,
    pub tenant: u64,
    /// How soon its batch must have been released.
    pub deadline: Timeout,
    pub chunk: Chunk,
}

impl Payload {
    pub fn has_deadline(&self) -> bool {
        self.deadline.waits() && self.deadline != Timeout::FOREVER
    }

    /// Whether it has a tenant, a stream or a deadline.
    pub fn has_terms(&self) -> bool {
        self.tenant | self.chunk.stream | self.deadline.0 as u64 != 0
    }
}

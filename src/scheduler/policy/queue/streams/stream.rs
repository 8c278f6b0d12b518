//! One stream, from the acceptance of its first payload until its slot is free again.

use crate::common::arena::Slot;
use crate::common::fair_share::Score;
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::common::sorted_list::sorted_by;
use crate::common::tenants::TenantId;
use crate::scheduler::options::StreamEnd;
use crate::scheduler::policy::queue::entry::{ByRank, Entry};
use crate::scheduler::policy::queue::lanes::InstanceId;
use crate::sync::Instant;

pub type StreamId = Slot;

#[derive(Default)]
pub struct Stream {
    /// The host's number for it.
    pub id: u64,
    pub stage: Stage,
    /// When it entered the backlog, became idle or ended.
    pub since: Instant,
    /// Its payload that is in a lane or in a batch, and those that come after that one.
    pub current: Option<Slot>,
    pub held: LinkedList<Entry, ByRank>,
    pub slot: Option<(InstanceId, u32)>,
    /// Whether a worker has had one of its payloads, and so has state to free.
    pub has_started: bool,
    pub has_last: bool,
    /// Why it ends, once the payloads that it still has are through.
    pub end: Option<StreamEnd>,
    /// The streams with the same id. Each waits until the one before it has ended.
    pub earlier: Option<StreamId>,
    pub later: Option<StreamId>,
    /// Whether it can still be found by its id, directly or from a later stream.
    pub(super) has_id: bool,
    pub(super) is_stirred: bool,
    /// In the backlog: its tenant, and its level, place and serial.
    pub(super) tenant: TenantId,
    pub(super) rank: (u16, Score, u64),
    pub(super) in_tenant: Links,
    links: Links,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    #[default]
    Free,
    /// It is in the backlog, but gets no slot before the earlier stream with its id has ended.
    Behind,
    Backlogged,
    Busy,
    Idle,
    /// It has ended, and its worker has yet to release the notice.
    Ending,
}

// A stream is in one of these lists at a time: the backlog, the idle ones, an instance's notices.
sorted_by!(Listed for Stream: links, (u16, Score, u64) = |stream| stream.rank);
linked_by!(ByTenant for Stream: in_tenant);

impl Stream {
    pub fn is_in_backlog(&self) -> bool {
        matches!(self.stage, Stage::Behind | Stage::Backlogged)
    }

    pub fn accepts_more(&self) -> bool {
        !self.has_last && self.end.is_none()
    }
}

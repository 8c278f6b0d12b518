//! What interceptors send each other.

use std::mem;

use crate::bail;
use crate::error::Result;

pub type Id = i64;

pub const SOURCE_ID: Id = -1;
pub const SINK_ID: Id = -2;
pub const NO_ID: Id = -3;

/// What a message carries. Dropping it releases it, and the default one is empty.
pub trait Body: Default + Send + 'static {
    fn from_text(text: String) -> Self;
    fn bytes(&self) -> &[u8];
    /// Makes another owner of the same bytes, which are released when the last owner is dropped.
    fn share(&mut self) -> Self;
}

/// The type of a message. The numbers are part of the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(u32);

impl Kind {
    pub const DATA: Self = Self(0);
    pub const START: Self = Self(1);
    pub const READY: Self = Self(2);
    pub const USELESS: Self = Self(3);
    const LAST_CONTROL: u32 = 6;
    const FIRST_OF_HOST: u32 = 16;

    pub fn new(code: u32) -> Result<Self> {
        if code > Self::LAST_CONTROL && code < Self::FIRST_OF_HOST {
            bail!(InvalidArgument, "message type {code} is reserved: the host's own start at 16");
        }
        Ok(Self(code))
    }

    pub fn code(self) -> u32 {
        self.0
    }

    /// Whether it needs room in a mailbox. Credit and control messages do not.
    pub(super) fn is_bounded(self) -> bool {
        self == Self::DATA || self.0 >= Self::FIRST_OF_HOST
    }

    pub(super) fn is_credit(self) -> bool {
        self == Self::READY || self == Self::USELESS
    }
}

/// A message does not store its destination, which is the mailbox that it lies in.
#[derive(Debug)]
pub struct Message<B> {
    pub source: Id,
    pub micro_batch: i64,
    pub kind: Kind,
    /// Below `LOCAL`, this is the other rank that sent it. Otherwise it is `LOCAL` plus the number
    /// of its arrow in a trace. One field does both, so that a message fits a cache line.
    via: u32,
    pub body: B,
}

const LOCAL: u32 = 1 << 31;

impl<B: Default> Message<B> {
    pub fn new(source: Id, kind: Kind, micro_batch: i64, body: B) -> Self {
        Self { source, micro_batch, kind, via: LOCAL, body }
    }

    pub(super) fn arrived_from(self, rank: u32) -> Self {
        Self { via: rank, ..self }
    }

    /// Moves the message out. Senders pass `&mut`, so that a refused body stays theirs.
    pub(super) fn take(&mut self) -> Self {
        Self { body: mem::take(&mut self.body), ..*self }
    }

    /// Whether it counts against the capacity of this rank's mailbox.
    pub(super) fn takes_room(&self) -> bool {
        self.kind.is_bounded() && self.via >= LOCAL
    }

    /// The other rank that has counted it against the mailbox's capacity, and wants that credit back.
    pub(super) fn creditor(&self) -> Option<u32> {
        (self.kind.is_bounded() && self.via < LOCAL).then_some(self.via)
    }

    pub(super) fn arrow(&self) -> Option<u32> {
        (self.via > LOCAL).then(|| self.via - LOCAL)
    }

    pub(super) fn set_arrow(&mut self, number: u32) {
        self.via = LOCAL | number;
    }
}

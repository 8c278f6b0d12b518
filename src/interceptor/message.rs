//! What interceptors send each other.

use std::mem;

use crate::bail;
use crate::error::Result;

pub type Id = i64;

pub const SOURCE_ID: Id = -1;
pub const SINK_ID: Id = -2;
pub const NO_ID: Id = -3;

/// The type of a message. The numbers are part of the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(u32);

impl Kind {
    pub const DATA: Self = Self(0);
    pub const START: Self = Self(1);
    pub const READY: Self = Self(2);
    pub const USELESS: Self = Self(3);
    const LAST_CONTROL: u32 = 6;
    /// Makes a built-in node look for work. No host can send it.
    pub(super) const RESUME: Self = Self(15);
    const FIRST_OF_HOST: u32 = 16;

    pub fn known(code: u32) -> Option<Self> {
        if code > Self::LAST_CONTROL && code < Self::FIRST_OF_HOST {
            None
        } else {
            Some(Self(code))
        }
    }

    pub fn new(code: u32) -> Result<Self> {
        let Some(kind) = Self::known(code) else {
            bail!(InvalidArgument, "message type {code} is reserved: the host's own start at 16");
        };
        Ok(kind)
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

/// The destination is not stored: it is the mailbox that the message lies in.
#[derive(Debug)]
pub struct Message<B> {
    pub source: Id,
    pub micro_batch: i64,
    pub kind: Kind,
    /// The rank whose credit it travelled on, or `LOCAL` plus the number of its arrow in a trace.
    pub(super) origin: u32,
    pub body: B,
}

const LOCAL: u32 = 1 << 31;

impl<B: Default> Message<B> {
    pub fn new(source: Id, kind: Kind, micro_batch: i64, body: B) -> Self {
        Self { source, micro_batch, kind, origin: LOCAL, body }
    }

    /// Moves the message out. Senders pass `&mut`, so that a refused body stays theirs.
    pub(super) fn take(&mut self) -> Self {
        Self { body: mem::take(&mut self.body), ..*self }
    }

    pub(super) fn is_local(&self) -> bool {
        self.origin >= LOCAL
    }

    /// Whether it counts against the capacity of this rank's mailbox.
    pub(super) fn takes_room(&self) -> bool {
        self.kind.is_bounded() && self.is_local()
    }

    pub(super) fn arrow(&self) -> Option<u32> {
        (self.origin > LOCAL).then(|| self.origin - LOCAL)
    }

    pub(super) fn set_arrow(&mut self, number: u32) {
        self.origin = LOCAL | number;
    }
}

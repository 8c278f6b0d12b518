//! What a caller asks for, and what it gets.

use super::account::Account;
use crate::error::{Error, Result, Status};
use crate::sync::Arc;

/// That of `malloc`.
const DEFAULT_ALIGNMENT: usize = 16;
const MAX_ALIGNMENT: usize = 1 << 30;

/// An address, perhaps on a device. It is never read or written here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block(pub usize);

impl Block {
    /// What a reservation gets, and a request for no bytes.
    pub const NONE: Self = Self(0);
}

/// A block, or a reservation: bytes of the limit that come without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub size: usize,
    /// A power of two, or 0 for a reservation.
    pub alignment: usize,
}

impl Need {
    /// The same as `block` for all but odd arguments, which it leaves to that: it takes fewer steps.
    pub fn ordinary_block(size: usize, alignment: usize) -> Option<Self> {
        let alignment = match alignment {
            0 => DEFAULT_ALIGNMENT,
            _ if is_valid(alignment) => alignment,
            _ => return None,
        };
        // Neither 0 nor anywhere near an overflow.
        (size.wrapping_sub(1) >> (usize::BITS - 2) == 0).then_some(Self { size, alignment })
    }

    /// An `alignment` of 0 stands for the default.
    pub fn block(size: usize, alignment: usize) -> Result<Self> {
        let alignment = if alignment == 0 { DEFAULT_ALIGNMENT } else { alignment };
        if !is_valid(alignment) {
            return Err(bad_alignment(alignment));
        }
        // So that a backend can round the size up without overflow.
        if size > isize::MAX as usize - (alignment - 1) {
            return Err(overflows(size));
        }
        Ok(Self { size, alignment })
    }

    pub fn reservation(size: usize) -> Result<Self> {
        Self::block(size, 1).map(|_| Self { size, alignment: 0 })
    }

    pub fn is_block(self) -> bool {
        self.alignment != 0
    }

    pub(super) fn bytes(self) -> u64 {
        self.size as u64
    }

    /// Whether a backend that refuses `other` is taken to refuse this too.
    pub(super) fn is_at_least(self, other: Self) -> bool {
        self.size >= other.size && self.alignment >= other.alignment
    }
}

fn is_valid(alignment: usize) -> bool {
    alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT
}

#[cold]
fn bad_alignment(alignment: usize) -> Error {
    Status::InvalidArgument.formatted(format_args!(
        "alignment is {alignment}, but must be a power of two up to {MAX_ALIGNMENT}"
    ))
}

#[cold]
fn overflows(size: usize) -> Error {
    Status::TooLarge
        .formatted(format_args!("size is {size}; once aligned it must not exceed {}", isize::MAX))
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) need: Need,
    pub(super) urgency: i32,
    pub(super) owner: Option<&'a Arc<Account>>,
}

impl Request<'_> {
    pub fn new(need: Need) -> Self {
        Self { need, urgency: 0, owner: None }
    }

    /// Higher goes first. 0 keeps the owner's.
    pub fn with_urgency(self, urgency: i32) -> Self {
        if urgency == 0 { self } else { Self { urgency, ..self } }
    }

    pub fn need(&self) -> Need {
        self.need
    }

    pub(super) fn is_from_holder(&self) -> bool {
        self.owner.is_some_and(|owner| owner.bytes() > 0)
    }
}

//! The host's side of an allocator: where blocks come from, and how they are asked for.

use arrayvec::ArrayString;

use crate::bail;
use crate::error::Result;

/// The alignment that `malloc` gives.
const DEFAULT_ALIGNMENT: usize = 16;
const MAX_ALIGNMENT: usize = 1 << 30;

/// Where the memory comes from. No method is called under a lock.
pub trait Backend: Send + Sync + 'static {
    /// Tries once, without waiting for memory. On failure it may say why in `reason`.
    fn allocate(&self, need: Need, reason: &mut Reason) -> Result<Block, Refusal>;

    fn free(&self, block: Block, need: Need);

    fn can_reclaim(&self) -> bool {
        false
    }

    /// Tries to free `wanted` bytes, and returns how many it freed.
    fn reclaim(&self, _wanted: usize) -> usize {
        0
    }
}

/// Why a backend gave no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    OutOfMemory,
    /// The backend has failed in a way that waiting would not mend.
    Broken,
}

/// What the backend said about an attempt. It is kept inline, because the heap may have run out.
pub type Reason = ArrayString<256>;

/// An address, perhaps on a device. Weir never reads or writes there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block(pub usize);

impl Block {
    /// A reservation gets this, and so does a request for no bytes.
    pub const NONE: Self = Self(0);
}

/// A block to allocate, or a reservation, which takes bytes of the limit without a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub size: usize,
    /// This is a power of two for a block, and 0 for a reservation.
    pub alignment: usize,
}

impl Need {
    /// An `alignment` of 0 stands for the default.
    pub fn block(size: usize, alignment: usize) -> Result<Self> {
        let alignment = if alignment == 0 { DEFAULT_ALIGNMENT } else { alignment };
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            bail!(
                InvalidArgument,
                "alignment is {alignment}, but must be a power of two up to {MAX_ALIGNMENT}"
            );
        }
        Ok(Self { size, alignment })
    }

    pub fn reservation(size: usize) -> Self {
        Self { size, alignment: 0 }
    }

    pub fn is_block(self) -> bool {
        self.alignment != 0
    }

    pub(super) fn bytes(self) -> u64 {
        self.size as u64
    }

    /// Whether a backend would overflow if it rounded the size up to the alignment.
    pub(super) fn overflows(self) -> bool {
        self.size > isize::MAX as usize - self.alignment.saturating_sub(1)
    }
}

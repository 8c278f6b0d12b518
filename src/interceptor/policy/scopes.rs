//! When a micro-batch's scope is no longer needed on any rank.
//!
//! Rank 0 keeps an account for each micro-batch, which is a sum of *marks*. A mark is a 64-bit hash
//! of a node or an edge. The account opens with the mark of every origin that will emit the
//! micro-batch, and each origin takes its mark away once it has done so. Each *ready* adds the mark
//! of its edge, and the *useless* that answers it takes that away again.
//!
//! A node sends an item on before it answers, and its entries reach rank 0 in order. So some mark is
//! left for as long as any node may still use the micro-batch, and a sum of zero means that none may.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;

use crate::error::Result;
use crate::interceptor::message::Id;
use crate::interceptor::support::{RESERVED_AHEAD, digest};

pub fn origin_mark(id: Id) -> u64 {
    digest([id as u64])
}

pub fn edge_mark(from: Id, to: Id) -> u64 {
    digest([from as u64, to as u64])
}

#[derive(Default)]
pub struct Accounts {
    /// The micro-batches that this rank has seen and not released.
    live: HashSet<i64, FixedState>,
    /// Only rank 0 has these.
    sums: HashMap<i64, u64, FixedState>,
}

impl Accounts {
    /// Takes the memory for the usual number of micro-batches in flight.
    pub fn prepare(&mut self) -> Result<()> {
        // A table that is over half full grows in order to reuse the places of removed keys.
        self.live.try_reserve(2 * RESERVED_AHEAD)?;
        Ok(self.sums.try_reserve(2 * RESERVED_AHEAD)?)
    }

    pub fn note_live(&mut self, micro_batch: i64) {
        self.live.insert(micro_batch);
    }

    /// True if it was live, and the caller must now release its scope.
    pub fn take_live(&mut self, micro_batch: i64) -> bool {
        self.live.remove(&micro_batch)
    }

    /// Gives up the micro-batches that are still live, in order.
    pub fn take_all_live(&mut self) -> Vec<i64> {
        let mut all: Vec<i64> = self.live.drain().collect();
        all.sort_unstable();
        all
    }

    /// Adds an amount to an account, which begins at `opening`. True if that has settled it.
    pub fn enter(&mut self, micro_batch: i64, amount: u64, opening: impl FnOnce() -> u64) -> bool {
        let sum = self.sums.entry(micro_batch).or_insert_with(opening);
        *sum = sum.wrapping_add(amount);
        *sum == 0 && self.sums.remove(&micro_batch).is_some()
    }
}

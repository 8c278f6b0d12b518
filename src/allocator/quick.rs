//! The common case, a block without an owner, in as few steps as it takes.
//!
//! Each method gives `None` if anything is out of the ordinary, and has then done nothing: the
//! caller goes on to `acquire` or `release`. Those also prepare the thread for coming here.

use super::failure::Miss;
use super::shell::Shared;
use super::{Allocator, Backend, Block, Need, Outcome, Reason, Request, wait};
use crate::sync::{Timeout, Visit};

/// A request whose first attempt has failed.
pub struct Missed<'a, B: Backend> {
    visit: Visit<'static, Shared<B>>,
    need: Need,
    miss: Miss,
    reason: &'a Reason,
}

impl<B: Backend> Allocator<B> {
    /// `need` is an ordinary block.
    #[inline(always)]
    pub fn allocate_quickly<'a>(
        &self,
        need: Need,
        reason: &'a mut Reason,
    ) -> Option<Result<Block, Missed<'a, B>>> {
        let (shared, ledger) = (&*self.0, &self.0.ledger);
        if shared.needs_care() {
            return None;
        }
        let row = ledger.home_row()?;
        let visit = Visit::begin(&self.0)?;
        // The call is written twice, so that each kind of charge gets straight code of its own.
        let settled = if ledger.is_per_thread() {
            let charge = ledger.charge_row(row, need.bytes())?;
            shared.settle(row, charge, shared.backend.allocate(need, reason))
        } else if ledger.is_shared() {
            let charge = ledger.charge_shared(need.bytes())?;
            shared.settle(row, charge, shared.backend.allocate(need, reason))
        } else {
            return None;
        };
        Some(match settled {
            Ok(block) => Ok(block),
            Err(miss) => Err(Missed { visit, need, miss, reason }),
        })
    }

    #[inline(always)]
    pub fn free_quickly(&self, block: Block, need: Need) -> Option<()> {
        let shared = &*self.0;
        if block == Block::NONE || !shared.ledger.may_hold(need.bytes()) {
            return None;
        }
        let row = shared.ledger.home_row()?;
        let _visit = Visit::begin(&self.0)?;
        shared.backend.free(block, need);
        shared.credit(row, need.bytes());
        Some(())
    }
}

impl<B: Backend> Missed<'_, B> {
    pub fn wait(self, timeout: Option<Timeout>) -> Outcome {
        let Self { visit, need, miss, reason } = self;
        let allocator = Allocator(visit.into_reference());
        wait::block(&allocator, Request::new(need), Some(miss), reason, timeout)
    }
}

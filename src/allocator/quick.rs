//! The common case, a block without an owner, in as few steps as it takes.
//!
//! Each method gives `None` if anything is out of the ordinary, and has then done nothing: the
//! caller goes on to `acquire` or `release`. Those also prepare the thread for coming here.

use super::ledger::Ledger;
use super::shell::Shared;
use super::{Allocator, Backend, Block, Need, Outcome, Reason, Refusal, Request, wait};
use crate::sync::{Timeout, Visit};

/// A request whose first attempt has failed, and whose bytes are still charged.
#[must_use]
pub struct Missed<'a, B: Backend> {
    visit: Visit<'static, Shared<B>>,
    need: Need,
    stamp: u64,
    refusal: Refusal,
    reason: &'a Reason,
}

impl<B: Backend> Allocator<B> {
    /// `need` is an ordinary block.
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
        let stamp = ledger.charge_quickly(row, need.bytes())?;
        Some(match shared.backend.allocate(need, reason) {
            Ok(block) => {
                Ledger::count_grant(row, need.bytes());
                Ok(block)
            }
            Err(refusal) => Err(Missed { visit, need, stamp, refusal, reason }),
        })
    }

    pub fn free_quickly(&self, block: Block, need: Need) -> Option<()> {
        let shared = &*self.0;
        let (ledger, size) = (&shared.ledger, need.bytes());
        if block == Block::NONE {
            return None;
        }
        // The call is written twice, so that each kind of credit gets straight code of its own.
        if ledger.is_shared() {
            ledger.shared_counters_hold(size).then_some(())?;
            let _visit = Visit::begin(&self.0)?;
            shared.backend.free(block, need);
            ledger.credit_shared(size);
            shared.wake_waiters();
        } else {
            let row = ledger.home_row()?;
            let _visit = Visit::begin(&self.0)?;
            shared.backend.free(block, need);
            ledger.credit(row, size);
            shared.wake_waiters();
        }
        Some(())
    }
}

impl<B: Backend> Missed<'_, B> {
    pub fn wait(self, timeout: Option<Timeout>) -> Outcome {
        let Self { visit, need, stamp, refusal, reason } = self;
        let allocator = Allocator(visit.into_reference());
        let miss = allocator.0.refund(need, stamp, refusal);
        wait::block(&allocator, Request::new(need), Some(miss), reason, timeout)
    }
}

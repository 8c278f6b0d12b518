//! An owner: the request or batch that memory is held for.

use super::account::Account;
use super::{Allocator, Backend, Block, Need, Outcome, Request};
use crate::bail;
use crate::error::Result;
use crate::sync::{Arc, Timeout};

/// Keeps its allocator alive. When it is dropped, what it still holds passes to the allocator.
pub struct Owner<B: Backend> {
    allocator: Allocator<B>,
    account: Arc<Account>,
    priority: i32,
    key: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct OwnerStats {
    pub bytes: u64,
    pub peak: u64,
    pub reserved: u64,
    pub waiters: u64,
}

impl<B: Backend> Owner<B> {
    pub fn new(allocator: &Allocator<B>, name: &str, priority: i32) -> Result<Self> {
        allocator.0.admit(Request::new(Need::reservation(0)?))?;
        let account = Arc::new(Account::new(allocator.new_id(), name));
        let key = allocator.0.state.lock().owners.insert(account.clone());
        Ok(Self { allocator: allocator.clone(), account, priority, key })
    }

    /// A request of this owner's, to be made to `allocator`.
    pub fn request(&self, allocator: &Allocator<B>, need: Need) -> Result<Request<'_>> {
        if !Arc::ptr_eq(&allocator.0, &self.allocator.0) {
            bail!(InvalidArgument, "owner belongs to another allocator");
        }
        Ok(Request { need, priority: self.priority, owner: Some(&self.account) })
    }

    pub fn acquire(&self, need: Need, timeout: Option<Timeout>) -> Outcome {
        self.allocator.acquire(self.request(&self.allocator, need)?, timeout)
    }

    pub fn release(&self, block: Block, need: Need) -> Result<()> {
        self.allocator.0.release(block, need, Some(&self.account))
    }

    /// An idle owner will free nothing soon, so it does not count as able to run.
    pub fn set_idle(&self, idle: bool) {
        self.allocator.0.update(None, |state| {
            self.account.set_idle(idle);
            state.line.recount(&self.account);
        });
    }

    /// Fails its waiters and its later requests. Releases still work.
    pub fn cancel(&self) {
        let id = self.account.id;
        let state = self.allocator.0.state.lock();
        self.account.cancel();
        // A request that joins after this sees the cancellation at its first step.
        let has_waiters = self.account.waiters() > 0;
        drop(state);
        if has_waiters {
            self.allocator.interrupt(|_, owner| owner.is_some_and(|owner| owner.id == id));
        }
    }

    pub fn stats(&self) -> OwnerStats {
        let account = &*self.account;
        let (reserved, waiters) = (account.reserved.get(), account.waiters().into());
        OwnerStats { bytes: account.bytes(), peak: account.peak(), reserved, waiters }
    }
}

impl<B: Backend> Drop for Owner<B> {
    fn drop(&mut self) {
        self.cancel();
        self.account.retire();
        self.allocator.0.update(None, |state| {
            state.owners.remove(self.key);
            self.account.reserved.move_to(&self.allocator.0.reserved);
            self.account.set_idle(false);
            state.line.recount(&self.account);
        });
    }
}

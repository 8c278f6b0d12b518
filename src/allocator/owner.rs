//! An owner: the request or batch that memory is held for.

use super::account::Account;
use super::{Allocator, Backend, Block, Need, Outcome, Request};
use crate::bail;
use crate::error::Result;
use crate::sync::{Arc, Timeout};

/// Keeps its allocator alive. A method that runs the host's code does so on a clone, since the
/// host may destroy the handle there. The last to use it must call `retire`.
pub struct Owner<B: Backend>(Arc<Inner<B>>);

struct Inner<B: Backend> {
    allocator: Allocator<B>,
    account: Arc<Account>,
    urgency: i32,
    key: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct OwnerStats {
    pub bytes: u64,
    pub peak: u64,
    pub reserved: u64,
    pub waiters: u64,
}

impl<B: Backend> Clone for Owner<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> Owner<B> {
    pub fn new(allocator: &Allocator<B>, name: &str, urgency: i32) -> Result<Self> {
        allocator.0.admit(Request::new(Need::reservation(0)?))?;
        let account = Arc::new(Account::new(allocator.new_id(), name));
        let key = allocator.0.state.lock().owners.all.insert(account.clone());
        Ok(Self(Arc::new(Inner { allocator: allocator.clone(), account, urgency, key })))
    }

    /// A request of this owner's, to be made to `allocator`.
    pub fn request(&self, allocator: &Allocator<B>, need: Need) -> Result<Request<'_>> {
        if !Arc::ptr_eq(&allocator.0, &self.0.allocator.0) {
            bail!(InvalidArgument, "owner belongs to another allocator");
        }
        Ok(self.own_request(need))
    }

    fn own_request(&self, need: Need) -> Request<'_> {
        Request { need, urgency: self.0.urgency, owner: Some(&self.0.account) }
    }

    pub fn acquire(&self, need: Need, timeout: Option<Timeout>) -> Outcome {
        let this = self.clone();
        this.0.allocator.acquire_while_held(this.own_request(need), timeout)
    }

    pub fn release(&self, block: Block, need: Need) -> Result<()> {
        let this = self.clone();
        this.0.allocator.0.release(block, need, Some(&this.0.account))
    }

    /// An idle owner will free nothing soon, so it does not count as able to run.
    pub fn set_idle(&self, idle: bool) {
        let Inner { allocator, account, .. } = &*self.0;
        allocator.0.update(|state| {
            account.set_idle(idle);
            state.line.recount(account);
        });
    }

    /// Fails its waiters and its later requests. Releases still work.
    pub fn close(&self) {
        let account = &self.0.account;
        // A request that joins after this sees the cancellation at its first step.
        self.0.allocator.interrupt(&|line, interrupt| {
            line.cancel(account);
            let next = |after| line.waiters().next_of(account, after);
            std::iter::successors(next(None), |it| next(Some(it.ticket))).for_each(interrupt);
        });
    }

    /// Closes it, and passes what it still holds to the allocator.
    pub fn retire(&self) {
        self.close();
        let Inner { allocator, account, key, .. } = &*self.0;
        account.retire();
        allocator.0.update(|state| {
            state.owners.all.remove(*key);
            account.reserved.move_to(&allocator.0.reserved);
            account.set_idle(false);
            state.line.recount(account);
        });
    }

    pub fn stats(&self) -> OwnerStats {
        let account = &*self.0.account;
        let (reserved, waiters) = (account.reserved.get(), account.waiters().into());
        OwnerStats { bytes: account.bytes(), peak: account.peak(), reserved, waiters }
    }
}

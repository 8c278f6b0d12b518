//! What the host calls on an owner, which is the request or batch that memory is held for.
//!
//! As with an allocator, a method that can run host code or wake a thread works on a reference of
//! its own, since the host may destroy its handle meanwhile.

use super::account::Account;
use super::backend::{Backend, Block, Need};
use super::failure::Outcome;
use super::handle::Allocator;
use super::shared::Shared;
use super::wait::Request;
use crate::bail;
use crate::error::Result;
use crate::sync::{Arc, Family, Timeout};

/// An owner keeps its allocator alive. The host's reference must end with `destroy`.
pub struct Owner<B: Backend>(Arc<Inner<B>>);

struct Inner<B> {
    shared: Arc<Shared<B>>,
    account: Arc<Account>,
    urgency: i32,
    /// Where the allocator's table of owners has the account.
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
    pub fn family(&self) -> Family {
        self.0.shared.listing.family()
    }

    pub fn new(allocator: &Allocator<B>, name: &str, urgency: i32) -> Result<Self> {
        let shared = allocator.0.clone();
        shared.check_open()?;
        let (key, account) = shared.state.lock().owners.add(name);
        Ok(Self(Arc::new(Inner { shared, account, urgency, key })))
    }

    /// A request of this owner's, which is to be made to `allocator`.
    pub fn request(&self, allocator: &Allocator<B>, need: Need) -> Result<Request<'_>> {
        if !Arc::ptr_eq(&allocator.0, &self.0.shared) {
            bail!(InvalidArgument, "owner belongs to another allocator");
        }
        Ok(self.own_request(need))
    }

    fn own_request(&self, need: Need) -> Request<'_> {
        Request { need, urgency: self.0.urgency, owner: Some(&self.0.account) }
    }

    pub fn acquire(&self, need: Need, timeout: Option<Timeout>) -> Outcome {
        let this = self.clone();
        this.0.shared.acquire(this.own_request(need), timeout)
    }

    pub fn free(&self, block: Block, need: Need) -> Result<()> {
        let this = self.clone();
        this.0.shared.free(block, need, Some(&this.0.account))
    }

    /// An idle owner will free nothing soon, so it counts as blocked.
    pub fn set_idle(&self, is_idle: bool) {
        let Inner { shared, account, .. } = &*self.0.clone();
        shared.update(|state| {
            account.set_idle(is_idle);
            state.recount(account);
        });
    }

    /// Fails its waiters and its later requests. Frees still work.
    pub fn close(&self) {
        let Inner { shared, account, .. } = &*self.0.clone();
        shared.update(|state| {
            account.close();
            let mut next = state.queue.waiters.first_of(account.id);
            while let Some(slot) = next {
                next = state.queue.waiters.next_of_owner(slot);
                shared.interrupt(state, slot);
            }
        });
    }

    /// Closes the owner, and passes what it still holds to the allocator.
    pub fn destroy(&self) {
        self.close();
        let Inner { shared, account, key, .. } = &*self.0;
        shared.update(|state| {
            state.owners.all.remove(*key);
            account.mark_destroyed();
            account.reserved.move_to(&shared.reserved);
            account.set_idle(false);
            state.recount(account);
        });
    }

    pub fn stats(&self) -> OwnerStats {
        let account = &*self.0.account;
        let (reserved, waiters) = (account.reserved.get(), account.waiters().into());
        OwnerStats { bytes: account.bytes(), peak: account.peak(), reserved, waiters }
    }
}

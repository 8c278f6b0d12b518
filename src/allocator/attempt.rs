//! One attempt to get memory, and one free. While nobody waits, neither takes a lock or reads a
//! clock, unless its owner is idle or faults have been injected.

use super::account::Account;
use super::backend::{Backend, Block, Need, Reason, Refusal};
use super::failure::Failure;
use super::policy::snapshot::Miss;
use super::shared::{BROKEN, Shared};
use super::wait::Request;
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::atomic::Ordering::Relaxed;

impl<B: Backend> Shared<B> {
    /// The error is `None` if no attempt was made, because the request is not admitted or is held
    /// back for a waiter. Either way, the caller goes on with a `Retry`.
    pub fn first_attempt(
        &self,
        request: Request,
        reason: &mut Reason,
    ) -> Result<Block, Option<Miss>> {
        self.admit(request).map_err(|_| None)?;
        if request.need.size == 0 {
            return Ok(Block::NONE);
        }
        if self.flags.is_holding_back.get() && request.owner.is_none_or(|it| it.bytes() == 0) {
            return Err(None);
        }
        let block = self.attempt(request, reason).map_err(Some)?;
        // Relaxed: this is a statistic.
        self.first_grants.fetch_add(1, Relaxed);
        Ok(block)
    }

    /// Refuses a request that no waiting would help.
    pub fn admit(&self, request: Request) -> Result<(), Failure> {
        let (size, limit) = (request.need.size, self.usage.limit());
        self.check_open()?;
        if request.owner.is_some_and(|owner| owner.is_closed()) {
            Err(Status::Cancelled.because(c"the owner is closed").into())
        } else if request.need.overflows() {
            Err(Failure::Overflow { size })
        } else if size as u64 > limit {
            Err(Failure::AboveLimit { size, limit })
        } else {
            Ok(())
        }
    }

    pub fn check_open(&self) -> Result<()> {
        if self.flags.is_broken.get() {
            Err(BROKEN)
        } else if self.flags.is_closed.get() {
            Err(Status::Closed.because(c"the allocator is closed"))
        } else {
            Ok(())
        }
    }

    /// `reason` must be empty. A failure leaves the backend's text there.
    pub fn attempt(&self, request: Request, reason: &mut Reason) -> Result<Block, Miss> {
        let need = request.need;
        if self.flags.has_faults.get() {
            self.inject_fault().inspect_err(|_| reason.push_str("an injected fault"))?;
        }
        let version = self.usage.charge(need.bytes()).ok_or(Miss::Limit)?;
        let given =
            if need.is_block() { self.backend.allocate(need, reason) } else { Ok(Block::NONE) };
        let block = given.map_err(|refusal| {
            self.usage.refund(need.bytes());
            // The charge may have kept a waiter out.
            self.wake_waiters();
            match refusal {
                Refusal::OutOfMemory => Miss::Backend(version),
                Refusal::Broken => Miss::Fatal(Status::HostError),
            }
        })?;
        self.usage.grant(need.bytes());
        match request.owner {
            Some(owner) => self.give_to(owner, need),
            None if need.is_block() => {}
            None => self.reserved.add(need.bytes()),
        }
        Ok(block)
    }

    #[cold]
    fn inject_fault(&self) -> Result<(), Miss> {
        let mut state = self.state.lock();
        let fault = state.faults.count_attempt();
        self.flags.has_faults.set(state.faults.remain());
        match fault {
            None => Ok(()),
            Some(Status::OutOfMemory) => Err(Miss::Injected(self.usage.version())),
            Some(status) => Err(Miss::Fatal(status)),
        }
    }

    fn give_to(&self, owner: &Account, need: Need) {
        owner.add(need);
        if owner.is_destroyed() {
            // The owner was destroyed during the attempt, and its reservations have no owner now.
            self.update(|_| owner.reserved.move_to(&self.reserved));
        }
        self.recount_if_blocked(owner);
    }

    /// Gives back a block or reserved bytes. If the size is more than is held, nothing changes.
    pub fn free(&self, block: Block, need: Need, owner: Option<&Account>) -> Result<()> {
        let size = need.bytes();
        if need.is_block() && block == Block::NONE {
            return Ok(());
        }
        match owner {
            _ if need.is_block() && size == 0 => {
                bail!(InvalidArgument, "size is 0, but block is not NULL")
            }
            Some(owner) => owner.subtract(need).map(|()| self.recount_if_blocked(owner))?,
            None if !need.is_block() => {
                self.reserved.subtract(size, "reserved without an owner")?
            }
            None if size > self.usage.charged() => {
                let in_use = self.usage.in_use();
                bail!(InvalidArgument, "size is {size}, but only {in_use} bytes are in use")
            }
            None => {}
        }
        if need.is_block() {
            self.backend.free(block, need);
        }
        self.usage.free(size);
        self.wake_waiters();
        Ok(())
    }

    fn recount_if_blocked(&self, owner: &Account) {
        if owner.is_blocked() {
            self.update(|state| _ = state.recount(owner));
        }
    }

    fn wake_waiters(&self) {
        if self.flags.has_waiters.get() {
            self.update(|_| ());
        }
    }
}

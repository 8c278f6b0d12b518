//! Which waiter must give way when nobody who holds memory can run.

use super::waiters::Waiters;
use crate::common::arena::Slot;
use crate::error::Status;

/// Returns a waiter and the status that it is to fail with. Call this only when waiting and idle
/// owners hold all that is in use, and none of their requests may fit.
pub fn choose_victim<T: Default>(
    waiters: &Waiters<T>,
    may_fit: impl Fn(Slot) -> bool,
) -> Option<(Slot, Status)> {
    let holders = waiters.summary().holders;
    if holders.is_empty() {
        // Nothing will be freed, so an owner that does not fit now must ask for less.
        let first_owner = waiters.find(&|group| group.any_is_present_owner)?;
        return (!may_fit(first_owner)).then_some((first_owner, Status::Split));
    }
    if holders.any_is_away {
        return None;
    }
    let victim = waiters.find(&|group| group.holders.victim == holders.victim)?;
    let is_alone = holders.oldest == holders.youngest;
    Some((victim, if is_alone { Status::Split } else { Status::RollBack }))
}

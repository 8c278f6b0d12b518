//! What to do when no holder of memory can run.

use super::line::Cue;
use super::summary::Summary;
use super::waiters::{Ticket, Waiter, Waiters};

/// Chooses the waiter that has to act. Call it only when stuck owners hold all that is in use, and
/// none of them may fit.
pub(super) fn choose<W>(
    waiters: &Waiters<W>,
    limit: u64,
    may_fit: impl Fn(&Waiter<W>) -> bool,
) -> Option<(Ticket, Cue)> {
    let holders = waiters.summary_of_holders();
    if !holders.any_has_an_owner() {
        let next_owned = |after| waiters.next(after, &Summary::any_has_an_owner);
        let mut owned = std::iter::successors(next_owned(None), |it| next_owned(Some(it.ticket)));
        let hopeless = owned.find(|it| !it.can_run() && it.need.bytes() <= limit && !may_fit(it));
        return hopeless.map(|waiter| (waiter.ticket, Cue::Split));
    }
    if holders.any_can_run || holders.largest > limit {
        return None;
    }
    let victim = waiters.first_holder(&|some| some.youngest_owner == holders.youngest_owner)?;
    let is_alone = holders.oldest_owner == holders.youngest_owner;
    Some((victim.ticket, if is_alone { Cue::Split } else { Cue::RollBack }))
}

//! What to do when no holder of memory can run.

use super::line::{Cue, Facts, Ticket, Waiter};

/// Chooses the waiter that has to act. Call it only when stuck owners hold all that is in use.
pub(super) fn choose<'a, W: 'a>(
    waiters: impl Iterator<Item = &'a Waiter<W>> + Clone,
    facts: &Facts,
    may_fit: impl Fn(&Waiter<W>) -> bool,
) -> Option<(Ticket, Cue)> {
    let owned = waiters.filter_map(|waiter| Some((waiter, waiter.owner.as_ref()?)));
    let holders = owned.clone().filter(|(_, owner)| owner.bytes() > 0);
    let can_run = |waiter: &Waiter<W>| {
        waiter.is_away
            || waiter.need.bytes() > facts.limit
            || waiter.owner.as_ref().is_some_and(|owner| owner.is_cancelled())
    };
    if holders.clone().any(|(waiter, _)| can_run(waiter)) {
        return None;
    }
    // Its owner became a holder after it had joined, so it is not at the front.
    if let Some((waiter, _)) = holders.clone().find(|(waiter, _)| may_fit(waiter)) {
        return Some((waiter.ticket, Cue::Try));
    }
    match holders.clone().max_by_key(|(_, owner)| owner.id) {
        Some((victim, youngest)) => {
            let is_alone = holders.clone().all(|(_, owner)| owner.id == youngest.id);
            Some((victim.ticket, if is_alone { Cue::Split } else { Cue::RollBack }))
        }
        None => {
            let mut hopeless = owned.filter(|(waiter, _)| !can_run(waiter) && !may_fit(waiter));
            hopeless.next().map(|(waiter, _)| (waiter.ticket, Cue::Split))
        }
    }
}

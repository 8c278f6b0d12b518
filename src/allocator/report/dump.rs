//! An allocator's lines in the state dump: who waits for how many bytes, and who holds them.

use std::fmt::{self, Display};

use crate::allocator::owners::Owners;
use crate::allocator::policy::snapshot::Snapshot;
use crate::allocator::policy::wait_queue::WaitQueue;
use crate::allocator::policy::waiters::Waiter;
use crate::allocator::usage::Usage;
use crate::allocator::wait::Tag;
use crate::observe::{Activity, State};
use crate::sync::Instant;

/// This many waiters from the front of the queue get a line each. The rest share one.
const WAITERS_SHOWN: usize = 16;

pub fn summary(dump: &mut State, queue: &WaitQueue<Tag>, usage: &Usage, is_closed: bool) {
    let (in_use, count, bytes) = (usage.in_use(), queue.waiters.len(), queue.waiters.bytes());
    let limit = usage.stated_limit().map_or("no limit".into(), |limit| format!("limit {limit}"));
    let closed = if is_closed { ", closed" } else { "" };
    dump.summary(format_args!(
        "{in_use} bytes in use, {limit}, {count} waiting for {bytes} bytes{closed}"
    ));
}

pub fn waiters(dump: &mut State, queue: &WaitQueue<Tag>, snapshot: &Snapshot) {
    let all = &queue.waiters;
    let mut in_order = std::iter::successors(all.first(), |&slot| all.find_after(slot, &|_| true));
    for slot in in_order.by_ref().take(WAITERS_SHOWN) {
        let waiter = &all[slot];
        let why = if waiter.state.is_away || queue.has_turn(slot) {
            "trying or reclaiming"
        } else if waiter.need.bytes() > snapshot.room() {
            "over the limit"
        } else if queue.may_fit(slot, snapshot) {
            "held back for a waiter ahead"
        } else {
            "refused by the backend"
        };
        dump.waits(format_args!("{waiter}"), format_args!("memory"), waiter.joined)
            .detail(format_args!("needs {} bytes, {why}", waiter.need.size))
            .watch(Activity::Allocation);
    }
    let (mut count, mut bytes, mut since) = (0, 0u64, Instant::NEVER);
    for waiter in in_order.map(|slot| &all[slot]) {
        count += 1;
        bytes = bytes.saturating_add(waiter.need.bytes());
        since = since.min(waiter.joined);
    }
    if count > 0 {
        dump.waits(format_args!("the rest of the queue"), format_args!("memory"), since)
            .detail(format_args!("{count} requests need {bytes} bytes"))
            .watch(Activity::Allocation);
    }
}

pub fn holders(dump: &mut State, owners: &mut Owners, in_use: u64) {
    let mut holds = |who: &dyn Display, since, bytes: u64, doing: &str| {
        if bytes > 0 {
            dump.holds(format_args!("{who}"), format_args!("memory"), since)
                .detail(format_args!("{bytes} bytes{doing}"));
        }
    };
    owners.rank();
    let mut shown = 0;
    for (owner, bytes) in owners.largest() {
        let doing = match (owner.waiters(), owner.is_blocked()) {
            (1.., _) => ", blocked",
            (0, true) => ", idle",
            (0, false) => "",
        };
        holds(&**owner, owner.created, bytes, doing);
        shown += bytes;
    }
    let owned: u64 = owners.all.iter().map(|(_, owner)| owner.bytes()).sum();
    holds(&"the rest of the owners", Instant::NEVER, owned.saturating_sub(shown), "");
    holds(&"the host", Instant::NEVER, in_use.saturating_sub(owned), " without an owner");
}

impl Display for Waiter<Tag> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.tag.owner, self.tag.callback) {
            (Some(owner), _) => owner.fmt(out),
            (None, Some(id)) => write!(out, "ticket {id}"),
            (None, None) => write!(out, "request {}", self.arrival()),
        }
    }
}

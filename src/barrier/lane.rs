//! The word that blocked members watch, and a way past the lock for a small barrier's plain rounds.
//!
//! The high half counts *news*: 1 for the end of a plain round, and 2 for anything else that blocked
//! members must hear of. So a member who sees it rise by exactly 1 knows its result.
//!
//! While the lane is open, the low half is the set of arrivals, and one exchange records an arrival
//! or ends the round. Whoever takes the lock shuts the lane first and copies what happened in it, so
//! all else is done by the same rules as without it.

use super::{MemberId, Round};
use crate::sync::OwnLine;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub const SEATS: usize = 31;
const OPEN: u64 = 1 << SEATS;
const ARRIVED: u64 = OPEN - 1;

/// It wraps, so compare it only for equality.
pub type News = u32;

/// The fields after `word` change only while the lane is shut, and then the news changes too. They
/// are written with Release and read with Acquire, so an exchange that succeeds had current ones.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Lane {
    word: AtomicU64,
    plan: Plan,
    lateness: [OwnLine<Lateness>; SEATS],
}

/// How often a seat has come last since `take_lateness`. Relaxed: nothing depends on a statistic.
#[derive(Default)]
struct Lateness {
    times: std::sync::atomic::AtomicU64,
    latest_round: std::sync::atomic::AtomicU64,
}

#[derive(Default)]
#[repr(C, align(128))]
struct Plan {
    /// The running round, less the news.
    round_offset: AtomicU64,
    everybody: AtomicU64,
    member_count: AtomicU64,
    ids: [AtomicU64; SEATS],
}

pub struct Arrival {
    /// The news before it.
    pub news: News,
    pub round: Round,
    pub was_last: bool,
}

impl Lane {
    pub fn news(&self) -> News {
        // Acquire: pairs with `arrive` and `publish`.
        (self.word.load(Acquire) >> 32) as News
    }

    /// `None` if this arrival needs the lock. Nothing has changed then.
    pub fn arrive(&self, member: MemberId, named: Option<u64>) -> Option<Arrival> {
        // Acquire: pairs with the Release in `publish`.
        let mut word = self.word.load(Acquire);
        while word & OPEN != 0 {
            let (news, everybody) = ((word >> 32) as News, self.plan.everybody.load(Acquire));
            let number = self.plan.round_offset.load(Acquire).wrapping_add(news.into());
            let member_count = self.plan.member_count.load(Acquire) as usize;
            let index = self.seat_of(member)?;
            let seat = (1 << index) & everybody & !word;
            if seat == 0 || named.is_some_and(|named| named != number) {
                return None;
            }
            let was_last = (word | seat) & ARRIVED == everybody;
            // The lock deals with the wrap, and sets a new offset.
            let next = if was_last { pack(news.checked_add(1)?) | OPEN } else { word | seat };
            // AcqRel: the last to arrive sees what all wrote, and passes that on to `news`.
            match self.word.compare_exchange(word, next, AcqRel, Acquire) {
                Ok(_) => {
                    if was_last {
                        self.lateness[index].0.latest_round.store(number, Relaxed);
                        self.lateness[index].0.times.fetch_add(1, Relaxed);
                    }
                    let round = Round { number, member_count, ..Round::default() };
                    return Some(Arrival { news, round, was_last });
                }
                Err(current) => word = current,
            }
        }
        None
    }

    fn seat_of(&self, member: MemberId) -> Option<usize> {
        let has = |seat: &usize| self.plan.ids[*seat].load(Acquire) == member;
        // Most hosts count their members from 0.
        Some(member as usize % 32)
            .filter(|seat| *seat < SEATS && has(seat))
            .or_else(|| (0..SEATS).find(has))
    }

    /// Under the lock. Returns the news, and the seats that have arrived in the running round.
    pub fn shut(&self) -> (News, u64) {
        // AcqRel: pairs with the exchange in `arrive`.
        let word = self.word.fetch_and(!(OPEN | ARRIVED), AcqRel);
        ((word >> 32) as News, word & ARRIVED)
    }

    /// Under the lock. Gives each member who has come last, how often, and in which round at last.
    pub fn take_lateness(&self, mut note: impl FnMut(MemberId, u64, u64)) {
        for (OwnLine(lateness), id) in self.lateness.iter().zip(&self.plan.ids) {
            if lateness.times.load(Relaxed) > 0 {
                let times = lateness.times.swap(0, Relaxed);
                note(id.load(Acquire), times, lateness.latest_round.load(Relaxed));
            }
        }
    }

    /// Under the lock, while shut. `ids` has the member in each seat.
    pub fn seat_members(&self, ids: [Option<MemberId>; SEATS]) {
        let mut everybody = 0_u64;
        for (seat, id) in ids.into_iter().enumerate() {
            self.plan.ids[seat].store(id.unwrap_or(MemberId::MAX), Release);
            everybody |= u64::from(id.is_some()) << seat;
        }
        self.plan.everybody.store(everybody, Release);
        self.plan.member_count.store(everybody.count_ones().into(), Release);
    }

    /// Under the lock, while shut. Opens the lane if given a round, which must not have begun.
    pub fn publish(&self, news: News, open_for: Option<u64>) {
        if let Some(round) = open_for {
            self.plan.round_offset.store(round.wrapping_sub(news.into()), Release);
        }
        // Release: pairs with the Acquire in `news` and `arrive`.
        self.word.store(pack(news) | if open_for.is_some() { OPEN } else { 0 }, Release);
    }
}

fn pack(news: News) -> u64 {
    u64::from(news) << 32
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn round_that_would_wrap_the_news_is_left_to_the_lock() {
        let lane = Lane::default();
        lane.seat_members(std::array::from_fn(|seat| (seat == 3).then_some(77)));
        lane.publish(News::MAX - 1, Some(5));
        assert_eq!(lane.arrive(77, None).map(|arrival| arrival.round.number), Some(5));
        assert!(lane.arrive(77, None).is_none());
        assert_eq!(lane.shut(), (News::MAX, 0));
    }
}

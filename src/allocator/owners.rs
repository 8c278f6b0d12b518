//! An allocator's owners, and which of them hold the most.

use arrayvec::ArrayVec;
use slab::Slab;

use super::account::Account;
use crate::sync::{Arc, Instant, Timeout};

/// How many of the largest holders are told apart.
const LARGEST: usize = 16;
/// With room for more owners than this, a ranking is used again, so that mass failures stay linear.
const FEW: usize = 64;
/// For how long, for each place. Looking at one takes about a hundredth of this.
const RANKING_LASTS_NS: i64 = 2000;

#[derive(Default)]
pub(super) struct Owners {
    pub all: Slab<Arc<Account>>,
    /// Bytes and keys, largest first, when they were last ranked.
    ranking: ArrayVec<(u64, usize), { LARGEST + 1 }>,
    ranking_ends: Instant,
}

impl Owners {
    /// For a failure, of which there may be as many as owners.
    pub fn rank_if_due(&mut self, now: Instant) {
        let places = self.all.capacity();
        if places <= FEW || now >= self.ranking_ends {
            self.rank();
            self.ranking_ends = now.after(Timeout(RANKING_LASTS_NS * places as i64));
        }
    }

    /// Bytes change without the lock, so finding the largest takes a look at every place.
    pub fn rank(&mut self) {
        self.ranking.clear();
        for (key, owner) in &self.all {
            let bytes = owner.bytes();
            if bytes > self.ranking.get(LARGEST - 1).map_or(0, |last| last.0) {
                let place = self.ranking.partition_point(|other| other.0 >= bytes);
                self.ranking.insert(place, (bytes, key));
                self.ranking.truncate(LARGEST);
            }
        }
    }

    /// As of the last `rank`, but with the bytes that they hold now.
    pub fn largest(&self) -> impl Iterator<Item = (&Account, u64)> {
        let ranked = self.ranking.iter().filter_map(|(_, key)| self.all.get(*key));
        ranked.map(|owner| (&**owner, owner.bytes())).filter(|(_, bytes)| *bytes > 0)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::allocator::Need;

    #[test]
    fn many_owners_are_ranked_only_now_and_then() {
        let mut owners = Owners { all: Slab::with_capacity(1000), ..Owners::default() };
        let give = |owner: &Account, size| owner.add(Need::reservation(size).unwrap());
        for id in 1..=1000 {
            let key = owners.all.insert(Arc::new(Account::new(id, "")));
            give(&owners.all[key], id as usize % 500);
        }
        let first_at = |owners: &mut Owners, now| {
            owners.rank_if_due(Instant(now));
            owners.largest().take(3).map(|(owner, _)| owner.id).collect::<Vec<_>>()
        };
        assert_eq!(first_at(&mut owners, 1), [499, 999, 498]);
        give(&owners.all[0], 1000);
        assert_eq!(first_at(&mut owners, 2_000_000), [499, 999, 498]);
        assert_eq!(first_at(&mut owners, 2_000_001), [1, 499, 999]);
    }
}

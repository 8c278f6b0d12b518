//! An allocator's owners, and which of them hold the most.
//!
//! An owner's bytes change without the lock, so finding the largest takes a look at every owner.
//! There can be as many failures as owners, and each names the largest. So when there are many
//! owners, failures that come close together share one ranking.

use arrayvec::ArrayVec;
use slab::Slab;

use super::account::Account;
use super::policy::summary::OwnerId;
use crate::sync::{Arc, Instant, Timeout};

/// This many of the largest holders are told apart.
const LARGEST: usize = 16;
/// Up to this many owners are ranked anew for each failure.
const FEW: usize = 64;
/// A ranking lasts this long for each owner, which is about a hundred times what it takes to make.
const RANKING_LASTS_NS: i64 = 2000;

#[derive(Default)]
pub struct Owners {
    pub all: Slab<Arc<Account>>,
    last_id: OwnerId,
    /// The bytes and keys of the largest holders when they were last ranked, largest first.
    ranking: ArrayVec<(u64, usize), { LARGEST + 1 }>,
    ranking_ends: Instant,
}

impl Owners {
    /// Returns the new owner's key in `all`, and its account.
    pub fn add(&mut self, name: &str) -> (usize, Arc<Account>) {
        self.last_id += 1;
        let account = Arc::new(Account::new(self.last_id, name));
        (self.all.insert(account.clone()), account)
    }

    pub fn rank_if_due(&mut self, now: Instant) {
        let places = self.all.capacity();
        if places <= FEW || now >= self.ranking_ends {
            self.rank();
            self.ranking_ends = now.after(Timeout(RANKING_LASTS_NS * places as i64));
        }
    }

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

    /// The holders of the last ranking, with the bytes that they hold now.
    pub fn largest(&self) -> impl Iterator<Item = (&Arc<Account>, u64)> {
        let ranked = self.ranking.iter().filter_map(|(_, key)| self.all.get(*key));
        ranked.map(|owner| (owner, owner.bytes())).filter(|(_, bytes)| *bytes > 0)
    }
}

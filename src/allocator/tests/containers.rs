//! The index of waiters and the table of owners.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::allocator::Need;
use crate::allocator::owners::Owners;
use crate::allocator::policy::index::Index;
use crate::allocator::policy::summary::Summary;
use crate::sync::Instant;

fn sized(largest: u64) -> Summary {
    Summary { largest, ..Summary::NOBODY }
}

#[test]
fn searches_agree_with_a_sorted_map() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut index, mut map) = (Index::default(), BTreeMap::new());
    for _ in 0..20_000 {
        let (slot, size) = (random.u32(..200), random.u64(..1000));
        if random.bool() {
            index.put(slot.into(), slot, sized(size));
            map.insert(slot, size);
        } else {
            index.remove(slot.into());
            map.remove(&slot);
        }
        let (from, least) = (random.u32(..200), random.u64(900..1000));
        let large = || map.iter().filter(|(_, size)| **size >= least).map(|(slot, _)| *slot);
        let test = |summary: &Summary| summary.largest >= least;
        assert_eq!(index.first(from.into(), &test), large().find(|slot| *slot >= from));
        assert_eq!(index.last(&test), large().next_back());
    }
}

#[test]
fn search_among_many_looks_at_few() {
    let mut index = Index::default();
    (0..16_384).for_each(|slot| index.put(slot.into(), slot, sized(slot.into())));
    for wanted in 0..16_384 {
        let looks = Cell::new(0);
        let test = |summary: &Summary| {
            looks.set(looks.get() + 1);
            summary.largest >= wanted.into()
        };
        assert_eq!(index.first(0, &test), Some(wanted));
        assert!(looks.get() < 120, "{}", looks.get());
    }
}

#[test]
fn many_owners_are_ranked_only_now_and_then() {
    let mut owners = Owners::default();
    owners.all.reserve_exact(1000);
    for id in 1..=1000 {
        owners.add("").1.add(Need::reservation(id % 500));
    }
    let first_at = |owners: &mut Owners, now| {
        owners.rank_if_due(Instant(now));
        owners.largest().take(3).map(|(owner, _)| owner.id).collect::<Vec<_>>()
    };
    assert_eq!(first_at(&mut owners, 1), [499, 999, 498]);
    owners.all[0].add(Need::reservation(1000));
    assert_eq!(first_at(&mut owners, 2_000_000), [499, 999, 498]);
    assert_eq!(first_at(&mut owners, 2_000_001), [1, 499, 999]);
}

//! An ordered set of waiters that finds the first of a kind in logarithmic time.
//!
//! It is a treap in which each node sums up its subtree, so a search skips whatever cannot hold a
//! match. Nodes lie in a vector, at their waiter's slot: once there is room, nothing allocates.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::summary::Summary;
use crate::error::Result;

type Link = Option<u32>;

/// Must hold for a sum whenever it holds for one of its parts.
pub(super) type Test<'a> = &'a dyn Fn(&Summary) -> bool;

#[derive(Default)]
pub(super) struct Index {
    nodes: Vec<Node>,
    root: Link,
}

#[derive(Clone, Copy)]
struct Node {
    key: u128,
    /// No child is heavier. It is as good as random, which keeps the tree shallow.
    weight: u64,
    own: Summary,
    subtree: Summary,
    children: [Link; 2],
}

const BEFORE: usize = 0;
const AFTER: usize = 1;

impl Index {
    /// Makes room for the slots below `slots`.
    pub fn reserve(&mut self, slots: usize) -> Result<()> {
        Ok(self.nodes.try_reserve(slots.saturating_sub(self.nodes.len()))?)
    }

    /// Adds the entry with this key, or replaces it.
    pub fn put(&mut self, key: u128, slot: usize, own: Summary) {
        let weight = FixedState::default().hash_one(key);
        let node = Node { key, weight, own, subtree: own, children: [None; 2] };
        self.nodes.resize(self.nodes.len().max(slot + 1), node);
        self.root = self.put_below(self.root, slot as u32, &node);
    }

    pub fn remove(&mut self, key: u128) {
        let (before, after) = self.split(self.root, key);
        self.root = self.merge(before, after);
    }

    pub fn summary(&self) -> Summary {
        self.root.map_or(Summary::NOBODY, |root| self.node(root).subtree)
    }

    /// The slot of the first entry that passes `test` and whose key is `from` or more.
    pub fn first(&self, from: u128, test: Test) -> Option<usize> {
        self.search(self.root, BEFORE, from, test)
    }

    pub fn last(&self, test: Test) -> Option<usize> {
        self.search(self.root, AFTER, 0, test)
    }

    fn search(&self, link: Link, side: usize, from: u128, test: Test) -> Option<usize> {
        let (at, node) = (link? as usize, self.node(link?));
        if !test(&node.subtree) {
            return None;
        }
        if node.key < from {
            return self.search(node.children[AFTER], side, from, test);
        }
        self.search(node.children[side], side, from, test)
            .or_else(|| test(&node.own).then_some(at))
            .or_else(|| self.search(node.children[1 - side], side, from, test))
    }

    /// One pass down to where `node` belongs, since this runs under the lock at every turn.
    fn put_below(&mut self, link: Link, slot: u32, node: &Node) -> Link {
        if let Some(at) = link.filter(|&at| self.node(at).weight > node.weight) {
            let side = if node.key < self.node(at).key { BEFORE } else { AFTER };
            let child = self.put_below(self.node(at).children[side], slot, node);
            return self.adopt(at, side, child);
        }
        let (before, after) = self.split(link, node.key);
        self.nodes[slot as usize] = Node { children: [before, None], ..*node };
        self.adopt(slot, AFTER, after)
    }

    /// Takes a tree apart into the keys below `key` and those above.
    fn split(&mut self, link: Link, key: u128) -> (Link, Link) {
        let Some(at) = link else { return (None, None) };
        let (own_key, [before, after]) = (self.node(at).key, self.node(at).children);
        if own_key < key {
            let (below, above) = self.split(after, key);
            (self.adopt(at, AFTER, below), above)
        } else if own_key > key {
            let (below, above) = self.split(before, key);
            (below, self.adopt(at, BEFORE, above))
        } else {
            (before, after)
        }
    }

    fn merge(&mut self, before: Link, after: Link) -> Link {
        let (Some(first), Some(second)) = (before, after) else { return before.or(after) };
        if self.node(first).weight >= self.node(second).weight {
            let child = self.merge(self.node(first).children[AFTER], after);
            self.adopt(first, AFTER, child)
        } else {
            let child = self.merge(before, self.node(second).children[BEFORE]);
            self.adopt(second, BEFORE, child)
        }
    }

    /// Returns the parent.
    fn adopt(&mut self, parent: u32, side: usize, child: Link) -> Link {
        self.nodes[parent as usize].children[side] = child;
        let Node { own, children, .. } = *self.node(parent);
        let subtrees = children.into_iter().flatten().map(|child| self.node(child).subtree);
        self.nodes[parent as usize].subtree = subtrees.fold(own, Summary::and);
        Some(parent)
    }

    fn node(&self, at: u32) -> &Node {
        &self.nodes[at as usize]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeMap;

    use super::*;

    fn sized(size: u64) -> Summary {
        Summary { least_other: size, ..Summary::NOBODY }
    }

    #[test]
    fn searches_agree_with_a_sorted_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut index, mut map) = (Index::default(), BTreeMap::new());
        for _ in 0..20_000 {
            let (slot, size) = (random.usize(..200), random.u64(..1000));
            if random.bool() {
                index.put(slot as u128, slot, sized(size));
                map.insert(slot, size);
            } else {
                index.remove(slot as u128);
                map.remove(&slot);
            }
            let (from, most) = (random.usize(..200), random.u64(..100));
            let small = || map.iter().filter(|(_, size)| **size <= most).map(|(slot, _)| *slot);
            let test = |summary: &Summary| summary.least_other <= most;
            assert_eq!(index.first(from as u128, &test), small().find(|slot| *slot >= from));
            assert_eq!(index.last(&test), small().next_back());
        }
    }

    #[test]
    fn search_among_many_looks_at_few() {
        let mut index = Index::default();
        (0..16_384).for_each(|slot| index.put(slot as u128, slot, sized(20_000 - slot as u64)));
        for wanted in 0..16_384 {
            let looks = Cell::new(0);
            let test = |summary: &Summary| {
                looks.set(looks.get() + 1);
                summary.least_other <= 20_000 - wanted as u64
            };
            assert_eq!(index.first(0, &test), Some(wanted));
            assert!(looks.get() < 120, "{}", looks.get());
        }
    }
}

//! An ordered set of waiters that finds the first of a kind in logarithmic time.
//!
//! It is a treap: a binary search tree that random weights keep shallow. Each node has a summary of
//! its subtree, so a search skips whatever cannot hold a match. The nodes lie in a vector, at their
//! waiter's slot, so nothing allocates once there is room.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::summary::Summary;
use crate::common::arena::Slot;
use crate::error::Result;

type Link = Option<Slot>;

/// Says what to search for. It must hold for a group whenever it holds for one of its members.
pub type Test<'a> = &'a dyn Fn(&Summary) -> bool;

#[derive(Default)]
pub struct Index {
    nodes: Vec<Node>,
    root: Link,
}

#[derive(Clone, Copy)]
struct Node {
    key: u128,
    /// No child is heavier than its parent.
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
    pub fn put(&mut self, key: u128, slot: Slot, own: Summary) {
        let weight = FixedState::default().hash_one(key);
        let node = Node { key, weight, own, subtree: own, children: [None; 2] };
        self.nodes.resize(self.nodes.len().max(slot as usize + 1), node);
        self.root = self.put_below(self.root, slot, &node);
    }

    pub fn remove(&mut self, key: u128) {
        let (before, after) = self.split(self.root, key);
        self.root = self.join(before, after);
    }

    pub fn summary(&self) -> &Summary {
        self.root.map_or(&Summary::NOBODY, |root| &self.node(root).subtree)
    }

    /// The first entry that passes `test` and whose key is `from` or more.
    pub fn first(&self, from: u128, test: Test) -> Option<Slot> {
        self.search(self.root, BEFORE, from, test)
    }

    pub fn last(&self, test: Test) -> Option<Slot> {
        self.search(self.root, AFTER, 0, test)
    }

    fn search(&self, link: Link, side: usize, from: u128, test: Test) -> Option<Slot> {
        let node = self.node(link?);
        if !test(&node.subtree) {
            return None;
        }
        if node.key < from {
            return self.search(node.children[AFTER], side, from, test);
        }
        self.search(node.children[side], side, from, test)
            .or_else(|| link.filter(|_| test(&node.own)))
            .or_else(|| self.search(node.children[1 - side], side, from, test))
    }

    fn put_below(&mut self, link: Link, slot: Slot, node: &Node) -> Link {
        if let Some(at) = link.filter(|&at| self.node(at).weight > node.weight) {
            let side = if node.key < self.node(at).key { BEFORE } else { AFTER };
            let child = self.put_below(self.node(at).children[side], slot, node);
            return self.set_child(at, side, child);
        }
        let (before, after) = self.split(link, node.key);
        self.nodes[slot as usize] = Node { children: [before, None], ..*node };
        self.set_child(slot, AFTER, after)
    }

    /// Takes a tree apart into the keys below `key` and those above it.
    fn split(&mut self, link: Link, key: u128) -> (Link, Link) {
        let Some(at) = link else { return (None, None) };
        let (own_key, [before, after]) = (self.node(at).key, self.node(at).children);
        match own_key.cmp(&key) {
            std::cmp::Ordering::Less => {
                let (below, above) = self.split(after, key);
                (self.set_child(at, AFTER, below), above)
            }
            std::cmp::Ordering::Greater => {
                let (below, above) = self.split(before, key);
                (below, self.set_child(at, BEFORE, above))
            }
            std::cmp::Ordering::Equal => (before, after),
        }
    }

    fn join(&mut self, before: Link, after: Link) -> Link {
        let (Some(first), Some(second)) = (before, after) else { return before.or(after) };
        if self.node(first).weight >= self.node(second).weight {
            let child = self.join(self.node(first).children[AFTER], after);
            self.set_child(first, AFTER, child)
        } else {
            let child = self.join(before, self.node(second).children[BEFORE]);
            self.set_child(second, BEFORE, child)
        }
    }

    /// Also brings the parent's summary up to date, and returns the parent.
    fn set_child(&mut self, parent: Slot, side: usize, child: Link) -> Link {
        self.nodes[parent as usize].children[side] = child;
        let Node { own: mut subtree, children, .. } = *self.node(parent);
        children.into_iter().flatten().for_each(|child| subtree.merge(&self.node(child).subtree));
        self.nodes[parent as usize].subtree = subtree;
        Some(parent)
    }

    fn node(&self, at: Slot) -> &Node {
        &self.nodes[at as usize]
    }
}

//! How a path is opened for a sequence, parked when that stops, and evicted.
//!
//! Every block that has no user lies on some parked path, and no two of those share a tip.

use super::leases::{Cache, Hit, Lease, Path, PathId};
use super::slots::Operation;
use crate::common::linked_list::{LinkedList, Links, NONE};

impl Cache {
    /// Parks a lease's path. One that `will_resume` has its blocks evicted after all others.
    pub fn park(&mut self, lease: &mut Lease, will_resume: bool) {
        self.roll_back(lease, lease.sealed * self.block_size, lease.sealed);
        // A path that ends on this one adds nothing to it.
        for &id in &lease.table {
            if self.blocks[id].tip_of != NONE {
                self.evict(self.blocks[id].tip_of);
            }
            self.blocks[id].users -= 1;
            self.held -= u32::from(self.blocks[id].users == 0);
        }
        lease.table.clear();
        let id = lease.path;
        // Nobody can find a private block again, and nobody needs both of two twins.
        let is_forgotten = lease.is_private && !will_resume;
        while self.has_loose_tip(id) && (is_forgotten || self.blocks.has_twin(self.paths[id].tip)) {
            self.free_tip(id);
        }
        self.paths[id].kept_for = if will_resume { lease.number } else { 0 };
        match self.paths[id].tip {
            NONE => self.free_path(id),
            tip if lease.is_private && !self.blocks[tip].is_loose() => self.free_path(id),
            tip => {
                self.blocks[tip].tip_of = id;
                self.parked[usize::from(will_resume)].push(&mut self.paths, id);
            }
        }
    }

    /// For a preempted sequence that ends: what was kept for it becomes plain cache.
    pub fn give_up(&mut self, lease: &Lease) {
        self.stop_keeping(lease.path, lease);
    }

    /// Evicts every parked path.
    pub fn clear(&mut self) {
        while let Some(id) = self.parked.iter().find_map(LinkedList::first) {
            self.evict(id);
        }
    }

    /// Makes a live path that has the blocks of `hit`, which must have a user already.
    pub(super) fn open_path(&mut self, hit: Hit, operations: &mut Vec<Operation>) -> PathId {
        let live = Path { tip: hit.tip, depth: hit.depth, kept_for: 0, links: Links::default() };
        let count = hit.depth * self.block_size;
        let ends_here =
            (hit.depth > 0).then(|| self.blocks[hit.tip].tip_of).filter(|&id| id != NONE);
        let source = ends_here.or_else(|| self.slot_that_holds(hit));
        let victim = (self.paths.len() == self.max_paths).then(|| self.oldest_parked());
        if let Some(id) = ends_here.or(victim.filter(|_| victim == source)) {
            // The path is taken over, so the engine's slot keeps the prefix where it is.
            self.unpark(id);
            self.free_loose_tail(id);
            self.slots.trim(id, count);
            self.paths[id] = live;
            return id;
        }
        victim.inspect(|&id| self.evict(id));
        let id = self.paths.insert(live);
        source.inspect(|&source| self.slots.share(id, source, count, operations));
        id
    }

    /// Every branch of the tree ends at the tip of some path, whose slot has the whole branch.
    fn slot_that_holds(&self, hit: Hit) -> Option<PathId> {
        let first = (hit.depth > 0 && self.slots.exist()).then_some(hit.tip);
        let leaf = std::iter::successors(first, |&id| self.blocks[id].first_child()).last()?;
        let found = self.paths.slots().find(|&id| self.paths[id].tip == leaf);
        Some(found.expect("every leaf is the tip of a path"))
    }

    pub(super) fn kept_path(&self, lease: &Lease) -> Option<&Path> {
        self.paths.get(lease.path).filter(|path| path.kept_for == lease.number)
    }

    pub(super) fn stop_keeping(&mut self, id: PathId, lease: &Lease) {
        if self.paths.get(id).is_none_or(|path| path.kept_for != lease.number) {
            return;
        }
        if lease.is_private {
            return self.evict(id);
        }
        self.parked[1].remove(&mut self.paths, id);
        self.paths[id].kept_for = 0;
        self.parked[0].push(&mut self.paths, id);
    }

    pub(super) fn oldest_parked(&self) -> PathId {
        self.parked.iter().find_map(LinkedList::first).expect("the count of memory is exact")
    }

    /// Frees a parked path's tip, unless others need it. The path ends if no loose block is left.
    pub(super) fn shorten(&mut self, id: PathId) {
        let tip = self.paths[id].tip;
        self.blocks[tip].tip_of = NONE;
        if self.has_loose_tip(id) {
            self.free_tip(id);
        }
        if self.has_loose_tip(id) {
            self.blocks[self.paths[id].tip].tip_of = id;
        } else {
            self.parked[usize::from(self.paths[id].kept_for != 0)].remove(&mut self.paths, id);
            self.free_path(id);
        }
    }

    /// Ends a parked path, and frees the blocks that only it holds.
    fn evict(&mut self, id: PathId) {
        self.unpark(id);
        self.free_loose_tail(id);
        self.free_path(id);
    }

    fn unpark(&mut self, id: PathId) {
        self.blocks[self.paths[id].tip].tip_of = NONE;
        self.parked[usize::from(self.paths[id].kept_for != 0)].remove(&mut self.paths, id);
    }

    fn has_loose_tip(&self, id: PathId) -> bool {
        self.paths[id].tip != NONE && self.blocks[self.paths[id].tip].is_loose()
    }

    fn free_loose_tail(&mut self, id: PathId) {
        while self.has_loose_tip(id) {
            self.free_tip(id);
        }
    }

    fn free_tip(&mut self, id: PathId) {
        let path = &mut self.paths[id];
        (path.tip, path.depth) = (self.blocks.free(path.tip), path.depth - 1);
        self.slots.trim(id, path.depth * self.block_size);
    }

    fn free_path(&mut self, id: PathId) {
        (self.paths[id].tip, self.paths[id].kept_for) = (NONE, 0);
        self.slots.trim(id, 0);
        self.paths.free(id);
    }
}

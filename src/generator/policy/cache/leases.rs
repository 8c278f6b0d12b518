//! The count of memory, and how a running sequence finds, takes and seals its blocks.

use super::super::options::Options;
use super::super::tokens::{PrefixHasher, Tokens};
use super::blocks::{BlockId, Blocks};
use super::slots::{Operation, Slots};
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links, NONE, linked_by};
use crate::error::Result;

pub type PathId = Slot;

pub struct Path {
    /// Its last sealed block, or `NONE`.
    pub(super) tip: BlockId,
    /// Its sealed blocks.
    pub(super) depth: u32,
    /// The number of the preempted sequence for which it is parked, or 0.
    pub(super) kept_for: u64,
    pub(super) links: Links,
}

linked_by!(ByAge for Path: links);

/// What one sequence has of the cache.
#[derive(Default)]
pub struct Lease {
    /// The blocks that it holds, in order. This never grows past its first capacity.
    pub table: Vec<BlockId>,
    /// Its path, which is its slot too. After a preemption, the path that may still be kept for it.
    pub path: PathId,
    /// Those that it holds, and those that it may still take.
    pub promised: u32,
    pub(super) sealed: u32,
    /// Its blocks are not indexed, and it shares with nobody.
    pub is_private: bool,
    /// Tells it from every other lease, and is not 0.
    pub number: u64,
}

impl Lease {
    pub fn new(max_blocks: u32, is_private: bool) -> Result<Self> {
        let mut lease = Self { is_private, ..Self::default() };
        lease.table.try_reserve_exact(max_blocks as usize)?;
        Ok(lease)
    }
}

/// The longest prefix that the cache seems to have, by its hash alone.
#[derive(Clone, Copy)]
pub struct Hit {
    pub depth: u32,
    pub(super) tip: BlockId,
}

const MISS: Hit = Hit { depth: 0, tip: NONE };

pub struct Cache {
    pub(super) blocks: Blocks,
    pub(super) paths: Arena<Path>,
    /// The parked paths in the order of eviction: first the plain ones, then the kept ones.
    pub(super) parked: [LinkedList<Path, ByAge>; 2],
    pub(super) slots: Slots,
    hasher: PrefixHasher,
    pub(super) block_size: u32,
    total: u32,
    pub(super) max_paths: usize,
    /// Blocks that have users.
    pub(super) held: u32,
    /// Blocks that leases may still take.
    promised: u32,
}

impl Cache {
    pub fn new(options: &Options, hasher: PrefixHasher) -> Result<Self> {
        // No two parked paths share a tip, so a paged engine never runs out of paths.
        let max_paths = match options.slot_count {
            0 => (options.cache_blocks + options.max_running) as usize,
            slots => slots as usize,
        };
        Ok(Self {
            blocks: Blocks::new(options.cache_blocks, options.block_size)?,
            paths: Arena::with_capacity(max_paths)?,
            parked: Default::default(),
            slots: Slots::new(options.slot_count)?,
            hasher,
            block_size: options.block_size,
            total: options.cache_blocks,
            max_paths,
            held: 0,
            promised: 0,
        })
    }

    /// Blocks that are free or can be evicted, and that nobody has been promised.
    pub fn available(&self) -> u32 {
        self.total - self.held - self.promised
    }

    pub fn held(&self) -> u32 {
        self.held
    }

    /// Blocks that only parked paths hold.
    pub fn cached(&self) -> u32 {
        self.blocks.count() - self.held
    }

    pub fn has_slots(&self) -> bool {
        self.slots.exist()
    }

    pub fn path_count(&self) -> usize {
        self.paths.len()
    }

    /// Looks for the first `length` tokens, but leaves at least one to compute.
    pub fn find(&self, lease: &Lease, tokens: &Tokens, length: u32) -> Hit {
        if lease.is_private {
            let kept = self.kept_path(lease);
            return kept.map_or(MISS, |path| Hit { depth: path.depth, tip: path.tip });
        }
        // Every prefix of a cached prefix is cached, so a binary search finds the longest.
        let hashes = &tokens.hashes[..((length - 1) / self.block_size) as usize];
        let depth = hashes.partition_point(|&hash| self.blocks.find(hash).next().is_some());
        let tip = hashes[..depth].last().and_then(|&hash| self.blocks.find(hash).next());
        tip.map_or(MISS, |tip| Hit { depth: depth as u32, tip })
    }

    /// About how many blocks of a hit are held already, and so cost nothing to share.
    pub fn held_of(&self, hit: Hit, tokens: &Tokens) -> u32 {
        let is_held =
            |&hash: &u64| self.blocks.find(hash).next().map(|id| self.blocks[id].users > 0);
        tokens.hashes[..hit.depth as usize].partition_point(|it| is_held(it) == Some(true)) as u32
    }

    /// Gives a lease the blocks of `hit`, and promises it the rest of `wanted`, if that leaves
    /// `margin` available. Returns how many tokens it has from the cache. Fewer leases must be live
    /// than there are slots.
    pub fn start(
        &mut self,
        lease: &mut Lease,
        tokens: &Tokens,
        hit: Hit,
        (wanted, margin): (u32, u32),
        operations: &mut Vec<Operation>,
    ) -> Option<u32> {
        let hit = if self.verify(hit, tokens, &mut lease.table) { hit } else { MISS };
        lease.table.truncate(hit.depth as usize);
        let shared = lease.table.partition_point(|&id| self.blocks[id].users > 0) as u32;
        if wanted - shared + margin > self.available() {
            lease.table.clear();
            return None;
        }
        lease.table.iter().for_each(|&id| self.blocks[id].users += 1);
        self.held += hit.depth - shared;
        self.promised += wanted - hit.depth;
        let former = self.kept_path(lease).map(|_| lease.path);
        lease.path = self.open_path(hit, operations);
        (lease.sealed, lease.promised) = (hit.depth, wanted);
        former.inspect(|&id| self.stop_keeping(id, lease));
        Some(hit.depth * self.block_size)
    }

    /// Raises a lease's promise to `wanted` blocks, if so many more are available.
    pub fn promise(&mut self, lease: &mut Lease, wanted: u32) -> bool {
        let more = wanted.saturating_sub(lease.promised);
        let fits = more <= self.available();
        if fits {
            self.promised += more;
            lease.promised += more;
        }
        fits
    }

    /// Takes promised blocks until a lease has room for `end` tokens.
    pub fn extend(&mut self, lease: &mut Lease, end: u32) {
        while lease.table.len() as u32 * self.block_size < end {
            while self.blocks.count() == self.total {
                self.shorten(self.oldest_parked());
            }
            lease.table.push(self.blocks.take());
            (self.held, self.promised) = (self.held + 1, self.promised - 1);
        }
    }

    /// Ends a step's operations. `writes` has the slot and the end of each of its work items.
    pub fn tell(&mut self, out: &mut Vec<Operation>, writes: impl Iterator<Item = (u32, u32)>) {
        if self.slots.exist() {
            self.slots.tell_trims(out);
            writes.for_each(|(slot, end)| self.slots.fill(slot, end));
        }
    }

    /// Has the next step trim each slot of `operations`, whether or not the engine has done those.
    pub fn distrust(&mut self, operations: &[Operation]) {
        for &(Operation::Share { slot, .. } | Operation::Trim { slot, .. }) in operations {
            self.slots.distrust(slot);
        }
    }

    /// Seals the whole blocks among the first `computed` tokens.
    pub fn commit(&mut self, lease: &mut Lease, tokens: &mut Tokens, computed: u32) {
        while (lease.sealed + 1) * self.block_size <= computed {
            let (depth, path) = (lease.sealed as usize, &mut self.paths[lease.path]);
            let id = lease.table[depth];
            self.hasher.extend(tokens, depth + 1);
            self.blocks.seal(id, path.tip, tokens, depth);
            if !lease.is_private {
                self.blocks.index(id);
            }
            lease.sealed += 1;
            (path.tip, path.depth) = (id, lease.sealed);
        }
    }

    /// Gives back what a lease holds beyond `computed` tokens, and lowers its promise to `wanted`.
    pub fn roll_back(&mut self, lease: &mut Lease, computed: u32, wanted: u32) {
        self.slots.trim(lease.path, computed);
        self.promised -= lease.promised - lease.table.len() as u32;
        for id in lease.table.drain(computed.div_ceil(self.block_size) as usize..) {
            self.blocks[id].users = 0;
            self.blocks.free(id);
            self.held -= 1;
        }
        lease.promised = lease.promised.min(wanted);
        self.promised += lease.promised - lease.table.len() as u32;
    }

    /// Hides a lease's blocks from all others, from now on.
    pub fn make_private(&mut self, lease: &mut Lease) {
        lease.table.iter().for_each(|&id| self.blocks.unindex(id));
        lease.is_private = true;
    }

    /// Compares a hit with the tokens, from its tip to its first block, and lists its blocks.
    fn verify(&self, hit: Hit, tokens: &Tokens, table: &mut Vec<BlockId>) -> bool {
        table.resize(hit.depth as usize, NONE);
        let mut id = hit.tip;
        for depth in (0..table.len()).rev() {
            if id == NONE || !self.blocks.holds(id, tokens, depth) {
                return false;
            }
            (table[depth], id) = (id, self.blocks[id].parent);
        }
        id == NONE
    }
}

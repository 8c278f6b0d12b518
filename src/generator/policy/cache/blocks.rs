//! The blocks that are in use or cached, as a tree, and the index that finds one by its prefix.
//!
//! A block that is whole and computed is *sealed*. It then has a copy of its tokens, and hangs under
//! the block before it. Two sequences that compute the same tokens at once make *twins*, which are
//! blocks with the same prefix. The index has both, and either will do for a hit.

use std::mem::take;
use std::ops::{Index, IndexMut};

use super::super::tokens::{Group, Token, Tokens};
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links, NONE, linked_by};
use crate::error::Result;

/// The number that a paged engine knows a block by.
pub type BlockId = Slot;

pub struct Block {
    /// `NONE` for a first block, and for one that is not sealed.
    pub parent: BlockId,
    /// How many running sequences hold it.
    pub users: u32,
    /// The parked path that ends here, or `NONE`.
    pub tip_of: Slot,
    children: LinkedList<Block, BySibling>,
    siblings: Links,
    is_indexed: bool,
    in_bucket: Links,
    hash: u64,
    group: Group,
}

linked_by!(BySibling for Block: siblings);
linked_by!(ByBucket for Block: in_bucket);

impl Block {
    pub fn first_child(&self) -> Option<BlockId> {
        self.children.first()
    }

    /// Whether no sequence holds it, no path ends at it, and no block depends on it.
    pub fn is_loose(&self) -> bool {
        self.users == 0 && self.tip_of == NONE && self.first_child().is_none()
    }
}

pub struct Blocks {
    blocks: Arena<Block>,
    /// The tokens of sealed block `n` start at `n * block_size`.
    tokens: Vec<Token>,
    block_size: usize,
    /// A power of two of them. A hash table from a library would rehash, and so allocate, in a step.
    buckets: Vec<LinkedList<Block, ByBucket>>,
}

impl Blocks {
    /// Takes all the memory that it will need. Most of that stays untouched until the cache fills.
    pub fn new(count: u32, block_size: u32) -> Result<Self> {
        let (count, block_size) = (count as usize, block_size as usize);
        let (mut tokens, mut buckets) = (Vec::new(), Vec::new());
        let blocks = Arena::with_capacity(count)?;
        tokens.try_reserve_exact(count * block_size)?;
        // Each collision touches another block, which is seldom in the CPU's cache, so keep them rare.
        let bucket_count = 2 * count.next_power_of_two();
        buckets.try_reserve_exact(bucket_count)?;
        buckets.resize_with(bucket_count, LinkedList::default);
        Ok(Self { blocks, tokens, block_size, buckets })
    }

    /// How many are not free.
    pub fn count(&self) -> u32 {
        self.blocks.len() as u32
    }

    /// Takes a free block, for one user.
    pub fn take(&mut self) -> BlockId {
        let (children, siblings, in_bucket) = Default::default();
        self.blocks.insert(Block {
            parent: NONE,
            users: 1,
            tip_of: NONE,
            children,
            siblings,
            is_indexed: false,
            in_bucket,
            hash: 0,
            group: Group::Named(0),
        })
    }

    /// Frees a loose block, and returns its parent.
    pub fn free(&mut self, id: BlockId) -> BlockId {
        debug_assert!(self[id].is_loose());
        self.unindex(id);
        let parent = self[id].parent;
        if parent != NONE {
            let mut children = take(&mut self[parent].children);
            children.remove(&mut self.blocks, id);
            self[parent].children = children;
        }
        self.blocks.free(id);
        parent
    }

    /// Seals the block that holds the block at `depth` of `tokens`.
    pub fn seal(&mut self, id: BlockId, parent: BlockId, tokens: &Tokens, depth: usize) {
        let (start, size) = (id as usize * self.block_size, self.block_size);
        if self.tokens.len() < start + size {
            self.tokens.resize(start + size, 0);
        }
        self.tokens[start..][..size].copy_from_slice(&tokens.all[depth * size..][..size]);
        let block = &mut self[id];
        (block.parent, block.hash, block.group) = (parent, tokens.hashes[depth], tokens.group);
        if parent != NONE {
            let mut children = take(&mut self[parent].children);
            children.push(&mut self.blocks, id);
            self[parent].children = children;
        }
    }

    /// Whether a sealed block has the group and the very tokens of the block at `depth` of `tokens`.
    pub fn holds(&self, id: BlockId, tokens: &Tokens, depth: usize) -> bool {
        let size = self.block_size;
        self[id].group == tokens.group
            && self.tokens[id as usize * size..][..size] == tokens.all[depth * size..][..size]
    }

    /// Lets others find a sealed block.
    pub fn index(&mut self, id: BlockId) {
        let bucket = self.bucket(self[id].hash);
        self.buckets[bucket].push(&mut self.blocks, id);
        self[id].is_indexed = true;
    }

    pub fn unindex(&mut self, id: BlockId) {
        if take(&mut self[id].is_indexed) {
            let bucket = self.bucket(self[id].hash);
            self.buckets[bucket].remove(&mut self.blocks, id);
        }
    }

    /// The blocks whose prefix has this hash, oldest first.
    pub fn find(&self, hash: u64) -> impl Iterator<Item = BlockId> {
        self.buckets[self.bucket(hash)].iter(&self.blocks).filter(move |&id| self[id].hash == hash)
    }

    pub fn has_twin(&self, id: BlockId) -> bool {
        self[id].is_indexed && self.find(self[id].hash).any(|other| other != id)
    }

    fn bucket(&self, hash: u64) -> usize {
        hash as usize & (self.buckets.len() - 1)
    }
}

impl Index<BlockId> for Blocks {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id]
    }
}

impl IndexMut<BlockId> for Blocks {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id]
    }
}

//! A sequence's tokens, and the hashes by which the cache finds their prefixes.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use crate::error::Result;

pub type Token = i32;

/// Only sequences of one group share the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    OfTenant(u64),
    Named(u64),
}

/// Hashes whole prefixes, a block at a time. Its seed is secret, so clients cannot aim at a bucket.
#[derive(Clone)]
pub struct PrefixHasher {
    state: RandomState,
    block_size: usize,
}

impl PrefixHasher {
    pub fn new(block_size: u32) -> Self {
        Self { state: RandomState::default(), block_size: block_size as usize }
    }

    /// Adds the hashes that are missing for the first `blocks` blocks.
    pub fn extend(&self, tokens: &mut Tokens, blocks: usize) {
        for index in tokens.hashes.len()..blocks {
            let before = tokens.hashes.last().copied();
            let before = before.unwrap_or_else(|| self.state.hash_one(tokens.group));
            let block = &tokens.all[index * self.block_size..][..self.block_size];
            tokens.hashes.push(self.state.hash_one((before, block)));
        }
    }
}

/// Neither vector ever grows past its first capacity, so a step can point into `all`.
pub struct Tokens {
    /// The prompt, then the answer, then any drafts.
    pub all: Vec<Token>,
    /// For each whole block, the hash of the group and of every token up to that block's end.
    pub hashes: Vec<u64>,
    pub group: Group,
}

impl Default for Tokens {
    fn default() -> Self {
        Self { all: Vec::new(), hashes: Vec::new(), group: Group::Named(0) }
    }
}

impl Tokens {
    /// Copies a prompt, with room for the sequence to reach `max_length`.
    pub fn new(
        prompt: &[Token],
        max_length: u32,
        group: Group,
        hasher: &PrefixHasher,
    ) -> Result<Self> {
        let mut tokens = Self { group, ..Self::default() };
        tokens.all.try_reserve_exact(max_length as usize)?;
        tokens.hashes.try_reserve_exact(max_length as usize / hasher.block_size)?;
        tokens.all.extend_from_slice(prompt);
        hasher.extend(&mut tokens, prompt.len() / hasher.block_size);
        Ok(tokens)
    }
}

//! Helpers that the graph, the policy and the carrier all use.

use std::collections::VecDeque;

use crate::error::Result;

/// The most items that a queue makes room for before it has needed it.
pub const RESERVED_AHEAD: usize = 64;

/// Makes room for one more item in a queue whose length cannot pass `bound`.
///
/// How long such a queue gets depends on the timing of threads. If it grew only as needed, it would
/// still allocate now and then in a pipeline that has long been warm. So it takes the room for its
/// bound at its first use.
pub fn make_room<T>(queue: &mut VecDeque<T>, bound: usize) -> Result<()> {
    let expected = bound.min(RESERVED_AHEAD);
    if queue.capacity() < expected.max(queue.len() + 1) { grow(queue, expected) } else { Ok(()) }
}

#[cold]
fn grow<T>(queue: &mut VecDeque<T>, expected: usize) -> Result<()> {
    queue.try_reserve_exact(expected.saturating_sub(queue.len()))?;
    Ok(queue.try_reserve(1)?)
}

/// Like `collect`, but a lack of memory is an error, since the host decides how many items there are.
pub fn try_collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (items, mut all) = (items.into_iter(), Vec::new());
    all.try_reserve_exact(items.size_hint().0)?;
    for item in items {
        all.try_reserve(1)?;
        all.push(item);
    }
    Ok(all)
}

/// A hash that every rank and every build agrees on (SplitMix64's step, folded over `words`).
pub fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |state, word| {
        let mut mixed = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    })
}

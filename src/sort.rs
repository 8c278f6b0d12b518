//! A heap sort, which is a fraction of the size of the standard ones and needs no memory.

use std::collections::BinaryHeap;

pub fn sort<T: Ord>(items: &mut Vec<T>) {
    *items = BinaryHeap::from(std::mem::take(items)).into_sorted_vec();
}

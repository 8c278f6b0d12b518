//! The slots of one instance, in which it keeps the state of its streams.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::common::linked_list::LinkedList;
use crate::error::Result;
use crate::scheduler::policy::queue::{Listed, Stream, StreamId};

/// Slots take memory only once they have been used.
#[derive(Default)]
pub struct Slots {
    count: u32,
    streams: Vec<Option<StreamId>>,
    freed: BinaryHeap<Reverse<u32>>,
    /// The streams whose ends the worker has yet to hear of. They keep their slots until it has.
    pub notices: LinkedList<Stream, Listed>,
}

impl Slots {
    pub fn new(count: u32) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn taken(&self) -> usize {
        self.streams.len() - self.freed.len()
    }

    pub fn room(&self) -> usize {
        self.count as usize - self.taken()
    }

    /// Takes the lowest free slot, so that a host which pads its rows has few to pad.
    pub fn take(&mut self, stream: StreamId) -> Result<u32> {
        if let Some(Reverse(slot)) = self.freed.pop() {
            self.streams[slot as usize] = Some(stream);
            return Ok(slot);
        }
        self.streams.try_reserve(1)?;
        self.freed.try_reserve(self.streams.len() + 1)?;
        self.streams.push(Some(stream));
        Ok(self.streams.len() as u32 - 1)
    }

    pub fn free(&mut self, slot: u32) {
        self.streams[slot as usize] = None;
        self.freed.push(Reverse(slot));
    }

    pub fn streams(&self) -> impl Iterator<Item = StreamId> {
        self.streams.iter().flatten().copied()
    }
}

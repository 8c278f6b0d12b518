//! What a slotted engine must do to its slots, so that they hold what the cache thinks they hold.
//!
//! Trims are collected, and each slot gets one at the end of a step's operations. So a step's
//! operations are bounded, however many blocks were evicted for it. For a paged engine there are no
//! slots, and nothing here does anything.

use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The empty `slot` gets the first `count` positions of `source`.
    Share { slot: u32, source: u32, count: u32 },
    /// `slot` loses every position from `position` on.
    Trim { slot: u32, position: u32 },
}

#[derive(Clone, Copy, Default)]
struct Length {
    /// As the engine will have it once it has done all that it was told.
    told: u32,
    wanted: u32,
    is_listed: bool,
}

pub struct Slots {
    lengths: Vec<Length>,
    /// Has every slot whose two lengths differ.
    to_trim: Vec<u32>,
}

impl Slots {
    pub fn new(count: u32) -> Result<Self> {
        let (mut lengths, mut to_trim) = (Vec::new(), Vec::new());
        lengths.try_reserve_exact(count as usize)?;
        to_trim.try_reserve_exact(count as usize)?;
        lengths.resize(count as usize, Length::default());
        Ok(Self { lengths, to_trim })
    }

    pub fn exist(&self) -> bool {
        !self.lengths.is_empty()
    }

    pub fn trim(&mut self, slot: u32, position: u32) {
        if let Some(length) = self.lengths.get_mut(slot as usize).filter(|it| position < it.wanted)
        {
            length.wanted = position;
            self.list(slot);
        }
    }

    /// Notes that the engine's slot may have any length.
    pub fn distrust(&mut self, slot: u32) {
        self.lengths[slot as usize].told = u32::MAX;
        self.list(slot);
    }

    /// A share cannot wait for the trims, since one of them may cut its source.
    pub fn share(&mut self, slot: u32, source: u32, count: u32, out: &mut Vec<Operation>) {
        self.tell_trim(slot, out);
        out.push(Operation::Share { slot, source, count });
        self.fill(slot, count);
    }

    pub fn tell_trims(&mut self, out: &mut Vec<Operation>) {
        while let Some(slot) = self.to_trim.pop() {
            self.lengths[slot as usize].is_listed = false;
            self.tell_trim(slot, out);
        }
    }

    /// Notes that the engine will have written a slot up to `end`. Its trim must have been told.
    pub fn fill(&mut self, slot: u32, end: u32) {
        if let Some(length) = self.lengths.get_mut(slot as usize) {
            (length.told, length.wanted) = (end, end);
        }
    }

    fn list(&mut self, slot: u32) {
        if !std::mem::replace(&mut self.lengths[slot as usize].is_listed, true) {
            self.to_trim.push(slot);
        }
    }

    fn tell_trim(&mut self, slot: u32, out: &mut Vec<Operation>) {
        let length = &mut self.lengths[slot as usize];
        if length.wanted < length.told {
            length.told = length.wanted;
            out.push(Operation::Trim { slot, position: length.wanted });
        }
    }
}

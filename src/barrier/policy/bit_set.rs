//! A set of small numbers. The first 64 are held in place, so a small set needs no other cache
//! line.

#[derive(Clone, Default)]
#[repr(C)]
pub struct BitSet {
    first: u64,
    rest: Vec<u64>,
}

impl BitSet {
    pub fn contains(&self, number: usize) -> bool {
        self.word(number / 64) & (1 << (number % 64)) != 0
    }

    /// Returns false if it was there already.
    pub fn insert(&mut self, number: usize) -> bool {
        let is_new = !self.contains(number);
        *self.word_mut(number / 64) |= 1 << (number % 64);
        is_new
    }

    /// Returns false if it was not there.
    pub fn remove(&mut self, number: usize) -> bool {
        let was_there = self.contains(number);
        if was_there {
            *self.word_mut(number / 64) ^= 1 << (number % 64);
        }
        was_there
    }

    pub fn remove_all(&mut self, other: &Self) {
        (0..=self.rest.len()).for_each(|at| *self.word_mut(at) &= !other.word(at));
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        numbers_in((0..=self.rest.len()).map(|at| self.word(at)))
    }

    pub fn difference(&self, other: &Self) -> impl Iterator<Item = usize> {
        numbers_in((0..=self.rest.len()).map(|at| self.word(at) & !other.word(at)))
    }

    pub fn count_common(&self, other: &Self) -> usize {
        (0..=self.rest.len()).map(|at| (self.word(at) & other.word(at)).count_ones() as usize).sum()
    }

    fn word(&self, at: usize) -> u64 {
        if at == 0 { self.first } else { self.rest.get(at - 1).copied().unwrap_or(0) }
    }

    fn word_mut(&mut self, at: usize) -> &mut u64 {
        if at > self.rest.len() {
            self.rest.resize(at, 0);
        }
        if at == 0 { &mut self.first } else { &mut self.rest[at - 1] }
    }
}

fn numbers_in(words: impl Iterator<Item = u64>) -> impl Iterator<Item = usize> {
    words.enumerate().filter(|&(_, word)| word != 0).flat_map(|(at, word)| {
        (0..64).filter(move |bit| word & (1 << bit) != 0).map(move |bit| at * 64 + bit)
    })
}

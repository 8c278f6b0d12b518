//! A set of small numbers. The first 64 are held in place.

use smallvec::SmallVec;

#[derive(Clone, Default)]
pub struct Seats(SmallVec<[u64; 1]>);

impl Seats {
    pub fn from_bits(first_64: u64) -> Self {
        Self([first_64].into())
    }

    pub fn contains(&self, seat: usize) -> bool {
        self.word(seat / 64) & (1 << (seat % 64)) != 0
    }

    /// False if it was there already.
    pub fn insert(&mut self, seat: usize) -> bool {
        if seat / 64 >= self.0.len() {
            self.0.resize(seat / 64 + 1, 0);
        }
        let is_new = !self.contains(seat);
        self.0[seat / 64] |= 1 << (seat % 64);
        is_new
    }

    /// False if it was not there.
    pub fn remove(&mut self, seat: usize) -> bool {
        let was_there = self.contains(seat);
        if was_there {
            self.0[seat / 64] ^= 1 << (seat % 64);
        }
        was_there
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, others)| *word &= !others);
    }

    pub fn count_within(&self, other: &Self) -> usize {
        self.0
            .iter()
            .zip(&other.0)
            .map(|(word, others)| (word & others).count_ones() as usize)
            .sum()
    }

    pub fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> + 'a {
        let words = self.0.iter().enumerate().map(|(at, word)| (at, word & !other.word(at)));
        words.filter(|&(_, word)| word != 0).flat_map(|(at, word)| {
            (0..64).filter(move |bit| word & (1 << bit) != 0).map(move |bit| at * 64 + bit)
        })
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }
}

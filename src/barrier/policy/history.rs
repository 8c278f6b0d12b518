//! The verdicts of finished rounds, for waiters who look late and for arrivals that are retried.
//!
//! A *plain* round is a success with the same members as the one before. It leaves no record, so
//! it costs nothing and pushes nothing out.

use std::collections::{BTreeSet, VecDeque};

use super::verdict::{MemberId, Round, Verdict};
use crate::error::Status;

const MAX_RECORDS: usize = 256;

pub struct History {
    records: VecDeque<Verdict>,
    /// Arrivals that were withdrawn because the member left, by round.
    withdrawn: BTreeSet<(u64, MemberId)>,
    /// The oldest round that is still known, and how many members it had if it was plain.
    oldest: (u64, usize),
}

impl History {
    pub fn new(member_count: usize) -> Self {
        Self { records: VecDeque::new(), withdrawn: BTreeSet::new(), oldest: (1, member_count) }
    }

    /// Call this for each round that was not plain.
    pub fn record(&mut self, verdict: &Verdict) {
        self.records.push_back(verdict.clone());
        if self.records.len() > MAX_RECORDS {
            let Some(Verdict { round, .. }) = self.records.pop_front() else { return };
            self.oldest = (round.number + 1, round.member_count);
            self.withdrawn = self.withdrawn.split_off(&(self.oldest.0, 0));
        }
    }

    pub fn note_withdrawal(&mut self, round: u64, member: MemberId) {
        self.withdrawn.insert((round, member));
    }

    /// A member that left and joined again may arrive again.
    pub fn note_arrival(&mut self, round: u64, member: MemberId) {
        if !self.withdrawn.is_empty() {
            self.withdrawn.remove(&(round, member));
        }
    }

    pub fn was_withdrawn(&self, round: u64, member: MemberId) -> bool {
        self.withdrawn.contains(&(round, member))
    }

    pub fn oldest_round(&self) -> u64 {
        self.oldest.0
    }

    pub fn verdict(&self, number: u64) -> Verdict {
        let (oldest, oldest_count) = self.oldest;
        if number < oldest {
            let message = format!("round {number} is forgotten; the oldest known is {oldest}");
            return Status::Expired.with(message).into();
        }
        let later = self.records.partition_point(|record| record.round.number <= number);
        match later.checked_sub(1).map(|at| &self.records[at]) {
            Some(record) if record.round.number == number => record.clone(),
            earlier => {
                let member_count = earlier.map_or(oldest_count, |it| it.round.member_count);
                Verdict::success(Round { number, member_count, ..Round::default() })
            }
        }
    }
}

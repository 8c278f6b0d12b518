//! How rank 0 decides that a run is over. A lone rank goes through the same steps.
//!
//! Each rank reports when it is quiet. A message between two ranks adds a mark of that pair to the
//! sender's balance and takes it from the receiver's. So if the latest reports of all ranks sum to
//! zero, nothing is in flight and nobody has been woken since. Then the run is complete if the
//! sinks say so. Otherwise, unless the host can still move it, each rank is asked what is undone.

use crate::error::Status;
use crate::interceptor::{Failure, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub balance: u64,
    /// A post or a submission may yet move this rank.
    pub is_open: bool,
    /// The graph has sinks with a goal, and those of this rank have reached it.
    pub is_complete: bool,
    pub is_draining: bool,
}

pub enum Ruling {
    Complete,
    Ask,
}

/// The sums of some ranks' latest reports.
#[derive(Clone, Copy, Default)]
struct Sums {
    ranks: u64,
    balance: u64,
    open: u64,
    complete: u64,
}

impl Sums {
    fn add(&mut self, report: Report, times: i64) {
        let add =
            |sum: &mut u64, term: u64| *sum = sum.wrapping_add(term.wrapping_mul(times as u64));
        add(&mut self.ranks, 1);
        add(&mut self.balance, report.balance);
        add(&mut self.open, report.is_open.into());
        add(&mut self.complete, report.is_complete.into());
    }
}

#[derive(Default)]
pub struct Judge {
    reports: Vec<Option<Report>>,
    /// Of the running ranks, and of the draining ones.
    sums: [Sums; 2],
    has_ruled: bool,
    answers: Vec<Option<(bool, String)>>,
    answered: usize,
}

impl Judge {
    pub fn reset(&mut self, rank_count: u32) {
        self.reports.clear();
        self.reports.resize(rank_count as usize, None);
        self.answers.clear();
        self.answers.resize(rank_count as usize, None);
        (self.sums, self.has_ruled, self.answered) = Default::default();
    }

    pub fn hear_report(&mut self, rank: u32, report: Report) -> Option<Ruling> {
        if let Some(earlier) = self.reports[rank as usize].replace(report) {
            self.sums[usize::from(earlier.is_draining)].add(earlier, -1);
        }
        // A rank that has not heard of a drain may have accepted work since its report.
        let sums = &mut self.sums[usize::from(report.is_draining)];
        sums.add(report, 1);
        let (all, is_open) = (self.reports.len() as u64, sums.open > 0);
        let is_complete = sums.complete == all;
        if self.has_ruled || sums.ranks < all || sums.balance != 0 || (is_open && !is_complete) {
            return None;
        }
        self.has_ruled = true;
        Some(if is_complete { Ruling::Complete } else { Ruling::Ask })
    }

    pub fn hear_answer(&mut self, rank: u32, unfinished: bool, waits: String) -> Option<Outcome> {
        self.answered +=
            usize::from(self.answers[rank as usize].replace((unfinished, waits)).is_none());
        if self.answered < self.answers.len() {
            return None;
        }
        let answers = || self.answers.iter().flatten();
        let Some(rank) = answers().position(|answer| answer.0) else { return Some(Ok(())) };
        let waits: String = answers().map(|answer| answer.1.as_str()).collect();
        let error = Status::Stalled.formatted(format_args!("the run can no longer move:{waits}"));
        Some(Err(Failure::of_rank(rank as u32, error)))
    }
}

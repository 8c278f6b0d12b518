//! How rank 0 detects that a run is over. A lone rank goes through the same steps.
//!
//! Each rank reports whenever it is quiet. A message between two ranks adds a hash of that pair to
//! the sender's *balance*, and takes the same from the receiver's. So if the latest balances of all
//! ranks sum to zero, nothing is in flight, and no rank has been woken since its report.
//!
//! The run is then complete if the sinks say so. If not, and the host cannot move it with a post
//! either, each rank is asked what is left undone. The run has stalled if anything is.

use crate::error::Status;
use crate::interceptor::outcome::{Failure, Outcome};
use crate::interceptor::support::digest;

/// What a message from one rank to another adds to the sender's balance.
pub fn link_mark(from: u32, to: u32) -> u64 {
    digest([from.into(), to.into()])
}

/// What a rank reports when it has nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quiet {
    pub balance: u64,
    /// A post or a submission may yet move this rank.
    pub is_open: bool,
    /// The graph has sinks with a goal, and those of this rank have reached it.
    pub is_complete: bool,
    pub is_draining: bool,
}

pub enum Decision {
    Complete,
    /// Every rank must be asked what is left undone.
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
    fn add(&mut self, report: Quiet, times: i64) {
        let add =
            |sum: &mut u64, term: u64| *sum = sum.wrapping_add(term.wrapping_mul(times as u64));
        add(&mut self.ranks, 1);
        add(&mut self.balance, report.balance);
        add(&mut self.open, report.is_open.into());
        add(&mut self.complete, report.is_complete.into());
    }
}

#[derive(Default)]
pub struct Detector {
    reports: Vec<Option<Quiet>>,
    /// The first has the running ranks, and the second the draining ones.
    sums: [Sums; 2],
    has_decided: bool,
    answers: Vec<Option<(bool, String)>>,
    answered: usize,
}

impl Detector {
    pub fn reset(&mut self, rank_count: u32) {
        self.reports.clear();
        self.reports.resize(rank_count as usize, None);
        self.answers.clear();
        self.answers.resize(rank_count as usize, None);
        (self.sums, self.has_decided, self.answered) = Default::default();
    }

    pub fn hear_report(&mut self, rank: u32, report: Quiet) -> Option<Decision> {
        if let Some(earlier) = self.reports[rank as usize].replace(report) {
            self.sums[usize::from(earlier.is_draining)].add(earlier, -1);
        }
        // A rank that has not heard of a drain may have accepted work since its report. So the
        // reports count only together with those of the same phase.
        let sums = &mut self.sums[usize::from(report.is_draining)];
        sums.add(report, 1);
        let (all, is_open) = (self.reports.len() as u64, sums.open > 0);
        let is_complete = sums.complete == all;
        if self.has_decided || sums.ranks < all || sums.balance != 0 || (is_open && !is_complete) {
            return None;
        }
        self.has_decided = true;
        Some(if is_complete { Decision::Complete } else { Decision::Ask })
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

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

#[derive(Default)]
pub struct Judge {
    reports: Vec<Option<Report>>,
    has_ruled: bool,
    answers: Vec<(u32, bool, String)>,
}

impl Judge {
    pub fn reset(&mut self, rank_count: u32) {
        self.reports.clear();
        self.reports.resize(rank_count as usize, None);
        self.has_ruled = false;
        self.answers.clear();
    }

    pub fn hear_report(&mut self, rank: u32, report: Report) -> Option<Ruling> {
        self.reports[rank as usize] = Some(report);
        let (mut balance, mut is_open, mut is_complete) = (0_u64, false, true);
        for other in &self.reports {
            // A rank that has not heard of a drain may have accepted work since its report.
            let other = other.filter(|other| other.is_draining == report.is_draining)?;
            balance = balance.wrapping_add(other.balance);
            is_open |= other.is_open;
            is_complete &= other.is_complete;
        }
        if self.has_ruled || balance != 0 || (is_open && !is_complete) {
            return None;
        }
        self.has_ruled = true;
        Some(if is_complete { Ruling::Complete } else { Ruling::Ask })
    }

    pub fn hear_answer(&mut self, rank: u32, unfinished: bool, waits: String) -> Option<Outcome> {
        self.answers.push((rank, unfinished, waits));
        if self.answers.len() != self.reports.len() {
            return None;
        }
        self.answers.sort_unstable();
        let Some(&(rank, ..)) = self.answers.iter().find(|answer| answer.1) else {
            return Some(Ok(()));
        };
        let waits: String = self.answers.iter().map(|answer| answer.2.as_str()).collect();
        let error = Status::Stalled.with(format!("the run can no longer move:{waits}"));
        Some(Err(Failure::of_rank(rank, error)))
    }
}

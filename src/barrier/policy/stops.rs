//! Keeps the time during which the process was stopped out of time limits.
//!
//! The monotonic clock runs on under SIGSTOP, a paused container or a debugger, but members do not.
//! If that time counted, every member who was at work would be missing when the process resumed.
//!
//! The system does not report a stop. So the way to a deadline is divided by checks, and a check
//! that comes late shows that the process did not run. The deadline is then postponed by as much.
//! Only the part of a stop that comes before the next check goes unnoticed, and that is at most a
//! sixteenth of the time that was left, plus 20 ms.

use crate::sync::{Instant, Timeout};

const STEPS: u64 = 16;
const SHORTEST_STEP: u64 = 10_000_000;
/// A check may be this late on a busy machine without any stop.
const TOLERANCE: Timeout = Timeout(10_000_000);

pub struct StopDetector {
    next_check: Instant,
}

impl Default for StopDetector {
    fn default() -> Self {
        Self { next_check: Instant::NEVER }
    }
}

impl StopDetector {
    /// Makes the check if it is due. After a stop, it returns by how much to postpone deadlines.
    pub fn check(&mut self, now: Instant) -> Option<Timeout> {
        if now < self.next_check {
            return None;
        }
        let due = std::mem::replace(&mut self.next_check, Instant::NEVER);
        Some(Timeout(now.since(due.after(TOLERANCE)) as i64)).filter(|stopped| stopped.waits())
    }

    /// Returns the time of the next check, which is `deadline` at the latest unless that is past.
    pub fn plan(&mut self, now: Instant, deadline: Instant) -> Instant {
        if deadline != Instant::NEVER {
            let step = Timeout((deadline.since(now) / STEPS).max(SHORTEST_STEP) as i64);
            self.next_check = self.next_check.min(deadline).min(now.after(step)).max(now);
        } else if self.next_check != Instant::NEVER {
            self.next_check = Instant::NEVER;
        }
        self.next_check
    }
}

/// The timeout of a blocked thread, which wakes for each check.
pub struct Countdown {
    deadline: Instant,
    stops: StopDetector,
}

impl Countdown {
    pub fn new(now: Instant, timeout: Timeout) -> Self {
        Self { deadline: now.after(timeout), stops: StopDetector::default() }
    }

    /// Returns until when the thread may block, or `None` if its time is up.
    pub fn next_check(&mut self, now: Instant) -> Option<Instant> {
        self.deadline = self.deadline.after(self.stops.check(now).unwrap_or_default());
        (now < self.deadline).then(|| self.stops.plan(now, self.deadline))
    }
}

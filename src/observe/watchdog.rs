//! Calls the host with the dump when something has lasted too long.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::callback_thread::CallbackThread;
use super::dump::Snapshot;
use super::{Activity, Format};
use crate::error::Result;
use crate::sync::{Family, Instant, Timeout};

/// It looks four times in the shortest threshold, but no more often than this.
const SHORTEST_PERIOD: Timeout = Timeout(1_000_000);

/// The oldest of what has newly passed its threshold.
pub struct Stall {
    pub activity: Activity,
    pub age: u64,
    pub line: String,
    pub dump: String,
}

pub struct Watchdog {
    thread: CallbackThread,
}

impl Watchdog {
    /// `thresholds` is indexed by `Activity`.
    pub fn start(
        thresholds: [Timeout; 4],
        format: Format,
        on_stall: Box<dyn Fn(Stall) + Send>,
    ) -> Result<Self> {
        let shortest = thresholds.into_iter().fold(Timeout::FOREVER, Timeout::min);
        let period = Timeout(shortest.0 / 4).max(SHORTEST_PERIOD);
        let mut checker = Checker { thresholds, format, reported: HashSet::default() };
        let round = move |is_last: bool| {
            // Without memory for the dump there is nothing to say yet; the next look tries again.
            if let Some(Ok(stall)) = if is_last { None } else { checker.look() } {
                on_stall(stall);
            }
            Instant::now().after(period)
        };
        Ok(Self { thread: CallbackThread::start("weir-watchdog", Box::new(round))? })
    }

    pub fn family(&self) -> Family {
        self.thread.control.family
    }
}

struct Checker {
    thresholds: [Timeout; 4],
    format: Format,
    /// What was overdue at the last look, so that each stall is reported once.
    reported: HashSet<u64>,
}

impl Checker {
    fn look(&mut self) -> Option<Result<Stall>> {
        let snapshot = Snapshot::take();
        let mut overdue = HashSet::default();
        let mut oldest: Option<(_, _, _, u64)> = None;
        for (entry, fact) in snapshot.facts() {
            let (Some(activity), Some(age)) = (fact.activity, snapshot.age(fact)) else { continue };
            if age >= self.thresholds[activity as usize].nanos() {
                let key =
                    FixedState::default().hash_one((entry.serial, activity as u8, fact.since.0));
                overdue.insert(key);
                if !self.reported.contains(&key) && oldest.is_none_or(|(.., most)| age > most) {
                    oldest = Some((entry, fact, activity, age));
                }
            }
        }
        let stall = oldest.map(|(entry, fact, activity, age)| {
            let (line, dump) = (snapshot.line(entry, fact)?, snapshot.write(self.format)?);
            Ok(Stall { activity, age, line, dump })
        });
        if !matches!(stall, Some(Err(_))) {
            self.reported = overdue;
        }
        stall
    }
}

//! The monitor's handle.

use super::handle::Handle;
pub use super::policy::condition::Kind;
use super::policy::condition::{Condition, Want};
use super::policy::members::Members;
use super::policy::monitor::MonitorPolicy;
use super::policy::rounds::{Limit, Rounds};
use super::policy::verdict::{MemberId, Verdict};
use super::report::objects::Report;
use super::report::stats::Stats;
use super::shell::{AsyncWait, Shell};
use crate::bail;
use crate::common::callbacks::Callback;
use crate::error::Result;
use crate::sync::Timeout;

#[derive(Clone, Copy)]
pub enum Caller {
    /// A worker arrives, and waits for the end of that round.
    Worker { id: MemberId, kind: Kind, round: Option<u64> },
    /// The server waits until an update is due.
    Server,
}

impl Caller {
    fn want(self) -> Result<Want> {
        Ok(match self {
            Self::Worker { id, kind, round } => {
                Want { condition: Condition::Turn(kind), member: Some(id), number: round }
            }
            Self::Server => Condition::Update.into(),
        })
    }
}

pub struct MonitorStats {
    pub common: Stats,
    pub kind: Kind,
    pub is_ready: bool,
}

pub type Monitor = Handle<MonitorPolicy>;

impl Monitor {
    pub fn new(
        name: Option<&str>,
        workers: &[MemberId],
        first: Kind,
        limit: Limit,
    ) -> Result<Self> {
        let rounds = Rounds::new(members_of(workers)?, limit)?;
        Shell::new(name, MonitorPolicy::new(rounds, first), None).map(Self)
    }

    /// Returns the earliest round in which the worker can count.
    pub fn join(&self, worker: MemberId) -> Result<u64> {
        self.update(|monitor, _| monitor.rounds.join(worker))
    }

    pub fn leave(&self, worker: MemberId) -> Result<()> {
        self.update(|monitor, waits| monitor.leave(worker, waits))
    }

    pub fn wait(&self, caller: Caller, timeout: Timeout) -> Verdict {
        self.0.clone().wait(timeout, |_| caller.want())
    }

    pub fn wait_async(
        &self,
        caller: Caller,
        wait: AsyncWait,
        done: impl FnOnce(Verdict) + Send + 'static,
    ) -> Result<()> {
        self.0.clone().wait_async(wait, Callback::new(done)?, |_, _| caller.want())
    }

    /// Says that the update is done, and releases the workers.
    pub fn signal(&self, round: Option<u64>) -> Result<()> {
        self.update(|monitor, waits| monitor.signal(round, waits))
    }

    pub fn reset(&self, workers: &[MemberId], first: Kind) -> Result<()> {
        let workers = members_of(workers)?;
        self.update(|monitor, waits| monitor.reset(workers, first, waits))
    }

    pub fn stats(&self) -> MonitorStats {
        self.0.read(|monitor, waits| MonitorStats {
            common: monitor.stats(waits),
            kind: monitor.kind,
            is_ready: monitor.rounds.sealed.is_some() && !monitor.rounds.is_closed,
        })
    }
}

fn members_of(workers: &[MemberId]) -> Result<Members> {
    if workers.is_empty() {
        bail!(InvalidArgument, "member_count is 0, but a monitor needs at least 1 member");
    }
    Members::new(workers)
}

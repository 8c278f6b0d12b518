//! The coordinator's handle, which also runs the handlers of requests.
//!
//! `V` is whatever the host publishes. Handlers and values may run the host's destructors, so each
//! has a reference outside the lock while the policy might refuse it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::handle::Handle;
use super::policy::condition::{Condition, Want};
use super::policy::coordinator::CoordinatorPolicy;
pub use super::policy::coordinator::Until;
pub use super::policy::coordinator::phases::{Handler, PhaseOptions};
use super::policy::coordinator::variables::{Variable, withdrawn};
use super::policy::members::Members;
use super::policy::verdict::{MemberId, Verdict};
use super::policy::waitlist::Waitlist;
use super::report::objects::Report;
use super::report::stats::{HandlerStats, Stats};
use super::shell::{AsyncWait, Shell};
use crate::bail;
use crate::common::callbacks::Callback;
use crate::error::{Result, Status};
use crate::sync::{Arc, ThreadId, Timeout};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub phase: &'a str,
    pub member: Option<MemberId>,
    pub round: Option<u64>,
    pub data: usize,
}

pub struct CoordinatorStats {
    pub common: Stats,
    pub variables: usize,
    pub handlers: HandlerStats,
}

pub type Published<V> = Result<Arc<Variable<V>>>;

pub type Coordinator<V> = Handle<CoordinatorPolicy<V>>;

impl<V: Send + Sync + 'static> Coordinator<V> {
    pub fn new(name: Option<&str>, members: &[MemberId]) -> Result<Self> {
        Shell::new(name, CoordinatorPolicy::new(Members::new(members)?), None).map(Self)
    }

    pub fn add_phase(&self, name: &str, options: PhaseOptions) -> Result<()> {
        let options = Arc::new(options);
        self.update_if_open(|it, _| it.phases.add(name, &options))
    }

    /// Returns the round from which the member counts.
    pub fn join(&self, member: MemberId) -> Result<u64> {
        self.update_if_open(|it, waits| it.join(member, waits))
    }

    pub fn leave(&self, member: MemberId) -> Result<()> {
        self.update_if_open(|it, waits| it.leave(member, waits))
    }

    /// Returns how many members have left since the last call.
    pub fn take_departures(&self) -> u64 {
        self.update(|it, _| std::mem::take(&mut it.departures))
    }

    /// Closes the open phase, and opens `phase` if there is one.
    pub fn open(&self, phase: Option<&str>) -> Result<()> {
        self.update_if_open(|it, waits| it.open(phase, waits))
    }

    /// Returns the number of the new round.
    pub fn next_round(&self) -> Result<u64> {
        self.update_if_open(|it, waits| Ok(it.next_round(waits)))
    }

    pub fn wait(&self, until: Until, timeout: Timeout) -> Verdict {
        self.0.clone().wait(timeout, |it| it.want(until))
    }

    pub fn wait_async(
        &self,
        until: Until,
        wait: AsyncWait,
        done: impl FnOnce(Verdict) + Send + 'static,
    ) -> Result<()> {
        self.0.clone().wait_async(wait, Callback::new(done)?, |it, _| it.want(until))
    }

    pub fn dispatch(&self, request: Request, timeout: Timeout) -> Verdict {
        match self.prepare(request) {
            Ok((want, job)) => job.run(job.coordinator.0.wait(timeout, |_| Ok(want)), timeout),
            Err(refusal) => refusal.into(),
        }
    }

    /// Once the request has a slot, its handler and then `done` run on a thread of their own, so
    /// that as many run at once as the phase allows. If the phase allows only one, nothing is
    /// gained by that, and a request that its own thread lets through stays on that thread.
    pub fn dispatch_async(
        &self,
        request: Request,
        wait: AsyncWait,
        done: impl FnOnce(Verdict) + Send + 'static,
    ) -> Result<()> {
        let (want, job) = self.prepare(request)?;
        let home = (job.options.max_running == 1).then(ThreadId::current);
        let callback = Callback::on_own_thread_if(
            move |admission: &Verdict| {
                admission.outcome.is_ok() && home != Some(ThreadId::current())
            },
            move |admission| {
                let handled = or_internal_error(|| Ok(job.run(admission, Timeout::FOREVER)));
                done(handled.unwrap_or_else(Verdict::from));
            },
        )?;
        self.0.clone().wait_async(wait, callback, |_, _| Ok(want))
    }

    fn prepare(&self, request: Request) -> Result<(Want, Job<V>)> {
        let Request { phase: name, member, round, data } = request;
        let (phase, options) = self.0.read(|it, _| it.phases.options(name))?;
        if options.handler.is_none() {
            bail!(InvalidState, "the phase {name:?} has no handler");
        }
        let want = Want { condition: Condition::Gate(phase), member, number: round };
        Ok((want, Job { coordinator: self.clone(), phase, options, member, data }))
    }

    /// Returns the version.
    pub fn publish(&self, name: &str, phase: Option<&str>, value: V) -> Result<u64> {
        let value = Arc::new(value);
        self.update_if_open(|it, waits| it.publish(name, phase, &value, waits))
    }

    pub fn lookup(&self, name: &str) -> Published<V> {
        self.update_if_open(|it, _| it.variables.lookup(name))
    }

    /// Waits until `name` is published with a version above `after`.
    pub fn wait_variable(&self, name: &str, after: u64, timeout: Timeout) -> Published<V> {
        let this = self.clone();
        this.fetch(name, this.0.wait(timeout, |_| publication(name, after)))
    }

    pub fn wait_variable_async(
        &self,
        name: &str,
        after: u64,
        wait: AsyncWait,
        done: impl FnOnce(Published<V>) + Send + 'static,
    ) -> Result<()> {
        let (this, kept_name) = (self.clone(), name.to_owned());
        let fetch = move |verdict| done(or_internal_error(|| this.fetch(&kept_name, verdict)));
        self.0.clone().wait_async(wait, Callback::new(fetch)?, |_, _| publication(name, after))
    }

    /// A value is looked up only when its waiter runs, so that one withdrawn since is not handed
    /// out.
    fn fetch(&self, name: &str, verdict: Verdict) -> Published<V> {
        verdict.outcome?;
        self.lookup(name).map_err(|error| match error.status {
            Status::NotFound => withdrawn(name),
            _ => error,
        })
    }

    pub fn mark_read(&self, name: &str, member: MemberId, version: Option<u64>) -> Result<()> {
        self.update_if_open(|it, waits| it.mark_read(name, member, version, waits))
    }

    /// Withdraws the named variable, or all of them.
    pub fn withdraw(&self, name: Option<&str>) -> Result<()> {
        self.update_if_open(|it, waits| it.withdraw(name, waits)).map(drop)
    }

    pub fn stats(&self) -> CoordinatorStats {
        self.0.read(|it, waits| CoordinatorStats {
            common: it.stats(waits),
            variables: it.variables.by_name.len(),
            handlers: HandlerStats::of(&it.phases.all),
        })
    }

    fn update_if_open<T>(
        &self,
        change: impl FnOnce(&mut CoordinatorPolicy<V>, &mut Waitlist) -> Result<T>,
    ) -> Result<T> {
        self.update(|it, waits| change(it.if_open()?, waits))
    }
}

/// Wraps work that comes just before a callback, which must run even if that work panics.
fn or_internal_error<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Status::InternalError.into()))
}

fn publication(name: &str, after: u64) -> Result<Want> {
    Ok(Want { condition: Condition::Published(name.into()), member: None, number: Some(after) })
}

/// A request on its way to its handler.
struct Job<V> {
    coordinator: Coordinator<V>,
    phase: usize,
    options: Arc<PhaseOptions>,
    member: Option<MemberId>,
    data: usize,
}

impl<V: Send + Sync + 'static> Job<V> {
    /// An `admission` that succeeded holds a slot, which this gives back.
    fn run(&self, mut admission: Verdict, timeout: Timeout) -> Verdict {
        if let (Ok(()), Some(handler)) = (&admission.outcome, &self.options.handler) {
            let (shell, phase) = (&self.coordinator.0, self.phase);
            let key = shell.update(|it, waits| it.begin_handler(phase, self.member, waits.now));
            admission.outcome = handler(self.member, self.data);
            let has_failed = admission.outcome.is_err();
            shell.update_within(timeout, |it, waits| it.end_handler(phase, key, has_failed, waits));
        }
        admission
    }
}

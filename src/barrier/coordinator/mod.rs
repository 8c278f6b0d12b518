//! The coordinator: a server's phases, request handlers and published variables.
//!
//! `V` is whatever the host publishes. Handlers and values may run the host's destructors, so none
//! is dropped under the lock.

mod phases;
mod report;
mod state;
mod variables;

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::hub::{Callback, Hub};
use super::roster::Roster;
use super::topic::Topic;
use super::waits::{WaitId, Waits, Want};
use super::{MemberId, Verdict};
use crate::bail;
use crate::error::{Result, Status};
use crate::observe::{Durations, Listing};
use crate::sync::{Arc, Instant, Timeout, Weak};
use state::State;
pub use variables::Variable;

/// Gets the member, if the request has one, and the host's request.
pub type Handler = Box<dyn Fn(Option<MemberId>, usize) -> Result<()> + Send + Sync>;

pub struct PhaseOptions {
    pub name: CString,
    /// `None` for a phase that takes no requests.
    pub handler: Option<Handler>,
    pub max_running: usize,
    pub is_gated: bool,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub phase: &'a str,
    pub member: Option<MemberId>,
    pub round: Option<u64>,
    pub data: usize,
}

/// What can be waited for, apart from a handler and a variable.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Open(&'a str),
    /// The phase is open, and the member's arrival is recorded in the same step.
    Arrive {
        phase: &'a str,
        member: MemberId,
        round: Option<u64>,
    },
    AllArrived(&'a str),
    /// No handler of the phase runs, and none is about to.
    Idle(&'a str),
    AllRead(&'a str),
    Members(usize),
}

pub struct Stats {
    pub common: super::Stats,
    pub variables: usize,
    pub running_handlers: usize,
    pub failed_handlers: u64,
    pub handler_times: Durations,
}

pub type Published<V> = Result<Arc<Variable<V>>>;

pub struct Coordinator<V>(Arc<Hub<State<V>>>);

impl<V> Clone for Coordinator<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Send + Sync + 'static> Coordinator<V> {
    pub fn new(name: Option<&str>, members: &[MemberId]) -> Result<Self> {
        let listing = Arc::new(Listing::new("coordinator", name));
        let state = State::new(Roster::new(members, &listing)?);
        let hub = Arc::new_cyclic(|weak: Weak<Hub<State<V>>>| {
            Hub::new(state, listing, move || {
                if let Some(hub) = weak.upgrade() {
                    hub.time_out(Instant::now());
                }
            })
        });
        hub.listing.publish(&hub);
        Ok(Self(hub))
    }

    pub fn add_phase(&self, name: &str, options: PhaseOptions) -> Result<()> {
        let options = Arc::new(options);
        self.update(|state, _| state.if_open()?.phases.add(name, &options))
    }

    /// Returns the round from which the member counts.
    pub fn join(&self, member: MemberId) -> Result<u64> {
        self.update(|state, waits| state.if_open()?.join(member, waits))
    }

    pub fn leave(&self, member: MemberId) -> Result<()> {
        self.update(|state, waits| state.if_open()?.leave(member, waits))
    }

    /// How many members have left since the last call.
    pub fn take_departures(&self) -> u64 {
        self.update(|state, _| std::mem::take(&mut state.departures))
    }

    /// Closes the open phase, and opens `phase` if there is one.
    pub fn open(&self, phase: Option<&str>) -> Result<()> {
        self.update(|state, waits| state.if_open()?.open(phase, waits))
    }

    /// Returns the number of the new round.
    pub fn next_round(&self) -> Result<u64> {
        self.update(|state, waits| Ok(state.if_open()?.next_round(waits)))
    }

    pub fn wait(&self, condition: Condition, timeout: Timeout) -> Verdict {
        self.0.clone().wait(timeout, &|state| state.want(condition))
    }

    pub fn wait_async(&self, condition: Condition, callback: Callback) -> Result<()> {
        self.0.clone().wait_async(callback, &|state| state.want(condition))
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.0.clone().cancel(wait)
    }

    pub fn dispatch(&self, request: Request, timeout: Timeout) -> Verdict {
        match self.prepare(request) {
            Ok((want, job)) => job.run(self.0.clone().wait(timeout, &|_| Ok(want.clone()))),
            Err(refusal) => refusal.into(),
        }
    }

    /// The handler runs where the callback does, just before it.
    pub fn dispatch_async(&self, request: Request, callback: Callback) -> Result<()> {
        let ((want, job), done) = (self.prepare(request)?, callback.done);
        let done = Box::new(move |admission| {
            done(or_internal_error(|| Ok(job.run(admission))).unwrap_or_else(Verdict::from));
        });
        self.0.clone().wait_async(Callback { done, ..callback }, &|_| Ok(want.clone()))
    }

    fn prepare(&self, request: Request) -> Result<(Want, Job<V>)> {
        let Request { phase: name, member, round, data } = request;
        let (phase, options) = self.0.read(|state, _| state.phases.options(name))?;
        if options.handler.is_none() {
            bail!(InvalidState, "the phase {name:?} has no handler");
        }
        let want = Want { topic: Topic::Gate(phase), member, number: round };
        Ok((want, Job { coordinator: self.clone(), phase, options, member, data }))
    }

    /// Returns the version.
    pub fn publish(&self, name: &str, phase: Option<&str>, value: V) -> Result<u64> {
        let value = Arc::new(value);
        self.update(|state, waits| state.if_open()?.publish(name, phase, &value, waits))
    }

    pub fn lookup(&self, name: &str) -> Published<V> {
        self.update(|state, _| state.if_open()?.variables.lookup(name))
    }

    /// Waits until `name` is published with a version above `after`.
    pub fn wait_variable(&self, name: &str, after: u64, timeout: Timeout) -> Published<V> {
        let this = self.clone();
        this.fetch(name, this.0.wait(timeout, &|_| Ok(publication(name, after))))
    }

    pub fn wait_variable_async(
        &self,
        (name, after): (&str, u64),
        timeout: Timeout,
        issued: &dyn Fn(WaitId),
        done: impl FnOnce(Published<V>) + Send + 'static,
    ) -> Result<()> {
        let (this, kept_name) = (self.clone(), name.to_owned());
        let done =
            Box::new(move |verdict| done(or_internal_error(|| this.fetch(&kept_name, verdict))));
        self.0
            .clone()
            .wait_async(Callback { timeout, issued, done }, &|_| Ok(publication(name, after)))
    }

    /// A value is looked up only when its waiter runs, so that one withdrawn since is not handed out.
    fn fetch(&self, name: &str, verdict: Verdict) -> Published<V> {
        verdict.outcome?;
        self.lookup(name).map_err(|error| match error.status {
            Status::NotFound => variables::withdrawn(name),
            _ => error,
        })
    }

    pub fn mark_read(&self, name: &str, member: MemberId, version: Option<u64>) -> Result<()> {
        self.update(|state, waits| state.if_open()?.mark_read(name, member, version, waits))
    }

    /// Withdraws one variable, or all.
    pub fn withdraw(&self, name: Option<&str>) -> Result<()> {
        self.update(|state, waits| state.if_open()?.withdraw(name, waits)).map(drop)
    }

    pub fn stats(&self) -> Stats {
        self.0.read(|state, waits| {
            let phases = || state.phases.all.iter();
            let mut handler_times = Durations::default();
            phases().for_each(|phase| handler_times.merge(&phase.handler_times));
            Stats {
                common: super::Stats::new(state.census(), waits),
                variables: state.variables.by_name.len(),
                running_handlers: phases().map(|phase| phase.handlers.len()).sum(),
                failed_handlers: phases().map(|phase| phase.failures).sum(),
                handler_times,
            }
        })
    }

    /// For when the host lets go.
    pub fn retire(&self) {
        self.0.listing.withdraw();
        self.close();
    }

    pub fn close(&self) {
        self.update(|state, waits| {
            state.is_closed = true;
            waits.end_if(&Status::Closed.into(), &|_| true);
        });
    }

    /// With a reference of its own, since a waiter or a callback may destroy the handle.
    fn update<T>(&self, change: impl FnOnce(&mut State<V>, &mut Waits) -> T) -> T {
        self.0.clone().update(change)
    }
}

/// For work that comes just before a callback, which must run even if that panics.
fn or_internal_error<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Status::InternalError.into()))
}

fn publication(name: &str, after: u64) -> Want {
    Want { topic: Topic::Published(name.into()), member: None, number: Some(after) }
}

/// A request on its way to its handler.
struct Job<V> {
    coordinator: Coordinator<V>,
    phase: usize,
    options: Arc<PhaseOptions>,
    member: Option<MemberId>,
    data: usize,
}

impl<V> Job<V> {
    /// An `admission` that succeeded holds a slot, which this gives back.
    fn run(self, mut admission: Verdict) -> Verdict {
        if let (Ok(()), Some(handler)) = (&admission.outcome, &self.options.handler) {
            let hub = &self.coordinator.0;
            let key = hub.update(|state, _| state.begin_handler(self.phase, self.member));
            admission.outcome = handler(self.member, self.data);
            let has_failed = admission.outcome.is_err();
            hub.update(|state, waits| state.end_handler(self.phase, key, has_failed, waits));
        }
        admission
    }
}

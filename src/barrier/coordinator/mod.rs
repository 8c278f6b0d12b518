//! The coordinator: a server's phases, request handlers and published variables.
//!
//! Each registered kind of request is also a phase of the same name. `V` is whatever the host
//! publishes. Handlers and values may run the host's destructors, so none is dropped under the lock.

mod phases;
mod state;
mod variables;

use std::ffi::CString;

use super::hub::{Callback, Hub};
use super::roster::{Census, Roster};
use super::waits::{WaitId, Want};
use super::{MemberId, Verdict};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::{Arc, Instant, Timeout, Weak};
use state::{State, Topic};
pub use variables::Variable;

/// Gets the client, if the request has one, and the host's request.
pub type Handler = Box<dyn Fn(Option<MemberId>, usize) -> Result<()> + Send + Sync>;

pub struct Kind {
    pub name: CString,
    /// `None` for a phase that takes no requests.
    pub handler: Option<Handler>,
    pub max_running: usize,
    pub is_gated: bool,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kind: &'a str,
    pub client: Option<MemberId>,
    pub round: Option<u64>,
    pub data: usize,
}

/// What can be waited for, apart from a handler and a variable.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Open(&'a str),
    /// The phase is open, and the client's arrival is recorded in the same step.
    Arrive {
        phase: &'a str,
        client: MemberId,
        round: Option<u64>,
    },
    AllArrived(&'a str),
    /// No handler of the kind runs, and none is about to.
    Idle(&'a str),
    AllRead(&'a str),
    Clients(usize),
}

pub type Published<V> = Result<Arc<Variable<V>>>;

pub struct Coordinator<V>(Arc<Hub<State<V>>>);

impl<V> Clone for Coordinator<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Send + Sync + 'static> Coordinator<V> {
    pub fn new(clients: &[MemberId]) -> Result<Self> {
        let state = State::new(Roster::new(clients)?);
        Ok(Self(Arc::new_cyclic(|weak: Weak<Hub<State<V>>>| {
            Hub::new(state, move || {
                if let Some(hub) = weak.upgrade() {
                    hub.time_out(Instant::now());
                }
            })
        })))
    }

    pub fn register(&self, name: &str, kind: Kind) -> Result<()> {
        let kind = Arc::new(kind);
        self.0.update(|state, _| state.if_open()?.phases.register(name, &kind))
    }

    /// Returns the round from which the client counts.
    pub fn join(&self, client: MemberId) -> Result<u64> {
        self.0.update(|state, waits| state.if_open()?.join(client, waits))
    }

    pub fn leave(&self, client: MemberId) -> Result<()> {
        self.0.update(|state, waits| state.if_open()?.leave(client, waits))
    }

    /// How many clients have left since the last call.
    pub fn take_departures(&self) -> u64 {
        self.0.update(|state, _| std::mem::take(&mut state.departures))
    }

    /// Closes the open phase, and opens `phase` if there is one.
    pub fn open(&self, phase: Option<&str>) -> Result<()> {
        self.0.update(|state, waits| state.if_open()?.open(phase, waits))
    }

    /// Returns the number of the new round.
    pub fn reset(&self) -> Result<u64> {
        self.0.update(|state, waits| Ok(state.if_open()?.reset(waits)))
    }

    pub fn wait(&self, condition: Condition, timeout: Timeout) -> Verdict {
        self.0.wait(timeout, |state| state.want(condition))
    }

    pub fn wait_async(&self, condition: Condition, callback: Callback) -> Result<()> {
        self.0.wait_async(callback, |state| state.want(condition))
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.0.cancel(wait)
    }

    pub fn dispatch(&self, request: Request, timeout: Timeout) -> Verdict {
        match self.prepare(request) {
            Ok((want, job)) => job.run(self.0.wait(timeout, |_| Ok(want))),
            Err(refusal) => refusal.into(),
        }
    }

    /// The handler runs where the callback does, just before it.
    pub fn dispatch_async(&self, request: Request, callback: Callback) -> Result<()> {
        let ((want, job), done) = (self.prepare(request)?, callback.done);
        let done = Box::new(move |admission| done(job.run(admission)));
        self.0.wait_async(Callback { done, ..callback }, |_| Ok(want))
    }

    fn prepare(&self, request: Request) -> Result<(Want<Topic>, Job<V>)> {
        let Request { kind: name, client, round, data } = request;
        let (phase, kind) = self.0.read(|state, _| state.phases.kind(name))?;
        if kind.handler.is_none() {
            bail!(InvalidState, "the kind {name:?} has no handler");
        }
        let want = Want { topic: Topic::Gate(phase), member: client, number: round };
        Ok((want, Job { coordinator: self.clone(), phase, kind, client, data }))
    }

    /// Returns the version.
    pub fn publish(&self, name: &str, kind: Option<&str>, value: V) -> Result<u64> {
        let value = Arc::new(value);
        self.0.update(|state, waits| state.if_open()?.publish(name, kind, &value, waits))
    }

    pub fn lookup(&self, name: &str) -> Published<V> {
        self.0.update(|state, _| state.if_open()?.variables.lookup(name))
    }

    /// Waits until `name` is published with a version above `after`.
    pub fn wait_variable(&self, name: &str, after: u64, timeout: Timeout) -> Published<V> {
        self.fetch(name, self.0.wait(timeout, |_| Ok(publication(name, after))))
    }

    pub fn wait_variable_async(
        &self,
        (name, after): (&str, u64),
        timeout: Timeout,
        issued: &dyn Fn(WaitId),
        done: impl FnOnce(Published<V>) + Send + 'static,
    ) -> Result<()> {
        let (this, kept_name) = (self.clone(), name.to_owned());
        let done = Box::new(move |verdict| done(this.fetch(&kept_name, verdict)));
        self.0.wait_async(Callback { timeout, issued, done }, |_| Ok(publication(name, after)))
    }

    /// A value is looked up only when its waiter runs, so that one withdrawn since is not handed out.
    fn fetch(&self, name: &str, verdict: Verdict) -> Published<V> {
        verdict.outcome?;
        self.lookup(name).map_err(|error| match error.status {
            Status::NotFound => variables::withdrawn(name),
            _ => error,
        })
    }

    pub fn mark_read(&self, name: &str, client: MemberId, version: Option<u64>) -> Result<()> {
        self.0.update(|state, waits| state.if_open()?.mark_read(name, client, version, waits))
    }

    /// Withdraws one variable, or all.
    pub fn withdraw(&self, name: Option<&str>) -> Result<()> {
        self.0.update(|state, waits| state.if_open()?.withdraw(name, waits)).map(drop)
    }

    /// Also says how many waits have not ended.
    pub fn census(&self) -> (Census, usize) {
        self.0.read(|state, waits| (state.census(), waits.count()))
    }

    pub fn close(&self) {
        self.0.update(|state, waits| {
            state.is_closed = true;
            waits.end_if(&Status::Closed.into(), |_| true);
        });
    }
}

fn publication(name: &str, after: u64) -> Want<Topic> {
    Want { topic: Topic::Published(name.into()), member: None, number: Some(after) }
}

/// A request on its way to its handler.
struct Job<V> {
    coordinator: Coordinator<V>,
    phase: usize,
    kind: Arc<Kind>,
    client: Option<MemberId>,
    data: usize,
}

impl<V> Job<V> {
    /// An `admission` that succeeded holds a slot, which this gives back.
    fn run(self, mut admission: Verdict) -> Verdict {
        if let (Ok(()), Some(handler)) = (&admission.outcome, &self.kind.handler) {
            admission.outcome = handler(self.client, self.data);
            self.coordinator.0.update(|state, waits| state.free_slot(self.phase, waits));
        }
        admission
    }
}

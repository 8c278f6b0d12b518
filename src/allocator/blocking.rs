//! The blocking form: the calling thread takes every step of its wait, and sleeps in between.

use std::convert::Infallible;
use std::ops::ControlFlow::Break;

use super::backend::{Backend, Reason};
use super::failure::Outcome;
use super::reentry::Inside;
use super::retry::{Retry, Step};
use super::shared::Shared;
use super::wait::Request;
use crate::common::callbacks::Callbacks;
use crate::sync::{Instant, Timeout};

impl<B: Backend> Shared<B> {
    /// Takes a request from its first attempt to its outcome.
    pub fn acquire(&self, request: Request, timeout: Option<Timeout>) -> Outcome {
        let mut reason = Reason::new();
        self.first_attempt(request, &mut reason)
            .or_else(|miss| Retry::new(self, request, miss, &reason, timeout).block())
    }
}

impl<B: Backend> Retry<'_, B> {
    #[cold]
    fn block(mut self) -> Outcome {
        if Inside::current() != Inside::Nothing {
            self.wait.deadline = self.wait.started;
        }
        let Break(outcome) = self.catch_panic(Self::take_steps);
        self.finish(&outcome);
        outcome
    }

    fn take_steps(&mut self) -> Step<Infallible> {
        self.prepare()?;
        Callbacks::run_deferred_by(self.wait.deadline);
        let shared = self.shared;
        let joined = shared.locked(|state| self.join(state));
        let bell = match joined.unwrap_or_else(|broken| Err(broken.into())) {
            Ok(slot) => shared.bell(slot),
            Err(failure) => return Break(self.without_waiting(failure)),
        };
        loop {
            let rings = bell.listen();
            let until = self.step(true)?;
            // Without deadlines, loom reports every lost wake-up.
            bell.wait(rings, if cfg!(loom) { Instant::NEVER } else { until });
        }
    }
}

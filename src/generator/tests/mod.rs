//! What the C tests cannot reach. The scenarios and the checking engine are in `c_tests/generator`.

#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod panics;
#[cfg(not(loom))]
mod policy;

use super::{Call, Generator, Host, Options, Request, Step, Ticket};
use crate::error::{Result, Status};
use crate::sync::{Arc, Bell, Mutex, Timeout};

/// What the host has heard.
#[derive(Default)]
struct Heard {
    drops: Mutex<Vec<(usize, Option<Status>)>>,
    ready: Bell,
}

impl Host for Arc<Heard> {
    fn dropped(&self, data: usize, reason: Option<Status>) {
        self.drops.lock().push((data, reason));
    }

    fn ready(&self) {
        self.ready.ring();
    }
}

/// A generator on the host's clock, for whose first step one sequence may wait.
fn tiny() -> (Arc<Generator>, Arc<Heard>) {
    let (heard, sizes) = (Arc::<Heard>::default(), Options { cache_blocks: 4, ..<_>::default() });
    let options = Options { max_step_tokens: 4, max_waiting: 1, ..sizes };
    (Arc::new(Generator::new(None, options, true, Box::new(heard.clone())).unwrap()), heard)
}

fn submit(generator: &Generator, data: usize, timeout: Timeout) -> Result<Ticket> {
    let request = Request { data, prompt: &[1], max_new_tokens: 2, ..Request::default() };
    let ticket = std::cell::Cell::new(0);
    generator.wait(Call::Submit(&request), timeout, &|it| ticket.set(it)).map(|_| ticket.get())
}

fn next(generator: &Generator, timeout: Timeout) -> Result<Step> {
    generator.wait(Call::Next, timeout, &|_| ()).map(Option::unwrap)
}

/// Answers and releases a step, and returns the data of its endings.
fn run(mut step: Step) -> Result<Vec<usize>> {
    let plan = step.plan()?;
    (0..plan.work.len()).try_for_each(|index| plan.append(index, &[1]))?;
    let ended = plan.endings.iter().map(|it| it.data).collect();
    step.release().map(|()| ended)
}

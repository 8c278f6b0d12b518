//! What one firing works on, from its beginning to its finish.

use std::mem;

use crate::interceptor::message::{Body, Message};

#[derive(Default)]
pub struct Step<B> {
    /// How many firings came before.
    pub number: u64,
    pub micro_batch: i64,
    pub calls_fire: bool,
    pub inputs: Vec<Message<B>>,
    pub output: Option<B>,
    /// Whether a cond's item is to go round the loop once more.
    pub repeats: bool,
    /// The input that a sink or a cond took from, and a cond's number for the item.
    pub(super) port: usize,
    pub(super) ticket: u64,
}

impl<B: Body> Step<B> {
    /// The body that `fire` gave, or else the first input's.
    pub(super) fn take_output(&mut self) -> B {
        let passed_on = || Some(mem::take(&mut self.inputs.first_mut()?.body));
        self.output.take().or_else(passed_on).unwrap_or_default()
    }

    /// Gives its bodies to `keep`.
    pub fn clear(&mut self, keep: &mut impl FnMut(B)) {
        self.inputs.drain(..).for_each(|input| keep(input.body));
        self.output.take().map(keep);
    }
}

//! Deadlines. A sequence expires when it has been paused for too long, and as soon as the learned
//! costs show that its first token will be late.
//!
//! The latter is judged in two places. While a sequence waits, the judgement assumes that it would
//! have the engine to itself, so it holds until the costs change. When its turn comes, it is judged
//! again beside the load of the step that it would join.

use super::lifecycle::Policy;
use super::pace::{Allowance, Load};
use super::plan::Plan;
use super::sequence::{Reason, Sequence, SequenceId};
use crate::sync::Instant;

impl Policy {
    pub fn next_deadline(&self) -> Instant {
        let first = self.deadlines.first().and_then(|id| self.sequences[id].hopeless_at);
        first.unwrap_or(Instant::NEVER)
    }

    /// Looks at up to `most` sequences whose time has come. One whose prefix has been cached since
    /// it was last looked at may have more time.
    pub fn expire(&mut self, now: Instant, most: usize) {
        for _ in 0..most {
            let Some(id) = self.deadlines.first().filter(|_| self.next_deadline() <= now) else {
                break;
            };
            self.watch_deadline(id, now);
        }
    }

    /// Ends a sequence if its deadline cannot be met, and otherwise notes when that will be so.
    pub(super) fn watch_deadline(&mut self, id: SequenceId, now: Instant) {
        self.forget_deadline(id);
        let Sequence { is_paused, paused_since, is_in_step, .. } = self.sequences[id];
        // The step that has it may give it its first token, so that is judged at the release.
        let mut expiry = if is_in_step { Instant::NEVER } else { self.last_chance(id, now) };
        if is_paused {
            expiry = expiry.min(paused_since.after(self.options.pause_timeout));
        }
        match expiry {
            Instant::NEVER => {}
            _ if expiry <= now => self.end_after_step(id, Reason::Expired, now),
            _ => {
                self.sequences[id].hopeless_at = Some(expiry);
                self.deadlines.insert(&mut self.sequences, id);
            }
        }
    }

    pub(super) fn forget_deadline(&mut self, id: SequenceId) {
        if self.sequences[id].hopeless_at.is_some() {
            self.deadlines.remove(&mut self.sequences, id);
            self.sequences[id].hopeless_at = None;
        }
    }

    /// From when on a sequence would miss its deadline, even with the engine to itself.
    pub(super) fn last_chance(&self, id: SequenceId, now: Instant) -> Instant {
        let sequence = &self.sequences[id];
        let (deadline, chunk) = (sequence.deadline(), self.options.max_step_tokens);
        if deadline == Instant::NEVER || !self.pace.is_trusted(sequence.first_token_timeout, now) {
            return deadline;
        }
        let time =
            self.pace.time_to_read(Load::default(), self.head_start(id), sequence.length, chunk);
        Instant(deadline.0.saturating_sub(time))
    }

    /// Whether a prompt would miss its deadline, even if it had every turn from now on.
    pub(super) fn would_be_late(
        &self,
        id: SequenceId,
        position: u32,
        plan: &Plan,
        allowance: Allowance,
    ) -> bool {
        let (sequence, now) = (&self.sequences[id], plan.started);
        let deadline = sequence.deadline();
        if deadline == Instant::NEVER || !self.pace.is_trusted(sequence.first_token_timeout, now) {
            return deadline <= now;
        }
        let chunk = self.pace.usual_chunk(self.survey.generation, allowance, position);
        self.pace.time_to_read(self.load(plan), position, sequence.length, chunk)
            >= deadline.since(now)
    }
}

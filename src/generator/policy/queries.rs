//! What the policy shows of itself. Nothing here changes a decision.

use super::figures::{Cause, Figures};
use super::lifecycle::Policy;
use super::recording::Recording;
use super::sequence::Sequence;
use crate::error::{Result, Status};
use crate::sync::Instant;

impl Policy {
    pub fn figures(&self) -> Figures {
        let (used, cached) = (self.cache.held().into(), self.cache.cached().into());
        let is_slotted = self.options.slot_count > 0;
        Figures {
            waiting: self.queue.waiting().into(),
            tenants: self.queue.tenant_count() as u64,
            used_blocks: used,
            cached_blocks: cached,
            free_blocks: u64::from(self.options.cache_blocks) - used - cached,
            used_slots: if is_slotted { self.cache.path_count() as u64 } else { 0 },
            ..self.figures.clone()
        }
    }

    /// The few figures that a trace draws as graphs.
    pub fn levels(&self) -> [u64; 9] {
        let (it, cache) = (&self.figures, &self.cache);
        let [waiting, used, cached] =
            [self.queue.waiting(), cache.held(), cache.cached()].map(u64::from);
        let Figures { prompt_tokens, reused_tokens, recomputed_tokens, generated_tokens, .. } = *it;
        [
            waiting,
            it.running,
            used,
            cached,
            prompt_tokens,
            reused_tokens,
            recomputed_tokens,
            generated_tokens,
            it.preemptions,
        ]
    }

    /// The next of those that hold no memory, and what holds it up.
    pub fn head(&self) -> Option<(&Sequence, Cause)> {
        Some((&self.sequences[self.queue.head(&self.sequences)?], self.clocks.cause))
    }

    pub fn running(&self) -> impl Iterator<Item = &Sequence> {
        self.running.iter(&self.sequences).map(|id| &self.sequences[id])
    }

    /// Fails if a recording is under way.
    pub fn start_recording(&mut self, mut recording: Recording, now: Instant) -> Result<()> {
        if self.recording.is_some() {
            return Err(Status::AlreadyExists.because(c"the generator is recording already"));
        }
        recording.start(now, self.last_serial + 1);
        self.recording = Some(recording);
        Ok(())
    }

    pub fn stop_recording(&mut self) -> Option<Recording> {
        self.recording.take()
    }

    /// Undoes `stop_recording`. The recording may have missed events meanwhile, so it takes no more.
    pub fn restore_recording(&mut self, mut recording: Recording) {
        recording.cut_short();
        self.recording.get_or_insert(recording);
    }
}

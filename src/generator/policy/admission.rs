//! Who gets memory, and who gives it up.

use std::cmp::Reverse;

use super::cache::Hit;
use super::figures::Cause;
use super::lifecycle::Policy;
use super::plan::Plan;
use super::sequence::{Sequence, SequenceId, Stage};
use super::survey::growth;

impl Policy {
    /// Surveys the running sequences, and preempts until each that generates has its next block.
    pub(super) fn feed_generation(&mut self, plan: &Plan) {
        self.take_survey(plan, 0);
        while self.survey.is_short {
            let victim = self.best_victim(|_| true).expect("one that lacks a block is running");
            // The needy sit this step out, and do not take from one that is more deserving.
            if self.sequences[victim].is_in_step {
                return;
            }
            self.preempt(victim);
            self.take_survey(plan, 0);
        }
    }

    /// Starts a sequence that holds no memory, at the cost of any that are paused or less urgent.
    pub(super) fn admit(&mut self, id: SequenceId, plan: &mut Plan) -> Result<(), Cause> {
        loop {
            let Err(cause) = self.try_to_admit(id, plan) else { return Ok(()) };
            let victim = self.victim_for(id).ok_or(cause)?;
            self.preempt(victim);
            self.take_survey(plan, 1);
        }
    }

    /// Moves a started prompt onto a longer prefix that others have computed meanwhile. False if
    /// that does not fit after all, which can happen only among twins. It then waits to resume.
    pub(super) fn skip_ahead(&mut self, id: SequenceId, plan: &mut Plan) -> bool {
        self.stop(id);
        self.start(id, self.hit(id), 0, plan)
    }

    pub(super) fn hit(&self, id: SequenceId) -> Hit {
        let sequence = &self.sequences[id];
        self.cache.find(&sequence.lease, &sequence.tokens, sequence.length)
    }

    /// Leaves `spare` places in the step for prompts that are about to start.
    pub(super) fn take_survey(&mut self, plan: &Plan, spare: usize) {
        let (options, first) = (&self.options, self.running.first());
        let sequences_left = options.max_step_sequences as usize - plan.work.len();
        let places =
            sequences_left.min((options.max_step_tokens - plan.load.prompt_tokens) as usize);
        self.survey.take(first, &mut self.sequences, &mut self.cache, options, places - spare);
    }

    fn try_to_admit(&mut self, id: SequenceId, plan: &mut Plan) -> Result<(), Cause> {
        if self.figures.running == u64::from(self.options.max_running) {
            return Err(Cause::Running);
        }
        // A head that is held up comes here in every step, and so must not pay for its whole length.
        let (hit, margin) = (self.hit(id), self.margin(self.survey.growth));
        let may_fit = self.blocks_lacking(id, hit) + margin <= self.cache.available();
        if !(may_fit && self.start(id, hit, margin, plan)) {
            return Err(Cause::Memory);
        }
        self.survey.growth += u64::from(growth(&self.sequences[id], &self.options));
        Ok(())
    }

    fn start(&mut self, id: SequenceId, hit: Hit, margin: u32, plan: &mut Plan) -> bool {
        let sequence = &mut self.sequences[id];
        let blocks = (sequence.blocks_needed(&self.options), margin);
        let (lease, tokens) = (&mut sequence.lease, &sequence.tokens);
        let Some(cached) = self.cache.start(lease, tokens, hit, blocks, &mut plan.operations)
        else {
            return false;
        };
        let reused = cached.saturating_sub(sequence.reached);
        sequence.reused += reused;
        self.figures.reused_tokens += u64::from(reused);
        (sequence.computed, sequence.reached) = (cached, sequence.reached.max(cached));
        if sequence.stage == Stage::Waiting {
            self.figures.wait.record(plan.started.since(sequence.arrived));
            let clocks = self.clocks.read(plan.started).into_iter().zip(sequence.clocks);
            for (histogram, (now, then)) in self.figures.wait_by_cause.iter_mut().zip(clocks) {
                histogram.record(now - then);
            }
            self.queue.remove_waiter(&mut self.sequences, id);
        }
        self.move_to(id, Stage::Reading);
        true
    }

    /// One that must give way to `id`, if all those together have enough to let it start.
    fn victim_for(&self, id: SequenceId) -> Option<SequenceId> {
        let (level, survey) = (self.sequences[id].level, &self.survey);
        if self.options.reserve_whole_length
            || !(survey.is_anyone_paused || survey.least_urgent > level)
        {
            return None;
        }
        let gives_way = |it: &Sequence| it.is_paused || it.level > level;
        let (mut room, mut growth_left) = (u64::from(self.cache.available()), survey.growth);
        for it in self.running().filter(|it| gives_way(it)) {
            room += u64::from(it.lease.promised);
            growth_left -= u64::from(growth(it, &self.options));
        }
        let needed = self.blocks_lacking(id, self.hit(id)) + self.margin(growth_left);
        self.best_victim(|it| gives_way(it) && !it.is_in_step).filter(|_| room >= needed.into())
    }

    /// Paused first, then the least urgent, then the one that has least to lose, then the newest.
    fn best_victim(&self, may_be: impl Fn(&Sequence) -> bool) -> Option<SequenceId> {
        let all = self.running.iter(&self.sequences).map(|id| (id, &self.sequences[id]));
        let key = |it: &Sequence| (it.is_paused, it.level, Reverse(it.computed), it.serial);
        all.filter(|(_, it)| may_be(it)).max_by_key(|(_, it)| key(it)).map(|(id, _)| id)
    }

    fn preempt(&mut self, id: SequenceId) {
        self.stop(id);
        self.figures.preemptions += 1;
    }

    pub(super) fn stop(&mut self, id: SequenceId) {
        let sequence = &mut self.sequences[id];
        self.cache.park(&mut sequence.lease, true);
        sequence.tokens.all.truncate(sequence.length as usize);
        sequence.computed = 0;
        self.move_to(id, Stage::Preempted);
    }

    fn blocks_lacking(&self, id: SequenceId, hit: Hit) -> u32 {
        let sequence = &self.sequences[id];
        sequence.blocks_needed(&self.options) - self.cache.held_of(hit, &sequence.tokens)
    }

    /// The blocks that hold a `growth`.
    fn margin(&self, growth: u64) -> u32 {
        let blocks = growth.div_ceil(self.options.block_size.into());
        blocks.min(self.options.cache_blocks.into()) as u32
    }
}

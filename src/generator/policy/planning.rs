//! What goes into a step: first those that generate, then chunks of prompts, then drafts.

use super::cache::Cache;
use super::figures::Cause;
use super::lifecycle::Policy;
use super::pace::{Allowance, Load};
use super::plan::{Plan, Work};
use super::sequence::{Reason, Sequence, SequenceId, Stage};
use super::survey::{WORTH_SHARING, next_prefix};
use crate::sync::Instant;

/// For tenants' shares, a generated token counts as so many of a prompt.
const GENERATED_TOKEN_WEIGHT: u32 = 2;

/// What became of a prompt whose turn had come.
enum Outcome {
    /// It is in the step, or has left the line.
    Dealt,
    /// It cannot start, and no other may start before it.
    HeldUp(Cause),
    StepIsFull,
}

impl Policy {
    /// Fills `plan` with the next step. False if there is nothing for the engine to do.
    pub fn plan(&mut self, plan: &mut Plan, now: Instant) -> bool {
        plan.reset(now);
        self.feed_generation(plan);
        let survey = &self.survey;
        let mut allowance = self.pace.allowance(survey.generation, survey.is_anyone_generating);
        let cause = self.add_prompts(plan, &mut allowance);
        self.clocks.switch(cause, now);
        self.add_generation(plan, allowance);
        while let Some(id) = self.endings.first() {
            if plan.endings.len() == plan.endings.capacity() {
                break;
            }
            self.endings.remove(&mut self.sequences, id);
            plan.endings.push(self.hand_over(id));
        }
        let has_something = !(plan.work.is_empty() && plan.endings.is_empty());
        // Trims wait for a step that has work, since an engine may skip the rest of any other.
        if !plan.work.is_empty() {
            let writes = plan.work.iter().map(|it| (it.slot, it.position + it.token_count));
            self.cache.tell(&mut plan.operations, writes);
        }
        self.has_news = has_something;
        has_something
    }

    /// Gives prompts their turns until the step is full. Returns what holds up those that are left.
    fn add_prompts(&mut self, plan: &mut Plan, allowance: &mut Allowance) -> Cause {
        let mut held_up = None;
        while let Some(id) = self.next_prompt(held_up.is_none()) {
            match self.add_prompt(id, plan, allowance) {
                Outcome::Dealt => {}
                Outcome::HeldUp(cause) => held_up = Some(cause),
                Outcome::StepIsFull => {
                    let is_crowded = self.figures.running == u64::from(self.options.max_running);
                    held_up.get_or_insert(if is_crowded { Cause::Running } else { Cause::Budget });
                    break;
                }
            }
        }
        while let Some(id) = self.survey.set_aside.pop() {
            self.queue.list(&mut self.sequences, id);
        }
        // A started prompt that found the step full holds up nobody yet.
        held_up.filter(|_| self.queue.head(&self.sequences).is_some()).unwrap_or(Cause::Step)
    }

    fn next_prompt(&self, may_start: bool) -> Option<SequenceId> {
        let head = may_start.then(|| self.queue.head(&self.sequences)).flatten();
        let prompts = self.survey.reading.iter().copied().chain(head);
        prompts.min_by_key(|&id| self.queue.turn(&self.sequences[id]))
    }

    fn add_prompt(
        &mut self,
        id: SequenceId,
        plan: &mut Plan,
        allowance: &mut Allowance,
    ) -> Outcome {
        // If all that run are generating and fill the step, an urgent prompt may still displace one.
        let may_displace = self.survey.generating.len() == self.options.max_running as usize;
        if self.tokens_left(plan) == 0 && !may_displace {
            return Outcome::StepIsFull;
        }
        let (sequence, cached) =
            (&self.sequences[id], self.hit(id).depth * self.options.block_size);
        let (has_started, is_behind) =
            (sequence.holds_memory(), cached >= sequence.computed + WORTH_SHARING);
        let position = if has_started && !is_behind { sequence.computed } else { cached };
        let prefix = next_prefix(sequence, position, &self.options);
        let is_under_way = prefix.is_some_and(|it| self.survey.under_way.contains(&it));
        if !is_under_way && self.chunk(id, position, plan, *allowance) == 0 {
            return Outcome::StepIsFull;
        }
        self.survey.reading.retain(|&other| other != id);
        if is_under_way {
            return if has_started { Outcome::Dealt } else { self.set_aside(id) };
        }
        if self.would_be_late(id, position, plan, *allowance) {
            self.end(id, Reason::Expired, plan.started);
            if has_started {
                self.take_survey(plan, 0);
            }
            return Outcome::Dealt;
        }
        if has_started && is_behind && !self.skip_ahead(id, plan) {
            return Outcome::Dealt;
        }
        if let Some(Err(cause)) = (!has_started).then(|| self.admit(id, plan)) {
            return Outcome::HeldUp(cause);
        }
        self.add_chunk(id, plan, allowance);
        Outcome::Dealt
    }

    /// A waiter whose next tokens another prompt is computing will find them cached a step later.
    fn set_aside(&mut self, id: SequenceId) -> Outcome {
        if self.survey.set_aside.len() == self.options.max_running as usize {
            return Outcome::HeldUp(Cause::Step);
        }
        self.queue.unlist(&mut self.sequences, id);
        self.survey.set_aside.push(id);
        Outcome::Dealt
    }

    fn add_chunk(&mut self, id: SequenceId, plan: &mut Plan, allowance: &mut Allowance) {
        let position = self.sequences[id].computed;
        let count = self.chunk(id, position, plan, *allowance).max(1);
        self.forget_deadline(id);
        let sequence = &mut self.sequences[id];
        let is_last = position + count == sequence.length;
        if is_last && sequence.deadline() != Instant::NEVER {
            allowance.until_due = allowance.until_due.min(sequence.deadline().since(plan.started));
        }
        self.survey.under_way.extend(next_prefix(sequence, position, &self.options));
        self.queue.serve(sequence, count);
        self.queue.bill();
        let work = add_item(&mut plan.work, id, sequence, count, &mut self.cache);
        (work.sample_count, work.row, work.is_prompt) =
            (is_last.into(), plan.load.prompt_tokens, true);
        plan.load = plan.load.with_prompt(position, count);
    }

    /// How many tokens a prompt gets from `position` on. A step's first prompt gets at least one.
    fn chunk(&self, id: SequenceId, position: u32, plan: &Plan, allowance: Allowance) -> u32 {
        let most = self.tokens_left(plan).min(self.sequences[id].length - position);
        let count = self.pace.chunk(self.load(plan), allowance, position, most);
        count.max(plan.work.is_empty().into())
    }

    /// The step's load so far, while its work has only the prompts.
    pub(super) fn load(&self, plan: &Plan) -> Load {
        plan.load.plus(self.survey.generation)
    }

    fn tokens_left(&self, plan: &Plan) -> u32 {
        let places = plan.work.len() + self.survey.generating.len();
        let has_place = places < self.options.max_step_sequences as usize;
        if has_place { self.options.max_step_tokens - self.load(plan).tokens() } else { 0 }
    }

    /// Puts those that generate before the prompts, each with the drafts that there is room for.
    fn add_generation(&mut self, plan: &mut Plan, allowance: Allowance) {
        let (prompts, mut load, mut row) = (plan.work.len(), self.load(plan), 0);
        // Drafts leave a block for each sequence that runs outside this step, so they preempt nobody.
        let elsewhere =
            self.figures.running as u32 - (prompts + self.survey.generating.len()) as u32;
        for &id in &self.survey.generating {
            let (sequence, options) = (&mut self.sequences[id], &self.options);
            debug_assert_eq!(sequence.stage, Stage::Generating);
            let (length, drafts_start) = (sequence.length, plan.drafts.len() as u32);
            let mut drafts = sequence.tokens.all.len() as u32 - length;
            if drafts > 0 {
                let blocks =
                    sequence.lease.promised + self.cache.available().saturating_sub(elsewhere);
                let room = blocks.saturating_mul(options.block_size) - length;
                let most = drafts.min(room).min(options.max_step_tokens - load.tokens());
                drafts = self.pace.drafts(load, allowance, most);
                self.cache.promise(&mut sequence.lease, options.blocks_for(length + drafts));
                plan.drafts.extend(&sequence.tokens.all[length as usize..][..drafts as usize]);
                load = load.with_generation(0, drafts);
            }
            self.queue.serve(sequence, GENERATED_TOKEN_WEIGHT * (1 + drafts));
            let work = add_item(&mut plan.work, id, sequence, 1 + drafts, &mut self.cache);
            (work.sample_count, work.row, work.drafts_start) = (1 + drafts, row, drafts_start);
            row += 1 + drafts;
        }
        self.queue.bill();
        plan.work[..prompts].iter_mut().for_each(|prompt| prompt.row += row);
        plan.work.rotate_left(prompts);
        plan.load = load;
    }
}

/// Adds an item for `count` more tokens of a sequence, and takes the blocks that they need.
fn add_item<'a>(
    items: &'a mut Vec<Work>,
    id: SequenceId,
    sequence: &mut Sequence,
    count: u32,
    cache: &mut Cache,
) -> &'a mut Work {
    let lease = &mut sequence.lease;
    cache.extend(lease, sequence.computed + count);
    sequence.is_in_step = true;
    items.push(Work::default());
    let work = items.last_mut().expect("it was just added");
    (work.id, work.data, work.ticket) = (id, sequence.data, sequence.ticket);
    (work.position, work.token_count) = (sequence.computed, count);
    work.tokens_address = sequence.tokens.all.as_ptr().expose_provenance();
    if cache.has_slots() {
        work.slot = lease.path;
    } else {
        work.blocks_address = lease.table.as_ptr().expose_provenance();
        work.block_count = lease.table.len() as u32;
    }
    work
}

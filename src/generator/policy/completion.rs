//! What a released step changes.

use super::lifecycle::Policy;
use super::plan::{Plan, Work};
use super::sequence::{Reason, Stage};
use super::tokens::Token;
use crate::sync::Instant;

impl Policy {
    /// Takes the engine's answers. Returns the index of the first item that lacks its answer.
    ///
    /// Such an item's sequence fails. An engine that left it out may not have run the step at all,
    /// so the chunks that needed no answer are not trusted either, and are given out again.
    pub fn complete(&mut self, plan: &mut Plan, now: Instant) -> Option<usize> {
        let unanswered = plan.work.iter().position(Work::is_unanswered);
        let has_run = !plan.has_failed && unanswered.is_none();
        if has_run && !plan.work.is_empty() {
            self.learn_from(plan, now);
        }
        let Plan { work, offers, has_failed, longest_first_token, longest_gap, .. } = plan;
        for work in &*work {
            self.sequences[work.id].is_in_step = false;
            let reason = if *has_failed || work.is_unanswered() {
                Some(Reason::Failed)
            } else if work.sample_count > 0 {
                let is_first = self.sequences[work.id].last_token.is_none();
                let longest = if is_first { &mut *longest_first_token } else { &mut *longest_gap };
                *longest = Some(self.time_tokens(work, now)).max(*longest);
                self.take_answer(work, offers)
            } else {
                self.advance(work, if has_run { work.token_count } else { 0 });
                None
            };
            let reason = match self.sequences[work.id].doom {
                Some(Reason::Closed) => reason.or(Some(Reason::Closed)),
                doom => doom.or(reason),
            };
            match reason {
                Some(reason) => self.end(work.id, reason, now),
                None if work.sample_count == 0 => self.watch_deadline(work.id, now),
                None if work.is_prompt => self.move_to(work.id, Stage::Generating),
                None => {}
            }
        }
        // An engine that has answered any item has got past the operations.
        let has_begun = has_run || (!plan.has_failed && plan.work.iter().any(Work::is_answered));
        if !has_begun && !plan.operations.is_empty() {
            self.distrust_slots(plan, now);
        }
        self.has_news = true;
        unanswered.filter(|_| !plan.has_failed)
    }

    /// The engine may have left out some operations of a step that it did not run, and then its
    /// slots hold other cells than the cache thinks. So nothing that is in them is used again.
    fn distrust_slots(&mut self, plan: &Plan, now: Instant) {
        let mut next = self.running.first();
        while let Some(id) = next {
            next = self.sequences[id].in_stage.after();
            if self.sequences[id].is_in_step {
                self.end_after_step(id, Reason::Failed, now);
            } else {
                self.stop(id);
            }
        }
        self.clear_cache();
        self.cache.distrust(&plan.operations);
    }

    fn learn_from(&mut self, plan: &Plan, now: Instant) {
        let time = now.since(plan.started);
        self.pace.learn(plan.load, time, now);
        self.figures.steps += 1;
        self.figures.step_time.record(time);
        self.figures.step_tokens.record(plan.load.tokens().into());
        if let Some(recording) = &mut self.recording {
            recording.step(plan, now);
        }
    }

    /// Returns how long an item's first new token was waited for. The others came with it.
    fn time_tokens(&mut self, work: &Work, now: Instant) -> u64 {
        let (sequence, figures) = (&mut self.sequences[work.id], &mut self.figures);
        let (histogram, time) = match sequence.last_token.replace(now) {
            Some(last) => (&mut figures.token_gap, now.since(last)),
            None => {
                if let Some(recording) = &mut self.recording {
                    recording.first_token(sequence, now);
                }
                (&mut figures.first_token, now.since(sequence.arrived))
            }
        };
        histogram.record(time);
        if work.appended > 1 {
            figures.token_gap.record_many(0, (work.appended - 1).into());
        }
        time
    }

    /// Adds an item's new tokens and drafts to its sequence. Returns why that ends, if it does.
    fn take_answer(&mut self, work: &Work, offers: &[Token]) -> Option<Reason> {
        let (drafts, accepted) = (work.sample_count - 1, work.appended.saturating_sub(1));
        let (sequence, figures) = (&mut self.sequences[work.id], &mut self.figures);
        let tokens = &mut sequence.tokens.all;
        tokens.truncate((sequence.length + accepted) as usize);
        if work.appended > 0 {
            tokens.push(work.last);
        }
        sequence.length += work.appended;
        // A step computes its drafts and samples once more, and must not pass the limit by that.
        let room = (sequence.max_length - sequence.length).saturating_sub(1);
        let (start, end) = work.offer;
        if start < end {
            tokens.extend_from_slice(&offers[start as usize..end.min(start + room) as usize]);
        }

        figures.generated_tokens += u64::from(work.appended);
        figures.draft_tokens += u64::from(drafts);
        figures.accepted_drafts += u64::from(accepted);

        let is_at_limit = sequence.length == sequence.max_length;
        self.advance(work, work.token_count - drafts + accepted);
        if work.is_finished {
            Some(Reason::Finished)
        } else {
            is_at_limit.then_some(Reason::Length)
        }
    }

    /// Keeps the first `kept` of an item's tokens in its sequence's memory, and returns the rest.
    fn advance(&mut self, work: &Work, kept: u32) {
        let (sequence, end) = (&mut self.sequences[work.id], work.position + kept);
        if work.is_prompt {
            let again = sequence.reached.clamp(work.position, end);
            self.figures.recomputed_tokens += u64::from(again - work.position);
            self.figures.prompt_tokens +=
                u64::from(end.min(sequence.prompt_length).saturating_sub(again));
        }
        (sequence.computed, sequence.reached) = (end, sequence.reached.max(end));
        self.cache.commit(&mut sequence.lease, &mut sequence.tokens, end);
        if kept < work.token_count {
            let wanted = match work.is_prompt || self.options.reserve_whole_length {
                true => sequence.lease.promised,
                false => self.options.blocks_for(end),
            };
            self.cache.roll_back(&mut sequence.lease, end, wanted);
        }
    }
}

//! What the running sequences want of the step that is being planned. One pass over them finds it.

use super::cache::Cache;
use super::options::Options;
use super::pace::Load;
use super::sequence::{Sequence, SequenceId, Sequences, Stage};
use crate::error::Result;

/// A prompt waits for another to compute what they share only if that saves so many tokens.
pub const WORTH_SHARING: u32 = 16;

#[derive(Default)]
pub struct Survey {
    /// Those that will generate in this step.
    pub generating: Vec<SequenceId>,
    pub generation: Load,
    /// Those that have started on a prompt, and could go on in this step.
    pub reading: Vec<SequenceId>,
    /// The `next_prefix` of each prompt that is in this step or in one that is out.
    pub under_way: Vec<u64>,
    /// Waiters that have stepped out of line until this step is planned.
    pub set_aside: Vec<SequenceId>,
    /// Whether one that could generate lacks a block.
    pub is_short: bool,
    pub is_anyone_generating: bool,
    pub is_anyone_paused: bool,
    pub least_urgent: u32,
    /// The sum of their `growth`.
    pub growth: u64,
}

impl Survey {
    pub fn new(options: &Options) -> Result<Self> {
        let (mut survey, most) = (Self::default(), options.max_running as usize);
        survey.generating.try_reserve_exact(most)?;
        survey.reading.try_reserve_exact(most)?;
        survey.under_way.try_reserve_exact(most)?;
        survey.set_aside.try_reserve_exact(most)?;
        Ok(survey)
    }

    /// Visits the running sequences from `first` on, and promises each that generates its next
    /// block. Up to `places` of those will be in the step.
    pub fn take(
        &mut self,
        first: Option<SequenceId>,
        sequences: &mut Sequences,
        cache: &mut Cache,
        options: &Options,
        places: usize,
    ) {
        self.generating.clear();
        self.reading.clear();
        self.under_way.clear();
        (self.is_short, self.is_anyone_generating, self.is_anyone_paused) = (false, false, false);
        (self.generation, self.least_urgent, self.growth) = (Load::default(), 0, 0);
        let mut next = first;
        while let Some(id) = next {
            self.visit(id, &mut sequences[id], cache, options);
            next = sequences[id].in_stage.after();
        }
        if self.generating.len() > places {
            let patience = |&id: &SequenceId| (sequences[id].level, sequences[id].last_token);
            self.generating.sort_unstable_by_key(patience);
            self.generating.truncate(places);
            let add = |load: Load, &id: &_| load.with_generation(sequences[id].computed, 1);
            self.generation = self.generating.iter().fold(Load::default(), add);
        }
    }

    fn visit(&mut self, id: SequenceId, it: &mut Sequence, cache: &mut Cache, options: &Options) {
        self.least_urgent = self.least_urgent.max(it.level);
        self.is_anyone_paused |= it.is_paused;
        self.growth += u64::from(growth(it, options));
        self.is_anyone_generating |= it.last_token.is_some() && !it.is_paused;
        match (it.stage, it.is_in_step) {
            (Stage::Reading, true) => self.under_way.extend(next_prefix(it, it.computed, options)),
            _ if it.is_in_step || it.is_paused => {}
            (Stage::Reading, _) => self.reading.push(id),
            _ if it.length > it.lease.promised * options.block_size
                && !cache.promise(&mut it.lease, options.blocks_for(it.length)) =>
            {
                self.is_short = true;
            }
            _ => {
                self.generating.push(id);
                self.generation = self.generation.with_generation(it.computed, 1);
            }
        }
    }
}

/// The tokens by which a running sequence is expected to grow soon. Admission leaves room for them.
pub fn growth(sequence: &Sequence, options: &Options) -> u32 {
    match options.growth_margin {
        Some(margin) if !options.reserve_whole_length && !sequence.is_paused => {
            margin.min(sequence.max_length - 1 - sequence.length)
        }
        _ => 0,
    }
}

/// The hash of the first prefix beyond `position` that is worth sharing, if the sequence has one.
pub fn next_prefix(sequence: &Sequence, position: u32, options: &Options) -> Option<u64> {
    let depth = position / options.block_size + options.blocks_for(WORTH_SHARING);
    let can_share = depth * options.block_size < sequence.length && !sequence.lease.is_private;
    can_share.then(|| sequence.tokens.hashes[depth as usize - 1])
}

//! One step as the engine sees it, with the engine's answers. The engine reads and writes a plan
//! without the lock. A plan is used again and again, and never grows.

use super::cache::Operation;
use super::options::Options;
use super::pace::Load;
use super::sequence::{Reason, SequenceId, Ticket};
use super::tokens::Token;
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::sync::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub data: usize,
    pub ticket: Ticket,
    pub reason: Reason,
    pub prompt_tokens: u32,
    pub cached_tokens: u32,
    pub new_tokens: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub(super) id: SequenceId,
    pub data: usize,
    pub ticket: Ticket,
    pub position: u32,
    pub token_count: u32,
    /// 0 for a chunk that does not end its prompt, and else 1 more than its drafts.
    pub sample_count: u32,
    /// The tokens of the items before it.
    pub row: u32,
    pub slot: u32,
    /// The addresses of the sequence's first token and of its table of blocks. Neither moves, and
    /// nobody writes to either, until the step is released.
    pub tokens_address: usize,
    pub blocks_address: usize,
    pub block_count: u32,
    pub is_prompt: bool,

    /// Where its drafts are in `Plan::drafts`.
    pub(super) drafts_start: u32,
    /// How many tokens the engine has appended, of which all but the `last` were drafts.
    pub(super) appended: u32,
    pub(super) last: Token,
    pub(super) is_finished: bool,
    /// Where its drafts for the next step are in `Plan::offers`.
    pub(super) offer: (u32, u32),
}

impl Work {
    pub(super) fn is_answered(&self) -> bool {
        self.appended > 0 || self.is_finished
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.sample_count > 0 && !self.is_answered()
    }
}

#[derive(Default)]
pub struct Plan {
    pub endings: Vec<Ending>,
    pub operations: Vec<Operation>,
    pub work: Vec<Work>,
    pub load: Load,
    pub started: Instant,
    pub has_failed: bool,
    /// Known once it is released: the longest that any of its tokens was waited for.
    pub longest_first_token: Option<u64>,
    pub longest_gap: Option<u64>,
    pub(super) drafts: Vec<Token>,
    pub(super) offers: Vec<Token>,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Self> {
        let (mut plan, sequences) = (Self::default(), options.max_step_sequences as usize);
        plan.endings.try_reserve_exact(options.max_running.max(64) as usize)?;
        // A start takes a trim and a share at most, and then each slot may get a trim.
        let slots = options.slot_count as usize;
        plan.operations.try_reserve_exact(2 * sequences.min(slots) + slots)?;
        plan.work.try_reserve_exact(sequences)?;
        plan.drafts.try_reserve_exact(options.max_step_tokens as usize)?;
        plan.offers.try_reserve_exact(options.max_step_tokens as usize)?;
        Ok(plan)
    }

    pub(super) fn reset(&mut self, now: Instant) {
        self.endings.clear();
        self.operations.clear();
        self.work.clear();
        self.drafts.clear();
        self.offers.clear();
        (self.load, self.started, self.has_failed) = (Load::default(), now, false);
        (self.longest_first_token, self.longest_gap) = (None, None);
    }

    /// Takes the drafts that the engine accepted for an item, and the token that it sampled next.
    pub fn append(&mut self, index: usize, tokens: &[Token]) -> Result<()> {
        let work = sampling(&mut self.work, index)?;
        if work.is_answered() {
            bail!(InvalidState, "work item {index} has its answer already");
        }
        let (count, most) = (tokens.len(), work.sample_count);
        let Some((&last, accepted)) = tokens.split_last().filter(|_| count <= most as usize) else {
            bail!(InvalidArgument, "token_count is {count}, but item {index} takes 1 to {most}");
        };
        let drafts = &self.drafts[work.drafts_start as usize..];
        if let Some(at) = accepted.iter().zip(drafts).position(|(token, draft)| token != draft) {
            bail!(InvalidArgument, "tokens[{at}] is not the last, so it must equal its draft");
        }
        (work.appended, work.last) = (count as u32, last);
        Ok(())
    }

    pub fn finish(&mut self, index: usize) -> Result<()> {
        sampling(&mut self.work, index)?.is_finished = true;
        Ok(())
    }

    /// Takes drafts for an item's next step. No step could hold more than there is room for here.
    pub fn offer(&mut self, index: usize, tokens: &[Token]) -> Result<()> {
        let (work, start) = (sampling(&mut self.work, index)?, self.offers.len());
        if work.appended == 0 {
            return Err(Status::InvalidState.because(c"drafts must follow the item's append"));
        }
        self.offers.extend(tokens.iter().take(self.offers.capacity() - start));
        work.offer = (start as u32, self.offers.len() as u32);
        Ok(())
    }
}

/// The item at `index`, of the endings, the operations or the work.
pub fn item<'a, T>(items: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    items.get(index).ok_or_else(|| no_item(index, items.len(), kind))
}

fn sampling(work: &mut [Work], index: usize) -> Result<&mut Work> {
    let count = work.len();
    work.get_mut(index).filter(|it| it.sample_count > 0).ok_or_else(|| no_sample(index, count))
}

#[cold]
fn no_item(index: usize, count: usize, kind: &str) -> Error {
    Status::InvalidArgument
        .formatted(format_args!("index is {index}, but the step has {count} {kind}"))
}

#[cold]
fn no_sample(index: usize, count: usize) -> Error {
    if index >= count {
        return no_item(index, count, "work items");
    }
    Status::InvalidState
        .formatted(format_args!("work item {index} samples no token, since its prompt goes on"))
}

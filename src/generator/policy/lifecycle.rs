//! The policy's state, and a sequence's way through it: offered, accepted, paused, ended, told.

use std::mem::take;

use super::cache::Cache;
use super::figures::{CauseClocks, Figures};
use super::options::Options;
use super::pace::Pace;
use super::plan::Ending;
use super::queue::Queue;
use super::recording::Recording;
use super::sequence::{ByHope, ByStage, Reason, Sequence, SequenceId, Sequences, Stage, Ticket};
use super::survey::Survey;
use super::tokens::PrefixHasher;
use crate::common::CloseMode;
use crate::common::linked_list::LinkedList;
use crate::common::sorted_list::SortedList;
use crate::error::{Result, Status};
use crate::sync::Instant;

/// A ticket has a sequence's id in its low bits. Ended sequences count until the host is told.
const MAX_SEQUENCES: u64 = 1 << 24;

type List = LinkedList<Sequence, ByStage>;

/// What a cancel found.
pub enum Cancelled {
    /// The sequence is not accepted yet, and this wait of the shell's offers it.
    Offer(u64),
    /// The engine never saw it, so the caller must tell the host.
    Dropped(Ending),
    /// A step will have its ending.
    Later,
}

pub struct Policy {
    pub(super) options: Options,
    pub(super) sequences: Sequences,
    pub(super) cache: Cache,
    pub(super) queue: Queue,
    pub(super) pace: Pace,
    /// Those that hold memory, in the order in which they got it.
    pub(super) running: List,
    /// Those that are paused, or have a first-token deadline and are in no step.
    pub(super) deadlines: SortedList<Sequence, ByHope>,
    /// Those that have ended, and wait for a step or for the drop callback to tell the host.
    pub(super) endings: List,
    drops: List,
    pub(super) survey: Survey,
    pub(super) figures: Figures,
    pub(super) clocks: CauseClocks,
    pub(super) recording: Option<Recording>,
    /// False if nothing has happened since planning last found nothing to do.
    pub(super) has_news: bool,
    pub(super) last_serial: u64,
    is_closed: bool,
    has_engine: bool,
}

impl Policy {
    /// `options` must be resolved.
    pub fn new(options: Options, hasher: PrefixHasher) -> Result<Self> {
        let (sequences, running, deadlines, endings, drops, figures, clocks) = Default::default();
        Ok(Self {
            options,
            sequences,
            cache: Cache::new(&options, hasher)?,
            queue: Queue::new(&options)?,
            pace: Pace::new(&options),
            running,
            deadlines,
            endings,
            drops,
            survey: Survey::new(&options)?,
            figures,
            clocks,
            recording: None,
            has_news: false,
            last_serial: 0,
            is_closed: false,
            has_engine: true,
        })
    }

    /// Takes a sequence in, but does not accept it yet. Follow with `accept` or `withdraw`.
    pub fn offer(&mut self, mut sequence: Sequence, now: Instant) -> Result<SequenceId> {
        if self.is_closed {
            return Err(Status::Closed.because(c"the generator is closed"));
        }
        if self.sequences.len() as u64 == MAX_SEQUENCES {
            return Err(Status::Full.because(c"16777216 sequences have not been handed back yet"));
        }
        self.sequences.make_room()?;
        self.queue.join(&mut sequence)?;
        self.last_serial += 1;
        (sequence.serial, sequence.lease.number) = (self.last_serial, self.last_serial);
        (sequence.arrived, sequence.clocks) = (now, self.clocks.read(now));
        let id = self.sequences.insert(sequence);
        let serial = self.last_serial % (1 << 38) + 1;
        self.sequences[id].ticket = serial * MAX_SEQUENCES + u64::from(id);
        Ok(id)
    }

    pub fn has_room(&self) -> bool {
        self.queue.waiting() < self.options.max_waiting
    }

    /// Makes room in a full queue for an offer whose tenant is below its share. False if it is not.
    pub fn displace_for(&mut self, id: SequenceId, now: Instant) -> bool {
        let sequence = &self.sequences[id];
        // One that will be dropped at once must not cost another its place.
        let victim = self.queue.to_displace(sequence).filter(|_| self.last_chance(id, now) > now);
        victim.inspect(|&victim| self.end(victim, Reason::Displaced, now)).is_some()
    }

    pub fn accept(&mut self, id: SequenceId, now: Instant) {
        let work = self.sequences[id].length - self.head_start(id);
        self.queue.end_offer(&self.sequences[id]);
        self.queue.add_waiter(&mut self.sequences, id, work);
        self.move_to(id, Stage::Waiting);
        self.figures.accepted += 1;
        if let Some(recording) = &mut self.recording {
            recording.arrival(&self.sequences[id]);
        }
        self.watch_deadline(id, now);
    }

    pub fn withdraw(&mut self, id: SequenceId) {
        self.queue.end_offer(&self.sequences[id]);
        self.queue.leave(&self.sequences[id]);
        self.remove(id);
    }

    pub fn count_refusal(&mut self) {
        self.figures.refused += 1;
    }

    pub fn sequence(&self, id: SequenceId) -> &Sequence {
        &self.sequences[id]
    }

    pub fn set_wait(&mut self, id: SequenceId, wait: u64) {
        self.sequences[id].wait = wait;
    }

    pub fn cancel(&mut self, ticket: Ticket, now: Instant) -> Result<Cancelled> {
        let id = self.find(ticket)?;
        let Sequence { stage, wait, .. } = self.sequences[id];
        if stage == Stage::Offered {
            return Ok(Cancelled::Offer(wait));
        }
        self.end_after_step(id, Reason::Cancelled, now);
        if stage != Stage::Waiting {
            return Ok(Cancelled::Later);
        }
        self.drops.remove(&mut self.sequences, id);
        Ok(Cancelled::Dropped(self.hand_over(id)))
    }

    pub fn set_paused(&mut self, ticket: Ticket, is_paused: bool, now: Instant) -> Result<()> {
        let id = self.find(ticket)?;
        let sequence = &mut self.sequences[id];
        if sequence.is_paused == is_paused {
            return Ok(());
        }
        if is_paused {
            sequence.paused_since = now;
        } else {
            // The pause was the host's choice, so it is no gap between tokens.
            sequence.last_token = sequence.last_token.and(Some(now));
        }
        self.unlist(id);
        self.sequences[id].is_paused = is_paused;
        self.list(id);
        if self.sequences[id].stage != Stage::Offered {
            self.watch_deadline(id, now);
        }
        Ok(())
    }

    pub fn set_weight(&mut self, tenant: u64, weight: u32) -> Result<()> {
        self.has_news = true;
        self.queue.set_weight(tenant, weight)
    }

    /// Those that run keep their memory, but share it with nobody from now on.
    pub fn clear_cache(&mut self) {
        self.cache.clear();
        let mut next = self.running.first();
        while let Some(id) = next {
            self.cache.make_private(&mut self.sequences[id].lease);
            next = self.sequences[id].in_stage.after();
        }
    }

    /// Offers stay, for the shell to withdraw.
    pub fn close(&mut self, mode: CloseMode, now: Instant) {
        self.is_closed = true;
        for id in self.sequences.slots().filter(|_| mode == CloseMode::Abort) {
            let sequence = &self.sequences[id];
            if sequence.doom.is_none() && is_live(sequence) && sequence.stage != Stage::Offered {
                self.end_after_step(id, Reason::Closed, now);
            }
        }
    }

    /// No step will be taken any more, so every ending goes to the drop callback from now on.
    pub fn lose_engine(&mut self) {
        self.has_engine = false;
        while let Some(id) = self.endings.first() {
            self.endings.remove(&mut self.sequences, id);
            self.drops.push(&mut self.sequences, id);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether it is closed, and will never have another step.
    pub fn is_over(&self) -> bool {
        let live = self.figures.accepted - self.figures.ended.iter().sum::<u64>();
        self.is_closed && live == 0 && self.endings.first().is_none()
    }

    /// False only if planning would find nothing.
    pub fn may_have_step(&self) -> bool {
        let Figures { accepted, ended, paused, .. } = &self.figures;
        let is_all_paused = accepted - ended.iter().sum::<u64>() == *paused;
        self.endings.first().is_some() || (self.has_news && !is_all_paused)
    }

    pub fn has_drops(&self) -> bool {
        self.drops.first().is_some()
    }

    pub fn take_drop(&mut self) -> Option<Ending> {
        let id = self.drops.first()?;
        self.drops.remove(&mut self.sequences, id);
        Some(self.hand_over(id))
    }

    /// After a panic no list can be trusted. This takes the next accepted sequence from `cursor` on.
    pub fn salvage(&mut self, cursor: &mut SequenceId) -> Option<usize> {
        let mut rest = *cursor..self.sequences.slots().end;
        *cursor =
            rest.find(|&id| !matches!(self.sequences[id].stage, Stage::Gone | Stage::Offered))?;
        Some(take(&mut self.sequences[*cursor]).data)
    }

    /// Ends a sequence that is in no step.
    pub(super) fn end(&mut self, id: SequenceId, reason: Reason, now: Instant) {
        self.forget_deadline(id);
        let sequence = &mut self.sequences[id];
        let stage = sequence.stage;
        match stage {
            Stage::Waiting => self.queue.remove_waiter(&mut self.sequences, id),
            Stage::Preempted => self.cache.give_up(&sequence.lease),
            _ => self.cache.park(&mut sequence.lease, false),
        }
        self.move_to(id, Stage::Ended(reason));
        self.queue.leave(&self.sequences[id]);
        self.figures.ended[reason as usize] += 1;
        if let Some(recording) = &mut self.recording {
            recording.ending(&self.sequences[id], reason, now);
        }
        let is_for_engine = stage != Stage::Waiting && self.has_engine;
        let list = if is_for_engine { &mut self.endings } else { &mut self.drops };
        list.push(&mut self.sequences, id);
    }

    /// Moves a sequence to the list of its new stage.
    pub(super) fn move_to(&mut self, id: SequenceId, stage: Stage) {
        self.unlist(id);
        self.sequences[id].stage = stage;
        self.list(id);
    }

    /// Forgets an ended sequence that is in no list, and returns what the host is to be told.
    pub(super) fn hand_over(&mut self, id: SequenceId) -> Ending {
        let Sequence { stage, data, ticket, prompt_length, length, reused, .. } = self.remove(id);
        let Stage::Ended(reason) = stage else { unreachable!("only an ended sequence is told") };
        let (prompt_tokens, new_tokens) = (prompt_length, length - prompt_length);
        Ending { data, ticket, reason, prompt_tokens, cached_tokens: reused, new_tokens }
    }

    /// How many tokens a sequence has, or would have if it started now.
    pub(super) fn head_start(&self, id: SequenceId) -> u32 {
        let sequence = &self.sequences[id];
        let hit = self.cache.find(&sequence.lease, &sequence.tokens, sequence.length);
        sequence.computed.max(hit.depth * self.options.block_size)
    }

    /// If it is to end with its step already, the earlier reason stands.
    pub(super) fn end_after_step(&mut self, id: SequenceId, reason: Reason, now: Instant) {
        if self.sequences[id].is_in_step {
            self.sequences[id].doom.get_or_insert(reason);
        } else {
            self.end(id, reason, now);
        }
    }

    fn find(&self, ticket: Ticket) -> Result<SequenceId> {
        let id = (ticket % MAX_SEQUENCES) as SequenceId;
        match self.sequences.get(id) {
            Some(it) if it.ticket == ticket && is_live(it) && it.doom.is_none() => Ok(id),
            _ => Err(Status::NotFound.because(c"the ticket's sequence has ended")),
        }
    }

    fn remove(&mut self, id: SequenceId) -> Sequence {
        self.sequences.free(id);
        take(&mut self.sequences[id])
    }

    fn unlist(&mut self, id: SequenceId) {
        let Sequence { stage, is_paused, .. } = self.sequences[id];
        match stage {
            Stage::Waiting | Stage::Preempted if !is_paused => {
                self.queue.unlist(&mut self.sequences, id);
            }
            Stage::Reading | Stage::Generating => self.running.remove(&mut self.sequences, id),
            _ => {}
        }
        self.count(id, -1);
    }

    fn list(&mut self, id: SequenceId) {
        let Sequence { stage, is_paused, .. } = self.sequences[id];
        match stage {
            Stage::Waiting | Stage::Preempted if !is_paused => {
                self.queue.list(&mut self.sequences, id);
            }
            Stage::Reading | Stage::Generating => self.running.push(&mut self.sequences, id),
            _ => {}
        }
        self.count(id, 1);
        self.queue.update_lane(&mut self.sequences[id]);
        self.has_news = true;
    }

    fn count(&mut self, id: SequenceId, change: i64) {
        let (sequence, figures) = (&self.sequences[id], &mut self.figures);
        let is_accepted = is_live(sequence) && sequence.stage != Stage::Offered;
        for (gauge, counts) in [
            (&mut figures.running, sequence.holds_memory()),
            (&mut figures.preempted, sequence.stage == Stage::Preempted),
            (&mut figures.paused, sequence.is_paused && is_accepted),
        ] {
            *gauge = gauge.wrapping_add_signed(change * i64::from(counts));
        }
    }
}

fn is_live(sequence: &Sequence) -> bool {
    !matches!(sequence.stage, Stage::Gone | Stage::Ended(_))
}

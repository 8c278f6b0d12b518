//! Whose prompt is read next: the most urgent level, then the tenant whose turn it is, then the
//! lowest rank.
//!
//! Each tenant has a *lane* in each level that it uses. A lane holds the tenant's waiters and its
//! score. It competes for turns for as long as it has a prompt to read, started or not. Preempted
//! sequences are in no lane: they go before all the waiters of their level.

use foldhash::HashMap;

use super::options::Options;
use super::order::{self, Order, Standing};
use super::sequence::{ByArrival, ByRank, ByUrgency, Sequence, SequenceId, Sequences, Stage};
use crate::common::fair_share::{FairQueue, RivalId, Score};
use crate::common::linked_list::LinkedList;
use crate::common::sorted_list::SortedList;
use crate::common::tenants::{TenantId, Tenants};
use crate::error::Result;

/// The lowest goes first: the level, then `None` for a preempted sequence, then the serial.
pub type Turn = (u32, Option<(Score, u64)>, u64);

#[derive(Default)]
struct Tenant {
    /// Its sequences that have never started, oldest first.
    waiting: LinkedList<Sequence, ByArrival>,
    /// Its sequences that are not accepted yet.
    offered: usize,
}

#[derive(Default)]
struct Lane {
    tenant: TenantId,
    members: usize,
    /// Its waiters that are not paused.
    waiting: SortedList<Sequence, ByRank>,
    /// Its prompts that want a turn.
    prompts: usize,
    /// The work of all its arrivals, and their number.
    so_far: (u64, u64),
    /// Tokens served that its score does not have yet.
    unbilled: u64,
}

pub struct Queue {
    tenants: Tenants<Tenant>,
    levels: Vec<FairQueue<Lane>>,
    lanes: HashMap<(TenantId, u32), RivalId>,
    /// The level and the lane of each that has tokens unbilled.
    to_bill: Vec<(u32, RivalId)>,
    /// Those that are not paused.
    preempted: SortedList<Sequence, ByUrgency>,
    order: Box<dyn Order>,
    waiting: u32,
    most_waiting: u32,
}

impl Queue {
    pub fn new(options: &Options) -> Result<Self> {
        let (mut levels, mut to_bill) = (Vec::new(), Vec::new());
        levels.try_reserve_exact(options.level_count as usize)?;
        levels.resize_with(options.level_count as usize, FairQueue::default);
        to_bill.try_reserve_exact(options.max_step_sequences as usize)?;
        let (tenants, lanes, preempted) = Default::default();
        let order = order::new(options);
        Ok(Self { tenants, levels, lanes, to_bill, preempted, order, waiting: 0, most_waiting: 0 })
    }

    /// How many have never started.
    pub fn waiting(&self) -> u32 {
        self.waiting
    }

    pub fn tenant_count(&self) -> usize {
        self.tenants.len()
    }

    pub fn set_weight(&mut self, tenant: u64, weight: u32) -> Result<()> {
        self.tenants.set_weight(tenant, weight)
    }

    /// Gives a sequence that is offered its tenant and its lane. Nothing else here needs memory.
    pub fn join(&mut self, sequence: &mut Sequence) -> Result<()> {
        self.lanes.try_reserve(1)?;
        let (tenant, level) = (self.tenants.join(sequence.tenant_key)?, sequence.level);
        let lane = match self.lanes.get(&(tenant, level)) {
            Some(&lane) => lane,
            None => self.levels[level as usize]
                .insert(Lane { tenant, ..Lane::default() })
                .inspect_err(|_| self.tenants.leave(tenant))?,
        };
        self.lanes.insert((tenant, level), lane);
        (sequence.tenant, sequence.lane) = (tenant, lane);
        self.lane_mut(sequence).members += 1;
        self.tenants[tenant].offered += 1;
        Ok(())
    }

    pub fn leave(&mut self, sequence: &Sequence) {
        let lane = self.lane_mut(sequence);
        lane.members -= 1;
        if lane.members == 0 {
            self.levels[sequence.level as usize].remove(sequence.lane);
            self.lanes.remove(&(sequence.tenant, sequence.level));
        }
        self.tenants.leave(sequence.tenant);
    }

    /// Notes that a sequence is accepted or refused.
    pub fn end_offer(&mut self, sequence: &Sequence) {
        self.tenants[sequence.tenant].offered -= 1;
    }

    /// The waiter whose place in a full queue a newcomer may take. A newcomer may take none while
    /// an earlier call of its own tenant waits for room.
    pub fn to_displace(&self, newcomer: &Sequence) -> Option<SequenceId> {
        let is_alone = self.tenants[newcomer.tenant].offered == 1;
        let largest = self.tenants.largest_above(newcomer.tenant).filter(|_| is_alone)?;
        self.tenants[largest].waiting.last()
    }

    /// Counts and ranks a new waiter, which has `work` tokens to compute.
    pub fn add_waiter(&mut self, sequences: &mut Sequences, id: SequenceId, work: u32) {
        self.most_waiting = self.most_waiting.max(self.waiting);
        let (sequence, longest_queue) = (&mut sequences[id], self.most_waiting);
        let (tenant, lane) = (sequence.tenant, self.lane_mut(sequence));
        let (work_before, count_before) = lane.so_far;
        sequence.standing = Standing { work_before, count_before, work, longest_queue };
        lane.waiting.reserve_index();
        lane.so_far = (work_before + u64::from(work), count_before + 1);
        sequence.rank = self.order.rank(sequence.standing, work);
        self.tenants[tenant].waiting.push(sequences, id);
        self.tenants.set_waiting(tenant, self.tenants.waiting(tenant) + 1);
        self.waiting += 1;
    }

    pub fn remove_waiter(&mut self, sequences: &mut Sequences, id: SequenceId) {
        let tenant = sequences[id].tenant;
        self.tenants[tenant].waiting.remove(sequences, id);
        self.tenants.set_waiting(tenant, self.tenants.waiting(tenant) - 1);
        self.waiting -= 1;
    }

    /// Puts a sequence that waits or is preempted in line for its turn.
    pub fn list(&mut self, sequences: &mut Sequences, id: SequenceId) {
        match sequences[id].stage {
            Stage::Waiting => self.lane_mut(&sequences[id]).waiting.insert(sequences, id),
            _ => self.preempted.insert(sequences, id),
        };
    }

    pub fn unlist(&mut self, sequences: &mut Sequences, id: SequenceId) {
        match sequences[id].stage {
            Stage::Waiting => self.lane_mut(&sequences[id]).waiting.remove(sequences, id),
            _ => self.preempted.remove(sequences, id),
        }
    }

    /// Call this when a sequence's stage has changed, or it was paused or resumed.
    pub fn update_lane(&mut self, sequence: &mut Sequence) {
        let wants =
            !sequence.is_paused && matches!(sequence.stage, Stage::Waiting | Stage::Reading);
        if std::mem::replace(&mut sequence.wants_turn, wants) != wants {
            let (level, id) = (&mut self.levels[sequence.level as usize], sequence.lane);
            level[id].prompts = if wants { level[id].prompts + 1 } else { level[id].prompts - 1 };
            if level[id].prompts > 0 { level.activate(id) } else { level.deactivate(id) }
        }
    }

    /// The next of those that hold no memory.
    pub fn head(&self, sequences: &Sequences) -> Option<SequenceId> {
        let first_of =
            |level: &FairQueue<Lane>| level.active().find_map(|id| level[id].waiting.first());
        let waiter = self.levels.iter().find_map(first_of);
        self.preempted.first().into_iter().chain(waiter).min_by_key(|&id| sequences[id].level)
    }

    pub fn turn(&self, sequence: &Sequence) -> Turn {
        let score = self.levels[sequence.level as usize].score(sequence.lane);
        let rank = || self.order.rank(sequence.standing, sequence.length - sequence.computed);
        let place = match sequence.stage {
            Stage::Waiting => Some((score, sequence.rank)),
            Stage::Reading if sequence.last_token.is_none() => Some((score, rank())),
            _ => None,
        };
        (sequence.level, place, sequence.serial)
    }

    /// Counts service for a sequence's tenant. The order changes at the next `bill`, which must come
    /// before any sequence leaves.
    pub fn serve(&mut self, sequence: &Sequence, service: u32) {
        let lane = &mut self.levels[sequence.level as usize][sequence.lane];
        if lane.unbilled == 0 {
            self.to_bill.push((sequence.level, sequence.lane));
        }
        lane.unbilled += u64::from(service);
    }

    pub fn bill(&mut self) {
        for (level, id) in self.to_bill.drain(..) {
            let level = &mut self.levels[level as usize];
            let service = std::mem::take(&mut level[id].unbilled);
            level.charge(id, service, self.tenants.stride(level[id].tenant));
        }
    }

    fn lane_mut(&mut self, sequence: &Sequence) -> &mut Lane {
        &mut self.levels[sequence.level as usize][sequence.lane]
    }
}

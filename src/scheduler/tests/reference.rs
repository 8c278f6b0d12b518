//! The queue rules again, written to be obviously right and not at all fast.

use super::simulation::WorkerId;
use crate::scheduler::options::*;
use crate::sync::{Instant, Timeout};

#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// With rows, cost and level filled in. `data` rises with arrival.
    pub payload: Payload,
    pub pin: Option<WorkerId>,
    pub ticket: Ticket,
    pub arrival: Instant,
    pub timeout_at: Instant,
    /// Once it has been handed back, how long it has spent in batches.
    pub time_run: Option<u64>,
    pub is_demoted: bool,
    /// How many levels it has moved up, and its place in the tenants' order.
    pub promotions: u32,
    pub place: Option<u64>,
}

impl Item {
    pub fn new(payload: Payload, pin: Option<WorkerId>, arrival: Instant) -> Self {
        let (ticket, timeout_at, time_run, is_demoted, promotions, place) = Default::default();
        Self { payload, pin, ticket, arrival, timeout_at, time_run, is_demoted, promotions, place }
    }

    pub fn deadline(&self) -> Instant {
        self.arrival.after(self.payload.deadline.or(Timeout::FOREVER))
    }

    pub fn is_control(&self) -> bool {
        self.payload.operation != Operation::Infer
    }
}

pub struct Reference {
    pub options: ModelOptions,
    pub waiting: Vec<Item>,
}

impl Reference {
    pub fn cost(&self, items: &[Item]) -> u64 {
        let costs = items.iter().map(|item| item.payload.cost);
        if self.options.batch.padded { costs.max().unwrap_or(0) * rows(items) } else { costs.sum() }
    }

    fn level(&self, item: &Item) -> LevelOptions {
        match item.is_control() {
            true => LevelOptions::default(),
            false => self.options.levels[item.payload.level as usize - 1],
        }
    }

    pub fn timeout_at(&self, item: &Item) -> Instant {
        item.arrival.after(item.payload.timeout.or(Timeout::FOREVER).min(self.level(item).timeout))
    }

    pub fn has_room(&self, new: &Item) -> bool {
        let within = |limit: QueueLimit, level: Option<u32>| {
            let all = self
                .waiting
                .iter()
                .chain([new])
                .filter(|it| !it.is_control() && it.time_run.is_none());
            let counted = all.filter(|it| level.is_none_or(|level| it.payload.level == level));
            let costs: Vec<u64> = counted.map(|it| self.cost(&[*it])).collect();
            costs.len() as u64 <= limit.size && costs.iter().sum::<u64>() <= limit.cost
        };
        new.is_control()
            || within(self.options.limit, None)
                && within(self.level(new).limit, Some(new.payload.level))
    }

    /// Demotes and promotes, and returns the payloads that are to be dropped for their timeouts.
    pub fn expire(&mut self, now: Instant) -> Vec<usize> {
        let mut expired = Vec::new();
        for index in 0..self.waiting.len() {
            let item = self.waiting[index];
            let steps =
                self.options.promote_after.map_or(0, |it| now.since(item.arrival) / it.nanos());
            self.waiting[index].promotions = (steps as u32).min(item.payload.level - 1);
            let expiry = Instant(item.timeout_at.0.saturating_add(item.time_run.unwrap_or(0)));
            match (expiry <= now, self.level(&item).demote) {
                (true, true) => self.waiting[index].is_demoted = true,
                (true, false) => expired.push(item.payload.data),
                _ => {}
            }
        }
        expired
    }

    /// The batch that a worker would get now, cut to what its pools can afford.
    pub fn batch(
        &self,
        worker: WorkerId,
        is_ready: bool,
        affordable: u64,
        now: Instant,
    ) -> Option<Vec<Item>> {
        let mut items = self.waiting.clone();
        items.retain(|it| it.pin.is_none_or(|pin| pin == worker) && (is_ready || it.is_control()));
        items.sort_by_key(|it| match it.is_control() {
            true => (false, 0, false, 0, None, it.payload.data),
            false => {
                let by_deadline = self.options.earliest_deadline_first && it.place.is_none();
                let deadline = by_deadline.then(|| it.timeout_at.min(it.deadline()));
                let (level, place) =
                    (it.payload.level - it.promotions, it.place.unwrap_or(u64::MAX));
                (!it.payload.nested, level, it.is_demoted, place, deadline, it.payload.data)
            }
        });
        let budget = self.options.batch.max_cost;
        items.iter().find_map(|head| {
            if head.is_control() {
                return Some(vec![*head]);
            }
            let mut queue = items.clone();
            queue.retain(|it| (it.pin, it.payload.key) == (head.pin, head.payload.key));
            self.form(&queue, budget, now)?;
            let count = self.form(&queue, budget.min(affordable), now)?;
            Some(queue[..count].to_vec())
        })
    }

    fn form(&self, queue: &[Item], budget: u64, now: Instant) -> Option<usize> {
        let BatchOptions { max_size, max_delay, preferred_sizes, .. } = &self.options.batch;
        let sizes = if preferred_sizes.is_empty() { &[*max_size][..] } else { preferred_sizes };
        let largest = u64::from(*sizes.iter().max().unwrap());
        let fits =
            |items: &[Item]| rows(items) <= u64::from(*max_size) && self.cost(items) <= budget;
        let whole = 1 + (2..=queue.len()).take_while(|&count| fits(&queue[..count])).count();
        let oldest = queue[..whole].iter().map(|it| it.arrival).min().unwrap();
        let next_passes = |&count: &usize| count < queue.len() && rows(&queue[..=count]) > largest;
        let is_full =
            rows(&queue[..whole]) >= largest || whole < queue.len() || self.cost(queue) >= budget;
        (max_delay.waits() && oldest.after(*max_delay) <= now)
            .then_some(whole)
            .or((1..=whole).rfind(|&count| sizes.contains(&(rows(&queue[..count]) as u32))))
            .or((1..=whole).find(next_passes))
            .or((is_full || !max_delay.waits()).then_some(whole))
    }
}

fn rows(items: &[Item]) -> u64 {
    items.iter().map(|item| u64::from(item.payload.rows)).sum()
}

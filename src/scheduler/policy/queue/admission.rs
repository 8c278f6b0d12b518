//! Accepting a payload: its defaults, the limits that it must fit, and who gives way to it.

use super::entry::{Entry, Sorting, Stage};
use super::lanes::LaneName;
use super::waiting::Queue;
use crate::bail;
use crate::common::linked_list::Links;
use crate::error::{Error, Result, Status};
use crate::scheduler::options::*;
use crate::sync::{Timeout, fail_point};

/// What a tenant gives up, of the limit on a level or on the whole model, to a smaller tenant.
struct Displacement {
    level: u16,
    tenant: u64,
    owed: QueueLimit,
}

impl Queue {
    /// Checks a payload against the limits that waiting cannot cure, and fills in its defaults.
    #[inline(always)]
    pub fn describe(&self, payload: &Payload, pool_limit: u64) -> Result<Entry> {
        let BatchOptions { max_size, padded, .. } = self.lanes.rules.options;
        let rows = payload.rows.max(1);
        let default_cost = if padded { 1 } else { rows.into() };
        let cost = if payload.cost == 0 { default_cost } else { payload.cost };
        if rows > max_size && max_size > 0 {
            bail!(TooLarge, "the payload has {rows} rows, above the max_batch_size of {max_size}");
        }
        self.check_cost(rows, cost, pool_limit)?;
        let level = if payload.level == 0 { self.default_level } else { payload.level };
        let level = self.levels.check(level)?;
        let level = if payload.operation == Operation::Infer { level } else { 0 };
        let timeout = payload.timeout.or(Timeout::FOREVER).min(self.levels.options(level).timeout);
        let expiry = self.now().after(timeout);
        Ok(Entry {
            data: payload.data,
            serial: self.next_serial,
            arrival: self.lanes.clock.stamp(),
            sort_key: expiry.0,
            expiry,
            cost,
            rows,
            lane: 0,
            level,
            rank_level: level,
            stage: Stage::Waiting,
            operation: payload.operation,
            is_nested: payload.nested,
            is_demoted: false,
            sorting: if level > 0 { self.sorting } else { Sorting::Arrival },
            has_started: false,
            in_lane: Links::default(),
            in_expiry: Links::default(),
            in_arrivals: Links::default(),
        })
    }

    pub(super) fn check_cost(&self, rows: u32, cost: u64, pool_limit: u64) -> Result<()> {
        let cost = self.lanes.rules.lone_cost(rows, cost);
        let budget = self.lanes.rules.options.max_cost;
        let limit = budget.min(pool_limit).min(MAX_COST);
        if cost > limit {
            let name = match limit {
                _ if limit == budget => "the max_batch_cost",
                MAX_COST => "the largest cost",
                _ => "what the instances' pools can hold",
            };
            bail!(TooLarge, "the payload costs {cost}, above {name}, which is {limit}");
        }
        Ok(())
    }

    pub fn accept(
        &mut self,
        mut entry: Entry,
        lane: LaneName,
        payload: &Payload,
    ) -> Result<Ticket> {
        if self.has_terms || payload.has_terms() {
            self.make_terms_for(payload)?;
        }
        let displacement = match self.levels.admit(&entry, entry.lone_cost(&self.lanes.rules)) {
            Ok(()) => None,
            Err(error) => self.find_way(&entry, payload, error)?,
        };
        if self.entries.len() >= MAX_PAYLOADS {
            return Err(Status::Full.because(c"the model has the limit of 16777216 payloads"));
        }
        self.entries.make_room()?;
        entry.lane = self.lanes.join(lane)?;
        let stream = self.stream_for(payload, entry.level);
        let stream = stream.inspect_err(|_| self.lanes.leave(entry.lane, 1))?;
        let slot = self.entries.insert(entry);
        if self.has_terms {
            self.set_terms(slot, payload, stream);
        }
        self.count(slot);
        match stream {
            Some(stream) => self.hold(slot, stream),
            None => self.enter_lane(slot),
        }
        fail_point("scheduler accept");
        self.next_serial += 1;
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.push(&mut self.entries, slot);
        }
        // Others give way only now, when nothing can fail any more.
        displacement.into_iter().for_each(|it| self.displace(it));
        Ok(self.entries[slot].ticket(slot))
    }

    /// How much more the limits admit of payloads like this one, with what others would give up.
    pub fn room(&self, entry: &Entry, payload: &Payload) -> QueueLimit {
        let cost = entry.lone_cost(&self.lanes.rules);
        let room_on = |level| {
            let free = self.levels.room(level, entry);
            let earlier = free.size.min(free.cost / cost);
            let quotas = self.tenants.as_ref().map(|tenants| &tenants.quotas);
            let rival = quotas.and_then(|it| it.rival(level, payload.tenant, cost, earlier));
            let places = rival
                .map_or(0, |it| it.places)
                .max(u64::from(earlier == 0 && self.is_awaited(payload.chunk)));
            QueueLimit {
                size: free.size.saturating_add(places),
                cost: free.cost.saturating_add(places.saturating_mul(cost)),
            }
        };
        if entry.level == 0 {
            return QueueLimit::default();
        }
        let (own, total) = (room_on(entry.level), room_on(0));
        QueueLimit { size: total.size.min(own.size), cost: total.cost.min(own.cost) }
    }

    /// How a payload gets in although the limits refuse it with `error`.
    #[cold]
    fn find_way(
        &self,
        entry: &Entry,
        payload: &Payload,
        error: Error,
    ) -> Result<Option<Displacement>> {
        if error.status != Status::Full {
            return Err(error);
        } else if self.is_awaited(payload.chunk) {
            return Ok(None);
        }
        let cost = entry.lone_cost(&self.lanes.rules);
        let (level, owed) = self.levels.shortfall(entry, cost);
        let rival =
            self.tenants.as_ref().and_then(|it| it.quotas.rival(level, payload.tenant, cost, 0));
        let rival = rival.filter(|rival| rival.cost >= owed.cost).ok_or(error)?;
        Ok(Some(Displacement { level, tenant: rival.tenant, owed }))
    }

    #[cold]
    fn displace(&mut self, Displacement { level, tenant, mut owed }: Displacement) {
        while owed.size > 0 || owed.cost > 0 {
            let quotas = self.tenants.as_ref().map(|tenants| &tenants.quotas);
            let Some(slot) = quotas.and_then(|it| it.newest(level, tenant)) else { break };
            let cost = self.entries[slot].lone_cost(&self.lanes.rules);
            owed = QueueLimit { size: 0, cost: owed.cost.saturating_sub(cost) };
            self.drop_waiting(slot, Status::Full);
        }
        self.lanes.review_stale(&self.entries);
    }
}

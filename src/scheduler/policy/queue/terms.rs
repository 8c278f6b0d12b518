//! The *terms* of a payload: its tenant, its deadline, its stream and its promotion.
//!
//! These are in tables beside the entries. A model has none of the tables until a payload first
//! needs one, so a model that uses none of this pays a test of `has_terms` here and there.

use super::entry::{Entry, Sorting, Stage};
use super::forecast::{Deadline, Forecast};
use super::history::Sample;
use super::streams::StreamId;
use super::tenants::{Quotas, Tenancy, Turns};
use super::waiting::Queue;
use crate::common::arena::Slot;
use crate::error::Result;
use crate::scheduler::options::{Payload, StreamEnd};
use crate::sync::{Instant, Timeout};

impl Queue {
    /// Makes the tables that a payload needs, with room for it.
    pub fn make_terms_for(&mut self, payload: &Payload) -> Result<()> {
        let slots = self.entries.slots().len() + 1;
        self.terms.cover(slots)?;
        if !std::mem::replace(&mut self.has_terms, true) {
            for slot in self.entries.slots() {
                let entry = &self.entries[slot];
                (self.terms[slot].timeout, self.terms[slot].timeout_at) =
                    (entry.timeout(), entry.expiry);
            }
        }
        match &mut self.lanes.forecast {
            Some(forecast) => forecast.deadlines.cover(slots)?,
            None if payload.has_deadline() => {
                let mut forecast = Forecast::new(&self.history);
                forecast.deadlines.cover(slots)?;
                self.lanes.forecast = Some(forecast);
            }
            None => {}
        }
        match &mut self.tenants {
            Some(tenants) => tenants.cover(slots),
            None if payload.tenant != 0 => self.begin_tenancy(),
            None => Ok(()),
        }
    }

    pub fn set_tenant_weight(&mut self, tenant: u64, weight: u32) -> Result<()> {
        self.make_terms_for(&Payload { tenant: 1, ..Payload::default() })?;
        let tenants = self.tenants.as_mut().expect("the tables have just been made");
        tenants.quotas.set_weight(tenant, weight)?;
        tenants.turns.reweigh(tenant, weight.max(1));
        self.streams.backlog.reweigh(tenant, weight.max(1));
        Ok(())
    }

    /// Gives all that waits to tenant 0.
    fn begin_tenancy(&mut self) -> Result<()> {
        let limits = self.levels.limits();
        let mut tenants =
            Tenancy { turns: Turns::new(limits.len())?, quotas: Quotas::new(limits)? };
        tenants.cover(self.entries.slots().len() + 1)?;
        let mut waiting = Vec::new();
        waiting.try_reserve_exact(self.waiting as usize)?;
        waiting.extend(self.entries.slots().filter(|&slot| self.entries[slot].is_waiting()));
        waiting.sort_unstable_by_key(|&slot| self.entries[slot].serial);
        self.tenants = Some(tenants);
        for slot in waiting {
            self.add_to_quota(slot);
            if self.entries[slot].stage == Stage::Waiting {
                self.add_to_turns(slot);
            }
        }
        Ok(())
    }

    pub fn tenant_with_weight(&self, tenant: u64) -> (u64, u32) {
        (tenant, self.tenants.as_ref().map_or(1, |tenants| tenants.quotas.weight(tenant)))
    }

    /// For an entry that has just been made.
    pub(super) fn set_terms(&mut self, slot: Slot, payload: &Payload, stream: Option<StreamId>) {
        let (entry, terms) = (&mut self.entries[slot], &mut self.terms[slot]);
        (terms.timeout, terms.timeout_at) = (entry.timeout(), entry.expiry);
        (terms.tenant, terms.chunk, terms.stream) = (payload.tenant, payload.chunk, stream);
        let deadline = entry.arrival.at().after(payload.deadline.or(Timeout::FOREVER));
        if entry.sorting == Sorting::Deadline {
            entry.sort_key = entry.sort_key.min(deadline.0);
        }
        if let Some(forecast) = &mut self.lanes.forecast {
            forecast.deadlines[slot] = Deadline(deadline);
        }
    }

    /// When a waiting payload must next be looked at.
    pub(super) fn next_event(&self, slot: Slot) -> Instant {
        let entry = &self.entries[slot];
        let steps = u64::from(entry.level - entry.rank_level) + 1;
        let promotion = match self.promote_after.filter(|_| entry.rank_level > 1) {
            Some(step) => entry.arrival.at().0.saturating_add(step.nanos().saturating_mul(steps)),
            None => Instant::NEVER.0,
        };
        self.terms[slot].timeout_at.min(self.hopeless_at(slot)).min(Instant(promotion))
    }

    /// The level that a payload has reached by its age.
    pub(super) fn level_by_age(&self, entry: &Entry) -> u16 {
        let age = self.now().since(entry.arrival.at());
        let steps = self.promote_after.map_or(0, |step| age / step.nanos());
        entry.level - steps.min(entry.level.saturating_sub(1).into()) as u16
    }

    /// A nested payload never gives way, because a running batch waits for it.
    pub(super) fn add_to_quota(&mut self, slot: Slot) {
        let entry = &self.entries[slot];
        if let Some(tenants) =
            self.tenants.as_mut().filter(|_| entry.is_ordinary() && !entry.has_started)
        {
            let cost = entry.lone_cost(&self.lanes.rules);
            tenants.quotas.add(slot, entry.level, cost, self.terms[slot].tenant);
        }
    }

    pub(super) fn add_to_turns(&mut self, slot: Slot) {
        let (entry, tenant) =
            (&self.entries[slot], self.tenant_with_weight(self.terms[slot].tenant));
        if let Some(tenants) =
            self.tenants.as_mut().filter(|_| entry.is_ordinary() && !entry.is_demoted)
        {
            tenants.turns.add(slot, entry, entry.lone_cost(&self.lanes.rules), tenant);
        }
    }

    /// Brings the order of the tenants' payloads up to date, before a batch is taken.
    pub fn place_tenants(&mut self) {
        if let Some(tenants) = &mut self.tenants {
            tenants.turns.place(&mut self.lanes, &mut self.entries);
            self.lanes.review_stale(&self.entries);
        }
    }

    pub(super) fn start_terms(&mut self, batch: &[Slot]) {
        for (index, &slot) in batch.iter().enumerate() {
            if let Some(Tenancy { turns, .. }) = &mut self.tenants {
                let entry = &mut self.entries[slot];
                let cost = entry.lone_cost(&self.lanes.rules);
                turns.charge(slot, entry, cost, index == 0);
                turns.remove(slot, entry, cost);
            }
            if let Some(stream) = self.terms[slot].stream {
                self.streams[stream].has_started = true;
            }
        }
    }

    /// `sample` is `None` for a control operation.
    pub(super) fn complete_terms(&mut self, batch: &[Slot], sample: Option<Sample>) {
        let now = self.now();
        if let Some((forecast, sample)) = self.lanes.forecast.as_mut().zip(sample) {
            forecast.learn(sample, now);
        }
        for &slot in batch {
            self.counters.late += u64::from(self.deadline(slot) < now);
            self.forget_turn(slot);
            if let Some(stream) = self.terms[slot].stream {
                self.streams[stream].current = None;
                if self.terms[slot].chunk.is_last {
                    self.streams[stream].end = Some(StreamEnd::Finished);
                }
                self.streams.stir(stream);
            }
        }
    }

    pub(super) fn forget_turn(&mut self, slot: Slot) {
        if let Some(tenants) = &mut self.tenants {
            tenants.turns.forget(slot);
        }
    }
}

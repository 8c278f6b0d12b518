//! The streams that wait for a slot.
//!
//! They go by the level of their first payloads. Within a level, tenants take turns by their
//! weights, and each tenant's streams go by arrival.

use super::stream::{ByTenant, Listed, Stage, Stream, StreamId};
use crate::common::arena::Arena;
use crate::common::fair_share::Score;
use crate::common::linked_list::LinkedList;
use crate::common::sorted_list::SortedList;
use crate::common::tenants::Tenants;
use crate::error::Result;

#[derive(Default)]
struct Own {
    streams: LinkedList<Stream, ByTenant>,
    /// The place of its next stream.
    score: Score,
}

#[derive(Default)]
pub struct Backlog {
    /// Those that are not `Behind`.
    line: SortedList<Stream, Listed>,
    tenants: Tenants<Own>,
    clock: Score,
    len: usize,
    last_serial: u64,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<StreamId> {
        self.line.first()
    }

    /// Adds a stream as `Behind`.
    pub fn add(
        &mut self,
        streams: &mut Arena<Stream>,
        id: StreamId,
        level: u16,
        (tenant, weight): (u64, u32),
    ) -> Result<()> {
        let tenant = self.tenants.join_with_weight(tenant, weight)?;
        self.tenants.set_waiting(tenant, self.tenants.waiting(tenant) + 1);
        (self.len, self.last_serial) = (self.len + 1, self.last_serial + 1);
        let (stride, own) = (self.tenants.stride(tenant), &mut self.tenants[tenant]);
        own.score.catch_up(self.clock);
        let stream = &mut streams[id];
        (stream.stage, stream.tenant) = (Stage::Behind, tenant);
        stream.rank = (level, own.score, self.last_serial);
        own.score.charge(1, stride);
        own.streams.push(streams, id);
        Ok(())
    }

    pub fn line_up(&mut self, streams: &mut Arena<Stream>, id: StreamId) {
        streams[id].stage = Stage::Backlogged;
        self.line.insert(streams, id);
    }

    /// Moves a stream to the level to which its first payload was promoted.
    pub fn set_level(&mut self, streams: &mut Arena<Stream>, id: StreamId, level: u16) {
        let is_in_line = streams[id].stage == Stage::Backlogged;
        if is_in_line {
            self.line.remove(streams, id);
        }
        streams[id].rank.0 = level;
        if is_in_line {
            self.line.insert(streams, id);
        }
    }

    /// Removes a stream that gets a slot.
    pub fn serve(&mut self, streams: &mut Arena<Stream>, id: StreamId) {
        let stride = self.tenants.stride(streams[id].tenant);
        self.clock.catch_up(streams[id].rank.1);
        self.clock.charge(1, stride.shared_by(self.tenants.len() as u32));
        self.remove(streams, id);
    }

    pub fn remove(&mut self, streams: &mut Arena<Stream>, id: StreamId) {
        if streams[id].stage == Stage::Backlogged {
            self.line.remove(streams, id);
        }
        let (tenant, stride) = (streams[id].tenant, self.tenants.stride(streams[id].tenant));
        let own = &mut self.tenants[tenant];
        // A tenant does not pay for a newest stream that never ran.
        if own.streams.last() == Some(id) && streams[id].slot.is_none() {
            own.score = own.score.less(1, stride);
        }
        own.streams.remove(streams, id);
        self.tenants.set_waiting(tenant, self.tenants.waiting(tenant) - 1);
        self.tenants.leave(tenant);
        self.len -= 1;
    }

    pub fn reweigh(&mut self, tenant: u64, weight: u32) {
        self.tenants.reweigh(tenant, weight);
    }

    /// The stream that gives way to a tenant when the backlog is full: the largest tenant's newest.
    pub fn victim_for(&self, (tenant, weight): (u64, u32)) -> Option<StreamId> {
        let own = self.tenants.find(tenant).map_or(0, |id| self.tenants.waiting(id));
        self.tenants[self.tenants.places_to_take(own, weight, 1)?.0].streams.last()
    }
}

//! The payloads of streams: holding them back, letting one into a lane, and dropping the rest.

use super::entry::Stage;
use super::lanes::LaneName;
use super::streams::StreamId;
use super::waiting::Queue;
use crate::bail;
use crate::common::arena::Slot;
use crate::error::{Result, Status};
use crate::scheduler::options::{Chunk, Payload, StreamEnd};

impl Queue {
    /// The stream of a payload that is about to be accepted. A first begins one.
    pub(super) fn stream_for(&mut self, payload: &Payload, level: u16) -> Result<Option<StreamId>> {
        match payload.chunk {
            Chunk { stream: 0, .. } => Ok(None),
            Chunk { stream, is_first: true, .. } => {
                let (tenant, now) = (self.tenant_with_weight(payload.tenant), self.now());
                self.streams.begin(stream, level, tenant, now).map(Some)
            }
            Chunk { stream, .. } => self.streams.find_open(stream).map(Some),
        }
    }

    /// Whether a payload's stream has a slot and nothing waiting. No queue limit refuses such a
    /// payload, or the streams that wait for slots could fill the queue, and keep every slot taken.
    pub(super) fn is_awaited(&self, chunk: Chunk) -> bool {
        let stream = self.streams.find(chunk.stream).map(|stream| &self.streams[stream]);
        stream.filter(|_| !chunk.is_first).is_some_and(|stream| {
            let is_running = stream.current.is_none_or(|slot| self.entries[slot].is_running());
            stream.slot.is_some() && stream.held.first().is_none() && is_running
        })
    }

    pub(super) fn hold(&mut self, slot: Slot, stream: StreamId) {
        self.entries[slot].stage = Stage::Held;
        self.streams[stream].held.push(&mut self.entries, slot);
        self.streams[stream].has_last = self.terms[slot].chunk.is_last;
        self.streams.stir(stream);
    }

    /// Moves the next payload of a stream that has a slot to a lane of its instance, whose pools
    /// can hold `pool_limit`.
    pub fn let_next_in(&mut self, stream: StreamId, pool_limit: u64) {
        let (slot, (instance, number)) =
            self.streams[stream].held.first().zip(self.streams[stream].slot).expect("it has both");
        // A held payload is a user of the lane that has its key and no pin.
        let unpinned = self.entries[slot].lane;
        let lane = match self.entries[slot].lone_cost(&self.lanes.rules) > pool_limit {
            true => Err(Status::TooLarge.into()),
            false => {
                self.lanes.join(LaneName { pin: Some(instance), ..self.lanes.get(unpinned).name })
            }
        };
        match lane {
            Ok(lane) => {
                self.lanes.leave(unpinned, 1);
                self.streams[stream].held.remove(&mut self.entries, slot);
                (self.streams[stream].current, self.terms[slot].chunk.slot) = (Some(slot), number);
                (self.entries[slot].lane, self.entries[slot].stage) = (lane, Stage::Waiting);
                self.enter_lane(slot);
            }
            Err(error) => self.drop_waiting(slot, error.status),
        }
    }

    /// Ends every stream with this id, and drops their payloads as cancelled.
    pub fn cancel_stream(&mut self, id: u64) -> Result<()> {
        let Some(latest) = self.streams.find(id) else {
            bail!(NotFound, "stream {id} has ended or never began");
        };
        let mut next = Some(latest);
        while let Some(stream) = next {
            next = self.streams[stream].earlier;
            self.abort_stream(stream, StreamEnd::Cancelled, Status::Cancelled);
            if let Some(slot) = self.streams[stream].current {
                self.cancel_running(slot);
            }
        }
        Ok(())
    }

    /// Ends a stream, and drops all that it has waiting for `reason`.
    pub fn abort_stream(&mut self, stream: StreamId, end: StreamEnd, reason: Status) {
        self.streams.end(stream, end);
        // The held payloads are set aside, or they would be dropped as those of a broken stream.
        let held = std::mem::take(&mut self.streams[stream].held);
        let current = self.streams[stream].current.filter(|&it| !self.entries[it].is_running());
        current.into_iter().for_each(|slot| self.drop_waiting(slot, reason));
        self.streams[stream].held = held;
        self.drop_held(stream, self.streams[stream].held.first(), reason, reason);
        self.lanes.review_stale(&self.entries);
    }

    /// A stream's payload was dropped or cancelled, so the later ones would run on the wrong state.
    pub(super) fn break_stream(&mut self, stream: StreamId, slot: Slot, reason: Status) {
        let is_close = matches!(reason, Status::Removed | Status::Closed);
        self.streams.end(stream, if is_close { StreamEnd::Closed } else { StreamEnd::Broken });
        let is_dropped = !self.entries[slot].is_running();
        self.streams[stream].current.take_if(|&mut current| current == slot && is_dropped);
        let (serial, mut first_later) = (self.entries[slot].serial, None);
        let mut last = self.streams[stream].held.last();
        while let Some(held) = last.filter(|&held| self.entries[held].serial > serial) {
            (first_later, last) = (last, self.entries[held].in_lane.before());
        }
        self.drop_held(
            stream,
            first_later,
            if is_close { reason } else { Status::InvalidState },
            reason,
        );
    }

    /// Drops a stream's held payloads from `first` on, because of a drop for `cause`.
    fn drop_held(&mut self, stream: StreamId, first: Option<Slot>, reason: Status, cause: Status) {
        let mut next = first;
        while let Some(slot) = next {
            next = self.entries[slot].in_lane.after();
            self.uncount(slot);
            self.streams[stream].held.remove(&mut self.entries, slot);
            self.record_drop(slot, reason, cause);
        }
    }
}

//! Gives streams their slots, lets their payloads into the lanes, and tells workers of their ends.

use super::instances::Phase;
use super::state::Dispatcher;
use crate::error::{Result, Status};
use crate::scheduler::options::{Payload, StreamEnd};
use crate::scheduler::policy::arbiter::Worker;
use crate::scheduler::policy::queue::{Contents, InstanceId, Notice, StreamId, StreamStage};

impl<W: Worker> Dispatcher<W> {
    /// Returns the instance of a payload's stream, if it has one yet.
    #[cold]
    pub(super) fn check_chunk(
        &self,
        payload: &Payload,
        is_pinned: bool,
    ) -> Result<Option<InstanceId>> {
        if is_pinned {
            let message = c"payload.instance is set, but a stream's instance is Weir's to choose";
            return Err(Status::InvalidArgument.because(message));
        } else if payload.chunk.is_first || self.phase == Phase::Closed {
            return self.check_open(payload).map(|()| None);
        }
        let stream = self.queue.streams.find_open(payload.chunk.stream)?;
        Ok(self.queue.streams[stream].slot.map(|(instance, _)| instance))
    }

    /// For a stream's first payload. If the backlog is full, this returns the stream that gives way.
    pub(super) fn check_backlog(&self, payload: &Payload) -> Result<Option<StreamId>> {
        let streams = &self.queue.streams;
        if streams.backlog.len() < streams.options.max_backlog || self.slot_for(payload).is_some() {
            return Ok(None);
        }
        let victim = streams.backlog.victim_for(self.queue.tenant_with_weight(payload.tenant));
        victim
            .map(Some)
            .ok_or(Status::Full.because(c"no slot is free, and the backlog of streams is full"))
    }

    /// The instance in whose lanes a stream's payload would be at once.
    pub(super) fn slot_for(&self, payload: &Payload) -> Option<InstanceId> {
        let streams = &self.queue.streams;
        match streams.find(payload.chunk.stream).map(|stream| &streams[stream]) {
            None => self.roomiest_instance(),
            Some(it) if it.stage == StreamStage::Idle && !payload.chunk.is_first => {
                Some(it.slot?.0)
            }
            Some(_) => None,
        }
    }

    /// Moves every stirred stream on, and fills the slots that are free.
    pub fn move_streams(&mut self) {
        loop {
            while let Some(stream) = self.queue.streams.next_stirred() {
                self.move_stream(stream);
            }
            let first = self.queue.streams.backlog.first().filter(|_| self.may_have_slots);
            let Some(stream) = first else { return };
            let instance = self.roomiest_instance();
            self.may_have_slots = instance.is_some();
            instance.into_iter().for_each(|instance| self.give_slot(stream, instance));
        }
    }

    fn move_stream(&mut self, id: StreamId) {
        let (now, streams) = (self.queue.now(), &mut self.queue.streams);
        let stream = &mut streams[id];
        if stream.current.is_some() {
            return;
        }
        match (stream.held.first(), stream.slot, stream.end) {
            (_, Some((instance, _)), _) if stream.stage == StreamStage::Ending => {
                // The worker of an aborted instance may be gone, and never take the notice.
                if self.instances[instance].phase == Phase::Closed {
                    streams.give_up_id(id);
                }
            }
            (Some(_), Some((instance, _)), _) => {
                self.queue.let_next_in(id, self.instances[instance].cost_limit);
            }
            (Some(_), None, _)
                if stream.stage == StreamStage::Behind && stream.earlier.is_none() =>
            {
                streams.backlog.line_up(&mut streams.all, id);
            }
            (Some(_), None, _) => {}
            (None, _, None) => streams.start_idling(id, now),
            (None, Some((instance, _)), Some(end))
                if stream.has_started && end != StreamEnd::Finished =>
            {
                (stream.stage, stream.since) = (StreamStage::Ending, now);
                self.instances[instance].slots.notices.push(&mut streams.all, id);
                streams.stir(id);
                self.queue.lanes.announce(Some(instance));
            }
            (None, ..) => self.forget_stream(id),
        }
    }

    /// Of the instances that take new streams, the one with the most free slots.
    fn roomiest_instance(&self) -> Option<InstanceId> {
        let open =
            self.instances.iter().filter(|(_, it)| it.takes_unpinned_work() && it.slots.room() > 0);
        open.min_by_key(|(_, it)| std::cmp::Reverse(it.slots.room())).map(|(id, _)| id)
    }

    fn give_slot(&mut self, id: StreamId, instance: InstanceId) {
        let streams = &mut self.queue.streams;
        match self.instances[instance].slots.take(id) {
            Ok(slot) => {
                streams[id].slot = Some((instance, slot));
                streams.backlog.serve(&mut streams.all, id);
                streams[id].stage = StreamStage::Busy;
                streams.stir(id);
                self.queue.made_room = true;
            }
            Err(error) => self.queue.abort_stream(id, StreamEnd::Broken, error.status),
        }
    }

    /// Fills `batch` with the first of an instance's notices.
    pub(super) fn take_notice(&mut self, instance: InstanceId, batch: &mut Contents) {
        let (notices, streams) =
            (&mut self.instances[instance].slots.notices, &mut self.queue.streams);
        let stream = notices.first().expect("the instance has a notice");
        notices.remove(&mut streams.all, stream);
        let it = &streams[stream];
        let ((_, slot), reason) = it.slot.zip(it.end).expect("the stream ended in a slot");
        batch.set_notice(Notice { stream, id: it.id, slot, reason }, self.queue.now());
    }

    /// A panic makes a model forget its streams, even one whose notice a worker has.
    pub(super) fn release_notice(&mut self, notice: Notice) {
        if self.queue.streams.all.get(notice.stream).is_some() {
            self.forget_stream(notice.stream);
        }
    }

    /// Ends an instance's streams, or with `None` those that have no slot, because of a close.
    pub(super) fn close_streams(&mut self, instance: Option<InstanceId>) {
        let (queue, reason) = (&mut self.queue, self.close_reason);
        match instance {
            Some(id) => {
                for stream in self.instances[id].slots.streams() {
                    queue.abort_stream(stream, StreamEnd::Closed, reason);
                }
            }
            None if queue.streams.backlog.len() == 0 => {}
            None => {
                for stream in queue.streams.all.slots() {
                    if queue.streams[stream].is_in_backlog() {
                        queue.abort_stream(stream, StreamEnd::Closed, reason);
                    }
                }
            }
        }
        self.move_streams();
    }

    /// For an instance that has no worker left to tell.
    pub(super) fn discard_notices(&mut self, instance: InstanceId) {
        while let Some(stream) = self.instances[instance].slots.notices.first() {
            self.instances[instance].slots.notices.remove(&mut self.queue.streams.all, stream);
            self.forget_stream(stream);
        }
    }

    fn forget_stream(&mut self, id: StreamId) {
        let stream = &self.queue.streams[id];
        self.queue.counters.streams_ended[stream.end.unwrap_or_default() as usize] += 1;
        if let Some((instance, slot)) = stream.slot {
            self.instances[instance].slots.free(slot);
            self.may_have_slots = true;
        }
        self.queue.streams.forget(id);
        self.queue.made_room = true;
    }
}

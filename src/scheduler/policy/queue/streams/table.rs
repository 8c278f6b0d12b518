//! A model's streams: finding one by its id, beginning and forgetting one, and the idle timeout.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;

use super::backlog::Backlog;
use super::stream::{Listed, Stage, Stream, StreamId};
use crate::bail;
use crate::common::arena::Arena;
use crate::common::linked_list::LinkedList;
use crate::error::Result;
use crate::scheduler::options::{StreamEnd, StreamOptions};
use crate::sync::Instant;

pub struct Streams {
    pub options: StreamOptions,
    pub all: Arena<Stream>,
    pub backlog: Backlog,
    /// When the stream that has been idle for longest times out.
    pub next_timeout: Instant,
    /// The latest stream of each id.
    by_id: HashMap<u64, StreamId>,
    idle: LinkedList<Stream, Listed>,
    stirred: Vec<StreamId>,
}

impl Streams {
    pub fn new(options: StreamOptions) -> Self {
        let (all, backlog, by_id, idle, stirred) = Default::default();
        Self { options, all, backlog, next_timeout: Instant::NEVER, by_id, idle, stirred }
    }

    pub fn find(&self, id: u64) -> Option<StreamId> {
        self.by_id.get(&id).copied()
    }

    /// The stream that a payload belongs to if it is not a first.
    pub fn find_open(&self, id: u64) -> Result<StreamId> {
        let Some(stream) = self.find(id) else {
            bail!(NotFound, "stream {id} has ended or never began, and the payload is not a first");
        };
        if !self.all[stream].accepts_more() {
            let how = self.all[stream].end.unwrap_or(StreamEnd::Finished).name();
            bail!(NotFound, "stream {id} has ended as {how}, and the payload is not a first");
        }
        Ok(stream)
    }

    /// Puts a new stream in the backlog. An open one with the same id ends as restarted.
    pub fn begin(
        &mut self,
        id: u64,
        level: u16,
        tenant: (u64, u32),
        now: Instant,
    ) -> Result<StreamId> {
        self.by_id.try_reserve(1)?;
        self.stirred.try_reserve(self.all.slots().len() + 1)?;
        self.all.make_room()?;
        let stream = self.all.insert(Stream::default());
        let added = self.backlog.add(&mut self.all, stream, level, tenant);
        added.inspect_err(|_| self.all.free(stream))?;
        let earlier = self.by_id.insert(id, stream);
        (self.all[stream].id, self.all[stream].since, self.all[stream].earlier) =
            (id, now, earlier);
        self.all[stream].has_id = true;
        if let Some(earlier) = earlier {
            self.all[earlier].later = Some(stream);
            if self.all[earlier].accepts_more() {
                self.end(earlier, StreamEnd::Restarted);
            }
        }
        Ok(stream)
    }

    /// Lets a stream accept no more. The first reason stays.
    pub fn end(&mut self, stream: StreamId, reason: StreamEnd) {
        self.all[stream].end.get_or_insert(reason);
        self.stir(stream);
    }

    /// The stream must have no payload, and be in no list but the backlog.
    pub fn forget(&mut self, stream: StreamId) {
        if self.all[stream].is_in_backlog() {
            self.backlog.remove(&mut self.all, stream);
        }
        self.give_up_id(stream);
        self.all[stream] = Stream::default();
        self.all.free(stream);
    }

    /// Lets the next stream with the same id go ahead.
    pub fn give_up_id(&mut self, stream: StreamId) {
        let Stream { id, earlier, later, .. } = self.all[stream];
        if !std::mem::take(&mut self.all[stream].has_id) {
            return;
        }
        if let Some(earlier) = earlier {
            self.all[earlier].later = later;
        }
        match (later, earlier) {
            (Some(later), _) => {
                self.all[later].earlier = earlier;
                self.stir(later);
            }
            (None, Some(earlier)) => _ = self.by_id.insert(id, earlier),
            (None, None) => _ = self.by_id.remove(&id),
        }
    }

    pub fn stir(&mut self, stream: StreamId) {
        if !std::mem::replace(&mut self.all[stream].is_stirred, true) {
            self.stirred.push(stream);
        }
    }

    /// The next stream to move on. It is no longer idle.
    pub fn next_stirred(&mut self) -> Option<StreamId> {
        let stream = self.stirred.pop()?;
        self.all[stream].is_stirred = false;
        self.stop_idling(stream);
        Some(stream)
    }

    pub fn start_idling(&mut self, stream: StreamId, now: Instant) {
        (self.all[stream].stage, self.all[stream].since) = (Stage::Idle, now);
        self.idle.push(&mut self.all, stream);
        self.update_timeout();
    }

    pub fn end_idle_streams(&mut self, now: Instant) {
        while let Some(stream) = self.idle.first().filter(|_| self.next_timeout <= now) {
            self.stop_idling(stream);
            self.end(stream, StreamEnd::Idle);
        }
    }

    fn stop_idling(&mut self, stream: StreamId) {
        if self.all[stream].stage == Stage::Idle {
            self.all[stream].stage = Stage::Busy;
            self.idle.remove(&mut self.all, stream);
            self.update_timeout();
        }
    }

    fn update_timeout(&mut self) {
        let since = self.idle.first().map_or(Instant::NEVER, |stream| self.all[stream].since);
        self.next_timeout = since.after(self.options.idle_timeout);
    }
}

impl Index<StreamId> for Streams {
    type Output = Stream;

    fn index(&self, stream: StreamId) -> &Stream {
        &self.all[stream]
    }
}

impl IndexMut<StreamId> for Streams {
    fn index_mut(&mut self, stream: StreamId) -> &mut Stream {
        &mut self.all[stream]
    }
}

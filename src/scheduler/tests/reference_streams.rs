//! The rules of streams again, written to be obviously right and not at all fast.

use super::simulation::WorkerId;
use crate::scheduler::options::*;
use crate::sync::{Instant, Timeout};

#[derive(Default)]
pub struct Stream {
    pub id: u64,
    /// The data of its payloads that have not ended, in order.
    pub payloads: Vec<usize>,
    pub slot: Option<(WorkerId, u32)>,
    pub has_started: bool,
    pub has_last: bool,
    pub is_aborted: bool,
    pub end: Option<StreamEnd>,
    pub idle_since: Option<Instant>,
}

/// The streams are in the order of their first payloads.
#[derive(Default)]
pub struct ReferenceStreams(pub Vec<Stream>);

impl ReferenceStreams {
    pub fn open(&mut self, id: u64) -> Option<&mut Stream> {
        self.0.iter_mut().find(|it| it.id == id && !it.has_last && it.end.is_none())
    }

    pub fn of(&mut self, data: usize) -> Option<&mut Stream> {
        self.0.iter_mut().find(|it| it.payloads.contains(&data))
    }

    /// A stream that has ended on an aborted instance holds up no other with its id.
    pub fn known(&self, id: u64) -> impl Iterator<Item = &Stream> {
        self.0.iter().filter(move |it| it.id == id && !(it.is_aborted && it.needs_notice()))
    }

    pub fn accept(&mut self, &Payload { data, chunk, .. }: &Payload) {
        if chunk.is_first {
            self.open(chunk.stream).into_iter().for_each(|it| it.end = Some(StreamEnd::Restarted));
            self.0.push(Stream { id: chunk.stream, ..Stream::default() });
        }
        if let Some(stream) = self.open(chunk.stream) {
            (stream.has_last, stream.idle_since) = (chunk.is_last, None);
            stream.payloads.push(data);
        }
    }

    /// Returns the later payloads, which must be dropped too.
    pub fn drop_payload(&mut self, data: usize, end: StreamEnd) -> Vec<usize> {
        let Some(stream) = self.of(data) else { return Vec::new() };
        stream.end.get_or_insert(end);
        let later = stream.payloads.iter().copied().filter(|&it| it > data).collect();
        stream.payloads.retain(|&it| it < data);
        later
    }

    pub fn complete(&mut self, &Payload { data, chunk, .. }: &Payload, now: Instant) {
        let Some(stream) = self.of(data) else { return };
        assert_eq!(stream.payloads.remove(0), data, "a stream's payloads run in order");
        stream.idle_since = stream.payloads.is_empty().then_some(now);
        stream.end = chunk.is_last.then_some(StreamEnd::Finished).or(stream.end);
    }

    /// Ends the streams that have been idle, and forgets those that have ended and need no notice.
    pub fn tidy(&mut self, idle_timeout: Timeout, now: Instant) {
        for stream in &mut self.0 {
            if stream.idle_since.is_some_and(|since| since.after(idle_timeout) <= now) {
                stream.end.get_or_insert(StreamEnd::Idle);
            }
        }
        self.0.retain(|it| !it.payloads.is_empty() || it.end.is_none() || it.needs_notice());
    }

    /// Whether the stream at this index may get a slot.
    pub fn is_in_line(&self, index: usize) -> bool {
        let stream = &self.0[index];
        stream.slot.is_none()
            && self.known(stream.id).next().is_some_and(|it| std::ptr::eq(it, stream))
    }

    pub fn slots_taken(&self, worker: WorkerId) -> usize {
        self.0.iter().filter(|it| it.slot.is_some_and(|slot| slot.0 == worker)).count()
    }
}

impl Stream {
    pub fn needs_notice(&self) -> bool {
        let has_ended = self.end.is_some_and(|end| end != StreamEnd::Finished);
        self.payloads.is_empty() && self.has_started && has_ended
    }
}

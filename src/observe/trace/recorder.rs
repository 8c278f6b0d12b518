//! What the parts call to put an event on the timeline.

use std::fmt::Arguments;
use std::mem::replace;
use std::sync::atomic::AtomicU64;

use super::{Event, FULL, MODE, OFF, Phase, SESSION, SHARD_COUNT, SHARDS, Shard};
use crate::observe::Listing;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::global::MutexGuard;
use crate::sync::{Instant, ThreadId};

/// What an event is called, and what its number is; "" for none. `&Name("batch", "payloads")`
pub struct Name(pub &'static str, pub &'static str);

/// A row of the timeline. Keep one in each instance, member or the like. It holds the trace in
/// which it was last used, and its id there; Relaxed, since both are in the one word.
#[derive(Debug, Default)]
pub struct Track(AtomicU64);

#[derive(Clone, Copy)]
pub struct TrackId(pub(super) u32);

const NAMELESS: &Name = &Name("", "");
const NO_TRACK: TrackId = TrackId(u32::MAX);
pub(super) const BLANK: Event =
    Event { time: Instant::ZERO, value: 0, name: NAMELESS, track: NO_TRACK, phase: Phase::Mark };

/// Whether a trace is running. This is one load, so a hot path can ask before it does more.
pub fn is_on() -> bool {
    MODE.0.load(Relaxed) != OFF
}

/// Holds a lock, under which no other may be taken.
pub struct Recorder(MutexGuard<'static, Shard>);

pub fn recorder() -> Option<Recorder> {
    let shard = is_on().then(|| SHARDS[ThreadId::current().spread(SHARD_COUNT)].0.lock())?;
    (shard.trace != 0).then(|| Recorder(shard))
}

impl Recorder {
    /// `name` is written only at a track's first use in a trace.
    pub fn track(&mut self, track: &Track, owner: &Listing, name: Arguments<'_>) -> TrackId {
        self.known(track).unwrap_or_else(|| self.introduce(track, owner, name))
    }

    /// Opens a slice. Slices on one track nest. One that never ends is shown as unfinished.
    pub fn begin(&mut self, track: TrackId, time: Instant, name: &'static Name, value: u64) {
        self.push(Event { time, value, name, track, phase: Phase::Begin });
    }

    /// Closes the track's innermost slice. If that began before the trace, `name` names it.
    pub fn end(&mut self, track: TrackId, time: Instant, name: &'static Name) {
        self.push(Event { time, value: 0, name, track, phase: Phase::End });
    }

    /// A moment.
    pub fn mark(&mut self, track: TrackId, time: Instant, name: &'static Name, value: u64) {
        self.push(Event { time, value, name, track, phase: Phase::Mark });
    }

    /// The new level of a track that is drawn as a graph.
    pub fn count(&mut self, track: TrackId, time: Instant, name: &'static Name, value: u64) {
        self.push(Event { time, value, name, track, phase: Phase::Count });
    }

    /// A moment at which an arrow starts. No two of one object's arrows in flight share `arrow`.
    pub fn depart(&mut self, track: TrackId, time: Instant, name: &'static Name, arrow: u64) {
        self.push(Event { time, value: arrow, name, track, phase: Phase::Depart });
    }

    /// Ends an arrow, from a track of the same object, at the slice that is open on `track`.
    pub fn arrive(&mut self, track: TrackId, time: Instant, arrow: u64) {
        self.push(Event { time, value: arrow, name: NAMELESS, track, phase: Phase::Arrive });
    }

    fn push(&mut self, event: Event) {
        let has_room = self.0.chunk.len() < self.0.chunk.capacity();
        if (MODE.0.load(Relaxed) != FULL && has_room) || self.refill() {
            self.0.chunk.push(event);
        }
    }

    /// False if the event is lost.
    #[cold]
    fn refill(&mut self) -> bool {
        let mut session = (MODE.0.load(Relaxed) != FULL).then(|| SESSION.lock());
        let session = session.as_mut().and_then(|session| session.as_mut());
        let Some((empty, session)) = session.and_then(|it| Some((it.empty.pop()?, it))) else {
            if MODE.0.load(Relaxed) != FULL {
                MODE.0.store(FULL, Relaxed);
            }
            self.0.lost += 1;
            return false;
        };
        let filled = replace(&mut self.0.chunk, empty);
        self.0.handed_in += filled.len() as u64;
        if !filled.is_empty() {
            session.filled.push(filled);
        }
        true
    }

    /// `None` before the track's first use in this trace.
    pub fn known(&self, track: &Track) -> Option<TrackId> {
        let word = track.0.load(Relaxed);
        ((word >> 32) as u32 == self.0.trace).then_some(TrackId(word as u32))
    }

    #[cold]
    fn introduce(&mut self, track: &Track, owner: &Listing, name: Arguments<'_>) -> TrackId {
        let mut session = SESSION.lock();
        // Another thread may have come first. A full buffer takes no tracks, which bounds them too.
        match (self.known(track), &mut *session) {
            (Some(id), _) => id,
            (None, Some(session)) if MODE.0.load(Relaxed) != FULL => {
                let id = session.tracks.len() as u32;
                session.tracks.push((owner.0.clone(), name.to_string()));
                track.0.store(u64::from(self.0.trace) << 32 | u64::from(id), Relaxed);
                TrackId(id)
            }
            _ => NO_TRACK,
        }
    }
}

//! The timeline: events on tracks, recorded into a bounded buffer while a trace runs.
//!
//! Threads write to one of a few shards, each holding a chunk of the buffer, so they seldom meet.
//! Once the buffer is full all further events are counted as lost: what is kept has no holes.
//! Locks are taken in the order shard, session, and may be taken under any of a part's own.

mod chrome;
mod recorder;

use std::mem::take;
use std::sync::OnceLock;

pub use recorder::{Name, Recorder, Track, TrackId, is_on, recorder};

use super::listing::Entry;
use crate::error::{Result, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::global::{AtomicU32, Mutex};
use crate::sync::{Arc, Instant, OwnLine};

const SHARD_COUNT: usize = 16;
const LONGEST_CHUNK: usize = 256;

const OFF: u32 = 0;
const RECORDING: u32 = 1;
const FULL: u32 = 2;

/// Relaxed throughout: it is a hint, and the shards' locks order the rest.
static MODE: OwnLine<AtomicU32> = OwnLine(AtomicU32::new(OFF));
static SHARDS: [OwnLine<Mutex<Shard>>; SHARD_COUNT] =
    [const { OwnLine(Mutex::new(Shard::IDLE)) }; SHARD_COUNT];
static SESSION: Mutex<Option<Session>> = Mutex::new(None);
/// The number of the latest trace. Held while one starts, stops or is counted.
static LATEST: Mutex<u32> = Mutex::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Begin,
    End,
    Mark,
    Count,
    Depart,
    Arrive,
}

#[derive(Clone, Copy)]
struct Event {
    time: Instant,
    value: u64,
    name: &'static Name,
    track: TrackId,
    phase: Phase,
}

struct Shard {
    /// The trace that it records for, or 0.
    trace: u32,
    chunk: Vec<Event>,
    /// The events in its earlier chunks.
    handed_in: u64,
    lost: u64,
}

impl Shard {
    const IDLE: Self = Self { trace: 0, chunk: Vec::new(), handed_in: 0, lost: 0 };
}

struct Session {
    started: Instant,
    empty: Vec<Vec<Event>>,
    filled: Vec<Vec<Event>>,
    /// By `TrackId`: the object, and the track's name.
    tracks: Vec<(Arc<Entry>, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub recorded: u64,
    pub lost: u64,
}

struct Recording {
    session: Session,
    stopped: Instant,
    counts: Counts,
}

/// Records from its creation until it is stopped. The process has one running at a time.
///
/// It changes only under the process-wide locks, so it goes on in the child of a `fork`.
pub struct Trace(OnceLock<Recording>);

impl Trace {
    pub fn start(capacity: usize) -> Result<Self> {
        let mut latest = LATEST.lock();
        if SESSION.lock().is_some() {
            return Err(Status::AlreadyExists.because(c"another trace is running"));
        }
        let session = Session::new(capacity)?;
        *SESSION.lock() = Some(session);
        *latest = latest.wrapping_add(1).max(1);
        SHARDS.iter().for_each(|shard| shard.0.lock().trace = *latest);
        MODE.0.store(RECORDING, Relaxed);
        Ok(Self(OnceLock::new()))
    }

    pub fn stop(&self) {
        let _switching = LATEST.lock();
        if self.0.get().is_some() {
            return;
        }
        let mut counts = Counts::default();
        for shard in &SHARDS {
            let mut shard = std::mem::replace(&mut *shard.0.lock(), Shard::IDLE);
            counts.add(&shard);
            if let Some(session) = &mut *SESSION.lock() {
                session.filled.push(take(&mut shard.chunk));
            }
        }
        MODE.0.store(OFF, Relaxed);
        if let Some(mut session) = SESSION.lock().take() {
            session.empty = Vec::new();
            self.0.get_or_init(|| Recording { session, stopped: Instant::now(), counts });
        }
    }

    pub fn counts(&self) -> Counts {
        let _switching = LATEST.lock();
        self.0.get().map_or_else(
            || {
                let mut counts = Counts::default();
                SHARDS.iter().for_each(|shard| counts.add(&shard.0.lock()));
                counts
            },
            |recording| recording.counts,
        )
    }

    /// Stops, and gives Chrome trace JSON.
    pub fn export(&self) -> Result<String> {
        self.stop();
        self.0.get().map_or(Err(Status::InternalError.into()), chrome::write)
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Counts {
    fn add(&mut self, shard: &Shard) {
        self.recorded += shard.handed_in + shard.chunk.len() as u64;
        self.lost += shard.lost;
    }
}

impl Session {
    fn new(capacity: usize) -> Result<Self> {
        // Short chunks for a small buffer, so that little of it is stranded in idle shards.
        let length = (capacity / LONGEST_CHUNK).clamp(1, LONGEST_CHUNK);
        let (mut empty, mut filled) = (Vec::new(), Vec::new());
        empty.try_reserve_exact(capacity / length)?;
        filled.try_reserve_exact(capacity / length + SHARD_COUNT)?;
        for _ in 0..capacity / length {
            let mut chunk = Vec::new();
            chunk.try_reserve_exact(length)?;
            empty.push(chunk);
        }
        // Touches the pages now, so that their faults are not in the timeline.
        for chunk in &mut empty {
            chunk.resize(length, recorder::BLANK);
            std::hint::black_box(chunk).clear();
        }
        Ok(Self { started: Instant::now(), empty, filled, tracks: Vec::new() })
    }
}

//! An object's tracks in a trace: one for each member, and one for its rounds.

use super::MemberId;
use crate::observe::Listing;
use crate::observe::trace::{self, Name, Recorder, Track, TrackId};
use crate::sync::{Arc, Instant};

/// From a member's arrival to the end of the round.
pub const WAIT: &Name = &Name("wait", "round");
/// From the last arrival to the release: a barrier's step, or a monitor's update.
pub const COMPLETION: &Name = &Name("completion", "round");
pub const OPEN: &Name = &Name("open", "round");
pub const HANDLER: &Name = &Name("handler", "round");
pub const ARRIVAL: &Name = &Name("arrival", "round");
pub const LAST: &Name = &Name("came last", "round");
pub const MISSING: &Name = &Name("missing", "round");

#[derive(Clone, Copy)]
pub enum Entry {
    Begin(&'static Name),
    End(&'static Name),
    Mark(&'static Name),
}

pub struct Timeline {
    pub listing: Arc<Listing>,
    /// By seat. It grows only while a trace runs.
    members: Vec<Track>,
    rounds: Track,
}

impl Timeline {
    pub fn new(listing: Arc<Listing>) -> Self {
        Self { listing, members: Vec::new(), rounds: Track::default() }
    }

    /// The seat's next member gets a track of its own.
    pub fn vacate(&mut self, seat: usize) {
        self.members.get_mut(seat).map(std::mem::take);
    }

    #[cold]
    pub fn of_member(&mut self, seat: usize, member: MemberId, round: u64, entry: Entry) {
        if seat >= self.members.len() {
            self.members.resize_with(seat + 1, Track::default);
        }
        self.on(&self.members[seat], format_args!("member {member}"), round, entry);
    }

    #[cold]
    pub fn of_rounds(&self, round: u64, entry: Entry) {
        self.on(&self.rounds, format_args!("rounds"), round, entry);
    }

    #[cold]
    pub fn on(&self, track: &Track, name: std::fmt::Arguments, round: u64, entry: Entry) {
        if let Some(mut recorder) = trace::recorder() {
            let track = recorder.track(track, &self.listing, name);
            entry.record(&mut recorder, track, round);
        }
    }
}

impl Entry {
    fn record(self, recorder: &mut Recorder, track: TrackId, round: u64) {
        match self {
            Self::Begin(name) => recorder.begin(track, Instant::now(), name, round),
            Self::End(name) => recorder.end(track, Instant::now(), name),
            Self::Mark(name) => recorder.mark(track, Instant::now(), name, round),
        }
    }
}

//! An object's tracks in a trace: one for each member and each phase, and one for its rounds.

use super::objects::Report;
use crate::barrier::policy::events::{Entry, Subject, TraceEvent};
use crate::barrier::policy::verdict::MemberId;
use crate::observe::Listing;
use crate::observe::trace::{self, Track};
use crate::sync::Instant;

/// The lists are by index, and grow only while a trace runs.
#[derive(Default)]
pub struct Tracks {
    members: Vec<(MemberId, Track)>,
    phases: Vec<Track>,
    rounds: Track,
}

impl Tracks {
    /// Moves the events that the policy has listed into the trace.
    pub fn write(&mut self, policy: &mut impl Report, listing: &Listing, now: Instant) {
        if policy.members().events.is_empty() {
            return;
        }
        let mut events = std::mem::take(&mut policy.members().events);
        for TraceEvent { subject, round, entry } in events.drain(..) {
            let Some(mut recorder) = trace::recorder() else { break };
            let track = match subject {
                Subject::Rounds => recorder.track(&self.rounds, listing, format_args!("rounds")),
                Subject::Phase(index) => {
                    let (track, name) = (at(&mut self.phases, index), &policy.phases()[index].name);
                    recorder.track(track, listing, format_args!("phase {name}"))
                }
                Subject::Member { index, id } => {
                    let owned = at(&mut self.members, index);
                    // The index has passed to another member, who gets a track of its own.
                    if owned.0 != id {
                        *owned = (id, Track::default());
                    }
                    recorder.track(&owned.1, listing, format_args!("member {id}"))
                }
            };
            match entry {
                Entry::Begin(name) => recorder.begin(track, now, name, round),
                Entry::End(name) => recorder.end(track, now, name),
                Entry::Mark(name) => recorder.mark(track, now, name, round),
            }
        }
        policy.members().events = events;
    }
}

fn at<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if index >= list.len() {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

//! What happens to members, rounds and phases, for the trace.
//!
//! While a trace runs, the policy lists these events. The shell writes them out after each change.

use super::verdict::MemberId;
use crate::observe::trace::Name;

/// Lasts from a member's arrival to the end of the round.
pub const WAIT: &Name = &Name("wait", "round");
/// Lasts from the last arrival to the release, and covers a barrier's step or a monitor's update.
pub const COMPLETION: &Name = &Name("completion", "round");
pub const OPEN: &Name = &Name("open", "round");
pub const HANDLER: &Name = &Name("handler", "round");
pub const ARRIVAL: &Name = &Name("arrival", "round");
pub const LAST: &Name = &Name("came last", "round");
pub const MISSING: &Name = &Name("missing", "round");

pub struct TraceEvent {
    pub subject: Subject,
    pub round: u64,
    pub entry: Entry,
}

/// Each subject has a track of its own.
#[derive(Clone, Copy)]
pub enum Subject {
    Member { index: usize, id: MemberId },
    Rounds,
    Phase(usize),
}

#[derive(Clone, Copy)]
pub enum Entry {
    Begin(&'static Name),
    End(&'static Name),
    Mark(&'static Name),
}

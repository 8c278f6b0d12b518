//! What can be waited for.

use super::monitor::Kind;

/// One list for all three objects, so that they share the code of `Waits`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The end of a barrier's round.
    Round(u64),

    /// To arrive in a monitor's round of this kind.
    Turn(Kind),
    /// The end of a monitor's running round.
    End,
    Update,

    /// This and the next five name a coordinator's phase by its index.
    Open(usize),
    Arrive(usize),
    /// A request waits at the gate, and then for a slot, whatever the gate does meanwhile.
    Gate(usize),
    Slot(usize),
    Idle(usize),
    AllArrived(usize),
    Published(Box<str>),
    AllRead(Box<str>),
    Members(usize),
}

impl Topic {
    /// What the metrics file a wait under.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Round(_) | Self::Turn(_) | Self::End => "round",
            Self::Update => "ready",
            Self::Open(_) | Self::Arrive(_) => "open",
            Self::Gate(_) | Self::Slot(_) => "dispatched",
            Self::Idle(_) => "idle",
            Self::AllArrived(_) => "arrived",
            Self::Published(_) => "published",
            Self::AllRead(_) => "read",
            Self::Members(_) => "members",
        }
    }

    /// What the state dump says that a wait is for.
    pub fn describe<'a>(&'a self, phase: &dyn Fn(usize) -> &'a str) -> String {
        let (before, name, after) = match self {
            Self::Round(number) => return format!("the end of round {number}"),
            Self::Members(count) => return format!("{count} members"),
            Self::Turn(kind) => ("a ", kind.name(), " round"),
            Self::End => ("the end of the round", "", ""),
            Self::Update => ("an update to be due", "", ""),
            &Self::Open(index) => ("phase ", phase(index), " to open"),
            &Self::Arrive(index) => ("phase ", phase(index), " to take an arrival"),
            &Self::Gate(index) => ("phase ", phase(index), " to take a request"),
            &Self::Slot(index) => ("a slot of phase ", phase(index), ""),
            &Self::Idle(index) => ("the handlers of phase ", phase(index), ""),
            &Self::AllArrived(index) => ("all to arrive in phase ", phase(index), ""),
            Self::Published(name) => ("variable ", &**name, ""),
            Self::AllRead(name) => ("all to read variable ", &**name, ""),
        };
        format!("{before}{name}{after}")
    }
}

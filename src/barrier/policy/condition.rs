//! What can be waited for.

use super::verdict::{MemberId, Verdict};

/// The kind of a monitor's round.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Receive,
    Send,
}

impl Kind {
    pub fn other(self) -> Self {
        if self == Self::Send { Self::Receive } else { Self::Send }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Send { "send" } else { "receive" }
    }
}

/// The three objects have one list, so that they can share the code of `Waitlist`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// A barrier's round with this number has ended.
    Round(u64),

    /// A monitor's worker can arrive in a round of this kind.
    Turn(Kind),
    /// A monitor's running round has ended.
    End,
    /// A monitor's update is due.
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

impl Condition {
    /// The metrics list the times of waits under this label.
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
}

/// What one caller waits for.
#[derive(Clone)]
pub struct Want {
    pub condition: Condition,
    /// The wait is on this member's behalf, and ends if it leaves.
    pub member: Option<MemberId>,
    /// The round, or the version, that the caller named.
    pub number: Option<u64>,
}

impl From<Condition> for Want {
    fn from(condition: Condition) -> Self {
        Self { condition, member: None, number: None }
    }
}

/// What becomes of a wait when the policy has looked at it.
pub enum Next {
    End(Verdict),
    WaitFor(Condition),
}

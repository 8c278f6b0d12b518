//! What closing or stopping does with work that was accepted.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseMode {
    /// Take no new work, and finish the rest.
    Drain,
    /// Drop whatever has not started.
    Abort,
}

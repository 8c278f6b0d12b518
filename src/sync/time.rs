//! The monotonic clock, in nanoseconds. Nothing here overflows: sums stop at "never".

use super::os;

/// A moment on the monotonic clock, or on a test's virtual one. It also serves as a deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub u64);

impl Instant {
    /// A deadline that has always passed.
    pub const ZERO: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    pub fn now() -> Self {
        Self(os::precise_time())
    }

    /// The same clock as of the kernel's last tick, a few milliseconds ago at most. It is several
    /// times cheaper, and good enough to say for how long something has been stuck.
    pub fn coarse() -> Self {
        Self(os::coarse_time())
    }

    pub fn after(self, timeout: Timeout) -> Self {
        match timeout {
            Timeout::FOREVER => Self::NEVER,
            _ => Self(self.0.saturating_add(timeout.nanos())),
        }
    }

    /// Nanoseconds from `earlier` to this moment, or 0.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// Reads the clock only for a deadline that is neither `ZERO` nor `NEVER`.
    pub fn has_passed(self) -> bool {
        self == Self::ZERO || (self != Self::NEVER && self <= Self::now())
    }
}

/// A length of time as hosts give it: nanoseconds, where 0 or less does not wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timeout(pub i64);

impl Timeout {
    pub const NO_WAIT: Self = Self(0);
    pub const FOREVER: Self = Self(i64::MAX);

    pub fn waits(self) -> bool {
        self.0 > 0
    }

    pub fn nanos(self) -> u64 {
        self.0.max(0) as u64
    }

    /// For an option, where 0 or less means the default.
    pub fn or(self, default: Self) -> Self {
        if self.waits() { self } else { default }
    }

    /// When a wait that starts now ends. Reads the clock only if that matters.
    pub fn deadline(self) -> Instant {
        match self {
            Self::FOREVER => Instant::NEVER,
            _ if self.waits() => Instant::now().after(self),
            _ => Instant::ZERO,
        }
    }
}

//! Why a call did not succeed.

use std::ffi::CStr;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every outcome but success. The numbers are part of the C ABI, and `weir.h` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
pub enum Status {
    Timeout = 1,
    Full,
    Closed,
    Cancelled,
    Expired,
    Removed,
    InvalidArgument,
    InvalidState,
    NotFound,
    AlreadyExists,
    TooLarge,
    OutOfMemory,
    RollBack,
    Split,
    MembersMissing,
    NoMembers,
    Stalled,
    HostError,
    SystemError,
    InternalError,
    MaxLength,
}

impl Status {
    /// In the order of their codes: each status, its name in C, and its message if it has no other.
    const TABLE: [(Self, &'static CStr, &'static CStr); 21] = [
        (Self::Timeout, c"WEIR_TIMEOUT", c"the timeout passed"),
        (Self::Full, c"WEIR_FULL", c"the queue is full"),
        (Self::Closed, c"WEIR_CLOSED", c"the object is closed"),
        (Self::Cancelled, c"WEIR_CANCELLED", c"the work was cancelled"),
        (Self::Expired, c"WEIR_EXPIRED", c"the work waited past its deadline"),
        (Self::Removed, c"WEIR_REMOVED", c"what the work waited for was removed"),
        (Self::InvalidArgument, c"WEIR_INVALID_ARGUMENT", c"an argument is not valid"),
        (Self::InvalidState, c"WEIR_INVALID_STATE", c"the call is not valid in this state"),
        (Self::NotFound, c"WEIR_NOT_FOUND", c"the name or id is unknown"),
        (Self::AlreadyExists, c"WEIR_ALREADY_EXISTS", c"the name or id is taken"),
        (Self::TooLarge, c"WEIR_TOO_LARGE", c"the request can never fit"),
        (Self::OutOfMemory, c"WEIR_OUT_OF_MEMORY", c"out of memory"),
        (Self::RollBack, c"WEIR_ROLL_BACK", c"all holders are blocked: free yours and retry"),
        (Self::Split, c"WEIR_SPLIT", c"nobody else holds memory: retry with less"),
        (Self::MembersMissing, c"WEIR_MEMBERS_MISSING", c"members missed the round's time limit"),
        (Self::NoMembers, c"WEIR_NO_MEMBERS", c"no members are left"),
        (Self::Stalled, c"WEIR_STALLED", c"the run can no longer move"),
        (Self::HostError, c"WEIR_HOST_ERROR", c"a callback of the host failed"),
        (Self::SystemError, c"WEIR_SYSTEM_ERROR", c"the operating system refused a request"),
        (Self::InternalError, c"WEIR_INTERNAL_ERROR", c"a bug in Weir stopped the call"),
        (Self::MaxLength, c"WEIR_MAX_LENGTH", c"the sequence reached its most tokens"),
    ];

    pub fn from_code(code: i32) -> Option<Self> {
        let index = usize::try_from(code).ok()?.checked_sub(1)?;
        Self::TABLE.get(index).map(|row| row.0)
    }

    pub fn name(self) -> &'static CStr {
        Self::TABLE[self as usize - 1].1
    }

    /// An error with a fixed message. It allocates nothing, so it suits routine outcomes.
    pub const fn because(self, message: &'static CStr) -> Error {
        Error { status: self, message: Message::Fixed(message) }
    }

    /// An error whose message names the argument, the value and the limit.
    #[cold]
    pub fn with(self, message: impl Into<Box<str>>) -> Error {
        Error { status: self, message: Message::Formatted(message.into()) }
    }

    /// What `bail!` calls. If no memory is left for the message, the error has its status's own.
    #[cold]
    pub fn formatted(self, message: std::fmt::Arguments<'_>) -> Error {
        let (mut length, mut text) = (Length(0), String::new());
        let _ = std::fmt::write(&mut length, message);
        if text.try_reserve_exact(length.0).is_err() {
            return self.into();
        }
        let _ = std::fmt::write(&mut text, message);
        self.with(text)
    }
}

/// Counts the bytes that are written to it.
struct Length(usize);

impl std::fmt::Write for Length {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text.len();
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.text())]
pub struct Error {
    pub status: Status,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    Fixed(&'static CStr),
    Formatted(Box<str>),
}

impl Error {
    pub fn text(&self) -> &str {
        match &self.message {
            Message::Fixed(text) => text.to_str().unwrap_or_default(),
            Message::Formatted(text) => text,
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        status.because(Status::TABLE[status as usize - 1].2)
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Status::OutOfMemory.because(c"no memory is left for Weir's own bookkeeping")
    }
}

/// Returns an error with a formatted message: `bail!(NotFound, "no member has id {id}")`.
#[macro_export]
macro_rules! bail {
    ($status:ident, $($message:tt)+) => {
        return Err($crate::error::Status::$status.formatted(format_args!($($message)+)))
    };
}

/// Refuses a `value` past its stated `limit`.
pub fn check_limit<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    limit: T,
) -> Result<()> {
    if value > limit {
        bail!(InvalidArgument, "{name} is {value}, above the limit of {limit}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Status;

    #[test]
    fn table_is_in_the_order_of_the_codes() {
        for (status, ..) in Status::TABLE {
            assert_eq!(Status::from_code(status as i32), Some(status));
        }
        assert_eq!(Status::from_code(0), None);
        assert_eq!(Status::from_code(Status::TABLE.len() as i32 + 1), None);
    }
}

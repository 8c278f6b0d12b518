//! Members and rounds

use std::ffi::c_void;

use crate::ffi::status::weir_status;
use crate::sized_struct;

/// A member's id is any number but WEIR_NO_MEMBER.
pub type weir_member_id = u64;

/// Stands for the member in a wait or a request on nobody's behalf.
pub const WEIR_NO_MEMBER: weir_member_id = u64::MAX;
/// Stands for the number of whichever round is running.
pub const WEIR_THIS_ROUND: u64 = 0;

/// What a wait learns about its round.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_round {
    pub struct_size: u32,
    /// Boolean: whether members joined or left since the last round that all completed.
    pub membership_changed: u32,
    /// This is 0 if the call was refused, or ended for a reason that concerns no round.
    pub number: u64,
    /// How many members count in the round.
    pub member_count: usize,
    /// With WEIR_TIMEOUT and WEIR_MEMBERS_MISSING, this lists those who had not arrived, in
    /// ascending order. Weir owns the array. It lasts until the callback returns, or until this
    /// thread's next call that fills a weir_round.
    pub missing: *const weir_member_id,
    pub missing_count: usize,
    /// How many more are missing. Only a member's own timeout leaves any out: it lists at most 64.
    pub unlisted_count: usize,
}
sized_struct!(weir_round, unlisted_count);

/// Completes a wait with what its blocking form would give; weir_last_error() has the message.
/// `round` is never NULL, and lasts for the call.
pub type weir_round_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        status: weir_status,
        round: *const weir_round,
    ),
>;

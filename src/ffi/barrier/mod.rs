//! Barriers: keeping workers in step while some leave, repeat themselves or die.
//!
//! The barrier, the coordinator and the monitor share these rules.
//!
//! Members. The host chooses their ids. An unknown id gives WEIR_NOT_FOUND, and harms no round. An
//! object has at most 65,536 members and 1,048,576 waits at a time, and the next gets WEIR_FULL.
//!
//! Rounds. They are numbered from 1. An arrival with WEIR_THIS_ROUND counts in the running round,
//! and a second one there gives WEIR_INVALID_STATE. An arrival that names its round can be repeated
//! safely, as after a lost reply: it counts once, and gets that round's result. A member who joined
//! after that round gets WEIR_EXPIRED.
//!
//! Waits. Each ends with WEIR_OK, WEIR_TIMEOUT (the caller's own), WEIR_CLOSED, or a status that
//! its function lists. A wait on behalf of a member ends with WEIR_REMOVED if that member leaves.
//! `result` may be NULL, and is filled whatever the status.
//!
//! Time. While the process is stopped, as by SIGSTOP or a debugger, no member can arrive. So that
//! time counts neither towards a round's limit nor towards a timeout.
//!
//! Callback forms. A function named `_async` starts the same wait and holds no thread. If it
//! returns WEIR_OK, `done` runs exactly once, perhaps before the function returns. It runs on the
//! thread whose call ended the wait, or on one of Weir's if the wait timed out. Weir's threads also
//! take over where other threads' callbacks could hold a call up: a call with any timeout but
//! WEIR_FOREVER runs none of them, and no call runs more than 16 that it did not cause directly.
//!
//! The callbacks that one event causes run one after another, so none may wait for another. Those
//! that a callback causes run once it returns, or once it blocks in Weir.
//!
//! `*ticket`, unless NULL, is written before `done` can run. The object's `cancel` ends that wait
//! with WEIR_CANCELLED, or returns WEIR_NOT_FOUND if `done` has run or is about to. Neither
//! `cancel` nor `destroy` waits for a callback on another thread. Neither a timeout nor `cancel`
//! withdraws a recorded arrival.

mod convert;
pub mod round;
pub mod cyclic;
pub mod coordinator;
pub mod requests;
pub mod variables;
pub mod monitor;

//! Barriers: keeping workers in step while some leave, repeat themselves or die.
//!
//! The barrier, the coordinator and the monitor share these rules.
//!
//! Members. The host chooses their ids. An unknown id is WEIR_NOT_FOUND, and harms no round. An
//! object has at most 65,536 members and 1,048,576 waits at a time; the next is WEIR_FULL.
//!
//! Rounds. They are numbered from 1. An arrival that gives WEIR_THIS_ROUND counts in the running
//! round, where a second one is WEIR_INVALID_STATE. An arrival that names its round can be repeated
//! safely, as after a lost reply: it counts once, and gets that round's result. If the round has
//! finished, it is WEIR_EXPIRED for a member who joined later.
//!
//! Waits. Each ends with WEIR_OK, WEIR_TIMEOUT (the caller's own), WEIR_CLOSED, or a status that
//! its function lists. A wait on behalf of a member ends with WEIR_REMOVED if that member leaves.
//! `result` may be NULL, and is filled whatever the status.
//!
//! Callback forms. A function named `_async` starts the same wait and holds no thread. If it
//! returns WEIR_OK, `done` runs exactly once: on the thread whose call ended the wait, on the timer
//! thread, or before the function returns. Callbacks run one after another, so keep them brief, and
//! never let one wait for another. Those that a callback causes run once it returns, or blocks in
//! one of these objects. So that other threads' waits cannot hold a call up for ever, it runs 16
//! such callbacks, and leaves the rest of the chain to a thread that Weir starts for it.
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

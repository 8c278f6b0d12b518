//! Weir: the flow-control core of an inference server.
//!
//! These rules hold for every function, unless it says otherwise.
//!
//! Status. A call that can fail returns a weir_status, where WEIR_OK is 0. A call that fails
//! changes nothing, and weir_last_error() says why. No room in time is WEIR_FULL, and nothing to
//! take in time is WEIR_TIMEOUT. Later releases may add statuses.
//!
//! Handles. They are opaque, and usable from any thread. The caller owns what `create` gives and
//! passes it to `destroy` once. `close` wakes every waiter and refuses new work. `destroy` closes
//! first and takes NULL; it is safe from inside a callback and while others are blocked in a
//! call, but no call may start on the handle afterwards. Parents and children can be destroyed in
//! any order.
//!
//! Structs. Start each with WEIR_INIT, also those that Weir fills. Zero means the default for
//! every field, and a NULL options pointer for all of them. Strings are UTF-8. Strings and arrays
//! are copied, so they need only last for the call. A boolean is 0 or 1.
//!
//! Time. Nanoseconds on the monotonic clock. Only a call with a timeout waits, and a timeout of 0
//! or less does not.
//!
//! Callbacks. They never run under a lock of Weir's, so they may call back in. They must not throw
//! or longjmp: an exception ends the process. Those that run on the timer thread should be brief,
//! since every timeout waits for them. A `destroy_context` runs exactly once, after the last
//! callback, even if the call that took it fails (unless struct_size is wrong). A callback that
//! completes one call has none: it runs exactly once if that call returns WEIR_OK, else never.
//! One that returns a status fails with `return weir_fail(status, "why")`.
//!
//! Processes. Weir prints nothing, installs no signal handler and starts no thread until one is
//! needed. After a fork, the child may use Weir only if the parent had created nothing yet.

// The only `extern "C"` code: checks and conversions, no logic. The text above and the public
// modules below, in their order, become weir.h. A function's safety contract is that text.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

pub mod support;

pub mod status;
pub mod library;
pub mod values;
pub mod scheduler;
pub mod generator;
pub mod allocator;
pub mod barrier;
pub mod queue;
pub mod interceptor;
pub mod observe;

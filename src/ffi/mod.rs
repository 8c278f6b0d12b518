//! Weir: the flow-control core of an inference server.
//!
//! These rules hold for every function, unless it says otherwise.
//!
//! Status. A call that can fail returns a weir_status, and WEIR_OK is 0. A call that fails changes
//! nothing, and weir_last_error() says why it failed. A call that finds no room before its timeout
//! returns WEIR_FULL, and one that finds nothing to take returns WEIR_TIMEOUT. Later releases may
//! add statuses.
//!
//! Handles. A handle is opaque, and any thread may use it. The caller owns the handle that a
//! `create` function gives, and passes it to `destroy` once. `close` wakes every waiter and refuses
//! new work. `destroy` closes first, and does nothing with NULL. It is safe inside a callback and
//! while other threads are blocked in a call, but no call may start on the handle afterwards.
//! Parents and children can be destroyed in any order.
//!
//! Structs. Initialise each struct with WEIR_INIT, also one that Weir fills. A field that is zero
//! has its default, and a NULL pointer to options gives all the defaults. Strings are UTF-8. Weir
//! copies strings and arrays, so they need only last for the call. A boolean is 0 or 1.
//!
//! Time. Times are nanoseconds on the monotonic clock. Only a call that has a timeout waits, and it
//! does not wait if the timeout is 0 or less.
//!
//! Callbacks. A callback runs inside a call of the host's, or on one of Weir's threads. It never
//! runs under a lock of Weir's, so it may call Weir, and a slow one delays no other object's timer.
//! It must not throw or longjmp: an exception ends the process. A callback that returns a status
//! fails with `return weir_fail(status, "why")`. A `destroy_context` runs exactly once, after the
//! last callback, even if the call that took it fails (unless its struct_size is wrong). A callback
//! that completes one call needs no `destroy_context`, because it runs exactly once if that call
//! returns WEIR_OK, and otherwise never.
//!
//! Threads. Weir prints nothing, installs no signal handler, and starts no thread until one is
//! needed. Its threads block every signal but a fault, and have the priority and the CPU mask that
//! the process had when it loaded Weir. A child that a callback starts with fork() has no signal
//! blocked. system(), popen(), vfork() and posix_spawn() pass the thread's mask on, so in a callback
//! use fork(), or posix_spawn() with POSIX_SPAWN_SETSIGMASK.
//!
//! Fork. Any thread may fork, also inside a callback. In the child, new objects work, and so do the
//! old ones that no other thread was using. Their pending work and timeouts go on in both
//! processes. An object is lost to the child if another thread was inside one of its calls or
//! callbacks, held one of its batches or steps, or was its own thread, as with a logger, a watchdog
//! or a carrier that has threads. Related objects are lost together: a scheduler with its models,
//! instances and selectors, an allocator with its owners, and a carrier with its transport. A call
//! on a lost object returns WEIR_INVALID_STATE, its `destroy` frees nothing, its callbacks do not
//! run, and metrics and dumps leave it out.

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

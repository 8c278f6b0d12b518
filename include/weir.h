/* SPDX-License-Identifier: Apache-2.0. Generated from src/ffi by tools/header. */

/* ==============================================================================================
 * Weir: the flow-control core of an inference server.
 *
 * These rules hold for every function, unless it says otherwise.
 *
 * Status. A call that can fail returns a weir_status, where WEIR_OK is 0. A call that fails
 * changes nothing, and weir_last_error() says why.
 *
 * Handles. They are opaque, and usable from any thread. The caller owns what `create` gives and
 * passes it to `destroy` once. `close` wakes every waiter and refuses new work. `destroy` closes
 * first and takes NULL; it is safe from inside a callback and while others are blocked in a
 * call, but no call may start on the handle afterwards. Parents and children can be destroyed in
 * any order.
 *
 * Structs. Start each with WEIR_INIT, also those that Weir fills. Zero means the default for
 * every field, and a NULL options pointer for all of them. Strings are UTF-8. Strings and arrays
 * are copied, so they need only last for the call. A boolean is 0 or 1.
 *
 * Time. Nanoseconds on the monotonic clock. Only a call with a timeout waits, and a timeout of 0
 * or less does not.
 *
 * Callbacks. They never run under a lock of Weir's, so they may call back in. They must not throw
 * or longjmp: an exception ends the process. Those that run on the timer thread should be brief,
 * since every timeout waits for them. A `destroy_context` runs exactly once, after the last
 * callback, even if the call that took it fails (unless struct_size is wrong). A callback that
 * completes one call has none: it runs exactly once if that call returns WEIR_OK, else never.
 *
 * Processes. Weir prints nothing, installs no signal handler and starts no thread until one is
 * needed. After a fork, the child may use Weir only if the parent had created nothing yet.
 * ============================================================================================== */

#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>

#define WEIR_VERSION "0.1.0"

/* Timeouts. */
#define WEIR_NO_WAIT INT64_C(0)
#define WEIR_FOREVER INT64_MAX
#define WEIR_US(count) ((int64_t)((count)*INT64_C(1000)))
#define WEIR_MS(count) ((int64_t)((count)*INT64_C(1000000)))
#define WEIR_SECONDS(count) ((int64_t)((count)*INT64_C(1000000000)))

/* Initialises any struct that has a struct_size: weir_payload p = WEIR_INIT(weir_payload); */
#ifdef __cplusplus
#define WEIR_INIT(type)                                                                            \
    ([] {                                                                                          \
        type weir_zeroed{};                                                                        \
        weir_zeroed.struct_size = sizeof(type);                                                    \
        return weir_zeroed;                                                                        \
    }())
#else
#define WEIR_INIT(type)                                                                            \
    { .struct_size = sizeof(type) }
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ----------------------------------------------------------------------------------------------
 * Status codes
 * ---------------------------------------------------------------------------------------------- */

/// The outcome of a call, or the reason why work ended. Later releases may add codes.
typedef int32_t weir_status;

/// Success.
#define WEIR_OK 0

/// The caller's timeout passed, or the call would have had to wait.
#define WEIR_TIMEOUT 1

/// A queue or a mailbox is at its limit.
#define WEIR_FULL 2

/// The object, or its parent, is closed.
#define WEIR_CLOSED 3

/// The host cancelled the work.
#define WEIR_CANCELLED 4

/// The work waited past its own deadline.
#define WEIR_EXPIRED 5

/// What the work waited for was removed.
#define WEIR_REMOVED 6

/// An argument is NULL, out of range or malformed.
#define WEIR_INVALID_ARGUMENT 7

/// The call makes no sense in the object's present state.
#define WEIR_INVALID_STATE 8

/// No such name, id or ticket is known.
#define WEIR_NOT_FOUND 9

/// The name or id is taken.
#define WEIR_ALREADY_EXISTS 10

/// The request could never fit, however long it waited.
#define WEIR_TOO_LARGE 11

/// Memory ran out.
#define WEIR_OUT_OF_MEMORY 12

/// Every holder of memory is blocked: free yours, and try again.
#define WEIR_ROLL_BACK 13

/// Nobody else holds memory: try again with less.
#define WEIR_SPLIT 14

/// A round passed its time limit before all members arrived.
#define WEIR_MEMBERS_MISSING 15

/// Every member has left.
#define WEIR_NO_MEMBERS 16

/// A pipeline can no longer move.
#define WEIR_STALLED 17

/// One of the host's callbacks reported a failure.
#define WEIR_HOST_ERROR 18

/// The operating system refused something, such as a thread.
#define WEIR_SYSTEM_ERROR 19

/// A bug in Weir. The message says where.
#define WEIR_INTERNAL_ERROR 20

/// Returns the name of a status, such as "WEIR_FULL". The text is static.
const char *weir_status_name(weir_status status);

/// Returns the message of this thread's latest call that returned a status; "" if it succeeded.
/// Weir owns the text, which lasts until this thread's next such call.
const char *weir_last_error(void);

/* ----------------------------------------------------------------------------------------------
 * The library as a whole
 * ---------------------------------------------------------------------------------------------- */

/// Frees the context of a callback. It runs on whichever thread lets go of the context last.
typedef void (*weir_destroy_fn)(void *context);

/// Returns the version of the loaded library as "major.minor.patch". The text is static.
/// WEIR_VERSION is that of the header.
const char *weir_version(void);

/// Sets how long any wait in this process may spin and yield before it sleeps; 0 turns that off.
/// The default is 100 microseconds. Weir stops spinning by itself wherever it does not pay.
void weir_set_spin_limit(int64_t limit_ns);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_H */

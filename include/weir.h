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

/* ==============================================================================================
 * Allocator
 *
 * When memory runs out, a request waits for some to be freed and tries again. The memory is the
 * host's, perhaps on a device: Weir never reads or writes a block. docs/allocator.md has the rules.
 *
 * Every call that asks for memory has the same outcomes:
 *   WEIR_OUT_OF_MEMORY  the last attempt failed, at the timeout; the message has the figures
 *   WEIR_TOO_LARGE      the size is above the limit, or overflows; this takes no waiting
 *   WEIR_HOST_ERROR     the backend failed in another way; this is never retried
 *   WEIR_CLOSED         the allocator is closed
 *   WEIR_FULL           16384 requests are waiting already
 *   WEIR_ROLL_BACK, WEIR_SPLIT, WEIR_CANCELLED  for a request that has an owner
 * A size of 0 succeeds with a NULL block, and counts nothing. An alignment is a power of two up to
 * 2^30, or 0 for 16. A blocking call does not wait if it is made from a reclaim or completion
 * callback, or from the backend during a retry.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * Where the memory comes from
 *
 * These callbacks run on any thread that calls the allocator, several at once, and on the timer
 * thread for weir_allocator_request_async. They may call back in, with one exception: so that
 * they cost no reference count, `allocate` and `free` must not destroy the allocator or an owner.
 * ---------------------------------------------------------------------------------------------- */

/// Tries once to allocate `size` bytes, which is never 0, and does not wait for memory. Returns
/// WEIR_OK and sets `*block`; or WEIR_OUT_OF_MEMORY, which is retried; or any other status, which
/// is not. On failure it may write a C string of up to `message_size` bytes to `message`.
typedef weir_status (*weir_allocate_fn)(void *context,
                                        size_t size,
                                        size_t alignment,
                                        void **block,
                                        char *message,
                                        size_t message_size);

/// Frees a block, which comes with the size and alignment that its user gave.
typedef void (*weir_free_fn)(void *context, void *block, size_t size, size_t alignment);

/// Frees memory that can be spared, such as a cache, through the allocator or not. A request lacks
/// about `wanted` bytes. Returns the bytes freed; 0 ends reclaiming for that request.
typedef size_t (*weir_reclaim_fn)(void *context, size_t wanted);

/* ----------------------------------------------------------------------------------------------
 * Allocators
 * ---------------------------------------------------------------------------------------------- */

/// A source of memory, with its limit and its waiters.
typedef struct weir_allocator weir_allocator;

typedef struct weir_allocator_options {
    uint32_t struct_size;
    /// The most bytes in use at once, blocks and reservations together. Default: no limit.
    uint64_t limit;
    /// What WEIR_DEFAULT_TIMEOUT stands for. Default: 10 s. Below 0: no waiting.
    int64_t timeout_ns;
    /// The longest that a request which fits is held back for a waiter ahead. Default: 500 ms.
    int64_t max_hold_ns;
    /// How often waiters retry though nothing was freed, for memory that another process shares.
    /// Default: never.
    int64_t poll_interval_ns;
    /// Give both or neither. Default: the system's allocator.
    weir_allocate_fn allocate;
    weir_free_fn free;
    /// Runs before a request waits.
    weir_reclaim_fn reclaim;
    /// For the three callbacks.
    void *context;
    weir_destroy_fn destroy_context;
} weir_allocator_options;

typedef struct weir_allocator_stats {
    uint32_t struct_size;
    /// Blocks and reservations.
    uint64_t bytes_in_use;
    /// Exact once there is a limit, even UINT64_MAX. Before that it may be only the most that
    /// these statistics have shown.
    uint64_t peak_bytes;
    uint64_t reserved_bytes;
    /// 0 if there is none.
    uint64_t limit;
    /// The requests that wait now, and the sum of their sizes.
    uint64_t waiters;
    uint64_t waiting_bytes;
    uint64_t owners;
    /// The rest are totals since creation. Requests that had to wait, and for how long in all.
    uint64_t waits;
    uint64_t waited_ns;
    /// Requests that ended with WEIR_OUT_OF_MEMORY, WEIR_ROLL_BACK and WEIR_SPLIT.
    uint64_t out_of_memory;
    uint64_t roll_backs;
    uint64_t splits;
    /// What the reclaim callback has reported.
    uint64_t reclaimed_bytes;
} weir_allocator_stats;

/// Creates an allocator, which the caller owns.
weir_status weir_allocator_create(const struct weir_allocator_options *options,
                                  struct weir_allocator **allocator);

/// Ends every waiting and later request with WEIR_CLOSED. Frees and releases still work.
weir_status weir_allocator_close(struct weir_allocator *allocator);

/// Closes the allocator and gives up the handle. It frees no block. Its owners can still free
/// theirs, and the backend is in use until they are destroyed and blocked calls have returned.
void weir_allocator_destroy(struct weir_allocator *allocator);

/// Changes the limit; 0 removes it. A limit below the bytes in use takes nothing away, and waiters
/// that are now above it get WEIR_TOO_LARGE.
weir_status weir_allocator_set_limit(struct weir_allocator *allocator, uint64_t limit);

/// Says that the backend got memory back by another route, so that waiters try again.
weir_status weir_allocator_notify(struct weir_allocator *allocator);

/// For testing a host: lets `skip` attempts through, then fails the next `fail` with `status`,
/// without asking the backend. WEIR_OUT_OF_MEMORY is retried a millisecond later; WEIR_HOST_ERROR,
/// WEIR_ROLL_BACK and WEIR_SPLIT end the request. A call replaces the faults of the one before.
weir_status weir_allocator_inject_faults(struct weir_allocator *allocator,
                                         uint64_t skip,
                                         uint64_t fail,
                                         weir_status status);

/// Fills `stats`.
weir_status weir_allocator_get_stats(const struct weir_allocator *allocator,
                                     struct weir_allocator_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * Blocks and reservations
 * ---------------------------------------------------------------------------------------------- */

/// As the timeout of a request for memory: the allocator's own `timeout_ns`.
#define WEIR_DEFAULT_TIMEOUT 9223372036854775806

/// Allocates a block, which the caller owns until it frees it. Blocks for up to `timeout_ns`,
/// counted from the first failure. `*block` is NULL on failure.
weir_status weir_allocator_allocate(weir_allocator *allocator,
                                    size_t size,
                                    size_t alignment,
                                    int64_t timeout_ns,
                                    void **block);

/// Frees a block that has no owner, given the size and alignment that it was asked with, and lets
/// waiters try again. A NULL block is ignored.
weir_status weir_allocator_free(weir_allocator *allocator,
                                void *block,
                                size_t size,
                                size_t alignment);

/// Takes `size` bytes of the limit without a block, for memory that the host allocates elsewhere.
/// Blocks for up to `timeout_ns`.
weir_status weir_allocator_reserve(weir_allocator *allocator, size_t size, int64_t timeout_ns);

/// Gives back reserved bytes that have no owner, in any portions. More than is reserved is
/// WEIR_INVALID_ARGUMENT.
weir_status weir_allocator_release(weir_allocator *allocator, size_t size);

/* ----------------------------------------------------------------------------------------------
 * Owners
 *
 * An owner stands for one request or batch. Once it holds memory it is not queued behind others.
 * It counts as blocked while a request of its own waits. When blocked and idle owners hold all
 * that is in use, nobody waits out the timeout. The youngest blocked holder gets WEIR_ROLL_BACK:
 * it should free everything and start again, as the same owner so that it keeps its age. An owner
 * with no other to wait for gets WEIR_SPLIT: it should free everything and try with less.
 *
 * Memory without an owner might be freed at any moment, so it prevents both. Put what stays, such
 * as weights, under an idle owner.
 * ---------------------------------------------------------------------------------------------- */

/// The request or batch that memory is held for.
typedef struct weir_owner weir_owner;

typedef struct weir_owner_options {
    uint32_t struct_size;
    /// Of its requests: higher is served first. It may be negative.
    int32_t priority;
    /// For the list of largest holders in a failure's message.
    const char *name;
} weir_owner_options;

typedef struct weir_owner_stats {
    uint32_t struct_size;
    /// Blocks and reservations.
    uint64_t bytes_in_use;
    uint64_t peak_bytes;
    uint64_t reserved_bytes;
    /// Its requests that wait now.
    uint64_t waiters;
} weir_owner_stats;

/// Creates an owner, younger than all before it, which the caller owns.
weir_status weir_owner_create(weir_allocator *allocator,
                              const struct weir_owner_options *options,
                              struct weir_owner **owner);

/// Ends its waiting and later requests with WEIR_CANCELLED. Frees and releases still work.
weir_status weir_owner_cancel(struct weir_owner *owner);

/// Cancels the owner and gives up the handle. It frees nothing: what the owner still holds has no
/// owner from then on, and goes back through weir_allocator_free and weir_allocator_release.
void weir_owner_destroy(struct weir_owner *owner);

/// As weir_allocator_allocate, for this owner.
weir_status weir_owner_allocate(struct weir_owner *owner,
                                size_t size,
                                size_t alignment,
                                int64_t timeout_ns,
                                void **block);

/// As weir_allocator_free, for a block of this owner's.
weir_status weir_owner_free(struct weir_owner *owner, void *block, size_t size, size_t alignment);

/// As weir_allocator_reserve, for this owner.
weir_status weir_owner_reserve(struct weir_owner *owner, size_t size, int64_t timeout_ns);

/// As weir_allocator_release, for bytes that this owner reserved.
weir_status weir_owner_release(struct weir_owner *owner, size_t size);

/// Says whether the owner is idle: it will free nothing soon, so nobody should wait for it. Being
/// idle does not make it a victim.
weir_status weir_owner_set_idle(struct weir_owner *owner, uint32_t idle);

/// Fills `stats`.
weir_status weir_owner_get_stats(const struct weir_owner *owner, struct weir_owner_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * Requests with a priority or a callback
 * ---------------------------------------------------------------------------------------------- */

/// Any request for memory. What it gets goes back through its owner, or else the allocator.
typedef struct weir_memory_request {
    uint32_t struct_size;
    /// Higher is served first. Default: the owner's, or 0.
    int32_t priority;
    /// 1 for a reservation, which has no block and no alignment.
    uint32_t reserve_only;
    size_t size;
    size_t alignment;
    weir_owner *owner;
} weir_memory_request;

/// Gets the outcome of a request, and owns `block` if that is WEIR_OK. weir_last_error() has the
/// message.
typedef void (*weir_memory_fn)(void *context, weir_status status, void *block);

/// Makes a request, and blocks for up to `timeout_ns`. `block` may be NULL for a reservation.
weir_status weir_allocator_request(weir_allocator *allocator,
                                   const struct weir_memory_request *request,
                                   int64_t timeout_ns,
                                   void **block);

/// Makes a request without blocking. A failure that takes no waiting is returned. Otherwise `done`
/// runs exactly once: on this thread, before the call returns, if the request ends by then; on a
/// thread that cancels it, closes the allocator or lowers the limit; or else on the timer thread.
/// `ticket` may be NULL; it is set before `done` can run.
weir_status weir_allocator_request_async(weir_allocator *allocator,
                                         const struct weir_memory_request *request,
                                         int64_t timeout_ns,
                                         weir_memory_fn done,
                                         void *context,
                                         uint64_t *ticket);

/// Cancels a request of weir_allocator_request_async. On WEIR_OK its callback gets WEIR_CANCELLED:
/// during this call or, if another thread is making its attempt, right after that. WEIR_NOT_FOUND
/// means that its outcome was settled already.
weir_status weir_allocator_cancel(weir_allocator *allocator, uint64_t ticket);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_H */

/* SPDX-License-Identifier: Apache-2.0. Generated from src/ffi by tools/header. */

/* ==============================================================================================
 * Weir: the flow-control core of an inference server.
 *
 * These rules hold for every function, unless it says otherwise.
 *
 * Status. A call that can fail returns a weir_status, and WEIR_OK is 0. A call that fails changes
 * nothing, and weir_last_error() says why it failed. A call that finds no room before its timeout
 * returns WEIR_FULL, and one that finds nothing to take returns WEIR_TIMEOUT. Later releases may
 * add statuses.
 *
 * Handles. A handle is opaque, and any thread may use it. The caller owns the handle that a
 * `create` function gives, and passes it to `destroy` once. `close` wakes every waiter and refuses
 * new work. `destroy` closes first, and does nothing with NULL. It is safe inside a callback and
 * while other threads are blocked in a call, but no call may start on the handle afterwards.
 * Parents and children can be destroyed in any order.
 *
 * Structs. Initialise each struct with WEIR_INIT, also one that Weir fills. A field that is zero
 * has its default, and a NULL pointer to options gives all the defaults. Strings are UTF-8. Weir
 * copies strings and arrays, so they need only last for the call. A boolean is 0 or 1.
 *
 * Time. Times are nanoseconds on the monotonic clock. Only a call that has a timeout waits, and it
 * does not wait if the timeout is 0 or less.
 *
 * Callbacks. A callback runs inside a call of the host's, or on one of Weir's threads. It never
 * runs under a lock of Weir's, so it may call Weir, and a slow one delays no other object's timer.
 * It must not throw or longjmp: an exception ends the process. A callback that returns a status
 * fails with `return weir_fail(status, "why")`. A `destroy_context` runs exactly once, after the
 * last callback, even if the call that took it fails (unless its struct_size is wrong). A callback
 * that completes one call needs no `destroy_context`, because it runs exactly once if that call
 * returns WEIR_OK, and otherwise never.
 *
 * Threads. Weir prints nothing, installs no signal handler, and starts no thread until one is
 * needed. Its threads block every signal but a fault, and have the priority and the CPU mask that
 * the process had when it loaded Weir. A child that a callback starts with fork() has no signal
 * blocked. system(), popen(), vfork() and posix_spawn() pass the thread's mask on, so in a callback
 * use fork(), or posix_spawn() with POSIX_SPAWN_SETSIGMASK.
 *
 * Fork. Any thread may fork, also inside a callback. In the child, new objects work, and so do the
 * old ones that no other thread was using. Their pending work and timeouts go on in both
 * processes. An object is lost to the child if another thread was inside one of its calls or
 * callbacks, held one of its batches or steps, or was its own thread, as with a logger, a watchdog
 * or a carrier that has threads. Related objects are lost together: a scheduler with its models,
 * instances and selectors, an allocator with its owners, and a carrier with its transport. A call
 * on a lost object returns WEIR_INVALID_STATE, its `destroy` frees nothing, its callbacks do not
 * run, and metrics and dumps leave it out.
 * ============================================================================================== */

#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>

/// The version of this header. weir_version() is that of the library.
#define WEIR_VERSION "1.1.0"
#define WEIR_VERSION_MAJOR 1
#define WEIR_VERSION_MINOR 1
#define WEIR_VERSION_PATCH 0

/// Microseconds, as the nanoseconds that Weir takes.
#define WEIR_US(count) ((int64_t)((count)*INT64_C(1000)))
/// Milliseconds, likewise.
#define WEIR_MS(count) ((int64_t)((count)*INT64_C(1000000)))
/// Seconds, likewise.
#define WEIR_SECONDS(count) ((int64_t)((count)*INT64_C(1000000000)))

#ifdef __cplusplus
#define WEIR_INIT(type)                                                                            \
    ([] {                                                                                          \
        type weir_zeroed{};                                                                        \
        weir_zeroed.struct_size = sizeof(type);                                                    \
        return weir_zeroed;                                                                        \
    }())
#else
/// Initialises any struct that has a struct_size: `weir_payload p = WEIR_INIT(weir_payload);`
#define WEIR_INIT(type)                                                                            \
    { .struct_size = sizeof(type) }
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* An FFI such as cffi can read the text between the two marks as it is. */
/* WEIR_DECLARATIONS */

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

/// A generator's sequence ended because it had reached its most tokens.
#define WEIR_MAX_LENGTH 21

/// Returns the name of a status, such as "WEIR_FULL". The text is static.
const char *weir_status_name(weir_status status);

/// Returns the message of this thread's latest call that returned a status; "" if it succeeded.
/// Weir owns the text, which lasts until this thread's next such call.
const char *weir_last_error(void);

/// For any callback to fail with a message: `return weir_fail(WEIR_NOT_FOUND, "no file");`.
/// It copies the text, unless NULL, to weir_last_error(), and returns `status`; or WEIR_HOST_ERROR
/// if that is WEIR_OK or unknown.
weir_status weir_fail(weir_status status, const char *message);

/* ----------------------------------------------------------------------------------------------
 * The library as a whole
 * ---------------------------------------------------------------------------------------------- */

/// As a timeout: do not wait.
#define WEIR_NO_WAIT 0

/// As a timeout: wait without end.
#define WEIR_FOREVER 9223372036854775807

/// What closing does with work that was accepted.
typedef uint32_t weir_close_mode;

/// Let it run.
#define WEIR_DRAIN 0

/// Drop whatever has not started.
#define WEIR_ABORT 1

/// Names something that was accepted and waits, for cancelling it. It is never 0, and harmless once
/// that has ended.
typedef uint64_t weir_ticket;

/// Gives back the host's `data`, which was accepted but will never be delivered, and says why.
typedef void (*weir_drop_fn)(void *context, void *data, weir_status reason);

/// Frees the context of a callback. It runs on whichever thread lets go of the context last.
typedef void (*weir_destroy_fn)(void *context);

/// Tells an event loop to dequeue or poll until it gets WEIR_TIMEOUT; only then can this run again.
typedef void (*weir_ready_fn)(void *context);

/// Returns the version of the loaded library as "major.minor.patch". The text is static.
/// WEIR_VERSION is that of the header.
const char *weir_version(void);

/// Sets about how long any wait in this process may spin and yield before it sleeps; 0 turns that
/// off. Time that it yields to other threads does not count. The default is 100 microseconds. Weir
/// stops spinning by itself wherever it does not pay.
void weir_set_spin_limit(int64_t limit_ns);

/* ----------------------------------------------------------------------------------------------
 * Text and histograms, which several parts hand out
 * ---------------------------------------------------------------------------------------------- */

/// UTF-8 text, which the caller owns.
typedef struct weir_text weir_text;

/// Returns the text with a terminating NUL, until it is destroyed; "" for NULL.
const char *weir_text_data(const weir_text *text);

/// Returns its length in bytes, without the terminator; 0 for NULL.
size_t weir_text_size(const weir_text *text);

/// Frees the text.
void weir_text_destroy(weir_text *text);

#define WEIR_HISTOGRAM_BUCKETS 28

/// How values were spread. Its layout is final, so that statistics can hold it.
typedef struct weir_histogram {
    uint64_t count;
    /// Of the values. Times are nanoseconds.
    double sum;
    /// 1 for sizes, and 1000 for times.
    uint64_t first_bound;
    /// Bucket i counts the values up to first_bound << i that are in no earlier bucket. The last
    /// has no bound.
    uint64_t buckets[WEIR_HISTOGRAM_BUCKETS];
} weir_histogram;

/* ==============================================================================================
 * The scheduler
 *
 * Request threads enqueue payloads on a model. Workers dequeue batches for one of the model's
 * instances, run them, and release them. The threads are the host's. Instances that need the same
 * pool take turns, by priority.
 *
 * A refused payload stays the caller's. An accepted one ends exactly once: in a batch that is
 * released, or in the model's on_drop. Until a worker has it in hand, it can expire, can be
 * cancelled, and counts against the queue limits.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * Handles
 * ---------------------------------------------------------------------------------------------- */

/// The pools that models share.
typedef struct weir_scheduler weir_scheduler;

/// A queue of payloads, with its batching and queue settings.
typedef struct weir_model weir_model;

/// One runnable copy of a model, with a priority and needs. It runs one batch at a time.
typedef struct weir_instance weir_instance;

/// Instances, of one model or several, that share their workers.
typedef struct weir_selector weir_selector;

/// Payloads leased to an instance. It holds the instance and its pools until it is released.
typedef struct weir_batch weir_batch;

/* ----------------------------------------------------------------------------------------------
 * The scheduler and its pools
 *
 * A pool is a named count, such as the bytes of a GPU, of which each running batch holds a part. A
 * name stands either for one global pool, or for one pool on each device. Unless the host sets a
 * limit, a pool is as large as the largest need of any one instance.
 * ---------------------------------------------------------------------------------------------- */

/// In place of a device: the pool is global.
#define WEIR_GLOBAL_POOL -1

/// In place of a device: each device that has no limit of its own.
#define WEIR_EVERY_DEVICE -2

/// The size of one pool.
typedef struct weir_pool_limit {
    uint32_t struct_size;
    /// A device, WEIR_EVERY_DEVICE or WEIR_GLOBAL_POOL.
    int32_t device;
    const char *pool;
    uint64_t limit;
} weir_pool_limit;

typedef struct weir_scheduler_options {
    uint32_t struct_size;
    /// Boolean: pools and instance priorities do not apply.
    uint32_t ignore_resources_and_priority;
    /// Metrics, traces and dumps show this name. The default is "scheduler".
    const char *name;
    /// Boolean: instances share the time that they hold a batch, and not the number of batches.
    uint32_t share_time;
    /// Start each with WEIR_INIT.
    const weir_pool_limit *limits;
    /// There can be at most 65,536.
    size_t limit_count;
    /// A released instance that has work can get the next turn before its worker is back in dequeue.
    /// This is how long after the release its pools wait for that worker, if a rival wants them.
    /// The default is a sixteenth of the time that the latest batch took, and at least 50 us.
    int64_t turn_timeout_ns;
} weir_scheduler_options;

typedef struct weir_pool_stats {
    uint32_t struct_size;
    /// How many instances wait for the pool.
    uint64_t waiters;
    uint64_t limit;
    /// How much is held by batches, or granted to instances that are about to start one.
    uint64_t used;
    /// How many batches have held some of it.
    uint64_t batches;
} weir_pool_stats;

/// Creates a scheduler, which the caller owns.
weir_status weir_scheduler_create(const weir_scheduler_options *options,
                                  weir_scheduler **scheduler);

/// Sets a pool's limit; 0 takes it away. `device` may be WEIR_EVERY_DEVICE or WEIR_GLOBAL_POOL.
/// Running batches keep what they hold.
/// A waiting payload that can now never fit is dropped with WEIR_TOO_LARGE.
/// Returns WEIR_TOO_LARGE if an instance needs more than `limit`.
weir_status weir_scheduler_set_pool_limit(weir_scheduler *scheduler,
                                          const char *pool,
                                          int32_t device,
                                          uint64_t limit);

/// Fills `stats`. Returns WEIR_NOT_FOUND if the pool has no limit and no instance needs it.
weir_status weir_scheduler_get_pool_stats(const weir_scheduler *scheduler,
                                          const char *pool,
                                          int32_t device,
                                          weir_pool_stats *stats);

/// Closes every model, as weir_model_close does; what is dropped gets WEIR_CLOSED. In a drain,
/// every model accepts nested payloads until all have run out of work. A selector closes with the
/// last of its instances. Waits up to `timeout_ns` for all to finish.
/// Returns WEIR_TIMEOUT if they have not; the closing goes on.
weir_status weir_scheduler_close(weir_scheduler *scheduler,
                                 weir_close_mode mode,
                                 int64_t timeout_ns);

/// Closes with WEIR_ABORT, without waiting, and frees the handle.
void weir_scheduler_destroy(weir_scheduler *scheduler);

/* ----------------------------------------------------------------------------------------------
 * Payloads
 * ---------------------------------------------------------------------------------------------- */

/// What a payload asks its worker to do. The three after WEIR_OPERATION_INFER are control operations,
/// whose meaning is up to the worker. Each must be pinned to an instance, where it runs alone and
/// before any inference, in its order of arrival. No queue limit or default timeout applies to it,
/// and it does not count as one of the instance's turns.
typedef uint32_t weir_operation;

#define WEIR_OPERATION_INFER 0

#define WEIR_OPERATION_INITIALIZE 1

#define WEIR_OPERATION_WARM_UP 2

/// This one needs no pools. Once it is released, the instance stops competing until its next dequeue.
#define WEIR_OPERATION_EXIT 3

/// No payload can have this. It marks the batch that tells a worker of the end of a stream.
#define WEIR_OPERATION_END_STREAM 4

/// One unit of work.
typedef struct weir_payload {
    uint32_t struct_size;
    /// How many of a batch's max_batch_size rows it takes. The default is 1.
    uint32_t rows;
    /// The host's request. Weir never reads it.
    void *data;
    /// How much work it is, in a unit of the host's, such as tokens. It must be below 2^40. The
    /// default is `rows`. With padded_cost it is the cost of each row, and the default is 1.
    uint64_t cost;
    /// Only payloads with the same key share a batch.
    uint64_t key;
    /// How long it may wait in the queue. It can only shorten the model's timeout. Below 0, it
    /// expires at once.
    int64_t timeout_ns;
    /// If this is set, the payload is pinned: only this instance of the model can run it.
    weir_instance *instance;
    /// Its priority level, of which 1 is the most urgent. The default is the model's default_level.
    uint32_t level;
    weir_operation operation;
    /// Boolean: a running batch waits for this payload. So it goes before every level and before
    /// blocked enqueues, instances that wait for pools do not hold it back, and a drain accepts it.
    uint32_t nested;
    /// Must be 0.
    uint32_t reserved;
    /// Any number for the client that it is from, and 0 is one too. Within a level, tenants share
    /// the model's cost and its queue limits by their weights. Their payloads still share batches.
    uint64_t tenant;
    /// How soon after the enqueue begins its batch must be released. The model learns how long its
    /// batches take. It stops filling and growing a batch in time for this, and drops the payload
    /// with WEIR_EXPIRED once it cannot finish. The default is no deadline. Below 0, it expires at
    /// once. weir_batch_get_payload gives the time that was left when the batch started.
    int64_t deadline_ns;
    /// The host's id for the stream that it is part of, or 0 for none. It then cannot be pinned.
    uint64_t stream;
    /// Boolean: it begins a stream. That runs only after any earlier stream with its id has ended.
    uint32_t stream_first;
    /// Boolean: it ends its stream. One payload may be both the first and the last.
    uint32_t stream_last;
    /// weir_batch_get_payload fills in the slot of its stream, from 0. An enqueue ignores this.
    size_t stream_slot;
} weir_payload;

/* ----------------------------------------------------------------------------------------------
 * A model's options
 * ---------------------------------------------------------------------------------------------- */

/// What becomes of a payload that has waited past its timeout. 0 is the default.
typedef uint32_t weir_expiry;

/// It is dropped with WEIR_EXPIRED.
#define WEIR_EXPIRY_DROP 1

/// It goes behind the live payloads of its level.
#define WEIR_EXPIRY_DEMOTE 2

/// Reports a released payload, once every earlier arrival has been released or dropped. These run
/// one at a time, on the same threads as on_drop.
typedef void (*weir_complete_fn)(void *context, void *data);

/// The queue policy of one priority level. Its limits apply as well as the model's.
typedef struct weir_level_options {
    uint32_t struct_size;
    /// The default is the model's.
    weir_expiry on_expiry;
    uint64_t max_queue_size;
    uint64_t max_queue_cost;
    /// The default is the model's. WEIR_FOREVER is none.
    int64_t timeout_ns;
} weir_level_options;

typedef struct weir_model_options {
    uint32_t struct_size;
    /// The most rows in a batch. With the default of 0, each payload runs alone, whatever its rows.
    uint32_t max_batch_size;
    /// Metrics, traces and dumps show this name. The default is "model".
    const char *name;
    /// How long a payload may wait for its batch to fill. By default it does not wait, and a batch
    /// has whatever is queued when a worker comes. A payload's deadline can shorten the wait.
    int64_t max_delay_ns;
    /// The most that a batch may cost. The default is no limit.
    uint64_t max_batch_cost;
    /// A batch with one of these numbers of rows does not wait to fill further.
    /// The default is max_batch_size alone.
    const uint32_t *preferred_sizes;
    /// There can be at most 1,024.
    size_t preferred_size_count;
    /// Boolean: payloads run alone, and max_batch_size only limits their rows.
    uint32_t unbatched;
    /// Boolean: a batch costs its largest cost times its rows, and not the sum of its costs.
    uint32_t padded_cost;
    /// Boolean: within a level and a tenant, the payload whose timeout or deadline is nearest goes
    /// first, and not the oldest.
    uint32_t earliest_deadline_first;
    /// This is for timeouts. The default is WEIR_EXPIRY_DROP, which is what a deadline always does.
    weir_expiry on_expiry;
    /// The most payloads that may wait, on all levels together. The default is no limit.
    uint64_t max_queue_size;
    /// The most cost that may wait, likewise.
    uint64_t max_queue_cost;
    /// How long a payload may wait. The default is for ever.
    int64_t timeout_ns;
    /// NULL, or a policy for each level, from level 1 on. Start each with WEIR_INIT.
    const weir_level_options *levels;
    /// How many priority levels there are, up to 4,096. The default is 1.
    size_t level_count;
    /// The level of a payload that names none. The default is the least urgent.
    uint32_t default_level;
    /// Gets each payload that ends outside a batch, with WEIR_EXPIRED, WEIR_CANCELLED, WEIR_REMOVED
    /// (its instance or model was closed), WEIR_CLOSED (the scheduler was), WEIR_TOO_LARGE (its
    /// pools shrank), WEIR_FULL (a smaller tenant took its place), WEIR_INVALID_STATE (its stream is
    /// broken), WEIR_OUT_OF_MEMORY (for its stream) or WEIR_INTERNAL_ERROR. It runs inside the call
    /// that dropped the payload, or on one of Weir's threads, so several may run at once. Without
    /// it, a dropped payload is forgotten, so set it if `data` needs a reply or a free.
    weir_drop_fn on_drop;
    /// If this is set, it gets each released payload, in the order of their arrival.
    weir_complete_fn on_complete;
    void *context;
    weir_destroy_fn destroy_context;
    /// A payload moves up a level each time that it has waited for so long. The limits and the
    /// timeout of its own level still apply to it. By default no payload moves up.
    int64_t promote_after_ns;
    /// A stream ends once nothing of it has waited or run for so long. The default is 60 seconds,
    /// and WEIR_FOREVER is none.
    int64_t stream_idle_timeout_ns;
    /// How many streams may wait for a slot, up to 1,048,576. The default is 1,024.
    size_t max_stream_backlog;
} weir_model_options;

/* ----------------------------------------------------------------------------------------------
 * Models
 * ---------------------------------------------------------------------------------------------- */

/// How much more a model accepts now. UINT64_MAX means no limit.
typedef struct weir_room {
    uint32_t struct_size;
    /// Boolean: the payload would be accepted, and an instance would start on it at once.
    uint32_t would_start;
    /// These two include the places that the largest tenant would give up to the payload's.
    uint64_t payloads;
    uint64_t cost;
    /// How much more cost of such payloads is likely to have run by the payload's deadline. This goes
    /// by what waits ahead of them, and by how fast the latest batches have emptied the queue. It is
    /// UINT64_MAX without a deadline, and before the first batch. An enqueue does not check it.
    uint64_t cost_in_time;
} weir_room;

/// Payloads are counted so that accepted = waiting + running + completed + dropped.
typedef struct weir_model_stats {
    uint32_t struct_size;
    /// The threads that wait in weir_instance_dequeue, and the instances on which a callback waits.
    uint64_t idle_workers;
    /// The calls that wait in an enqueue or a close.
    uint64_t blocked_callers;
    uint64_t accepted;
    uint64_t waiting;
    uint64_t running;
    uint64_t completed;
    uint64_t dropped;
    /// These two are among the dropped payloads.
    uint64_t expired;
    uint64_t cancelled;
    /// The payloads that were not accepted.
    uint64_t refused;
    /// How many times a payload was handed back.
    uint64_t handed_back;
    /// The rows of each batch.
    weir_histogram batch_rows;
    /// The time from the start of a batch to its release.
    weir_histogram run_ns;
    /// The time from an enqueue to the start of the payload's first batch. The next three add up to it.
    weir_histogram wait_ns;
    /// The part of a wait during which its batch was not ready.
    weir_histogram wait_to_fill_ns;
    /// The part during which no instance, or no worker, was free.
    weir_histogram wait_for_instance_ns;
    /// The part during which a free instance waited for pools.
    weir_histogram wait_for_pool_ns;
    /// The dropped payloads that lost their places to smaller tenants.
    uint64_t displaced;
    /// The completed payloads that were released after their deadlines.
    uint64_t late;
    /// How many times a payload moved up a level.
    uint64_t promoted;
    /// The tenants that have payloads waiting. This is 0 until a payload names a tenant.
    uint64_t tenants;
    /// The streams that have a slot now, and those that wait for one.
    uint64_t streams_in_slots;
    uint64_t streams_in_backlog;
    uint64_t streams_ended;
} weir_model_stats;

/// Creates a model, which the caller owns. It accepts payloads before it has an instance.
/// Returns WEIR_CLOSED if the scheduler is closed.
weir_status weir_model_create(weir_scheduler *scheduler,
                              const weir_model_options *options,
                              weir_model **model);

/// Queues a payload, waiting up to `timeout_ns` for room, though not past its own deadline. Callers
/// that wait get in by their order of arrival. A tenant that is below its share of a full queue does
/// not wait, but takes the place of the largest tenant's newest payload. Nor does a stream that has
/// a slot and nothing waiting.
/// `ticket` may be NULL. An accepted payload may run or be dropped even before this returns.
/// Returns WEIR_FULL if there was no room in time, in the queue or in the backlog of streams. Returns
/// WEIR_TOO_LARGE if it could never fit a batch, the queue or a pool, or WEIR_CLOSED. For a stream,
/// it returns WEIR_NOT_FOUND if that has ended and the payload is not a first, and
/// WEIR_INVALID_STATE if an earlier enqueue of the stream still waits.
weir_status weir_model_enqueue(weir_model *model,
                               const weir_payload *payload,
                               int64_t timeout_ns,
                               weir_ticket *ticket);

/// Drops a waiting payload: on_drop gets it, with WEIR_CANCELLED, before this returns.
/// Returns WEIR_NOT_FOUND if it has ended, or WEIR_INVALID_STATE if a worker has it in hand. That
/// worker can see the cancel with weir_batch_is_cancelled, and if it hands the payload back, it is
/// dropped. In both cases the cancel breaks the payload's stream, if it has one.
/// Given the ticket of an `_async` call on the model, this ends that wait.
weir_status weir_model_cancel(weir_model *model, weir_ticket ticket);

/// Fills `room` for a payload like this one, or like the default if it is NULL.
/// Returns WEIR_TOO_LARGE, WEIR_CLOSED or WEIR_NOT_FOUND as an enqueue would.
weir_status weir_model_get_room(const weir_model *model,
                                const weir_payload *payload,
                                weir_room *room);

/// Fills `stats`.
weir_status weir_model_get_stats(const weir_model *model, weir_model_stats *stats);

/// Changes these options under load. A waiting payload with more rows still runs, alone.
weir_status weir_model_set_batch_size(weir_model *model,
                                      uint32_t max_batch_size,
                                      const uint32_t *preferred_sizes,
                                      size_t preferred_size_count);

/// Changes this option under load. A waiting payload that costs more still runs, alone.
weir_status weir_model_set_max_batch_cost(weir_model *model, uint64_t max_batch_cost);

/// Changes this option under load, also for the payloads that are waiting.
weir_status weir_model_set_max_delay(weir_model *model, int64_t max_delay_ns);

/// Changes the limits of a level, or of the model if `level` is 0. What is waiting stays.
weir_status weir_model_set_queue_limit(weir_model *model,
                                       uint32_t level,
                                       uint64_t max_queue_size,
                                       uint64_t max_queue_cost);

/// Sets a tenant's share of the cost that is served and of a full queue, up to 1,000,000. It also
/// holds for the payloads that wait now. A weight of 0 or 1 is the default, and takes no memory.
weir_status weir_model_set_tenant_weight(weir_model *model, uint64_t tenant, uint32_t weight);

/// Makes the model refuse new payloads. With WEIR_ABORT, those that wait are dropped with
/// WEIR_REMOVED. With WEIR_DRAIN they run without delay, unless no instance is left. A drain still
/// accepts what its work needs to finish: the further payloads of streams that have begun, and nested
/// payloads while an earlier batch runs. Then the instances close.
/// This waits up to `timeout_ns` until every batch is released, and on_drop and on_complete have
/// returned. Returns WEIR_TIMEOUT if the closing still goes on. It can then be changed to an abort.
weir_status weir_model_close(weir_model *model,
                             weir_close_mode mode,
                             int64_t timeout_ns);

/// Closes with WEIR_ABORT, without waiting, and frees the handle. Batches stay valid. The context
/// is destroyed when the model's last instance and batch are gone too.
void weir_model_destroy(weir_model *model);

/* ----------------------------------------------------------------------------------------------
 * Instances
 * ---------------------------------------------------------------------------------------------- */

typedef uint32_t weir_instance_state;

/// It has no work that it could start.
#define WEIR_INSTANCE_AVAILABLE 0

/// It competes for work that is ready, and waits for its pools or its worker.
#define WEIR_INSTANCE_STAGED 1

/// It has a batch.
#define WEIR_INSTANCE_ALLOCATED 2

/// It is closed and has finished.
#define WEIR_INSTANCE_REMOVED 3

/// How much of one pool each batch of an instance holds: count + count_per_cost * the batch's cost.
/// If less than that is free, the batch gets fewer payloads.
typedef struct weir_need {
    uint32_t struct_size;
    /// Boolean: the pool is global, and not that of the instance's device.
    uint32_t global;
    const char *pool;
    uint64_t count;
    uint64_t count_per_cost;
} weir_need;

typedef struct weir_instance_options {
    uint32_t struct_size;
    /// Where instances compete, priority 2 gets half the turns of priority 1. The default is 1.
    uint32_t priority;
    /// Traces and dumps show this after its model's name and a slash. The default
    /// is its number within the model, from 0.
    const char *name;
    /// The device whose pools it needs. It must not be negative.
    int32_t device;
    /// Boolean: it gets only control operations until weir_instance_set_ready.
    uint32_t not_ready;
    /// Start each with WEIR_INIT.
    const weir_need *needs;
    /// There can be at most 64.
    size_t need_count;
    /// If this is set, the instance is its member for life, and its batches come only from there.
    weir_selector *selector;
    /// The host's pointer for it, which each of its batches carries.
    void *data;
    /// How many streams it can have at once, up to 65,536. The default is the max_batch_size that
    /// its model has now, and at least 1.
    size_t stream_slots;
} weir_instance_options;

typedef struct weir_instance_stats {
    uint32_t struct_size;
    weir_instance_state state;
    /// How many batches it has started.
    uint64_t batches;
} weir_instance_stats;

/// Creates an instance, which the caller owns. A model can have 4,096.
/// Returns WEIR_TOO_LARGE if it needs more than a pool's limit, or WEIR_CLOSED.
weir_status weir_instance_create(weir_model *model,
                                 const weir_instance_options *options,
                                 weir_instance **instance);

/// Waits up to `timeout_ns` until a batch can start, and gives it to the caller, who must release
/// it. From its first dequeue until one gives no batch, the instance takes its turns at the pools,
/// even while its worker is briefly between a release and the next dequeue.
/// Returns WEIR_TIMEOUT or WEIR_CLOSED, and then `*batch` is NULL.
weir_status weir_instance_dequeue(weir_instance *instance, int64_t timeout_ns, weir_batch **batch);

/// Says whether the instance gets inference payloads. `ready` is a boolean.
weir_status weir_instance_set_ready(weir_instance *instance, uint32_t ready);

/// Fills `stats`.
weir_status weir_instance_get_stats(const weir_instance *instance, weir_instance_stats *stats);

/// Makes the instance take no new stream and no more unpinned payloads. Those stay for the model's
/// other instances, or its next one. With WEIR_DRAIN its pinned payloads run, and its streams go on
/// until they end. With WEIR_ABORT the payloads of both are dropped with WEIR_REMOVED. Its workers
/// get WEIR_CLOSED once they have had the notice of each stream's end.
/// This waits up to `timeout_ns` until its last batch is released. An abort does not wait for
/// notices that no worker has taken. Returns WEIR_TIMEOUT if the closing still goes on.
weir_status weir_instance_close(weir_instance *instance, weir_close_mode mode, int64_t timeout_ns);

/// Closes with WEIR_ABORT, without waiting, and frees the handle. Its batch stays valid.
void weir_instance_destroy(weir_instance *instance);

/* ----------------------------------------------------------------------------------------------
 * Selectors
 *
 * A selector is for a worker that serves several instances, or for an event loop. An instance joins
 * one when it is created. The members share the selector's workers by their priorities.
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_selector_options {
    uint32_t struct_size;
    /// This tells an event loop that a dequeue may succeed. It runs inside any call on the scheduler
    /// or its children, or on one of Weir's threads. If it is set, the members take their turns at
    /// the pools even while nobody is in dequeue.
    weir_ready_fn on_ready;
    void *context;
    weir_destroy_fn destroy_context;
} weir_selector_options;

/// Creates an empty selector, which the caller owns.
/// Returns WEIR_CLOSED if the scheduler is closed.
weir_status weir_selector_create(weir_scheduler *scheduler,
                                 const weir_selector_options *options,
                                 weir_selector **selector);

/// Does what weir_instance_dequeue does, for whichever member can start. weir_batch_get_info says
/// which one that was.
weir_status weir_selector_dequeue(weir_selector *selector, int64_t timeout_ns, weir_batch **batch);

/// Ends every dequeue with WEIR_CLOSED, and closes the members with WEIR_ABORT. It does not wait.
/// No worker hears of the ends of the members' streams, so close the members first if one must.
weir_status weir_selector_close(weir_selector *selector);

/// Closes, and frees the handle. The context is destroyed when the last member is gone too.
void weir_selector_destroy(weir_selector *selector);

/* ----------------------------------------------------------------------------------------------
 * Batches
 *
 * A batch may move between threads, but only one at a time may use it.
 * ---------------------------------------------------------------------------------------------- */

/// What a batch's payloads have in common, and what they add up to.
typedef struct weir_batch_info {
    uint32_t struct_size;
    weir_operation operation;
    uint64_t rows;
    uint64_t cost;
    uint64_t key;
    /// The `data` in the options of its instance.
    void *instance_data;
    /// Boolean: its model has an on_complete, which will get these payloads.
    uint32_t completes_in_order;
    uint32_t reserved;
} weir_batch_info;

/// Returns the number of payloads, or 0 if `batch` is NULL.
size_t weir_batch_count(const weir_batch *batch);

/// Returns each payload's `data`, in queue order, or NULL if `batch` is. The batch owns the
/// array, which lasts until a hand-back or the release.
void *const *weir_batch_data(const weir_batch *batch);

/// Fills `info`.
weir_status weir_batch_get_info(const weir_batch *batch, weir_batch_info *info);

/// Fills `payload` with the one at `index`, its defaults filled in. `ticket` may be NULL.
weir_status weir_batch_get_payload(const weir_batch *batch,
                                   size_t index,
                                   weir_payload *payload,
                                   weir_ticket *ticket);

/// Returns 1 if the payload at `index`, or its stream, was cancelled since the batch started. It
/// returns 0 otherwise, and for a bad argument. This is cheap enough for an inner loop: until a
/// running payload is cancelled, it only reads one counter. The payload still ends with its batch.
uint32_t weir_batch_is_cancelled(weir_batch *batch, size_t index);

/// Returns the payloads at `indices`, which must rise, to the head of their queue, with their age
/// and ticket. They do not count against the queue's limits, and their time in the batch does not
/// count against their timeouts. The batch keeps the rest, and must still be released. `costs` is
/// NULL, or has a new cost for each, where 0 keeps the old one.
/// A hand-back is all or nothing: after an error, every payload is still in the batch.
/// Returns WEIR_TOO_LARGE if a new cost could never fit.
weir_status weir_batch_hand_back(weir_batch *batch,
                                 const size_t *indices,
                                 const uint64_t *costs,
                                 size_t count);

/// Ends the batch's payloads, frees its instance and pools, and frees the handle. It takes NULL.
void weir_batch_release(weir_batch *batch);

/// Releases `batch` and dequeues from its instance or selector, which costs less than two calls.
/// Returns what that dequeue would. Only after WEIR_INVALID_ARGUMENT is `batch` still held.
weir_status weir_batch_release_and_dequeue(weir_batch *batch,
                                           int64_t timeout_ns,
                                           weir_batch **next);

/* ----------------------------------------------------------------------------------------------
 * Streams
 *
 * A stream is a series of payloads between which a model keeps state, such as the chunks of one
 * client's speech. At its first payload it takes a slot, on the instance that has the most free
 * ones, and it keeps that slot to its end. If no slot is free, it waits in a backlog. Its payloads
 * run in order and one at a time, in batches with those of the instance's other streams.
 *
 * Once a worker has had a payload of a stream, it hears of that stream's end exactly once, and
 * before the slot is used again. It gets either the stream's last payload, or a notice: a batch of
 * WEIR_OPERATION_END_STREAM, which has no payloads and must be released like any other.
 * ---------------------------------------------------------------------------------------------- */

/// Why a stream has ended without a last payload.
typedef uint32_t weir_stream_reason;

/// Nothing of it waited or ran for stream_idle_timeout_ns.
#define WEIR_STREAM_IDLE 1

/// The host called weir_model_cancel_stream.
#define WEIR_STREAM_CANCELLED 2

/// Another first payload came with its id. The payloads that it had by then have run.
#define WEIR_STREAM_RESTARTED 3

/// One of its payloads was dropped, or cancelled while it ran. The earlier ones have run. The later
/// ones would have run on the wrong state, so they were dropped with WEIR_INVALID_STATE.
#define WEIR_STREAM_BROKEN 4

/// Its instance, its model or the scheduler was aborted.
#define WEIR_STREAM_CLOSED 5

/// Returns the name of a reason, such as "WEIR_STREAM_IDLE". The text is static.
const char *weir_stream_reason_name(weir_stream_reason reason);

/// What a notice says.
typedef struct weir_stream_end {
    uint32_t struct_size;
    weir_stream_reason reason;
    uint64_t stream;
    /// This stays the stream's until the notice is released.
    size_t slot;
} weir_stream_end;

/// Fills `end`. Returns WEIR_INVALID_STATE if the batch is not of WEIR_OPERATION_END_STREAM.
weir_status weir_batch_get_stream_end(const weir_batch *batch, weir_stream_end *end);

/// Ends a stream, as when its client has gone. on_drop gets its waiting payloads, with
/// WEIR_CANCELLED, before this returns. One that a worker has is cancelled as by weir_model_cancel.
/// Returns WEIR_NOT_FOUND if the model knows no such stream.
weir_status weir_model_cancel_stream(weir_model *model, uint64_t stream);

/* ----------------------------------------------------------------------------------------------
 * The scheduler's waits, as callbacks
 *
 * Each function here starts the same wait as the one without `_async`, and holds no thread. If it
 * returns WEIR_OK, `done` runs exactly once, perhaps before the function returns. It gets the status
 * that the blocking form would return, and weir_last_error() has the message.
 *
 * If the thread that started a wait also makes the call that ends it, `done` runs in that call.
 * Otherwise it runs on one of Weir's threads. So a slow `done` holds up no other thread's call, and
 * no timeout. Callbacks that end together run one after another, so pass a batch on to whatever
 * runs it. Those that a callback causes on its own thread run once it returns, or blocks in Weir.
 *
 * `*ticket`, unless NULL, names the wait, and is written before `done` can run. The `cancel` of the
 * same object ends that wait with WEIR_CANCELLED, or returns WEIR_NOT_FOUND if `done` has run or is
 * about to. Neither a cancel nor a timeout stops a close. A close does not wait for any `done`.
 * ---------------------------------------------------------------------------------------------- */

/// Completes an enqueue. With WEIR_OK, `ticket` is that of the payload, which may have ended by now.
/// With any other status it is 0, and the payload is the host's again.
typedef void (*weir_enqueue_fn)(void *context, weir_status status, weir_ticket ticket);

/// Completes a dequeue. With WEIR_OK, the host must release `batch`. Otherwise that is NULL.
typedef void (*weir_dequeue_fn)(void *context, weir_status status, weir_batch *batch);

/// Completes a close.
typedef void (*weir_close_fn)(void *context, weir_status status);

/// Enqueues of both forms get room in one order of arrival. A refusal that is known at once and
/// that no wait could cure, such as WEIR_TOO_LARGE or WEIR_CLOSED, is returned by this call.
weir_status weir_model_enqueue_async(weir_model *model,
                                     const weir_payload *payload,
                                     int64_t timeout_ns,
                                     weir_enqueue_fn done,
                                     void *context,
                                     weir_ticket *ticket);

/// Several such waits on one instance get its batches oldest first.
weir_status weir_instance_dequeue_async(weir_instance *instance,
                                        int64_t timeout_ns,
                                        weir_dequeue_fn done,
                                        void *context,
                                        weir_ticket *ticket);

/// Several such waits on one selector get its batches oldest first.
weir_status weir_selector_dequeue_async(weir_selector *selector,
                                        int64_t timeout_ns,
                                        weir_dequeue_fn done,
                                        void *context,
                                        weir_ticket *ticket);

/// on_drop runs on one of Weir's threads for what this call drops.
weir_status weir_instance_close_async(weir_instance *instance,
                                      weir_close_mode mode,
                                      int64_t timeout_ns,
                                      weir_close_fn done,
                                      void *context,
                                      weir_ticket *ticket);

/// on_drop runs on one of Weir's threads for what this call drops.
weir_status weir_model_close_async(weir_model *model,
                                   weir_close_mode mode,
                                   int64_t timeout_ns,
                                   weir_close_fn done,
                                   void *context,
                                   weir_ticket *ticket);

/// on_drop runs on one of Weir's threads for what this call drops.
weir_status weir_scheduler_close_async(weir_scheduler *scheduler,
                                       weir_close_mode mode,
                                       int64_t timeout_ns,
                                       weir_close_fn done,
                                       void *context,
                                       weir_ticket *ticket);

/// Ends the wait of a dequeue or a close. weir_model_cancel ends a model's waits.
weir_status weir_instance_cancel(weir_instance *instance, weir_ticket ticket);

/// Ends the wait of a dequeue.
weir_status weir_selector_cancel(weir_selector *selector, weir_ticket ticket);

/// Ends the wait of a close.
weir_status weir_scheduler_cancel(weir_scheduler *scheduler, weir_ticket ticket);

/* ==============================================================================================
 * The generator
 *
 * It schedules a language model's tokens and its KV cache. Request threads submit sequences. The
 * engine's thread takes a step, runs it as one forward pass, answers with the tokens that it
 * sampled, and releases it. Weights, tensors, sampling and tokenising stay the engine's.
 *
 * A refused sequence stays the caller's. An accepted one ends exactly once. If it has been in a
 * step, it ends in the endings of a later step, so the engine frees its state on its own thread.
 * Otherwise it ends in on_drop. A full cache ends nothing.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * A generator and its options
 * ---------------------------------------------------------------------------------------------- */

/// The sequences and the cache of one engine.
typedef struct weir_generator weir_generator;

/// The order of one tenant's prompts within a level.
typedef uint32_t weir_prompt_order;

/// A short prompt passes a long one, within pass_limit.
#define WEIR_ORDER_SHORT_FIRST 0

#define WEIR_ORDER_ARRIVAL 1

/// Only cache_blocks and on_drop must be set.
typedef struct weir_generator_options {
    uint32_t struct_size;
    /// The size of the engine's cache, up to 16,777,216 blocks.
    uint32_t cache_blocks;
    /// For metrics, traces and dumps. The default is "generator".
    const char *name;
    /// The tokens in a block, up to 65,536. The default is 16, or 1 for a slotted engine.
    uint32_t block_size;
    /// How many sequence ids a slotted engine has, up to 65,536. It is 0 for a paged engine.
    uint32_t slot_count;
    /// The most tokens of a prompt and its answer together, such as the model's context length.
    /// The default is what the cache holds, and the limit is 16,777,216.
    uint32_t max_sequence_tokens;
    /// The most tokens in a step. The default is 2,048.
    uint32_t max_step_tokens;
    /// The most work items in a step. The default is max_running, or 256.
    uint32_t max_step_sequences;
    /// The most sequences that hold memory at once, up to 65,536 and to slot_count. The default is
    /// max_step_sequences. An engine that has several steps out needs more than that.
    uint32_t max_running;
    /// The target for the time between a sequence's tokens, to which prompts are cut. The default
    /// is 200 ms. With WEIR_FOREVER, only max_step_tokens cuts them.
    int64_t gap_target_ns;
    /// A sequence that has been paused for so long ends with WEIR_EXPIRED, since its client may be
    /// gone. The default is 60 seconds, and WEIR_FOREVER is none.
    int64_t pause_timeout_ns;
    /// The most sequences that may wait for their first step. The default is the limit, 4,194,304.
    uint32_t max_waiting;
    /// Priority levels, at most 64. The default is 1.
    uint32_t level_count;
    /// The default is the least urgent.
    uint32_t default_level;
    weir_prompt_order order;
    /// The later prompts that pass a prompt have at most this many times its own tokens together,
    /// and at most this many times the mean prompt's. Tokens that were cached on arrival do not
    /// count. The limit is 65,536. The default follows the load: it is the most sequences that have
    /// ever waited at once, but at least 16 and at most 128.
    uint32_t pass_limit;
    /// A prompt starts only if there is room left for each running sequence to grow by so many
    /// tokens. The default is 32. Below 0, there is no margin.
    int32_t growth_margin;
    /// Boolean: a sequence starts only if all of its max_new_tokens fit, and is never preempted.
    uint32_t reserve_whole_length;
    /// Boolean: sequences share nothing, and nothing is kept once they end.
    uint32_t no_prefix_cache;
    /// Boolean: the time is what weir_generator_set_time last said, and no timer is set. Callbacks
    /// then run inside the host's calls. A blocking call still times out by the real clock.
    uint32_t host_clock;
    /// Must be 0.
    uint32_t reserved;
    /// Gets each sequence that ends before its first step, with WEIR_EXPIRED, WEIR_CANCELLED,
    /// WEIR_CLOSED, or WEIR_FULL if a smaller tenant took its place. A cancel runs it for its own
    /// sequence. The others run on a timer thread, one at a time. Once the generator is destroyed,
    /// or a bug has closed it, this gets every ending that no step has had.
    weir_drop_fn on_drop;
    /// Tells an event loop to call weir_generator_next until that returns WEIR_TIMEOUT.
    weir_ready_fn on_ready;
    void *context;
    weir_destroy_fn destroy_context;
} weir_generator_options;

/// Creates a generator, which the caller owns. It sets aside the memory to keep track of the whole
/// cache: about 120 bytes for each block, and 4 for each token.
weir_status weir_generator_create(const weir_generator_options *options,
                                  weir_generator **generator);

/// Closes with WEIR_ABORT, without waiting, and frees the handle. Steps that are out stay valid.
/// The context is destroyed when the last of them is released.
void weir_generator_destroy(weir_generator *generator);

/* ----------------------------------------------------------------------------------------------
 * Sequences
 * ---------------------------------------------------------------------------------------------- */

/// A number in the model's vocabulary. Weir only compares tokens.
typedef int32_t weir_token;

/// One request for an answer.
typedef struct weir_sequence {
    uint32_t struct_size;
    /// The default is all that max_sequence_tokens leaves, which is the limit too. A submit sets
    /// memory aside for so many.
    uint32_t max_new_tokens;
    /// The host's request. Weir never reads it.
    void *data;
    /// The prompt. It must have at least one token, and fewer than max_sequence_tokens.
    const weir_token *tokens;
    size_t token_count;
    /// Any number. Tenants share the engine and the queue by their weights.
    uint64_t tenant;
    /// Sequences share cached prefixes only within a group. By default each tenant is a group.
    /// Whatever else makes equal tokens differ, such as an adapter or an image, needs a group too.
    uint64_t cache_group;
    /// How soon after the submit its first token must come. It expires as soon as that cannot be.
    /// The default is no deadline. Below 0, it expires at once.
    int64_t first_token_timeout_ns;
    /// 1 is the most urgent. The default is the generator's default_level.
    uint32_t level;
    /// Must be 0.
    uint32_t reserved;
} weir_sequence;

/* ----------------------------------------------------------------------------------------------
 * Steps
 *
 * A step is one forward pass. The engine deals with its endings, then applies its operations in
 * order, and then runs its work items as one batch. Any of the three may be empty.
 *
 * Several steps may be out at once, and they share no sequence. Their operations must be applied
 * in the order in which the steps were given. A step may move between threads, but only one at a
 * time may use it.
 * ---------------------------------------------------------------------------------------------- */

/// It keeps its sequences and their memory until it is released.
typedef struct weir_step weir_step;

typedef struct weir_step_info {
    uint32_t struct_size;
    /// Of all its work items together. The next two add up to it.
    uint32_t token_count;
    uint32_t prompt_tokens;
    /// Drafts count here too.
    uint32_t generation_tokens;
    /// The sum of its work items' positions, which is what the engine reads from the cache.
    uint64_t read_tokens;
    size_t ending_count;
    size_t operation_count;
    size_t work_count;
} weir_step_info;

/// A sequence that has ended. Its `data` is the host's again.
typedef struct weir_ending {
    uint32_t struct_size;
    /// WEIR_OK after weir_step_finish. Otherwise WEIR_MAX_LENGTH, WEIR_CANCELLED, WEIR_EXPIRED,
    /// WEIR_CLOSED, or WEIR_HOST_ERROR if its step failed or gave it no token.
    weir_status reason;
    void *data;
    weir_ticket ticket;
    size_t prompt_tokens;
    /// Of the prompt's tokens, those that came from the cache.
    size_t cached_tokens;
    /// Those that were appended.
    size_t new_tokens;
} weir_ending;

typedef uint32_t weir_slot_action;

/// Remove every position from `position` on from `slot`.
#define WEIR_SLOT_TRIM 0

/// Let `slot`, which is empty, share the cells of `source` at the positions below `position`.
#define WEIR_SLOT_SHARE 1

/// What a slotted engine must do to its cache, in order, before a step's work. A step that has no
/// work has none, and a paged engine gets none.
typedef struct weir_slot_operation {
    uint32_t struct_size;
    weir_slot_action action;
    uint32_t slot;
    uint32_t source;
    uint32_t position;
} weir_slot_operation;

/// A run of one sequence's tokens. Its arrays last until the step is released.
typedef struct weir_work {
    uint32_t struct_size;
    /// That of its first token. The cache has all the tokens before it.
    uint32_t position;
    void *data;
    weir_ticket ticket;
    /// The sequence's earlier tokens lie before these, so `tokens - position` is its first.
    const weir_token *tokens;
    size_t token_count;
    /// For a paged engine: position p is in block blocks[p / block_size]. After a preemption, any
    /// of a sequence's blocks may be different.
    const uint32_t *blocks;
    size_t block_count;
    /// For a slotted engine. A sequence's slot may differ from one step to the next.
    uint32_t slot;
    /// The place of its first token in the batch, which is the count of the tokens before it.
    uint32_t row;
    /// How many of its last tokens need logits. It is 0 if its prompt goes on, and then it takes no
    /// answer. Otherwise it is 1 more than the drafts with which `tokens` ends.
    uint32_t sample_count;
    /// Boolean: it is part of a prompt, or of what a preempted sequence has lost.
    uint32_t is_prompt;
} weir_work;

/// Fills `info`.
weir_status weir_step_get_info(const weir_step *step, weir_step_info *info);

/// Fills `ending` with the one at `index`.
weir_status weir_step_get_ending(const weir_step *step, size_t index, weir_ending *ending);

/// Fills `operation` with the one at `index`.
weir_status weir_step_get_operation(const weir_step *step,
                                    size_t index,
                                    weir_slot_operation *operation);

/// Fills `work` with the item at `index`. Those that generate come before the prompts.
weir_status weir_step_get_work(const weir_step *step, size_t index, weir_work *work);

/// Answers the work item at `index` with the token that was sampled for it. If the item has drafts,
/// `tokens` is those that the engine accepts, followed by the token sampled after them.
/// Returns WEIR_INVALID_STATE if the item samples nothing, or has its answer already.
weir_status weir_step_append(weir_step *step,
                             size_t index,
                             const weir_token *tokens,
                             size_t token_count);

/// Ends the answer of the work item at `index`. Call it instead of an append at an end token, or
/// after the append at a stop string. Returns WEIR_INVALID_STATE if the item samples nothing.
weir_status weir_step_finish(weir_step *step, size_t index);

/// For speculative decoding: offers a guess at the tokens that follow the item's append. The
/// sequence's next work item ends with as many of them as there is budget and memory for.
/// Returns WEIR_INVALID_STATE if nothing has been appended for the item.
weir_status weir_step_offer_drafts(weir_step *step,
                                   size_t index,
                                   const weir_token *tokens,
                                   size_t token_count);

/// Says that the forward pass has failed. At the release, every sequence that has work in the step
/// ends with WEIR_HOST_ERROR, and none of that work is cached. The step's endings must still be dealt
/// with. Its operations need not: if it has any, no cell of the engine's is trusted any more. The
/// prefix cache is then cleared, the sequences of other steps that are out fail too, and all other
/// sequences compute their tokens again.
weir_status weir_step_fail(weir_step *step);

/// Hands in the step's answers, and frees the handle. The generator learns what tokens cost from
/// the time between a step's start and its release.
/// Returns WEIR_INVALID_STATE if an item that samples got no answer. The step is released all the
/// same: that item's sequence ends with WEIR_HOST_ERROR, and the others go on. If no item got an
/// answer, the step's operations are not trusted, as after weir_step_fail.
weir_status weir_step_release(weir_step *step);

/* ----------------------------------------------------------------------------------------------
 * Calls on a generator
 *
 * A call whose name ends in `_async` is the callback form of the one before it. If it returns
 * WEIR_OK, `done` gets what the blocking form would return, perhaps before the call does. Its
 * `ticket` may be NULL, and is written before `done` runs.
 * ---------------------------------------------------------------------------------------------- */

/// Completes a submit or a close. weir_last_error() has the message.
typedef void (*weir_generator_done_fn)(void *context, weir_status status);

/// Completes a wait for a step, and owns `step` if `status` is WEIR_OK.
typedef void (*weir_generator_step_fn)(void *context, weir_status status, weir_step *step);

/// Queues a sequence, waiting up to `timeout_ns` for room, though not past its own deadline. Calls
/// that wait get room in their order of arrival. A tenant that is below its share of a full queue
/// does not wait, but takes the place of the largest tenant's newest sequence.
/// The sequence may end even before this returns. So `ticket`, which may be NULL, is written first.
/// Returns WEIR_FULL if there was no room in time, WEIR_TOO_LARGE if the prompt could never fit,
/// WEIR_CLOSED, or WEIR_CANCELLED if its ticket was cancelled while it waited.
weir_status weir_generator_submit(weir_generator *generator,
                                  const weir_sequence *sequence,
                                  int64_t timeout_ns,
                                  weir_ticket *ticket);

/// The ticket names the wait, and then the sequence. The sequence may end before `done` runs.
/// Returns WEIR_TOO_LARGE or WEIR_CLOSED itself, if that is known at once.
weir_status weir_generator_submit_async(weir_generator *generator,
                                        const weir_sequence *sequence,
                                        int64_t timeout_ns,
                                        weir_generator_done_fn done,
                                        void *context,
                                        weir_ticket *ticket);

/// Waits up to `timeout_ns` until there is a step, and gives it to the caller, who must release it.
/// Returns WEIR_TIMEOUT, or WEIR_CLOSED once the generator is closed and its last ending has been
/// given. Then `*step` is NULL.
weir_status weir_generator_next(weir_generator *generator, int64_t timeout_ns, weir_step **step);

/// `done` may run inside any call that makes a step possible, so it should only pass the step on.
weir_status weir_generator_next_async(weir_generator *generator,
                                      int64_t timeout_ns,
                                      weir_generator_step_fn done,
                                      void *context,
                                      weir_ticket *ticket);

/// Ends a sequence, or the wait of an `_async` call, with WEIR_CANCELLED. A sequence that has never
/// been in a step goes to on_drop before this returns. Any other gets no more work, and its memory
/// is free once no step has it. Returns WEIR_NOT_FOUND if it has ended or was cancelled before.
weir_status weir_generator_cancel(weir_generator *generator, weir_ticket ticket);

/// Gives a sequence no more work until it is resumed, for a client that reads slowly. It keeps its
/// memory only until another sequence needs that, and expires after pause_timeout_ns. A second pause
/// changes nothing. Returns WEIR_NOT_FOUND if it has ended.
weir_status weir_generator_pause(weir_generator *generator,
                                 weir_ticket ticket);

/// Undoes any number of pauses. Returns WEIR_NOT_FOUND if the sequence has ended.
weir_status weir_generator_resume(weir_generator *generator, weir_ticket ticket);

/// Sets a tenant's share of the tokens served and of a full queue, up to 1,000,000. It also holds
/// for the sequences that the tenant has now. A weight of 0 or 1 is the default, and takes no memory.
weir_status weir_generator_set_tenant_weight(weir_generator *generator,
                                             uint64_t tenant,
                                             uint32_t weight);

/// Forgets every cached prefix, as new weights require. Running sequences keep their memory, but
/// share none of it from now on.
weir_status weir_generator_clear_cache(weir_generator *generator);

/// Moves the host's clock, which starts at 0 and cannot go back. What is due by then expires.
/// Returns WEIR_INVALID_STATE unless the generator was made with host_clock.
weir_status weir_generator_set_time(weir_generator *generator, int64_t now_ns);

/// Refuses new sequences. Those that were accepted run to their ends (WEIR_DRAIN), for which a
/// paused one must be resumed or expire. Or they all end with WEIR_CLOSED (WEIR_ABORT). In both cases
/// the engine must go on taking steps until it gets WEIR_CLOSED. Waits up to `timeout_ns` until every
/// step is released and every on_drop has returned, so neither of those can wait for this.
/// Returns WEIR_TIMEOUT if that is not so yet; the closing goes on, and may be changed to an abort.
/// Returns WEIR_CLOSED if the generator is destroyed first.
weir_status weir_generator_close(weir_generator *generator,
                                 weir_close_mode mode,
                                 int64_t timeout_ns);

/// Cancelling the ticket ends only the wait, and the closing goes on.
weir_status weir_generator_close_async(weir_generator *generator,
                                       weir_close_mode mode,
                                       int64_t timeout_ns,
                                       weir_generator_done_fn done,
                                       void *context,
                                       weir_ticket *ticket);

/* ----------------------------------------------------------------------------------------------
 * A generator's statistics and recordings
 * ---------------------------------------------------------------------------------------------- */

/// Sequences are counted so that accepted = waiting + running + preempted + the seven that ended.
typedef struct weir_generator_stats {
    uint32_t struct_size;
    uint64_t accepted;
    /// Not accepted.
    uint64_t refused;
    /// They have not had their first step.
    uint64_t waiting;
    /// They hold memory.
    uint64_t running;
    /// They have lost their memory, and will resume.
    uint64_t preempted;
    uint64_t finished;
    uint64_t reached_max_length;
    uint64_t cancelled;
    uint64_t expired;
    uint64_t failed;
    uint64_t closed;
    /// They lost their places in a full queue to smaller tenants.
    uint64_t displaced;
    /// Of those that have not ended.
    uint64_t paused;
    /// Submits of either form that wait for room.
    uint64_t blocked_submits;
    /// That have a sequence now.
    uint64_t tenants;
    uint64_t preemptions;
    /// Steps that had work, and ran.
    uint64_t steps;
    /// Tokens of prompts that were computed, each counted once.
    uint64_t prompt_tokens;
    /// Tokens of prompts that came from the cache instead.
    uint64_t reused_tokens;
    /// Tokens that a preempted sequence had lost, and computed again.
    uint64_t recomputed_tokens;
    /// Tokens that were appended.
    uint64_t generated_tokens;
    /// Drafts that were computed, and those of them that were appended.
    uint64_t draft_tokens;
    uint64_t accepted_drafts;
    /// Running sequences hold these. With the next two they make up the cache.
    uint64_t used_blocks;
    /// These hold a prefix, and can be evicted.
    uint64_t cached_blocks;
    uint64_t free_blocks;
    /// By running sequences and by cached prefixes. It is 0 for a paged engine.
    uint64_t used_slots;
    weir_histogram step_tokens;
    /// From the start of a step to its release.
    weir_histogram step_ns;
    /// From a submit to the release of the step that sampled its first token.
    weir_histogram first_token_ns;
    /// From each token to the next, without the time that the sequence was paused.
    weir_histogram token_gap_ns;
    /// From a submit to the start of its first step. The next four add up to it. Each is the time
    /// during which one cause held up the head of the queue.
    weir_histogram wait_ns;
    /// The engine had not asked for its next step yet.
    weir_histogram wait_for_step_ns;
    /// The last step had no tokens or no time left.
    weir_histogram wait_for_budget_ns;
    /// The head's prompt did not fit in the cache.
    weir_histogram wait_for_memory_ns;
    /// max_running sequences were running.
    weir_histogram wait_for_running_ns;
} weir_generator_stats;

/// Fills `stats`.
weir_status weir_generator_get_stats(const weir_generator *generator, weir_generator_stats *stats);

/// Starts to record arrivals, endings and steps, for a replay. A recording has times, lengths and
/// which prefixes were equal, but no token and no tenant's id. It sets `max_bytes` aside at once:
/// 64 MiB by default, and up to 2 GiB. Once those are used, later events are counted as lost.
/// Returns WEIR_ALREADY_EXISTS if the generator is recording.
weir_status weir_generator_start_recording(weir_generator *generator, size_t max_bytes);

/// Ends the recording, and gives it as JSON Lines, whose format is in the manual. The caller owns
/// the text. Returns WEIR_INVALID_STATE if the generator is not recording.
weir_status weir_generator_stop_recording(weir_generator *generator, weir_text **text);

/* ==============================================================================================
 * Allocator
 *
 * When memory runs out, a request waits for some to be freed, and tries again. The memory is the
 * host's, and may be on a device, so Weir never reads or writes a block. docs/allocator.md has the
 * rules.
 *
 * Every call that asks for memory can fail in these ways:
 *   WEIR_OUT_OF_MEMORY  The timeout has passed. The message has the figures.
 *   WEIR_TOO_LARGE      The size is above the limit, or overflows. The call does not wait.
 *   WEIR_HOST_ERROR     The backend failed in another way, which is never retried.
 *   WEIR_CLOSED         The allocator is closed.
 *   WEIR_FULL           16384 requests are waiting already, or 1024 of the same owner.
 * A request that has an owner can also get WEIR_ROLL_BACK, WEIR_SPLIT or WEIR_CANCELLED.
 *
 * A size of 0 succeeds with a NULL block, and counts nothing. An alignment is a power of two up to
 * 2^30, or 0 for 16. A blocking call does not wait if it is made from the reclaim callback, from a
 * request's `done`, or from the backend during a retry, because others may be waiting for those.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * Where the memory comes from
 *
 * These callbacks run on any thread that calls the allocator, and on Weir's timer threads for
 * weir_allocator_request_async. Several can run at once. They may call back in.
 * ---------------------------------------------------------------------------------------------- */

/// Tries once to allocate `size` bytes, which is never 0, and does not wait for memory. Returns
/// WEIR_OK and sets `*block`; or WEIR_OUT_OF_MEMORY, which is retried; or any other status, which
/// is not. To say why, return weir_fail(status, text); its first 256 bytes are kept.
typedef weir_status (*weir_allocate_fn)(void *context, size_t size, size_t alignment, void **block);

/// Frees a block, which comes with the size and alignment that its user passed.
typedef void (*weir_free_fn)(void *context, void *block, size_t size, size_t alignment);

/// Frees memory that can be spared, such as a cache, through the allocator or not. A request lacks
/// about `wanted` bytes. Returns the bytes freed. After 0, that request reclaims again only if it
/// fails when fewer bytes are in use.
typedef size_t (*weir_reclaim_fn)(void *context, size_t wanted);

/* ----------------------------------------------------------------------------------------------
 * Allocators
 * ---------------------------------------------------------------------------------------------- */

/// A source of memory, with its limit and its waiters.
typedef struct weir_allocator weir_allocator;

typedef struct weir_allocator_options {
    uint32_t struct_size;
    /// Its name in metrics, traces and the state dump. Default: "allocator".
    const char *name;
    /// The most bytes in use at once, blocks and reservations together. Default: no limit.
    uint64_t limit;
    /// What WEIR_DEFAULT_TIMEOUT stands for. Default: 10 s. Below 0: no waiting.
    int64_t timeout_ns;
    /// The longest that a request which fits is held back for a waiter ahead. It is also held for
    /// no more than three quarters of its timeout. Default: 60 s.
    int64_t max_hold_ns;
    /// How often waiters retry though nothing was freed, for memory that another process shares.
    /// Default: never.
    int64_t poll_interval_ns;
    /// The backend. Give both functions or neither. Default: the system's allocator.
    weir_allocate_fn allocate;
    weir_free_fn free;
    /// This runs when an attempt has failed, before the request waits.
    weir_reclaim_fn reclaim;
    /// This is passed to the three callbacks.
    void *context;
    weir_destroy_fn destroy_context;
} weir_allocator_options;

typedef struct weir_allocator_stats {
    uint32_t struct_size;
    /// The bytes of blocks and reservations. An attempt that is still under way does not count.
    uint64_t bytes_in_use;
    /// The most bytes that have been in use at once.
    uint64_t peak_bytes;
    /// The part of `bytes_in_use` that is reservations.
    uint64_t reserved_bytes;
    /// This is 0 if there is no limit.
    uint64_t limit;
    /// The requests that wait now, and the sum of their sizes.
    uint64_t waiters;
    uint64_t waiting_bytes;
    /// The owners that have not been destroyed.
    uint64_t owners;
    /// The rest are totals since creation. This counts the requests that got memory, except those
    /// for 0 bytes.
    uint64_t granted;
    /// Requests that ended with the status of that name.
    uint64_t out_of_memory;
    uint64_t roll_backs;
    uint64_t splits;
    uint64_t too_large;
    uint64_t host_errors;
    uint64_t cancelled;
    uint64_t closed;
    uint64_t full;
    /// Attempts after a request's first.
    uint64_t retries;
    /// The bytes that the reclaim callback has reported.
    uint64_t reclaimed_bytes;
    /// The requests that had to wait, and how long each took, once it had ended.
    uint64_t waits;
    weir_histogram wait_ns;
} weir_allocator_stats;

/// Creates an allocator. The caller must destroy it.
weir_status weir_allocator_create(const weir_allocator_options *options,
                                  weir_allocator **allocator);

/// Ends every waiting and later request with WEIR_CLOSED. Frees and releases still work.
weir_status weir_allocator_close(weir_allocator *allocator);

/// Closes the allocator and gives up the handle. It frees no block. Its owners can still free
/// theirs, so the backend is in use until they are destroyed and calls under way have returned.
void weir_allocator_destroy(weir_allocator *allocator);

/// Changes the limit, or removes it if `limit` is 0. A limit below the bytes in use takes nothing
/// away. Waiters that ask for more than the new limit get WEIR_TOO_LARGE.
weir_status weir_allocator_set_limit(weir_allocator *allocator, uint64_t limit);

/// Says that the backend got memory back by another route, so that waiters try again.
weir_status weir_allocator_notify(weir_allocator *allocator);

/// Lets `skip` attempts through, then fails the next `fail` with `status`, without asking the
/// backend. This is for testing how a host handles failures. WEIR_OUT_OF_MEMORY acts like a refusal
/// by the backend, and is retried a millisecond later. WEIR_HOST_ERROR, WEIR_ROLL_BACK and
/// WEIR_SPLIT end the request. Each call replaces the faults of the one before.
weir_status weir_allocator_inject_faults(weir_allocator *allocator,
                                         uint64_t skip,
                                         uint64_t fail,
                                         weir_status status);

/// Fills `stats`.
weir_status weir_allocator_get_stats(const weir_allocator *allocator, weir_allocator_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * Blocks and reservations
 * ---------------------------------------------------------------------------------------------- */

/// As the timeout of a request for memory, this stands for the allocator's own `timeout_ns`.
#define WEIR_DEFAULT_TIMEOUT 9223372036854775806

/// Allocates a block, which the caller owns until it frees it. The call blocks for up to
/// `timeout_ns`, counted from its first failed attempt. `*block` is NULL on failure.
weir_status weir_allocator_allocate(weir_allocator *allocator,
                                    size_t size,
                                    size_t alignment,
                                    int64_t timeout_ns,
                                    void **block);

/// Frees a block that has no owner, and lets waiters try again. Pass the size and alignment that
/// the block was allocated with. A NULL block is ignored.
weir_status weir_allocator_free(weir_allocator *allocator,
                                void *block,
                                size_t size,
                                size_t alignment);

/// Takes `size` bytes of the limit without a block, for memory that the host allocates elsewhere.
/// The call blocks for up to `timeout_ns`.
weir_status weir_allocator_reserve(weir_allocator *allocator, size_t size, int64_t timeout_ns);

/// Gives back reserved bytes that have no owner, in any portions. If `size` is more than is
/// reserved, it returns WEIR_INVALID_ARGUMENT and changes nothing.
weir_status weir_allocator_release(weir_allocator *allocator, size_t size);

/* ----------------------------------------------------------------------------------------------
 * Owners
 *
 * An owner stands for one request or batch. Once it holds memory, it is not queued behind others.
 * It counts as blocked while a request of its own waits.
 *
 * When blocked and idle owners hold all the memory that is in use, none can be freed, so Weir does
 * not let them wait out their timeouts. The least urgent blocked holder, and among equals the
 * youngest, gets WEIR_ROLL_BACK. It should free everything and start again, as the same owner so
 * that it keeps its age. An owner that has no other to wait for gets WEIR_SPLIT. It should free
 * everything and try with less.
 *
 * Memory without an owner might be freed at any moment, so while there is any, nobody gets either
 * status. Put memory that stays, such as weights, under an idle owner.
 * ---------------------------------------------------------------------------------------------- */

/// The request or batch that memory is held for.
typedef struct weir_owner weir_owner;

typedef struct weir_owner_options {
    uint32_t struct_size;
    /// Its requests are served before those of a lower urgency, and it is rolled back after their
    /// owners. It may be negative.
    int32_t urgency;
    /// The state dump and the messages of failures show its first 64 bytes.
    const char *name;
} weir_owner_options;

typedef struct weir_owner_stats {
    uint32_t struct_size;
    /// The bytes of its blocks and reservations.
    uint64_t bytes_in_use;
    /// The most that it has held at once.
    uint64_t peak_bytes;
    uint64_t reserved_bytes;
    /// Its requests that wait now.
    uint64_t waiters;
} weir_owner_stats;

/// Creates an owner, which is younger than all before it. The caller must destroy it.
weir_status weir_owner_create(weir_allocator *allocator,
                              const weir_owner_options *options,
                              weir_owner **owner);

/// Ends its waiting and later requests with WEIR_CANCELLED. Frees and releases still work.
weir_status weir_owner_close(weir_owner *owner);

/// Closes the owner and gives up the handle. It frees nothing: what the owner still holds has no
/// owner from then on, and goes back through weir_allocator_free and weir_allocator_release.
void weir_owner_destroy(weir_owner *owner);

/// Does what weir_allocator_allocate does, for this owner.
weir_status weir_owner_allocate(weir_owner *owner,
                                size_t size,
                                size_t alignment,
                                int64_t timeout_ns,
                                void **block);

/// Does what weir_allocator_free does, for a block of this owner's.
weir_status weir_owner_free(weir_owner *owner, void *block, size_t size, size_t alignment);

/// Does what weir_allocator_reserve does, for this owner.
weir_status weir_owner_reserve(weir_owner *owner, size_t size, int64_t timeout_ns);

/// Does what weir_allocator_release does, for bytes that this owner reserved.
weir_status weir_owner_release(weir_owner *owner, size_t size);

/// Says whether the owner is idle. An idle owner will free nothing soon, so nobody waits for it.
/// Being idle does not make it roll back. `idle` is a boolean.
weir_status weir_owner_set_idle(weir_owner *owner, uint32_t idle);

/// Fills `stats`.
weir_status weir_owner_get_stats(const weir_owner *owner, weir_owner_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * Requests with an urgency or a callback
 * ---------------------------------------------------------------------------------------------- */

/// Any request for memory. What it gets goes back through its owner if it has one, and otherwise
/// through the allocator.
typedef struct weir_memory_request {
    uint32_t struct_size;
    /// A higher urgency is served first. Default: the owner's, or 0.
    int32_t urgency;
    /// A boolean. If it is set, this is a reservation, which has no block and no alignment.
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
                                   const weir_memory_request *request,
                                   int64_t timeout_ns,
                                   void **block);

/// Makes a request without waiting for memory. The first attempt, and reclaiming, happen on this
/// thread. If the request fails without having waited, the call returns that status. Otherwise it
/// returns WEIR_OK, and `done` runs exactly once:
///   - on this thread, before the call returns, if the memory is there;
///   - on a thread that cancels the request, closes its owner or allocator, or lowers the limit;
///   - or else on one of Weir's threads, where several requests' callbacks can run at once.
///
/// `ticket` may be NULL. It is set before `done` can run.
weir_status weir_allocator_request_async(weir_allocator *allocator,
                                         const weir_memory_request *request,
                                         int64_t timeout_ns,
                                         weir_memory_fn done,
                                         void *context,
                                         weir_ticket *ticket);

/// Cancels a request of weir_allocator_request_async. On WEIR_OK, its callback gets WEIR_CANCELLED.
/// That happens during this call, unless another thread is making the request's attempt or this
/// thread is in a callback, which must finish first. WEIR_NOT_FOUND means that it has ended already.
weir_status weir_allocator_cancel(weir_allocator *allocator,
                                  weir_ticket ticket);

/* ==============================================================================================
 * Barriers: keeping workers in step while some leave, repeat themselves or die.
 *
 * The barrier, the coordinator and the monitor share these rules.
 *
 * Members. The host chooses their ids. An unknown id gives WEIR_NOT_FOUND, and harms no round. An
 * object has at most 65,536 members and 1,048,576 waits at a time, and the next gets WEIR_FULL.
 *
 * Rounds. They are numbered from 1. An arrival with WEIR_THIS_ROUND counts in the running round,
 * and a second one there gives WEIR_INVALID_STATE. An arrival that names its round can be repeated
 * safely, as after a lost reply: it counts once, and gets that round's result. A member who joined
 * after that round gets WEIR_EXPIRED.
 *
 * Waits. Each ends with WEIR_OK, WEIR_TIMEOUT (the caller's own), WEIR_CLOSED, or a status that
 * its function lists. A wait on behalf of a member ends with WEIR_REMOVED if that member leaves.
 * `result` may be NULL, and is filled whatever the status.
 *
 * Time. While the process is stopped, as by SIGSTOP or a debugger, no member can arrive. So that
 * time counts neither towards a round's limit nor towards a timeout.
 *
 * Callback forms. A function named `_async` starts the same wait and holds no thread. If it
 * returns WEIR_OK, `done` runs exactly once, perhaps before the function returns. It runs on the
 * thread whose call ended the wait, or on one of Weir's if the wait timed out. Weir's threads also
 * take over where other threads' callbacks could hold a call up: a call with any timeout but
 * WEIR_FOREVER runs none of them, and no call runs more than 16 that it did not cause directly.
 *
 * The callbacks that one event causes run one after another, so none may wait for another. Those
 * that a callback causes run once it returns, or once it blocks in Weir.
 *
 * `*ticket`, unless NULL, is written before `done` can run. The object's `cancel` ends that wait
 * with WEIR_CANCELLED, or returns WEIR_NOT_FOUND if `done` has run or is about to. Neither
 * `cancel` nor `destroy` waits for a callback on another thread. Neither a timeout nor `cancel`
 * withdraws a recorded arrival.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * Members and rounds
 * ---------------------------------------------------------------------------------------------- */

/// A member's id is any number but WEIR_NO_MEMBER.
typedef uint64_t weir_member_id;

/// Stands for the member in a wait or a request on nobody's behalf.
#define WEIR_NO_MEMBER 0xFFFFFFFFFFFFFFFF

/// Stands for the number of whichever round is running.
#define WEIR_THIS_ROUND 0

/// What a wait learns about its round.
typedef struct weir_round {
    uint32_t struct_size;
    /// Boolean: whether members joined or left since the last round that all completed.
    uint32_t membership_changed;
    /// This is 0 if the call was refused, or ended for a reason that concerns no round.
    uint64_t number;
    /// How many members count in the round.
    size_t member_count;
    /// With WEIR_TIMEOUT and WEIR_MEMBERS_MISSING, this lists those who had not arrived, in
    /// ascending order. Weir owns the array. It lasts until the callback returns, or until this
    /// thread's next call that fills a weir_round.
    const weir_member_id *missing;
    size_t missing_count;
    /// How many more are missing. Only a member's own timeout leaves any out: it lists at most 64.
    size_t unlisted_count;
} weir_round;

/// Completes a wait with what its blocking form would give; weir_last_error() has the message.
/// `round` is never NULL, and lasts for the call.
typedef void (*weir_round_fn)(void *context, weir_status status, const weir_round *round);

/* ----------------------------------------------------------------------------------------------
 * The barrier
 *
 * A round ends when every member has arrived, or when it passes its time limit. All who wait for
 * it get the same verdict, and the next round starts. A round in which all have arrived is a
 * success even if the barrier is closed at once, so the first thread back may destroy it.
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_barrier weir_barrier;

/// Runs once for each round in which all arrived, before anybody is released, on the thread whose
/// call completed the round. It sees what members wrote before arriving, and they see what it
/// writes. Two never run at once. It must not wait for its own barrier.
typedef void (*weir_step_fn)(void *context, const weir_round *round);

/// How to make a barrier.
typedef struct weir_barrier_options {
    uint32_t struct_size;
    /// Boolean: whether those who miss the time limit are made to leave.
    uint32_t evict_missing;
    /// Metrics, traces and the state dump show this name. NULL means "barrier".
    const char *name;
    /// These are the first members, and more can join. NULL means 0 to member_count - 1.
    const weir_member_id *members;
    size_t member_count;
    /// How long a round may last, from its first arrival. 0 means no limit.
    int64_t round_limit_ns;
    /// The completion step, or NULL.
    weir_step_fn on_complete;
    void *context;
    weir_destroy_fn destroy_context;
} weir_barrier_options;

/// A barrier at one moment, and its counts since creation.
typedef struct weir_barrier_stats {
    uint32_t struct_size;
    /// The running round.
    uint64_t round;
    /// The members who count in that round.
    uint64_t members;
    /// The members who count only from a later round.
    uint64_t joiners;
    /// The members who count and have arrived.
    uint64_t arrived;
    /// The time since the round's first arrival. It is 0 before that, and after a close.
    uint64_t open_ns;
    /// Rounds in which all arrived.
    uint64_t completed_rounds;
    /// Rounds that passed their time limit.
    uint64_t overdue_rounds;
    /// Rounds that ended because all had left.
    uint64_t abandoned_rounds;
    /// Who most recently came last, or WEIR_NO_MEMBER.
    weir_member_id last_member;
    /// How long the ended waits lasted, including those that ended at once.
    weir_histogram wait_ns;
} weir_barrier_stats;

/// Makes a barrier, which the caller owns.
weir_status weir_barrier_create(const weir_barrier_options *options, weir_barrier **barrier);

/// Ends every wait with WEIR_CLOSED, and refuses arrivals. Those whose round is in its completion
/// step get WEIR_OK once that returns.
weir_status weir_barrier_close(weir_barrier *barrier);

/// Closes the barrier and frees it.
void weir_barrier_destroy(weir_barrier *barrier);

/// Adds a member. It counts from `*first_round`: the running round if nobody has arrived in it,
/// else the next. It may arrive at once either way. `first_round` may be NULL. An id that is taken
/// gives WEIR_ALREADY_EXISTS.
weir_status weir_barrier_join(weir_barrier *barrier, weir_member_id member, uint64_t *first_round);

/// Removes a member, and withdraws its arrival. This may complete the round. Any thread may do it,
/// so it also evicts. Leaving twice gives WEIR_NOT_FOUND, and changes nothing.
weir_status weir_barrier_leave(weir_barrier *barrier, weir_member_id member);

/// Records an arrival without waiting. `*arrived_in`, unless NULL, is the round to wait for.
/// It returns WEIR_INVALID_STATE if the member has arrived already, or if `round` is neither
/// finished nor the one that the member is due in.
weir_status weir_barrier_arrive(weir_barrier *barrier,
                                weir_member_id member,
                                uint64_t round,
                                uint64_t *arrived_in);

/// Blocks until `round` has ended. A member names the round in which it arrived. WEIR_NO_MEMBER may
/// wait for any round, or WEIR_THIS_ROUND.
///
/// It returns WEIR_MEMBERS_MISSING if the round passed its limit, and WEIR_NO_MEMBERS if all have
/// left. A finished round answers at once. After 256 later rounds that failed or changed members it
/// is forgotten, and gives WEIR_EXPIRED.
weir_status weir_barrier_wait(weir_barrier *barrier,
                              weir_member_id member,
                              uint64_t round,
                              int64_t timeout_ns,
                              weir_round *result);

/// The callback form of weir_barrier_wait.
weir_status weir_barrier_wait_async(weir_barrier *barrier,
                                    weir_member_id member,
                                    uint64_t round,
                                    int64_t timeout_ns,
                                    weir_round_fn done,
                                    void *context,
                                    weir_ticket *ticket);

/// Does weir_barrier_arrive and weir_barrier_wait in one call. After WEIR_TIMEOUT the arrival
/// stands. To wait on, call again with `result->number` as the round.
weir_status weir_barrier_arrive_and_wait(weir_barrier *barrier,
                                         weir_member_id member,
                                         uint64_t round,
                                         int64_t timeout_ns,
                                         weir_round *result);

/// The callback form of weir_barrier_arrive_and_wait. If the call fails, no arrival is recorded.
weir_status weir_barrier_arrive_and_wait_async(weir_barrier *barrier,
                                               weir_member_id member,
                                               uint64_t round,
                                               int64_t timeout_ns,
                                               weir_round_fn done,
                                               void *context,
                                               weir_ticket *ticket);

/// Ends a callback wait with WEIR_CANCELLED. It returns WEIR_NOT_FOUND if the wait has ended.
weir_status weir_barrier_cancel(weir_barrier *barrier, weir_ticket ticket);

/// Fills `stats`.
weir_status weir_barrier_get_stats(const weir_barrier *barrier, weir_barrier_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * The coordinator: phases
 *
 * A coordinator is the server's side of a parameter server, without a transport. It has named
 * phases, of which at most one is open. An unknown name gives WEIR_NOT_FOUND.
 *
 * In each round the server opens "send", waits for its arrivals and updates. Then it opens "get",
 * waits for its arrivals and starts the next round. A member dispatches a request to "send" and
 * arrives in it, and then does the same with "get".
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_coordinator weir_coordinator;

/// How to make a coordinator.
typedef struct weir_coordinator_options {
    uint32_t struct_size;
    /// Metrics, traces and the state dump show this name. NULL means "coordinator".
    const char *name;
    /// These are the first members, and more can join. NULL means 0 to member_count - 1.
    const weir_member_id *members;
    size_t member_count;
} weir_coordinator_options;

/// A coordinator at one moment, and its counts since creation.
typedef struct weir_coordinator_stats {
    uint32_t struct_size;
    /// Waits of every sort that have not ended.
    uint64_t waiters;
    /// The running round.
    uint64_t round;
    /// The members who count in that round.
    uint64_t members;
    /// The members who count only from a later round.
    uint64_t joiners;
    /// The members who count and have arrived in the open phase.
    uint64_t arrived;
    /// The time since the round's first arrival. It is 0 before that, and after a close.
    uint64_t open_ns;
    /// Rounds in which all arrived in each phase that anybody arrived in.
    uint64_t completed_rounds;
    /// Rounds that ended otherwise.
    uint64_t abandoned_rounds;
    /// Who most recently came last, or WEIR_NO_MEMBER.
    weir_member_id last_member;
    /// How long the ended waits lasted, including those that ended at once.
    weir_histogram wait_ns;
    /// The variables that are published.
    uint64_t variables;
    uint64_t running_handlers;
    uint64_t failed_handlers;
    /// How long the handlers ran that have returned.
    weir_histogram handler_ns;
} weir_coordinator_stats;

/// What weir_coordinator_wait waits for.
typedef uint32_t weir_until;

/// The phase is open.
#define WEIR_UNTIL_OPEN 0

/// Every member has arrived in the phase. WEIR_TIMEOUT names the missing. The wait gives
/// WEIR_NO_MEMBERS if nobody counts in this round, even if joiners wait for the next.
#define WEIR_UNTIL_ARRIVED 1

/// None of the phase's handlers is running, and no request that passed its gate is left.
#define WEIR_UNTIL_IDLE 2

/// Every member has marked the variable read. It fails as WEIR_UNTIL_ARRIVED does. It also gives
/// WEIR_NOT_FOUND if the variable is not published, and WEIR_REMOVED if it is withdrawn meanwhile.
#define WEIR_UNTIL_READ 3

/// Makes a coordinator, which the caller owns. No phase is open.
weir_status weir_coordinator_create(const weir_coordinator_options *options,
                                    weir_coordinator **coordinator);

/// Ends every wait with WEIR_CLOSED, and refuses new calls. Requests that hold a slot still run.
weir_status weir_coordinator_close(weir_coordinator *coordinator);

/// Closes the coordinator and frees it.
void weir_coordinator_destroy(weir_coordinator *coordinator);

/// Adds a member. It counts from `*first_round`: the running round if nobody has arrived in it and
/// none of its phases has closed, else the next. Until then its arrivals and gated requests wait.
/// `first_round` may be NULL. An id that is taken gives WEIR_ALREADY_EXISTS.
weir_status weir_coordinator_join(weir_coordinator *coordinator,
                                  weir_member_id member,
                                  uint64_t *first_round);

/// Removes a member, and withdraws its arrivals. Any thread may do it, so it also evicts. The id
/// may join again. Leaving twice gives WEIR_NOT_FOUND, and changes nothing.
weir_status weir_coordinator_leave(weir_coordinator *coordinator, weir_member_id member);

/// Gives how many members have left since this was last called. A new round does not clear it.
weir_status weir_coordinator_take_departures(weir_coordinator *coordinator, uint64_t *count);

/// Closes the open phase and opens `phase`, or none if it is NULL. Whoever waits for it now gets
/// through, however briefly it is open. To wait for the closed phase's handlers, use
/// WEIR_UNTIL_IDLE.
weir_status weir_coordinator_open(weir_coordinator *coordinator, const char *phase);

/// Clears the arrivals in all phases, and starts the next round, whose number goes to `*round`
/// unless that is NULL. The open phase stays open.
weir_status weir_coordinator_next_round(weir_coordinator *coordinator, uint64_t *round);

/// Blocks until `until` holds for `name`, which is a phase or, for WEIR_UNTIL_READ, a variable.
weir_status weir_coordinator_wait(weir_coordinator *coordinator,
                                  weir_until until,
                                  const char *name,
                                  int64_t timeout_ns,
                                  weir_round *result);

/// The callback form of weir_coordinator_wait.
weir_status weir_coordinator_wait_async(weir_coordinator *coordinator,
                                        weir_until until,
                                        const char *name,
                                        int64_t timeout_ns,
                                        weir_round_fn done,
                                        void *context,
                                        weir_ticket *ticket);

/// Blocks until `phase` is open and records the member's arrival, in one step. It does not wait for
/// the other members. If it fails, no arrival is recorded.
///
/// Naming the next round waits for that round too. Repeating a recorded arrival of this round or
/// the last gives WEIR_OK at once. Any other arrival for a finished round gives WEIR_EXPIRED.
weir_status weir_coordinator_arrive(weir_coordinator *coordinator,
                                    const char *phase,
                                    weir_member_id member,
                                    uint64_t round,
                                    int64_t timeout_ns,
                                    weir_round *result);

/// The callback form of weir_coordinator_arrive.
weir_status weir_coordinator_arrive_async(weir_coordinator *coordinator,
                                          const char *phase,
                                          weir_member_id member,
                                          uint64_t round,
                                          int64_t timeout_ns,
                                          weir_round_fn done,
                                          void *context,
                                          weir_ticket *ticket);

/// Blocks until there are at least `count` members, joiners included.
weir_status weir_coordinator_wait_members(weir_coordinator *coordinator,
                                          size_t count,
                                          int64_t timeout_ns,
                                          weir_round *result);

/// The callback form of weir_coordinator_wait_members.
weir_status weir_coordinator_wait_members_async(weir_coordinator *coordinator,
                                                size_t count,
                                                int64_t timeout_ns,
                                                weir_round_fn done,
                                                void *context,
                                                weir_ticket *ticket);

/// Ends a callback wait with WEIR_CANCELLED. It returns WEIR_NOT_FOUND if the wait has ended.
weir_status weir_coordinator_cancel(weir_coordinator *coordinator, weir_ticket ticket);

/// Fills `stats`.
weir_status weir_coordinator_get_stats(const weir_coordinator *coordinator,
                                       weir_coordinator_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * The coordinator: requests
 * ---------------------------------------------------------------------------------------------- */

/// Handles a request. It returns WEIR_OK; anything else makes the dispatch WEIR_HOST_ERROR, with
/// the message of weir_fail.
typedef weir_status (*weir_request_fn)(void *context, weir_member_id member, void *request);

/// How to make a phase, and handle its requests.
typedef struct weir_phase_options {
    uint32_t struct_size;
    /// Boolean: whether its requests wait until it is open.
    uint32_t gated;
    /// The name is required.
    const char *name;
    /// How many of its handlers may run at once. 0 means no limit.
    size_t max_running;
    /// A phase whose handler is NULL takes no requests.
    weir_request_fn handler;
    void *context;
    weir_destroy_fn destroy_context;
} weir_phase_options;

/// Adds a phase, for as long as the coordinator lasts. It returns WEIR_ALREADY_EXISTS if the name
/// is taken, and WEIR_FULL past 1,024 phases.
weir_status weir_coordinator_add_phase(weir_coordinator *coordinator,
                                       const weir_phase_options *options);

/// Blocks until the phase's gate is open and a slot is free, then runs its handler with `request`
/// on this thread. Slots go to the oldest request first. The timeout covers only the wait. The
/// handler has run if, and only if, the status is WEIR_OK or WEIR_HOST_ERROR. `request` stays the
/// caller's.
///
/// `member` may be WEIR_NO_MEMBER. A request that names a finished round gets WEIR_EXPIRED, and a
/// gated one that names the next round waits for it. Requests are not arrivals, so one that is sent
/// twice runs twice.
weir_status weir_coordinator_dispatch(weir_coordinator *coordinator,
                                      const char *phase,
                                      weir_member_id member,
                                      uint64_t round,
                                      void *request,
                                      int64_t timeout_ns,
                                      weir_round *result);

/// The callback form of weir_coordinator_dispatch. `request` must last until `done`. Once the
/// request has its slot, the handler and then `done` run on one of Weir's threads, so up to
/// `max_running` handlers run at once and no call waits for them. Weir starts such threads as they
/// are needed, up to 1,024.
///
/// There is one exception. If `max_running` is 1 and the thread that made the request also lets it
/// through, the handler runs on that thread. So a host with one thread can keep its handlers there.
weir_status weir_coordinator_dispatch_async(weir_coordinator *coordinator,
                                            const char *phase,
                                            weir_member_id member,
                                            uint64_t round,
                                            void *request,
                                            int64_t timeout_ns,
                                            weir_round_fn done,
                                            void *context,
                                            weir_ticket *ticket);

/* ----------------------------------------------------------------------------------------------
 * The coordinator: variables
 *
 * The owner publishes a value and waits for its readers. Each member waits for the value, reads it
 * and marks it read. Then the owner withdraws it. Weir never reads through the host's pointers.
 * ---------------------------------------------------------------------------------------------- */

/// What to publish.
typedef struct weir_variable_options {
    uint32_t struct_size;
    /// The name is required.
    const char *name;
    /// The phase that serves it, or NULL.
    const char *phase;
    void *data;
    size_t size;
    void *context;
    /// This runs once the variable is withdrawn, or the coordinator destroyed, and no
    /// weir_variable_fn is still looking at it.
    weir_destroy_fn destroy_context;
} weir_variable_options;

/// A published variable. It is all zero if the call failed. The host's pointers stay valid for as
/// long as the host keeps them so, which is usually until it has waited for the readers.
typedef struct weir_variable {
    uint32_t struct_size;
    /// It rises with each publication on this coordinator, from 1.
    uint64_t version;
    /// This is NULL if it has no phase. The text lasts as long as the coordinator.
    const char *phase;
    void *data;
    size_t size;
    void *context;
} weir_variable;

/// Completes a wait for a variable. `variable` is never NULL, and lasts for the call; until that
/// returns, the variable's `destroy_context` does not run.
typedef void (*weir_variable_fn)(void *context, weir_status status, const weir_variable *variable);

/// Publishes a variable, and ends the waits for it. `version` may be NULL. It returns
/// WEIR_ALREADY_EXISTS if the name is published, and WEIR_FULL past 65,536 variables.
weir_status weir_coordinator_publish(weir_coordinator *coordinator,
                                     const weir_variable_options *options,
                                     uint64_t *version);

/// Fills `variable`. It returns WEIR_NOT_FOUND if the name is not published.
weir_status weir_coordinator_get_variable(const weir_coordinator *coordinator,
                                          const char *name,
                                          weir_variable *variable);

/// Blocks until `name` is published with a version above `after_version`, and fills `variable`.
/// Pass the version last read, or 0. It gives WEIR_REMOVED if that was withdrawn before this thread
/// woke.
weir_status weir_coordinator_wait_variable(weir_coordinator *coordinator,
                                           const char *name,
                                           uint64_t after_version,
                                           int64_t timeout_ns,
                                           weir_variable *variable);

/// The callback form of weir_coordinator_wait_variable.
weir_status weir_coordinator_wait_variable_async(weir_coordinator *coordinator,
                                                 const char *name,
                                                 uint64_t after_version,
                                                 int64_t timeout_ns,
                                                 weir_variable_fn done,
                                                 void *context,
                                                 weir_ticket *ticket);

/// Records that a member has read a variable. With `version` 0 a second mark gives
/// WEIR_INVALID_STATE. A mark that names its version can be repeated, and never counts for a later
/// one. An absent name gives WEIR_NOT_FOUND, and creates nothing.
weir_status weir_coordinator_mark_read(weir_coordinator *coordinator,
                                       const char *name,
                                       weir_member_id member,
                                       uint64_t version);

/// Withdraws a variable, whose name can then be published again. Waits for its readers end with
/// WEIR_REMOVED. Waits for a later version go on.
weir_status weir_coordinator_withdraw(weir_coordinator *coordinator, const char *name);

/// Withdraws every variable.
weir_status weir_coordinator_withdraw_all(weir_coordinator *coordinator);

/* ----------------------------------------------------------------------------------------------
 * The monitor
 *
 * Rounds alternate between two kinds. A receive round ends when all members have arrived. A send
 * round then waits for the server, which updates and signals. A round that passes its time limit
 * is WEIR_MEMBERS_MISSING for all; no update is due, and the next round is of the same kind.
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_monitor weir_monitor;

/// The kind of a monitor's round.
typedef uint32_t weir_round_kind;

/// Members read what the server has.
#define WEIR_ROUND_RECEIVE 0

/// Members have sent, and the server updates.
#define WEIR_ROUND_SEND 1

/// How to make a monitor.
typedef struct weir_monitor_options {
    uint32_t struct_size;
    weir_round_kind first_kind;
    /// Metrics, traces and the state dump show this name. NULL means "monitor".
    const char *name;
    /// These are the first members, and more can join. NULL means 0 to member_count - 1.
    const weir_member_id *members;
    /// There must be at least 1.
    size_t member_count;
    /// How long a round may last, from its first arrival to its last. 0 means 120 seconds, and
    /// WEIR_FOREVER no limit.
    int64_t round_limit_ns;
    /// Boolean: whether those who miss the time limit are made to leave.
    uint32_t evict_missing;
    /// This must be 0.
    uint32_t reserved;
} weir_monitor_options;

/// A monitor at one moment, and its counts since creation.
typedef struct weir_monitor_stats {
    uint32_t struct_size;
    /// The kind of the running round.
    weir_round_kind kind;
    /// Boolean: whether an update is due, because all have sent and the server has not signalled.
    uint32_t ready;
    /// The members' and the server's waits that have not ended.
    uint64_t waiters;
    /// The running round.
    uint64_t round;
    /// The members who count in that round.
    uint64_t members;
    /// The members who count only from a later round.
    uint64_t joiners;
    /// The members who count and have arrived.
    uint64_t arrived;
    /// The time since the round's first arrival. It is 0 before that, and after a close.
    uint64_t open_ns;
    /// Rounds in which all arrived.
    uint64_t completed_rounds;
    /// Rounds that passed their time limit.
    uint64_t overdue_rounds;
    /// Rounds that ended by a reset, or because all had left.
    uint64_t abandoned_rounds;
    /// Who most recently came last, or WEIR_NO_MEMBER.
    weir_member_id last_member;
    /// How long the ended waits lasted, including those that ended at once.
    weir_histogram wait_ns;
} weir_monitor_stats;

/// Makes a monitor, which the caller owns.
weir_status weir_monitor_create(const weir_monitor_options *options, weir_monitor **monitor);

/// Ends every wait with WEIR_CLOSED, also those of members whose update is under way.
weir_status weir_monitor_close(weir_monitor *monitor);

/// Closes the monitor and frees it.
void weir_monitor_destroy(weir_monitor *monitor);

/// Adds a member. It counts from the next round of the first kind that nobody has arrived in, so it
/// starts its loop as every member does. That round is `*first_round` or later, and its first
/// arrival may name `*first_round` either way. `first_round` may be NULL. An id that is taken
/// gives WEIR_ALREADY_EXISTS.
weir_status weir_monitor_join(weir_monitor *monitor, weir_member_id member, uint64_t *first_round);

/// Removes a member, and withdraws its arrival unless an update is due. Leaving twice gives
/// WEIR_NOT_FOUND, and changes nothing.
weir_status weir_monitor_leave(weir_monitor *monitor, weir_member_id member);

/// Starts a new round with these members, given as in the options. Members who are waiting get
/// WEIR_CANCELLED; a server that is waiting goes on.
weir_status weir_monitor_reset(weir_monitor *monitor,
                               const weir_member_id *members,
                               size_t member_count,
                               weir_round_kind first_kind);

/// Arrives, and blocks until the round has ended. An arrival of the other kind first waits for its
/// turn. It returns WEIR_OK if the round was valid, and WEIR_MEMBERS_MISSING if not.
///
/// After WEIR_TIMEOUT an arrival that had its turn stands. To wait on, call again with
/// `result->number` as the round. Finished rounds are remembered as a barrier's are. Naming a
/// round of the other kind gives WEIR_INVALID_STATE, unless that round has failed.
weir_status weir_monitor_arrive_and_wait(weir_monitor *monitor,
                                         weir_round_kind kind,
                                         weir_member_id member,
                                         uint64_t round,
                                         int64_t timeout_ns,
                                         weir_round *result);

/// The callback form of weir_monitor_arrive_and_wait.
weir_status weir_monitor_arrive_and_wait_async(weir_monitor *monitor,
                                               weir_round_kind kind,
                                               weir_member_id member,
                                               uint64_t round,
                                               int64_t timeout_ns,
                                               weir_round_fn done,
                                               void *context,
                                               weir_ticket *ticket);

/// Blocks until an update is due, which it stays until weir_monitor_signal. It also ends with
/// WEIR_MEMBERS_MISSING if a round passes its limit meanwhile, and with WEIR_NO_MEMBERS.
weir_status weir_monitor_wait_ready(weir_monitor *monitor, int64_t timeout_ns, weir_round *result);

/// The callback form of weir_monitor_wait_ready.
weir_status weir_monitor_wait_ready_async(weir_monitor *monitor,
                                          int64_t timeout_ns,
                                          weir_round_fn done,
                                          void *context,
                                          weir_ticket *ticket);

/// Says that the update for `round` is done, and releases its members. It returns
/// WEIR_INVALID_STATE if no update is due for that round.
weir_status weir_monitor_signal(weir_monitor *monitor, uint64_t round);

/// Ends a callback wait with WEIR_CANCELLED. It returns WEIR_NOT_FOUND if the wait has ended.
weir_status weir_monitor_cancel(weir_monitor *monitor, weir_ticket ticket);

/// Fills `stats`.
weir_status weir_monitor_get_stats(const weir_monitor *monitor, weir_monitor_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * The blocking queue
 *
 * The queue is bounded and first in, first out, for any number of producers and consumers. An item
 * is any pointer-sized value, NULL too. An accepted item ends exactly once: it is popped, or given
 * to `on_drop`. Whoever has popped the last item may destroy the queue before that item's push has
 * returned.
 *
 * Sleeping threads and callback waits are served oldest first, although a blocking call that need
 * not sleep may pass them. Each side can have 1,048,576 waits, and the next is WEIR_FULL. The
 * callback forms follow the same rules as those of the barriers.
 * ---------------------------------------------------------------------------------------------- */

/// A bounded queue.
typedef struct weir_queue weir_queue;

/// How to make a queue.
typedef struct weir_queue_options {
    uint32_t struct_size;
    /// From 1 to 16,777,216. Creation allocates up to 32 bytes for each item that fits.
    uint32_t capacity;
    /// Metrics, traces and the state dump show this name. NULL means "queue".
    const char *name;
    /// Takes each item that will never be popped. It gets WEIR_CANCELLED on the thread that clears
    /// the queue, or WEIR_CLOSED on the last thread to leave a destroyed one. It may be NULL.
    weir_drop_fn on_drop;
    void *context;
    weir_destroy_fn destroy_context;
} weir_queue_options;

/// A queue's figures.
typedef struct weir_queue_stats {
    uint32_t struct_size;
    /// The items that are queued now.
    uint64_t items;
    uint64_t capacity;
    /// The threads that sleep now, and the callbacks that wait. A thread that spins is not counted.
    uint64_t blocked_pushers;
    uint64_t blocked_poppers;
    /// The rest are totals since creation. These count the items accepted, popped and cleared.
    uint64_t pushed;
    uint64_t popped;
    uint64_t dropped;
    /// The pushes that found no room in time.
    uint64_t refused;
    /// How long threads slept and callbacks waited. A call that did neither is not counted.
    weir_histogram push_wait_ns;
    weir_histogram pop_wait_ns;
} weir_queue_stats;

/// Completes a push or a pop with what its blocking form would give. `item` is now the callback's:
/// it is the item that a pop has taken, or that a push could not add. Otherwise it is NULL.
typedef void (*weir_item_fn)(void *context, weir_status status, void *item);

/// Makes a queue, which the caller owns.
weir_status weir_queue_create(const weir_queue_options *options, weir_queue **queue);

/// Refuses further pushes, blocked ones too. What is queued can still be popped; after that, pops
/// get WEIR_CLOSED.
weir_status weir_queue_close(weir_queue *queue);

/// Closes the queue, gives what is left in it to `on_drop`, and frees it.
void weir_queue_destroy(weir_queue *queue);

/// Adds an item, and blocks while the queue is full. It returns WEIR_FULL if it finds no room in
/// time, and WEIR_CLOSED after a close. An item that is refused stays the caller's.
weir_status weir_queue_push(weir_queue *queue, void *item, int64_t timeout_ns);

/// The callback form of weir_queue_push. Such pushes add their items in the order of the calls. If
/// the call itself fails, the item stays the caller's.
weir_status weir_queue_push_async(weir_queue *queue,
                                  void *item,
                                  int64_t timeout_ns,
                                  weir_item_fn done,
                                  void *context,
                                  weir_ticket *ticket);

/// Takes the oldest item, and blocks while the queue is empty. It returns WEIR_TIMEOUT if no item
/// comes in time, and WEIR_CLOSED once the queue is both closed and empty.
weir_status weir_queue_pop(weir_queue *queue, int64_t timeout_ns, void **item);

/// The callback form of weir_queue_pop.
weir_status weir_queue_pop_async(weir_queue *queue,
                                 int64_t timeout_ns,
                                 weir_item_fn done,
                                 void *context,
                                 weir_ticket *ticket);

/// Ends a callback wait with WEIR_CANCELLED, so that it neither adds nor takes an item. It returns
/// WEIR_NOT_FOUND if the wait has ended already.
weir_status weir_queue_cancel(weir_queue *queue, weir_ticket ticket);

/// Gives the oldest items to `on_drop`, as many as were queued when it began, and wakes blocked
/// pushers. `*count`, unless NULL, is how many.
weir_status weir_queue_clear(weir_queue *queue, size_t *count);

/// Returns how many items are queued, or 0 if `queue` is NULL.
size_t weir_queue_size(const weir_queue *queue);

/// Fills `stats`.
weir_status weir_queue_get_stats(const weir_queue *queue, weir_queue_stats *stats);

/* ==============================================================================================
 * Interceptors: actors, and pipelines with bounded work in flight (docs/interceptors.md)
 *
 * An interceptor has an id, a bounded mailbox and a handler. A graph declares a task node for each
 * interceptor, and the edges between them. A carrier makes the interceptors of one process, which
 * is called a rank, and runs them. A transport joins the carriers of several ranks.
 *
 * A handler never runs twice at once, and never inside a send. Messages from one sender to one
 * receiver keep their order. Each accepted message is handled once or released once.
 *
 * A callback here fails by returning any status but WEIR_OK. Its message is weir_last_error(),
 * which weir_fail() sets. If a handler, a firing or a transport fails, the run ends on every rank.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * Messages
 * ---------------------------------------------------------------------------------------------- */

/// The id of a node that is a source unless it names another type.
#define WEIR_SOURCE_ID -1

/// The id of a node that is a sink unless it names another type.
#define WEIR_SINK_ID -2

/// The id of no interceptor. It is the source of WEIR_MESSAGE_START, for example.
#define WEIR_NO_ID -3

typedef uint32_t weir_message_type;

/// The plain type of message. It and the host's own types need room in the mailbox. The six control
/// types below are never refused for lack of it.
#define WEIR_MESSAGE_DATA 0

/// The carrier's first message to every interceptor in every run.
#define WEIR_MESSAGE_START 1

/// An item for the consumer of an edge. It takes one of the edge's slots.
#define WEIR_MESSAGE_READY 2

/// The answer to a READY, with the same micro_batch. It gives the slot back.
#define WEIR_MESSAGE_USELESS 3

/// Weir never sends this type or the next two, and the host's own interceptors give them their
/// meaning. A carrier is stopped by weir_carrier_stop, and not by a message.
#define WEIR_MESSAGE_STOP 4

/// A control type for the host to use, like WEIR_MESSAGE_STOP.
#define WEIR_MESSAGE_ERROR 5

/// A control type for the host to use, like WEIR_MESSAGE_STOP.
#define WEIR_MESSAGE_RESET 6

/// This type and all above it are the host's own.
#define WEIR_MESSAGE_USER 16

/// The most bytes that a body without `release` can have.
#define WEIR_INLINE_BYTES 24

/// What a message carries. A struct of all zeroes is an empty body. This struct never grows.
///
/// If `release` is NULL, the bytes are copied. Otherwise they are a buffer, which is never copied
/// within a process, and which belongs to the one struct whose `release` is set. A call that takes
/// a body clears that field, and a call that refuses one leaves it as it was.
///
/// A callback that is given a body may keep it, either by sending it on, or by copying the struct
/// and clearing `release` in the original. Otherwise Weir releases the body when the callback
/// returns. Copied bytes last only until then.
typedef struct weir_body {
    const void *data;
    size_t size;
    /// Called once with `context`, on any thread, when the buffer is no longer needed.
    weir_destroy_fn release;
    void *context;
} weir_body;

typedef struct weir_message {
    uint32_t struct_size;
    /// A WEIR_MESSAGE_ constant, or the host's own from WEIR_MESSAGE_USER up.
    weir_message_type type;
    /// A send fills this in. A post passes on what the host wrote.
    int64_t source;
    int64_t destination;
    int64_t micro_batch;
    weir_body body;
} weir_message;

/// Releases a body that the caller owns, and leaves it empty. Takes NULL.
void weir_body_release(weir_body *body);

/* ----------------------------------------------------------------------------------------------
 * Firings: what the `fire` of a built-in node works on
 * ---------------------------------------------------------------------------------------------- */

/// One firing of a node. Only one thread may use it at a time. It lasts until `fire` returns or, if
/// it came from weir_firing_defer, until weir_firing_finish.
typedef struct weir_firing weir_firing;

/// A node's work. It runs on a thread of the carrier, never twice at once for one node.
typedef weir_status (*weir_fire_fn)(void *context, weir_firing *firing);

/// The host's own values, as it gave them to the node, the carrier and the run.
typedef struct weir_scopes {
    uint32_t struct_size;
    int32_t device;
    void *root;
    void *mini_batch;
    void *micro_batch;
} weir_scopes;

/// Returns the id of the node that fires.
int64_t weir_firing_id(const weir_firing *firing);

/// Returns how often the node has fired before in this run.
uint64_t weir_firing_number(const weir_firing *firing);

/// Returns the micro-batch of the first input, or the firing's number if there is none.
int64_t weir_firing_micro_batch(const weir_firing *firing);

/// Returns the number of inputs: one for each input edge, in the order of their declaration. A
/// sink, a cond and a serving source take one item at a time.
size_t weir_firing_input_count(const weir_firing *firing);

/// Fills `input`. Its body stays the firing's, so it has no `release`, and lasts until the finish.
weir_status weir_firing_get_input(const weir_firing *firing, size_t index, weir_message *input);

/// Fills `scopes` for the firing's micro-batch.
weir_status weir_firing_get_scopes(const weir_firing *firing, weir_scopes *scopes);

/// Takes the body that goes along every output edge. NULL is an empty one. A buffer is shared among
/// the edges, and not copied. Without this call, the first input's body goes on.
weir_status weir_firing_set_output(weir_firing *firing, weir_body *body);

/// Makes the body of input `index` the output.
weir_status weir_firing_pass_on(weir_firing *firing, size_t index);

/// For a cond's `fire`: sends the item along the loop edge. Without this call it takes the exit.
weir_status weir_firing_repeat(weir_firing *firing);

/// Makes a firing asynchronous. The firing moves to `*deferred`, which the caller owns and passes
/// to weir_firing_finish once. Meanwhile it keeps its inputs and slots, and the node fires again as
/// far as its edges allow. Items still go on in order. While a firing is deferred, its run does not
/// end, even by an abort.
weir_status weir_firing_defer(weir_firing *firing, weir_firing **deferred);

/// Finishes and frees a deferred firing, from any thread, even before `fire` has returned or
/// after the carrier is destroyed. Any `status` but WEIR_OK fails the run, with `message` if that
/// is not NULL. Does not block.
weir_status weir_firing_finish(weir_firing *firing, weir_status status, const char *message);

/* ----------------------------------------------------------------------------------------------
 * Graphs: task nodes and edges
 *
 * A node has a type that the host has registered, or one of these built-in types.
 *
 * "compute" fires while every input has an item and every output a free slot. It calls `fire`,
 * sends READY downstream, then USELESS upstream.
 *
 * "amplifier" is a compute node with filters on its count k of earlier firings.
 *
 * "source" emits micro-batches 0 to M - 1 within each edge's credit, or what the host submits.
 *
 * "sink" fires for each item of each input, and answers it. The run is complete when all
 * inputs of all sinks have given M.
 *
 * "cond" is a while loop whose `fire` is the predicate. It has one entry edge, whose buffer bounds
 * how many items are inside, a loop edge, a back edge, and exits. Items leave in their order.
 * ---------------------------------------------------------------------------------------------- */

/// The nodes and edges of all ranks. Each rank declares the same graph, of at most 2^20 nodes and
/// 2^22 edges. A carrier keeps what it needs, so later changes to the graph do not reach it.
typedef struct weir_graph weir_graph;

/// A task node, from which a carrier makes an interceptor.
typedef struct weir_node {
    uint32_t struct_size;
    uint32_t rank;
    /// 0 or more, WEIR_SOURCE_ID or WEIR_SINK_ID.
    int64_t id;
    /// A built-in or registered type. Default: "source" or "sink" for those two ids, and "compute"
    /// for all others.
    const char *type;
    /// Errors, metrics, traces and DOT show this name.
    const char *name;
    /// How often a built-in node fires in a run. A sink fires so often for each input. Default: the
    /// run's M for a sink and for a node without inputs, and otherwise as often as it can.
    uint64_t firings;
    /// An amplifier calls `fire` when k mod run_per_steps = run_at_offset. Default: 1 and 0.
    uint32_t run_per_steps;
    uint32_t run_at_offset;
    /// It sends down when (k + 1) mod send_down_per_steps = 0. Default: 1.
    uint32_t send_down_per_steps;
    /// It consumes and answers its inputs when (k + 1) mod reply_up_per_steps = 0. Default: 1.
    uint32_t reply_up_per_steps;
    /// Pins it to one of the carrier's threads, counted from 1. Default: any.
    uint32_t thread;
    /// Weir only hands this back, in weir_scopes.
    int32_t device;
    /// How many messages may wait for it from each rank, up to 2^30. A turn may have taken out as
    /// many again, or 255 if that is less. Default: 1024.
    uint32_t mailbox_capacity;
    /// Boolean: this source emits what weir_carrier_submit gives it.
    uint32_t serves;
    /// Boolean: posts from outside may move it. Without this, a pipeline that has nothing left to
    /// do is complete or stalled.
    uint32_t awaits_posts;
    /// What a built-in type does when it fires. Default: none, so that items pass through.
    weir_fire_fn fire;
    /// `fire` gets this, and a registered type may read it.
    void *context;
    weir_destroy_fn destroy_context;
} weir_node;

typedef uint32_t weir_edge_role;

/// An ordinary edge, or a cond's entry or exit.
#define WEIR_EDGE_PLAIN 0

/// From a cond into its loop.
#define WEIR_EDGE_LOOP 1

/// From the end of a loop back to its cond.
#define WEIR_EDGE_BACK 2

typedef struct weir_edge {
    uint32_t struct_size;
    weir_edge_role role;
    int64_t from;
    int64_t to;
    /// How many slots the edge has, from 1 to 2^30. There is no default. Each item holds a slot until
    /// the consumer has finished with it.
    uint64_t buffer;
} weir_edge;

/// Makes an empty graph.
weir_status weir_graph_create(weir_graph **graph);

/// Frees the graph. A node's context is destroyed once no carrier needs it either.
void weir_graph_destroy(weir_graph *graph);

/// Declares a node. Returns WEIR_ALREADY_EXISTS if its id is taken.
weir_status weir_graph_add_node(weir_graph *graph, const weir_node *node);

/// Declares an edge, once for both its ends. Those nodes may be added later. Returns
/// WEIR_ALREADY_EXISTS if there is already an edge from the same node to the same node.
weir_status weir_graph_add_edge(weir_graph *graph, const weir_edge *edge);

/// Fills `node` with the node that has this id, defaults included, or returns WEIR_NOT_FOUND. Its
/// strings last as long as the graph, and it has no destroy_context.
weir_status weir_graph_get_node(const weir_graph *graph, int64_t id, weir_node *node);

/// Gives the graph as Graphviz DOT, which the caller owns.
weir_status weir_graph_export_dot(const weir_graph *graph, weir_text **text);

/* ----------------------------------------------------------------------------------------------
 * Handlers: what an interceptor of the host's own type can do
 * ---------------------------------------------------------------------------------------------- */

/// The interceptor whose handler is running. Weir owns it, and it is valid only on that thread and
/// during that call.
typedef struct weir_interceptor weir_interceptor;

/// Handles one message, on a thread of the carrier. The message is the handler's to change, so it
/// can be given a new destination and sent on.
typedef weir_status (*weir_handler_fn)(void *state,
                                       weir_interceptor *interceptor,
                                       weir_message *message);

/// Sends a message with this interceptor as its source, and takes its body. It never blocks.
/// Returns WEIR_FULL if the destination has no room, WEIR_NOT_FOUND if the destination is unknown,
/// or WEIR_CLOSED if the run is being aborted. A built-in node takes only READY and USELESS, and
/// only along its edges.
weir_status weir_interceptor_send(weir_interceptor *interceptor, weir_message *message);

/// Replaces the handler, from the next message on. The state stays.
weir_status weir_interceptor_set_handler(weir_interceptor *interceptor, weir_handler_fn handler);

/// Returns the interceptor's id.
int64_t weir_interceptor_id(const weir_interceptor *interceptor);

/// Fills `node` with its task node, whose strings last as long as the interceptor.
weir_status weir_interceptor_get_node(const weir_interceptor *interceptor, weir_node *node);

/// Returns how many edges begin or end at the interceptor. The handler keeps their credit itself, so
/// it must send at most `buffer` READY messages along an edge before it has a USELESS back.
size_t weir_interceptor_edge_count(const weir_interceptor *interceptor);

/// Fills `edge` with one of those edges, which are in the order of their declaration.
weir_status weir_interceptor_get_edge(const weir_interceptor *interceptor,
                                      size_t index,
                                      weir_edge *edge);

/// Returns the M that this run was started with.
uint64_t weir_interceptor_micro_batches(const weir_interceptor *interceptor);

/// Fills `scopes` for one micro-batch of this run.
weir_status weir_interceptor_get_scopes(const weir_interceptor *interceptor,
                                        int64_t micro_batch,
                                        weir_scopes *scopes);

/// Does what weir_carrier_stop does, to this interceptor's carrier.
weir_status weir_interceptor_stop_carrier(weir_interceptor *interceptor, weir_close_mode mode);

/// Returns 1 if the run is draining or being aborted, else 0. Handlers that would keep each other
/// busy for ever must look at this, or a drain never ends.
uint32_t weir_interceptor_is_stopping(const weir_interceptor *interceptor);

/* ----------------------------------------------------------------------------------------------
 * Registries: the host's types of interceptor, by name
 * ---------------------------------------------------------------------------------------------- */

/// A set of types. Wherever a registry is asked for, NULL means the process's default one.
typedef struct weir_registry weir_registry;

/// Makes one interceptor's state, inside weir_carrier_create. The node lasts for the call. What
/// must be made on a pinned thread is made on WEIR_MESSAGE_START instead.
typedef weir_status (*weir_create_fn)(void *context, const weir_node *node, void **state);

typedef struct weir_interceptor_type {
    uint32_t struct_size;
    /// Required.
    const char *name;
    /// Default: the state is the node's context.
    weir_create_fn create;
    /// Required.
    weir_handler_fn handler;
    /// Frees what `create` made, when the carrier is destroyed.
    weir_destroy_fn destroy;
    /// `create` gets this.
    void *context;
    weir_destroy_fn destroy_context;
} weir_interceptor_type;

/// Makes a registry that knows only the built-in types.
weir_status weir_registry_create(weir_registry **registry);

/// Frees the registry. A type's context is destroyed after the last interceptor of that type.
void weir_registry_destroy(weir_registry *registry);

/// Registers a type. Returns WEIR_ALREADY_EXISTS if the name is taken or built in.
weir_status weir_registry_add(weir_registry *registry, const weir_interceptor_type *type);

/// Registers a type in the default registry, for code that runs before main and has nobody to
/// report to. If it fails, so does every weir_carrier_create with that registry, with the reason.
void weir_registry_add_at_load(const weir_interceptor_type *type);

/* ----------------------------------------------------------------------------------------------
 * Transports: the host's way from one rank to another
 *
 * A transport moves packets and need not understand them. Weir itself sees to credit, to errors,
 * stops and the end of a run, and to ranks that start a run at different times.
 * ---------------------------------------------------------------------------------------------- */

/// One rank's end of a transport. It serves one carrier in its life, and takes packets even before
/// that carrier exists.
typedef struct weir_transport weir_transport;

#define WEIR_PACKET_HEADER_BYTES 48

/// Both parts must arrive as they were sent. The header is the same on machines of either byte
/// order. This struct never grows.
typedef struct weir_packet {
    uint8_t header[WEIR_PACKET_HEADER_BYTES];
    weir_body body;
} weir_packet;

/// Queues a packet for another rank, and must not block. It is called on any thread, and on several
/// at once. It is also called from inside the carrier's and the transport's own functions, including
/// weir_transport_deliver and the destroy functions.
///
/// If one call for a rank returns before another begins, their packets must be delivered in that
/// order. The queue needs no limit of its own, since the edges' buffers and the mailboxes'
/// capacities bound it. The packet lasts for the call, and weir_body says how to keep its buffer.
/// A failure ends the run, and Weir then tries to tell every rank of it.
typedef weir_status (*weir_send_fn)(void *context, uint32_t rank, weir_packet *packet);

/// Lets a carrier without threads ask for packets, which suits a host whose one thread both reads
/// the link and runs the carrier. The carrier calls it inside a poll or a wait, when it has just run
/// out of work. So an answer from another rank is handled without a return to the host's loop.
///
/// It fills `packet` with the next one that has arrived and returns WEIR_OK, or else it returns
/// WEIR_TIMEOUT. It may spin for a few microseconds, but must not block. Any other status, or a
/// malformed packet, ends the run. Weir takes the body's buffer, and copied bytes must last until
/// the next call. Until the poll or the wait returns, no other thread may deliver a later packet of
/// the same sender.
typedef weir_status (*weir_receive_fn)(void *context, weir_packet *packet);

typedef struct weir_transport_options {
    uint32_t struct_size;
    /// This rank, counted from 0. Rank 0 decides when a run is over.
    uint32_t rank;
    /// Required: from 1 to 65,536. Every rank takes part in every run, even one without nodes.
    uint32_t rank_count;
    /// Required.
    weir_send_fn send;
    void *context;
    /// Runs once both the transport and its carrier are gone.
    weir_destroy_fn destroy_context;
    /// Optional. The host must still deliver whatever the carrier does not ask for.
    weir_receive_fn receive;
} weir_transport_options;

/// Makes a transport, to be named in a carrier's options.
weir_status weir_transport_create(const weir_transport_options *options,
                                  weir_transport **transport);

/// Frees the transport. Unless its carrier has been closed, this is also a weir_transport_fail.
void weir_transport_destroy(weir_transport *transport);

/// Hands over a packet from another rank, and takes its body. Deliver the packets of one sender one
/// after another. A packet for a run that has not started is kept, and one for a run that is over is
/// released. The call fails only if the packet is malformed or no memory is left.
///
/// It never blocks and never runs a handler. But it may call `send`, release callbacks, on_failure
/// and the `done` of a post, so hold no lock that those take.
weir_status weir_transport_deliver(weir_transport *transport,
                                   weir_packet *packet);

/// Reports that the transport is broken for good, as when a peer has died. The present run ends with
/// WEIR_HOST_ERROR and `message` on every rank that `send` still reaches, directly or through
/// others. No later run can start. This needs no carrier, so it also suits a set-up that has failed.
/// It does not block.
weir_status weir_transport_fail(weir_transport *transport,
                                const char *message);

/* ----------------------------------------------------------------------------------------------
 * Carriers: the interceptors of one rank, and the threads that run them
 *
 * Callback forms. A function named `_async` begins the same wait as the one without, and holds no
 * thread. A failure that takes no waiting is returned, and `done` is not called. Otherwise the
 * function returns WEIR_OK, and `done` runs exactly once: before the function returns, on the
 * thread that ended the wait, or on one of Weir's. weir_last_error() then has the message. It may
 * be holding up a thread of the carrier, so keep it brief. `*ticket`, unless NULL, is written before
 * `done` can run.
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_carrier weir_carrier;

typedef struct weir_carrier_options {
    uint32_t struct_size;
    /// How many threads the carrier starts, up to 1,024. With none, handlers run only inside
    /// weir_carrier_wait and weir_carrier_poll, and inside a post that would otherwise wait for its
    /// own thread to call those.
    uint32_t thread_count;
    /// Metrics, traces and dumps show this name. Default: "carrier".
    const char *name;
    /// Where the nodes' types are looked up. Default: the default registry.
    const weir_registry *registry;
    /// Gives the carrier its rank. Default: it is rank 0 of 1.
    weir_transport *transport;
    /// Weir only hands this back, in weir_scopes.
    void *root_scope;
    /// Tells an event loop that a carrier without threads has work, so that the loop calls
    /// weir_carrier_poll. It runs inside whichever call brings the work, on that thread.
    weir_ready_fn on_ready;
    void *context;
    weir_destroy_fn destroy_context;
} weir_carrier_options;

/// Checks the graph, creates an interceptor for each node of this rank, and starts the threads.
/// Returns WEIR_NOT_FOUND if an edge has an unknown id, or if a node has an unknown type. The
/// message then lists the types that are known.
weir_status weir_carrier_create(const weir_graph *graph,
                                const weir_carrier_options *options,
                                weir_carrier **carrier);

/// Aborts the run on every rank with WEIR_CLOSED, ends every wait, and refuses later runs. It does
/// not block. Without threads, the run ends inside this call, unless another call or a deferred
/// firing is keeping it from ending. It then ends inside that call, or in weir_firing_finish.
weir_status weir_carrier_close(weir_carrier *carrier);

/// Closes the carrier, blocks until its running handlers have returned, and destroys its
/// interceptors. If it is called from one of the carrier's callbacks, or while a firing is deferred,
/// the interceptors are destroyed when that is over. To avoid blocking, close the carrier first, and
/// destroy it once `on_end` has been called.
void weir_carrier_destroy(weir_carrier *carrier);

/// For a carrier without threads: blocks until there is work, and then does it on this thread for
/// up to a millisecond. It begins no handler after that time, or after a positive timeout has
/// passed, except that it always begins one. Only one caller at a time gets work.
/// Returns WEIR_TIMEOUT if there was no work, or WEIR_CLOSED. Its callback form is `on_ready`.
weir_status weir_carrier_poll(weir_carrier *carrier, int64_t timeout_ns);

/// Ends the wait of any of the carrier's callback forms, whose `done` gets WEIR_CANCELLED. The run
/// goes on. Returns WEIR_NOT_FOUND if `done` has run already, or is about to.
weir_status weir_carrier_cancel(weir_carrier *carrier, weir_ticket ticket);

/* ----------------------------------------------------------------------------------------------
 * Runs
 *
 * Interceptors work only during a run. A graph with built-in nodes is a pipeline, whose run ends
 * when nothing is left to do. It is then complete, or else it has stalled. Any other run lasts
 * until it is stopped.
 * ---------------------------------------------------------------------------------------------- */

/// How a run ended.
typedef struct weir_run_result {
    uint32_t struct_size;
    /// WEIR_OK if the run was complete or drained. WEIR_HOST_ERROR if a handler, a firing or a
    /// transport failed. WEIR_STALLED if it could no longer move. WEIR_CANCELLED after an abort.
    /// WEIR_CLOSED if some rank's carrier was closed. WEIR_INVALID_STATE if the ranks differ in
    /// their graphs or options.
    weir_status status;
    /// What the failing callback returned. If none failed, this is the same as `status`.
    weir_status cause;
    /// The rank where it failed.
    uint32_t rank;
    /// The interceptor that failed, or WEIR_NO_ID.
    int64_t id;
    /// The micro-batch at which it failed, or -1.
    int64_t micro_batch;
} weir_run_result;

/// Called once for each micro-batch that has reached this rank, on any thread. That happens as soon
/// as no node of any rank can use the micro-batch any more, or else as the run ends.
typedef void (*weir_release_scope_fn)(void *context, int64_t micro_batch, void *scope);

/// Gets a run's outcome, which lasts for the call. weir_last_error() has the message.
typedef void (*weir_run_end_fn)(void *context, const weir_run_result *result);

/// Gets what weir_carrier_wait would have returned. `result` lasts for the call. It is NULL if the
/// wait itself has failed, which tells a cancelled wait from a cancelled run.
typedef void (*weir_run_wait_fn)(void *context, weir_status status, const weir_run_result *result);

/// All ranks must give the same micro_batches, and either all or none give a release_scope.
typedef struct weir_run_options {
    uint32_t struct_size;
    /// M, for the nodes that have no `firings` of their own. With 0, sinks and serving sources have
    /// no limit, and other sources emit nothing.
    uint64_t micro_batches;
    void *mini_batch_scope;
    /// Micro-batch i has the scope at i modulo the count, which is at most 2^24.
    void *const *micro_batch_scopes;
    size_t micro_batch_scope_count;
    weir_release_scope_fn release_scope;
    /// The run's last callback, which runs exactly once if the run starts, usually on a thread of the
    /// carrier. The run is over by then, so a wait may have returned, and the next run may start.
    weir_run_end_fn on_end;
    /// All three callbacks get this.
    void *context;
    /// Runs after `on_end`, or at once if the run does not start.
    weir_destroy_fn destroy_context;
    /// Runs once, before `on_end`, if the run's status is not going to be WEIR_OK. It runs as soon as
    /// this rank knows that, on the thread that found out, while handlers may still be running. A run
    /// cannot end while a `fire` is blocked, and a feeder that is blocked in a read makes no call
    /// that could fail. This is the place to wake them.
    weir_run_end_fn on_failure;
} weir_run_options;

/// Starts a run, without blocking. Each rank starts it for itself, in any order.
/// Returns WEIR_INVALID_STATE if the last run has not ended on this rank.
weir_status weir_carrier_start(weir_carrier *carrier, const weir_run_options *options);

/// Blocks until the latest run has ended, which may have happened already, and returns its status.
/// By then this rank has released every body and scope that it held. weir_last_error() has a failed
/// callback's message, or says which edge each node of a stalled run waits on. `result`, unless
/// NULL, is filled in too, but not if the wait itself fails, as with WEIR_TIMEOUT.
///
/// Without threads, the caller runs the handlers meanwhile. After the first, it begins none once
/// the timeout has passed. With WEIR_NO_WAIT it does as much as one weir_carrier_poll.
///
/// Closing this carrier fails the wait itself, at once, with WEIR_CLOSED. Handlers may still be
/// running then, and bodies and scopes may still be held, until `on_end` is called.
weir_status weir_carrier_wait(weir_carrier *carrier, int64_t timeout_ns, weir_run_result *result);

/// The callback form of weir_carrier_wait. Call it after weir_carrier_stop to wait for a drain. It
/// runs no handlers, so a carrier without threads must be polled meanwhile.
weir_status weir_carrier_wait_async(weir_carrier *carrier,
                                    int64_t timeout_ns,
                                    weir_run_wait_fn done,
                                    void *context,
                                    weir_ticket *ticket);

/// Stops the run on every rank. It does not block, and does nothing if there is no run. The carrier
/// can be started again once the run has ended.
///
/// With WEIR_DRAIN, posts and submissions are refused, and sources emit no more. What is in flight
/// is handled, with all that it sends, and then the run ends with WEIR_OK.
///
/// With WEIR_ABORT, what is in flight is released, even during a drain. The run ends with
/// WEIR_CANCELLED once the running handlers and the deferred firings have finished.
weir_status weir_carrier_stop(weir_carrier *carrier, weir_close_mode mode);

/* ----------------------------------------------------------------------------------------------
 * Posts and submissions: messages from the host's own threads
 *
 * The posts that wait for one destination get its room in the order in which they came.
 * ---------------------------------------------------------------------------------------------- */

/// Gets the outcome of a post or a submission. With WEIR_OK, `micro_batch` is the message's or the
/// item's number, and `body` is empty. Otherwise `body` is the one that was refused, which the
/// callback may keep as weir_body describes.
typedef void (*weir_post_fn)(void *context, weir_status status, int64_t micro_batch, weir_body *body);

/// Sends a message to an interceptor of any rank, and takes its body. Blocks while the destination
/// has no room. A carrier without threads makes room only as it runs handlers, so this runs them
/// meanwhile if its thread is the one that last polled or waited. Until any has, and without
/// `on_ready`, that is the thread that started the first run.
///
/// Returns WEIR_FULL if there was no room in time, or WEIR_NOT_FOUND if the destination is unknown.
/// Returns WEIR_CLOSED if there is no run or it is stopping, though a drain still takes control
/// types. If the run has failed, weir_last_error() says why. Returns WEIR_INVALID_STATE if it would
/// have to wait inside one of this carrier's callbacks, whose thread may be the one to make room.
weir_status weir_carrier_post(weir_carrier *carrier, weir_message *message, int64_t timeout_ns);

/// The callback form of weir_carrier_post, which a handler may use too. It takes the body if it
/// returns WEIR_OK. A message for another rank, or of a control type, is sent just before `done`. So
/// to keep such messages in order, begin each post only when the one before is done.
weir_status weir_carrier_post_async(weir_carrier *carrier,
                                    weir_message *message,
                                    int64_t timeout_ns,
                                    weir_post_fn done,
                                    void *context,
                                    weir_ticket *ticket);

/// Gives a serving source of this rank its next item, and takes the body. NULL is an empty body.
/// Blocks until each of the source's edges has a slot for the item, and otherwise behaves as
/// weir_carrier_post does. `*micro_batch`, unless NULL, gets the item's number. Drain the carrier
/// after the last item.
weir_status weir_carrier_submit(weir_carrier *carrier,
                                int64_t source,
                                weir_body *body,
                                int64_t timeout_ns,
                                int64_t *micro_batch);

/// The callback form of weir_carrier_submit. It takes the body if it returns WEIR_OK. Items are
/// numbered in the order of the calls, however many wait. A drain refuses those that still wait.
weir_status weir_carrier_submit_async(weir_carrier *carrier,
                                      int64_t source,
                                      weir_body *body,
                                      int64_t timeout_ns,
                                      weir_post_fn done,
                                      void *context,
                                      weir_ticket *ticket);

/* ----------------------------------------------------------------------------------------------
 * The statistics of a carrier and its interceptors
 *
 * Every message is counted, and every call is timed. A handler's time includes what Weir does
 * between two of its calls, which is well under a microsecond.
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_carrier_stats {
    uint32_t struct_size;
    /// Boolean: a run has started and not ended.
    uint32_t running;
    /// Runs that have ended with WEIR_OK, WEIR_STALLED, WEIR_CANCELLED, WEIR_CLOSED, or otherwise.
    uint64_t completed_runs;
    uint64_t stalled_runs;
    uint64_t cancelled_runs;
    uint64_t closed_runs;
    uint64_t failed_runs;
    /// Threads that are running handlers or other callbacks now, including a caller that does.
    uint64_t busy_threads;
    /// Posts and submits that wait for room, in either form.
    uint64_t waiters;
    /// Firings that have been deferred and not yet finished.
    uint64_t deferred_firings;
    /// The sums of weir_interceptor_stats over this rank.
    uint64_t messages;
    uint64_t handled;
    /// The time of each call of a handler, or of a node's `fire`. For a deferred firing, that is the
    /// time until `fire` returned.
    weir_histogram handler_ns;
} weir_carrier_stats;

typedef struct weir_interceptor_stats {
    uint32_t struct_size;
    /// Messages of every type that are accepted and not yet handled.
    uint64_t messages;
    /// Messages handled, in all runs.
    uint64_t handled;
    /// The time in all calls of its handler or its `fire` that have returned.
    uint64_t busy_ns;
} weir_interceptor_stats;

/// Fills `stats`. It takes time in proportion to the nodes.
weir_status weir_carrier_get_stats(const weir_carrier *carrier, weir_carrier_stats *stats);

/// Fills `stats` for one interceptor. Returns WEIR_NOT_FOUND unless it is on this rank.
weir_status weir_carrier_get_interceptor_stats(const weir_carrier *carrier,
                                               int64_t id,
                                               weir_interceptor_stats *stats);

/* ==============================================================================================
 * Seeing inside
 *
 * Metrics, the state dump, traces and the log each cover every object in the process. An object
 * appears under the name in its options, or else under its kind, until it is destroyed. If a live
 * one of its kind has that name already, "#2" or the like is added.
 * ============================================================================================== */

/* ----------------------------------------------------------------------------------------------
 * Metrics and the state dump
 * ---------------------------------------------------------------------------------------------- */

/// Gives every object's statistics in Prometheus's text format, version 0.0.4. The caller owns the
/// text. Statistics are always on.
weir_status weir_metrics_export(weir_text **text);

/// How a state dump is written.
typedef uint32_t weir_state_format;

/// Lines for people. Their wording may change.
#define WEIR_STATE_TEXT 0

#define WEIR_STATE_JSON 1

/// Says who holds what, who waits for what, and for how long. The caller owns the text. It works
/// from any thread or callback while all the others are stuck, but not from a signal handler.
weir_status weir_state_export(weir_state_format format, weir_text **text);

/* ----------------------------------------------------------------------------------------------
 * A timeline
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_trace weir_trace;

/// How to make a trace.
typedef struct weir_trace_options {
    uint32_t struct_size;
    /// The most events to keep: 262,144 by default, and up to 67,108,864. Room for them, 32 bytes
    /// each, is allocated at once. Once it is used up, further events are counted as lost.
    uint32_t capacity;
} weir_trace_options;

/// A trace's statistics.
typedef struct weir_trace_stats {
    uint32_t struct_size;
    uint64_t recorded;
    uint64_t lost;
} weir_trace_stats;

/// Starts recording a trace, which the caller owns. WEIR_ALREADY_EXISTS while another is recording.
weir_status weir_trace_create(const weir_trace_options *options, weir_trace **trace);

/// Stops recording, and keeps what was recorded.
weir_status weir_trace_close(weir_trace *trace);

/// Closes the trace and frees it.
void weir_trace_destroy(weir_trace *trace);

/// Closes the trace, and gives it as Chrome trace JSON, which Perfetto opens. The caller owns the
/// text.
weir_status weir_trace_export(weir_trace *trace, weir_text **text);

/// Counts the events so far.
weir_status weir_trace_get_stats(const weir_trace *trace, weir_trace_stats *stats);

/* ----------------------------------------------------------------------------------------------
 * A watchdog
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_watchdog weir_watchdog;

/// What has lasted too long. Later releases may add to these.
typedef uint32_t weir_stall_kind;

/// A batch that a worker has not released, or that waits for a pool.
#define WEIR_STALL_BATCH 0

/// A round for which some members have arrived.
#define WEIR_STALL_ROUND 1

/// A request that waits for memory.
#define WEIR_STALL_ALLOCATION 2

/// An interceptor's handler that has not returned.
#define WEIR_STALL_HANDLER 3

/// The oldest of what has passed its threshold since the watchdog last looked.
typedef struct weir_stall {
    uint32_t struct_size;
    weir_stall_kind kind;
    int64_t age_ns;
    /// One line about it.
    const char *message;
    /// The state of the whole process.
    const char *dump;
} weir_stall;

/// Runs on the watchdog's own thread, once for each stall. `stall` lasts for the call.
typedef void (*weir_stall_fn)(void *context, const weir_stall *stall);

/// How to make a watchdog.
typedef struct weir_watchdog_options {
    uint32_t struct_size;
    /// Of the dump.
    weir_state_format format;
    /// How long is too long; 10 seconds by default. It looks four times in the shortest threshold.
    int64_t threshold_ns;
    /// Each of these four replaces `threshold_ns` for one kind of stall. WEIR_FOREVER ignores it.
    int64_t batch_threshold_ns;
    int64_t round_threshold_ns;
    int64_t allocation_threshold_ns;
    int64_t handler_threshold_ns;
    /// Required.
    weir_stall_fn on_stall;
    void *context;
    weir_destroy_fn destroy_context;
} weir_watchdog_options;

/// Starts a watchdog, which the caller owns, and its thread. `on_stall` may run before this returns.
weir_status weir_watchdog_create(const weir_watchdog_options *options,
                                 weir_watchdog **watchdog);

/// Stops the watchdog and frees it. It waits for a running `on_stall`, unless it is itself called
/// from a watchdog's or a logger's callback.
void weir_watchdog_destroy(weir_watchdog *watchdog);

/* ----------------------------------------------------------------------------------------------
 * A log of rare events
 * ---------------------------------------------------------------------------------------------- */

typedef struct weir_logger weir_logger;

/// How grave an event is. Later releases may add levels between these.
typedef uint32_t weir_log_level;

/// An object was closed, or the like.
#define WEIR_LOG_INFO 20

/// Work was given up, or the host is slow or stuck.
#define WEIR_LOG_WARNING 30

/// An object or a run has failed.
#define WEIR_LOG_ERROR 40

/// One line of the log.
typedef struct weir_log_entry {
    uint32_t struct_size;
    weir_log_level level;
    /// It starts with the object's kind and name, and has no newline. Its wording may change.
    const char *message;
} weir_log_entry;

/// Runs on the logger's own thread, in the order of the events. `entry` lasts for the call. If
/// 1,024 lines are waiting, further ones are lost, and a line says how many.
typedef void (*weir_log_fn)(void *context, const weir_log_entry *entry);

/// How to make a logger.
typedef struct weir_logger_options {
    uint32_t struct_size;
    /// Lines below this level are left out; WEIR_LOG_INFO by default.
    weir_log_level level;
    /// Required.
    weir_log_fn on_log;
    void *context;
    weir_destroy_fn destroy_context;
} weir_logger_options;

/// Starts a logger, which the caller owns, and its thread. Each logger gets every line, perhaps
/// even before this returns.
weir_status weir_logger_create(const weir_logger_options *options, weir_logger **logger);

/// Frees the logger. It waits until the lines so far have been delivered; from a logger's or a
/// watchdog's callback it does not wait, and they follow.
void weir_logger_destroy(weir_logger *logger);

/* WEIR_DECLARATIONS */

#ifdef __cplusplus
}
#endif

/// At file scope: registers a type in the default registry before main. `type_name` is an
/// identifier, and the rest are the fields of weir_interceptor_type.
///
///     WEIR_REGISTER_INTERCEPTOR(echo, NULL, handle_echo, NULL);
#define WEIR_REGISTER_INTERCEPTOR(type_name, create_fn, handler_fn, destroy_fn) \
    WEIR_INTERCEPTOR_LOADER(type_name) {                                        \
        weir_interceptor_type weir_type = WEIR_INIT(weir_interceptor_type);     \
        weir_type.name = #type_name;                                            \
        weir_type.create = (create_fn);                                         \
        weir_type.handler = (handler_fn);                                       \
        weir_type.destroy = (destroy_fn);                                       \
        weir_registry_add_at_load(&weir_type);                                  \
    }                                                                           \
    struct weir_needs_a_semicolon

/// At file scope: makes the linker take a type that is registered in a static archive, where
/// nothing else would refer to it.
///
///     WEIR_USE_INTERCEPTOR(echo);
#ifndef _MSC_VER
#define WEIR_USE_INTERCEPTOR(type_name)                                     \
    WEIR_C_LINKAGE void weir_load_interceptor_##type_name(void);            \
    __attribute__((used)) static void (*const weir_use_##type_name)(void) = \
        weir_load_interceptor_##type_name
#else
#define WEIR_USE_INTERCEPTOR(type_name)                                     \
    __pragma(comment(linker, "/include:weir_load_interceptor_" #type_name)) \
    struct weir_needs_a_semicolon
#endif

/* These two serve the macros above. */
#ifndef _MSC_VER
#define WEIR_INTERCEPTOR_LOADER(type_name)                                                    \
    WEIR_C_LINKAGE __attribute__((constructor)) void weir_load_interceptor_##type_name(void); \
    void weir_load_interceptor_##type_name(void)
#else
/* Microsoft's C runtime calls each pointer in this section before main. */
#pragma section(".CRT$XCU", read)
#define WEIR_INTERCEPTOR_LOADER(type_name)                                         \
    WEIR_C_LINKAGE void weir_load_interceptor_##type_name(void);                   \
    WEIR_C_LINKAGE void (*const weir_loader_##type_name)(void);                    \
    __pragma(comment(linker, "/include:weir_loader_" #type_name))                  \
    __declspec(allocate(".CRT$XCU")) void (*const weir_loader_##type_name)(void) = \
        weir_load_interceptor_##type_name;                                         \
    void weir_load_interceptor_##type_name(void)
#endif
#ifdef __cplusplus
#define WEIR_C_LINKAGE extern "C"
#else
#define WEIR_C_LINKAGE extern
#endif

#endif /* WEIR_H */

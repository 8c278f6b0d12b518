// Calls any function of weir.h by its description, so that a test can hold a rule against them all.
//
// A *world* is the handles that exist. A call takes its handles from there, and makes those that
// are missing. Its other arguments come from *settings*, such as "id=1 name=y ticket=NULL"; see
// recipes.c. Every call is checked against the rules at the top of weir.h.
#ifndef WEIR_TEST_DRIVER_H
#define WEIR_TEST_DRIVER_H

#include <pthread.h>

#include "api.h"
#include "harness.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define FOR_EACH_FUNCTION(function)                    \
    for (const api_function* function = api_functions; \
         function < api_functions + api_function_count; function++)

// report.c: a test goes on after a complaint, so that one run shows them all.

// Names the case under way, for a complaint or a crash.
__attribute__((format(TEST_PRINTF, 1, 2))) void begin_case(const char* format, ...);
__attribute__((format(TEST_PRINTF, 1, 2))) void complain(const char* format, ...);
int complaint_count(void);

// pattern.c

// With the patterns of a shell's extglob.
bool matches(const char* pattern, const char* name);

// recipes.c

typedef struct recipe {
    // The functions that it is for.
    const char* pattern;
    const char* settings;
    // The calls that come first, each a function's name and its settings.
    const char* steps[20];
} recipe;

#define FOREVER " timeout_ns=9223372036854775807"
#define SOON " timeout_ns=1000000"

extern const char default_settings[];
// How to make a call that succeeds, and one that has to wait.
const recipe* recipe_to_succeed(const api_function* function);
const recipe* recipe_to_wait(const api_function* function);

// Each makes one of Weir's own threads run the callback that its pattern names: by its last step
// or, for a destroy_context, when its last handle is destroyed. NULL ends them.
extern const recipe recipes_for_weirs_threads[];

// promises.c

// A callback that must run a known number of times. Its address is the callback's context.
typedef struct promise {
    const char* path;
    int least;
    int most;
    int runs;
} __attribute__((aligned(16))) promise;

promise* promise_new(void);
void promise_note_run(promise* promise, const char* path);
int promise_runs(const promise* promise);
// Waits for those that are due, and forgets them all.
void promises_check(void);
// Lets those made so far run any number of times, as they may in the child of a fork.
void promises_waive(void);

// call.c

// An argument, or a field or element that it leads to.
typedef struct slot {
    const api_item* item;
    const api_layout* layout;
    // The slot that points to, or holds, this one's struct. NULL for an argument.
    const struct slot* parent;
    void* address;
    bool is_output;
} slot;

typedef struct call {
    const api_function* function;
    const char* settings;
    void* arguments;
    slot slots[64];
    size_t slot_count;
    void* blocks[32];
    size_t block_count;
    promise* promise;
    // The arguments may hide the promised callback from Weir.
    bool promise_is_hidden;
    weir_status status;
    char message[512];
} call;

const api_function* function_named(const char* name);
const api_item* argument_named(const api_function* function, const char* name);
// The value that `settings` gives to `name`, up to the next space; or NULL.
const char* setting(const char* settings, const char* name);

// Builds valid arguments.
void call_prepare(call* call, const api_function* function, const char* settings);
// Zeroed memory that lasts for the call, and has not a byte to spare.
void* call_allocate(call* call, size_t size);
uint64_t slot_get(const slot* slot);
void slot_set(const slot* slot, uint64_t value);
// Only call_run may be made on another thread than the world's.
void call_begin(call* call);
void call_run(call* call);
void call_end(call* call);
// All three.
weir_status call_make(call* call);
// Prepares and makes a call.
weir_status call_with(const api_function* function, const char* settings);

// world.c

typedef struct object {
    const char* type;
    void* handle;
} object;

typedef struct objects {
    size_t count;
    object all[32];
} objects;

// From the oldest to the newest.
extern objects world;

// The newest of that type, or NULL.
void* world_find(const char* type);
void world_add(const char* type, void* handle);
void world_remove(void* handle);
// The function that ends a handle of that type.
const api_function* destroyer_of(const char* type);
// For one that is out of the world already, on any thread.
void destroy_handle(object object);
void destroy_object(object object);
// Destroys what is left, and checks that each callback has run as often as it should.
void world_end(void);
// Outputs, such as tickets, serve as later inputs of the same name.
void world_remember(const char* name, const void* value, size_t size);
void world_recall(const char* name, void* value, size_t size);

// scenes.c

typedef void scene_fn(const api_function* function, void* argument);

// Makes one call, given as a recipe's step.
weir_status call_step(const char* step);
// Finds a handle, or makes it.
void* obtain(const char* type);
// Follows the recipe's steps, and runs `scene` where they lead.
void stage(const api_function* function, const recipe* recipe, scene_fn* scene, void* argument);
// Until the world ends, a step may fail.
void tolerate_failed_steps(void);
void end_tolerance(void);
// Calls every function that the world's handles lead to, apart from those that end them.
void call_everything(void);
// Repeats a call until it would have to wait.
void exhaust(const api_function* function);
bool can_block(const api_function* function);
bool has_completion(const api_function* function);

// If set, it runs inside every callback. `caller` is NULL on a thread of Weir's.
extern void (*callback_hook)(const char* path, const api_function* caller);
// The innermost call of this thread.
extern __thread const api_function* running_function;
// What a callback on this thread was lent.
extern __thread object lent_object;

// sleeper.c

// A call on a thread of its own.
typedef struct sleeper {
    call call;
    pthread_t thread;
    int thread_id;
    bool has_returned;
} sleeper;

void sleeper_start(sleeper* sleeper, const api_function* function, int64_t timeout_ns);
// Waits until it sleeps inside Weir. False if it returns instead.
bool sleeper_sleeps(const sleeper* sleeper);
bool sleeper_has_returned(const sleeper* sleeper);
weir_status sleeper_join(sleeper* sleeper);

#endif

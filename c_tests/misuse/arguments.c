// Spoils one argument or field at a time, in a valid call of each function.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "driver.h"

typedef enum verdict {
    ACCEPTED,
    // WEIR_INVALID_ARGUMENT, with a message that names it; and nothing has changed.
    REFUSED,
    // Either, or any other status; and the objects can still be used.
    SURVIVED,
} verdict;

typedef struct fault {
    uint64_t value;
    verdict verdict;
    // For a struct_size: what the bytes beyond the known fields are.
    unsigned char tail;
} fault;

// Fills `faults` with those that apply to the slot, and returns their number.
typedef size_t faults_fn(const slot* slot, fault* faults);

typedef struct trial {
    size_t slot;
    fault fault;
} trial;

typedef struct plan {
    faults_fn* faults_of;
    size_t count;
    trial trials[1024];
} plan;

// Moves the struct to a block of exactly the size that it claims, for Valgrind to guard.
static void resize(call* call, const slot* size_field, fault fault) {
    const size_t known = size_field->layout->size;
    const size_t size = fault.value < 4 ? 4 : fault.value > 8192 ? known : fault.value;
    uint32_t* copy = memset(call_allocate(call, size), fault.tail, size);
    memcpy(copy, size_field->address, size < known ? size : known);
    *copy = (uint32_t)fault.value;
    slot_set(size_field->parent, (uintptr_t)copy);
}

static bool names(const char* message, const slot* slot) {
    const api_item* item = slot->item;
    return strstr(message, item->name) || (item->target && strstr(message, item->target->name)) ||
           (item->kind == API_STRUCT_SIZE && strstr(message, slot->layout->name));
}

static void check_refusal(const call* refused, const slot* slot) {
    if (refused->status != WEIR_INVALID_ARGUMENT) {
        complain("it should be refused, but gave %s: %s", weir_status_name(refused->status),
                 refused->message);
        return;
    }
    if (!names(refused->message, slot)) {
        complain("the message does not name it: %s", refused->message);
    }
    if (call_with(refused->function, NULL) != WEIR_OK) {
        complain("after the refusal, the valid call fails: %s", weir_last_error());
    }
}

static void try_fault(const api_function* function, void* argument) {
    const trial* trial = argument;
    call call;
    call_prepare(&call, function, NULL);
    const slot* slot = &call.slots[trial->slot];
    const api_kind kind = slot->item->kind;
    begin_case("%s with %s = %#" PRIx64, function->name, slot->item->path, trial->fault.value);
    if (kind == API_STRUCT_SIZE) {
        resize(&call, slot, trial->fault);
    } else {
        slot_set(slot, trial->fault.value);
    }
    const bool hides_fields = kind == API_STRUCT_SIZE || (kind == API_INPUT && !slot->parent);
    // NULL is the default registry, which keeps its types for good.
    call.promise_is_hidden = hides_fields || kind == API_CALLBACK || kind == API_HOST_POINTER ||
                             strcmp(slot->item->path, "weir_registry_add.registry") == 0;
    call_make(&call);

    if (kind == API_TEXT && strpbrk(call.message, "\xff\xc0\xed")) {
        complain("the message is not UTF-8");
    }
    if (trial->fault.verdict == REFUSED && function->returns_status) {
        check_refusal(&call, slot);
    } else if (trial->fault.verdict == ACCEPTED && call.status != WEIR_OK) {
        complain("it should be accepted, but: %s", call.message);
    } else if (trial->fault.verdict == SURVIVED && call.status == WEIR_OK && !hides_fields) {
        call_everything();
    }
}

static void make_plan(const api_function* function, void* argument) {
    plan* plan = argument;
    call call;
    call_prepare(&call, function, NULL);
    for (size_t index = 0; index < call.slot_count; index++) {
        const slot* slot = &call.slots[index];
        fault faults[512];
        const bool is_read = !slot->is_output || slot->item->kind == API_STRUCT_SIZE;
        const size_t count = is_read ? plan->faults_of(slot, faults) : 0;
        CHECK(plan->count + count <= LENGTH(plan->trials));
        for (size_t i = 0; i < count; i++) {
            plan->trials[plan->count++] = (trial){index, faults[i]};
        }
    }
    call_make(&call);
}

static void spoil_every_function(faults_fn* faults_of) {
    size_t total = 0;
    FOR_EACH_FUNCTION(function) {
        plan plan = {.faults_of = faults_of};
        begin_case("%s", function->name);
        stage(function, recipe_to_succeed(function), make_plan, &plan);
        world_end();
        for (size_t i = 0; i < plan.count; i++) {
            stage(function, recipe_to_succeed(function), try_fault, &plan.trials[i]);
            world_end();
        }
        total += plan.count;
    }
    printf("%zu spoiled calls of %zu functions\n", total, api_function_count);
    CHECK(total > 0);
    CHECK_EQ(complaint_count(), 0);
}

static size_t each_of(const uint64_t* values, size_t count, verdict verdict, fault* faults) {
    for (size_t i = 0; i < count; i++) {
        faults[i] = (fault){values[i], verdict, 0};
    }
    return count;
}

// The arguments that the header lets be NULL.
static const char optional[] =
    "@(*.@(result|ticket|first_round|arrived_in|costs|version|body|micro_batch|message)|"
    "weir_@(model_get_room.payload|coordinator_open.phase|coordinator_next_round.round|"
    "monitor_reset.members|queue_clear.count|registry_add.registry))";

static size_t null_pointers(const slot* slot, fault* faults) {
    const api_item* item = slot->item;
    if (item->kind < API_TEXT || item->kind == API_NESTED || !slot_get(slot)) {
        return 0;
    }
    // Whether a field may be NULL often depends on the others.
    const bool may_be = slot->parent || item->kind == API_HOST_POINTER ||
                        strcmp(item->name, "options") == 0 || matches(optional, item->path);
    faults[0] = (fault){0, may_be ? SURVIVED : REFUSED, 0};
    return 1;
}

TEST(null_pointers) {
    spoil_every_function(null_pointers);
}

static size_t unknown_choices(const slot* slot, fault* faults) {
    static const uint64_t values[] = {WEIR_MESSAGE_USER - 1, 256, 1U << 31, UINT32_MAX};
    if (strcmp(slot->item->path, "weir_message.type") == 0) {
        // The higher types are the host's own.
        return each_of(values, 1, REFUSED, faults);
    }
    return slot->item->kind == API_CHOICE ? each_of(values, LENGTH(values), REFUSED, faults) : 0;
}

TEST(unknown_enums_booleans_and_reserved_fields) {
    spoil_every_function(unknown_choices);
}

static size_t struct_sizes(const slot* slot, fault* faults) {
    if (slot->item->kind != API_STRUCT_SIZE) {
        return 0;
    }
    const size_t size = slot->layout->size, step = slot->layout->alignment;
    const uint64_t wrong[] = {0, 1, size - 1, size + 1, 4096 + step, UINT32_MAX - 7, UINT32_MAX};
    size_t count = each_of(wrong, LENGTH(wrong), REFUSED, faults);
    // An older host's may lack a field that is required.
    for (size_t shorter = step; shorter < size; shorter += step) {
        faults[count++] = (fault){shorter, slot->is_output ? ACCEPTED : SURVIVED, 0};
    }
    faults[count++] = (fault){size + step, ACCEPTED, 0};
    faults[count++] = (fault){4096, ACCEPTED, 0};
    faults[count++] = (fault){size + step, slot->is_output ? ACCEPTED : REFUSED, 0xff};
    return count;
}

TEST(zero_short_and_long_struct_sizes) {
    spoil_every_function(struct_sizes);
}

static size_t extreme_numbers(const slot* slot, fault* faults) {
    static const uint64_t narrow[] = {0, INT32_MAX, 1U << 31, UINT32_MAX - 1, UINT32_MAX};
    static const uint64_t wide[] = {0,         UINT32_MAX, 1ULL << 32,     INT64_MAX - 1,
                                    INT64_MAX, 1ULL << 63, UINT64_MAX - 1, UINT64_MAX};
    if (slot->item->kind != API_NUMBER) {
        return 0;
    }
    return slot->item->size == 4 ? each_of(narrow, LENGTH(narrow), SURVIVED, faults)
                                 : each_of(wide, LENGTH(wide), SURVIVED, faults);
}

TEST(extreme_counts_and_timeouts) {
    spoil_every_function(extreme_numbers);
}

static size_t bad_text(const slot* slot, fault* faults) {
    static char too_long[1026];
    if (slot->item->kind != API_TEXT) {
        return 0;
    }
    memset(too_long, 'n', sizeof too_long - 1);
    const uint64_t bad[] = {(uintptr_t) "a\xff", (uintptr_t) "\xc0\xaf", (uintptr_t) "\xed\xa0\x80",
                            (uintptr_t) "cut \xe2\x82", (uintptr_t)too_long};
    const uint64_t odd[] = {(uintptr_t) "", (uintptr_t) "\"\\\n{}%s\x01\xc3\xa9",
                            (uintptr_t)(too_long + 1)};
    // A failure must get through even if its message is garbled.
    const bool is_mended = strcmp(slot->item->name, "message") == 0;
    const size_t count = each_of(bad, LENGTH(bad), is_mended ? SURVIVED : REFUSED, faults);
    return count + each_of(odd, LENGTH(odd), SURVIVED, faults + count);
}

TEST(invalid_overlong_and_odd_text) {
    spoil_every_function(bad_text);
}

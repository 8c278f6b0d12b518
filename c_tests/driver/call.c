#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

__thread const api_function* running_function;

const api_function* function_named(const char* name) {
    FOR_EACH_FUNCTION(function) {
        if (strcmp(function->name, name) == 0) {
            return function;
        }
    }
    return NULL;
}

const api_item* argument_named(const api_function* function, const char* name) {
    for (size_t i = 0; i < function->arguments->item_count; i++) {
        if (strcmp(function->arguments->items[i].name, name) == 0) {
            return &function->arguments->items[i];
        }
    }
    return NULL;
}

const char* setting(const char* settings, const char* name) {
    const size_t length = strlen(name);
    for (const char* at = settings; at && (at = strstr(at, name)) != NULL; at += length) {
        if ((at == settings || at[-1] == ' ') && at[length] == '=') {
            return at + length + 1;
        }
    }
    return NULL;
}

uint64_t slot_get(const slot* slot) {
    if (slot->item->size == sizeof(uint32_t)) {
        return *(const uint32_t*)slot->address;
    }
    uint64_t value;
    memcpy(&value, slot->address, sizeof value);
    return value;
}

void slot_set(const slot* slot, uint64_t value) {
    if (slot->item->size == sizeof(uint32_t)) {
        *(uint32_t*)slot->address = (uint32_t)value;
    } else {
        memcpy(slot->address, &value, sizeof value);
    }
}

void* call_allocate(call* call, size_t size) {
    CHECK(call->block_count < LENGTH(call->blocks));
    return call->blocks[call->block_count++] = calloc(1, size);
}

static const char* value_for(const call* call, const char* name) {
    const char* value = setting(call->settings, name);
    value = value ? value : setting(recipe_to_succeed(call->function)->settings, name);
    return value ? value : setting(default_settings, name);
}

static bool is_promised(const char* callback) {
    return !strcmp(callback, "destroy_context") || !strcmp(callback, "done") ||
           !strcmp(callback, "on_end") || !strcmp(callback, "release");
}

static void fill(call* call, const api_layout* layout, char* base, const slot* parent);

static void fill_input(call* call, const slot* slot) {
    const api_item* item = slot->item;
    const char* value = value_for(call, item->name);
    if (value && strncmp(value, "NULL", 4) == 0) {
        return;
    }
    switch (item->kind) {
        case API_NUMBER:
        case API_CHOICE:
        case API_BYTES:
            if (value && value[0] == '*') {
                world_recall(item->name, slot->address, item->size);
            } else if (item->kind != API_BYTES) {
                slot_set(slot,
                         value ? (uint64_t)strtoll(value, NULL, 0) : !!strstr(item->name, "count"));
            }
            break;
        case API_TEXT: {
            const size_t length = value ? strcspn(value, " ") : 1;
            char* text = call_allocate(call, length + 1);
            slot_set(slot, (uintptr_t)memcpy(text, value ? value : "x", length));
            break;
        }
        case API_HOST_POINTER:
            slot_set(slot, (uintptr_t)call->promise);
            break;
        case API_CALLBACK:
            slot_set(slot, (uintptr_t)item->stub);
            call->promise->path = is_promised(item->name) ? item->path : call->promise->path;
            break;
        case API_HANDLE:
            // A handle in a struct is optional.
            slot_set(slot, !slot->parent || value ? (uintptr_t)obtain(item->handle_type) : 0);
            break;
        case API_INPUT:
        case API_OUTPUT: {
            char* target = call_allocate(call, item->target->size);
            slot_set(slot, (uintptr_t)target);
            fill(call, item->target, target, slot);
            break;
        }
        case API_NESTED:
            fill(call, item->target, slot->address, slot);
            break;
        case API_STRUCT_SIZE:
            break;
    }
}

static void fill(call* call, const api_layout* layout, char* base, const slot* parent) {
    const bool is_output = parent && parent->item->kind == API_OUTPUT;
    for (const api_item* item = layout->items; item < layout->items + layout->item_count; item++) {
        CHECK(call->slot_count < LENGTH(call->slots));
        slot* added = &call->slots[call->slot_count++];
        *added = (slot){item, layout, parent, base + item->offset, is_output};
        if (item->kind == API_STRUCT_SIZE) {
            slot_set(added, layout->size);
            if (is_output) {
                return;
            }
        } else if (!is_output) {
            fill_input(call, added);
        }
    }
}

void call_prepare(call* call, const api_function* function, const char* settings) {
    call->function = function;
    call->settings = settings;
    call->slot_count = call->block_count = 0;
    call->promise = promise_new();
    call->promise_is_hidden = false;
    call->arguments = call_allocate(call, function->arguments->size);
    fill(call, function->arguments, call->arguments, NULL);
}

static const slot* first_handle(const call* call) {
    return call->slot_count && call->slots->item->kind == API_HANDLE ? call->slots : NULL;
}

static bool ends_its_handle(const call* call) {
    return call->function == destroyer_of(call->slots->item->handle_type) ||
           strcmp(call->function->name, "weir_batch_release_and_dequeue") == 0;
}

// Callbacks must not find a handle that is being ended, or a batch that is in use.
static bool takes_its_handle(const call* call) {
    const slot* handle = first_handle(call);
    return handle && slot_get(handle) &&
           (ends_its_handle(call) || strcmp(handle->item->handle_type, "weir_batch") == 0);
}

void call_begin(call* call) {
    if (takes_its_handle(call)) {
        world_remove((void*)(uintptr_t)slot_get(call->slots));
    }
}

void call_run(call* call) {
    const api_function* outer = running_function;
    running_function = call->function;
    call->status = call->function->call(call->arguments);
    running_function = outer;
    const char* message = call->function->returns_status ? weir_last_error() : "";
    snprintf(call->message, sizeof call->message, "%s", message);
}

static void check_outcome(const call* call) {
    const char* status = weir_status_name(call->status);
    if (call->status == WEIR_INTERNAL_ERROR || strncmp(status, "WEIR_", 5) != 0 ||
        (call->status == WEIR_OK) != (call->message[0] == '\0')) {
        complain("%s gave %s with the message \"%s\"", call->function->name, status, call->message);
    }
}

static void settle_promise(const call* call) {
    promise* promise = call->promise;
    if (promise->path) {
        promise->most = call->status == WEIR_OK || strstr(promise->path, ".destroy_context");
        promise->least = call->promise_is_hidden ? 0 : promise->most;
    }
}

static void keep_outputs(const call* call) {
    for (const slot* it = call->slots; it < call->slots + call->slot_count; it++) {
        if (!it->is_output) {
            continue;
        }
        if (it->item->kind == API_HANDLE && slot_get(it)) {
            world_add(it->item->handle_type, (void*)(uintptr_t)slot_get(it));
            if (call->status != WEIR_OK) {
                complain("%s failed, but gave a handle", call->function->name);
            }
        } else if (it->item->kind == API_NUMBER && call->status == WEIR_OK) {
            world_remember(it->item->name, it->address, it->item->size);
        }
    }
}

void call_end(call* call) {
    check_outcome(call);
    settle_promise(call);
    if (takes_its_handle(call) &&
        (!ends_its_handle(call) || call->status == WEIR_INVALID_ARGUMENT)) {
        world_add(call->slots->item->handle_type, (void*)(uintptr_t)slot_get(call->slots));
    }
    keep_outputs(call);
    while (call->block_count) {
        free(call->blocks[--call->block_count]);
    }
}

weir_status call_make(call* call) {
    call_begin(call);
    call_run(call);
    call_end(call);
    return call->status;
}

weir_status call_with(const api_function* function, const char* settings) {
    call call;
    call_prepare(&call, function, settings);
    return call_make(&call);
}

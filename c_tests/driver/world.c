#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

objects world;
__thread object lent_object;

typedef struct memory {
    const char* name;
    char value[64];
} memory;

static memory memories[32];

void* world_find(const char* type) {
    for (size_t i = world.count; i-- > 0;) {
        if (strcmp(world.all[i].type, type) == 0) {
            return world.all[i].handle;
        }
    }
    return lent_object.type && strcmp(lent_object.type, type) == 0 ? lent_object.handle : NULL;
}

void world_add(const char* type, void* handle) {
    CHECK(world.count < LENGTH(world.all));
    world.all[world.count++] = (object){type, handle};
}

void world_remove(void* handle) {
    size_t kept = 0;
    for (size_t i = 0; i < world.count; i++) {
        if (world.all[i].handle != handle) {
            world.all[kept++] = world.all[i];
        }
    }
    world.count = kept;
}

const api_function* destroyer_of(const char* type) {
    const char* verb = matches("weir_@(batch|step)", type) ? "release"
                       : !strcmp(type, "weir_firing")      ? "finish"
                                                           : "destroy";
    char name[64];
    snprintf(name, sizeof name, "%s_%s", type, verb);
    return function_named(name);
}

void destroy_object(object object) {
    world_remove(object.handle);
    destroy_handle(object);
}

void destroy_handle(object object) {
    const api_function* destroyer = destroyer_of(object.type);
    if (strcmp(object.type, "weir_step") == 0) {
        // Only a step that has failed needs no answers.
        CHECK_OK(weir_step_fail(object.handle));
    }
    void** arguments = calloc(1, destroyer->arguments->size);
    arguments[0] = object.handle;
    const api_function* outer = running_function;
    running_function = destroyer;
    CHECK_OK(destroyer->call(arguments));
    running_function = outer;
    free(arguments);
}

void world_end(void) {
    while (world.count) {
        destroy_object(world.all[world.count - 1]);
    }
    promises_check();
    memset(memories, 0, sizeof memories);
    end_tolerance();
}

static memory* memory_for(const char* name, size_t size) {
    memory* it = memories;
    while (it->name && strcmp(it->name, name) != 0) {
        CHECK(++it < memories + LENGTH(memories));
    }
    CHECK(size <= sizeof it->value);
    it->name = name;
    return it;
}

void world_remember(const char* name, const void* value, size_t size) {
    memcpy(memory_for(name, size)->value, value, size);
}

void world_recall(const char* name, void* value, size_t size) {
    memcpy(value, memory_for(name, size)->value, size);
}

// weir.h as data. describe_api.py writes the tables, so they follow the header by themselves.
#ifndef WEIR_TEST_API_H
#define WEIR_TEST_API_H

#include <stdbool.h>
#include <stddef.h>

#include <weir.h>

typedef enum api_kind {
    API_NUMBER,
    // An enum, a boolean or a reserved field: Weir knows every value that it may have.
    API_CHOICE,
    API_STRUCT_SIZE,
    API_BYTES,
    API_TEXT,
    API_HOST_POINTER,
    API_CALLBACK,
    API_HANDLE,
    // These three have a `target`: what they point to, or the struct that they hold.
    API_INPUT,
    API_OUTPUT,
    API_NESTED,
} api_kind;

// A field, an argument, or an element of an array.
typedef struct api_item {
    const char* name;
    // Such as "weir_model_options.on_drop".
    const char* path;
    api_kind kind;
    size_t offset;
    size_t size;
    const struct api_layout* target;
    const char* handle_type;
    // Of this callback's type. It calls api_callback_ran, and returns 0.
    void (*stub)(void);
} api_item;

typedef struct api_layout {
    const char* name;
    size_t size;
    size_t alignment;
    size_t item_count;
    const api_item* items;
} api_layout;

typedef struct api_function {
    const char* name;
    const api_layout* arguments;
    bool returns_status;
    // Gives WEIR_OK for a function that returns no status.
    weir_status (*call)(void* arguments);
} api_function;

extern const api_function api_functions[];
extern const size_t api_function_count;

// The path of every field and argument that is a callback. NULL ends it.
extern const char* const api_callbacks[];

// `lent` is the handle or packet that Weir gave to the callback, if any.
void api_callback_ran(const char* path, void* context, const char* lent_type, void* lent);

#endif

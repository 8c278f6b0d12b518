/* Renders a model's Jinja chat template. The code is in src/lib.rs. */
#ifndef TEMPLATE_SHIM_H
#define TEMPLATE_SHIM_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* UTF-8 that need not end in a zero. `data` is never NULL. */
struct template_text {
    const char* data;
    size_t size;
};

struct template_message {
    struct template_text role;
    struct template_text content;
};

struct template_input {
    struct template_text source;
    struct template_text bos_token;
    struct template_text eos_token;
    /* At least one. */
    const struct template_message* messages;
    size_t message_count;
};

/* Gives `take` the prompt and returns true, or gives it the error and returns false. Any number of
 * threads may call it. */
bool template_render(const struct template_input* input,
                     void (*take)(void* context, struct template_text text), void* context);

#ifdef __cplusplus
}
#endif

#endif

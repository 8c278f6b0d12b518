// The program of every host project in these tests, as C and as C++. It uses what a bad link would
// break: Weir's heap, its thread-local message, and its timer thread calling back.
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#ifdef WITH_OTHER_RUST
bool other_rust_works(void);
#endif

static void report_drop(void* context, void* data, weir_status reason) {
    (void)context;
    if (write(*(int*)data, &reason, sizeof reason) < 0) perror("write");
}

static bool a_payload_expires(void) {
    int ends[2];
    weir_model_options options = WEIR_INIT(weir_model_options);
    options.on_drop = report_drop;
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.data = &ends[1];
    payload.timeout_ns = WEIR_MS(1);

    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    weir_status reason = WEIR_OK;
    const bool dropped = pipe(ends) == 0 && weir_scheduler_create(NULL, &scheduler) == WEIR_OK &&
                         weir_model_create(scheduler, &options, &model) == WEIR_OK &&
                         weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL) == WEIR_OK &&
                         read(ends[0], &reason, sizeof reason) > 0;
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
    return dropped && reason == WEIR_EXPIRED;
}

static bool misuse_is_explained(void) {
    return weir_scheduler_create(NULL, NULL) == WEIR_INVALID_ARGUMENT &&
           strstr(weir_last_error(), "NULL") != NULL;
}

int main(void) {
    if (!a_payload_expires()) return 1;
    if (!misuse_is_explained()) return 2;
#ifdef WITH_OTHER_RUST
    if (!other_rust_works()) return 3;
#endif
    printf("weir %s\n", weir_version());
    return 0;
}

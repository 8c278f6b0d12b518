// A host's plugin, which leaves Weir's timer thread an alarm and this thread a message.
#include <weir.h>

// Returns 0 if all went as it should.
int use_weir(void) {
    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    weir_model_options options = WEIR_INIT(weir_model_options);
    options.timeout_ns = WEIR_US(100);
    options.max_queue_size = 1;
    const weir_payload payload = WEIR_INIT(weir_payload);
    // The second payload has room only once the timer thread has dropped the first.
    const int has_failed = weir_scheduler_create(NULL, &scheduler) != WEIR_OK ||
                           weir_model_create(scheduler, &options, &model) != WEIR_OK ||
                           weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL) != WEIR_OK ||
                           weir_model_enqueue(model, &payload, WEIR_FOREVER, NULL) != WEIR_OK ||
                           weir_model_cancel(NULL, 1) != WEIR_INVALID_ARGUMENT;
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
    return has_failed;
}

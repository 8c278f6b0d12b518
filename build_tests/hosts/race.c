// Hands a request to a worker through Weir, for ThreadSanitizer to judge. Filling it in before the
// enqueue is right; filling it in afterwards is a race.
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>

#include <weir.h>

static int request;
// Relaxed, so that it fixes the order of events without the sanitizer counting it as a hand-off.
static bool sent;

static void* work(void* instance) {
    while (!__atomic_load_n(&sent, __ATOMIC_RELAXED)) {
        sched_yield();
    }
    weir_batch* batch = NULL;
    if (weir_instance_dequeue(instance, WEIR_FOREVER, &batch) == WEIR_OK) {
        ++*(int*)weir_batch_data(batch)[0];
        weir_batch_release(batch);
    }
    return NULL;
}

int main(int argc, char** argv) {
    const bool late = argc > 1 && strcmp(argv[1], "write-after-enqueue") == 0;
    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    weir_instance* instance = NULL;
    pthread_t worker;
    if (weir_scheduler_create(NULL, &scheduler) != WEIR_OK ||
        weir_model_create(scheduler, NULL, &model) != WEIR_OK ||
        weir_instance_create(model, NULL, &instance) != WEIR_OK ||
        pthread_create(&worker, NULL, work, instance) != 0) {
        return 1;
    }

    weir_payload payload = WEIR_INIT(weir_payload);
    payload.data = &request;
    if (!late) request = 41;
    if (weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL) != WEIR_OK) return 1;
    if (late) request = 41;
    __atomic_store_n(&sent, true, __ATOMIC_RELAXED);

    pthread_join(worker, NULL);
    weir_instance_destroy(instance);
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
    return request == 42 ? 0 : 1;
}

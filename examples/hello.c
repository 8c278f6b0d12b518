// One thread enqueues ten requests, and another runs them in batches of up to four.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

static void must(weir_status status) {
    if (status != WEIR_OK) {
        (void)fprintf(stderr, "%s: %s\n", weir_status_name(status), weir_last_error());
        abort();
    }
}

static void* work(void* instance) {
    weir_batch* batch = NULL;
    while (weir_instance_dequeue(instance, WEIR_FOREVER, &batch) == WEIR_OK) {
        printf("batch:");
        for (size_t i = 0; i < weir_batch_count(batch); i++) {
            printf(" %d", *(int*)weir_batch_data(batch)[i]);
        }
        printf("\n");
        weir_batch_release(batch);
    }
    return NULL;
}

int main(void) {
    weir_model_options options = WEIR_INIT(weir_model_options);
    options.max_batch_size = 4;
    options.max_delay_ns = WEIR_MS(2);

    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    weir_instance* instance = NULL;
    pthread_t worker;
    must(weir_scheduler_create(NULL, &scheduler));
    must(weir_model_create(scheduler, &options, &model));
    must(weir_instance_create(model, NULL, &instance));
    if (pthread_create(&worker, NULL, work, instance) != 0) {
        abort();
    }

    int requests[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    for (int i = 0; i < 10; i++) {
        weir_payload payload = WEIR_INIT(weir_payload);
        payload.data = &requests[i];
        must(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL));
    }

    must(weir_model_close(model, WEIR_DRAIN, WEIR_FOREVER));  // then the worker's loop ends
    pthread_join(worker, NULL);
    weir_instance_destroy(instance);
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
}

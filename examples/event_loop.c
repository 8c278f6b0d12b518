// A server with one thread, which blocks only in poll. A pipe stands for its clients' sockets, and
// an eventfd is how Weir says that a batch can start.
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <weir.h>

static void must(weir_status status) {
    if (status != WEIR_OK) {
        (void)fprintf(stderr, "%s: %s\n", weir_status_name(status), weir_last_error());
        abort();
    }
}

// It may run on Weir's timer thread, when a batch has waited long enough.
static void wake_loop(void* event) {
    if (eventfd_write((int)(intptr_t)event, 1) != 0) abort();
}

static void close_event(void* event) {
    close((int)(intptr_t)event);
}

// Each byte is a request. Returns 0 once the clients have gone.
static int take_request(int socket, weir_model* model) {
    char letter = 0;
    if (read(socket, &letter, 1) != 1) return 0;
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.data = (void*)(intptr_t)letter;
    must(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL));
    return 1;
}

// Runs every batch that can start, after which on_ready can come again. Returns the requests run.
static size_t run_batches(weir_selector* selector) {
    size_t total = 0;
    weir_batch* batch = NULL;
    while (weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch) == WEIR_OK) {
        printf("batch:");
        for (size_t i = 0; i < weir_batch_count(batch); i++, total++) {
            printf(" %c", (char)(intptr_t)weir_batch_data(batch)[i]);
        }
        printf("\n");
        weir_batch_release(batch);
    }
    return total;
}

int main(void) {
    int clients[2];
    const int event = eventfd(0, 0);
    if (event < 0 || pipe(clients) != 0 || write(clients[1], "abcdefghij", 10) != 10) abort();
    close(clients[1]);

    weir_scheduler* scheduler = NULL;
    must(weir_scheduler_create(NULL, &scheduler));

    weir_model* model = NULL;
    weir_model_options batching = WEIR_INIT(weir_model_options);
    batching.max_batch_size = 4;
    batching.max_delay_ns = WEIR_MS(2);
    must(weir_model_create(scheduler, &batching, &model));

    weir_selector* selector = NULL;
    weir_selector_options waking = WEIR_INIT(weir_selector_options);
    waking.on_ready = wake_loop;
    waking.context = (void*)(intptr_t)event;
    waking.destroy_context = close_event;
    must(weir_selector_create(scheduler, &waking, &selector));

    weir_instance* instance = NULL;
    weir_instance_options joining = WEIR_INIT(weir_instance_options);
    joining.selector = selector;
    must(weir_instance_create(model, &joining, &instance));

    struct pollfd sources[2] = {{clients[0], POLLIN, 0}, {event, POLLIN, 0}};
    for (size_t served = 0; served < 10;) {
        eventfd_t wakes = 0;
        if (poll(sources, 2, -1) < 0) continue;
        if (sources[0].revents && !take_request(clients[0], model)) sources[0].fd = -1;
        if (sources[1].revents && eventfd_read(event, &wakes) == 0) served += run_batches(selector);
    }

    weir_instance_destroy(instance);
    weir_selector_destroy(selector);
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
    close(clients[0]);
}

// Handles that are destroyed from inside a callback, or while one runs on another thread.
#include <pthread.h>

#include "harness.h"

typedef struct handles {
    weir_allocator* allocator;
    weir_owner* owner;
    int context_destroyed;
} handles;

static size_t destroy_both(void* context, size_t wanted) {
    handles* both = context;
    weir_owner_destroy(both->owner);
    weir_allocator_destroy(both->allocator);
    CHECK(!__atomic_load_n(&both->context_destroyed, __ATOMIC_SEQ_CST));
    return wanted;
}

static void destroy_both_when_done(void* context, weir_status status, void* block) {
    CHECK(status != WEIR_OK && block == NULL);
    destroy_both(context, 0);
}

static void note_destruction(void* context) {
    __atomic_store_n(&((handles*)context)->context_destroyed, 1, __ATOMIC_SEQ_CST);
}

TEST(callbacks_may_destroy_the_handles) {
    enum { IN_RECLAIM, AT_CANCEL, AT_OWNER_CLOSE, AT_CLOSE, AT_LOWER_LIMIT, WAYS };
    for (int way = 0; way < WAYS; way++) {
        handles both = {NULL, NULL, 0};
        weir_allocator_options options = WEIR_INIT(weir_allocator_options);
        options.limit = 10;
        options.reclaim = way == IN_RECLAIM ? destroy_both : NULL;
        options.context = &both;
        options.destroy_context = note_destruction;
        CHECK_OK(weir_allocator_create(&options, &both.allocator));
        CHECK_OK(weir_owner_create(both.allocator, NULL, &both.owner));
        CHECK_OK(weir_allocator_reserve(both.allocator, 10, WEIR_NO_WAIT));
        weir_memory_request request = WEIR_INIT(weir_memory_request);
        request.size = 5;
        request.owner = both.owner;
        weir_ticket ticket = 0;
        CHECK_STATUS(weir_allocator_request_async(both.allocator, &request, WEIR_FOREVER,
                                                  destroy_both_when_done, &both, &ticket),
                     way == IN_RECLAIM ? WEIR_CLOSED : WEIR_OK);
        if (way == AT_CANCEL) CHECK_OK(weir_allocator_cancel(both.allocator, ticket));
        if (way == AT_OWNER_CLOSE) CHECK_OK(weir_owner_close(both.owner));
        if (way == AT_CLOSE) CHECK_OK(weir_allocator_close(both.allocator));
        if (way == AT_LOWER_LIMIT) CHECK_OK(weir_allocator_set_limit(both.allocator, 4));
        WAIT_UNTIL(__atomic_load_n(&both.context_destroyed, __ATOMIC_SEQ_CST));
    }
}

// A backend that runs `action` in its next call, and must be alive for all of that call.
typedef struct backend {
    handles both;
    void (*action)(struct backend* self);
    weir_status status;
    int step;
} backend;

static void act(backend* self) {
    void (*const action)(backend*) = self->action;
    self->action = NULL;
    if (action) action(self);
    CHECK(!__atomic_load_n(&self->both.context_destroyed, __ATOMIC_SEQ_CST));
}

static weir_status acting_allocate(void* context, size_t size, size_t alignment, void** block) {
    (void)size, (void)alignment;
    act(context);
    *block = context;
    return ((backend*)context)->status;
}

static void acting_free(void* context, void* block, size_t size, size_t alignment) {
    (void)block, (void)size, (void)alignment;
    act(context);
}

static void open_backend(backend* self, uint64_t limit) {
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.limit = limit;
    options.allocate = acting_allocate;
    options.free = acting_free;
    options.context = self;
    options.destroy_context = note_destruction;
    CHECK_OK(weir_allocator_create(&options, &self->both.allocator));
    CHECK_OK(weir_owner_create(self->both.allocator, NULL, &self->both.owner));
}

static void destroy_now(backend* self) {
    destroy_both(&self->both, 0);
}

static void destroy_in_a_nested_call(backend* self) {
    self->action = destroy_now;
    CHECK_OK(weir_allocator_free(self->both.allocator, self, 1, 0));
}

static void expect_success(void* context, weir_status status, void* block) {
    CHECK(status == WEIR_OK && block == context);
}

enum { ALLOCATE, OWNER_ALLOCATE, REQUEST, REQUEST_ASYNC, FREE, OWNER_FREE, CALLS };

static weir_status make_call(backend* self, int call) {
    weir_allocator* allocator = self->both.allocator;
    weir_memory_request request = WEIR_INIT(weir_memory_request);
    request.size = 1;
    request.owner = self->both.owner;
    void* block = NULL;
    switch (call) {
        case ALLOCATE:
            return weir_allocator_allocate(allocator, 1, 0, WEIR_FOREVER, &block);
        case OWNER_ALLOCATE:
            return weir_owner_allocate(request.owner, 1, 0, WEIR_FOREVER, &block);
        case REQUEST:
            return weir_allocator_request(allocator, &request, WEIR_FOREVER, &block);
        case REQUEST_ASYNC:
            return weir_allocator_request_async(allocator, &request, WEIR_FOREVER, expect_success,
                                                self, NULL);
        case FREE:
            return weir_allocator_free(allocator, self, 1, 0);
        default:
            return weir_owner_free(request.owner, self, 1, 0);
    }
}

// So that there is something to free, and the thread is past its first call.
static void take_some(backend* self) {
    for (int round = 0; round < 2; round++) {
        CHECK_OK(make_call(self, ALLOCATE));
        CHECK_OK(make_call(self, OWNER_ALLOCATE));
    }
}

TEST(backend_may_destroy_the_handles) {
    for (int variant = 0; variant < 8 * CALLS; variant++) {
        const int call = variant / 8;
        const bool is_refused = variant & 1, is_nested = variant & 2, has_limit = variant & 4;
        backend self = {{NULL, NULL, 0}, NULL, WEIR_OK, 0};
        open_backend(&self, has_limit ? 100 : 0);
        take_some(&self);
        self.action = is_nested ? destroy_in_a_nested_call : destroy_now;
        self.status = is_refused ? WEIR_OUT_OF_MEMORY : WEIR_OK;
        CHECK_STATUS(make_call(&self, call), is_refused && call < FREE ? WEIR_CLOSED : WEIR_OK);
        CHECK(self.both.context_destroyed);
    }
}

static void wait_to_be_destroyed(backend* self) {
    __atomic_store_n(&self->step, 1, __ATOMIC_SEQ_CST);
    WAIT_UNTIL(__atomic_load_n(&self->step, __ATOMIC_SEQ_CST) == 2);
}

static void* destroy_when_asked(void* context) {
    backend* self = context;
    WAIT_UNTIL(__atomic_load_n(&self->step, __ATOMIC_SEQ_CST) == 1);
    destroy_now(self);
    __atomic_store_n(&self->step, 2, __ATOMIC_SEQ_CST);
    return NULL;
}

TEST(handles_may_be_destroyed_while_another_thread_is_in_the_backend) {
    for (int call = 0; call < CALLS; call++) {
        backend self = {{NULL, NULL, 0}, NULL, WEIR_OK, 0};
        open_backend(&self, 0);
        take_some(&self);
        self.action = wait_to_be_destroyed;
        pthread_t destroyer;
        CHECK_EQ(pthread_create(&destroyer, NULL, destroy_when_asked, &self), 0);
        CHECK_OK(make_call(&self, call));
        CHECK(self.both.context_destroyed);
        CHECK_EQ(pthread_join(destroyer, NULL), 0);
    }
}

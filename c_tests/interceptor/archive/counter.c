// Counts its messages in the int that its node's context points at.
#include <weir.h>

static weir_status count(void* state, weir_interceptor* self, weir_message* message) {
    (void)self;
    *(int*)state += message->type == WEIR_MESSAGE_DATA;
    return WEIR_OK;
}

WEIR_REGISTER_INTERCEPTOR(counter, NULL, count, NULL);

// Nobody asks for this type, so it must stay in the archive.
#include <weir.h>

static weir_status refuse(void* state, weir_interceptor* self, weir_message* message) {
    (void)state, (void)self, (void)message;
    return WEIR_HOST_ERROR;
}

WEIR_REGISTER_INTERCEPTOR(unused, NULL, refuse, NULL);

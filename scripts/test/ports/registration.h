// Uses the macros of weir.h that depend on the compiler. It is compiled as C and as C++.
#include <weir.h>

static weir_status handle(void* state, weir_interceptor* self, weir_message* message) {
    (void)state, (void)self, (void)message;
    return WEIR_OK;
}

WEIR_REGISTER_INTERCEPTOR(here, NULL, handle, NULL);
WEIR_USE_INTERCEPTOR(elsewhere);

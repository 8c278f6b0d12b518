/// At file scope: registers a type in the default registry before main. `type_name` is an
/// identifier, and the rest are the fields of weir_interceptor_type.
///
///     WEIR_REGISTER_INTERCEPTOR(echo, NULL, handle_echo, NULL);
#define WEIR_REGISTER_INTERCEPTOR(type_name, create_fn, handler_fn, destroy_fn) \
    WEIR_INTERCEPTOR_LOADER(type_name) {                                        \
        weir_interceptor_type weir_type = WEIR_INIT(weir_interceptor_type);     \
        weir_type.name = #type_name;                                            \
        weir_type.create = (create_fn);                                         \
        weir_type.handler = (handler_fn);                                       \
        weir_type.destroy = (destroy_fn);                                       \
        weir_registry_add_at_load(&weir_type);                                  \
    }                                                                           \
    struct weir_needs_a_semicolon

/// At file scope: makes the linker take a type that is registered in a static archive, where
/// nothing else would refer to it.
///
///     WEIR_USE_INTERCEPTOR(echo);
#ifndef _MSC_VER
#define WEIR_USE_INTERCEPTOR(type_name)                                     \
    WEIR_C_LINKAGE void weir_load_interceptor_##type_name(void);            \
    __attribute__((used)) static void (*const weir_use_##type_name)(void) = \
        weir_load_interceptor_##type_name
#else
#define WEIR_USE_INTERCEPTOR(type_name)                                     \
    __pragma(comment(linker, "/include:weir_load_interceptor_" #type_name)) \
    struct weir_needs_a_semicolon
#endif

/* These two serve the macros above. */
#ifndef _MSC_VER
#define WEIR_INTERCEPTOR_LOADER(type_name)                                                    \
    WEIR_C_LINKAGE __attribute__((constructor)) void weir_load_interceptor_##type_name(void); \
    void weir_load_interceptor_##type_name(void)
#else
/* Microsoft's C runtime calls each pointer in this section before main. */
#pragma section(".CRT$XCU", read)
#define WEIR_INTERCEPTOR_LOADER(type_name)                                         \
    WEIR_C_LINKAGE void weir_load_interceptor_##type_name(void);                   \
    WEIR_C_LINKAGE void (*const weir_loader_##type_name)(void);                    \
    __pragma(comment(linker, "/include:weir_loader_" #type_name))                  \
    __declspec(allocate(".CRT$XCU")) void (*const weir_loader_##type_name)(void) = \
        weir_load_interceptor_##type_name;                                         \
    void weir_load_interceptor_##type_name(void)
#endif
#ifdef __cplusplus
#define WEIR_C_LINKAGE extern "C"
#else
#define WEIR_C_LINKAGE extern
#endif

/// Microseconds, as the nanoseconds that Weir takes.
#define WEIR_US(count) ((int64_t)((count)*INT64_C(1000)))
/// Milliseconds, likewise.
#define WEIR_MS(count) ((int64_t)((count)*INT64_C(1000000)))
/// Seconds, likewise.
#define WEIR_SECONDS(count) ((int64_t)((count)*INT64_C(1000000000)))

#ifdef __cplusplus
#define WEIR_INIT(type)                                                                            \
    ([] {                                                                                          \
        type weir_zeroed{};                                                                        \
        weir_zeroed.struct_size = sizeof(type);                                                    \
        return weir_zeroed;                                                                        \
    }())
#else
/// Initialises any struct that has a struct_size: `weir_payload p = WEIR_INIT(weir_payload);`
#define WEIR_INIT(type)                                                                            \
    { .struct_size = sizeof(type) }
#endif

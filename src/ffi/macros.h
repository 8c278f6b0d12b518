/* Timeouts. */
#define WEIR_NO_WAIT INT64_C(0)
#define WEIR_FOREVER INT64_MAX
#define WEIR_US(count) ((int64_t)((count)*INT64_C(1000)))
#define WEIR_MS(count) ((int64_t)((count)*INT64_C(1000000)))
#define WEIR_SECONDS(count) ((int64_t)((count)*INT64_C(1000000000)))

/* Initialises any struct that has a struct_size: weir_payload p = WEIR_INIT(weir_payload); */
#ifdef __cplusplus
#define WEIR_INIT(type)                                                                            \
    ([] {                                                                                          \
        type weir_zeroed{};                                                                        \
        weir_zeroed.struct_size = sizeof(type);                                                    \
        return weir_zeroed;                                                                        \
    }())
#else
#define WEIR_INIT(type)                                                                            \
    { .struct_size = sizeof(type) }
#endif

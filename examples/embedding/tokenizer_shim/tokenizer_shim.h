/* Hugging Face's tokenizers behind three C functions. The code is in src/lib.rs. */
#ifndef TOKENIZER_SHIM_H
#define TOKENIZER_SHIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tokenizer_handle;

struct tokenizer_error {
    char message[256];
};

/* Loads a tokenizer.json. Returns NULL and fills `error` on failure. */
struct tokenizer_handle* tokenizer_open(const char* path, size_t max_tokens,
                                        struct tokenizer_error* error);

/* Writes the ids of a UTF-8 text, special tokens included, to `ids`, which has room for
 * `max_tokens`. Returns how many, or -1 and fills `error`. Any number of threads may call it.
 * The text is cut off at `max_tokens`, or at 256 bytes for each of them. */
ptrdiff_t tokenizer_encode(const struct tokenizer_handle* tokenizer, const char* text,
                           size_t length, uint32_t* ids, struct tokenizer_error* error);

/* Frees a tokenizer. Takes NULL. */
void tokenizer_close(struct tokenizer_handle* tokenizer);

#ifdef __cplusplus
}
#endif

#endif

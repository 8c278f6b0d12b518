// Replaces malloc and its kin for the whole process, Weir included, with versions that count and
// then call glibc's. The counters are relaxed: a test reads them once its threads are quiet.
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "harness.h"

static int64_t calls;
static __thread int64_t calls_on_this_thread;
static int64_t live_bytes;
static size_t largest_block = SIZE_MAX;

static int64_t read_counter(const int64_t* counter) {
#ifdef TEST_UNDER_SANITIZER
    test_fail(TEST_HERE, "nothing is counted under a sanitizer; make this a COUNTING_TEST");
#endif
    return __atomic_load_n(counter, __ATOMIC_RELAXED);
}

int64_t test_heap_calls(void) {
    return read_counter(&calls);
}

int64_t test_heap_calls_on_this_thread(void) {
    return read_counter(&calls_on_this_thread);
}

int64_t test_heap_live_bytes(void) {
    return read_counter(&live_bytes);
}

void test_heap_refuse_above(size_t bytes) {
    __atomic_store_n(&largest_block, bytes, __ATOMIC_RELAXED);
}

#ifndef TEST_UNDER_SANITIZER

void* glibc_malloc(size_t size) __asm__("__libc_malloc");
void* glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void* glibc_realloc(void* block, size_t size) __asm__("__libc_realloc");
void* glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void glibc_free(void* block) __asm__("__libc_free");

static bool is_allowed(size_t size) {
    return size <= __atomic_load_n(&largest_block, __ATOMIC_RELAXED);
}

static void* counted(void* block) {
    calls_on_this_thread++;
    __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&live_bytes, malloc_usable_size(block), __ATOMIC_RELAXED);
    return block;
}

void* malloc(size_t size) {
    return counted(is_allowed(size) ? glibc_malloc(size) : NULL);
}

void* calloc(size_t count, size_t size) {
    return counted(is_allowed(count * size) ? glibc_calloc(count, size) : NULL);
}

void* realloc(void* block, size_t size) {
    const size_t old_size = malloc_usable_size(block);
    void* resized = is_allowed(size) ? glibc_realloc(block, size) : NULL;
    if (resized || size == 0) {
        __atomic_fetch_sub(&live_bytes, old_size, __ATOMIC_RELAXED);
    }
    return counted(resized);
}

void* memalign(size_t alignment, size_t size) {
    return counted(is_allowed(size) ? glibc_memalign(alignment, size) : NULL);
}

void* aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

int posix_memalign(void** result, size_t alignment, size_t size) {
    if (alignment < sizeof(void*) || (alignment & (alignment - 1)) != 0) {
        return EINVAL;
    }
    void* block = memalign(alignment, size);
    if (!block) {
        return ENOMEM;
    }
    *result = block;
    return 0;
}

void free(void* block) {
    __atomic_fetch_sub(&live_bytes, malloc_usable_size(block), __ATOMIC_RELAXED);
    glibc_free(block);
}

#endif

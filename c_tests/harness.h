// The test harness, for C99 and C++17. Each TEST runs in a process of its own. Checks work on any
// thread; the first that fails ends the process. A test that makes no check fails too.
//
//   test_<part>          runs every test
//   test_<part> NAME     runs one, in this process
//   test_<part> --list   prints the names
#ifndef WEIR_TEST_HARNESS_H
#define WEIR_TEST_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEST(name) TEST_DEFINE(name, true)

// Left out under a sanitizer, which has its own malloc, threads and use of the address space.
#ifdef TEST_UNDER_SANITIZER
#define UNSANITIZED_TEST(name) TEST_DEFINE(name, false)
#else
#define UNSANITIZED_TEST(name) TEST_DEFINE(name, true)
#endif

// A test that uses the test_heap_* functions.
#define COUNTING_TEST(name) UNSANITIZED_TEST(name)

#define CHECK(...) ((__VA_ARGS__) ? test_passed() : test_fail(TEST_HERE, "%s", #__VA_ARGS__))

// Integers, enums and pointers; in C++, anything with ==.
#ifdef __cplusplus
#define CHECK_EQ(a, b) test_check_equal(TEST_HERE, #a " == " #b, (a), (b))
#else
#define CHECK_EQ(a, b) test_check_integers(TEST_HERE, #a " == " #b, TEST_EXACT(a), TEST_EXACT(b))
#endif

#define CHECK_STR_EQ(a, b) test_check_text(TEST_HERE, #a, (a), (b), true)
#define CHECK_CONTAINS(text, part) test_check_text(TEST_HERE, #text, (text), (part), false)

#define CHECK_OK(...) test_check_status(TEST_HERE, #__VA_ARGS__, (int)(__VA_ARGS__), WEIR_OK)
#define CHECK_STATUS(call, status) test_check_status(TEST_HERE, #call, (int)(call), (int)(status))
#define CHECK_ERROR_HAS(part) CHECK_CONTAINS(weir_last_error(), part)

// Polls until the condition holds. Only the watchdog ends it otherwise.
#define WAIT_UNTIL(...)                                               \
    do {                                                              \
        for (unsigned test_polls = 0; !(__VA_ARGS__); test_polls++) { \
            test_pause(TEST_HERE, #__VA_ARGS__, test_polls);          \
        }                                                             \
        test_passed();                                                \
    } while (0)

// Ends a test that needs something which Windows or an emulator lacks. Only those builds call it.
__attribute__((noreturn)) void test_skip(const char* reason);

// The monotonic clock.
int64_t test_now_ns(void);
void test_sleep_ms(int64_t milliseconds);

// Calls of malloc and its kin so far: by the whole process, and by this thread.
int64_t test_heap_calls(void);
int64_t test_heap_calls_on_this_thread(void);
// Bytes allocated and not yet freed, as malloc_usable_size counts them.
int64_t test_heap_live_bytes(void);
// From now on, malloc and its kin fail for any block above this size.
void test_heap_refuse_above(size_t bytes);

// Lets the address space grow by only this much from now on. SIZE_MAX lifts the cap.
void test_cap_memory(size_t bytes);
// Zeroes, which a forked child can change for its parent too.
void* test_memory_shared_with_children(size_t bytes);

int test_thread_count(void);
int test_thread_id(void);
bool test_thread_waits_in_weir(int thread_id);
// How often the other threads have slept and woken so far.
int64_t test_wake_ups_of_other_threads(void);

// Runs a function that calls `exit` in that many children, which must all succeed. Windows cannot
// fork, so there it runs once and ends the test.
void test_repeat_exit(int times, void (*exits)(void));

// The symbols that the shared library defines, and those that this program takes from any library.
typedef void test_name_fn(void* context, const char* name);
void test_visit_exports_of_weir(test_name_fn* visit, void* context);
void test_visit_imports_of_program(test_name_fn* visit, void* context);

#ifdef _WIN32
// Makes weir.dll call `replacement` for one of the system's functions, and returns the original.
typedef void test_function(void);
test_function* test_stand_in(const char* function, test_function* replacement);
// To MinGW, `printf` means Microsoft's formats, which the tests do not use.
#define TEST_PRINTF gnu_printf
#else
#define TEST_PRINTF printf
#endif

// The rest serves the macros above.

#define TEST_HERE __FILE__, __LINE__
// Does not compile for floating point, which the cast would round into equality.
#define TEST_EXACT(value)                                                                         \
    ((void)sizeof(char[__builtin_classify_type(value) == __builtin_classify_type(0.5) ? -1 : 1]), \
     (long long)(value))

#define TEST_DEFINE(name, enabled)                                        \
    static void test_body_##name(void);                                   \
    __attribute__((constructor)) static void test_register_##name(void) { \
        static test_case test = {#name, test_body_##name, NULL};          \
        test_register(&test, enabled);                                    \
    }                                                                     \
    static void test_body_##name(void)

typedef struct test_case {
    const char* name;
    void (*body)(void);
    struct test_case* next;
} test_case;

void test_register(test_case* test, bool enabled);
void test_passed(void);
__attribute__((noreturn, format(TEST_PRINTF, 3, 4))) void test_fail(const char* file, int line,
                                                                    const char* format, ...);
void test_check_integers(const char* file, int line, const char* source, long long a, long long b);
void test_check_text(const char* file, int line, const char* source, const char* text,
                     const char* expected, bool whole);
void test_check_status(const char* file, int line, const char* source, int status, int expected);
void test_pause(const char* file, int line, const char* condition, unsigned polls);

#ifdef __cplusplus
}

#include <string_view>
#include <type_traits>

template <class T>
constexpr bool test_is_integer = std::is_integral_v<T> || std::is_enum_v<T>;

template <class A, class B>
void test_check_equal(const char* file, int line, const char* source, const A& a, const B& b) {
    if constexpr (test_is_integer<A> && test_is_integer<B>) {
        test_check_integers(file, line, source, static_cast<long long>(a),
                            static_cast<long long>(b));
    } else if (a == b) {
        test_passed();
    } else if constexpr (std::is_class_v<A> && std::is_convertible_v<A, std::string_view>) {
        const std::string_view text = a;
        test_fail(file, line, "%s, but the left is \"%.*s\"", source, static_cast<int>(text.size()),
                  text.data());
    } else {
        test_fail(file, line, "%s", source);
    }
}
#endif

#endif

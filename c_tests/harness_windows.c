// The part of the harness that is Windows's. A program cannot replace a function for the whole
// process there, so this one watches Weir's heap and waits by changing weir.dll's table of imports.
// The heap's counters therefore see only what Weir allocates.
#ifdef _WIN32

#include <process.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>
// This needs windows.h first.
#include <tlhelp32.h>

#include "harness_system.h"

// Relaxed throughout: the harness must not order the test's threads.
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)

// A module's tables give each place as an offset from the module's start.
static void* at(HMODULE module, ULONGLONG offset) {
    return (char*)module + offset;
}

static void* table_of(HMODULE module, int table) {
    const IMAGE_NT_HEADERS* headers = at(module, ((IMAGE_DOS_HEADER*)module)->e_lfanew);
    return at(module, headers->OptionalHeader.DataDirectory[table].VirtualAddress);
}

// Gives the name of the import with that index, and where its address is kept. NULL ends them.
static const char* import_of(HMODULE module, size_t index, test_function*** address) {
    const IMAGE_IMPORT_DESCRIPTOR* library = table_of(module, IMAGE_DIRECTORY_ENTRY_IMPORT);
    for (; library->Name; library++) {
        const ULONGLONG* names = at(module, library->OriginalFirstThunk);
        for (size_t i = 0; names[i]; i++) {
            if (!IMAGE_SNAP_BY_ORDINAL(names[i]) && index-- == 0) {
                *address = (test_function**)at(module, library->FirstThunk) + i;
                return (const char*)((IMAGE_IMPORT_BY_NAME*)at(module, names[i]))->Name;
            }
        }
    }
    return NULL;
}

static HMODULE weir(void) {
    return GetModuleHandleA("weir.dll");
}

// It makes no CHECK, which would let a test pass that checks nothing itself.
test_function* test_stand_in(const char* function, test_function* replacement) {
    test_function *original = NULL, **address = NULL;
    const char* name = NULL;
    for (size_t i = 0; (name = import_of(weir(), i, &address)) != NULL; i++) {
        DWORD before = 0;
        if (strcmp(name, function) == 0 &&
            VirtualProtect(address, sizeof *address, PAGE_READWRITE, &before)) {
            original = __atomic_exchange_n(address, replacement, __ATOMIC_RELAXED);
        }
    }
    if (!original) {
        test_fail(TEST_HERE, "weir.dll does not import %s", function);
    }
    return original;
}

void test_visit_exports_of_weir(test_name_fn* visit, void* context) {
    const IMAGE_EXPORT_DIRECTORY* exports = table_of(weir(), IMAGE_DIRECTORY_ENTRY_EXPORT);
    const DWORD* names = at(weir(), exports->AddressOfNames);
    for (DWORD i = 0; i < exports->NumberOfNames; i++) {
        visit(context, at(weir(), names[i]));
    }
}

void test_visit_imports_of_program(test_name_fn* visit, void* context) {
    test_function** address = NULL;
    const char* name = NULL;
    for (size_t i = 0; (name = import_of(GetModuleHandleA(NULL), i, &address)) != NULL; i++) {
        visit(context, name);
    }
}

// The heap.

static int64_t calls;
static __thread int64_t calls_on_this_thread;
static __thread void* latest_block;
static int64_t live_bytes;
static size_t largest_block = SIZE_MAX;

int64_t test_heap_calls(void) {
    return LOAD(calls);
}

int64_t test_heap_calls_on_this_thread(void) {
    return calls_on_this_thread;
}

int64_t test_heap_live_bytes(void) {
    return LOAD(live_bytes);
}

void test_heap_refuse_above(size_t bytes) {
    STORE(largest_block, bytes);
}

static void* counted(void* block, int64_t growth) {
    latest_block = block;
    calls_on_this_thread++;
    ADD(calls, 1);
    ADD(live_bytes, block ? growth : 0);
    return block;
}

static void* allocate(HANDLE heap, DWORD flags, size_t size) {
    return counted(size <= LOAD(largest_block) ? HeapAlloc(heap, flags, size) : NULL, size);
}

static void* resize(HANDLE heap, DWORD flags, void* block, size_t size) {
    const int64_t growth = size - HeapSize(heap, 0, block);
    return counted(size <= LOAD(largest_block) ? HeapReAlloc(heap, flags, block, size) : NULL,
                   growth);
}

static BOOL release(HANDLE heap, DWORD flags, void* block) {
    ADD(live_bytes, -HeapSize(heap, 0, block));
    return HeapFree(heap, flags, block);
}

// With MinGW, Rust allocates each thread-local variable when a thread first uses it. That happens
// once for a thread, at a moment that no test controls, so those calls are taken off the count.
static BOOL set_thread_local(DWORD key, void* value) {
    if (value && value == latest_block) {
        latest_block = NULL;
        calls_on_this_thread--;
        ADD(calls, -1);
    }
    return TlsSetValue(key, value);
}

void test_cap_memory(size_t bytes) {
    (void)bytes;
    test_skip("Windows has no limit on the address space");
}

void* test_memory_shared_with_children(size_t bytes) {
    return calloc(1, bytes);
}

// Threads.

enum { MOST_THREADS = 1 << 16 };
// By a thread's id, which Wine keeps small.
static bool is_waiting[MOST_THREADS];
static int64_t wake_ups;
static __thread int64_t wake_ups_of_this_thread;
static BOOL (*wait_on_address)(volatile void*, void*, size_t, DWORD);

static DWORD woken(DWORD result) {
    wake_ups_of_this_thread++;
    ADD(wake_ups, 1);
    return result;
}

static BOOL wait_for_change(volatile void* word, void* seen, size_t size, DWORD milliseconds) {
    STORE(is_waiting[test_thread_id() % MOST_THREADS], true);
    const BOOL has_changed = wait_on_address(word, seen, size, milliseconds);
    STORE(is_waiting[test_thread_id() % MOST_THREADS], false);
    return woken(has_changed);
}

// Rust's standard library sleeps by waiting for a timer.
static DWORD wait_for_object(HANDLE object, DWORD milliseconds) {
    return woken(WaitForSingleObject(object, milliseconds));
}

int test_thread_id(void) {
    return (int)GetCurrentThreadId();
}

bool test_thread_waits_in_weir(int thread_id) {
    return LOAD(is_waiting[thread_id % MOST_THREADS]);
}

int64_t test_wake_ups_of_other_threads(void) {
    return LOAD(wake_ups) - wake_ups_of_this_thread;
}

int test_thread_count(void) {
    int count = 0;
    const HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    CHECK(all != INVALID_HANDLE_VALUE);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    for (BOOL found = Thread32First(all, &thread); found; found = Thread32Next(all, &thread)) {
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    }
    CloseHandle(all);
    // One is the watchdog.
    return count - 1;
}

void test_sleep_ns(int64_t nanoseconds) {
    Sleep((DWORD)((nanoseconds + 999999) / 1000000));
}

// The process.

static DWORD watch(void* seconds) {
    Sleep((DWORD)(uintptr_t)seconds * 1000);
    test_fail(TEST_HERE, "the test is out of time");
}

void test_prepare_process(unsigned seconds) {
    // A crash must end the test, and not wait for someone to close a dialog.
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    CreateThread(NULL, 0, watch, (void*)(uintptr_t)seconds, 0, NULL);
    test_stand_in("HeapAlloc", (test_function*)allocate);
    test_stand_in("HeapReAlloc", (test_function*)resize);
    test_stand_in("HeapFree", (test_function*)release);
    test_stand_in("TlsSetValue", (test_function*)set_thread_local);
    test_stand_in("WaitForSingleObject", (test_function*)wait_for_object);
    wait_on_address = (__typeof__(wait_on_address))test_stand_in("WaitOnAddress",
                                                                 (test_function*)wait_for_change);
}

int test_run_apart(const test_case* test, const char** signal_name) {
    (void)signal_name;
    return (int)_spawnl(_P_WAIT, _pgmptr, "test", test->name, NULL);
}

void test_repeat_exit(int times, void (*exits)(void)) {
    (void)times;
    exits();
}

#endif

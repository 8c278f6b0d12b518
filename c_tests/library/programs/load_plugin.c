// Loads, uses and unloads a plugin 1,000 times. It is not linked with Weir itself.
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_UP = 100, ROUNDS = 1000 };

static void require(int holds, const char* complaint) {
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static int count_entries(const char* folder) {
    int count = 0;
    DIR* entries = opendir(folder);
    for (const struct dirent* entry; (entry = readdir(entries)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    closedir(entries);
    return count;
}

// The thread ends after the unloading, and only then runs Weir's thread-local destructors.
static void* load_use_and_unload(void* path) {
    void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(plugin != NULL, plugin ? "" : dlerror());
    int (*use_weir)(void) = (int (*)(void))dlsym(plugin, "use_weir");
    require(use_weir && use_weir() == 0, "the plugin could not use Weir");
    require(dlclose(plugin) == 0, "dlclose failed");
    return NULL;
}

int main(int argc, char** argv) {
    require(argc == 2, "usage: load_plugin PLUGIN");
    require(!dlsym(RTLD_DEFAULT, "weir_version"), "Weir is loaded already");
    size_t heap = 0;
    int threads = 0, files = 0;
    for (int round = -WARM_UP; round < ROUNDS; round++) {
        if (round == 0) {
            heap = mallinfo2().uordblks;
            threads = count_entries("/proc/self/task");
            files = count_entries("/proc/self/fd");
        }
        pthread_t thread;
        require(pthread_create(&thread, NULL, load_use_and_unload, argv[1]) == 0, "no thread");
        pthread_join(thread, NULL);
    }
    // The timer's threads may still hold the last few models, and its spare ones have yet to end.
    // The least that a round can leak is 32 bytes.
    const time_t end = time(NULL) + 10;
    while (count_entries("/proc/self/task") > threads + 4) {
        require(time(NULL) < end, "threads pile up");
        sched_yield();
    }
    while (mallinfo2().uordblks >= heap + 24 * ROUNDS) {
        require(time(NULL) < end, "the heap grows");
        sched_yield();
    }
    require(count_entries("/proc/self/fd") == files, "files pile up");
    return EXIT_SUCCESS;
}

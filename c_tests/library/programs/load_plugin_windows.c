// Uses a plugin and frees it. The module that holds Weir must stay, because Weir's threads and the
// destructors of its keys are still to run there. This program is not linked with Weir itself.
#ifdef _WIN32

#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static void require(int holds, const char* complaint) {
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static DWORD WINAPI load_use_and_free(void* path) {
    const HMODULE plugin = LoadLibraryA(path);
    require(plugin != NULL, "the plugin does not load");
    int (*use_weir)(void) = (int (*)(void))(void (*)(void))GetProcAddress(plugin, "use_weir");
    require(use_weir && use_weir() == 0, "the plugin could not use Weir");
    const char* holder = GetModuleHandleA("weir.dll") ? "weir.dll" : path;
    require(FreeLibrary(plugin), "FreeLibrary failed");
    require(GetModuleHandleA(holder) != NULL, "Weir was unloaded");
    return 0;
}

int main(int argc, char** argv) {
    require(argc == 2, "usage: load_plugin PLUGIN");
    require(!GetModuleHandleA("weir.dll"), "Weir is loaded already");
    for (int round = 0; round < 20; round++) {
        const HANDLE thread = CreateThread(NULL, 0, load_use_and_free, argv[1], 0, NULL);
        require(thread && WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0, "no thread");
        CloseHandle(thread);
    }
    return EXIT_SUCCESS;
}

#endif

#include "triton/api.hpp"

#include <dlfcn.h>

#include "harness/measure.hpp"

namespace triton {

void* find_function(const std::string& name) {
    // Global, because the backend takes its TRITONBACKEND functions from here.
    static void* const library = dlopen(TRITON_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    void* function =
        library == nullptr ? nullptr : dlsym(library, ("TRITONSERVER_" + name).c_str());
    if (function == nullptr) {
        bench::fail(std::string("Triton loads (`./run bench scheduler` fetches it): ") + dlerror());
    }
    return function;
}

void fail(const char* function, Error* error) {
    const auto message = reinterpret_cast<const char* (*)(Error*)>(find_function("ErrorMessage"));
    bench::fail(std::string("TRITONSERVER_") + function + ": " + message(error));
}

const Api& api() {
    static const Api loaded;
    return loaded;
}

}  // namespace triton

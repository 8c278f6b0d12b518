// Two OpenMP runtimes cannot be linked into one program, so each is loaded by itself. Both offer
// the entry points that GCC compiles `omp parallel` and `omp barrier` to.
#include <dlfcn.h>

#include <string>

#include "rounds.hpp"

namespace {

class OpenMp {
public:
    explicit OpenMp(const char* library) : library_(dlopen(library, RTLD_NOW | RTLD_LOCAL)) {
        if (library_ == nullptr) bench::fail(dlerror());
    }

    void run(Rounds& rounds) const {
        const auto barrier = function<void()>("GOMP_barrier");
        const auto thread_number = function<int()>("omp_get_thread_num");
        const auto thread_count = function<int()>("omp_get_num_threads");
        auto region = [&] {
            bench::check_equal(thread_count(), rounds.members(), "the number of OpenMP threads");
            rounds.take_part(thread_number(), barrier);
        };
        function<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel")(
            [](void* body) { (*static_cast<decltype(region)*>(body))(); }, &region,
            rounds.members(), 0);
        // Or its idle threads would spin through the next turn, as they do after a soft pause.
        constexpr int omp_pause_hard = 2;
        bench::check(function<int(int)>("omp_pause_resource_all")(omp_pause_hard) == 0,
                     "the OpenMP threads can be paused");
    }

private:
    template <class Signature>
    Signature* function(const char* name) const {
        void* address = dlsym(library_, name);
        if (address == nullptr) bench::fail(std::string("OpenMP has no ") + name);
        return reinterpret_cast<Signature*>(address);
    }

    void* library_;
};

}  // namespace

void run_on_gnu_openmp(Rounds& rounds) {
    static const OpenMp runtime("libgomp.so.1");
    runtime.run(rounds);
}

void run_on_llvm_openmp(Rounds& rounds) {
    static const OpenMp runtime("libomp.so.5");
    runtime.run(rounds);
}

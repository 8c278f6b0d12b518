// The allocator against its backend alone, and against retrying by waking everybody.
#include <latch>
#include <thread>

#include "harness/suite.hpp"
#include "pool.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t capacity = 64 << 20;
constexpr std::size_t large = capacity * 6 / 10;
/// How long a block is held. The thread sleeps, as it would while a device works.
constexpr auto short_hold = 100us;
constexpr auto long_hold = 1000us;
constexpr auto pause_between_large = 10ms;

template <class Side>
double fast_path(const Effort& effort) {
    // The C library's locks skip their atomics until a process has had a second thread.
    std::thread([] {}).join();
    StandardPool pool;
    Side side(pool);
    std::uint64_t successes = 0;
    const double ns = ns_per_step(effort.pick(20ms, 50ms), [&] {
        void* block = side.allocate(256);
        check(block != nullptr, "a block");
        side.free(block, 256);
        ++successes;
    });
    pool.check_balance(successes);
    return ns;
}

struct Churn {
    double small_per_second;
    /// A request that timed out counts with the time that it waited.
    std::vector<double> large_waits_ms;
};

/// `threads` take, hold and free small blocks that add up to twice the pool, while one more thread
/// asks for a large one now and then.
template <class Side>
Churn churn(int threads, std::chrono::microseconds hold, std::chrono::milliseconds length) {
    Pool pool(capacity);
    Side side(pool);
    const std::size_t small = 2 * capacity / static_cast<std::size_t>(threads);
    const auto use = [&](void* block, std::size_t size) {
        if (block) {
            std::this_thread::sleep_for(hold);
            side.free(block, size);
        }
        return block ? 1U : 0U;
    };
    std::atomic<std::uint64_t> smalls{0};
    std::latch started(threads + 1);
    std::vector<std::jthread> workers;
    for (int i = 0; i < threads; ++i) {
        workers.emplace_back([&](const std::stop_token& stop) {
            started.arrive_and_wait();
            while (!stop.stop_requested()) {
                smalls += use(side.allocate(small), small);
            }
        });
    }
    started.arrive_and_wait();

    Churn result{};
    std::uint64_t larges = 0;
    const std::uint64_t smalls_before = smalls;
    const Stopwatch run;
    while (run.elapsed() < length) {
        std::this_thread::sleep_for(pause_between_large);
        const Stopwatch wait;
        void* block = side.allocate(large);
        result.large_waits_ms.push_back(wait.us() / 1e3);
        larges += use(block, large);
    }
    result.small_per_second = static_cast<double>(smalls - smalls_before) / run.seconds();
    for (std::jthread& worker : workers) {
        worker.request_stop();
    }
    workers.clear();
    pool.check_balance(smalls + larges);
    return result;
}

template <class Side>
double large_wait(const Effort& effort) {
    return quantile(churn<Side>(64, long_hold, effort.pick(1000ms, 2000ms)).large_waits_ms, 0.99);
}

template <class Side, int threads>
double throughput(const Effort& effort) {
    return churn<Side>(threads, short_hold, effort.pick(400ms, 1000ms)).small_per_second;
}

template <std::uint64_t limit>
Case fast_path_case(const char* name, const char* note) {
    return {.name = name,
            .unit = "ns",
            .better = Better::lower,
            .target = 0.6,
            .weir = fast_path<Weir<limit>>,
            .peers = {{"backend alone", fast_path<Alone>}},
            .repetitions = {21, 41},
            .note = note};
}

template <int threads>
Case throughput_case(const char* name, const char* note) {
    return {.name = name,
            .unit = "1/s",
            .better = Better::higher,
            .target = 0.9,
            .weir = throughput<Weir<>, threads>,
            .peers = {{"wake-all baseline", throughput<WakeAll, threads>}},
            .note = note};
}

std::vector<Case> cases() {
    return {
        fast_path_case<0>("fast_path_pmr",
                          "One allocation and one free over std::pmr::synchronized_pool_resource."),
        fast_path_case<capacity>("fast_path_pmr_limit", "The same with a byte limit."),
        {.name = "large_under_slow_churn",
         .unit = "ms",
         .better = Better::lower,
         .target = 15,
         .weir = large_wait<Weir<>>,
         .peers = {{"wake-all baseline", large_wait<WakeAll>}},
         .repetitions = {3, 9},
         .note = "64 threads want twice the pool, and hold each block for 1 ms. This is the 99th "
                 "percentile of the wait of a request for 60 % of the pool. A request gives up "
                 "after 200 ms, so a figure of 200 means that it was not served."},
        throughput_case<64>("throughput_64",
                            "The small requests of such a load, with blocks held for 100 µs. The "
                            "large ones that a side serves count for nothing."),
        throughput_case<8>("throughput_8", "The same with 8 threads."),
    };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    return bench::run_suite("allocator", argc, argv, bench::cases());
}

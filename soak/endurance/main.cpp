// Runs all four parts side by side for long. Nothing may be lost, memory must stay flat, and the
// last tenth must be as fast as the first.
//
// A machine's speed drifts more than that, so the two tenths are not compared across the run. A
// young twin of this process runs a first tenth, slice by slice, in turns with the last one here.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "flags.hpp"
#include "loads.hpp"
#include "twin.hpp"

namespace soak {
namespace {

/// Queues and tables grow to their high-water marks, and malloc keeps pages for each thread.
constexpr double most_heap_growth = 1 << 20;
constexpr double most_resident_growth = 8 << 20;
constexpr double least_speed_ratio = 0.85;

std::uint64_t patience = 60;

/// The first use starts the loads, so the twin has its own.
std::vector<std::unique_ptr<Load>>& loads() {
    static std::vector<std::unique_ptr<Load>> all;
    if (all.empty()) {
        start_watchdog(patience, nullptr);
        for (auto make : {make_scheduler_load, make_generator_load, make_allocator_load,
                          make_barrier_load, make_pipeline_load}) {
            all.push_back(make());
        }
    }
    return all;
}

/// What an operator does meanwhile.
void look_inside() {
    auto options = WEIR_INIT(weir_trace_options);
    options.capacity = 1000;
    weir_trace* trace = nullptr;
    weir_text* texts[3] = {};
    CALL(weir_trace_create(&options, &trace));
    CALL(weir_metrics_export(&texts[0]));
    CALL(weir_state_export(WEIR_STATE_JSON, &texts[1]));
    CALL(weir_trace_export(trace, &texts[2]));
    weir_trace_destroy(trace);
    for (weir_text* text : texts) {
        weir_text_destroy(text);
    }
}

/// Returns how long it took.
std::int64_t run_slice(std::uint64_t seed) {
    choose_from(seed);
    std::vector<std::thread> threads;
    const auto& all = loads();
    const std::int64_t start = now_ns();
    note_progress("a slice of the soak to end");
    for (const auto& load : all) {
        for (const auto& job : load->jobs()) {
            threads.emplace_back([job, own_seed = pick_seed()] {
                choose_from(own_seed);
                job();
            });
        }
    }
    look_inside();
    for (std::thread& thread : threads) {
        thread.join();
    }
    return now_ns() - start;
}

double heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
}

double resident_bytes() {
    double pages = 0;
    std::FILE* file = std::fopen("/proc/self/statm", "r");
    CHECK(file != nullptr && std::fscanf(file, "%*s %lf", &pages) == 1, "the soak reads its size");
    std::fclose(file);
    return pages * getpagesize();
}

/// Of one of the ten parts of `samples`, counted from 1.
double median_of_tenth(const std::vector<double>& samples, std::size_t tenth) {
    const std::size_t size = samples.size() / 10;
    std::vector<double> part(&samples[(tenth - 1) * size], &samples[(tenth - 1) * size] + size);
    std::sort(part.begin(), part.end());
    return part[size / 2];
}

/// The first tenths are for warming up.
void check_flat(const char* what, const std::vector<double>& samples, double most_growth) {
    const double early = median_of_tenth(samples, 3), late = median_of_tenth(samples, 10);
    std::printf("%s by tenths, in KiB:", what);
    for (std::size_t tenth = 1; tenth <= 10; ++tenth) {
        std::printf(" %.0f", median_of_tenth(samples, tenth) / 1024);
    }
    std::puts("");
    if (late - early > most_growth) fail("%s grew by %.0f KiB", what, (late - early) / 1024);
}

void soak(std::uint64_t seed, std::uint64_t payloads, bool judges_speed) {
    const std::size_t tenth = std::max<std::size_t>(
        1, (payloads + 10 * payloads_per_slice - 1) / (10 * payloads_per_slice));
    const Twin twin(run_slice);
    // Made now, so that they do not count as growth.
    std::vector<double> heap(10 * tenth), resident(10 * tenth), speed_ratios(10 * tenth);

    choose_from(seed);
    const std::uint64_t first_seed = pick_seed();
    for (std::size_t slice = 0; slice < 10 * tenth; ++slice) {
        const auto duration = static_cast<double>(run_slice(first_seed + slice));
        heap[slice] = heap_bytes();
        resident[slice] = resident_bytes();
        if (judges_speed && slice >= 9 * tenth) {
            speed_ratios[slice] = static_cast<double>(twin.run(first_seed + slice)) / duration;
        }
    }
    for (const auto& load : loads()) {
        load->audit();
    }
    check_flat("heap memory", heap, most_heap_growth);
    check_flat("resident memory", resident, most_resident_growth);
    if (!judges_speed) return;
    const double ratio = median_of_tenth(speed_ratios, 10);
    std::printf("%12.2f times as fast in the last tenth as in a first, over %zu turns\n", ratio,
                tenth);
    if (ratio < least_speed_ratio) fail("the last tenth ran at %.2f of the first's speed", ratio);
}

}  // namespace

void print_count(std::uint64_t count, const char* what) {
    std::printf("%12ju %s\n", std::uintmax_t{count}, what);
}

}  // namespace soak

int main(int argc, char** argv) {
    using namespace soak;
    // Under this, the turns are too few for their median to be steady.
    constexpr std::uint64_t least_timed_payloads = 30'000'000;
    std::uint64_t seed = 1, payloads = 100'000'000;
    parse_flags(
        argc, argv,
        {{"--seed", &seed, "of every thread's choices"},
         {"--payloads", &payloads, "rounded up to millions; speed is judged from 30 million"},
         {"--patience", &patience, "seconds without progress that count as a hang"}});
    std::printf("endurance: seed %ju\n", std::uintmax_t{seed});
    std::fflush(stdout);
    set_seed(seed);
    soak::soak(seed, payloads, payloads >= least_timed_payloads);
    if (payloads < least_timed_payloads) std::puts("too short a run to judge its speed");
}

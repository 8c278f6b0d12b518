// The barrier beside those of POSIX, C++20 and OpenMP. No thread is pinned, and no peer is tuned
// away from its defaults, which already spin while there are cores to spare.
#include <pthread.h>
#include <sched.h>

#include <barrier>
#include <string>
#include <thread>

#include <weir/barrier.hpp>

#include "rounds.hpp"

using namespace std::chrono_literals;

namespace {

using Runner = void (*)(Rounds&);

template <class Body>
void on_threads(unsigned count, Body body) {
    std::vector<std::jthread> threads;
    for (unsigned index = 0; index < count; ++index) {
        threads.emplace_back(body, index);
    }
}

template <class Meet>
void run_on_threads(Rounds& rounds, Meet meet) {
    on_threads(rounds.members(),
               [&](unsigned member) { rounds.take_part(member, [&] { meet(member); }); });
}

void run_on_weir(Rounds& rounds) {
    weir::Barrier barrier(rounds.members());
    run_on_threads(rounds, [&](unsigned member) {
        bench::check(bool(barrier.arrive_and_wait(member, weir::forever)), "the round succeeds");
    });
}

void run_on_pthread(Rounds& rounds) {
    pthread_barrier_t barrier;
    bench::check(pthread_barrier_init(&barrier, nullptr, rounds.members()) == 0, "it is made");
    run_on_threads(rounds, [&](unsigned) { pthread_barrier_wait(&barrier); });
    pthread_barrier_destroy(&barrier);
}

void run_on_std(Rounds& rounds) {
    std::barrier barrier(rounds.members());
    run_on_threads(rounds, [&](unsigned) { barrier.arrive_and_wait(); });
}

bench::Sampler round_time(Runner run, unsigned members) {
    return [=](const bench::Effort& effort) {
        Rounds rounds({members}, effort.pick(40ms, 80ms));
        run(rounds);
        return rounds.wall_ns_per_round();
    };
}

bench::Sampler laggard_cpu(Runner run) {
    return [=](const bench::Effort& effort) {
        Rounds rounds({4, 1ms}, effort.pick(100ms, 200ms));
        run(rounds);
        return rounds.cpu_ns_per_round();
    };
}

/// Keeps one thread spinning on each core that this process may use.
std::vector<std::jthread> occupy_every_core() {
    cpu_set_t allowed;
    bench::check(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "the cores can be listed");
    std::vector<std::jthread> loops;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
        if (!CPU_ISSET(core, &allowed)) continue;
        loops.emplace_back([core](const std::stop_token& stop) {
            cpu_set_t only;
            CPU_ZERO(&only);
            CPU_SET(core, &only);
            bench::check(sched_setaffinity(0, sizeof only, &only) == 0, "the loop is pinned");
            while (!stop.stop_requested()) {
            }
        });
    }
    return loops;
}

bench::Sampler busy_machine(Runner run) {
    return [=](const bench::Effort& effort) {
        const auto loops = occupy_every_core();
        Rounds rounds({4}, effort.pick(300ms, 600ms));
        run(rounds);
        return rounds.wall_ns_per_round();
    };
}

bench::Case timed(std::string name, double target, bench::Sampler weir,
                  std::vector<bench::Peer> peers, bench::Repetitions turns, std::string note = {}) {
    return {std::move(name),  "ns",  bench::Better::lower, target, std::move(weir),
            std::move(peers), turns, std::move(note)};
}

bench::Case threads(unsigned members, double target, std::string note = {}) {
    return timed("threads_" + std::to_string(members), target, round_time(run_on_weir, members),
                 {{"pthread", round_time(run_on_pthread, members)},
                  {"std::barrier", round_time(run_on_std, members)},
                  {"GNU OpenMP", round_time(run_on_gnu_openmp, members)},
                  {"LLVM OpenMP", round_time(run_on_llvm_openmp, members)}},
                 {15, 31}, std::move(note));
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run_suite(
        "barrier", argc, argv,
        {threads(2, 1,
                 "The time for a round of threads that do nothing else. None is pinned, and the "
                 "peers have their default settings."),
         threads(4, 1), threads(16, 1), threads(64, 0.9),
         timed("laggard_cpu", 0.8, laggard_cpu(run_on_weir),
               {{"pthread", laggard_cpu(run_on_pthread)}}, {21, 41},
               "The CPU for a round of 4 threads, one of which sleeps for 1 ms before it arrives."),
         timed("busy_machine", 0.5, busy_machine(run_on_weir),
               {{"pthread", busy_machine(run_on_pthread)}}, {5, 15},
               "A round of 4 threads, beside a busy loop on every core.")});
}

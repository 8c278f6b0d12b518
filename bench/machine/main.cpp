// The machine's own limits, each beside the operation of Weir's that it bounds.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "clients.hpp"
#include "harness/suite.hpp"
#include "single_thread.hpp"
#include "weir_server.hpp"

namespace bench {
namespace {

template <class Step>
double time_step(const Effort& effort, Step step) {
    // Until a process has started a thread, glibc locks without atomics.
    std::thread([] {}).join();
    return ns_per_step(effort.pick(10ms, 50ms), step);
}

double time_two_adds(const Effort& effort) {
    std::atomic<std::uint64_t> count{0};
    return time_step(effort, [&] {
        keep(count.fetch_add(1));
        keep(count.fetch_add(1));
    });
}

double time_three_locks(const Effort& effort) {
    std::mutex mutex;
    return 3 * time_step(effort, [&] { const std::lock_guard lock(mutex); });
}

double time_three_clock_reads(const Effort& effort) {
    return 3 * time_step(effort, [] { keep(std::chrono::steady_clock::now()); });
}

double time_queue(const Effort& effort) {
    auto options = WEIR_INIT(weir_queue_options);
    options.capacity = 1024;
    weir_queue* queue = nullptr;
    ok(weir_queue_create(&options, &queue));
    const double ns = time_step(effort, [&] {
        void* item = nullptr;
        ok(weir_queue_push(queue, &options, WEIR_NO_WAIT));
        ok(weir_queue_pop(queue, WEIR_NO_WAIT, &item));
        check(item == &options, "what was pushed comes out");
    });
    weir_queue_destroy(queue);
    return ns;
}

enum class Waiting { polls, sleeps };

/// The least that a server can do: one word goes to its worker, which replies.
template <Waiting waiting>
class BareServer {
public:
    BareServer(const Deployment& /*deployment*/, Replies& replies)
        : worker_([this, &replies](const std::stop_token& stop) { work(stop, replies); }) {}
    ~BareServer() {
        worker_.request_stop();
        submit(0);
    }

    void submit(Caller /*caller*/) {
        ++submitted_;
        if (waiting == Waiting::sleeps) futex(FUTEX_WAKE_PRIVATE, 1);
    }
    static Caller caller_of(Reply /*reply*/) { return 0; }

private:
    void work(const std::stop_token& stop, Replies& replies) {
        for (std::uint32_t served = 0;; ++served) {
            const auto has_work = [&] { return submitted_ != served; };
            while (waiting == Waiting::sleeps && !has_work()) {
                futex(FUTEX_WAIT_PRIVATE, served);
            }
            poll_until(has_work);
            if (stop.stop_requested()) return;
            const Reply reply = this;
            replies.post({&reply, 1});
        }
    }

    void futex(int operation, std::uint32_t value) {
        syscall(SYS_futex, &submitted_, operation, value, nullptr);
    }

    alignas(cache_line) std::atomic<std::uint32_t> submitted_{0};
    alignas(cache_line) std::jthread worker_;
};

/// A new server each time, since one that polls would take a core from the other side's turn.
template <class Server>
Sampler round_trip(std::chrono::milliseconds pause) {
    return [=](const Effort& effort) { return 1e3 * RoundTrip<Server>(pause).sample(effort); };
}

Case beside_limit(const char* name, Sampler weir, std::vector<Peer> limits) {
    return {.name = name,
            .unit = "ns",
            .better = Better::lower,
            .target = std::nullopt,
            .weir = std::move(weir),
            .peers = std::move(limits),
            .repetitions = {.quick = 11, .full = 31}};
}

std::vector<Case> cases() {
    return {
        beside_limit("push_and_pop", time_queue, {{"2 atomic adds", time_two_adds}}),
        beside_limit(
            "one_thread", time_one_model(),
            {{"3 locks and unlocks", time_three_locks}, {"3 clock reads", time_three_clock_reads}}),
        beside_limit("round_trip", round_trip<WeirServer>(0ms),
                     {{"a cache line each way", round_trip<BareServer<Waiting::polls>>(0ms)}}),
        beside_limit("round_trip_idle", round_trip<WeirServer>(1ms),
                     {{"a futex wake", round_trip<BareServer<Waiting::sleeps>>(1ms)}}),
    };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    return bench::run_suite("machine", argc, argv, bench::cases());
}

// The exports and the watchdog, over all parts at once.
#include <atomic>
#include <chrono>
#include <optional>
#include <string>

#include "harness.h"
#include "stuck.hpp"

using namespace std::chrono_literals;

namespace {

bool has(const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
}

void check_stall(weir_stall_kind kind, weir::Timeout weir::WatchdogOptions::*threshold,
                 const char* message) {
    weir::WatchdogOptions options;
    options.threshold = weir::forever;
    options.*threshold = 5ms;
    std::atomic<bool> told{false};
    const weir::Watchdog watchdog(options, [&](const weir_stall& stall) {
        CHECK_EQ(stall.kind, kind);
        CHECK(stall.age_ns >= WEIR_MS(5));
        CHECK_CONTAINS(stall.message, message);
        CHECK_CONTAINS(stall.dump, "queue it: ");
        told = true;
    });
    WAIT_UNTIL(told.load());
}

}  // namespace

TEST(dump_names_the_holder_of_a_pool_while_everything_is_stuck) {
    const Stuck stuck("gpu");
    std::string dump;
    WAIT_UNTIL(has(dump = weir::export_state(), "gpu/1 has waited"));
    CHECK_CONTAINS(dump.c_str(), " for pool gpu (needs 2, 0 of 2 free); held by gpu/0 for ");
    for (const char* kind :
         {"allocator", "barrier", "carrier", "coordinator", "generator", "monitor", "queue"}) {
        CHECK_CONTAINS(dump.c_str(), (std::string(kind) + " gpu: ").c_str());
    }
}

TEST(destroyed_objects_leave_nothing_and_free_their_names) {
    {
        const Stuck first("twin");
        const Stuck second("twin");
        CHECK_CONTAINS(weir::export_metrics().c_str(), "{barrier=\"twin#2\"}");
    }
    // The memory that they free serves a waiting request, and its callback keeps the allocator.
    WAIT_UNTIL(weir::export_metrics().empty());
    CHECK_EQ(weir::export_state(), "");
    const Stuck third("twin");
    CHECK(!has(weir::export_metrics(), "twin#"));
}

TEST(watchdog_reports_each_kind_of_stall_under_its_own_threshold) {
    using Options = weir::WatchdogOptions;
    const Stuck stuck("it");
    check_stall(WEIR_STALL_BATCH, &Options::batch_threshold, "model it: it/");
    check_stall(WEIR_STALL_ROUND, &Options::round_threshold, " it: round ");
    check_stall(WEIR_STALL_ALLOCATION, &Options::allocation_threshold, "allocator it: ");
    check_stall(WEIR_STALL_HANDLER, &Options::handler_threshold, "carrier it: ");
}

TEST(watchdog_reports_a_stall_once_and_the_next_one_again) {
    weir::Barrier first({"first", weir::Members::first(2)});
    weir::Barrier second({"second", weir::Members::first(2)});
    std::atomic<int> of_first{0};
    std::atomic<int> of_second{0};
    const weir::Watchdog watchdog({weir::StateFormat::json, 20ms}, [&](const weir_stall& stall) {
        CHECK_CONTAINS(stall.dump, "{\"objects\":[");
        ++(has(stall.message, "first") ? of_first : of_second);
    });
    CHECK(first.arrive(0));
    WAIT_UNTIL(of_first > 0);
    // The watchdog looks at the first several times more before this passes the threshold.
    CHECK(second.arrive(0));
    WAIT_UNTIL(of_second > 0);
    CHECK_EQ(of_first.load(), 1);
}

TEST(exports_and_traces_race_with_creation_and_destruction) {
    std::atomic<int> rounds{0};
    std::thread reader([&] {
        while (rounds < 30) {
            auto trace = weir::Trace::start({64});
            const std::string metrics = weir::export_metrics();
            CHECK(metrics.empty() || metrics.back() == '\n');
            CHECK_CONTAINS(weir::export_state(weir::StateFormat::json).c_str(), "]}\n");
            CHECK_CONTAINS(trace->export_json().c_str(), "traceEvents");
            CHECK(trace->stats().recorded <= 64);
        }
    });
    for (; rounds < 30; ++rounds) {
        const Stuck stuck("brief");
    }
    reader.join();
}

TEST(cpp_logger_gets_lines_and_may_throw) {
    std::string lines;
    {
        const weir::Logger logger({}, [&](const weir::LogEntry& entry) {
            lines += entry.message;
            throw std::runtime_error("discarded");
        });
        weir::Scheduler scheduler;
        weir::Model<int>(scheduler, {"a\nb"}).close();
    }
    CHECK_CONTAINS(lines.c_str(), "model a\\nb: ");
}

TEST(a_caller_who_joins_a_stall_does_not_make_it_a_new_one) {
    weir::Coordinator<int> coordinator(weir::Members::first(2));
    weir::Barrier later({"later", weir::Members::first(2)});
    const auto wait = [&] {
        CHECK(coordinator.wait_async(weir::Until::arrived, "push", weir::forever, [](auto&&) {}));
    };
    std::atomic<int> stalls{0};
    std::atomic<int> of_later{0};
    const weir::Watchdog watchdog({{}, 20ms}, [&](const weir_stall& stall) {
        ++(has(stall.message, "later") ? of_later : stalls);
    });
    coordinator.add_phase("push");
    wait();
    WAIT_UNTIL(stalls > 0);
    wait();
    CHECK(later.arrive(0));
    WAIT_UNTIL(of_later > 0);
    CHECK_EQ(stalls.load(), 1);
}

TEST(a_logger_and_a_watchdog_may_destroy_each_other) {
    std::optional<weir::Logger> logger;
    std::optional<weir::Watchdog> watchdog;
    std::atomic<int> steps{0};
    const auto destroy_together = [&](auto& other) {
        ++steps;
        WAIT_UNTIL(steps >= 3);
        other.reset();
        ++steps;
    };
    logger.emplace(weir::LoggerOptions{}, [&](auto&&) { destroy_together(watchdog); });
    watchdog.emplace(weir::WatchdogOptions{{}, 1ms}, [&](auto&&) { destroy_together(logger); });
    weir::Barrier stalled(2);
    CHECK(stalled.arrive(0));
    weir::Scheduler logged;
    logged.close();
    ++steps;
    WAIT_UNTIL(steps == 5);
}

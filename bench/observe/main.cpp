// What a running trace costs the scheduler.

#include <weir/observe.hpp>

#include "harness/suite.hpp"
#include "single_thread.hpp"

namespace {

/// Few enough for a trace of the default size. Losing an event costs less than keeping it.
constexpr std::uint64_t steps = 20'000;

double time_untraced(const bench::Effort& /*effort*/) {
    return bench::time_one_model(steps);
}

double time_traced(const bench::Effort& /*effort*/) {
    const auto trace = weir::Trace::start();
    bench::check(bool(trace), "a trace starts");
    const double ns = bench::time_one_model(steps);
    bench::check(trace->stats().recorded >= 2 * steps, "each enqueue and each batch is recorded");
    bench::check_equal(trace->stats().lost, 0, "the count of lost events");
    return ns;
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run_suite(
        "observe", argc, argv,
        {{.name = "trace_on",
          .unit = "ns",
          .better = bench::Better::lower,
          .target = 0.6,
          .weir = time_traced,
          .peers = {{"Weir, not tracing", time_untraced}},
          .repetitions = {.quick = 101, .full = 501},
          .note = "An enqueue, a dequeue and a release, while a trace keeps every "
                  "event. Starting the trace is not timed."}});
}

#include "http/insight.hpp"

#include <unistd.h>

#include <charconv>
#include <chrono>
#include <fstream>
#include <memory>
#include <weir/observe.hpp>

namespace http {
namespace {

constexpr int longest_trace_s = 60;

std::string parameter(const Request& request, const char* name, const char* by_default) {
    const auto found = request.query.find(name);
    return found == request.query.end() ? by_default : found->second;
}

std::string process_metrics() {
    std::size_t mapped = 0;
    std::size_t resident = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    return "# HELP process_resident_memory_bytes Resident memory of the server.\n"
           "# TYPE process_resident_memory_bytes gauge\n"
           "process_resident_memory_bytes " +
           std::to_string(resident * static_cast<std::size_t>(sysconf(_SC_PAGESIZE))) + "\n";
}

void reply_state(const Request& request, const Reply& reply) {
    const std::string format = parameter(request, "format", "");
    if (format == "json") {
        reply.send({weir::export_state(weir::StateFormat::json)});
    } else if (format.empty() || format == "text") {
        reply.send({weir::export_state(), "text/plain; charset=utf-8"});
    } else {
        throw ApiError(failure::invalid_request,
                       "format is '" + format.substr(0, 40) + "', but must be text or json",
                       "format");
    }
}

std::chrono::nanoseconds trace_length(const std::string& given) {
    double seconds = 0;
    const char* end = given.data() + given.size();
    const bool is_number = std::from_chars(given.data(), end, seconds).ptr == end;
    if (!is_number || !(seconds > 0 && seconds <= longest_trace_s)) {
        throw ApiError(failure::invalid_request,
                       "seconds is '" + given.substr(0, 40) +
                           "', but must be above 0 and at most " + std::to_string(longest_trace_s),
                       "seconds");
    }
    return std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

/// The task owns the trace, so a client that hangs up ends it and makes way for the next.
void reply_trace(const Request& request, const Reply& reply) {
    const auto length = trace_length(parameter(request, "seconds", "1"));
    auto started = weir::Trace::start();
    if (!started) {
        throw ApiError(failure::no_trace, std::string("cannot trace: ") + weir::last_error());
    }
    const auto trace = std::make_shared<weir::Trace>(*std::move(started));
    reply.post_after(length, [trace](const Reply& later) { later.send({trace->export_json()}); });
}

}  // namespace

void add_insight_routes(Routes& routes, const char* page) {
    routes.get("/", [page](const Request&, const Reply& reply) {
        reply.send({page, "text/html; charset=utf-8"});
    });
    routes.get("/health",
               [](const Request&, const Reply& reply) { reply.send({R"({"status":"ok"})"}); });
    routes.get("/metrics", [](const Request&, const Reply& reply) {
        reply.send({weir::export_metrics() + process_metrics(),
                    "text/plain; version=0.0.4; charset=utf-8"});
    });
    routes.get("/debug/state", reply_state);
    routes.get("/debug/trace", reply_trace);
}

}  // namespace http

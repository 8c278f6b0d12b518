#include "insight.hpp"

#include <httplib.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <fstream>
#include <weir/observe.hpp>

#include "protocol.hpp"

namespace server {
namespace {

using httplib::Request;
using httplib::Response;

constexpr int longest_trace_s = 60;

constexpr const char* page =
#include "page.html.inc"
    ;

std::string process_metrics() {
    std::size_t mapped = 0;
    std::size_t resident = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    return "# HELP process_resident_memory_bytes Resident memory of the server.\n"
           "# TYPE process_resident_memory_bytes gauge\n"
           "process_resident_memory_bytes " +
           std::to_string(resident * static_cast<std::size_t>(sysconf(_SC_PAGESIZE))) + "\n";
}

void reply_state(const Request& request, Response& response) {
    const std::string format = request.get_param_value("format");
    if (format == "json") {
        response.set_content(weir::export_state(weir::StateFormat::json), json_type);
    } else if (format.empty() || format == "text") {
        response.set_content(weir::export_state(), "text/plain; charset=utf-8");
    } else {
        throw ApiError(failure::invalid_request,
                       "format is '" + format.substr(0, 40) + "', but must be text or json",
                       "format");
    }
}

std::chrono::duration<double> trace_length(const std::string& given) {
    double seconds = 0;
    const char* end = given.data() + given.size();
    const bool is_number = std::from_chars(given.data(), end, seconds).ptr == end;
    if (!is_number || !(seconds > 0 && seconds <= longest_trace_s)) {
        throw ApiError(failure::invalid_request,
                       "seconds is '" + given.substr(0, 40) +
                           "', but must be above 0 and at most " + std::to_string(longest_trace_s),
                       "seconds");
    }
    return std::chrono::duration<double>(seconds);
}

}  // namespace

void Insight::add_routes(httplib::Server& http, const Service& service) {
    http.Get("/", [](const Request&, Response& response) {
        response.set_content(page, "text/html; charset=utf-8");
    });
    http.Get("/metrics", [](const Request&, Response& response) {
        response.set_content(weir::export_metrics() + process_metrics(),
                             "text/plain; version=0.0.4; charset=utf-8");
    });
    http.Get("/debug/state", reply_state);
    http.Get("/debug/trace", [this](const Request& request, Response& response) {
        const auto seconds =
            request.has_param("seconds") ? request.get_param_value("seconds") : "1";
        response.set_content(record_trace(seconds), json_type);
    });
    http.Get("/debug/batches", [&service](const Request&, Response& response) {
        response.set_content(timeline_json(service.timeline().read()), json_type);
    });
}

std::string Insight::record_trace(const std::string& seconds) {
    const auto length = trace_length(seconds);
    auto trace = weir::Trace::start();
    if (!trace) {
        throw ApiError(failure::no_trace, std::string("cannot trace: ") + weir::last_error());
    }
    std::unique_lock lock(mutex_);
    closing_.wait_for(lock, length, [&] { return closed_; });
    lock.unlock();
    return trace->export_json();
}

void Insight::close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    closing_.notify_all();
}

}  // namespace server

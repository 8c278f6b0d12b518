// The functions of Triton's in-process API that the benchmark calls. They are looked up at run
// time, so that the suite builds where Triton is not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "triton/types.hpp"

namespace triton {

/// Finds `TRITONSERVER_<name>`, loading libtritonserver if need be.
void* find_function(const std::string& name);

/// Ends the run with Triton's message.
[[noreturn]] void fail(const char* function, Error* error);

template <class... Args>
class Function {
public:
    explicit Function(const char* name)
        : name_(name), call_(reinterpret_cast<Error* (*)(Args...)>(find_function(name))) {}

    void operator()(Args... args) const {
        if (Error* error = call_(args...)) {
            fail(name_, error);
        }
    }

private:
    const char* name_;
    Error* (*call_)(Args...);
};

using OnRelease = void (*)(Request*, std::uint32_t flags, void* context);
using OnResponse = void (*)(Response*, std::uint32_t flags, void* context);

struct Api {
    Function<Options**> options_new{"ServerOptionsNew"};
    Function<Options*> options_delete{"ServerOptionsDelete"};
    Function<Options*, const char*> set_repository{"ServerOptionsSetModelRepositoryPath"};
    Function<Options*, const char*> set_backends{"ServerOptionsSetBackendDirectory"};
    Function<Options*, bool> set_strict_config{"ServerOptionsSetStrictModelConfig"};
    Function<Options*, int> set_rate_limiter{"ServerOptionsSetRateLimiterMode"};
    Function<Options*, const char*, std::size_t, int> add_resource{
        "ServerOptionsAddRateLimiterResource"};
    Function<Options*, std::uint64_t> set_pinned_bytes{"ServerOptionsSetPinnedMemoryPoolByteSize"};
    Function<Options*, bool> set_metrics{"ServerOptionsSetMetrics"};
    Function<Options*, bool> set_log_info{"ServerOptionsSetLogInfo"};
    Function<Options*, bool> set_log_warn{"ServerOptionsSetLogWarn"};
    Function<Options*, bool> set_log_error{"ServerOptionsSetLogError"};

    Function<Server**, Options*> server_new{"ServerNew"};
    Function<Server*, Request*, void*> infer_async{"ServerInferAsync"};

    Function<Allocator**, void*, void*, void*> allocator_new{"ResponseAllocatorNew"};

    Function<Request**, Server*, const char*, std::int64_t> request_new{"InferenceRequestNew"};
    Function<Request*, const char*, int, const std::int64_t*, std::uint64_t> add_input{
        "InferenceRequestAddInput"};
    Function<Request*, const char*, const void*, std::size_t, int, std::int64_t> append_input_data{
        "InferenceRequestAppendInputData"};
    Function<Request*, OnRelease, void*> set_on_release{"InferenceRequestSetReleaseCallback"};
    Function<Request*, Allocator*, void*, OnResponse, void*> set_on_response{
        "InferenceRequestSetResponseCallback"};

    Function<Response*> check_response{"InferenceResponseError"};
    Function<Response*> response_delete{"InferenceResponseDelete"};
};

const Api& api();

}  // namespace triton

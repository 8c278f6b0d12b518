// A Triton backend that computes nothing. It answers each request with an empty response, after
// sleeping for the microseconds that the batch's first request asks for (usually none).

#include <chrono>
#include <cstdint>
#include <cstring>
#include <span>
#include <thread>

#include "triton/types.hpp"

using namespace triton;

// Resolved from libtritonserver.so, which loads this library.
extern "C" {
Error* TRITONBACKEND_RequestInputByIndex(Request*, std::uint32_t index, Input**);
Error* TRITONBACKEND_InputBuffer(Input*, std::uint32_t index, const void** buffer,
                                 std::uint64_t* bytes, int* memory_type, std::int64_t* memory_id);
Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseSend(Response*, std::uint32_t flags, Error*);
Error* TRITONBACKEND_RequestRelease(Request*, std::uint32_t flags);
}

namespace {

Error* hold_as_asked(Request* request) {
    Input* input = nullptr;
    if (Error* error = TRITONBACKEND_RequestInputByIndex(request, 0, &input)) {
        return error;
    }
    const void* buffer = nullptr;
    std::uint64_t bytes = 0;
    int memory_type = memory_cpu;
    std::int64_t memory_id = 0;
    if (Error* error =
            TRITONBACKEND_InputBuffer(input, 0, &buffer, &bytes, &memory_type, &memory_id)) {
        return error;
    }
    std::int64_t microseconds = 0;
    std::memcpy(&microseconds, buffer, sizeof microseconds);
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    return nullptr;
}

Error* answer(Request* request) {
    Response* response = nullptr;
    if (Error* error = TRITONBACKEND_ResponseNew(&response, request)) {
        return error;
    }
    if (Error* error = TRITONBACKEND_ResponseSend(response, response_is_final, nullptr)) {
        return error;
    }
    return TRITONBACKEND_RequestRelease(request, release_all);
}

}  // namespace

// An error comes back to the benchmark as a failed response, which ends the run.
extern "C" Error* TRITONBACKEND_ModelInstanceExecute(Instance* /*instance*/, Request** requests,
                                                     std::uint32_t count) {
    if (Error* error = hold_as_asked(requests[0])) {
        return error;
    }
    for (Request* request : std::span(requests, count)) {
        if (Error* error = answer(request)) {
            return error;
        }
    }
    return nullptr;
}

// The types and constants of Triton's C API that the benchmark uses. Its package has no headers.
#pragma once

#include <cstdint>

namespace triton {

struct Allocator;
struct Error;
struct Input;
struct Instance;
struct Options;
struct Request;
struct Response;
struct Server;

constexpr int memory_cpu = 0;                   // TRITONSERVER_MEMORY_CPU
constexpr int type_int64 = 9;                   // TRITONSERVER_TYPE_INT64
constexpr int rate_limit_on = 1;                // TRITONSERVER_RATE_LIMIT_EXEC_COUNT
constexpr std::uint32_t release_all = 1;        // TRITONSERVER_REQUEST_RELEASE_ALL
constexpr std::uint32_t response_is_final = 1;  // TRITONSERVER_RESPONSE_COMPLETE_FINAL

}  // namespace triton

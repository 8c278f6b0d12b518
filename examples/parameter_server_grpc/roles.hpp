// The parameter server and its workers as processes. They follow ../parameter_server/protocol.hpp,
// except that the plan is published anew for each round, so that a worker can start in any.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>

#include <weir/grpc.hpp>

#include "protocol.hpp"

/// Gives a worker its examples, for one that cannot make them itself.
inline constexpr const char* shard_request = "shard";

/// Trains, and says whether the result is that of the serial computation.
bool serve(weir::GrpcServerOptions options, std::uint64_t rounds, const std::string& port_file);

/// Takes part until training ends. Throws if it cannot.
void work(weir::GrpcClient server, weir::MemberId id);

/// Numbers travel as they lie in memory, so all hosts must have the same byte order.
template <class T>
std::string to_bytes(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T from_bytes(const std::string& bytes) {
    if (bytes.size() != sizeof(T)) throw std::runtime_error("a message has the wrong size");
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

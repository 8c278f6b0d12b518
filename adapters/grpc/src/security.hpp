// Which addresses and credentials go together.
#pragma once

#include <string>
#include <string_view>

#include <weir/grpc.hpp>

namespace weir::rpc {

inline constexpr char token_header[] = "authorization";

/// The value of that header; empty if there is no token.
std::string bearer(const GrpcSecurity& security);

/// Takes the same time wherever the two differ.
bool secrets_match(std::string_view offered, std::string_view expected);

/// Of all names only "localhost" counts, since what the others resolve to can change.
bool is_loopback(const std::string& host);

/// The host of "host:port" or "[host]:port". Throws if it is neither.
std::string host_of(const std::string& address);

/// These throw unless `security` is whole, and enough for `host`.
void check_server_security(const std::string& host, const GrpcSecurity& security);
void check_client_security(const std::string& host, const GrpcSecurity& security);

}  // namespace weir::rpc

#include "security.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

namespace weir::rpc {
namespace {

void require(bool holds, const std::string& complaint) {
    if (!holds) throw Error(Status::invalid_argument, complaint);
}

void check_pem(const char* field, const std::string& text) {
    require(text.empty() || text.find("-----BEGIN ") != std::string::npos,
            std::string(field) + " is not PEM text; pass the file's contents, not its path");
}

void check_credentials(const GrpcSecurity& security) {
    check_pem("certificate", security.certificate);
    check_pem("private_key", security.private_key);
    check_pem("trusted_ca", security.trusted_ca);
    require(security.certificate.empty() == security.private_key.empty(),
            "certificate and private_key go together, but only one is set");

    const std::string& token = security.token;
    const bool is_visible =
        std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; });
    require(token.empty() || (is_visible && token.size() >= 16 && token.size() <= 1024),
            "token must be 16 to 1024 visible ASCII characters, with no space or newline");
}

}  // namespace

std::string bearer(const GrpcSecurity& security) {
    return security.token.empty() ? "" : "Bearer " + security.token;
}

bool secrets_match(std::string_view offered, std::string_view expected) {
    if (offered.size() != expected.size()) return false;
    volatile int difference = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        difference = difference | (offered[i] ^ expected[i]);
    }
    return difference == 0;
}

bool is_loopback(const std::string& host) {
    in_addr v4{};
    in6_addr v6{};
    return host == "localhost" ||
           (inet_pton(AF_INET, host.c_str(), &v4) == 1 && ntohl(v4.s_addr) >> 24 == 127) ||
           (inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

std::string host_of(const std::string& address) {
    const std::string complaint = "the address \"" + address + "\" is not host:port";
    const std::size_t colon = address.rfind(':');
    require(colon != std::string::npos && colon > 0, complaint);

    std::uint16_t port = 0;
    const char* end = address.data() + address.size();
    require(std::from_chars(address.data() + colon + 1, end, port).ptr == end && port != 0,
            complaint);

    std::string host = address.substr(0, colon);
    if (host.front() == '[' && host.back() == ']') return host.substr(1, host.size() - 2);
    require(host.find_first_of(":/") == std::string::npos, complaint);
    return host;
}

void check_server_security(const std::string& host, const GrpcSecurity& security) {
    require(!host.empty(), "host is empty");
    check_credentials(security);
    const bool has_tls = !security.certificate.empty();
    require(has_tls || security.trusted_ca.empty(),
            "trusted_ca is set, but the server has no certificate of its own");
    const bool knows_clients = !security.token.empty() || !security.trusted_ca.empty();
    require(is_loopback(host) || (has_tls && knows_clients) || security.insecure,
            "\"" + host + "\" is not a loopback address: to listen on it, use TLS with a token " +
                "or client certificates, or set insecure");
}

void check_client_security(const std::string& host, const GrpcSecurity& security) {
    check_credentials(security);
    const bool has_tls = !security.trusted_ca.empty();
    require(has_tls || security.certificate.empty(),
            "certificate is set, but there is no trusted_ca to check the server's against");
    require(is_loopback(host) || has_tls || security.insecure,
            "\"" + host + "\" is not a loopback address: to connect to it, set trusted_ca or " +
                "insecure");
}

}  // namespace weir::rpc

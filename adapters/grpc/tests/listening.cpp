// Addresses, ports, TLS and tokens. A server with any other address than loopback is never started.
#include <sys/stat.h>

#include <fstream>

#include "support.hpp"

namespace {

using weir::GrpcSecurity;

constexpr char token[] = "0123456789abcdef";

/// Makes certificates for 127.0.0.1, each with its name as the common name.
class Certificates {
public:
    Certificates() {
        issue("ca", "");
        issue("stranger", "");
        for (const char* name : {"server", "worker-1"}) {
            issue(name, " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE");
        }
    }

    std::string pem(const std::string& name) const { return read_file(folder_ / (name + ".pem")); }

    GrpcSecurity of(const std::string& name, const std::string& trusted) const {
        return {pem(name), read_file(folder_ / (name + ".key")), pem(trusted), "", false};
    }

private:
    void issue(const std::string& name, const std::string& signer) const {
        const std::string command =
            "cd '" + folder_ / "" + "' && openssl req -x509 -nodes -days 1 -newkey ec " +
            "-pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=IP:127.0.0.1 -subj /CN=" +
            name + " -keyout " + name + ".key -out " + name + ".pem 2>/dev/null" + signer;
        CHECK_EQ(std::system(command.c_str()), 0);
    }

    TemporaryFolder folder_;
};

std::string server_complaint(const std::string& host, const GrpcSecurity& security) {
    GrpcServerOptions options;
    options.host = host;
    options.security = security;
    return complaint_of([&] { GrpcServer{options}; });
}

std::string client_complaint(const std::string& address, const GrpcSecurity& security = {}) {
    return complaint_of([&] { GrpcClient(address, 0, security); });
}

/// Tries until the handshake has been seen to fail, which a slow machine may not manage at once.
void check_cannot_connect(const std::string& address, const GrpcSecurity& security) {
    GrpcClient client(address, 1, security);
    for (std::string message; message.find("in time: ") == std::string::npos;) {
        const auto reply = client.join(200ms);
        CHECK_STATUS(reply.status, WEIR_TIMEOUT);
        message = reply.message;
    }
}

}  // namespace

TEST(other_addresses_need_tls_and_known_clients_or_insecure) {
    const Certificates made;
    const GrpcSecurity tls_alone = made.of("server", "none");
    GrpcSecurity token_alone;
    GrpcSecurity insecure;
    GrpcSecurity tls_and_token = tls_alone;
    token_alone.token = tls_and_token.token = token;
    insecure.insecure = true;

    for (const char* host : {"0.0.0.0", "::", "::ffff:0.0.0.0", "0", "127.0.0.1.invalid"}) {
        for (const auto& too_little : {GrpcSecurity{}, tls_alone, token_alone}) {
            CHECK_CONTAINS(server_complaint(host, too_little).c_str(), "not a loopback address");
        }
        for (const auto& enough : {insecure, tls_and_token, made.of("server", "ca")}) {
            CHECK_EQ(server_complaint(host, enough), "");
        }
    }
    for (const char* host : {"127.0.0.1", "127.8.9.10", "::1", "localhost"}) {
        CHECK_EQ(server_complaint(host, {}), "");
    }
    // A client that makes no call does not connect.
    CHECK_CONTAINS(client_complaint("0.0.0.0:1", token_alone).c_str(), "not a loopback address");
    CHECK_EQ(client_complaint("0.0.0.0:1", insecure), "");
    CHECK_EQ(client_complaint("[::1]:1"), "");
}

TEST(bad_options_name_the_cause) {
    using Change = void (*)(GrpcServerOptions&);
    const std::pair<Change, const char*> cases[] = {
        {[](auto& it) { it.host = ""; }, "host is empty"},
        {[](auto& it) { it.port = 65536; }, "port is 65536"},
        {[](auto& it) { it.port = -1; }, "port is -1"},
        {[](auto& it) { it.silence_limit = 99ms; }, "silence_limit in ms is 99"},
        {[](auto& it) { it.max_clients = 0; }, "max_clients is 0"},
        {[](auto& it) { it.coordinator.members = weir::Members::first(5000); }, "from 5000"},
        {[](auto& it) { it.max_message_bytes = SIZE_MAX; }, "max_message_bytes"},
        {[](auto& it) { it.handler_thread_count = 0; }, "handler_thread_count is 0"},
        {[](auto& it) { it.monitor.emplace(); }, "at least 1 member"},
        {[](auto& it) { it.security.token = "short"; }, "token must be"},
        {[](auto& it) { it.security.token = token + std::string("\n"); }, "newline"},
        {[](auto& it) { it.security.certificate = "server.pem"; }, "not its path"},
        {[](auto& it) { it.security.certificate = "-----BEGIN "; }, "only one is set"},
        {[](auto& it) { it.security.trusted_ca = "-----BEGIN "; }, "no certificate"},
        {[](auto& it) { it.security.certificate = it.security.private_key = "-----BEGIN "; },
         "key are not valid"},
    };
    for (const auto& [change, cause] : cases) {
        GrpcServerOptions options;
        change(options);
        CHECK_CONTAINS(complaint_of([&] { GrpcServer(options).start(); }).c_str(), cause);
    }
    for (const char* address : {"", "localhost", ":1", "localhost:", "localhost:0", "::1:1",
                                "localhost:65536", "localhost:1\n", "dns:///localhost:1"}) {
        CHECK_CONTAINS(client_complaint(address).c_str(), "is not host:port");
    }
    CHECK_CONTAINS(complaint_of([] { GrpcServer().monitor(); }).c_str(), "no monitor");
}

TEST(a_port_in_use_is_an_error) {
    GrpcServer first;
    GrpcServerOptions options;
    options.port = first.start();
    GrpcServer second(options);
    CHECK_CONTAINS(complaint_of([&] { second.start(); }).c_str(), "in use");
    CHECK_CONTAINS(complaint_of([&] { first.start(); }).c_str(), "started already");
}

TEST(the_port_is_saved_whole_or_not_at_all) {
    const TemporaryFolder folder;
    const std::string path = folder / "the port";
    GrpcServer server;
    const auto complaint = [&](const std::string& to) {
        return complaint_of([&] { server.save_port(to); });
    };
    CHECK_CONTAINS(complaint(path).c_str(), "not started");
    const int port = server.start();

    std::ofstream(path) << "an older and longer text";
    std::ifstream early_reader(path);
    server.save_port(path);
    CHECK_EQ(read_file(path), std::to_string(port) + "\n");
    CHECK_EQ(early_reader.get(), 'a');

    CHECK_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
    CHECK_CONTAINS(complaint(folder / "pipe").c_str(), "not a regular file");
    CHECK_CONTAINS(complaint(folder / "absent/port").c_str(), "No such file");
    CHECK_CONTAINS(complaint(folder / std::string(300, 'x')).c_str(), "too long");
    using Files = std::filesystem::directory_iterator;
    CHECK_EQ(std::distance(Files(folder / ""), Files()), 2);
}

TEST(tls_with_a_token_admits_only_those_who_know_it) {
    const Certificates made;
    GrpcServerOptions options;
    options.security = made.of("server", "none");
    options.security.token = token;
    GrpcServer server(options);
    const auto address = loopback(server.start());

    for (const char* wrong : {"", "0123456789abcdeF", "0123456789abcdef0"}) {
        CHECK_EQ(describe(GrpcClient(address, 1, {"", "", made.pem("ca"), wrong}).join(forever)),
                 "WEIR_INVALID_ARGUMENT the token is missing or wrong");
    }
    check_cannot_connect(address, {"", "", "", token});
    check_cannot_connect(address, {"", "", made.pem("stranger"), token});
    CHECK_EQ(server.coordinator().stats().members, 0U);

    CHECK(server.publish("secret", "value"));
    auto client = joined(address, 1, {"", "", made.pem("ca"), token});
    CHECK_EQ(client.read("secret", 0, forever).body, "value");
}

TEST(client_certificates_admit_only_the_signed_and_can_fix_their_ids) {
    const Certificates made;
    GrpcServerOptions options;
    options.security = made.of("server", "ca");
    options.may_join = [](MemberId id, const std::string& name) {
        return name == "worker-" + std::to_string(id);
    };
    GrpcServer server(options);
    const auto address = loopback(server.start());

    check_cannot_connect(address, made.of("none", "ca"));
    check_cannot_connect(address, made.of("stranger", "ca"));
    CHECK_EQ(describe(GrpcClient(address, 2, made.of("worker-1", "ca")).join(forever)),
             "WEIR_INVALID_ARGUMENT this client may not have that id");
    CHECK_EQ(server.coordinator().stats().members, 0U);
    const auto client = joined(address, 1, made.of("worker-1", "ca"));
    CHECK_EQ(server.coordinator().stats().members, 1U);
}

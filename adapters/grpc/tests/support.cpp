#include "support.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <sstream>

namespace {

sockaddr_in loopback_socket(int port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(static_cast<std::uint16_t>(port));
    return address;
}

}  // namespace

std::string describe(const weir::GrpcReply& reply) {
    return std::string(name(reply.status)) + " " + reply.message;
}

std::string complaint_of(const std::function<void()>& body) {
    try {
        body();
        return "";
    } catch (const weir::Error& error) {
        return error.what();
    }
}

std::string loopback(int port) {
    return "127.0.0.1:" + std::to_string(port);
}

std::string read_file(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

GrpcClient joined(const std::string& address, MemberId id, const weir::GrpcSecurity& security) {
    GrpcClient client(address, id, security);
    CHECK_SERVED(client.join(forever));
    return client;
}

void register_counter(GrpcServer& server, const char* phase, bool gated, std::atomic<int>& count) {
    server.coordinator().add_phase(phase, {gated}, [&count](MemberId, GrpcCall& call) {
        call.reply = std::to_string(++count);
    });
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / "weir-grpc-XXXXXX") {
    CHECK(mkdtemp(path_.data()) != nullptr);
}

std::string address_in(const std::string& port_file) {
    WAIT_UNTIL(std::filesystem::exists(port_file));
    return loopback(std::stoi(read_file(port_file)));
}

Child::Child(const std::function<void()>& body) : pid_(fork()) {
    CHECK(pid_ >= 0);
    if (pid_ > 0) return;
    // However the test ends, no child is left behind.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    _exit(0);
}

Child::~Child() {
    if (pid_ > 0) signal(SIGKILL);
}

void Child::signal(int number) {
    CHECK_EQ(kill(pid_, number), 0);
    if (number != SIGCONT)
        CHECK_EQ(waitpid(pid_, nullptr, number == SIGSTOP ? WUNTRACED : 0), pid_);
    if (number == SIGKILL) pid_ = 0;
}

bool Child::succeeds() {
    int status = -1;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return status == 0;
}

Relay::Relay(int server_port) : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address = loopback_socket(0);
    socklen_t size = sizeof address;
    CHECK_EQ(bind(listener_, reinterpret_cast<sockaddr*>(&address), size), 0);
    CHECK_EQ(listen(listener_, 4), 0);
    CHECK_EQ(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size), 0);
    port_ = ntohs(address.sin_port);
    thread_ = std::thread([this, server_port] { run(server_port); });
}

Relay::~Relay() {
    shutdown(listener_, SHUT_RDWR);
    must_cut_ = true;
    thread_.join();
    close(listener_);
}

void Relay::cut() {
    must_cut_ = true;
    WAIT_UNTIL(!must_cut_);
}

void Relay::run(int server_port) {
    for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0;) {
        const int server = socket(AF_INET, SOCK_STREAM, 0);
        const sockaddr_in address = loopback_socket(server_port);
        if (connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
            pass_on(client, server);
        }
        close(client);
        close(server);
        is_losing_ = false;
        must_cut_ = false;
    }
}

void Relay::pass_on(int client, int server) {
    std::array<pollfd, 2> ends{{{client, POLLIN, 0}, {server, POLLIN, 0}}};
    std::array<char, 16384> bytes{};
    while (!must_cut_) {
        if (poll(ends.data(), ends.size(), 5) <= 0) continue;
        for (const pollfd& end : ends) {
            if (end.revents == 0) continue;
            const ssize_t count = read(end.fd, bytes.data(), bytes.size());
            if (count <= 0) return;
            if (end.fd == server && is_losing_) continue;
            send(end.fd == client ? server : client, bytes.data(), count, MSG_NOSIGNAL);
        }
    }
}

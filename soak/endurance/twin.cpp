#include "twin.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.hpp"

namespace soak {
namespace {

template <class T>
bool send_value(int socket, T value) {
    return send(socket, &value, sizeof value, MSG_NOSIGNAL) == sizeof value;
}

template <class T>
bool receive_value(int socket, T& value) {
    return recv(socket, &value, sizeof value, MSG_WAITALL) == sizeof value;
}

}  // namespace

Twin::Twin(const Task& task) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "the soak gets a socket");
    process_ = fork();
    CHECK(process_ >= 0, "the soak gets a second process");
    const bool is_twin = process_ == 0;
    socket_ = ends[is_twin];
    close(ends[!is_twin]);
    if (!is_twin) return;

    std::uint64_t argument = 0;
    while (receive_value(socket_, argument) && send_value(socket_, task(argument))) {
    }
    _exit(0);
}

Twin::~Twin() {
    close(socket_);
    waitpid(process_, nullptr, 0);
}

std::int64_t Twin::run(std::uint64_t argument) const {
    std::int64_t result = 0;
    CHECK(send_value(socket_, argument) && receive_value(socket_, result), "the twin answers");
    return result;
}

}  // namespace soak

#include "http/client/server_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace http {
namespace {

std::string read_line(int input) {
    std::string line;
    for (char next = 0; read(input, &next, 1) == 1 && next != '\n';) {
        line += next;
    }
    return line;
}

}  // namespace

ServerProcess::ServerProcess(const std::string& name, std::vector<std::string> flags) {
    const std::string program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
    flags.insert(flags.begin(), {program, "--port", "0"});
    std::vector<char*> arguments;
    for (auto& flag : flags) {
        arguments.push_back(flag.data());
    }
    arguments.push_back(nullptr);

    std::array<int, 2> output{};
    if (pipe2(output.data(), O_CLOEXEC) != 0 || (pid_ = fork()) < 0) {
        throw std::system_error(errno, std::generic_category(), "cannot start " + program);
    }
    if (pid_ == 0) {
        // However this program ends, no server is left behind.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output[1], STDOUT_FILENO);
        execv(arguments.front(), arguments.data());
        _exit(127);
    }
    close(output[1]);
    const std::string greeting = read_line(output[0]);
    close(output[0]);
    if (greeting.rfind("listening on ", 0) != 0) {
        stop();
        throw std::runtime_error(program + " did not start");
    }
    port_ = std::stoi(greeting.substr(greeting.rfind(':') + 1));
}

ServerProcess::~ServerProcess() {
    stop();
}

void ServerProcess::stop() const {
    kill(pid_, SIGTERM);
    waitpid(pid_, nullptr, 0);
}

}  // namespace http

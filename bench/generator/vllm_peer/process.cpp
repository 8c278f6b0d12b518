#include "vllm_peer/process.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "harness/measure.hpp"

namespace bench {

VllmProcess::VllmProcess(const std::string& script) {
    const char* python = std::getenv("WEIR_VLLM_PYTHON");
    check(python != nullptr, "WEIR_VLLM_PYTHON names vLLM's Python, as ./run bench sees to");
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "a socket pair");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    // The user's own packages must not replace the pinned ones.
    std::array<std::string, 5> words = {"env", "PYTHONPATH=" VLLM_PEER_FOLDER, python, "-sB",
                                        script};
    std::array<char*, 6> arguments = {words[0].data(), words[1].data(), words[2].data(),
                                      words[3].data(), words[4].data(), nullptr};
    check(posix_spawnp(&process_, "env", &actions, nullptr, arguments.data(), environ) == 0,
          "vLLM's Python starts");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket_ = ends[0];
    answers_ = fdopen(socket_, "r");
}

VllmProcess::~VllmProcess() {
    (void)std::fclose(answers_);
    waitpid(process_, nullptr, 0);
}

std::string VllmProcess::ask(const std::string& line) {
    const std::string request = line + '\n';
    const auto size = static_cast<ssize_t>(request.size());
    check(send(socket_, request.data(), request.size(), MSG_NOSIGNAL) == size,
          "vLLM's script reads");
    std::string answer;
    for (int letter = 0; (letter = std::fgetc(answers_)) != '\n';) {
        check(letter != EOF, "vLLM's script answers");
        answer += static_cast<char>(letter);
    }
    return answer;
}

}  // namespace bench

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "harness/suite.hpp"

namespace bench {
namespace {

/// Ends without destructors, so a sampler may leave threads running.
[[noreturn]] void sample_into(int pipe, const Sampler& sample, const Effort& effort) {
    try {
        for (const double figure : sample(effort).figures) {
            check(write(pipe, &figure, sizeof figure) == sizeof figure, "a figure can be sent");
        }
    } catch (const std::exception& error) {
        fail(error.what());
    }
    std::_Exit(0);
}

}  // namespace

Sampler in_new_process(Sampler sample) {
    return [sample = std::move(sample)](const Effort& effort) {
        std::array<int, 2> ends{};
        check(pipe(ends.data()) == 0, "a pipe can be made");
        const auto [from_child, to_parent] = ends;
        std::cout.flush();
        const pid_t child = fork();
        check(child >= 0, "a process can be started");
        if (child == 0) {
            sample_into(to_parent, sample, effort);
        }
        close(to_parent);
        std::vector<double> figures;
        for (double figure = 0; read(from_child, &figure, sizeof figure) == sizeof figure;) {
            figures.push_back(figure);
        }
        close(from_child);
        int status = 0;
        if (waitpid(child, &status, 0) != child || status != 0) {
            throw std::runtime_error("a sample's process failed, with wait status " +
                                     std::to_string(status));
        }
        return figures;
    };
}

}  // namespace bench

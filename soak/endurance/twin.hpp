#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>

namespace soak {

/// A copy of this process that stays young: it does nothing until it is asked. Make it before any
/// thread or object of Weir's.
class Twin {
public:
    using Task = std::function<std::int64_t(std::uint64_t)>;

    explicit Twin(const Task& task);
    Twin(const Twin&) = delete;
    Twin& operator=(const Twin&) = delete;
    ~Twin();

    /// Runs the task there, and waits for its result.
    std::int64_t run(std::uint64_t argument) const;

private:
    pid_t process_;
    int socket_;
};

}  // namespace soak

// Submits the lines of a file to the pipeline, on a thread of its own.
#pragma once

#include <memory>
#include <thread>

#include <weir/interceptor.hpp>

#include "reader.hpp"

namespace embed_file {

/// A read from a quiet pipe may block for ever. If the thread that waits for the run did the
/// reading, it would not hear that a stage has failed until the next line came.
class Feeder {
public:
    /// After the last line it drains the run. If the file cannot be read, it aborts the run.
    Feeder(std::unique_ptr<Reader> reader, weir::Carrier& carrier, std::int64_t source);
    Feeder(const Feeder&) = delete;
    Feeder& operator=(const Feeder&) = delete;
    /// The run must have ended. A thread that is still blocked in a read is left behind.
    ~Feeder();

    /// Throws what the reader threw, if anything.
    void check() const;

private:
    struct Feed;

    std::shared_ptr<Feed> feed_;
    std::thread thread_;
};

}  // namespace embed_file

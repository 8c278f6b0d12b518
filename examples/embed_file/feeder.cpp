#include "feeder.hpp"

#include <exception>
#include <mutex>

namespace embed_file {

/// What the thread shares with its Feeder, which it may outlive.
struct Feeder::Feed {
    void run(Reader& reader, std::int64_t source) {
        std::exception_ptr thrown;
        try {
            while (auto line = reader.next()) {
                const std::lock_guard lock(mutex);
                // A line is refused only if the run has failed, and then the wait says why.
                if (carrier == nullptr || !carrier->submit(source, std::move(*line), weir::forever))
                    break;
            }
        } catch (const std::exception&) {
            thrown = std::current_exception();
        }
        const std::lock_guard lock(mutex);
        error = thrown;
        has_finished = true;
        if (carrier != nullptr)
            carrier->stop(error ? weir::CloseMode::abort : weir::CloseMode::drain);
    }

    std::mutex mutex;
    /// Null once the Feeder is gone.
    weir::Carrier* carrier = nullptr;
    std::exception_ptr error;
    bool has_finished = false;
};

Feeder::Feeder(std::unique_ptr<Reader> reader, weir::Carrier& carrier, std::int64_t source)
    : feed_(std::make_shared<Feed>()) {
    feed_->carrier = &carrier;
    thread_ = std::thread(
        [feed = feed_, owned = std::move(reader), source] { feed->run(*owned, source); });
}

Feeder::~Feeder() {
    const std::lock_guard lock(feed_->mutex);
    feed_->carrier = nullptr;
    feed_->has_finished ? thread_.join() : thread_.detach();
}

void Feeder::check() const {
    const std::lock_guard lock(feed_->mutex);
    if (feed_->error) std::rethrow_exception(feed_->error);
}

}  // namespace embed_file

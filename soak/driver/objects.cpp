#include "objects.hpp"

#include <utility>

#include "episode.hpp"

namespace soak {
namespace {

constexpr int max_waiting_threads = 3;

/// The object of the innermost action on this thread.
thread_local Object* called = nullptr;

}  // namespace

bool Object::try_pin() {
    int pins = pins_.load(relaxed);
    while (pins > 0 && !pins_.compare_exchange_weak(pins, pins + 1, relaxed)) {
    }
    return pins > 0;
}

void Object::unpin() {
    if (pins_.fetch_sub(1) == 1) destroy();
}

weir_status Object::heard(weir_status status) {
    if (status == WEIR_CLOSED) is_closed = true;
    return status;
}

void Object::retire() {
    is_closed = true;
    // From inside a callback, the pin of the call that made it is no obstacle.
    int alone = called == this ? 2 : 1;
    if (pins_.compare_exchange_strong(alone, 0)) return destroy();
    close();
    unpin();
}

void Object::wait_forever(std::atomic<int>& waits, std::function<void()> call) {
    if (waits.load(relaxed) >= max_waiting_threads) return;
    ++waits;
    serve([&waits, call = std::move(call)] {
        call();
        --waits;
    });
}

void Object::serve(std::function<void()> body) {
    CHECK(try_pin(), "the driver serves only what it has pinned");
    spawn([this, body = std::move(body)] {
        body();
        unpin();
    });
}

Caller::Caller(Object* object)
    : object_(object != nullptr && object->try_pin() ? object : nullptr),
      outer_(std::exchange(called, object_)) {}

Caller::~Caller() {
    called = outer_;
    if (object_ != nullptr) object_->unpin();
}

}  // namespace soak

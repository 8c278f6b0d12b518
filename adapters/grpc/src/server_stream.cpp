#include "server_stream.hpp"

#include <utility>

namespace weir::rpc {
namespace {

grpc::Status stopping() {
    return {grpc::UNAVAILABLE, "the server is stopping"};
}

}  // namespace

/// Reads a request, serves it, writes its reply, and reads again. Each step starts the next or
/// finishes the stream; only while it is idle may `end` finish it instead.
class ServerStreams::Stream final : public Reactor {
public:
    Stream(ServerStreams& owner, Service& service, const Context& context)
        : owner_(owner), service_(service), context_(context) {}

    void read_next() {
        std::unique_lock lock(mutex_);
        request_ = nullptr;
        if (is_ending_) {
            lock.unlock();
            return Finish(stopping());
        }
        is_idle_ = true;
        // Under the lock, so that it cannot come after the `Finish` of `end`.
        StartRead(&input_);
    }

    /// Gives the request that is being served, if any.
    RequestPtr end() {
        std::unique_lock lock(mutex_);
        is_ending_ = true;
        if (!std::exchange(is_idle_, false)) return request_;
        lock.unlock();
        Finish(stopping());
        return nullptr;
    }

    void OnReadDone(bool has_message) override {
        RequestPtr request;
        const auto status = !has_message ? grpc::Status::OK : read_message(input_, [&](Input& it) {
            request = prepared(decode_streamed(it), service_, context_);
        });
        input_.Clear();
        {
            const std::lock_guard lock(mutex_);
            if (!std::exchange(is_idle_, false)) return;
            request_ = request;
        }
        if (!request) return Finish(status);
        request->respond = [this](const Answer& answer) { write(answer); };
        service_.submit(request);
    }

    void OnWriteDone(bool is_written) override {
        output_.Clear();
        if (!is_written) return Finish(grpc::Status::CANCELLED);
        read_next();
    }

    void OnCancel() override {
        if (const auto request = end()) service_.interrupt(*request);
    }

    void OnDone() override { owner_.forget(*this); }

private:
    void write(const Answer& answer) {
        const auto status = encode(answer, &output_);
        if (!status.ok()) return Finish(status);
        StartWrite(&output_);
    }

    ServerStreams& owner_;
    Service& service_;
    const Context& context_;
    Bytes input_;
    Bytes output_;

    std::mutex mutex_;
    bool is_idle_ = false;
    bool is_ending_ = false;
    RequestPtr request_;
};

ServerStreams::Reactor* ServerStreams::open(Service& service, const Context& context,
                                            const grpc::Status& admission) {
    const auto stream = std::make_shared<Stream>(*this, service, context);
    std::unique_lock lock(mutex_);
    streams_.emplace(stream.get(), stream);
    const auto status = has_ended_ ? stopping() : admission;
    lock.unlock();
    if (status.ok()) {
        stream->read_next();
    } else {
        stream->Finish(status);
    }
    return stream.get();
}

void ServerStreams::end_all() {
    std::unique_lock lock(mutex_);
    has_ended_ = true;
    const auto streams = streams_;
    lock.unlock();
    for (const auto& [address, stream] : streams) {
        stream->end();
    }
}

void ServerStreams::forget(const Stream& stream) {
    const std::lock_guard lock(mutex_);
    streams_.erase(&stream);
}

}  // namespace weir::rpc

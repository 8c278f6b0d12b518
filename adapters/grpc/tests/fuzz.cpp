// Feeds the server's decoder and service a sequence of calls, with no socket and no thread.
//
// An input is a list of steps: a byte that picks one, a byte for a length, and that many bytes of
// message. Every request must be answered exactly once, and a handler run at most once for it.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "decode.hpp"
#include "service.hpp"

namespace {

using namespace weir;
using namespace weir::rpc;

enum class Step {
    call,
    arrive,
    read,
    monitor_arrive,
    join,
    heartbeat,
    leave,
    interrupt,
    host,
    streamed,
    end
};

void require(bool holds) {
    if (!holds) std::abort();
}

GrpcServerOptions options() {
    GrpcServerOptions options;
    options.coordinator.members = {1};
    options.monitor = {"", {1}, RoundKind::receive, forever};
    options.max_clients = 3;
    options.max_message_bytes = 128;
    return options;
}

class Server {
public:
    Server() {
        const auto echo = [this](MemberId, GrpcCall& call) {
            require(call.reply.empty());
            call.reply = "reply to " + call.request;
            ++handled_;
        };
        // With one slot each, the handlers stay on this thread.
        service_->coordinator.add_phase("send", {true, 1}, echo);
        service_->coordinator.add_phase("any", {false, 1}, echo);
    }

    ~Server() {
        service_->close();
        run_handlers();
        require(std::all_of(answers_.begin(), answers_.end(), [](int it) { return it == 1; }));
        require(handled_ <= answers_.size());
    }

    void take(Step step, Input& input, int length) {
        if (step == Step::join) {
            const auto [member, key] = decode_join(input);
            service_->join(member, key);
        } else if (step == Step::heartbeat) {
            service_->heartbeat(decode_session(input));
        } else if (step == Step::leave) {
            service_->leave(decode_session(input));
        } else if (step == Step::interrupt) {
            if (latest_) service_->interrupt(*latest_);
        } else if (step == Step::host) {
            act_as_host(length);
        } else {
            latest_ = step == Step::streamed
                          ? decode_streamed(input)
                          : decode_request(static_cast<Request::Verb>(step), input);
            latest_->respond = [&count = answers_.emplace_back()](const Answer&) { ++count; };
            service_->submit(latest_);
        }
    }

private:
    void act_as_host(int action) {
        switch (action % 7) {
            case 0:
                return run_handlers();
            case 1:
                return (void)service_->coordinator.open("send");
            case 2:
                return (void)service_->coordinator.next_round();
            case 3:
                return (void)service_->publish("plan", "bytes");
            case 4:
                return (void)service_->coordinator.withdraw_all();
            case 5:
                return (void)service_->monitor->signal();
            default:
                return (void)service_->evict(1);
        }
    }

    void run_handlers() {
        while (service_->run_handler(no_wait)) {
        }
    }

    std::deque<int> answers_;
    std::size_t handled_ = 0;
    RequestPtr latest_;
    std::shared_ptr<Service> service_ = std::make_shared<Service>(options());
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    // It would print a line for each string that is not UTF-8.
    const google::protobuf::LogSilencer silence;
    Server server;
    for (std::size_t at = 0; at + 2 <= size;) {
        const auto step = static_cast<Step>(data[at] % static_cast<int>(Step::end));
        const auto length = static_cast<int>(std::min<std::size_t>(data[at + 1], size - at - 2));
        // In small pieces, as a message can come from the network.
        google::protobuf::io::ArrayInputStream input(data + at + 2, length, 19);
        try {
            server.take(step, input, length);
        } catch (const Malformed& malformed) {
            require(*malformed.complaint != '\0');
        }
        at += 2 + length;
    }
    return 0;
}

// The server that test_protocol.py talks to. It prints its port, and stops at the end of its input.
#include <atomic>
#include <iostream>

#include <weir/grpc.hpp>

int main() {
    weir::GrpcServerOptions options;
    options.monitor = {"", {1, 2}};
    options.silence_limit = std::chrono::hours(1);
    options.max_message_bytes = 1 << 16;
    options.max_buffer_bytes = 16 << 20;
    options.security.token = "a-token-for-the-tests";
    std::atomic<int> count{0};
    weir::GrpcServer server(options);

    auto& rounds = server.coordinator();
    const auto add = [&](weir::MemberId, weir::GrpcCall& call) {
        call.reply = std::to_string(++count);
    };
    rounds.add_phase("add", {false}, add);
    rounds.add_phase("never", {true}, add);
    rounds.add_phase("waiting", {false}, [&](weir::MemberId, weir::GrpcCall& call) {
        call.reply = std::to_string(rounds.stats().waiters + server.monitor().stats().waiters);
    });
    rounds.open("add");
    if (!server.publish("plan", "bytes")) return 1;

    std::cout << server.start() << std::endl;
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
}

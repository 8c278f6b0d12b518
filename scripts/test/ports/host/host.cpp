// Uses what depends on the compiler and the linker: a type that is registered before main, Weir's
// threads, and an exception in a callback.
#ifdef _WIN32
// A host may include this first, and so Weir's headers must bear its macros.
#include <windows.h>
#endif

#include <cstdio>
#include <stdexcept>
#include <weir.hpp>

namespace {

struct Thrower {
    explicit Thrower(const weir_node&) {}

    void handle(weir::Interceptor&, weir::Message& message) const {
        if (message.type == WEIR_MESSAGE_DATA) throw std::runtime_error("thrown by the host");
    }
};

}  // namespace

WEIR_REGISTER_INTERCEPTOR_CLASS(thrower, Thrower);

int main() {
    weir::Graph graph;
    graph.add(weir::Node(0).type("thrower"));
    weir::Carrier carrier(graph);
    if (carrier.start() != weir::Status::ok) return 1;
    if (carrier.post({0}, weir::forever) != weir::Status::ok) return 1;
    const weir::RunResult result = carrier.wait();
    std::puts(result.message.c_str());
    return result.message.find("thrown by the host") == std::string::npos;
}

// Sends two messages to the next id for each one that it gets.
#include <weir/interceptor/registry.hpp>

namespace {

class Doubler {
public:
    explicit Doubler(const weir_node& node) : next_(node.id + 1) {}

    weir::Status handle(weir::Interceptor& self, weir::Message& message) const {
        if (message.type != WEIR_MESSAGE_DATA) return weir::Status::ok;
        const weir::Status first = self.send({next_});
        return first == weir::Status::ok ? self.send({next_}) : first;
    }

private:
    std::int64_t next_;
};

}  // namespace

WEIR_REGISTER_INTERCEPTOR_CLASS(doubler, Doubler);

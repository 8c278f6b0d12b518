#include "cluster.hpp"

namespace soak::carrying {

struct Wire::End : Duty {
    explicit End(Wire& owner) : Duty(Kind::context), wire(owner) {}

    static weir_status send(void* context, std::uint32_t rank, weir_packet* packet) {
        Wire& wire = open_context<End>(context).wire;
        const std::lock_guard lock(wire.mutex_);
        if (wire.is_down_) return WEIR_OK;
        weir_body& body = wire.packets_.emplace_back(rank, *packet).second.body;
        if (body.release == nullptr) {
            // Copied bytes last only for this call.
            const auto* bytes = static_cast<const char*>(body.data);
            auto* copy = new std::vector<char>(bytes, bytes + body.size);
            body = {copy->data(), copy->size(),
                    [](void* owned) { delete static_cast<std::vector<char>*>(owned); }, copy};
        }
        packet->body.release = nullptr;
        wire.changed_.notify_one();
        return WEIR_OK;
    }

    Wire& wire;
};

void Wire::connect(Cluster& cluster) {
    for (unsigned rank = 0; rank < cluster.rank_count; ++rank) {
        auto options = WEIR_INIT(weir_transport_options);
        options.rank = rank;
        options.rank_count = cluster.rank_count;
        options.send = End::send;
        set_context(options, *new End(*this));
        CALL(weir_transport_create(&options, &transports[rank]));
    }
    thread_ = std::thread([this, seed = pick_seed()] {
        choose_from(seed);
        pump();
    });
}

void Wire::disconnect() {
    if (!thread_.joinable()) return;
    {
        const std::lock_guard lock(mutex_);
        is_down_ = true;
        changed_.notify_one();
    }
    thread_.join();
    for (weir_transport* transport : transports) {
        weir_transport_destroy(transport);
    }
}

void Wire::pump() {
    std::unique_lock lock(mutex_);
    while (true) {
        changed_.wait(lock, [&] { return is_down_ || !packets_.empty(); });
        if (packets_.empty()) return;
        // Packets for one rank keep their order, but may overtake those for another.
        const std::uint32_t rank = packets_[pick(packets_.size())].first;
        auto next = packets_.begin();
        while (next->first != rank) {
            ++next;
        }
        weir_packet packet = next->second;
        packets_.erase(next);
        lock.unlock();
        CALL(weir_transport_deliver(transports[rank], &packet));
        lock.lock();
    }
}

}  // namespace soak::carrying

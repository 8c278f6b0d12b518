#include <algorithm>

#include "cluster.hpp"

namespace soak::carrying {

struct Wire::End : Duty {
    End(Wire& owner, unsigned number) : Duty(Kind::context), wire(owner), rank(number) {}

    static weir_status send(void* context, std::uint32_t to, weir_packet* packet) {
        Wire& wire = open_context<End>(context).wire;
        const std::lock_guard lock(wire.mutex_);
        if (wire.is_down_) return WEIR_OK;
        weir_body& body = wire.packets_.emplace_back(to, *packet).second.body;
        if (body.release == nullptr) {
            // Copied bytes last only for this call.
            const auto* bytes = static_cast<const char*>(body.data);
            auto* copy = new std::vector<char>(bytes, bytes + body.size);
            body = {copy->data(), copy->size(),
                    [](void* owned) { delete static_cast<std::vector<char>*>(owned); }, copy};
        }
        packet->body.release = nullptr;
        Doorbell* doorbell = wire.readers_[to].doorbell;
        doorbell != nullptr ? doorbell->ring() : wire.changed_.notify_one();
        return WEIR_OK;
    }

    static weir_status receive(void* context, weir_packet* packet) {
        const End& end = open_context<End>(context);
        const std::lock_guard lock(end.wire.mutex_);
        const bool is_reader = end.wire.readers_[end.rank].thread == std::this_thread::get_id();
        return is_reader && !one_in(8) && end.wire.take(end.rank, *packet) ? WEIR_OK : WEIR_TIMEOUT;
    }

    Wire& wire;
    const unsigned rank;
};

void Wire::connect(Cluster& cluster) {
    for (unsigned rank = 0; rank < cluster.rank_count; ++rank) {
        if (cluster.reads_own_link[rank]) readers_[rank].doorbell = &cluster.doorbells[rank];
        auto options = WEIR_INIT(weir_transport_options);
        options.rank = rank;
        options.rank_count = cluster.rank_count;
        options.send = End::send;
        options.receive = End::receive;
        set_context(options, *new End(*this, rank));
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

void Wire::begin_reading(unsigned rank) {
    const std::lock_guard lock(mutex_);
    readers_[rank].thread = std::this_thread::get_id();
}

void Wire::deliver_waiting(unsigned rank) {
    std::unique_lock lock(mutex_);
    weir_packet packet{};
    while (take(rank, packet)) {
        lock.unlock();
        CALL(weir_transport_deliver(transports[rank], &packet));
        lock.lock();
        // The rest is left to the `receive` callback, or to the next round.
        if (one_in(2)) return readers_[rank].doorbell->ring();
    }
}

void Wire::end_reading(unsigned rank) {
    const std::lock_guard lock(mutex_);
    readers_[rank] = {};
    changed_.notify_one();
}

bool Wire::take(std::uint32_t rank, weir_packet& packet) {
    const auto is_for_rank = [rank](const auto& queued) { return queued.first == rank; };
    const auto next = std::find_if(packets_.begin(), packets_.end(), is_for_rank);
    if (next == packets_.end()) return false;
    packet = next->second;
    packets_.erase(next);
    return true;
}

void Wire::pump() {
    const auto is_unread = [this](const auto& it) {
        return readers_[it.first].doorbell == nullptr;
    };
    const auto has_work = [&] { return std::any_of(packets_.begin(), packets_.end(), is_unread); };
    std::unique_lock lock(mutex_);
    while (true) {
        changed_.wait(lock, [&] { return is_down_ || has_work(); });
        if (packets_.empty()) return;
        // Packets for one rank keep their order, but may overtake those for another.
        const auto& chosen = packets_[pick(packets_.size())];
        const std::uint32_t rank =
            is_unread(chosen) ? chosen.first
                              : std::find_if(packets_.begin(), packets_.end(), is_unread)->first;
        weir_packet packet{};
        take(rank, packet);
        lock.unlock();
        CALL(weir_transport_deliver(transports[rank], &packet));
        lock.lock();
    }
}

}  // namespace soak::carrying

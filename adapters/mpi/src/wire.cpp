#include "wire.hpp"

#include <algorithm>

#include "calls.hpp"

namespace weir::mpi {
namespace {

constexpr int most_frames_in_a_step = 64;
constexpr int looks_in_a_fetch = 128;

}  // namespace

Wire::Wire(MPI_Comm communicator, int rank, int rank_count, Outbox& outbox)
    : communicator_(communicator), rank_(rank), outbox_(outbox), peers_(rank_count) {
    peers_[rank].was_told_goodbye = peers_[rank].has_said_goodbye = true;
}

template <class Work>
void Wire::attempt(Work work) noexcept {
    detail::shield(work, [this](const char* cause) { fail(cause); });
}

Parcel& Wire::add_parcel(Parcels& parcels) {
    if (spare_.empty()) spare_.emplace_back();
    parcels.splice(parcels.end(), spare_, spare_.begin());
    return parcels.back();
}

// The body's release callback may send, so the parcel is in none of the wire's lists meanwhile.
void Wire::recycle_first(Parcels& parcels) {
    Parcels used;
    used.splice(used.end(), parcels, parcels.begin());
    used.front().clear();
    spare_.splice(spare_.begin(), used);
}

Wire::Peer& Wire::list_as_busy(int rank) {
    if (!peers_[rank].is_listed) busy_ranks_.push_back(rank);
    peers_[rank].is_listed = true;
    return peers_[rank];
}

void Wire::send(int rank, Packet& packet) noexcept {
    attempt([&] {
        if (outbox_.has_parcels() || !unsent_.empty()) send_queued();
        if (peers_[rank].was_told_goodbye) return;
        Parcel& parcel = add_parcel(list_as_busy(rank).sending);
        parcel.pack(rank, packet);
        parcel.start_sending(communicator_);
    });
}

bool Wire::send_queued() {
    if (outbox_.has_parcels()) outbox_.take(unsent_, spare_);
    const bool has_any = !unsent_.empty();
    while (!unsent_.empty()) {
        if (peers_[unsent_.front().rank()].was_told_goodbye) {
            recycle_first(unsent_);
        } else {
            start_first(unsent_);
        }
    }
    return has_any;
}

void Wire::start_first(Parcels& parcels) {
    Parcels& sending = list_as_busy(parcels.front().rank()).sending;
    sending.splice(sending.end(), parcels, parcels.begin());
    sending.back().start_sending(communicator_);
}

bool Wire::step(Transport& transport) noexcept {
    bool has_moved = false;
    attempt([&] {
        if (outbox_.has_parcels()) has_moved = send_queued();
        if (!busy_ranks_.empty()) has_moved |= settle_parcels(transport);
        // A lone frame goes to its handler without a look for another. A stream is read in bulk.
        const int limit = last_step_received_ ? most_frames_in_a_step : 1;
        int frames = 0;
        for (; frames < limit && failure_.empty(); ++frames) {
            const auto frame = next_frame();
            if (!frame) break;
            take(transport, *frame);
        }
        last_step_received_ = frames > 0;
        has_moved |= last_step_received_;
    });
    return has_moved;
}

bool Wire::fetch(Transport& transport, Packet& packet) noexcept {
    bool has_packet = false;
    attempt([&] {
        if (!busy_ranks_.empty()) settle_parcels(transport);
        for (int i = 0; i < looks_in_a_fetch; ++i) {
            if (!busy_ranks_.empty() || outbox_.has_parcels() || !failure_.empty()) return;
            const auto frame = next_frame();
            if (!frame) continue;
            if (!can_go_first(*frame)) return take(transport, *frame);
            unpack_whole(frame->bytes, packet);
            has_packet = true;
            return;
        }
    });
    return has_packet;
}

bool Wire::settle_parcels(Transport& transport) {
    bool has_moved = false;
    is_moving_large_body_ = false;
    // By index, because a callback's send may add a rank.
    for (std::size_t i = 0; i < busy_ranks_.size();) {
        Peer& peer = peers_[busy_ranks_[i]];
        while (!peer.sending.empty() && peer.sending.front().is_complete()) {
            recycle_first(peer.sending);
            has_moved = true;
        }
        while (failure_.empty() && !peer.arriving.empty() && peer.arriving.front().is_complete()) {
            transport.deliver(peer.arriving.front().unpack());
            recycle_first(peer.arriving);
            has_moved = true;
        }
        is_moving_large_body_ |=
            failure_.empty() && (!peer.arriving.empty() ||
                                 (!peer.sending.empty() && peer.sending.front().has_large_body()));
        peer.is_listed = !peer.sending.empty() || !peer.arriving.empty();
        if (peer.is_listed) {
            ++i;
        } else {
            busy_ranks_[i] = busy_ranks_.back();
            busy_ranks_.pop_back();
        }
    }
    return has_moved;
}

void Wire::start_receiving() {
    if (receive_ == MPI_REQUEST_NULL) {
        check(MPI_Recv_init(frame_.data(), max_frame_bytes, MPI_BYTE, MPI_ANY_SOURCE, frame_tag,
                            communicator_, &receive_),
              "MPI_Recv_init");
    }
    check(MPI_Start(&receive_), "MPI_Start");
    is_receiving_ = true;
}

std::optional<Wire::Frame> Wire::next_frame() {
    if (!is_receiving_) start_receiving();
    MPI_Status status;
    if (!has_completed(receive_, &status)) return std::nullopt;
    is_receiving_ = false;
    int size = 0;
    check(MPI_Get_count(&status, MPI_BYTE, &size), "MPI_Get_count");
    return Frame{status.MPI_SOURCE, {frame_.data(), static_cast<std::size_t>(size)}};
}

bool Wire::can_go_first(const Frame& frame) const {
    return peers_[frame.rank].arriving.empty() && is_whole(frame.bytes);
}

void Wire::take(Transport& transport, const Frame& frame) {
    const auto [rank, bytes] = frame;
    if (can_go_first(frame)) {
        Packet packet;
        unpack_whole(bytes, packet);
        transport.deliver(std::move(packet));
    } else if (const auto reason = as_goodbye(bytes)) {
        peers_[rank].has_said_goodbye = true;
        if (!reason->empty()) break_off(std::string(*reason));
        say_goodbye_to(rank);
    } else {
        add_parcel(list_as_busy(rank).arriving).start_receiving(communicator_, rank, bytes);
    }
}

void Wire::say_goodbye() noexcept {
    outbox_.shut();
    attempt([&] { send_queued(); });
    for (int rank = 0; rank < static_cast<int>(peers_.size()); ++rank) {
        attempt([&] { say_goodbye_to(rank); });
    }
}

void Wire::say_goodbye_to(int rank) {
    if (peers_[rank].was_told_goodbye) return;
    peers_[rank].was_told_goodbye = true;
    Parcels goodbye;
    add_parcel(goodbye).pack_goodbye(rank, failure_);
    start_first(goodbye);
}

void Wire::fail(const char* cause) noexcept {
    break_off("on rank " + std::to_string(rank_) + ", " + cause);
}

void Wire::break_off(std::string reason) noexcept {
    if (!failure_.empty()) return;
    failure_ = std::move(reason);
    outbox_.shut();
    for (int rank = 0; rank < static_cast<int>(peers_.size()); ++rank) {
        detail::shield([&] { say_goodbye_to(rank); });
    }
}

std::vector<int> Wire::unsettled_ranks() const {
    std::vector<int> ranks;
    for (int rank = 0; rank < static_cast<int>(peers_.size()); ++rank) {
        if (peers_[rank].is_listed || !peers_[rank].has_said_goodbye) ranks.push_back(rank);
    }
    return ranks;
}

void Wire::stop_receiving() noexcept {
    if (std::exchange(is_receiving_, false) && MPI_Cancel(&receive_) == MPI_SUCCESS) {
        // MPI promises that the wait for a cancelled request does not depend on other ranks.
        MPI_Wait(&receive_, MPI_STATUS_IGNORE);
    }
    if (receive_ != MPI_REQUEST_NULL) MPI_Request_free(&receive_);
}

void Wire::finish() noexcept {
    stop_receiving();
    MPI_Comm_free(&communicator_);
}

// The communicator stays too, or a later one could be given its stray messages.
void Wire::abandon() noexcept {
    stop_receiving();
    for (Peer& peer : peers_) {
        for (Parcels* parcels : {&peer.sending, &peer.arriving}) {
            std::for_each(parcels->begin(), parcels->end(), [](Parcel& it) { it.abandon(); });
        }
    }
}

}  // namespace weir::mpi

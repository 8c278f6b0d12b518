// A packet as MPI carries it.
//
// It begins as one message, its frame: the packet's header, the body's size, and the body if that
// fits. A larger body goes from its own buffer, under another tag, in pieces that an int can count.
// A rank's last frame to another is a goodbye, which has a reason if the rank has failed.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <list>
#include <optional>
#include <string_view>
#include <vector>

#include <weir/interceptor.hpp>

namespace weir::mpi {

constexpr int frame_tag = 0;
constexpr int body_tag = 1;

/// Open MPI sends up to 4 KiB, its own header included, without asking the receiver first.
constexpr std::size_t max_frame_bytes = 4000;

/// Its frame and its body must stay in place while MPI has them.
class Parcel {
public:
    /// Copies a small body, and takes a large one.
    void pack(int rank, Packet& packet);
    void pack_goodbye(int rank, std::string_view reason);
    void start_sending(MPI_Comm communicator);

    /// Copies a frame that has arrived, and starts to receive a body that is not in it.
    void start_receiving(MPI_Comm communicator, int rank, std::string_view frame);
    /// For one that has been received.
    Packet unpack();

    /// Whether MPI is done with it.
    bool is_complete();
    /// Leaves the requests to MPI, so the parcel must never be freed.
    void abandon() noexcept;
    /// Releases the body, and keeps the room for another packet.
    void clear() noexcept { body_ = {}; }

    int rank() const { return rank_; }
    bool has_large_body() const { return body_.size() > 0; }

private:
    template <class Start>
    void start_pieces(Start start);

    int rank_ = 0;
    std::vector<char> frame_;
    Body body_;
    std::vector<MPI_Request> requests_;
};

/// Parcels move between lists without moving in memory, and without allocating.
using Parcels = std::list<Parcel>;

/// The reason, perhaps empty, if the frame is a goodbye.
std::optional<std::string_view> as_goodbye(std::string_view frame);
/// Whether a frame has all of a packet.
bool is_whole(std::string_view frame);
/// Copies the packet out of such a frame.
void unpack_whole(std::string_view frame, Packet& packet);

}  // namespace weir::mpi

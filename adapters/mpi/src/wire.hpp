// One rank's traffic on the adapter's communicator. Nothing here blocks.
//
// One receive takes the frames of all ranks, and MPI keeps those of each sender in order. A frame
// whose body is still on its way holds up the later ones of its sender, and of no other.
//
// A rank answers a goodbye with its own, and sends that rank nothing more. So when all goodbyes
// have been heard and all requests are complete, no message is left in MPI.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "outbox.hpp"
#include "parcel.hpp"

namespace weir::mpi {

/// For one thread at a time. Only `send` may be called from the callbacks that its calls lead to.
///
/// A failure is for good. It throws nothing: the wire tells every rank the reason, and from then on
/// takes no packet, so that none arrives after one that was lost.
class Wire {
public:
    /// Takes the communicator.
    Wire(MPI_Comm communicator, int rank, int rank_count, Outbox& outbox);

    /// Goes after all that is in the outbox.
    void send(int rank, Packet& packet) noexcept;
    /// Sends, receives and delivers some of what it can. False if nothing has moved.
    bool step(Transport& transport) noexcept;
    /// Looks for a small packet a few times, and gives it instead of delivering it. False also if
    /// there is anything else to do, which is left to `step`.
    bool fetch(Transport& transport, Packet& packet) noexcept;
    void fail(const char* cause) noexcept;
    /// Sends what is in the outbox, and shuts it.
    void say_goodbye() noexcept;

    /// Empty unless this rank or another has failed.
    const std::string& failure() const { return failure_; }
    bool is_moving_large_body() const { return is_moving_large_body_; }
    /// After a goodbye, the ranks that this one still has business with.
    std::vector<int> unsettled_ranks() const;

    /// For when none is unsettled: frees the communicator.
    void finish() noexcept;
    /// For when that will never be. MPI may go on using the buffers, so the wire must not be freed.
    void abandon() noexcept;

private:
    struct Peer {
        Parcels sending;
        Parcels arriving;
        bool is_listed = false;
        bool was_told_goodbye = false;
        bool has_said_goodbye = false;
    };

    /// Its bytes last until the next is looked for.
    struct Frame {
        int rank;
        std::string_view bytes;
    };

    template <class Work>
    void attempt(Work work) noexcept;
    Parcel& add_parcel(Parcels& parcels);
    void recycle_first(Parcels& parcels);
    Peer& list_as_busy(int rank);

    bool send_queued();
    void start_first(Parcels& parcels);
    void say_goodbye_to(int rank);
    bool settle_parcels(Transport& transport);
    void start_receiving();
    std::optional<Frame> next_frame();
    bool can_go_first(const Frame& frame) const;
    void take(Transport& transport, const Frame& frame);
    void stop_receiving() noexcept;
    void break_off(std::string reason) noexcept;

    MPI_Comm communicator_;
    int rank_;
    Outbox& outbox_;
    std::vector<Peer> peers_;
    /// The ranks with parcels on their way, so that a step does not look at every rank.
    std::vector<int> busy_ranks_;
    /// Taken from the outbox, and not yet started.
    Parcels unsent_;
    Parcels spare_;

    std::array<char, max_frame_bytes> frame_ = {};
    /// Persistent, which is quicker than a new request for each frame.
    MPI_Request receive_ = MPI_REQUEST_NULL;
    bool is_receiving_ = false;
    bool last_step_received_ = false;
    bool is_moving_large_body_ = false;
    std::string failure_;
};

}  // namespace weir::mpi

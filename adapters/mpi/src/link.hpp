// A wire joined to a weir_transport, and the loops that keep it moving.
//
// The thread that is in one of those loops is the *driver*, and no other calls MPI. Its own sends
// go straight to the wire; those of other threads go through the outbox.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include <weir/mpi.h>

#include "pace.hpp"
#include "wire.hpp"

namespace weir::mpi {

/// How long a destroy, and then MPI_Finalize, waits for ranks that do not answer.
constexpr std::int64_t farewell_ns = WEIR_MS(5000);

/// Clears weir_last_error(), and returns WEIR_OK.
weir_status succeed() noexcept;

struct Settings {
    int rank = 0;
    int rank_count = 1;
    int thread_level = MPI_THREAD_SINGLE;
    bool has_own_thread = false;
    std::chrono::nanoseconds max_sleep{};
};

/// weir/mpi.h has the rules of `wait`, `poll` and `close`.
class Link {
public:
    /// Takes the communicator. MPI keeps a share of the link until it is closed.
    static std::shared_ptr<Link> open(MPI_Comm communicator, const Settings& settings);
    Link(MPI_Comm communicator, const Settings& settings);

    weir_transport* transport() const { return transport_.handle(); }

    weir_status wait(weir_carrier* carrier, std::int64_t timeout_ns, weir_run_result* result);
    weir_status poll(std::int64_t timeout_ns);
    weir_status close(std::int64_t timeout_ns);

private:
    /// What the transport's callbacks have. A carrier may keep it after the link is gone.
    struct Mouth {
        void send(int rank, Packet& packet);
        bool receive(Packet& packet);

        Outbox outbox;
        std::atomic<std::thread::id> driver{std::thread::id()};
        /// For the driver alone.
        Wire* wire = nullptr;
        /// Set while the driver polls the carrier, and so is not inside the wire.
        Transport* polled = nullptr;
        /// Under MPI_THREAD_SINGLE, the one thread that there may be.
        std::thread::id only_thread;
        std::atomic<bool> has_seen_other_thread{false};
    };
    class Driving;

    static int on_finalize(MPI_Comm, int key, void* share, void*) noexcept;

    void require_right_thread() const;
    bool step();
    bool step_a_few_times();
    void rest(Pace& pace);
    void start_thread();
    void serve();
    weir_status drive_until_run_ends(weir_carrier* carrier, Pace& pace);
    weir_status take_leave(Pace& pace);

    const Settings settings_;
    const std::thread::id creator_ = std::this_thread::get_id();
    const std::shared_ptr<Mouth> mouth_ = std::make_shared<Mouth>();
    weir::Transport transport_;
    std::atomic<bool> is_closing_{false};
    /// From then on MPI is not called.
    std::atomic<bool> is_finished_{false};

    // The driver's.
    Wire wire_;
    std::thread thread_;
    int finalize_key_ = MPI_KEYVAL_INVALID;
    bool has_reported_failure_ = false;
};

}  // namespace weir::mpi

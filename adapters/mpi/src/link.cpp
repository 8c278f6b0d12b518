#include "link.hpp"

#include <pthread.h>

#include <csignal>

#include "calls.hpp"

namespace weir::mpi {
namespace {

/// A look at the carrier or the clock costs more than one at MPI, and delays the next packet.
constexpr int steps_in_a_round = 64;
/// MPI moves a large body only while it is being called, and shows no progress until the end.
constexpr std::chrono::microseconds max_sleep_during_large_body{20};
constexpr std::chrono::microseconds sleep_until_driver_leaves{100};

std::string name_ranks(const std::vector<int>& ranks) {
    constexpr std::size_t most_named = 16;
    std::string names = ranks.size() == 1 ? "rank " : "ranks ";
    for (std::size_t i = 0; i < std::min(ranks.size(), most_named); ++i) {
        names += (i == 0 ? "" : ", ") + std::to_string(ranks[i]);
    }
    return ranks.size() > most_named ? names + " and more" : names;
}

}  // namespace

weir_status succeed() noexcept {
    // Any call of Weir that succeeds clears the message.
    weir_graph* graph = nullptr;
    if (*weir_last_error() != '\0') weir_graph_create(&graph);
    weir_graph_destroy(graph);
    return WEIR_OK;
}

/// Makes this thread the driver, if there is none.
class Link::Driving {
public:
    explicit Driving(Mouth& mouth) : mouth_(mouth) {
        std::thread::id nobody;
        is_held_ = mouth.driver.compare_exchange_strong(nobody, std::this_thread::get_id());
    }
    Driving(const Driving&) = delete;
    Driving& operator=(const Driving&) = delete;
    ~Driving() {
        if (is_held_) mouth_.driver = std::thread::id();
    }

    explicit operator bool() const { return is_held_; }

private:
    Mouth& mouth_;
    bool is_held_;
};

Link::Link(MPI_Comm communicator, const Settings& settings)
    : settings_(settings),
      transport_(
          settings.rank, settings.rank_count,
          [mouth = mouth_](std::uint32_t rank, Packet& packet) {
              mouth->send(static_cast<int>(rank), packet);
          },
          [mouth = mouth_](Packet& packet) { return mouth->receive(packet); }),
      wire_(communicator, settings.rank, settings.rank_count, mouth_->outbox) {
    mouth_->wire = &wire_;
    if (settings.thread_level == MPI_THREAD_SINGLE) mouth_->only_thread = creator_;
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, while all of MPI still works.
std::shared_ptr<Link> Link::open(MPI_Comm communicator, const Settings& settings) {
    auto link = std::make_shared<Link>(communicator, settings);
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &link->finalize_key_, nullptr),
          "MPI_Comm_create_keyval");
    auto share = std::make_unique<std::shared_ptr<Link>>(link);
    check(MPI_Comm_set_attr(MPI_COMM_SELF, link->finalize_key_, share.get()), "MPI_Comm_set_attr");
    static_cast<void>(share.release());
    if (settings.has_own_thread) link->start_thread();
    return link;
}

void Link::start_thread() {
    // Like Weir's own threads, it takes none of the host's signals. Faults stay open, because a
    // fault that is blocked ends the process without running the host's handler.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
        sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    detail::shield([&] { thread_ = std::thread(&Link::serve, this); },
                   [&](const char* cause) { wire_.fail(cause); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (!thread_.joinable()) throw Error(Status::system_error, wire_.failure());
}

int Link::on_finalize(MPI_Comm, int key, void* share, void*) noexcept {
    auto* kept = static_cast<std::shared_ptr<Link>*>(share);
    Link& link = **kept;
    link.finalize_key_ = MPI_KEYVAL_INVALID;
    if (detail::attempt([&] { return Status(link.close(farewell_ns)); }) == WEIR_OK) {
        delete kept;
    } else {
        // MPI may still use the buffers, so this share of the link is never freed.
        if (const Driving driving(*link.mouth_); driving) link.wire_.abandon();
        link.is_closing_ = link.is_finished_ = true;
    }
    return MPI_Comm_free_keyval(&key);
}

void Link::Mouth::send(int rank, Packet& packet) {
    const std::thread::id caller = std::this_thread::get_id();
    if (driver == caller) return wire->send(rank, packet);
    if (only_thread != std::thread::id() && only_thread != caller) has_seen_other_thread = true;
    outbox.put(rank, packet);
}

bool Link::Mouth::receive(Packet& packet) {
    return driver == std::this_thread::get_id() && polled != nullptr &&
           wire->fetch(*polled, packet);
}

void Link::require_right_thread() const {
    require_thread(settings_.thread_level, std::this_thread::get_id() == creator_);
}

bool Link::step() {
    if (mouth_->has_seen_other_thread && !has_reported_failure_) {
        wire_.fail("a second thread has sent a packet, but MPI's level is MPI_THREAD_SINGLE");
    }
    const bool has_moved = wire_.step(transport_);
    if (wire_.failure().empty() || std::exchange(has_reported_failure_, true)) return has_moved;
    transport_.fail(wire_.failure());
    return true;
}

bool Link::step_a_few_times() {
    for (int i = 0; i < steps_in_a_round; ++i) {
        if (step()) return true;
    }
    return false;
}

void Link::rest(Pace& pace) {
    pace.rest(mouth_->outbox,
              wire_.is_moving_large_body() ? max_sleep_during_large_body : settings_.max_sleep);
}

void Link::serve() {
    pthread_setname_np(pthread_self(), "weir-mpi");
    const Driving driving(*mouth_);
    Pace pace(WEIR_FOREVER);
    while (driving && !is_closing_) {
        step_a_few_times() ? pace.note_work() : rest(pace);
    }
}

weir_status Link::poll(std::int64_t timeout_ns) {
    if (settings_.has_own_thread) {
        return weir_fail(WEIR_INVALID_STATE, "only an adapter with WEIR_MPI_POLLED can be polled");
    }
    require_right_thread();
    const Driving driving(*mouth_);
    Pace pace(timeout_ns);
    while (!is_closing_) {
        if (!driving) return weir_fail(WEIR_INVALID_STATE, "another call is moving the packets");
        if (step()) return succeed();
        if (pace.is_over()) return weir_fail(WEIR_TIMEOUT, "no packet has moved");
        rest(pace);
    }
    return weir_fail(WEIR_CLOSED, "the adapter is closed");
}

weir_status Link::wait(weir_carrier* carrier, std::int64_t timeout_ns, weir_run_result* result) {
    Pace pace(timeout_ns);
    if (!settings_.has_own_thread) {
        require_right_thread();
        const Driving driving(*mouth_);
        if (!driving && !is_closing_) {
            return weir_fail(WEIR_INVALID_STATE, "another call is moving the packets");
        }
        const weir_status status = drive_until_run_ends(carrier, pace);
        // No second look at the carrier, which could end the run with the other ranks still untold.
        if (status == WEIR_TIMEOUT) return status;
        if (status == WEIR_OK) {
            // The host may not be back for long, and other threads have left word of the end.
            step();
            return weir_carrier_wait(carrier, WEIR_NO_WAIT, result);
        }
    }
    return weir_carrier_wait(carrier, pace.time_left().count(), result);
}

// WEIR_OK if there is no more to wait for; else WEIR_TIMEOUT, or WEIR_CLOSED to make way for a
// close.
weir_status Link::drive_until_run_ends(weir_carrier* carrier, Pace& pace) {
    bool runs_handlers = true;
    while (!is_closing_) {
        bool has_worked = step_a_few_times();
        if (runs_handlers) {
            mouth_->polled = &transport_;
            const weir_status polled = weir_carrier_poll(carrier, WEIR_NO_WAIT);
            mouth_->polled = nullptr;
            runs_handlers = polled != WEIR_INVALID_STATE;
            has_worked |= polled == WEIR_OK;
        }
        if (has_worked && !pace.is_over()) {
            pace.note_work();
        } else if (weir_carrier_wait(carrier, WEIR_NO_WAIT, nullptr) != WEIR_TIMEOUT) {
            return WEIR_OK;
        } else if (pace.is_over()) {
            return WEIR_TIMEOUT;
        } else {
            rest(pace);
        }
    }
    return WEIR_CLOSED;
}

weir_status Link::close(std::int64_t timeout_ns) {
    if (is_finished_) return succeed();
    // First, so that the other ranks hear of it before the goodbye.
    transport_.fail("its MPI adapter was closed");
    // A close that is refused leaves the driver at work, to tell them.
    require_right_thread();
    if (mouth_->driver == std::this_thread::get_id()) {
        return weir_fail(WEIR_INVALID_STATE,
                         "the adapter's own callback cannot wait for its close");
    }
    is_closing_ = true;
    mouth_->outbox.wake();
    Pace pace(timeout_ns);
    while (true) {
        if (const Driving driving(*mouth_); driving) return take_leave(pace);
        if (pace.is_over())
            return weir_fail(WEIR_TIMEOUT, "another call is still moving the packets");
        std::this_thread::sleep_for(sleep_until_driver_leaves);
    }
}

weir_status Link::take_leave(Pace& pace) {
    if (is_finished_) return succeed();
    if (thread_.joinable()) thread_.join();
    wire_.say_goodbye();
    while (true) {
        const bool has_moved = step_a_few_times();
        if (!wire_.failure().empty()) return weir_fail(WEIR_SYSTEM_ERROR, wire_.failure().c_str());
        const std::vector<int> unsettled = wire_.unsettled_ranks();
        if (unsettled.empty()) break;
        if (pace.is_over()) {
            return weir_fail(WEIR_TIMEOUT,
                             ("there is no answer from " + name_ranks(unsettled)).c_str());
        }
        has_moved ? pace.note_work() : rest(pace);
    }
    wire_.finish();
    is_finished_ = true;
    if (finalize_key_ != MPI_KEYVAL_INVALID) MPI_Comm_delete_attr(MPI_COMM_SELF, finalize_key_);
    return succeed();
}

}  // namespace weir::mpi

// The C API: checks and conversions.
#include <weir/mpi.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "../../boundary.hpp"
#include "calls.hpp"
#include "link.hpp"

struct weir_mpi {
    std::shared_ptr<weir::mpi::Link> link;
};

namespace weir::mpi {
namespace {

constexpr std::int64_t default_max_sleep_ns = WEIR_MS(1);
constexpr std::int64_t longest_max_sleep_ns = WEIR_MS(1000);
constexpr std::uint32_t largest_struct = 4096;

using boundary::refuse;

/// A share, because a callback or another thread may destroy the handle during the call.
std::shared_ptr<Link> link_of(const weir_mpi* mpi) {
    if (mpi == nullptr) refuse("mpi is NULL");
    return mpi->link;
}

weir_mpi_options read_options(const weir_mpi_options* given) {
    weir_mpi_options options{};
    if (given == nullptr) return options;
    const std::size_t size = given->struct_size;
    if (size < sizeof given->struct_size || size > largest_struct) {
        refuse("options.struct_size is " + std::to_string(size) + "; use WEIR_INIT");
    }
    const std::string_view bytes(reinterpret_cast<const char*>(given), size);
    if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos) {
        refuse("options sets a field that this version of the adapter lacks");
    }
    std::memcpy(&options, given, std::min(size, sizeof options));
    return options;
}

const char* level_name(int level) {
    return level == MPI_THREAD_SINGLE     ? "MPI_THREAD_SINGLE"
           : level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED"
                                          : "MPI_THREAD_SERIALIZED";
}

void apply(const weir_mpi_options& options, Settings& settings) {
    if (options.progress > WEIR_MPI_POLLED) {
        refuse("options.progress is " + std::to_string(options.progress) + ", which is unknown");
    }
    if (options.max_sleep_ns < 0 || options.max_sleep_ns > longest_max_sleep_ns) {
        refuse("options.max_sleep_ns is " + std::to_string(options.max_sleep_ns) +
               "; it must be from 0 to " + std::to_string(longest_max_sleep_ns));
    }
    settings.max_sleep = std::chrono::nanoseconds(options.max_sleep_ns == 0 ? default_max_sleep_ns
                                                                            : options.max_sleep_ns);
    settings.has_own_thread = options.progress == WEIR_MPI_OWN_THREAD;
    if (settings.has_own_thread && settings.thread_level < MPI_THREAD_MULTIPLE) {
        throw Error(
            Status::invalid_state,
            std::string("the adapter's own thread needs MPI_THREAD_MULTIPLE, but MPI has ") +
                level_name(settings.thread_level) +
                "; ask MPI_Init_thread for more, or choose WEIR_MPI_POLLED");
    }
}

/// Refuses what leaves this rank no way to reach the others.
Settings survey(MPI_Comm communicator) {
    int is_initialized = 0;
    int is_finalized = 0;
    check(MPI_Initialized(&is_initialized), "MPI_Initialized");
    check(MPI_Finalized(&is_finalized), "MPI_Finalized");
    if (is_initialized == 0) throw Error(Status::invalid_state, "MPI has not been initialised");
    if (is_finalized != 0) throw Error(Status::invalid_state, "MPI has been finalised");

    Settings settings;
    int is_main = 0;
    check(MPI_Query_thread(&settings.thread_level), "MPI_Query_thread");
    check(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
    require_thread(settings.thread_level, is_main != 0);

    if (communicator == MPI_COMM_NULL) refuse("communicator is MPI_COMM_NULL");
    int is_inter = 0;
    check(MPI_Comm_test_inter(communicator, &is_inter), "MPI_Comm_test_inter");
    if (is_inter != 0) refuse("communicator is an intercommunicator; see MPI_Intercomm_merge");
    check(MPI_Comm_rank(communicator, &settings.rank), "MPI_Comm_rank");
    check(MPI_Comm_size(communicator, &settings.rank_count), "MPI_Comm_size");
    return settings;
}

/// Throws on every rank if any has a refusal, so that none waits for an adapter that is not there.
void agree(MPI_Comm communicator, const Settings& settings, const std::optional<Error>& refusal) {
    int first = refusal ? settings.rank : settings.rank_count;
    check(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, communicator), "MPI_Allreduce");
    if (first == settings.rank_count) return;
    char reason[256] = "";
    if (refusal) std::string_view(refusal->what()).copy(reason, sizeof reason - 1);
    check(MPI_Bcast(reason, sizeof reason, MPI_CHAR, first, communicator), "MPI_Bcast");
    if (refusal) throw Error(*refusal);
    throw Error(Status::invalid_state, "on rank " + std::to_string(first) + ", " + reason);
}

std::shared_ptr<Link> open(MPI_Comm given, const weir_mpi_options* options, bool has_place) {
    Settings settings = survey(given);
    std::optional<Error> refusal;
    try {
        if (!has_place) refuse("mpi is NULL");
        apply(read_options(options), settings);
    } catch (const Error& error) {
        refusal = error;
    }
    MPI_Comm communicator = MPI_COMM_NULL;
    check(MPI_Comm_dup(given, &communicator), "MPI_Comm_dup");
    try {
        check(MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
        agree(communicator, settings, refusal);
    } catch (const Error&) {
        MPI_Comm_free(&communicator);
        throw;
    }
    return Link::open(communicator, settings);
}

}  // namespace
}  // namespace weir::mpi

using weir::boundary::guard;
using weir::mpi::link_of;

weir_status weir_mpi_create(MPI_Comm communicator, const weir_mpi_options* options,
                            weir_mpi** mpi) {
    if (mpi != nullptr) *mpi = nullptr;
    return guard([&] {
        auto link = weir::mpi::open(communicator, options, mpi != nullptr);
        *mpi = new weir_mpi{std::move(link)};
        return weir::mpi::succeed();
    });
}

weir_transport* weir_mpi_transport(const weir_mpi* mpi) {
    return mpi == nullptr ? nullptr : mpi->link->transport();
}

weir_status weir_mpi_wait(weir_mpi* mpi, weir_carrier* carrier, int64_t timeout_ns,
                          weir_run_result* result) {
    return guard([&] { return link_of(mpi)->wait(carrier, timeout_ns, result); });
}

weir_status weir_mpi_poll(weir_mpi* mpi, int64_t timeout_ns) {
    return guard([&] { return link_of(mpi)->poll(timeout_ns); });
}

weir_status weir_mpi_close(weir_mpi* mpi, int64_t timeout_ns) {
    return guard([&] { return link_of(mpi)->close(timeout_ns); });
}

void weir_mpi_destroy(weir_mpi* mpi) {
    if (mpi != nullptr) weir_mpi_close(mpi, weir::mpi::farewell_ns);
    delete mpi;
}

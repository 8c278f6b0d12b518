// SPDX-License-Identifier: Apache-2.0
// A carrier's transport on MPI. weir/mpi.h has the rules of every call.
#pragma once

#include <weir/mpi.h>

#include <weir/interceptor.hpp>

namespace weir {

enum class MpiProgress : weir_mpi_progress {
    own_thread = WEIR_MPI_OWN_THREAD,
    polled = WEIR_MPI_POLLED,
};

struct MpiOptions {
    MpiProgress progress = MpiProgress::own_thread;
    Timeout max_sleep = {};
};

/// Name it in CarrierOptions.
class MpiTransport : public Transport {
public:
    /// Every rank of `communicator` makes one. A refusal is misuse.
    explicit MpiTransport(MPI_Comm communicator, const MpiOptions& options = {})
        : MpiTransport(create_adapter(communicator, options)) {}

    MpiTransport(MpiTransport&&) noexcept = default;
    MpiTransport& operator=(MpiTransport&& other) noexcept {
        handle_.swap(other.handle_);
        adapter_.swap(other.adapter_);
        return *this;
    }

    // The base's handle is the adapter's.
    ~MpiTransport() { static_cast<void>(handle_.release()); }

    /// The C handle, which stays this object's.
    weir_mpi* adapter() const noexcept { return adapter_.get(); }

    /// Carrier::wait, which also moves the packets of a polled transport.
    RunResult wait(Carrier& carrier, Timeout timeout = forever) {
        return detail::await_run(weir_mpi_wait, adapter(), carrier.handle(), timeout.ns());
    }

    Status poll(Timeout timeout) { return detail::check(weir_mpi_poll(adapter(), timeout.ns())); }

    Status close(Timeout timeout = forever) {
        return detail::check(weir_mpi_close(adapter(), timeout.ns()));
    }

private:
    using Adapter = std::unique_ptr<weir_mpi, detail::Destroyer<weir_mpi_destroy>>;

    explicit MpiTransport(Adapter adapter) noexcept
        : Transport(weir_mpi_transport(adapter.get())), adapter_(std::move(adapter)) {}

    static Adapter create_adapter(MPI_Comm communicator, const MpiOptions& options) {
        auto raw = WEIR_INIT(weir_mpi_options);
        raw.progress = static_cast<weir_mpi_progress>(options.progress);
        raw.max_sleep_ns = options.max_sleep.ns();
        weir_mpi* created = nullptr;
        detail::require(weir_mpi_create(communicator, &raw, &created));
        return Adapter(created);
    }

    Adapter adapter_;
};

}  // namespace weir

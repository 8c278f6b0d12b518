/* SPDX-License-Identifier: Apache-2.0
 *
 * A carrier's transport on MPI: the CMake component weir::mpi. The conventions of weir.h hold.
 *
 * Packets between two ranks keep their order, a body may have any size, and no send waits for
 * MPI or for another rank. */
#ifndef WEIR_MPI_H
#define WEIR_MPI_H

#include <mpi.h>

#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/// One rank's end. Like the transport that it holds, it serves one carrier in its life.
typedef struct weir_mpi weir_mpi;

/// Who calls MPI to move the packets.
typedef uint32_t weir_mpi_progress;
/// A thread of the adapter. It needs MPI_THREAD_MULTIPLE.
#define WEIR_MPI_OWN_THREAD 0
/// The host, inside weir_mpi_wait and weir_mpi_poll; it works at every thread level. Below
/// MPI_THREAD_MULTIPLE, each function here that blocks counts as a call of MPI. Below
/// MPI_THREAD_SERIALIZED it is therefore refused, with WEIR_INVALID_STATE, on any thread but MPI's
/// main one. Under MPI_THREAD_SINGLE, a send from any other thread fails the run.
#define WEIR_MPI_POLLED 1

typedef struct weir_mpi_options {
    uint32_t struct_size;
    weir_mpi_progress progress;
    /// MPI cannot wake a sleeper, so an idle rank looks for packets ever less often, down to this
    /// interval. The default is 1 ms, and the limit 1 s.
    int64_t max_sleep_ns;
} weir_mpi_options;

/// Duplicates `communicator`, which stays the host's, and blocks until all its ranks have made this
/// call. The ranks of the carriers are those of the communicator. WEIR_INVALID_STATE if MPI is not
/// running, or its thread level does not allow `progress`. If one rank's options or thread level
/// are refused, the call fails on every rank.
weir_status weir_mpi_create(MPI_Comm communicator, const weir_mpi_options* options, weir_mpi** mpi);

/// For weir_carrier_options. It stays the adapter's. NULL if `mpi` is.
weir_transport* weir_mpi_transport(const weir_mpi* mpi);

/// weir_carrier_wait, which with WEIR_MPI_POLLED also moves the packets. If the carrier has no
/// threads either, packets go between MPI and the handlers without a change of thread, which is the
/// quickest way. The carrier may be closed during the call, but not destroyed. WEIR_INVALID_STATE
/// if another call is moving this adapter's packets.
weir_status weir_mpi_wait(weir_mpi* mpi, weir_carrier* carrier, int64_t timeout_ns,
                          weir_run_result* result);

/// For a host with a loop of its own, and WEIR_MPI_POLLED: blocks until some packet has moved. It
/// runs no handler. WEIR_TIMEOUT if none has, or WEIR_CLOSED. Call it once more when a run has
/// ended: the other ranks may still need to be told.
weir_status weir_mpi_poll(weir_mpi* mpi, int64_t timeout_ns);

/// Ends the carrier's run, if it has one, on every rank. Then it blocks until each other rank has
/// received all that this one sent, and will send it no more. For that they need not close, but a
/// polled one must poll. WEIR_TIMEOUT names those that have not answered; the call may be repeated.
/// WEIR_INVALID_STATE from inside a callback that the adapter has led to. WEIR_SYSTEM_ERROR,
/// without waiting, if MPI has failed on some rank. Whatever it returns, it has ended the run.
weir_status weir_mpi_close(weir_mpi* mpi, int64_t timeout_ns);

/// Closes, which blocks for at most 5 s, and frees the adapter. Takes NULL. If the close fails,
/// what is left of it is done by MPI_Finalize. That also closes an adapter which is still open, so
/// either of the two may come first.
void weir_mpi_destroy(weir_mpi* mpi);

#ifdef __cplusplus
}
#endif

#endif

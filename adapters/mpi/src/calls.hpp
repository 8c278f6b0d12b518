// Calls of MPI: who may make them, and their error codes as exceptions.
#pragma once

#include <mpi.h>

#include <string>

#include <weir/core.hpp>

namespace weir::mpi {

inline void require_thread(int level, bool is_main_thread) {
    if (level < MPI_THREAD_SERIALIZED && !is_main_thread) {
        throw Error(Status::invalid_state,
                    "below MPI_THREAD_SERIALIZED only MPI's main thread may make this call");
    }
}

[[noreturn]] inline void throw_error(int code, const char* function) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    throw Error(Status::system_error, std::string(function) + ": " + text);
}

inline void check(int code, const char* function) {
    if (code != MPI_SUCCESS) throw_error(code, function);
}

inline bool has_completed(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE) {
    if (request == MPI_REQUEST_NULL) return true;
    int is_done = 0;
    check(MPI_Test(&request, &is_done, status), "MPI_Test");
    return is_done != 0;
}

}  // namespace weir::mpi

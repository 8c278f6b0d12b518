#include "atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <weir/core.hpp>

namespace weir::rpc {

void write_atomically(const std::string& path, const std::string& text) {
    const std::string complaint = "cannot write \"" + path + "\": ";
    // A rename would replace a device, a pipe or a link, and not write to it.
    struct stat existing {};
    if (lstat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
        throw Error(Status::invalid_argument, complaint + "it is not a regular file");
    }

    // In the same folder, because a rename is atomic only within one file system.
    std::string draft = path.substr(0, path.rfind('/') + 1) + ".weir-XXXXXX";
    const int file = mkostemp(draft.data(), O_CLOEXEC);
    int error = errno;
    if (file >= 0) {
        errno = ENOSPC;  // What a short write means; it sets none.
        const bool is_in_place =
            write(file, text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
            fchmod(file, 0644) == 0 && fsync(file) == 0 && rename(draft.c_str(), path.c_str()) == 0;
        error = errno;
        close(file);
        if (is_in_place) return;
        unlink(draft.c_str());
    }
    throw Error(Status::system_error, complaint + std::generic_category().message(error));
}

}  // namespace weir::rpc

// What the adapters' C functions share: exceptions become statuses.
#pragma once

#include <string>
#include <type_traits>

#include <weir/core.hpp>

namespace weir::boundary {

/// `call` returns a status, or nothing for success.
template <class Call>
weir_status guard(Call call) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(call())>) {
            call();
            return WEIR_OK;
        } else {
            return call();
        }
    } catch (const Error& error) {
        return weir_fail(static_cast<weir_status>(error.status()), error.what());
    } catch (const std::bad_alloc&) {
        return weir_fail(WEIR_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        return weir_fail(WEIR_SYSTEM_ERROR, error.what());
    }
}

[[noreturn]] inline void refuse(const std::string& message) {
    throw Error(Status::invalid_argument, message);
}

}  // namespace weir::boundary

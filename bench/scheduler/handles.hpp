// Owners of the scheduler's C handles. The suite calls the C API, so as to time the library alone.
#pragma once

#include <weir.h>

#include <cstdint>
#include <memory>
#include <string>

#include "harness/measure.hpp"

namespace bench {

struct Destroy {
    void operator()(weir_scheduler* scheduler) const { weir_scheduler_destroy(scheduler); }
    void operator()(weir_model* model) const { weir_model_destroy(model); }
    void operator()(weir_instance* instance) const { weir_instance_destroy(instance); }
    void operator()(weir_selector* selector) const { weir_selector_destroy(selector); }
};

template <class Handle>
using Owned = std::unique_ptr<Handle, Destroy>;

inline void ok(weir_status status, Location where = Location::current()) {
    if (status != WEIR_OK) [[unlikely]] {
        fail(std::string(weir_status_name(status)) + ": " + weir_last_error(), where);
    }
}

/// Calls a `weir_*_create` function for a child of `parent`.
template <class Parent, class Options, class Handle>
Owned<Handle> create(weir_status (*function)(Parent*, const Options*, Handle**),
                     const Owned<Parent>& parent, const Options& options) {
    Handle* handle = nullptr;
    ok(function(parent.get(), &options, &handle));
    return Owned<Handle>(handle);
}

constexpr const char* pool_name = "pool";

/// A scheduler with one global pool.
inline Owned<weir_scheduler> create_scheduler(std::uint64_t pool_size) {
    weir_scheduler* scheduler = nullptr;
    ok(weir_scheduler_create(nullptr, &scheduler));
    ok(weir_scheduler_set_pool_limit(scheduler, pool_name, WEIR_GLOBAL_POOL, pool_size));
    return Owned<weir_scheduler>(scheduler);
}

/// An instance that needs one unit of the pool, or nothing.
inline Owned<weir_instance> create_instance(const Owned<weir_model>& model, bool needs_pool,
                                            weir_selector* selector = nullptr) {
    auto need = WEIR_INIT(weir_need);
    need.pool = pool_name;
    need.global = 1;
    need.count = 1;
    auto options = WEIR_INIT(weir_instance_options);
    options.needs = &need;
    options.need_count = needs_pool ? 1 : 0;
    options.selector = selector;
    return create(weir_instance_create, model, options);
}

/// Every payload has a key, a cost and a timeout, as a server's do.
inline void enqueue(weir_model* model, void* data, std::int64_t timeout_ns = WEIR_SECONDS(60),
                    weir_ticket* ticket = nullptr) {
    auto payload = WEIR_INIT(weir_payload);
    payload.data = data;
    payload.key = 128;
    payload.cost = 100;
    payload.timeout_ns = timeout_ns;
    ok(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, ticket));
}

inline weir_model_stats stats_of(const Owned<weir_model>& model) {
    auto stats = WEIR_INIT(weir_model_stats);
    ok(weir_model_get_stats(model.get(), &stats));
    return stats;
}

}  // namespace bench

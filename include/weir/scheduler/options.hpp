// SPDX-License-Identifier: Apache-2.0
// The scheduler's options. Each field is the one of the same name in weir.h, which explains it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "../core.hpp"

namespace weir {

inline constexpr std::int32_t global_pool = WEIR_GLOBAL_POOL;
inline constexpr std::int32_t every_device = WEIR_EVERY_DEVICE;

enum class Operation : weir_operation {
    infer = WEIR_OPERATION_INFER,
    initialize = WEIR_OPERATION_INITIALIZE,
    warm_up = WEIR_OPERATION_WARM_UP,
    exit = WEIR_OPERATION_EXIT,
    end_stream = WEIR_OPERATION_END_STREAM,
};

enum class StreamReason : weir_stream_reason {
    idle = WEIR_STREAM_IDLE,
    cancelled = WEIR_STREAM_CANCELLED,
    restarted = WEIR_STREAM_RESTARTED,
    broken = WEIR_STREAM_BROKEN,
    closed = WEIR_STREAM_CLOSED,
};

inline const char* name(StreamReason reason) noexcept {
    return weir_stream_reason_name(static_cast<weir_stream_reason>(reason));
}

enum class Expiry : weir_expiry {
    by_default = 0,
    drop = WEIR_EXPIRY_DROP,
    demote = WEIR_EXPIRY_DEMOTE
};

enum class InstanceState : weir_instance_state {
    available = WEIR_INSTANCE_AVAILABLE,
    staged = WEIR_INSTANCE_STAGED,
    allocated = WEIR_INSTANCE_ALLOCATED,
    removed = WEIR_INSTANCE_REMOVED,
};

struct PoolLimit {
    std::string pool;
    std::int32_t device = 0;
    std::uint64_t limit = 0;
};

struct SchedulerOptions {
    bool ignore_resources_and_priority = false;
    bool share_time = false;
    std::vector<PoolLimit> limits{};
    /// How long pools wait for an absent worker. The default is a small part of a batch's time.
    Timeout turn_timeout{};
    std::string name{};
};

struct LevelOptions {
    std::uint64_t max_queue_size = 0;
    std::uint64_t max_queue_cost = 0;
    Timeout timeout{};
    Expiry on_expiry = Expiry::by_default;
};

struct ModelOptions {
    std::string name{};
    std::uint32_t max_batch_size = 0;
    Timeout max_delay{};
    std::uint64_t max_batch_cost = 0;
    std::vector<std::uint32_t> preferred_sizes{};
    bool unbatched = false;
    bool padded_cost = false;
    bool earliest_deadline_first = false;
    std::uint64_t max_queue_size = 0;
    std::uint64_t max_queue_cost = 0;
    Timeout timeout{};
    Expiry on_expiry = Expiry::by_default;
    /// One for each priority level, from level 1 on.
    std::vector<LevelOptions> levels{};
    std::uint32_t default_level = 0;
    Timeout promote_after{};
    Timeout stream_idle_timeout{};
    std::size_t max_stream_backlog = 0;
};

struct Need {
    std::string pool;
    std::uint64_t count = 0;
    std::uint64_t count_per_cost = 0;
    bool global = false;
};

struct InstanceOptions {
    std::uint32_t priority = 1;
    std::vector<Need> needs{};
    std::int32_t device = 0;
    bool not_ready = false;
    void* data = nullptr;
    std::string name{};
    std::size_t stream_slots = 0;
};

struct PayloadOptions {
    std::uint32_t rows = 1;
    std::uint64_t cost = 0;
    std::uint64_t key = 0;
    Timeout timeout{};
    std::uint32_t level = 0;
    /// The handle() of an instance.
    weir_instance* instance = nullptr;
    Operation operation = Operation::infer;
    bool nested = false;
    std::uint64_t tenant = 0;
    /// This counts from the start of the enqueue.
    Timeout deadline{};
    std::uint64_t stream = 0;
    bool stream_first = false;
    bool stream_last = false;
};

// The C structs point into the C++ ones, and into the arrays that they are given.
namespace detail {

inline weir_pool_limit to_c(const PoolLimit& limit) {
    auto raw = WEIR_INIT(weir_pool_limit);
    raw.pool = limit.pool.c_str();
    raw.device = limit.device;
    raw.limit = limit.limit;
    return raw;
}

inline weir_level_options to_c(const LevelOptions& options) {
    auto raw = WEIR_INIT(weir_level_options);
    raw.max_queue_size = options.max_queue_size;
    raw.max_queue_cost = options.max_queue_cost;
    raw.timeout_ns = options.timeout.ns();
    raw.on_expiry = static_cast<weir_expiry>(options.on_expiry);
    return raw;
}

inline weir_need to_c(const Need& need) {
    auto raw = WEIR_INIT(weir_need);
    raw.pool = need.pool.c_str();
    raw.count = need.count;
    raw.count_per_cost = need.count_per_cost;
    raw.global = need.global ? 1 : 0;
    return raw;
}

template <class Item>
auto to_c(const std::vector<Item>& items) {
    std::vector<decltype(to_c(items.front()))> raw;
    raw.reserve(items.size());
    for (const Item& item : items) {
        raw.push_back(to_c(item));
    }
    return raw;
}

inline weir_scheduler_options to_c(const SchedulerOptions& options,
                                   const std::vector<weir_pool_limit>& limits) {
    auto raw = WEIR_INIT(weir_scheduler_options);
    raw.ignore_resources_and_priority = options.ignore_resources_and_priority ? 1 : 0;
    raw.name = options.name.empty() ? nullptr : options.name.c_str();
    raw.share_time = options.share_time ? 1 : 0;
    raw.limits = limits.data();
    raw.limit_count = limits.size();
    raw.turn_timeout_ns = options.turn_timeout.ns();
    return raw;
}

inline weir_model_options to_c(const ModelOptions& options,
                               const std::vector<weir_level_options>& levels) {
    auto raw = WEIR_INIT(weir_model_options);
    raw.name = options.name.empty() ? nullptr : options.name.c_str();
    raw.max_batch_size = options.max_batch_size;
    raw.max_delay_ns = options.max_delay.ns();
    raw.max_batch_cost = options.max_batch_cost;
    raw.preferred_sizes = options.preferred_sizes.data();
    raw.preferred_size_count = options.preferred_sizes.size();
    raw.unbatched = options.unbatched ? 1 : 0;
    raw.padded_cost = options.padded_cost ? 1 : 0;
    raw.earliest_deadline_first = options.earliest_deadline_first ? 1 : 0;
    raw.max_queue_size = options.max_queue_size;
    raw.max_queue_cost = options.max_queue_cost;
    raw.timeout_ns = options.timeout.ns();
    raw.on_expiry = static_cast<weir_expiry>(options.on_expiry);
    raw.levels = levels.data();
    raw.level_count = levels.size();
    raw.default_level = options.default_level;
    raw.promote_after_ns = options.promote_after.ns();
    raw.stream_idle_timeout_ns = options.stream_idle_timeout.ns();
    raw.max_stream_backlog = options.max_stream_backlog;
    return raw;
}

inline weir_instance_options to_c(const InstanceOptions& options,
                                  const std::vector<weir_need>& needs) {
    auto raw = WEIR_INIT(weir_instance_options);
    raw.name = options.name.empty() ? nullptr : options.name.c_str();
    raw.priority = options.priority;
    raw.device = options.device;
    raw.not_ready = options.not_ready ? 1 : 0;
    raw.needs = needs.data();
    raw.need_count = needs.size();
    raw.data = options.data;
    raw.stream_slots = options.stream_slots;
    return raw;
}

inline weir_payload to_c(const PayloadOptions& options) {
    auto raw = WEIR_INIT(weir_payload);
    raw.rows = options.rows;
    raw.cost = options.cost;
    raw.key = options.key;
    raw.timeout_ns = options.timeout.ns();
    raw.level = options.level;
    raw.instance = options.instance;
    raw.operation = static_cast<weir_operation>(options.operation);
    raw.nested = options.nested ? 1 : 0;
    raw.tenant = options.tenant;
    raw.deadline_ns = options.deadline.ns();
    raw.stream = options.stream;
    raw.stream_first = options.stream_first ? 1 : 0;
    raw.stream_last = options.stream_last ? 1 : 0;
    return raw;
}

}  // namespace detail
}  // namespace weir

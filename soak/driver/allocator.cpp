// Random calls on allocators and owners.

#include "episode.hpp"
#include "objects.hpp"

namespace soak {
namespace {

constexpr unsigned largest_request = 64;

struct Allocator : Object {
    weir_allocator* handle = nullptr;
    /// It changes under load, but never to more than this. 0 is none.
    std::uint64_t limit = 0;
    /// What the backend has. Any one request fits.
    std::uint64_t capacity = 0;
    std::atomic<std::uint64_t> backend_bytes{0};
    Gauge held;
    std::atomic<int> requests{0};
    std::atomic<int> waiting_threads{0};
    std::atomic<std::uint64_t> latest_ticket{0};

    void close() override { CALL(weir_allocator_close(handle)); }
    void destroy() override { weir_allocator_destroy(handle); }
};

struct Owner : Object {
    weir_owner* handle = nullptr;
    Allocator* allocator = nullptr;

    bool is_spent() const override { return allocator->is_spent(); }
    void close() override { CALL(weir_owner_close(handle)); }
    void destroy() override {
        weir_owner_destroy(handle);
        end();
    }
};

Slots<Allocator, 2> allocators;
Slots<Owner, 4> owners;
Bag kept_memory;

/// The backend's memory. Weir never reads or writes a block, so this record stands in for one.
struct Block : Duty {
    explicit Block(std::size_t bytes) : Duty(Kind::block), size(bytes) {}
    const std::size_t size;
};

weir_status allocate_block(void* context, std::size_t size, std::size_t /*alignment*/,
                           void** block) {
    auto& allocator = open_context<Allocator>(context);
    if (one_in(100)) return WEIR_HOST_ERROR;
    std::uint64_t used = allocator.backend_bytes.load(relaxed);
    do {
        CHECK(!allocator.limit || used + size <= allocator.limit,
              "the backend is asked for more than the limit");
        if (used + size > allocator.capacity) return WEIR_OUT_OF_MEMORY;
    } while (!allocator.backend_bytes.compare_exchange_weak(used, used + size, relaxed));
    *block = new Block(size);
    return WEIR_OK;
}

void free_block(void* context, void* address, std::size_t size, std::size_t /*alignment*/) {
    auto& block = open_context<Block>(address);
    CHECK(block.size == size, "a block is freed with its size");
    open_context<Allocator>(context).backend_bytes.fetch_sub(size, relaxed);
    block.end();
}

std::size_t reclaim(void* context, std::size_t wanted) {
    open_context<Allocator>(context);
    maybe_reenter();
    return kept_memory.give_one_back() ? wanted : 0;
}

/// A request, and then what it got. Throughout, it pins the object that takes the memory back.
class Memory : public Bag::Held {
public:
    Memory(Allocator& allocator, Owner* owner)
        : Held(Kind::request), allocator_(allocator), owner_(owner) {
        CHECK(holder().try_pin(), "the driver asks only what it has pinned");
        ++allocator_.requests;
        request_.size = one_of({1, 8, 16, 24, 40, largest_request});
        request_.reserve_only = one_in(5);
        request_.urgency = static_cast<int>(one_of({0, 0, 1, -1}));
        request_.owner = owner != nullptr ? owner->handle : nullptr;
    }

    void ask(std::int64_t timeout) {
        void* block = nullptr;
        const std::size_t size = request_.size;
        weir_status status;
        if (owner_ != nullptr) {
            status = request_.reserve_only
                         ? weir_owner_reserve(owner_->handle, size, timeout)
                         : weir_owner_allocate(owner_->handle, size, 0, timeout, &block);
        } else if (request_.urgency != 0) {
            status = weir_allocator_request(allocator_.handle, &request_, timeout, &block);
        } else {
            status = request_.reserve_only
                         ? weir_allocator_reserve(allocator_.handle, size, timeout)
                         : weir_allocator_allocate(allocator_.handle, size, 0, timeout, &block);
        }
        CHECK(status != WEIR_OUT_OF_MEMORY || timeout != WEIR_FOREVER, "for ever has no end");
        settle(status, block);
    }

    void ask_async() {
        const auto done = [](void* context, weir_status status, void* block) {
            auto& memory = open_context<Memory>(context);
            const bool is_unexplained = status != WEIR_OK && *weir_last_error() == '\0';
            CHECK(!is_unexplained, "a failed request has a message");
            maybe_reenter();
            memory.keep(status, block);
        };
        Allocator& allocator = allocator_;
        std::uint64_t ticket = 0;
        const weir_status status = weir_allocator_request_async(
            allocator.handle, &request_, pick_async_timeout(), done, this, &ticket);
        if (status != WEIR_OK) return settle(status, nullptr);
        allocator.latest_ticket.store(ticket, relaxed);
    }

    void give_back() override {
        const std::size_t size = request_.size;
        allocator_.held.lower(size);
        if (request_.reserve_only) {
            CALL(owner_ != nullptr ? weir_owner_release(owner_->handle, size)
                                   : weir_allocator_release(allocator_.handle, size));
        } else {
            CALL(owner_ != nullptr ? weir_owner_free(owner_->handle, block_, size, 0)
                                   : weir_allocator_free(allocator_.handle, block_, size, 0));
        }
        finish();
    }

private:
    Object& holder() const {
        return owner_ != nullptr ? *owner_ : static_cast<Object&>(allocator_);
    }

    void settle(weir_status status, void* block) {
        expect(status,
               {WEIR_OUT_OF_MEMORY, WEIR_TOO_LARGE, WEIR_HOST_ERROR, WEIR_CLOSED, WEIR_ROLL_BACK,
                WEIR_SPLIT, WEIR_CANCELLED},
               "a request for memory");
        keep(status, block);
    }

    void keep(weir_status status, void* block) {
        CHECK(!is_answered_.exchange(true), "a request is answered once");
        CHECK((block != nullptr) == (status == WEIR_OK && !request_.reserve_only),
              "a block comes only with a success");
        if (status != WEIR_OK) return finish();
        block_ = block;
        allocator_.held.raise(request_.size, allocator_.limit, "an allocator's limit is passed");
        kept_memory.keep(*this);
    }

    void finish() {
        holder().unpin();
        --allocator_.requests;
        end();
    }

    Allocator& allocator_;
    Owner* const owner_;
    weir_memory_request request_ = WEIR_INIT(weir_memory_request);
    std::atomic<bool> is_answered_{false};
    void* block_ = nullptr;
};

Allocator* make_allocator() {
    auto* allocator = new Allocator;
    auto options = WEIR_INIT(weir_allocator_options);
    options.limit = allocator->limit = one_of({0, largest_request, 160});
    options.max_hold_ns = one_of({WEIR_US(100), WEIR_MS(5)});
    options.poll_interval_ns = one_in(6) ? WEIR_US(200) : 0;
    if (!one_in(4)) {
        allocator->capacity = one_of({largest_request, 128, 4096});
        options.allocate = allocate_block;
        options.free = free_block;
    }
    options.reclaim = one_in(3) ? reclaim : nullptr;
    set_context(options, *allocator);
    CALL(weir_allocator_create(&options, &allocator->handle));
    return allocator;
}

Owner* make_owner(Allocator& allocator) {
    auto* owner = new Owner;
    owner->allocator = &allocator;
    auto options = WEIR_INIT(weir_owner_options);
    options.name = pick_name();
    options.urgency = static_cast<int>(pick(3)) - 1;
    if (CALL(weir_owner_create(allocator.handle, &options, &owner->handle), WEIR_CLOSED) ==
        WEIR_OK) {
        return owner;
    }
    owner->end();
    return nullptr;
}

/// Calls `use` with an owner and its allocator, or with an allocator and null.
void with_holder(void (*use)(Allocator&, Owner*)) {
    if (one_in(2))
        return allocators.with_one([&](Allocator& allocator) { use(allocator, nullptr); });
    owners.with_one([&](Owner& owner) { use(*owner.allocator, &owner); });
}

void ask(Allocator& allocator, Owner* owner) {
    (new Memory(allocator, owner))->ask(pick_timeout());
}

void ask_forever(Allocator& allocator, Owner* owner) {
    Object& holder = owner != nullptr ? *owner : static_cast<Object&>(allocator);
    holder.wait_forever(allocator.waiting_threads,
                        [&allocator, owner] { (new Memory(allocator, owner))->ask(WEIR_FOREVER); });
}

void ask_async(Allocator& allocator, Owner* owner) {
    if (!allocator.try_pin()) return;
    (new Memory(allocator, owner))->ask_async();
    allocator.unpin();
}

void cancel(Allocator& allocator) {
    const std::uint64_t ticket = allocator.latest_ticket.load(relaxed) - pick(2);
    CALL(weir_allocator_cancel(allocator.handle, ticket), WEIR_NOT_FOUND);
}

void change_limit(Allocator& allocator) {
    const std::uint64_t limit = allocator.limit ? between(16, allocator.limit) : one_of({0, 100});
    CALL(weir_allocator_set_limit(allocator.handle, limit));
}

void inject_faults(Allocator& allocator) {
    const auto status = one_of({WEIR_OUT_OF_MEMORY, WEIR_HOST_ERROR, WEIR_ROLL_BACK, WEIR_SPLIT});
    CALL(weir_allocator_inject_faults(allocator.handle, pick(3), pick(3), status));
}

weir_allocator_stats checked_stats(Allocator& allocator) {
    auto stats = WEIR_INIT(weir_allocator_stats);
    CALL(weir_allocator_get_stats(allocator.handle, &stats));
    CHECK(!allocator.limit ||
              (stats.bytes_in_use <= allocator.limit && stats.peak_bytes <= allocator.limit),
          "an allocator's limit is passed");
    return stats;
}

void check_owner(Owner& owner) {
    auto stats = WEIR_INIT(weir_owner_stats);
    CALL(weir_owner_get_stats(owner.handle, &stats));
    CHECK(!owner.allocator->limit || stats.peak_bytes <= owner.allocator->limit,
          "an allocator's limit is passed");
}

void finish() {
    while (kept_memory.give_one_back()) {
    }
    allocators.for_each([](Allocator& allocator) {
        eventually("waiters to get memory that is free",
                   [&] { return allocator.waiting_threads == 0 && allocator.requests == 0; });
        // The undoing of a cancelled attempt may outlast its callback.
        eventually("an allocator to count nothing once all is freed", [&] {
            const weir_allocator_stats stats = checked_stats(allocator);
            return stats.bytes_in_use + stats.reserved_bytes + stats.waiters == 0;
        });
    });
    if (one_in(2)) owners.retire_all();
    allocators.retire_all();
    owners.retire_all();
}

}  // namespace

const Subject allocator_subject = {
    "the allocator's end",
    {
        {10, [] { allocators.fill_one(make_allocator); }},
        {9,
         [] {
             allocators.with_one([](Allocator& allocator) {
                 owners.fill_one([&] { return make_owner(allocator); });
             });
         }},
        {50, [] { with_holder(ask); }},
        {6, [] { with_holder(ask_forever); }},
        {9, [] { with_holder(ask_async); }},
        {9, [] { with_holder(ask_async); }},
        {35, [] { kept_memory.give_one_back(); }},
        {5, [] { allocators.with_one(cancel); }},
        {3, [] { allocators.with_one(change_limit); }},
        {2, [] { allocators.with_one(inject_faults); }},
        {4, [] { allocators.with_one(checked_stats); }},
        {2,
         [] { allocators.with_one([](Allocator& a) { CALL(weir_allocator_notify(a.handle)); }); }},
        {3,
         [] { owners.with_one([](Owner& o) { CALL(weir_owner_set_idle(o.handle, pick(2))); }); }},
        {2, [] { owners.with_one(check_owner); }},
        {3, [] { owners.retire_one(); }},
        {1, [] { allocators.retire_one(); }},
    },
    true,
    finish};

}  // namespace soak

// Owners that come and go under a limit too small for two, and requests that are given up.

#include <atomic>
#include <string>
#include <thread>

#include "loads.hpp"

namespace soak {
namespace {

constexpr std::size_t block_size = 1024;
constexpr unsigned owners_per_job = 300;

class AllocatorLoad : public Load {
public:
    AllocatorLoad() {
        auto options = WEIR_INIT(weir_allocator_options);
        options.limit = 2 * block_size;
        CALL(weir_allocator_create(&options, &allocator_));
    }

    Jobs jobs() override {
        const auto job = [this] {
            for (unsigned count = 0; count < owners_per_job; ++count) {
                run_owner();
                if (one_in(4)) ask_and_give_up();
            }
            eventually("every request to be answered", [&] { return open_requests_ == 0; });
        };
        return {job, job};
    }

    void audit() override {
        auto stats = WEIR_INIT(weir_allocator_stats);
        CALL(weir_allocator_get_stats(allocator_, &stats));
        CHECK(stats.bytes_in_use + stats.waiters + stats.owners == 0, "all memory is back");
        CHECK(stats.peak_bytes <= stats.limit, "an allocator's limit is passed");
        weir_allocator_destroy(allocator_);
        print_count(owners_, "owners of memory");
        print_count(stats.waits, "  waits");
        print_count(stats.roll_backs, "  roll backs");
    }

private:
    void run_owner() {
        const std::string name = "batch " + std::to_string(++owners_);
        auto options = WEIR_INIT(weir_owner_options);
        options.name = name.c_str();
        weir_owner* owner = nullptr;
        CALL(weir_owner_create(allocator_, &options, &owner));
        for (weir_status status = WEIR_ROLL_BACK; status != WEIR_OK;) {
            void* blocks[2] = {};
            CALL(weir_owner_allocate(owner, block_size, 0, WEIR_FOREVER, &blocks[0]));
            if (one_in(50)) std::this_thread::yield();
            status = CALL(weir_owner_allocate(owner, block_size, 0, WEIR_FOREVER, &blocks[1]),
                          WEIR_ROLL_BACK);
            for (void* block : blocks) {
                CALL(weir_owner_free(owner, block, block_size, 0));
            }
        }
        weir_owner_destroy(owner);
    }

    void ask_and_give_up() {
        const auto done = [](void* context, weir_status status, void* block) {
            auto& load = *static_cast<AllocatorLoad*>(context);
            expect(status, {WEIR_OUT_OF_MEMORY, WEIR_CANCELLED}, "a request for memory");
            CALL(weir_allocator_free(load.allocator_, block, 2 * block_size, 0));
            CHECK(load.open_requests_-- > 0, "a request is answered once");
        };
        auto request = WEIR_INIT(weir_memory_request);
        request.size = 2 * block_size;
        weir_ticket ticket = 0;
        ++open_requests_;
        CALL(weir_allocator_request_async(allocator_, &request, WEIR_US(100), done, this, &ticket));
        if (one_in(2)) CALL(weir_allocator_cancel(allocator_, ticket), WEIR_NOT_FOUND);
    }

    weir_allocator* allocator_ = nullptr;
    std::atomic<std::uint64_t> owners_{0};
    std::atomic<int> open_requests_{0};
};

}  // namespace

std::unique_ptr<Load> make_allocator_load() {
    return std::make_unique<AllocatorLoad>();
}

}  // namespace soak

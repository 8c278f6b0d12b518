// A client whose tenants are ever new, and an engine whose small cache is always full.

#include <array>
#include <atomic>

#include "loads.hpp"

namespace soak {
namespace {

constexpr std::uint64_t sequences_per_slice = 300;

class GeneratorLoad : public Load {
public:
    GeneratorLoad() {
        auto options = WEIR_INIT(weir_generator_options);
        options.cache_blocks = 64;
        options.block_size = 4;
        options.max_waiting = 16;
        options.growth_margin = -1;
        options.on_drop = [](void* context, void* /*data*/, weir_status /*reason*/) {
            ++static_cast<GeneratorLoad*>(context)->ended_;
        };
        options.context = this;
        CALL(weir_generator_create(&options, &generator_));
    }

    Jobs jobs() override {
        goal_ += sequences_per_slice;
        return {[this] { submit_all(); }, [this] { run_engine(); }};
    }

    void audit() override {
        auto stats = WEIR_INIT(weir_generator_stats);
        CALL(weir_generator_get_stats(generator_, &stats));
        CHECK(stats.accepted == ended_ && stats.used_blocks + stats.tenants == 0,
              "every sequence has ended, and has left nothing in use");
        weir_generator_destroy(generator_);
        print_count(stats.generated_tokens, "generated tokens");
    }

private:
    void submit_all() {
        for (std::uint64_t serial = goal_ - sequences_per_slice; serial < goal_; ++serial) {
            std::array<weir_token, 40> prompt{};
            prompt[pick(40)] = 1;
            auto sequence = WEIR_INIT(weir_sequence);
            sequence.tokens = prompt.data();
            sequence.token_count = between(1, 40);
            sequence.max_new_tokens = between(1, 30);
            sequence.tenant = serial / 4;
            sequence.first_token_timeout_ns = one_in(2) ? WEIR_SECONDS(3600) : 0;
            weir_ticket ticket = 0;
            CALL(weir_generator_submit(generator_, &sequence, WEIR_FOREVER, &ticket));
            if (one_in(10)) CALL(weir_generator_cancel(generator_, ticket), WEIR_NOT_FOUND);
        }
    }

    void run_engine() {
        while (ended_ < goal_) {
            weir_step* step = nullptr;
            if (CALL(weir_generator_next(generator_, WEIR_MS(1), &step), WEIR_TIMEOUT)) continue;
            auto info = WEIR_INIT(weir_step_info);
            CALL(weir_step_get_info(step, &info));
            ended_ += info.ending_count;
            for (std::size_t i = 0; i < info.work_count; ++i) {
                auto work = WEIR_INIT(weir_work);
                CALL(weir_step_get_work(step, i, &work));
                if (work.sample_count > 0) CALL(weir_step_append(step, i, work.tokens, 1));
            }
            CALL(weir_step_release(step));
        }
    }

    weir_generator* generator_ = nullptr;
    std::uint64_t goal_ = 0;
    std::atomic<std::uint64_t> ended_{0};
};

}  // namespace

std::unique_ptr<Load> make_generator_load() {
    return std::make_unique<GeneratorLoad>();
}

}  // namespace soak

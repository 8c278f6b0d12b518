// Seeded mixes of all that a host can do, against the checking engine.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "rig.hpp"

using namespace test;

namespace {

class Mix {
public:
    Mix(unsigned seed, bool is_slotted)
        : random_(seed), options_(choose(is_slotted)), rig(options_) {
        rig.cost = [this](const weir_step_info& step) {
            return 100us * (pick(4) + step.token_count);
        };
        if (pick(2) == 0) rig.draft = [this](const Client& client) { return guess(client); };
    }

    void play() {
        for (int turn = 0; turn < 400; ++turn) {
            act();
        }
        if (pick(4) == 0) rig.generator.close(weir::CloseMode::abort, weir::no_wait);
        while (!out_.empty()) {
            end_any_step(false);
        }
        for (const Client& client : rig.clients) {
            rig.generator.resume(client.ticket);
        }
        rig.finish();
        CHECK(!options_.reserve_whole_length || rig.stats().preemptions == 0);
    }

    /// Shows that no block, promise or cell has leaked: one sequence can still fill the cache.
    void fill_the_cache() {
        const std::uint32_t cells = options_.cache_blocks * options_.block_size;
        if (const Client* whole = rig.try_submit(tokens(cells - 1, 7), {1})) {
            rig.finish();
            CHECK(whole->reason == Status::max_length);
        }
    }

private:
    std::uint32_t pick(std::size_t count) { return static_cast<std::uint32_t>(random_() % count); }

    weir::GeneratorOptions choose(bool is_slotted) {
        weir::GeneratorOptions options = ample(is_slotted ? 1 + pick(10) : 0);
        options.block_size = 1U << pick(4);
        options.cache_blocks = (70 + pick(150)) / options.block_size;
        options.max_step_tokens = 2 + pick(60);
        options.max_step_sequences = 1 + pick(8);
        options.max_running = options.max_step_sequences * (1 + pick(2));
        options.max_waiting = 2 + pick(20);
        options.gap_target = pick(2) == 0 ? weir::forever : 1ms;
        options.pause_timeout = 20ms * pick(3);
        options.level_count = 1 + pick(3);
        options.order = pick(4) == 0 ? weir::PromptOrder::arrival : weir::PromptOrder::short_first;
        options.growth_margin = pick(4) == 0 ? 0 : -1;
        options.reserve_whole_length = pick(8) == 0;
        options.no_prefix_cache = pick(6) == 0;
        return options;
    }

    void act() {
        const std::uint32_t roll = pick(200);
        const weir::Ticket ticket = rig.clients.empty() ? 0 : recent().ticket;
        if (roll < 24) {
            submit();
        } else if (roll < 27) {
            rig.generator.cancel(ticket);
        } else if (roll < 35) {
            rig.generator.pause(ticket);
        } else if (roll < 55) {
            rig.generator.resume(ticket);
        } else if (roll < 57) {
            rig.generator.set_tenant_weight(pick(3), pick(4));
        } else if (roll < 58) {
            rig.generator.clear_cache();
        } else {
            if (auto step = rig.begin()) out_.push_back(std::move(*step));
            for (const std::size_t may_stay = pick(3); out_.size() > may_stay;) {
                end_any_step(pick(60) == 0);
            }
        }
    }

    const Client& recent() {
        const std::size_t count = rig.clients.size();
        return rig.clients[count - 1 - pick(std::min<std::size_t>(count, 10))];
    }

    /// Most prompts begin as an earlier prompt and its answer did.
    void submit() {
        Prompt prompt;
        if (!rig.clients.empty() && pick(4) != 0) {
            const Client& earlier = recent();
            prompt = earlier.prompt + earlier.answer;
            prompt.resize(std::min<std::size_t>(prompt.size(), 1 + pick(60)));
        }
        for (std::size_t more = prompt.empty() || pick(3) != 0 ? 1 + pick(24) : 0; more > 0;
             --more) {
            prompt.push_back(static_cast<weir::Token>(pick(4)));
        }
        const weir::Timeout timeout = pick(4) == 0 ? weir::Timeout(1ms * pick(30)) : weir::no_wait;
        const weir::SequenceOptions options = {1 + pick(40), pick(3), pick(4) == 0 ? 0U : 1U,
                                               timeout, pick(options_.level_count + 1)};
        Client* client = rig.try_submit(prompt, options);
        if (client != nullptr && pick(3) == 0) client->stop_at = pick(20);
    }

    /// Drafts that are right up to some point.
    Prompt guess(const Client& client) {
        Prompt drafts = answer_alone(client.seed, client.prompt + client.answer, pick(6));
        if (!drafts.empty() && pick(2) == 0) drafts[pick(drafts.size())] += 1;
        return drafts;
    }

    void end_any_step(bool fails) {
        std::swap(out_.front(), out_[pick(out_.size())]);
        Rig::Step step = std::move(out_.front());
        out_.pop_front();
        rig.end(std::move(step), fails);
    }

    std::mt19937 random_;
    weir::GeneratorOptions options_;

public:
    Rig rig;

private:
    std::deque<Rig::Step> out_;
};

void play_many(bool is_slotted) {
    const char* asked = std::getenv("WEIR_MIXES");
    const unsigned long count = asked != nullptr ? std::stoul(asked) : 300;
    std::uint64_t preemptions = 0, reused = 0, accepted_drafts = 0, failed = 0, expired = 0;
    for (unsigned seed = 0; seed < count; ++seed) {
        Mix mix(seed, is_slotted);
        try {
            mix.play();
            mix.fill_the_cache();
        } catch (const std::exception& error) {
            test_fail(TEST_HERE, "seed %u: %s", seed, error.what());
        }
        const weir_generator_stats stats = mix.rig.stats();
        preemptions += stats.preemptions;
        reused += stats.reused_tokens;
        accepted_drafts += stats.accepted_drafts;
        failed += stats.failed;
        expired += stats.expired;
    }
    CHECK(std::min({preemptions, reused, accepted_drafts, failed, expired}) > count / 2);
}

/// Whether the engine notices in at least half of a few mixes.
template <class Plant>
bool is_caught(bool is_slotted, Plant plant) {
    int caught = 0;
    for (unsigned seed = 0; seed < 20; ++seed) {
        Mix mix(seed, is_slotted);
        plant(mix.rig);
        try {
            mix.play();
        } catch (const Violation&) {
            ++caught;
        }
    }
    return caught >= 10;
}

}  // namespace

TEST(paged_engine_gives_each_prompt_its_own_answer_in_any_mix) {
    play_many(false);
}

TEST(slotted_engine_gives_each_prompt_its_own_answer_in_any_mix) {
    play_many(true);
}

TEST(checking_engine_catches_a_planted_fault_in_sharing) {
    CHECK(is_caught(true, [](Rig& rig) {
        rig.tamper_with_operation = [](weir::SlotOperation& operation) {
            if (operation.action == weir::SlotAction::share) operation.source = 0;
        };
    }));
}

TEST(checking_engine_catches_a_planted_fault_in_trimming) {
    CHECK(is_caught(true, [](Rig& rig) {
        rig.tamper_with_operation = [](weir::SlotOperation& operation) {
            if (operation.action == weir::SlotAction::trim && operation.position > 0)
                --operation.position;
        };
    }));
}

TEST(checking_engine_catches_a_planted_fault_in_eviction) {
    // Block 0 is given out as block 5 too, as if it had been evicted while it was still needed.
    CHECK(is_caught(false, [](Rig& rig) {
        rig.tamper_with_work = [table = std::vector<std::uint32_t>()](weir_work& work) mutable {
            table.assign(work.blocks, work.blocks + work.block_count);
            std::replace(table.begin(), table.end(), 5U, 0U);
            work.blocks = table.data();
        };
    }));
}

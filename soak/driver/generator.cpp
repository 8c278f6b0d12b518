// Random calls on generators, whose steps run on a paged engine that checks every cell it reads.

#include "doorbell.hpp"
#include "episode.hpp"
#include "objects.hpp"

namespace soak {
namespace {

constexpr std::size_t most_cells = 256;

struct Generator : Object {
    weir_generator* handle = nullptr;
    std::uint32_t block_size = 0;
    std::uint32_t cache_blocks = 0;
    /// Each holds the hash of the tokens up to its own. Only Weir keeps steps from racing on them.
    std::array<std::uint64_t, most_cells> cells{};
    std::array<std::atomic<weir_ticket>, 8> tickets{};
    std::atomic<int> blocked_submitters{0}, engines{0};
    Doorbell doorbell;

    void close() override {
        CALL(weir_generator_close(handle, WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
    }
    void destroy() override { weir_generator_destroy(handle); }
    std::atomic<weir_ticket>& any_ticket() { return tickets[pick(8)]; }
};

struct Sequence : Duty {
    explicit Sequence(std::uint64_t its_tenant) : Duty(Kind::sequence), tenant(its_tenant) {}
    const std::uint64_t tenant;
    Gauge steps;
};

/// The context of a call in its callback form.
struct Completion : Duty {
    Completion(Generator& on, Sequence* offered)
        : Duty(Kind::completion), generator(on), sequence(offered) {}
    Generator& generator;
    Sequence* sequence;
};

Slots<Generator, 2> generators;
Bag steps;

std::uint64_t hash_after(std::uint64_t before, weir_token token) {
    return before * 1'000'003 + static_cast<std::uint64_t>(token) + 1;
}

/// Returns the hash of all the item's tokens but its drafts.
std::uint64_t compute(Generator& generator, const weir_work& work, std::uint64_t hash) {
    const std::size_t end = work.position + work.token_count, size = generator.block_size;
    const std::size_t drafts = work.sample_count > 0 ? work.sample_count - 1 : 0;
    for (std::size_t at = 0; at < end - drafts; ++at) {
        CHECK(at / size < work.block_count && work.blocks[at / size] < generator.cache_blocks,
              "a work item has its blocks");
        std::uint64_t& cell = generator.cells[work.blocks[at / size] * size + at % size];
        hash = hash_after(hash, (work.tokens - work.position)[at]);
        if (at >= work.position) cell = hash;
        CHECK(cell == hash, "the cache has the tokens before a work item");
    }
    return hash;
}

struct Step : Bag::Held {
    Step(Generator& of, weir_step* given) : Held(Kind::batch), generator(of), handle(given) {
        CALL(weir_step_get_info(handle, &info));
        for (std::size_t i = 0; i < info.ending_count; ++i) {
            auto ending = WEIR_INIT(weir_ending);
            CALL(weir_step_get_ending(handle, i, &ending));
            open_context<Sequence>(ending.data).end();
        }
        for (std::size_t i = 0; i < info.work_count; ++i) {
            open_context<Sequence>(work(i).data).steps.raise(1, 1, "steps that have one sequence");
        }
    }

    weir_work work(std::size_t index) const {
        auto work = WEIR_INIT(weir_work);
        CALL(weir_step_get_work(handle, index, &work));
        return work;
    }

    void give_back() override {
        for (std::size_t i = 0; i < info.work_count; ++i) {
            auto& sequence = open_context<Sequence>(work(i).data);
            const auto token =
                static_cast<weir_token>(compute(generator, work(i), sequence.tenant) % 2);
            sequence.steps.lower();
            if (work(i).sample_count == 0 || one_in(100)) continue;
            CALL(weir_step_append(handle, i, &token, 1));
            if (one_in(4)) CALL(weir_step_offer_drafts(handle, i, &token, 1));
            if (one_in(10)) CALL(weir_step_finish(handle, i));
        }
        if (one_in(50)) CALL(weir_step_fail(handle));
        CALL(weir_step_release(handle), WEIR_INVALID_STATE);
        end();
    }

    Generator& generator;
    weir_step* handle;
    weir_step_info info = WEIR_INIT(weir_step_info);
};

Generator* make_generator() {
    auto* generator = new Generator;
    auto options = WEIR_INIT(weir_generator_options);
    options.name = pick_name();
    options.block_size = generator->block_size = one_of({1, 4});
    options.cache_blocks = generator->cache_blocks = one_of({24, 64});
    options.max_step_tokens = one_of({4, 64});
    options.max_step_sequences = one_of({1, 3});
    options.max_running = 6;
    options.max_waiting = one_of({1, 4, 0});
    options.level_count = 2;
    options.growth_margin = one_of({-1, 0});
    options.on_drop = [](void* context, void* data, weir_status /*reason*/) {
        open_context<Generator>(context);
        open_context<Sequence>(data).end();
        maybe_reenter();
    };
    options.on_ready = [](void* context) { open_context<Generator>(context).doorbell.ring(); };
    set_context(options, *generator);
    CALL(weir_generator_create(&options, &generator->handle));
    return generator;
}

void complete(void* context, weir_status status) {
    auto& completion = open_context<Completion>(context);
    if (status != WEIR_OK && completion.sequence != nullptr) completion.sequence->end();
    maybe_reenter();
    completion.end();
}

void submit(Generator& generator, std::int64_t timeout, bool is_async) {
    std::array<weir_token, 20> prompt{};
    prompt[pick(20)] = 1;
    auto* sequence = new Sequence(pick(3));
    auto options = WEIR_INIT(weir_sequence);
    options.data = static_cast<Duty*>(sequence);
    options.tokens = prompt.data();
    options.token_count = between(1, 20);
    options.max_new_tokens = between(1, 12);
    options.tenant = sequence->tenant;
    options.level = pick(3);
    options.first_token_timeout_ns = one_of({0, 0, 0, -1, WEIR_US(50), WEIR_MS(1)});
    auto* completion = is_async ? new Completion(generator, sequence) : nullptr;
    weir_ticket ticket = 0;
    const weir_status status =
        is_async ? CALL(weir_generator_submit_async(generator.handle, &options, timeout, complete,
                                                    static_cast<Duty*>(completion), &ticket),
                        WEIR_CLOSED)
                 : CALL(weir_generator_submit(generator.handle, &options, timeout, &ticket),
                        WEIR_FULL, WEIR_CLOSED);
    if (generator.heard(status) == WEIR_OK) return generator.any_ticket().store(ticket, relaxed);
    sequence->end();
    if (is_async) completion->end();
}

/// Runs the step at once, or keeps it for later.
weir_status next(Generator& generator, std::int64_t timeout, bool may_keep) {
    weir_step* given = nullptr;
    const weir_status status =
        CALL(weir_generator_next(generator.handle, timeout, &given), WEIR_TIMEOUT, WEIR_CLOSED);
    if (generator.heard(status) == WEIR_OK) {
        auto* step = new Step(generator, given);
        may_keep&& one_in(3) ? steps.keep(*step) : step->give_back();
    }
    return status;
}

void next_async(Generator& generator) {
    const auto done = [](void* context, weir_status status, weir_step* given) {
        auto& completion = open_context<Completion>(context);
        if (status == WEIR_OK) steps.keep(*new Step(completion.generator, given));
        complete(context, status);
    };
    weir_ticket ticket = 0;
    CALL(weir_generator_next_async(generator.handle, pick_async_timeout(), done,
                                   static_cast<Duty*>(new Completion(generator, nullptr)),
                                   &ticket));
    generator.any_ticket().store(ticket, relaxed);
}

/// An engine that blocks, and then one that looks only when on_ready says so.
void start_engine(Generator& generator) {
    const int earlier = generator.engines++;
    if (earlier > 1) return;
    generator.serve([&generator, timeout = earlier == 0 ? WEIR_FOREVER : WEIR_NO_WAIT] {
        for (weir_status status = WEIR_OK; status != WEIR_CLOSED;) {
            status = next(generator, timeout, false);
            if (status == WEIR_TIMEOUT) generator.doorbell.wait();
        }
    });
}

void close_async(Generator& generator) {
    generator.is_closed = true;
    CALL(weir_generator_close_async(generator.handle, pick(2), pick_async_timeout(), complete,
                                    static_cast<Duty*>(new Completion(generator, nullptr)),
                                    nullptr));
}

template <weir_status (*call)(weir_generator*, weir_ticket)>
void with_a_ticket() {
    generators.with_one([](Generator& generator) {
        CALL(call(generator.handle, generator.any_ticket().load(relaxed)), WEIR_NOT_FOUND);
    });
}

/// The ticket may be forgotten, so the pause is undone here.
void pause_briefly(Generator& generator) {
    const weir_ticket ticket = generator.any_ticket().load(relaxed);
    CALL(weir_generator_pause(generator.handle, ticket), WEIR_NOT_FOUND);
    next(generator, WEIR_NO_WAIT, true);
    CALL(weir_generator_resume(generator.handle, ticket), WEIR_NOT_FOUND);
}

weir_generator_stats checked_stats(Generator& generator) {
    auto it = WEIR_INIT(weir_generator_stats);
    CALL(weir_generator_get_stats(generator.handle, &it));
    CHECK(it.accepted == it.waiting + it.running + it.preempted + it.finished +
                             it.reached_max_length + it.cancelled + it.expired + it.failed +
                             it.closed + it.displaced,
          "accepted = waiting + running + preempted + ended");
    CHECK(it.used_blocks + it.cached_blocks <= generator.cache_blocks,
          "the cache is not overdrawn");
    return it;
}

void record(Generator& generator) {
    weir_text* text = nullptr;
    if (CALL(weir_generator_start_recording(generator.handle, 512), WEIR_ALREADY_EXISTS)) {
        CALL(weir_generator_stop_recording(generator.handle, &text), WEIR_INVALID_STATE);
    }
    weir_text_destroy(text);
}

void finish() {
    while (steps.give_one_back()) {
    }
    generators.for_each([](Generator& generator) {
        eventually("every sequence to end, and its memory to be free", [&] {
            while (generator.engines == 0 && next(generator, WEIR_NO_WAIT, false) == WEIR_OK) {
            }
            const weir_generator_stats it = checked_stats(generator);
            return it.waiting + it.running + it.preempted + it.blocked_submits + it.used_blocks ==
                       0 &&
                   generator.blocked_submitters == 0;
        });
    });
    generators.retire_all();
}

}  // namespace

const Subject generator_subject = {
    "the generator's end",
    {
        {10, [] { generators.fill_one(make_generator); }},
        {30, [] { generators.with_one([](Generator& it) { submit(it, pick_timeout(), false); }); }},
        {9,
         [] {
             generators.with_one([](Generator& it) { submit(it, pick_async_timeout(), true); });
         }},
        {4,
         [] {
             generators.with_one([](Generator& it) {
                 it.wait_forever(it.blocked_submitters, [&] { submit(it, WEIR_FOREVER, false); });
             });
         }},
        {50, [] { generators.with_one([](Generator& it) { next(it, pick_timeout(), true); }); }},
        {6, [] { generators.with_one(next_async); }},
        {20, [] { steps.give_one_back(); }},
        {2, [] { generators.with_one(start_engine); }},
        {8, with_a_ticket<weir_generator_cancel>},
        {6, [] { generators.with_one(pause_briefly); }},
        {2,
         [] {
             generators.with_one([](Generator& it) {
                 CALL(weir_generator_set_tenant_weight(it.handle, pick(3), pick(4)));
             });
         }},
        {2,
         [] {
             generators.with_one(
                 [](Generator& it) { CALL(weir_generator_clear_cache(it.handle)); });
         }},
        {4, [] { generators.with_one(checked_stats); }},
        {2, [] { generators.with_one(record); }},
        {1, [] { generators.with_one(close_async); }},
        {2, [] { generators.retire_one(); }},
    },
    true,
    finish};

}  // namespace soak

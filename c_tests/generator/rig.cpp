#include "rig.hpp"

namespace test {
namespace {

void note_ending(Client& client, Status reason) {
    insist(!client.reason, "a sequence ends twice");
    insist(!client.is_in_step, "a sequence ends while a step has it");
    client.reason = reason;
}

void note_drop(std::unique_ptr<Rig::Request> request, Status reason) {
    CHECK(!request->client->reason);
    request->client->reason = reason;
    request->client->was_dropped = true;
}

}  // namespace

Rig::Rig(const weir::GeneratorOptions& options)
    : engine(options), generator(options, note_drop), options_(options) {}

Client* Rig::try_submit(const Prompt& prompt, const weir::SequenceOptions& options) {
    const std::uint64_t group = options.cache_group;
    clients.push_back({prompt, hash_after(group != 0 ? 2 * group : 2 * options.tenant + 1, 0)});
    Client& client = clients.back();
    const auto ticket =
        generator.submit(std::make_unique<Request>(Request{&client}), prompt, options);
    if (!ticket) {
        clients.pop_back();
        return nullptr;
    }
    client.ticket = *ticket;
    return &client;
}

Client& Rig::submit(const Prompt& prompt, const weir::SequenceOptions& options) {
    Client* client = try_submit(prompt, options);
    CHECK(client != nullptr);
    return *client;
}

Client& Rig::ask(const Prompt& prompt, const weir::SequenceOptions& options) {
    Client& client = submit(prompt, options);
    run();
    return client;
}

std::optional<Rig::Step> Rig::begin() {
    auto step = generator.next(weir::no_wait);
    if (!step) return std::nullopt;
    last = step->info();
    while (const auto ending = step->take_ending()) {
        Client& client = *ending->request->client;
        note_ending(client, ending->reason);
        client.cached_tokens = ending->cached_tokens;
        insist(!client.items.empty(), "a step ends a sequence that the engine never saw");
        insist(ending->ticket == client.ticket && ending->prompt_tokens == client.prompt.size() &&
                   ending->new_tokens == client.answer.size(),
               "an ending's figures are wrong");
    }
    for (weir::SlotOperation operation : step->operations()) {
        if (tamper_with_operation) tamper_with_operation(operation);
        engine.apply(operation);
    }
    std::size_t rows = 0;
    for (const Work& work : step->work()) {
        Client& client = *work.request().client;
        insist(!client.reason, "an ended sequence gets work");
        insist(!std::exchange(client.is_in_step, true), "a sequence is in two steps");
        insist(work.row == std::exchange(rows, rows + work.token_count), "a row is wrong");
        client.items.push_back(work.token_count);
        client.prompt_tokens_computed += work.is_prompt != 0 ? work.token_count : 0;
    }
    const auto within = [](std::size_t count, std::size_t limit) {
        return !limit || count <= limit;
    };
    insist(rows == last.token_count && within(rows, options_.max_step_tokens) &&
               within(last.work_count, options_.max_step_sequences),
           "a step is over its budget");
    return std::move(*step);
}

void Rig::end(Step step, bool fails) {
    if (cost && step.info().work_count > 0) advance(cost(step.info()));
    for (Work work : step.work()) {
        Client& client = *work.request().client;
        client.is_in_step = false;
        if (tamper_with_work) tamper_with_work(work);
        const Prompt sampled = engine.run(work, client.seed, fails);
        if (!fails && !sampled.empty()) answer(step, work, sampled);
    }
    if (fails) step.fail();
    CHECK_OK(step.release());
}

void Rig::answer(Step& step, const Work& work, Prompt sampled) {
    Client& client = *work.request().client;
    const weir::Token* drafts = work.tokens + work.token_count - (work.sample_count - 1);
    std::size_t count = 1;
    while (count < sampled.size() && sampled[count - 1] == drafts[count - 1]) {
        ++count;
    }
    const bool stops = client.answer.size() + count > client.stop_at;
    sampled.resize(stops ? client.stop_at - client.answer.size() : count);
    client.answer = client.answer + sampled;
    client.token_times.resize(client.answer.size(), now);
    if (!sampled.empty()) step.append(work, sampled);
    if (stops) {
        step.finish(work);
    } else if (draft) {
        step.offer_drafts(work, draft(client));
    }
}

bool Rig::step() {
    std::optional<Step> step = begin();
    if (step) end(std::move(*step));
    return step.has_value();
}

int Rig::run() {
    int steps = 0;
    while (step()) {
        steps += last.work_count > 0 ? 1 : 0;
    }
    return steps;
}

void Rig::advance(nanoseconds time) {
    generator.set_time(now += time);
}

void Rig::finish() {
    run();
    std::size_t generated = 0;
    for (const Client& client : clients) {
        insist(client.reason.has_value(), "a sequence is stranded");
        insist(client.answer == answer_alone(client.seed, client.prompt, client.answer.size()),
               "an answer is not that of its prompt alone");
        insist(client.was_dropped == client.items.empty(), "a sequence ends in the wrong place");
        generated += client.answer.size();
    }
    const weir_generator_stats it = stats();
    CHECK_EQ(it.generated_tokens, generated);
    CHECK_EQ(it.accepted, clients.size());
    CHECK_EQ(it.accepted, it.finished + it.reached_max_length + it.cancelled + it.expired +
                              it.failed + it.closed + it.displaced);
    CHECK_EQ(it.waiting + it.running + it.preempted + it.paused + it.tenants + it.used_blocks, 0);
    CHECK_EQ(it.cached_blocks + it.free_blocks, options_.cache_blocks);
    insist(
        options_.slot_count == 0 || engine.cells_in_use() >= it.cached_blocks * options_.block_size,
        "the engine lacks cells that count as cached");
}

}  // namespace test

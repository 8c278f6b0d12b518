// Random calls on coordinators.

#include "rounds.hpp"

namespace soak {
namespace {

const char* const phases[] = {"send", "get", "ping"};
const char* const variables[] = {"weights", "größe \"2\""};

struct Coordinator : Rounds {
    weir_coordinator* handle = nullptr;
    /// Those that have been started, and that name no round.
    std::atomic<int> requests{0};

    void close() override { CALL(weir_coordinator_close(handle)); }
    void destroy() override {
        weir_coordinator_destroy(handle);
        end();
    }
};

struct RequestKind : Duty {
    RequestKind() : Duty(Kind::context) {}
    std::size_t max_running = 0;
    Gauge running;
};

struct Request : Record {
    std::atomic<int> runs{0};
};

Slots<Coordinator, 2> coordinators;

const char* pick_phase() {
    return phases[pick(std::size(phases))];
}

const char* pick_variable() {
    return variables[pick(std::size(variables))];
}

weir_status handle_request(void* context, weir_member_id /*client*/, void* request) {
    auto& kind = open_context<RequestKind>(context);
    kind.running.raise(1, kind.max_running, "more handlers run than max_running");
    static_cast<Request*>(request)->runs.fetch_add(1, relaxed);
    maybe_reenter();
    kind.running.lower();
    kind.check_open();
    return one_in(10) ? WEIR_HOST_ERROR : WEIR_OK;
}

Coordinator* make_coordinator() {
    auto* coordinator = new Coordinator;
    auto options = WEIR_INIT(weir_coordinator_options);
    options.member_count = pick(member_ids + 1);
    CALL(weir_coordinator_create(&options, &coordinator->handle));
    for (const char* phase : phases) {
        auto* record = new RequestKind;
        auto kind = WEIR_INIT(weir_phase_options);
        kind.name = phase;
        kind.gated = !one_in(3);
        kind.max_running = record->max_running = pick(3);
        kind.handler = handle_request;
        set_context(kind, *record);
        CALL(weir_coordinator_add_phase(coordinator->handle, &kind));
    }
    return coordinator;
}

void dispatch(Coordinator& coordinator) {
    weir_coordinator* handle = coordinator.handle;
    const char* kind = pick_phase();
    const weir_member_id client = one_in(4) ? WEIR_NO_MEMBER : pick(member_ids);
    const std::uint64_t round = coordinator.pick_round();
    auto* request = new Request;
    const int count = round == WEIR_THIS_ROUND ? 1 : 0;
    std::atomic<int>* requests = &coordinator.requests;
    const auto judge = [=](weir_status status, const weir_round& /*round*/) {
        CHECK(request->runs == (status == WEIR_OK || status == WEIR_HOST_ERROR),
              "a handler has run once if, and only if, the status says so");
        *requests -= count;
    };
    START_WAIT(coordinator, judge, weir_coordinator_dispatch, (*requests += count, handle), kind,
               client, round, request);
}

void arrive(Coordinator& coordinator) {
    weir_coordinator* handle = coordinator.handle;
    const char* phase = pick_phase();
    const weir_member_id client = pick(member_ids);
    const std::uint64_t round = coordinator.pick_round();
    START_WAIT(coordinator, {}, weir_coordinator_arrive, handle, phase, client, round);
}

void watch(Coordinator& coordinator) {
    weir_coordinator* handle = coordinator.handle;
    const char* phase = pick_phase();
    const char* variable = pick_variable();
    const std::size_t clients = pick(member_ids + 1);
    switch (pick(5)) {
        case 0:
            return START_WAIT(coordinator, {}, weir_coordinator_wait, handle, WEIR_UNTIL_OPEN,
                              phase);
        case 1:
            return START_WAIT(coordinator, {}, weir_coordinator_wait, handle, WEIR_UNTIL_ARRIVED,
                              phase);
        case 2:
            return START_WAIT(coordinator, {}, weir_coordinator_wait, handle, WEIR_UNTIL_IDLE,
                              phase);
        case 3:
            return START_WAIT(coordinator, {}, weir_coordinator_wait_members, handle, clients);
        default:
            return START_WAIT(coordinator, {}, weir_coordinator_wait, handle, WEIR_UNTIL_READ,
                              variable);
    }
}

void publish(Coordinator& coordinator) {
    auto options = WEIR_INIT(weir_variable_options);
    options.name = pick_variable();
    options.phase = one_in(2) ? pick_phase() : nullptr;
    set_context(options, *new Duty(Kind::context));
    CALL_ON_ROUNDS(weir_coordinator_publish(coordinator.handle, &options, nullptr));
}

void wait_for_variable(Coordinator& coordinator) {
    const std::uint64_t after = pick(6);
    if (one_in(2)) {
        auto variable = WEIR_INIT(weir_variable);
        const weir_status status = CALL_ON_ROUNDS(weir_coordinator_wait_variable(
            coordinator.handle, pick_variable(), after, pick_timeout(), &variable));
        return CHECK(status != WEIR_OK || variable.version > after, "a variable is newer");
    }
    const auto done = [](void* context, weir_status status, const weir_variable* variable) {
        maybe_reenter();
        if (status == WEIR_OK) open_context<Duty>(variable->context);
        Duty::end_context(context);
    };
    auto* wait = new Duty(Kind::wait);
    if (CALL_ON_ROUNDS(weir_coordinator_wait_variable_async(coordinator.handle, pick_variable(),
                                                            after, pick_async_timeout(), done, wait,
                                                            nullptr))) {
        wait->end();
    }
}

void use_variable(Coordinator& coordinator) {
    weir_coordinator* handle = coordinator.handle;
    auto variable = WEIR_INIT(weir_variable);
    switch (pick(8)) {
        case 0:
            CALL_ON_ROUNDS(weir_coordinator_withdraw_all(handle));
            break;
        case 1:
            CALL_ON_ROUNDS(weir_coordinator_withdraw(handle, pick_variable()));
            break;
        case 2:
            CALL_ON_ROUNDS(weir_coordinator_get_variable(handle, pick_variable(), &variable));
            break;
        default:
            CALL_ON_ROUNDS(
                weir_coordinator_mark_read(handle, pick_variable(), pick(member_ids), 0));
    }
}

void open_phase(Coordinator& coordinator) {
    CALL_ON_ROUNDS(weir_coordinator_open(coordinator.handle, one_in(6) ? nullptr : pick_phase()));
}

void reset(Coordinator& coordinator) {
    CALL_ON_ROUNDS(weir_coordinator_next_round(coordinator.handle, nullptr));
}

void change_clients(Coordinator& coordinator) {
    const weir_member_id client = pick(member_ids);
    CALL_ON_ROUNDS(one_in(3) ? weir_coordinator_leave(coordinator.handle, client)
                             : weir_coordinator_join(coordinator.handle, client, nullptr));
}

void cancel(Coordinator& coordinator) {
    CALL(weir_coordinator_cancel(coordinator.handle, coordinator.pick_wait()), WEIR_NOT_FOUND);
}

void finish() {
    coordinators.for_each([](Coordinator& coordinator) {
        if (one_in(3)) return;
        eventually("requests to run once their phases open", [&] {
            reset(coordinator);
            open_phase(coordinator);
            return coordinator.requests == 0;
        });
    });
    coordinators.retire_all();
}

}  // namespace

const Subject coordinator_subject = {"the coordinator's end",
                                     {
                                         {10, [] { coordinators.fill_one(make_coordinator); }},
                                         {40, [] { coordinators.with_one(dispatch); }},
                                         {25, [] { coordinators.with_one(arrive); }},
                                         {15, [] { coordinators.with_one(open_phase); }},
                                         {15, [] { coordinators.with_one(watch); }},
                                         {5, [] { coordinators.with_one(reset); }},
                                         {6, [] { coordinators.with_one(change_clients); }},
                                         {6, [] { coordinators.with_one(publish); }},
                                         {6, [] { coordinators.with_one(wait_for_variable); }},
                                         {9, [] { coordinators.with_one(use_variable); }},
                                         {5, [] { coordinators.with_one(cancel); }},
                                         {2, [] { coordinators.retire_one(); }},
                                     },
                                     true,
                                     finish};

}  // namespace soak

// The clients' side of the scheduler: making payloads, and hearing whether they were accepted.

#include "scheduler.hpp"

namespace soak::scheduling {
namespace {

/// Makes the payload the next of some stream, unless another thread is sending that one.
void join_a_stream(Payload& payload) {
    const unsigned index = pick(stream_ids);
    Sender& sender = payload.model->senders[index];
    if (sender.is_busy.exchange(true)) return;
    weir_payload& fields = payload.fields;
    fields.stream = index + 1;
    fields.stream_first = sender.stream == nullptr || one_in(12);
    fields.stream_last = one_in(6);
    payload.stream = fields.stream_first ? new Stream : sender.stream;
    payload.position = payload.stream->sent;
    if (fields.stream_first) payload.stream->id = fields.stream;
}

Payload& make_payload(Model& model, Instance* instance) {
    auto& payload = *new Payload;
    payload.model = &model;
    weir_payload& fields = payload.fields;
    fields.data = &payload;
    fields.rows = fields.cost = 1;
    if (one_in(2)) {
        fields.rows = one_of({1, 1, 2, 3});
        fields.cost = one_of({1, 1, 2, 5});
        fields.key = one_of({0, 0, 1, 2});
        fields.timeout_ns = one_of({0, 0, 0, -1, WEIR_US(20), shortest_model_timeout});
        fields.level = pick(model.options.level_count + 1);
        fields.nested = one_in(10);
    }
    // Models with no levels stand for the many hosts that use neither of these.
    if (model.options.level_count != 0 && one_in(2)) {
        fields.tenant = pick(tenant_count);
        fields.deadline_ns = one_of({0, 0, -1, WEIR_US(100), WEIR_MS(3)});
    }
    if (instance != nullptr) {
        payload.pinned_to = instance;
        fields.instance = instance->handle;
        if (!model.is_strict) fields.operation = pick(WEIR_OPERATION_EXIT + 1);
    } else if (model.has_streams() && !one_in(3)) {
        join_a_stream(payload);
    }
    if (model.options.on_complete != nullptr) payload.completion = new Duty(Kind::completion);
    payload.offered_at = now_ns();
    model.arrivals.offer(payload.place);
    return payload;
}

void settle(Payload& payload, weir_status status) {
    Model& model = *payload.model;
    const bool is_later_chunk = payload.stream != nullptr && !payload.fields.stream_first;
    expect(status,
           {WEIR_FULL, WEIR_TOO_LARGE, WEIR_CLOSED, WEIR_CANCELLED,
            is_later_chunk ? WEIR_NOT_FOUND : WEIR_OK},
           "an enqueue");
    if (payload.pinned_to == nullptr) model.heard(status);
    if (payload.stream != nullptr) {
        Sender& sender = model.senders[payload.fields.stream - 1];
        if (status == WEIR_OK) {
            payload.stream->sent++;
            sender.stream = payload.fields.stream_last ? nullptr : payload.stream;
        } else if (status == WEIR_NOT_FOUND) {
            sender.stream = nullptr;
        }
        sender.is_busy = false;
    }
    if (status == WEIR_OK) {
        model.arrivals.accept(payload.place);
        model.accepted.fetch_add(1, relaxed);
        model.recent[pick(model.recent.size())] = &payload;
    } else {
        if (payload.completion != nullptr) payload.completion->end();
        payload.end();
    }
}

void on_enqueued(void* context, weir_status status, weir_ticket ticket) {
    auto& wait = open_context<Wait>(context);
    CHECK((status == WEIR_OK) == (ticket != 0), "only an accepted payload has a ticket");
    wait.payload->ticket = ticket;
    settle(*wait.payload, status);
    maybe_reenter();
    wait.end();
}

}  // namespace

void enqueue(Model& model, std::int64_t timeout, Instance* instance, bool is_async) {
    Payload& payload = make_payload(model, instance);
    if (!is_async) {
        return settle(payload,
                      weir_model_enqueue(model.handle, &payload.fields, timeout, &payload.ticket));
    }
    auto& wait = *new Wait(&payload);
    weir_ticket ticket = 0;
    const weir_status status = weir_model_enqueue_async(model.handle, &payload.fields, timeout,
                                                        on_enqueued, &wait, &ticket);
    if (status == WEIR_OK) return model.latest.ticket.store(ticket, relaxed);
    CHECK(status != WEIR_FULL, "a full queue is reported to the callback");
    settle(payload, status);
    wait.end();
}

}  // namespace soak::scheduling

// The workers' side of the scheduler: what a batch may hold, and what it may take.

#include <algorithm>
#include <utility>

#include "scheduler.hpp"

namespace soak::scheduling {

Bag kept_batches;

namespace {

class Batch : public Bag::Held {
public:
    explicit Batch(weir_batch* handle) : Held(Kind::batch), handle_(handle) {
        CALL(weir_batch_get_info(handle_, &info_));
        instance_ = static_cast<Instance*>(info_.instance_data);
        instance_->batches.raise(1, 1, "an instance runs one batch at a time");
        info_.operation == WEIR_OPERATION_END_STREAM ? check_notice() : check_payloads();
        for_each_holding([&](Gauge& held, std::uint64_t count) {
            held.raise(count, instance_->model->scheduler->pool_limit, "a pool's limit is passed");
        });
    }

    /// Does all that comes before the release, and gives the handle for that.
    weir_batch* run() {
        for_each_holding([](Gauge& held, std::uint64_t count) { held.lower(count); });
        if (!instance_->model->is_strict && is_playing() && one_in(6)) hand_some_back();
        for (std::size_t index = 0; index < weir_batch_count(handle_); ++index) {
            instance_->model->completed.fetch_add(1, relaxed);
            Payload& payload = payload_at(index);
            weir_batch_is_cancelled(handle_, index);
            if (payload.stream != nullptr) payload.stream->ran++;
            if (payload.fields.stream_last) slot_at(index) = nullptr;
            payload.end();
        }
        instance_->batches.lower();
        return handle_;
    }

    void give_back() override {
        weir_batch_release(run());
        end();
    }

private:
    Payload& payload_at(std::size_t index) const {
        return open_context<Payload>(weir_batch_data(handle_)[index]);
    }

    Stream*& slot_at(std::size_t index) const {
        auto seen = WEIR_INIT(weir_payload);
        CALL(weir_batch_get_payload(handle_, index, &seen, nullptr));
        CHECK(seen.stream_slot < most_slots, "a slot is one of its instance's");
        return instance_->slots[seen.stream_slot];
    }

    void check_notice() const {
        auto end = WEIR_INIT(weir_stream_end);
        CALL(weir_batch_get_stream_end(handle_, &end));
        const Stream* stream = std::exchange(instance_->slots[end.slot], nullptr);
        CHECK(stream != nullptr && stream->id == end.stream, "a stream that has started ends once");
    }

    void check_chunk(std::size_t index) const {
        const Payload& payload = payload_at(index);
        const Stream* before = std::exchange(slot_at(index), payload.stream);
        CHECK(before == payload.stream || (before == nullptr && payload.position == 0),
              "a slot has one stream's state");
        CHECK(payload.position == payload.stream->ran, "a stream runs in order, with no gap");
    }

    void check_payloads() const {
        const weir_model_options& options = instance_->model->options;
        const std::size_t count = weir_batch_count(handle_);
        std::uint64_t rows = 0, sum = 0, largest = 0;
        for (std::size_t index = 0; index < count; ++index) {
            Payload& payload = payload_at(index);
            payload.hands.raise(1, 1, "a payload is in one batch at a time");
            CHECK(payload.model == instance_->model, "a payload runs on its own model");
            CHECK(!payload.pinned_to || payload.pinned_to == instance_, "a pin holds");
            CHECK(payload.fields.operation == info_.operation, "a batch has one operation");
            CHECK(count == 1 || payload.fields.key == info_.key, "a batch has one key");
            auto seen = WEIR_INIT(weir_payload);
            CALL(weir_batch_get_payload(handle_, index, &seen, nullptr));
            CHECK(seen.cost <= payload.fields.cost, "only a hand-back changes a cost");
            if (payload.stream != nullptr) check_chunk(index);
            rows += payload.fields.rows;
            sum += seen.cost;
            largest = std::max(largest, seen.cost);
        }
        CHECK(count > 0 && rows == info_.rows, "a batch has its payloads' rows");
        if (info_.operation != WEIR_OPERATION_INFER || !instance_->model->batches()) {
            CHECK(count == 1, "this payload runs alone");
        }
        if (info_.operation != WEIR_OPERATION_INFER) return;
        CHECK(info_.cost == (options.padded_cost ? largest * rows : sum), "a batch has its cost");
        CHECK(!options.max_batch_size || rows <= options.max_batch_size, "a batch is too large");
        CHECK(!options.max_batch_cost || info_.cost <= options.max_batch_cost,
              "a batch costs too much");
    }

    template <class Use>
    void for_each_holding(Use use) const {
        Scheduler& scheduler = *instance_->model->scheduler;
        if (scheduler.ignores_pools || info_.operation >= WEIR_OPERATION_EXIT) return;
        const std::uint64_t cost = info_.operation == WEIR_OPERATION_INFER ? info_.cost : 0;
        for (unsigned pool = 0; pool < pool_count; ++pool) {
            const weir_need& need = instance_->needs[pool];
            if (!pools[pool].has_limit) continue;
            use(scheduler.held[pool][pools[pool].is_global ? 0 : instance_->device],
                need.count + need.count_per_cost * cost);
        }
    }

    void hand_some_back() const {
        std::vector<std::size_t> indices;
        std::vector<std::uint64_t> costs;
        for (std::size_t index = 0; index < weir_batch_count(handle_); ++index) {
            if (one_in(2)) continue;
            Payload& payload = payload_at(index);
            payload.hands.lower();
            indices.push_back(index);
            costs.push_back(pick(payload.fields.cost + 1));
        }
        CALL(weir_batch_hand_back(handle_, indices.data(), costs.data(), indices.size()),
             WEIR_TOO_LARGE);
    }

    weir_batch* const handle_;
    weir_batch_info info_ = WEIR_INIT(weir_batch_info);
    Instance* instance_;
};

void keep_or_release(Batch& batch) {
    one_in(3) ? kept_batches.keep(batch) : batch.give_back();
}

std::int64_t pick_worker_timeout() {
    // At the end a timeout would make up for a lost wake-up.
    return is_playing() && one_in(4) ? pick_timeout() : WEIR_FOREVER;
}

}  // namespace

void take_batch(Source& source) {
    weir_batch* handle = nullptr;
    if (source.dequeue(pick_timeout(), &handle) == WEIR_OK) keep_or_release(*new Batch(handle));
}

void take_batch_async(Source& source) {
    const auto done = [](void* context, weir_status status, weir_batch* handle) {
        auto& wait = open_context<Wait>(context);
        expect(status, {WEIR_TIMEOUT, WEIR_CLOSED, WEIR_CANCELLED}, "a dequeue's callback");
        if (status == WEIR_OK) keep_or_release(*new Batch(handle));
        maybe_reenter();
        wait.end();
    };
    const std::int64_t timeout = pick_async_timeout();
    source.latest.ticket.store(source.dequeue_async(timeout, done, *new Wait), relaxed);
}

void Source::start_worker() {
    if (!has_worker.exchange(true)) serve([this] { work(); });
}

void Source::work() {
    weir_batch* handle = nullptr;
    for (weir_status status = WEIR_TIMEOUT; status != WEIR_CLOSED;) {
        Batch* batch = status == WEIR_OK ? new Batch(handle) : nullptr;
        if (batch != nullptr && one_in(2)) {
            status =
                CALL(weir_batch_release_and_dequeue(batch->run(), pick_worker_timeout(), &handle),
                     WEIR_TIMEOUT, WEIR_CLOSED);
            batch->end();
        } else {
            if (batch != nullptr) keep_or_release(*batch);
            status = dequeue(pick_worker_timeout(), &handle);
        }
    }
}

void Selector::work() {
    if (!is_event_loop) return Source::work();
    while (!is_closed) {
        doorbell.wait();
        weir_batch* batch = nullptr;
        while (dequeue(WEIR_NO_WAIT, &batch) == WEIR_OK) {
            keep_or_release(*new Batch(batch));
        }
    }
}

weir_status Selector::dequeue(std::int64_t timeout, weir_batch** batch) {
    return CALL(weir_selector_dequeue(handle, timeout, batch), WEIR_TIMEOUT, WEIR_CLOSED);
}

weir_ticket Selector::dequeue_async(std::int64_t timeout, weir_dequeue_fn done, Wait& wait) {
    weir_ticket ticket = 0;
    CALL(weir_selector_dequeue_async(handle, timeout, done, &wait, &ticket));
    return ticket;
}

weir_ticket Instance::dequeue_async(std::int64_t timeout, weir_dequeue_fn done, Wait& wait) {
    weir_ticket ticket = 0;
    CALL(weir_instance_dequeue_async(handle, timeout, done, &wait, &ticket));
    return ticket;
}

weir_status Instance::dequeue(std::int64_t timeout, weir_batch** batch) {
    return CALL(weir_instance_dequeue(handle, timeout, batch), WEIR_TIMEOUT, WEIR_CLOSED);
}

}  // namespace soak::scheduling

// Two clients. Each has a model that stays, and a few that come and go, all of them on one pool.
// The second also has tenants, deadlines and streams.

#include <array>
#include <atomic>
#include <string>
#include <thread>

#include "loads.hpp"

namespace soak {
namespace {

constexpr unsigned client_count = 2;
/// A client replaces one of its models about this often.
constexpr unsigned payloads_per_model = 2000;

/// Payloads are numbers. Equal sums of their hashes show that each ended once, in no memory.
struct Tally {
    std::atomic<std::uint64_t> count{0};
    std::atomic<std::uint64_t> sum{0};

    void add(void* const* payloads, std::size_t size) {
        std::uint64_t hashes = 0;
        for (std::size_t index = 0; index < size; ++index) {
            const auto scaled =
                reinterpret_cast<std::uint64_t>(payloads[index]) * 0x9e3779b97f4a7c15;
            hashes += scaled ^ scaled >> 29U;
        }
        sum.fetch_add(hashes, std::memory_order_relaxed);
        count.fetch_add(size, std::memory_order_release);
    }
};

struct Totals {
    std::atomic<std::uint64_t> accepted{0}, completed{0}, expired{0}, cancelled{0}, removed{0};
    std::atomic<std::uint64_t> displaced{0}, notices{0};
    std::atomic<std::uint64_t> models_made{0}, models_gone{0};
} totals;

/// A model's context, which checks its books when Weir destroys it.
struct Model {
    weir_model* handle = nullptr;
    weir_instance* instances[2] = {};
    alignas(64) Tally accepted;
    alignas(64) Tally ended;

    static void on_drop(void* context, void* data, weir_status reason) {
        ++(reason == WEIR_EXPIRED     ? totals.expired
           : reason == WEIR_CANCELLED ? totals.cancelled
           : reason == WEIR_FULL      ? totals.displaced
                                      : totals.removed);
        static_cast<Model*>(context)->ended.add(&data, 1);
    }

    static void on_destroy(void* context) {
        const std::unique_ptr<Model> model(static_cast<Model*>(context));
        CHECK(
            model->accepted.count == model->ended.count && model->accepted.sum == model->ended.sum,
            "accepted = completed + dropped");
        totals.accepted += model->accepted.count;
        ++totals.models_gone;
    }

    void retire(weir_close_mode mode) {
        CALL(weir_model_close(handle, mode, WEIR_FOREVER));
        for (weir_instance* instance : instances) {
            weir_instance_destroy(instance);
        }
        weir_model_destroy(handle);
    }
};

struct Client {
    /// The first one stays.
    std::array<Model*, 3> models{};
    std::uint64_t payloads = 0;
};

class SchedulerLoad : public Load {
public:
    SchedulerLoad() {
        CALL(weir_scheduler_create(nullptr, &scheduler_));
        CALL(weir_selector_create(scheduler_, nullptr, &selector_));
        CALL(weir_scheduler_set_pool_limit(scheduler_, "gpu", 0, 2));
        for (Client& client : clients_) {
            for (Model*& model : client.models) {
                model = make_model();
            }
        }
        for (std::thread& worker : workers_) {
            worker = std::thread([this] { work(); });
        }
    }

    Jobs jobs() override {
        return {[this] { send(clients_[0]); }, [this] { send(clients_[1]); }};
    }

    void audit() override {
        for (Client& client : clients_) {
            for (Model* model : client.models) {
                model->retire(WEIR_DRAIN);
            }
        }
        CALL(weir_selector_close(selector_));
        for (std::thread& worker : workers_) {
            worker.join();
        }
        weir_selector_destroy(selector_);
        weir_scheduler_destroy(scheduler_);
        eventually("every model's context to be destroyed",
                   [] { return totals.models_gone == totals.models_made; });
        CHECK(totals.expired > 0 && totals.cancelled > 0 && totals.notices > 0,
              "the load has expiries, cancellations and streams that end");
        print_count(totals.accepted, "payloads accepted, each ended once");
        print_count(totals.completed, "  completed");
        print_count(totals.expired, "  expired");
        print_count(totals.cancelled, "  cancelled");
        print_count(totals.removed, "  removed with their model");
        print_count(totals.displaced, "  displaced by a smaller tenant");
        print_count(totals.notices, "ends of streams heard");
        print_count(totals.models_gone, "models created and destroyed");
    }

private:
    Model* make_model() {
        auto* model = new Model;
        // A new name each time, in case something remembers names.
        const std::string name = "model " + std::to_string(++totals.models_made);
        auto options = WEIR_INIT(weir_model_options);
        options.name = name.c_str();
        options.max_batch_size = 32;
        options.max_delay_ns = one_of({0, WEIR_US(100)});
        options.max_queue_size = 256;
        options.level_count = 2;
        options.earliest_deadline_first = one_in(4);
        options.stream_idle_timeout_ns = WEIR_US(200);
        options.on_drop = Model::on_drop;
        options.context = model;
        options.destroy_context = Model::on_destroy;
        CALL(weir_model_create(scheduler_, &options, &model->handle));

        auto need = WEIR_INIT(weir_need);
        need.pool = "gpu";
        need.count = 1;
        auto instance_options = WEIR_INIT(weir_instance_options);
        instance_options.priority = between(1, 3);
        instance_options.needs = &need;
        instance_options.need_count = 1;
        instance_options.selector = selector_;
        instance_options.data = model;
        for (weir_instance*& instance : model->instances) {
            CALL(weir_instance_create(model->handle, &instance_options, &instance));
        }
        return model;
    }

    void work() {
        weir_batch* batch = nullptr;
        weir_status status = weir_selector_dequeue(selector_, WEIR_FOREVER, &batch);
        while (expect(status, {WEIR_CLOSED}, "a dequeue") == WEIR_OK) {
            auto info = WEIR_INIT(weir_batch_info);
            CALL(weir_batch_get_info(batch, &info));
            const std::size_t count = weir_batch_count(batch);
            if (info.operation == WEIR_OPERATION_END_STREAM) ++totals.notices;
            totals.completed.fetch_add(count, std::memory_order_relaxed);
            static_cast<Model*>(info.instance_data)->ended.add(weir_batch_data(batch), count);
            status = weir_batch_release_and_dequeue(batch, WEIR_FOREVER, &batch);
        }
    }

    void send(Client& client) {
        for (std::uint64_t sent = 0; sent < payloads_per_slice / client_count; ++sent) {
            send_one(*client.models[pick(client.models.size())], ++client.payloads,
                     &client == &clients_[1]);
            if (!one_in(payloads_per_model)) continue;
            Model*& model = client.models[between(1, client.models.size() - 1)];
            model->retire(one_in(2) ? WEIR_ABORT : WEIR_DRAIN);
            model = make_model();
        }
        for (const Model* model : client.models) {
            eventually("accepted = completed + dropped",
                       [&] { return model->ended.count == model->accepted.count; });
        }
    }

    static void send_one(Model& model, std::uint64_t number, bool has_terms) {
        auto payload = WEIR_INIT(weir_payload);
        payload.data = reinterpret_cast<void*>(number);
        payload.key = number / 1000;  // Never the same again, in case something remembers keys.
        payload.level = one_in(8) ? 1 : 2;
        if (one_in(16)) payload.timeout_ns = one_of({1, WEIR_US(50), WEIR_SECONDS(3600)});
        if (has_terms) {
            // These ids are never the same again either.
            payload.tenant = number / 1000;
            payload.deadline_ns = WEIR_SECONDS(3600);
            payload.stream_first = one_in(64);
            payload.stream = payload.stream_first ? number : 0;
            payload.stream_last = payload.stream_first && one_in(2);
        }
        weir_ticket ticket = 0;
        CALL(weir_model_enqueue(model.handle, &payload, WEIR_FOREVER, &ticket));
        model.accepted.add(&payload.data, 1);
        if (one_in(50)) {
            CALL(weir_model_cancel(model.handle, ticket), WEIR_NOT_FOUND, WEIR_INVALID_STATE);
        }
    }

    weir_scheduler* scheduler_ = nullptr;
    weir_selector* selector_ = nullptr;
    Client clients_[client_count];
    std::thread workers_[2];
};

}  // namespace

std::unique_ptr<Load> make_scheduler_load() {
    return std::make_unique<SchedulerLoad>();
}

}  // namespace soak

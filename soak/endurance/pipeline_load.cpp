// A pipeline that serves in one endless run, and another that is made anew for each slice.

#include <atomic>

#include "loads.hpp"

namespace soak {
namespace {

constexpr std::int64_t items_per_job = 500;

class Pipeline {
public:
    /// With 0 micro-batches it serves.
    explicit Pipeline(std::uint64_t micro_batches) {
        weir_graph* graph = nullptr;
        CALL(weir_graph_create(&graph));
        const char* const types[] = {"source", "compute", "sink"};
        for (std::int64_t id = 0; id < 3; ++id) {
            auto node = WEIR_INIT(weir_node);
            node.id = id;
            node.type = types[id];
            node.serves = id == 0 && micro_batches == 0;
            node.fire = id == 2 ? sink : nullptr;
            node.context = this;
            CALL(weir_graph_add_node(graph, &node));
            auto edge = WEIR_INIT(weir_edge);
            edge.from = id - 1;
            edge.to = id;
            edge.buffer = 16;
            if (id > 0) CALL(weir_graph_add_edge(graph, &edge));
        }
        auto options = WEIR_INIT(weir_carrier_options);
        options.thread_count = 2;
        CALL(weir_carrier_create(graph, &options, &carrier_));
        weir_graph_destroy(graph);

        auto run = WEIR_INIT(weir_run_options);
        run.micro_batches = micro_batches;
        run.release_scope = [](void* context, std::int64_t /*micro_batch*/, void* /*scope*/) {
            ++static_cast<Pipeline*>(context)->released_scopes_;
        };
        run.context = this;
        CALL(weir_carrier_start(carrier_, &run));
    }

    void submit_items() {
        for (std::int64_t count = 0; count < items_per_job; ++count, ++submitted_) {
            weir_body body{this, sizeof *this,
                           [](void* self) { ++static_cast<Pipeline*>(self)->released_bodies_; },
                           this};
            CALL(weir_carrier_submit(carrier_, 0, &body, WEIR_FOREVER, nullptr));
        }
        eventually("submitted items to be released",
                   [&] { return released_bodies_ == submitted_; });
    }

    /// Returns how many items reached the sink.
    std::int64_t finish() {
        if (submitted_ > 0) CALL(weir_carrier_stop(carrier_, WEIR_DRAIN));
        CALL(weir_carrier_wait(carrier_, WEIR_FOREVER, nullptr));
        weir_carrier_destroy(carrier_);
        CHECK(released_scopes_ == sunk_, "each scope is released once");
        CHECK(sunk_ == (submitted_ > 0 ? submitted_ : items_per_job), "the sink gets every item");
        return sunk_;
    }

private:
    static weir_status sink(void* context, weir_firing* firing) {
        CHECK(weir_firing_micro_batch(firing) == static_cast<Pipeline*>(context)->sunk_++,
              "items come in order, and none is left out");
        return WEIR_OK;
    }

    weir_carrier* carrier_ = nullptr;
    std::int64_t submitted_ = 0, sunk_ = 0;
    std::atomic<std::int64_t> released_bodies_{0}, released_scopes_{0};
};

class PipelineLoad : public Load {
public:
    Jobs jobs() override {
        return {[this] { endless_.submit_items(); },
                [this] { items_ += Pipeline(items_per_job).finish(); }};
    }

    void audit() override { print_count(items_ + endless_.finish(), "pipeline items, in order"); }

private:
    Pipeline endless_{0};
    std::int64_t items_ = 0;
};

}  // namespace

std::unique_ptr<Load> make_pipeline_load() {
    return std::make_unique<PipelineLoad>();
}

}  // namespace soak

// What the manual tells a worker to do when a chunk of a stream fails.
#include <memory>
#include <vector>
#include <weir.hpp>

#include "harness.h"

namespace {

void send(weir::Model<int>& model, int number, bool is_first) {
    weir::PayloadOptions options;
    options.stream = 7;
    options.stream_first = is_first;
    CHECK(model.enqueue(std::make_unique<int>(number), options));
}

}  // namespace

TEST(cancelling_a_failed_chunk_ends_its_stream_but_not_a_later_one_with_that_id) {
    for (const bool restarts_before : {false, true}) {
        std::vector<int> dropped;
        weir::Scheduler scheduler;
        weir::Model<int> model(scheduler, {}, [&](auto chunk, weir::Status reason) {
            CHECK_STATUS(reason, WEIR_INVALID_STATE);
            dropped.push_back(*chunk);
        });
        weir::Instance<int> instance(model);
        send(model, 1, true);
        send(model, 2, false);

        auto batch = instance.dequeue();
        weir::Ticket ticket = 0;
        batch->payload(0, &ticket);
        if (restarts_before) send(model, 3, true);
        CHECK_STATUS(model.cancel(ticket), WEIR_INVALID_STATE);
        if (!restarts_before) send(model, 3, true);

        CHECK_OK(batch->release_and_dequeue());
        CHECK_STR_EQ(weir::name(batch->stream_end().value_or(weir::StreamEnd{}).reason),
                     restarts_before ? "WEIR_STREAM_RESTARTED" : "WEIR_STREAM_BROKEN");
        CHECK_OK(batch->release_and_dequeue());
        CHECK_EQ((*batch)[0], 3);
        batch->release();
        CHECK_OK(model.close(weir::CloseMode::abort));
        CHECK_EQ(dropped, std::vector<int>{2});
    }
}

TEST(unknown_stream_reason_has_a_name) {
    CHECK_STR_EQ(weir_stream_reason_name(0), "unknown reason");
}

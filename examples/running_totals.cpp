// A model that keeps state: it adds up the numbers of each client's stream.
//
// Three clients share two slots. One finishes, one goes quiet and times out, and the third waits
// for a slot. A speech model would keep a decoder's state where this keeps a sum.

#include <array>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <memory>
#include <thread>
#include <weir.hpp>

namespace {

constexpr std::size_t slot_count = 2;

struct Chunk {
    int number;
};

/// Returns the sum of the totals of the streams that have finished.
int work(weir::Instance<Chunk>& instance) {
    std::array<int, slot_count> totals{};
    int finished = 0;
    while (auto batch = instance.dequeue()) {
        if (const auto end = batch->stream_end()) {
            // This is where a real model frees the state of the slot.
            std::printf("stream %" PRIu64 " ended early at %d\n", end->stream,
                        totals.at(end->slot));
        }
        for (std::size_t row = 0; row < batch->size(); ++row) {
            const weir_payload chunk = batch->payload(row);
            int& total = totals.at(chunk.stream_slot);
            total = (chunk.stream_first ? 0 : total) + (*batch)[row].number;
            if (chunk.stream_last) {
                std::printf("stream %" PRIu64 " finished at %d\n", chunk.stream, total);
                finished += total;
            }
        }
    }
    return finished;
}

/// Sends the numbers from 1 to `count`. False if one was refused.
bool send(weir::Model<Chunk>& model, std::uint64_t stream, int count, bool finishes) {
    weir::PayloadOptions options;
    options.stream = stream;
    for (int number = 1; number <= count; ++number) {
        options.stream_first = number == 1;
        options.stream_last = number == count && finishes;
        if (!model.enqueue(std::make_unique<Chunk>(Chunk{number}), options)) return false;
    }
    return true;
}

}  // namespace

int main() {
    weir::Scheduler scheduler;
    weir::ModelOptions options;
    options.max_batch_size = slot_count;  // By default an instance has a slot for each row.
    options.stream_idle_timeout = std::chrono::milliseconds(100);
    weir::Model<Chunk> model(scheduler, options);
    weir::Instance<Chunk> instance(model);

    const bool were_accepted =
        send(model, 1, 4, true) && send(model, 2, 2, false) && send(model, 3, 5, true);
    int finished = 0;
    std::thread worker([&] { finished = work(instance); });
    model.close();  // A drain lets every stream end.
    worker.join();
    return were_accepted && finished == 10 + 15 ? 0 : 1;
}

// Gives arbitrary frames to the adapter's decoder, and their packets to a carrier in mid-run.
//
// An input is a byte of settings, and then steps. A step is a byte that is either a command, or the
// length of the frame that follows. No MPI is needed.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "parcel.hpp"

namespace {

using weir::Node;
using weir::Status;

enum Command : std::uint8_t { start_run, drain_run, abort_run, post_message, command_count };

/// Where a header has the digest of the graph, which a fuzzer could not guess.
constexpr std::size_t fingerprint_offset = 12;
constexpr std::size_t fingerprint_bytes = 4;

void expect(bool holds, const char* what) {
    if (holds) return;
    static_cast<void>(std::fprintf(stderr, "expected %s: %s\n", what, weir::last_error()));
    std::abort();
}

/// Every kind of node is on this rank, with edges to and from the other.
weir::Graph make_graph(std::uint32_t here) {
    const auto on = [](std::uint32_t rank, std::int64_t id) { return Node(id).rank(rank); };
    const std::uint32_t there = 1 - here;
    weir::Graph graph;
    graph.source(on(here, 0)).compute(on(there, 1)).amplifier(on(here, 2).reply_up_per_steps(2));
    graph.cond(on(here, 3), [](weir::Firing& it) { return it.input().size() % 2 == 1; });
    graph.compute(on(there, 4)).sink(on(here, 5)).chain({0, 1, 2, 3, 5}, 2).edge(1, 5, 1);
    graph.edge(3, 4, 1, weir::EdgeRole::loop).edge(4, 3, 1, weir::EdgeRole::back);
    graph.add(on(here, 6).type("echo").mailbox_capacity(2).awaits_posts());
    graph.add(on(there, 7).type("echo").mailbox_capacity(2));
    return graph;
}

weir::Registry make_registry() {
    weir::Registry registry;
    registry.add_handler("echo", [](weir::Interceptor& self, weir::Message& message) {
        message.destination = 7;
        static_cast<void>(self.send(message));
    });
    return registry;
}

class Rank {
public:
    explicit Rank(std::uint8_t settings)
        : releases_scopes_((settings & 2U) != 0),
          transport_(settings & 1U, 3, [this](auto, weir::Packet& it) { last_sent_ = it.header; }),
          carrier_(make_graph(settings & 1U), {0, &registry_, &transport_}) {}

    void obey(std::uint8_t command) {
        if (command == start_run) {
            start();
        } else if (command == post_message) {
            static_cast<void>(carrier_.post({6, weir::Body::text("a buffer")}, weir::no_wait));
        } else {
            carrier_.stop(command == drain_run ? weir::CloseMode::drain : weir::CloseMode::abort);
        }
        settle();
    }

    void receive(std::string_view frame) {
        try {
            if (const auto reason = weir::mpi::as_goodbye(frame)) {
                transport_.fail(std::string(*reason));
            } else if (weir::mpi::is_whole(frame)) {
                weir::Packet packet;
                weir::mpi::unpack_whole(frame, packet);
                deliver(std::move(packet), frame);
            }
        } catch (const weir::Error& error) {
            const Status status = error.status();
            expect(status == Status::system_error || status == Status::invalid_argument,
                   "only a refusal of the frame or of its header");
        }
        settle();
    }

    void close() {
        carrier_.close();
        expect(ended_ == started_, "one end for each run");
        expect(carrier_.stats().messages == 0, "no message left");
    }

private:
    void start() {
        if (ended_ < started_) return;
        weir::RunOptions options{3};
        if (releases_scopes_) options.release_scope = [](std::int64_t, void*) {};
        options.on_end = [this](const weir::RunResult& result) {
            // A packet may name any status, but hardly this message too.
            expect(result.message != "a bug in Weir stopped the call", "no panic");
            ++ended_;
        };
        started_ += carrier_.start(std::move(options)) == Status::ok ? 1 : 0;
    }

    void deliver(weir::Packet packet, std::string_view frame) {
        expect(frame.substr(frame.size() - packet.body.size()) == packet.body.text(),
               "the body that ends the frame");
        for (std::size_t i = 0; i < fingerprint_bytes; ++i) {
            packet.header[fingerprint_offset + i] ^= last_sent_[fingerprint_offset + i];
        }
        transport_.deliver(std::move(packet));
    }

    void settle() {
        while (carrier_.poll(weir::no_wait) == Status::ok) {
        }
    }

    bool releases_scopes_;
    int started_ = 0;
    int ended_ = 0;
    decltype(weir::Packet::header) last_sent_ = {};
    weir::Registry registry_ = make_registry();
    weir::Transport transport_;
    weir::Carrier carrier_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    Rank rank(data[0]);
    for (std::size_t at = 1; at < size;) {
        const std::uint8_t step = data[at++];
        if (step < command_count) {
            rank.obey(step);
            continue;
        }
        // In a block of its own, so that a sanitizer sees a read past its end.
        const std::vector<char> frame(data + at, data + std::min(size, at + step));
        rank.receive({frame.data(), frame.size()});
        at += step;
    }
    rank.close();
    return 0;
}

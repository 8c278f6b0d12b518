#include <future>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>

#include "sides.hpp"

namespace {

/// An actor system for one sample, since its idle workers would go on polling during the others'.
class Stage {
public:
    Stage(int threads, std::uint64_t count) : count_(count), system_(configured(threads)) {}

    ~Stage() {
        for (const caf::actor& actor : actors_) {
            caf::anon_send_exit(actor, caf::exit_reason::user_shutdown);
        }
    }

    /// An actor that calls `handler` with itself and each number.
    template <class Handler>
    const caf::actor& spawn(Handler handler) {
        return actors_.emplace_back(system_.spawn([=](caf::event_based_actor* self) {
            return caf::behavior{[=](std::uint64_t value) { handler(self, value); }};
        }));
    }

    /// False for the last value.
    bool tally(std::uint64_t value) {
        const bool is_last = tally_.add(value, count_);
        if (is_last) done_.set_value();
        return !is_last;
    }

    template <class Feed>
    Tally run(Feed feed) {
        tally_.time([&] {
            feed();
            done_.get_future().wait();
        });
        return tally_;
    }

private:
    caf::actor_system_config& configured(int threads) {
        return config_.set("scheduler.max-threads", threads);
    }

    std::uint64_t count_;
    Tally tally_;
    std::promise<void> done_;
    caf::actor_system_config config_;
    caf::actor_system system_;
    std::vector<caf::actor> actors_;
};

}  // namespace

Tally caf_ping_pong(std::uint64_t count, int threads) {
    Stage stage(threads, count);
    caf::actor players[2];
    for (const int id : {0, 1}) {
        players[id] = stage.spawn([&, id](caf::event_based_actor* self, std::uint64_t value) {
            if (stage.tally(value)) self->send(players[1 - id], value + 1);
        });
    }
    return stage.run([&] { caf::anon_send(players[0], std::uint64_t{0}); });
}

Tally caf_pipeline(std::uint64_t count) {
    Stage stage(worker_threads, count);
    caf::actor first = stage.spawn([&](auto*, std::uint64_t value) { stage.tally(value); });
    for (int id = 1; id < stages; ++id) {
        first =
            stage.spawn([next = first](auto* self, auto value) { self->send(next, value + 1); });
    }
    return stage.run([&] {
        for (std::uint64_t value = 0; value < count; ++value) {
            caf::anon_send(first, value);
        }
    });
}

Tally caf_fan_in(std::uint64_t count) {
    Stage stage(worker_threads, count);
    const caf::actor receiver = stage.spawn([&](auto*, std::uint64_t it) { stage.tally(it); });
    return stage.run([&] {
        send_from_threads(count, [&](std::uint64_t value) { caf::anon_send(receiver, value); });
    });
}

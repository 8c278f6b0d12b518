#include "episode.hpp"

#include <optional>
#include <thread>
#include <utility>

#include "interruptions.hpp"
#include "ledger.hpp"

namespace soak {
namespace {

const Subject* const subjects[] = {&generator_subject,   &generator_subject, &scheduler_subject,
                                   &scheduler_subject,   &scheduler_subject, &allocator_subject,
                                   &allocator_subject,   &queue_subject,     &barrier_subject,
                                   &coordinator_subject, &monitor_subject,   &carrier_subject,
                                   &carrier_subject};

constexpr int max_callback_depth = 2;
const std::size_t bare_metric_lines = count_metric_lines();

/// An action stands in each list as often as it weighs.
std::vector<void (*)()> actions, reentrant_actions;
std::vector<const Subject*> cast;

std::atomic<bool> playing{false};
std::atomic<int> reentries{0};
std::atomic<std::uint64_t> action_count{0};
thread_local int callback_depth = 0;

std::mutex threads_mutex;
std::vector<std::thread> threads;

void add_to_cast(const Subject& subject) {
    cast.push_back(&subject);
    for (const Action& action : subject.actions) {
        if (action.weight < essential && one_in(3)) continue;
        actions.insert(actions.end(), action.weight, action.run);
        if (subject.is_reentrant) {
            reentrant_actions.insert(reentrant_actions.end(), action.weight, action.run);
        }
    }
}

void begin() {
    weir_set_spin_limit(one_of({0, WEIR_US(5), WEIR_US(100)}));
    for (auto count = one_of({1, 1, 2, 4}); count > 0; --count) {
        add_to_cast(*subjects[pick(std::size(subjects))]);
    }
    if (one_in(2)) add_to_cast(observer_subject);
    note_progress("the random calls to return");
    playing = true;
}

void act(const std::vector<void (*)()>& choices) {
    action_count.fetch_add(1, relaxed);
    choices[pick(choices.size())]();
}

bool join_a_thread() {
    std::unique_lock lock(threads_mutex);
    if (threads.empty()) return false;
    std::thread thread = std::move(threads.back());
    threads.pop_back();
    lock.unlock();
    thread.join();
    return true;
}

void end(std::vector<std::thread>& players) {
    for (std::thread& player : players) {
        player.join();
    }
    playing = false;
    eventually("the calls from callbacks to return", [] { return reentries == 0; });
    for (const Subject* subject : cast) {
        note_progress(subject->name);
        subject->finish();
    }
    note_progress("blocked calls to return after a close");
    while (join_a_thread()) {
    }
    eventually("every duty to end", all_duties_ended);
    eventually("destroyed objects to leave the metrics",
               [] { return count_metric_lines() == bare_metric_lines; });
    forget_records();
    actions.clear();
    reentrant_actions.clear();
    cast.clear();
}

}  // namespace

void play_seed(std::uint64_t seed) {
    set_seed(seed);
    choose_from(seed);
    begin();
    const auto steps = one_of({30, 80, 200, 600});
    std::vector<std::thread> players(between(1, 4));
    for (std::thread& player : players) {
        player = std::thread([steps, own_seed = pick_seed()] {
            choose_from(own_seed);
            std::optional<Interruptions> interruptions;
            if (one_in(2)) interruptions.emplace();
            for (std::int64_t step = 0; step < steps; ++step) {
                act(actions);
                // With few cores, a thread would otherwise play all its steps in one turn.
                if (one_in(16)) std::this_thread::yield();
            }
        });
    }
    end(players);
}

void play_script(const std::uint8_t* script, std::size_t size) {
    const std::size_t header = std::min<std::size_t>(size, 16);
    choose_from(0, script, header);
    std::vector<std::thread> players(between(1, 3));
    begin();
    const std::size_t share = (size - header) / players.size();
    script += header;
    for (std::thread& player : players) {
        player = std::thread([script, share] {
            choose_from(0, script, share);
            while (has_script_left()) {
                act(actions);
            }
        });
        script += share;
    }
    end(players);
}

std::uint64_t actions_played() {
    return action_count.load(relaxed);
}

bool is_playing() {
    return playing.load(relaxed);
}

void maybe_reenter() {
    if (callback_depth == max_callback_depth || !one_in(4)) return;
    // Either this sees the end of play, or `end` sees this.
    ++reentries;
    ++callback_depth;
    if (playing && !reentrant_actions.empty()) act(reentrant_actions);
    --callback_depth;
    --reentries;
}

std::int64_t pick_timeout() {
    if (callback_depth > 0 || !one_in(4)) return WEIR_NO_WAIT;
    return one_of({-1, 1, WEIR_US(5), WEIR_US(30), WEIR_US(150)});
}

std::int64_t pick_async_timeout() {
    return one_of({WEIR_FOREVER, WEIR_FOREVER, WEIR_NO_WAIT, 1, WEIR_US(50), WEIR_US(500)});
}

const char* pick_name() {
    static const char* const names[] = {nullptr, "plain", "plain", "a \"b\"\\\n", "größe ☃"};
    return names[pick(std::size(names))];
}

void spawn(std::function<void()> body) {
    std::thread thread([body = std::move(body), seed = pick_seed()] {
        choose_from(seed);
        body();
    });
    const std::lock_guard lock(threads_mutex);
    threads.push_back(std::move(thread));
}

}  // namespace soak

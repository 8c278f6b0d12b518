#include "ledger.hpp"

#include <cstdio>
#include <utility>

#include "episode.hpp"

namespace soak {
namespace {

struct Account {
    const char* name;
    std::atomic<std::uint64_t> begun{0};
    std::atomic<std::uint64_t> ended{0};
};

// In the order of Kind.
Account accounts[] = {{"sequences"}, {"payloads"},        {"completions"}, {"batches"},
                      {"blocks"},    {"memory requests"}, {"queue items"}, {"barrier waits"},
                      {"runs"},      {"message bodies"},  {"contexts"}};

std::atomic<Record*> newest_record{nullptr};

Account& account_of(Kind kind) {
    return accounts[static_cast<int>(kind)];
}

}  // namespace

Record::Record() : next_(newest_record.exchange(this, relaxed)) {}

void forget_records() {
    for (Record* record = newest_record.exchange(nullptr); record != nullptr;) {
        delete std::exchange(record, record->next_);
    }
}

Duty::Duty(Kind kind) : kind_(kind) {
    account_of(kind).begun.fetch_add(1, relaxed);
}

void Duty::end() {
    Account& account = account_of(kind_);
    if (ended_.exchange(true, relaxed)) fail("one of the %s ended twice", account.name);
    // Pairs with all_duties_ended, after which the records are freed.
    account.ended.fetch_add(1, std::memory_order_release);
}

void Duty::check_open() const {
    if (ended_.load(relaxed)) fail("one of the %s is used after its end", account_of(kind_).name);
}

bool all_duties_ended() {
    // A duty begins only while another is open, so read every end before any beginning.
    std::uint64_t open = 0;
    for (const Account& account : accounts) {
        open -= account.ended.load();
    }
    for (const Account& account : accounts) {
        open += account.begun.load();
    }
    return open == 0;
}

void print_open_duties() {
    for (const Account& account : accounts) {
        const std::uintmax_t open = account.begun.load() - account.ended.load();
        if (open != 0) std::fprintf(stderr, "%s that never ended: %ju\n", account.name, open);
    }
}

void print_duty_totals() {
    for (const Account& account : accounts) {
        std::printf("%12ju %s, each ended once\n", std::uintmax_t{account.ended.load()},
                    account.name);
    }
}

void Bag::keep(Held& held) {
    {
        const std::lock_guard lock(mutex_);
        if (is_playing()) return held_.push_back(&held);
    }
    held.give_back();
}

bool Bag::give_one_back() {
    std::unique_lock lock(mutex_);
    if (held_.empty()) return false;
    Held* held = std::exchange(held_[pick(held_.size())], held_.back());
    held_.pop_back();
    lock.unlock();
    held->give_back();
    return true;
}

}  // namespace soak

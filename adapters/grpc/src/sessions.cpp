#include "sessions.hpp"

namespace weir::rpc {
namespace {

using Stage = Session::Stage;

/// The first sweep can come right after a sign of life, so it does not count.
constexpr int sweeps_until_missing = Sessions::sweeps_per_silence_limit + 1;

bool is_missing(const Session& session) {
    return session.silent_sweeps == sweeps_until_missing;
}

Sessions::Steps dismiss(RequestPtr request, Answer answer) {
    return {nullptr, nullptr, std::move(request), std::move(answer)};
}

Sessions::Steps take_turn(Session& session, RequestPtr request) {
    if (session.kept) return dismiss(std::move(request), session.kept);
    session.running = request;
    return {nullptr, std::move(request), nullptr, nullptr};
}

}  // namespace

Answer no_session() {
    return refusal(Status::removed,
                   "the session is unknown: the client has left or was evicted, or the server has "
                   "restarted");
}

Sessions::Claim Sessions::claim(MemberId id, const std::string& key) {
    const std::lock_guard lock(mutex_);
    Claim claim;
    if (const auto known = by_key_.find(key); known != by_key_.end()) {
        if (known->second->id != id) {
            claim.refused = refusal(Status::invalid_argument, "the session key has another id");
        } else if (const auto session = hear_locked(key)) {
            claim.repeated = session->first_rounds;
        }
    } else if (const auto holder = by_id_.find(id); holder != by_id_.end()) {
        if (holder->second->stage != Stage::member) return claim;
        if (is_missing(*holder->second)) {
            claim.missing = holder->second;
        } else {
            claim.refused = refusal(Status::already_exists, "client " + std::to_string(id) +
                                                                " has joined, and is not missing");
        }
    } else if (by_id_.size() >= max_clients_) {
        claim.refused = refusal(
            Status::full, "the server is full: max_clients is " + std::to_string(max_clients_));
    } else {
        claim.fresh = by_id_[id] = by_key_[key] = std::make_shared<Session>(id);
        claim.fresh->key = key;
    }
    return claim;
}

void Sessions::admit(Session& session, FirstRounds rounds) {
    const std::lock_guard lock(mutex_);
    session.stage = Stage::member;
    session.first_rounds = rounds;
}

SessionPtr Sessions::hear(const std::string& key) {
    const std::lock_guard lock(mutex_);
    return hear_locked(key);
}

SessionPtr Sessions::hear_locked(const std::string& key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end() || found->second->stage != Stage::member) return nullptr;
    found->second->silent_sweeps = 0;
    return found->second;
}

SessionPtr Sessions::holder_of(MemberId id) {
    const std::lock_guard lock(mutex_);
    SessionPtr& holder = by_id_[id];
    if (!holder) {
        holder = std::make_shared<Session>(id);
        holder->stage = Stage::member;
    }
    return holder;
}

std::vector<SessionPtr> Sessions::sweep() {
    const std::lock_guard lock(mutex_);
    std::vector<SessionPtr> newly_missing;
    for (const auto& [id, session] : by_id_) {
        if (session->stage != Stage::member || is_missing(*session)) continue;
        ++session->silent_sweeps;
        if (is_missing(*session)) newly_missing.push_back(session);
    }
    return newly_missing;
}

std::vector<MemberId> Sessions::missing() const {
    const std::lock_guard lock(mutex_);
    std::vector<MemberId> ids;
    for (const auto& [id, session] : by_id_) {
        if (session->stage == Stage::member && is_missing(*session)) ids.push_back(id);
    }
    return ids;
}

Sessions::Steps Sessions::submit(const RequestPtr& request) {
    const std::lock_guard lock(mutex_);
    const SessionPtr session = hear_locked(request->key);
    if (!session) return dismiss(request, no_session());
    if (request->sequence < session->latest_sequence) {
        return dismiss(request,
                       refusal(Status::expired, "request " + std::to_string(request->sequence) +
                                                    " is older than the session's latest, " +
                                                    std::to_string(session->latest_sequence)));
    }
    if (request->sequence > session->latest_sequence) {
        session->latest_sequence = request->sequence;
        session->kept = nullptr;
    }
    request->client = session->id;
    if (!session->running) return take_turn(*session, request);
    return {session->running, nullptr, std::exchange(session->next, request), nullptr};
}

std::pair<Sessions::Steps, bool> Sessions::finish(const Request& request, const Answer& kept) {
    const std::lock_guard lock(mutex_);
    // An id is never freed while a request of its session runs.
    const SessionPtr session = by_id_.at(request.client);
    session->running = nullptr;
    if (request.sequence == session->latest_sequence) session->kept = kept;
    free_id_if_unused(*session);
    const RequestPtr next = std::exchange(session->next, nullptr);
    return {next ? take_turn(*session, next) : Steps{}, session->stage == Stage::member};
}

std::optional<Sessions::Steps> Sessions::end(Session& session) {
    const std::lock_guard lock(mutex_);
    if (session.stage != Stage::member) return std::nullopt;
    session.stage = Stage::leaving;
    return Steps{session.running, nullptr, std::exchange(session.next, nullptr), no_session()};
}

void Sessions::forget(Session& session) {
    const std::lock_guard lock(mutex_);
    session.stage = Stage::left;
    by_key_.erase(session.key);
    free_id_if_unused(session);
}

void Sessions::free_id_if_unused(const Session& session) {
    if (session.stage == Stage::left && !session.running) by_id_.erase(session.id);
}

}  // namespace weir::rpc

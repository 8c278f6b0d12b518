// Who has which id, who is silent, and whose request runs next.
//
// This is only the bookkeeping. Nothing is called under its lock: each method says what the caller
// must do next.
//
// A session runs one request at a time. A newcomer interrupts the running one and starts when that
// has ended. By then it is known whether a retry has anything left to do.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "request.hpp"

namespace weir::rpc {

/// The rounds from which a client counts.
struct FirstRounds {
    std::uint64_t coordinator = 0;
    std::uint64_t monitor = 0;
};

/// All but `id` belongs to `Sessions`, and is guarded by its lock.
struct Session {
    /// The id stays taken until the session has left and its last request has ended, so nothing of
    /// an old session can count for a new one.
    enum class Stage { joining, member, leaving, left };

    explicit Session(MemberId client) : id(client) {}

    const MemberId id;
    std::string key;
    Stage stage = Stage::joining;
    FirstRounds first_rounds;
    int silent_sweeps = 0;

    RequestPtr running;
    RequestPtr next;
    std::uint64_t latest_sequence = 0;
    /// The answer to `latest_sequence`, if that request took effect.
    Answer kept;
};

using SessionPtr = std::shared_ptr<Session>;

class Sessions {
public:
    /// Silence is counted in sweeps and not by the clock, so a server that was itself paused does
    /// not find everybody missing.
    static constexpr int sweeps_per_silence_limit = 8;

    explicit Sessions(std::size_t max_clients) : max_clients_(max_clients) {}

    /// At most one is set. None means that the id is changing hands: try again.
    struct Claim {
        /// Join it to the rounds, then call `admit` or `forget`.
        SessionPtr fresh;
        /// This key has joined already.
        std::optional<FirstRounds> repeated;
        /// It has the id. End it, and claim again.
        SessionPtr missing;
        Answer refused;
    };
    Claim claim(MemberId id, const std::string& key);
    void admit(Session& session, FirstRounds rounds);

    /// Notes a sign of life. Null if the key is unknown.
    SessionPtr hear(const std::string& key);

    /// For an id that has no session, makes one to hold the id while it leaves.
    SessionPtr holder_of(MemberId id);

    /// Returns those who have just become missing.
    std::vector<SessionPtr> sweep();
    std::vector<MemberId> missing() const;

    struct Steps {
        RequestPtr interrupt;
        RequestPtr start;
        /// It will never start, and gets `answer`.
        RequestPtr dismiss;
        Answer answer;
    };
    Steps submit(const RequestPtr& request);
    /// `kept` is the request's answer if it took effect, else null. Also says whether its session
    /// is still a member.
    std::pair<Steps, bool> finish(const Request& request, const Answer& kept);

    /// Empty if the session is not a member. Otherwise take it out of the rounds, then `forget` it.
    std::optional<Steps> end(Session& session);
    void forget(Session& session);

private:
    SessionPtr hear_locked(const std::string& key);
    void free_id_if_unused(const Session& session);

    const std::size_t max_clients_;
    mutable std::mutex mutex_;
    std::map<MemberId, SessionPtr> by_id_;
    /// Those who have not left.
    std::unordered_map<std::string, SessionPtr> by_key_;
};

Answer no_session();

}  // namespace weir::rpc

#include "service.hpp"

#include <cstring>

namespace weir::rpc {
namespace {

using Verb = Request::Verb;

/// Marks the variables that are strings of bytes, and so can be sent.
constexpr char bytes_phase[] = "weir.bytes";

/// Call it before anything else can replace this thread's last error.
GrpcReply to_reply(Round round) {
    GrpcReply reply;
    if (!round) reply.message = last_error();
    static_cast<Round&>(reply) = std::move(round);
    return reply;
}

Answer success(std::uint64_t round = 0) {
    auto reply = std::make_shared<GrpcReply>();
    reply->number = round;
    return reply;
}

Answer closed() {
    return refusal(Status::closed, "the server has closed");
}

Timeout time_left(const Request& request) {
    if (request.deadline == Clock::time_point::max()) return forever;
    return request.deadline - Clock::now();
}

/// Somebody who was listed in the options is a member already, and takes that seat.
template <class Rounds>
Result<std::uint64_t> take_seat(Rounds& rounds, MemberId id) {
    auto first = rounds.join(id);
    if (first.status() == Status::already_exists) return rounds.stats().round;
    return first;
}

}  // namespace

Service::Service(const GrpcServerOptions& options)
    : coordinator(options.coordinator),
      options_(options),
      sessions_(options.max_clients),
      calls_(options.max_clients) {
    if (options.monitor) monitor.emplace(*options.monitor);
    coordinator.add_phase(bytes_phase);
}

// Members

Service::Admission Service::join(MemberId id, const std::string& key) {
    if (is_closed_) return {closed()};
    auto claim = sessions_.claim(id, key);
    if (claim.missing) {
        end(*claim.missing);
        claim = sessions_.claim(id, key);
    }
    if (claim.repeated) return {success(claim.repeated->coordinator), claim.repeated->monitor};
    if (!claim.fresh) return {claim.refused};

    const auto rounds = join_rounds(id);
    if (!rounds) {
        sessions_.forget(*claim.fresh);
        return {refusal(rounds.status(),
                        "client " + std::to_string(id) + " cannot join: " + name(rounds.status()))};
    }
    sessions_.admit(*claim.fresh, *rounds);
    return {success(rounds->coordinator), rounds->monitor};
}

Result<FirstRounds> Service::join_rounds(MemberId id) {
    const auto first = take_seat(coordinator, id);
    if (!first) return first.status();
    if (!monitor) return FirstRounds{*first, 0};
    const auto first_of_monitor = take_seat(*monitor, id);
    if (first_of_monitor) return FirstRounds{*first, *first_of_monitor};
    coordinator.leave(id);
    return first_of_monitor.status();
}

Answer Service::heartbeat(const std::string& key) {
    if (is_closed_) return closed();
    return sessions_.hear(key) ? success() : no_session();
}

Answer Service::leave(const std::string& key) {
    if (const auto session = sessions_.hear(key)) end(*session);
    return success();
}

Status Service::evict(MemberId id) {
    if (is_closed_) return weir::failure("the server has closed", Status::closed);
    if (id != no_member && end(*sessions_.holder_of(id))) return Status::ok;
    return weir::failure("no member has id " + std::to_string(id), Status::not_found);
}

bool Service::end(Session& session) {
    const auto steps = sessions_.end(session);
    if (!steps) return false;
    take(*steps);
    const bool was_client = coordinator.leave(session.id) == Status::ok;
    const bool was_worker = monitor && monitor->leave(session.id) == Status::ok;
    sessions_.forget(session);
    return was_client || was_worker;
}

void Service::watch_clients() {
    const auto pause =
        std::chrono::nanoseconds(options_.silence_limit) / Sessions::sweeps_per_silence_limit;
    while (watcher_sleep_.pop(pause).status() == Status::timeout) {
        for (const auto& session : sessions_.sweep()) {
            if (options_.on_missing) detail::shield([&] { options_.on_missing(session->id); });
            if (options_.evict_missing) end(*session);
        }
    }
}

// Requests

void Service::submit(const RequestPtr& request) {
    take(sessions_.submit(request));
}

void Service::take(const Sessions::Steps& steps) {
    if (steps.interrupt) interrupt(*steps.interrupt);
    if (steps.dismiss) steps.dismiss->respond(steps.answer);
    if (!steps.start) return;
    if (steps.start->verb != Verb::call) return start(steps.start);
    if (calls_.push(std::make_unique<RequestPtr>(steps.start), no_wait) != Status::ok) {
        finish(*steps.start, *closed());
    }
}

bool Service::run_handler(Timeout timeout) {
    const auto request = calls_.pop(timeout);
    if (request) start(**request);
    return bool(request);
}

void Service::start(const RequestPtr& request) {
    if (request->is_interrupted) return finish(*request, failure(Status::cancelled, ""));
    std::optional<GrpcReply> refused;
    try {
        const auto wait = start_wait(request);
        if (wait) {
            request->wait = *wait;
        } else {
            refused = failure(wait.status(), last_error());
        }
    } catch (const Error& error) {
        refused = failure(error.status(), error.what());
    }
    if (refused) return finish(*request, std::move(*refused));
    if (request->is_interrupted) cancel_wait(*request);
}

Result<Ticket> Service::start_wait(const RequestPtr& request) {
    const auto self = shared_from_this();
    const auto done = [self, request](Round round) {
        self->finish(*request, to_reply(std::move(round)));
    };
    const Member client(request->client, request->number);
    const Timeout timeout = time_left(*request);
    switch (request->verb) {
        case Verb::call:
            return coordinator.dispatch_async(request->name, client, request->call, timeout, done);
        case Verb::arrive:
            return coordinator.arrive_async(request->name, client, timeout, done);
        case Verb::read:
            return coordinator.wait_variable_async(
                request->name, request->number, timeout,
                [self, request](const Result<Variable>& variable) {
                    self->finish(*request, self->read(*request, variable));
                });
        case Verb::monitor_arrive:
            break;
    }
    if (!monitor) throw Error(Status::invalid_state, "the server has no monitor");
    return monitor->arrive_and_wait_async(request->round_kind, client.id, client.round, timeout,
                                          done);
}

void Service::interrupt(Request& request) {
    request.is_interrupted = true;
    cancel_wait(request);
}

void Service::cancel_wait(const Request& request) {
    const Ticket wait = request.wait;
    if (wait == 0) return;
    if (request.verb == Verb::monitor_arrive) {
        monitor->cancel(wait);
    } else {
        coordinator.cancel(wait);
    }
}

void Service::finish(Request& request, GrpcReply reply) {
    const bool took_effect = reply || reply.status == Status::host_error;
    if (request.verb == Verb::call) {
        reply.body = std::move(request.call.reply);
        if (reply.body.size() > options_.max_message_bytes) {
            reply = too_large("the handler's reply", reply.body.size(), options_.max_message_bytes);
        }
    }
    const bool was_interrupted = reply.status == Status::cancelled && request.is_interrupted;
    const Answer answer = was_interrupted ? nullptr : std::make_shared<GrpcReply>(std::move(reply));
    const auto [steps, is_member] = sessions_.finish(request, took_effect ? answer : nullptr);
    request.respond(is_member || took_effect ? answer : no_session());
    take(steps);
}

// Variables

Result<std::uint64_t> Service::publish(const std::string& name, std::string value) {
    if (value.size() > options_.max_message_bytes) {
        const auto refused = too_large("the value", value.size(), options_.max_message_bytes);
        return weir::failure(refused.message, refused.status);
    }
    return coordinator.publish(name, std::make_shared<std::string>(std::move(value)), bytes_phase);
}

GrpcReply Service::read(const Request& request, const Result<Variable>& variable) {
    if (!variable) return failure(variable.status(), last_error());
    if (variable->phase == nullptr || std::strcmp(variable->phase, bytes_phase) != 0) {
        return failure(Status::invalid_state,
                       "the variable \"" + request.name + "\" was not published for clients");
    }
    GrpcReply reply;
    reply.body = variable->as<std::string>();
    reply.version = variable->version;
    // If this fails the variable or the client has just gone, and nobody waits for the mark.
    coordinator.mark_read(request.name, request.client, variable->version);
    return reply;
}

void Service::close() {
    is_closed_ = true;
    coordinator.close();
    if (monitor) monitor->close();
    calls_.close();
    watcher_sleep_.close();
}

}  // namespace weir::rpc

// The C API: checks and conversions around the C++ classes.
#include <weir/grpc.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include <weir/grpc.hpp>

#include "../../boundary.hpp"

struct weir_grpc_server : weir::GrpcServer {
    using GrpcServer::GrpcServer;
};

struct weir_grpc_client : weir::GrpcClient {
    using GrpcClient::GrpcClient;
};

namespace weir::rpc {
namespace {

constexpr std::size_t largest_struct = 4096;
constexpr std::size_t most_members = 65536;
constexpr std::size_t largest_message = std::size_t{1} << 30;

using boundary::guard;
using boundary::refuse;

template <class T>
T* required(T* pointer, const char* name) {
    if (pointer == nullptr) refuse(std::string(name) + " is NULL");
    return pointer;
}

std::uint32_t at_most_1(std::uint32_t value, const char* name) {
    if (value > 1) refuse(name + (" is " + std::to_string(value)) + ", but must be 0 or 1");
    return value;
}

std::string text_or_empty(const char* text) {
    return text == nullptr ? "" : text;
}

std::string bytes(const void* data, std::size_t size) {
    if (size > largest_message) {
        throw Error(Status::too_large, "size is " + std::to_string(size) + ", above 1 GiB");
    }
    if (size == 0) return "";
    return {static_cast<const char*>(required(data, "data")), size};
}

template <class Struct>
std::size_t size_of(const Struct& given, const char* name) {
    const std::size_t size = given.struct_size;
    if (size == 0 || size > largest_struct || size % alignof(Struct) != 0) {
        refuse(name + (".struct_size is " + std::to_string(size)) + "; use WEIR_INIT");
    }
    return size;
}

template <class Struct>
Struct read(const Struct* given, const char* name) {
    Struct copy{};
    if (given == nullptr) return copy;
    const std::string_view all(reinterpret_cast<const char*>(given), size_of(*given, name));
    if (all.find_first_not_of('\0', sizeof copy) != std::string_view::npos) {
        refuse(std::string(name) + " sets a field that this version of the adapter lacks");
    }
    std::memcpy(&copy, given, std::min(all.size(), sizeof copy));
    return copy;
}

Members to_members(const weir_member_id* ids, std::size_t count) {
    // A count past the limit is refused by the library, with its own message.
    if (ids == nullptr || count > most_members) return Members::first(count);
    return std::vector<MemberId>(ids, ids + count);
}

GrpcSecurity to_security(const weir_grpc_security* given) {
    const auto raw = read(given, "security");
    return {text_or_empty(raw.certificate), text_or_empty(raw.private_key),
            text_or_empty(raw.trusted_ca), text_or_empty(raw.token),
            at_most_1(raw.insecure, "insecure") != 0};
}

MonitorOptions to_monitor(const weir_monitor_options& raw) {
    if (raw.round_limit_ns < 0) refuse("round_limit_ns must not be negative");
    MonitorOptions options{text_or_empty(raw.name), to_members(raw.members, raw.member_count)};
    options.first_kind = static_cast<RoundKind>(raw.first_kind);
    if (raw.round_limit_ns > 0) options.round_limit = std::chrono::nanoseconds(raw.round_limit_ns);
    options.evict_missing = at_most_1(raw.evict_missing, "evict_missing") != 0;
    return options;
}

void take_callbacks(const weir_grpc_server_options& raw, GrpcServerOptions& options) {
    const std::shared_ptr<void> context(raw.context, [destroy = raw.destroy_context](void* it) {
        if (destroy != nullptr) destroy(it);
    });
    // Both are set, so that the context lasts as long as the server.
    options.may_join = [context, call = raw.may_join](MemberId member, const std::string& name) {
        return call == nullptr || call(context.get(), member, name.c_str()) == WEIR_OK;
    };
    options.on_missing = [context, call = raw.on_missing](MemberId member) {
        if (call != nullptr) call(context.get(), member);
    };
}

GrpcServerOptions to_options(const weir_grpc_server_options& raw) {
    GrpcServerOptions options;
    take_callbacks(raw, options);
    if (raw.host != nullptr) options.host = raw.host;
    if (raw.port > UINT16_MAX) refuse("port is " + std::to_string(raw.port) + ", above 65535");
    options.port = static_cast<int>(raw.port);
    options.security = to_security(raw.security);
    const auto rounds = read(raw.coordinator, "coordinator");
    options.coordinator = {text_or_empty(rounds.name),
                           to_members(rounds.members, rounds.member_count)};
    if (raw.monitor != nullptr) options.monitor = to_monitor(read(raw.monitor, "monitor"));
    if (raw.silence_limit_ns != 0) {
        options.silence_limit = std::chrono::milliseconds(raw.silence_limit_ns / WEIR_MS(1));
    }
    options.evict_missing = at_most_1(raw.evict_missing, "evict_missing") != 0;
    if (raw.handler_thread_count != 0) options.handler_thread_count = raw.handler_thread_count;
    if (raw.max_clients != 0) options.max_clients = raw.max_clients;
    if (raw.max_message_bytes != 0) options.max_message_bytes = raw.max_message_bytes;
    options.max_buffer_bytes = raw.max_buffer_bytes;
    return options;
}

void fill(weir_grpc_reply* out, const GrpcReply& reply) {
    if (out == nullptr) return;
    const std::size_t size = size_of(*out, "reply");
    const weir_grpc_reply raw{out->struct_size,     reply.membership_changed ? 1U : 0U,
                              reply.number,         reply.member_count,
                              reply.missing.data(), reply.missing.size(),
                              reply.unlisted_count, reply.body.data(),
                              reply.body.size(),    reply.version};
    std::memset(out, 0, size);
    std::memcpy(out, &raw, std::min(size, sizeof raw));
}

/// Owns what this thread's latest weir_grpc_reply points to.
thread_local GrpcReply lent;

/// The body of a client's function.
template <class Call>
weir_status ask(weir_grpc_client* client, std::int64_t timeout_ns, weir_grpc_reply* out,
                Call call) noexcept {
    return guard([&] {
        // Finds a bad struct_size before anything is sent.
        fill(out, {});
        GrpcReply reply = call(*required(client, "client"), std::chrono::nanoseconds(timeout_ns));
        const GrpcReply& kept = out == nullptr ? reply : lent = std::move(reply);
        fill(out, kept);
        if (!kept) throw Error(kept.status, kept.message);
    });
}

}  // namespace
}  // namespace weir::rpc

using weir::Error;
using weir::GrpcCall;
using weir::GrpcClient;
using weir::Status;
using weir::Timeout;
using weir::rpc::ask;
using weir::rpc::bytes;
using weir::rpc::guard;
using weir::rpc::required;

weir_status weir_grpc_server_create(const weir_grpc_server_options* options,
                                    weir_grpc_server** server) {
    return guard([&] {
        if (server != nullptr) *server = nullptr;
        auto converted = weir::rpc::to_options(weir::rpc::read(options, "options"));
        required(server, "server");
        *server = new weir_grpc_server(std::move(converted));
    });
}

weir_coordinator* weir_grpc_server_coordinator(weir_grpc_server* server) {
    return server == nullptr ? nullptr : server->coordinator().handle();
}

weir_monitor* weir_grpc_server_monitor(weir_grpc_server* server) {
    if (server == nullptr) return nullptr;
    return weir::detail::shield([&] { return server->monitor().handle(); },
                                [](const char*) -> weir_monitor* { return nullptr; });
}

weir_status weir_grpc_server_start(weir_grpc_server* server, uint32_t* port) {
    return guard([&] {
        const int bound = required(server, "server")->start();
        if (port != nullptr) *port = static_cast<uint32_t>(bound);
    });
}

weir_status weir_grpc_server_save_port(weir_grpc_server* server, const char* path) {
    return guard([&] { required(server, "server")->save_port(required(path, "path")); });
}

weir_status weir_grpc_server_publish(weir_grpc_server* server, const char* name, const void* data,
                                     size_t size, uint64_t* version) {
    return guard([&] {
        const auto published =
            required(server, "server")->publish(required(name, "name"), bytes(data, size));
        if (!published) throw Error(published.status(), weir_last_error());
        if (version != nullptr) *version = *published;
    });
}

weir_status weir_grpc_server_get_missing(const weir_grpc_server* server, weir_member_id* members,
                                         size_t capacity, size_t* count) {
    return guard([&] {
        const auto missing = required(server, "server")->missing();
        if (capacity > 0) required(members, "members");
        *required(count, "count") = missing.size();
        std::copy_n(missing.begin(), std::min(capacity, missing.size()), members);
    });
}

weir_status weir_grpc_server_evict(weir_grpc_server* server, weir_member_id member) {
    return guard([&] {
        const Status status = required(server, "server")->evict(member);
        if (status != Status::ok) throw Error(status, weir_last_error());
    });
}

weir_status weir_grpc_server_close(weir_grpc_server* server) {
    return guard([&] { required(server, "server")->close(); });
}

void weir_grpc_server_destroy(weir_grpc_server* server) {
    delete server;
}

const void* weir_grpc_call_data(const weir_grpc_call* call) {
    return call == nullptr ? nullptr : reinterpret_cast<const GrpcCall*>(call)->request.data();
}

size_t weir_grpc_call_size(const weir_grpc_call* call) {
    return call == nullptr ? 0 : reinterpret_cast<const GrpcCall*>(call)->request.size();
}

weir_status weir_grpc_call_set_reply(weir_grpc_call* call, const void* data, size_t size) {
    return guard(
        [&] { reinterpret_cast<GrpcCall*>(required(call, "call"))->reply = bytes(data, size); });
}

weir_status weir_grpc_client_create(const weir_grpc_client_options* options,
                                    weir_grpc_client** client) {
    return guard([&] {
        *required(client, "client") = nullptr;
        const auto raw = weir::rpc::read(options, "options");
        *client = new weir_grpc_client(required(raw.address, "address"), raw.member,
                                       weir::rpc::to_security(raw.security));
    });
}

weir_status weir_grpc_client_join(weir_grpc_client* client, int64_t timeout_ns,
                                  weir_grpc_reply* reply) {
    return ask(client, timeout_ns, reply, std::mem_fn(&GrpcClient::join));
}

weir_status weir_grpc_client_leave(weir_grpc_client* client, int64_t timeout_ns) {
    return ask(client, timeout_ns, nullptr, std::mem_fn(&GrpcClient::leave));
}

weir_status weir_grpc_client_dispatch(weir_grpc_client* client, const char* phase, uint64_t round,
                                      const void* data, size_t size, int64_t timeout_ns,
                                      weir_grpc_reply* reply) {
    return ask(client, timeout_ns, reply, [&](GrpcClient& it, Timeout timeout) {
        return it.dispatch(required(phase, "phase"), round, bytes(data, size), timeout);
    });
}

weir_status weir_grpc_client_arrive(weir_grpc_client* client, const char* phase, uint64_t round,
                                    int64_t timeout_ns, weir_grpc_reply* reply) {
    return ask(client, timeout_ns, reply, [&](GrpcClient& it, Timeout timeout) {
        return it.arrive(required(phase, "phase"), round, timeout);
    });
}

weir_status weir_grpc_client_read(weir_grpc_client* client, const char* name,
                                  uint64_t after_version, int64_t timeout_ns,
                                  weir_grpc_reply* reply) {
    return ask(client, timeout_ns, reply, [&](GrpcClient& it, Timeout timeout) {
        return it.read(required(name, "name"), after_version, timeout);
    });
}

weir_status weir_grpc_client_arrive_and_wait(weir_grpc_client* client, weir_round_kind kind,
                                             int64_t timeout_ns, weir_grpc_reply* reply) {
    return ask(client, timeout_ns, reply, [&](GrpcClient& it, Timeout timeout) {
        const auto known = static_cast<weir::RoundKind>(weir::rpc::at_most_1(kind, "kind"));
        return it.arrive_and_wait(known, timeout);
    });
}

weir_status weir_grpc_client_retry(weir_grpc_client* client, int64_t timeout_ns,
                                   weir_grpc_reply* reply) {
    return ask(client, timeout_ns, reply, std::mem_fn(&GrpcClient::retry));
}

void weir_grpc_client_destroy(weir_grpc_client* client) {
    delete client;
}

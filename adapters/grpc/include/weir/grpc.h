/* SPDX-License-Identifier: Apache-2.0
 *
 * A coordinator and a monitor that are served over gRPC, and their client: the CMake component
 * weir::grpc. The conventions of weir.h hold, with two exceptions: a success need not clear
 * weir_last_error(), and no call on a handle may be under way when it is destroyed. */
#ifndef WEIR_GRPC_H
#define WEIR_GRPC_H

#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Serves one coordinator, and at most one monitor.
typedef struct weir_grpc_server weir_grpc_server;
/// One member. It has a connection of its own, and a thread that sends its heartbeats.
typedef struct weir_grpc_client weir_grpc_client;
/// The `request` that a handler of a server's coordinator gets. It lasts until the handler returns.
typedef struct weir_grpc_call weir_grpc_call;

/// Loopback needs none of this. Certificates and keys are PEM text, not paths.
typedef struct weir_grpc_security {
    uint32_t struct_size;
    /// Boolean: allows any address without what follows. Whoever can reach the port can then join.
    uint32_t insecure;
    /// This side's own chain and key. They turn on TLS for a server.
    const char* certificate;
    const char* private_key;
    /// Who must have signed the other side's certificate. It turns on TLS for a client, and makes
    /// a server demand client certificates.
    const char* trusted_ca;
    /// A secret that every call must carry: 16 to 1,024 visible ASCII characters.
    const char* token;
} weir_grpc_security;

/// How to make a server.
typedef struct weir_grpc_server_options {
    uint32_t struct_size;
    /// 0 picks a free one.
    uint32_t port;
    /// NULL means "127.0.0.1". Any but a loopback address needs TLS with a token or client
    /// certificates, or `insecure`.
    const char* host;
    const weir_grpc_security* security;
    /// Its members count from the first round, even before they connect. Others can join too.
    const weir_coordinator_options* coordinator;
    /// Unless NULL, a monitor is served too. Every client that joins is one of its members.
    const weir_monitor_options* monitor;
    /// A client is named missing after this much silence: from 100 ms to 24 hours. 0 means 10 s.
    int64_t silence_limit_ns;
    /// Boolean: whether it is then made to leave.
    uint32_t evict_missing;
    /// These threads pass requests to the coordinator, and may run the handlers of a phase whose
    /// max_running is 1. There can be at most 1,024, and 0 means 4.
    uint32_t handler_thread_count;
    /// At most 65,536. 0 means 4,096.
    size_t max_clients;
    /// For a request as a whole, and for a reply's body: from 1 KiB to 1 GiB. 0 means 4 MiB.
    size_t max_message_bytes;
    /// For all that gRPC has received and not handed over: at least 4 times max_message_bytes.
    /// 0 means 256 MiB, or that if it is more.
    size_t max_buffer_bytes;
    /// Returns WEIR_OK if the client may have that id. `name` is the common name in its
    /// certificate, or "". It runs on gRPC's threads, so keep it brief. NULL allows any free id.
    weir_status (*may_join)(void* context, weir_member_id member, const char* name);
    /// Runs before any eviction, on the one thread that watches all clients.
    void (*on_missing)(void* context, weir_member_id member);
    void* context;
    weir_destroy_fn destroy_context;
} weir_grpc_server_options;

/// How to make a client.
typedef struct weir_grpc_client_options {
    uint32_t struct_size;
    /// Required: "host:port". Any but a loopback host needs TLS or `insecure`.
    const char* address;
    weir_member_id member;
    const weir_grpc_security* security;
} weir_grpc_client_options;

/// What a client's call learns. The arrays last until this thread's next call that fills one.
typedef struct weir_grpc_reply {
    uint32_t struct_size;
    /// This and the next five are as in weir_round.
    uint32_t membership_changed;
    uint64_t number;
    size_t member_count;
    const weir_member_id* missing;
    size_t missing_count;
    size_t unlisted_count;
    /// The handler's reply, or the variable's value.
    const void* data;
    size_t size;
    /// The variable's version.
    uint64_t version;
} weir_grpc_reply;

/// Makes a server, which the caller owns. Nobody can connect yet, so add the phases first.
weir_status weir_grpc_server_create(const weir_grpc_server_options* options,
                                    weir_grpc_server** server);

/// The host's side. It stays the server's. NULL if `server` is.
weir_coordinator* weir_grpc_server_coordinator(weir_grpc_server* server);

/// The same for the monitor. NULL if the server has none.
weir_monitor* weir_grpc_server_monitor(weir_grpc_server* server);

/// Starts to listen. `port` may be NULL. WEIR_SYSTEM_ERROR if the address is in use.
weir_status weir_grpc_server_start(weir_grpc_server* server, uint32_t* port);

/// Writes the port and a newline to `path`. A reader sees the old file or the whole new one.
weir_status weir_grpc_server_save_port(weir_grpc_server* server, const char* path);

/// Publishes a copy of `data` for clients to read. They cannot read what is published on the
/// coordinator itself. `version` may be NULL. WEIR_TOO_LARGE past max_message_bytes.
weir_status weir_grpc_server_publish(weir_grpc_server* server, const char* name, const void* data,
                                     size_t size, uint64_t* version);

/// Gives how many clients are silent and have not been evicted, and the ids of the first
/// `capacity` of them, in ascending order.
weir_status weir_grpc_server_get_missing(const weir_grpc_server* server, weir_member_id* members,
                                         size_t capacity, size_t* count);

/// Makes a client leave. It may join again. WEIR_NOT_FOUND if it is no member.
weir_status weir_grpc_server_evict(weir_grpc_server* server, weir_member_id member);

/// Ends every wait, here and in the clients, with WEIR_CLOSED, and refuses new calls.
weir_status weir_grpc_server_close(weir_grpc_server* server);

/// Closes the server, blocks until its handlers have returned and for up to a second more, and
/// frees it. So a handler or a callback must not call it. Takes NULL.
void weir_grpc_server_destroy(weir_grpc_server* server);

/// The body that the client sent. NULL if `call` is.
const void* weir_grpc_call_data(const weir_grpc_call* call);

/// Its size in bytes.
size_t weir_grpc_call_size(const weir_grpc_call* call);

/// Sets the reply to a copy of `data`. The client receives it even if the handler fails.
weir_status weir_grpc_call_set_reply(weir_grpc_call* call, const void* data, size_t size);

/// Makes a client, which the caller owns. It does not connect yet.
///
/// Each function below blocks, and `reply` may be NULL. A timeout covers the whole call, network
/// included. Within it a call survives lost connections, and takes effect once. It ends with
/// WEIR_REMOVED if the client has been evicted, and with WEIR_CLOSED if the server has closed or
/// gone silent. All but `leave` take turns; one whose timeout passes before its turn is WEIR_FULL.
weir_status weir_grpc_client_create(const weir_grpc_client_options* options,
                                    weir_grpc_client** client);

/// Waits for the server and joins, leaving first if need be. `reply->number` is the coordinator's
/// round from which the client counts. WEIR_ALREADY_EXISTS while another process has the id and is
/// not missing.
weir_status weir_grpc_client_join(weir_grpc_client* client, int64_t timeout_ns,
                                  weir_grpc_reply* reply);

/// Ends the client's own wait, and withdraws its arrivals.
weir_status weir_grpc_client_leave(weir_grpc_client* client, int64_t timeout_ns);

/// Dispatches `data` to the handler of `phase`.
weir_status weir_grpc_client_dispatch(weir_grpc_client* client, const char* phase, uint64_t round,
                                      const void* data, size_t size, int64_t timeout_ns,
                                      weir_grpc_reply* reply);

/// Waits until `phase` is open, and arrives.
weir_status weir_grpc_client_arrive(weir_grpc_client* client, const char* phase, uint64_t round,
                                    int64_t timeout_ns, weir_grpc_reply* reply);

/// Waits for a version of `name` above `after_version`, reads it and marks it read.
weir_status weir_grpc_client_read(weir_grpc_client* client, const char* name,
                                  uint64_t after_version, int64_t timeout_ns,
                                  weir_grpc_reply* reply);

/// Arrives in this client's next round of the monitor, and waits until that has ended.
weir_status weir_grpc_client_arrive_and_wait(weir_grpc_client* client, weir_round_kind kind,
                                             int64_t timeout_ns, weir_grpc_reply* reply);

/// Repeats the last of those four. After WEIR_TIMEOUT it may or may not have taken effect; after
/// this succeeds it has, once.
weir_status weir_grpc_client_retry(weir_grpc_client* client, int64_t timeout_ns,
                                   weir_grpc_reply* reply);

/// Leaves, if that takes less than a second, and frees the client. Takes NULL.
void weir_grpc_client_destroy(weir_grpc_client* client);

#ifdef __cplusplus
}
#endif

#endif

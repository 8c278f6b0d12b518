// The adapter as a C host uses it.
#include <stdio.h>
#include <string.h>

#include <weir/grpc.h>

#include "harness.h"

static weir_status shout(void* context, weir_member_id member, void* request) {
    char reply[32];
    (void)context;
    if (weir_grpc_call_size(request) == 0) return weir_fail(WEIR_HOST_ERROR, "nothing to shout");
    const int size =
        snprintf(reply, sizeof reply, "%d: %.*s!", (int)member, (int)weir_grpc_call_size(request),
                 (const char*)weir_grpc_call_data(request));
    return weir_grpc_call_set_reply(request, reply, (size_t)size);
}

static weir_status only_7(void* context, weir_member_id member, const char* name) {
    (void)context, (void)name;
    return member == 7 ? WEIR_OK : WEIR_HOST_ERROR;
}

static void count_call(void* context) {
    ++*(int*)context;
}

static weir_grpc_client* client_of(uint32_t port, weir_member_id member,
                                   const weir_grpc_security* security) {
    char address[32];
    weir_grpc_client* client = NULL;
    CHECK(snprintf(address, sizeof address, "127.0.0.1:%u", port) > 0);
    const weir_grpc_client_options options = {sizeof options, address, member, security};
    CHECK_OK(weir_grpc_client_create(&options, &client));
    return client;
}

static bool has_body(const weir_grpc_reply* reply, const char* text) {
    return reply->size == strlen(text) && memcmp(reply->data, text, reply->size) == 0;
}

TEST(c_host_serves_a_c_client) {
    const weir_member_id seven = 7;
    int destroyed = 0;
    uint32_t port = 0;
    uint64_t version = 0;
    size_t missing = 9;
    weir_grpc_security security = WEIR_INIT(weir_grpc_security);
    weir_monitor_options monitor = WEIR_INIT(weir_monitor_options);
    weir_grpc_server_options options = WEIR_INIT(weir_grpc_server_options);
    weir_phase_options phase = WEIR_INIT(weir_phase_options);
    weir_grpc_reply reply = WEIR_INIT(weir_grpc_reply);
    weir_grpc_server* server = NULL;
    security.token = "a-token-for-the-tests";
    monitor.members = &seven;
    monitor.member_count = 1;
    options.security = &security;
    options.monitor = &monitor;
    options.silence_limit_ns = WEIR_SECONDS(3600);
    options.may_join = only_7;
    options.context = &destroyed;
    options.destroy_context = count_call;
    CHECK_OK(weir_grpc_server_create(&options, &server));
    weir_coordinator* coordinator = weir_grpc_server_coordinator(server);
    phase.name = "shout";
    phase.handler = shout;
    CHECK_OK(weir_coordinator_add_phase(coordinator, &phase));
    CHECK_OK(weir_coordinator_open(coordinator, "shout"));
    CHECK_OK(weir_grpc_server_publish(server, "plan", "go", 2, &version));
    CHECK_OK(weir_grpc_server_start(server, &port));

    weir_grpc_client* stranger = client_of(port, 8, &security);
    CHECK_STATUS(weir_grpc_client_join(stranger, WEIR_FOREVER, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("may not have that id");
    weir_grpc_client_destroy(stranger);

    weir_grpc_client* client = client_of(port, 7, &security);
    CHECK_OK(weir_grpc_client_join(client, WEIR_FOREVER, &reply));
    CHECK_OK(
        weir_grpc_client_dispatch(client, "shout", reply.number, "hi", 2, WEIR_FOREVER, &reply));
    CHECK(has_body(&reply, "7: hi!"));
    CHECK_STATUS(weir_grpc_client_dispatch(client, "shout", 1, NULL, 0, WEIR_FOREVER, &reply),
                 WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("nothing to shout");
    CHECK_OK(weir_grpc_client_read(client, "plan", 0, WEIR_FOREVER, &reply));
    CHECK(has_body(&reply, "go") && reply.version == version);
    CHECK_OK(weir_grpc_client_arrive(client, "shout", WEIR_THIS_ROUND, WEIR_FOREVER, NULL));
    CHECK_OK(weir_grpc_client_retry(client, WEIR_FOREVER, NULL));
    CHECK_OK(weir_coordinator_wait(coordinator, WEIR_UNTIL_ARRIVED, "shout", WEIR_NO_WAIT, NULL));
    CHECK_OK(weir_grpc_client_arrive_and_wait(client, WEIR_ROUND_RECEIVE, WEIR_FOREVER, &reply));
    CHECK(reply.number == 1 && reply.member_count == 1 && weir_grpc_server_monitor(server) != NULL);
    CHECK(weir_grpc_server_get_missing(server, NULL, 0, &missing) == WEIR_OK && missing == 0);

    CHECK_OK(weir_grpc_server_evict(server, 7));
    CHECK_STATUS(weir_grpc_client_arrive(client, "shout", 1, WEIR_FOREVER, NULL), WEIR_REMOVED);
    CHECK_OK(weir_grpc_client_leave(client, WEIR_FOREVER));
    CHECK_OK(weir_grpc_server_close(server));
    CHECK_STATUS(weir_grpc_client_join(client, WEIR_FOREVER, NULL), WEIR_CLOSED);
    weir_grpc_client_destroy(client);
    CHECK_EQ(destroyed, 0);
    weir_grpc_server_destroy(server);
    CHECK_EQ(destroyed, 1);
}

#define CHECK_REFUSED(call, cause)                 \
    do {                                           \
        CHECK_STATUS(call, WEIR_INVALID_ARGUMENT); \
        CHECK_ERROR_HAS(cause);                    \
    } while (0)

TEST(c_misuse_gets_a_status_and_a_message) {
    int destroyed = 0;
    weir_grpc_server_options options = WEIR_INIT(weir_grpc_server_options);
    weir_grpc_reply unsized = {0};
    weir_grpc_server* server = NULL;
    weir_grpc_client* client = NULL;
    options.context = &destroyed;
    options.destroy_context = count_call;
    CHECK_REFUSED(weir_grpc_server_create(&options, NULL), "server is NULL");
    options.max_buffer_bytes = 1;
    CHECK_REFUSED(weir_grpc_server_create(&options, &server), "max_buffer_bytes is 1");
    options.evict_missing = 2;
    CHECK_REFUSED(weir_grpc_server_create(&options, &server), "evict_missing is 2");
    options.struct_size = 0;
    CHECK_REFUSED(weir_grpc_server_create(&options, &server), "struct_size is 0");
    CHECK(server == NULL && destroyed == 3);

    CHECK_OK(weir_grpc_server_create(NULL, &server));
    CHECK(weir_grpc_server_monitor(server) == NULL && weir_grpc_server_coordinator(NULL) == NULL);
    CHECK_STATUS(weir_grpc_server_save_port(server, "unused"), WEIR_INVALID_STATE);
    CHECK_REFUSED(weir_grpc_server_save_port(server, NULL), "path is NULL");
    CHECK_REFUSED(weir_grpc_server_start(NULL, NULL), "server is NULL");
    CHECK_REFUSED(weir_grpc_server_publish(server, "plan", NULL, 1, NULL), "data is NULL");
    CHECK_STATUS(weir_grpc_server_publish(server, "plan", "", SIZE_MAX, NULL), WEIR_TOO_LARGE);
    CHECK_REFUSED(weir_grpc_server_get_missing(server, NULL, 0, NULL), "count is NULL");
    CHECK_STATUS(weir_grpc_server_evict(server, 5), WEIR_NOT_FOUND);
    CHECK_ERROR_HAS("5");
    CHECK_REFUSED(weir_grpc_call_set_reply(NULL, "", 0), "call is NULL");

    uint32_t port = 0;
    CHECK_OK(weir_grpc_server_start(server, &port));
    CHECK_REFUSED(weir_grpc_client_create(NULL, &client), "address is NULL");
    client = client_of(port, 0, NULL);
    CHECK_REFUSED(weir_grpc_client_join(client, WEIR_FOREVER, &unsized), "struct_size is 0");
    CHECK_REFUSED(weir_grpc_client_arrive(client, NULL, 0, 0, NULL), "phase is NULL");
    CHECK_REFUSED(weir_grpc_client_arrive_and_wait(client, 2, 0, NULL), "kind is 2");
    CHECK_REFUSED(weir_grpc_client_leave(NULL, 0), "client is NULL");
    CHECK_STATUS(weir_grpc_client_retry(client, WEIR_FOREVER, NULL), WEIR_INVALID_STATE);
    weir_grpc_client_destroy(client);
    weir_grpc_server_destroy(server);
}

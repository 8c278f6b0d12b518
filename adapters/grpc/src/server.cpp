// The server's transport: turns gRPC's calls into the service's, and owns the threads.
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <thread>

#include "atomic_file.hpp"
#include "security.hpp"
#include "server_stream.hpp"
#include "weir/v1/coordinator.grpc.pb.h"

namespace weir {
namespace rpc {
namespace {

using Reactor = grpc::ServerUnaryReactor;

Reactor* finish_now(Context* context, const grpc::Status& status) {
    Reactor* reactor = context->DefaultReactor();
    reactor->Finish(status);
    return reactor;
}

/// A call that can wait. gRPC keeps it, and `output`, until it is finished: also if it is
/// cancelled.
class WaitingCall final : public Reactor {
public:
    WaitingCall(Service& service, RequestPtr request, Bytes* output)
        : service_(service), request_(std::move(request)) {
        request_->respond = [this, output](const Answer& answer) {
            Finish(encode(answer, output));
        };
        service_.submit(request_);
    }

    void OnCancel() override { service_.interrupt(*request_); }
    void OnDone() override { delete this; }

private:
    Service& service_;
    const RequestPtr request_;
};

// Raw, because gRPC answers a message that it cannot parse with a bare UNIMPLEMENTED.
using Generated = v1::Coordinator;
using RawMethods = Generated::WithRawCallbackMethod_Join<
    Generated::WithRawCallbackMethod_Heartbeat<Generated::WithRawCallbackMethod_Leave<
        Generated::WithRawCallbackMethod_Call<Generated::WithRawCallbackMethod_Arrive<
            Generated::WithRawCallbackMethod_Read<Generated::WithRawCallbackMethod_MonitorArrive<
                Generated::WithRawCallbackMethod_Requests<Generated::Service>>>>>>>>;

class Methods final : public RawMethods {
public:
    Methods(rpc::Service& service, const GrpcServerOptions& options)
        : service_(service), options_(options), bearer_(bearer(options.security)) {}

    Reactor* Join(Context* context, const Bytes* input, Bytes* output) override {
        return serve(context, *input, [&](Input& message) {
            const auto [member, key] = decode_join(message);
            if (!may_join(member, *context)) {
                return finish_now(context,
                                  {grpc::PERMISSION_DENIED, "this client may not have that id"});
            }
            const auto admission = service_.join(member, key);
            v1::Reply reply;
            reply.mutable_admission()->set_monitor_round(admission.monitor_round);
            reply.mutable_admission()->set_max_message_bytes(options_.max_message_bytes);
            reply.mutable_admission()->set_heartbeat_interval_ms(options_.silence_limit.count() /
                                                                 heartbeats_per_silence_limit);
            return finish_now(context, encode(admission.answer, output, std::move(reply)));
        });
    }

    Reactor* Heartbeat(Context* context, const Bytes* input, Bytes* output) override {
        return serve(context, *input, [&](Input& message) {
            return finish_now(context, encode(service_.heartbeat(decode_session(message)), output));
        });
    }

    Reactor* Leave(Context* context, const Bytes* input, Bytes* output) override {
        return serve(context, *input, [&](Input& message) {
            return finish_now(context, encode(service_.leave(decode_session(message)), output));
        });
    }

    Reactor* Call(Context* context, const Bytes* input, Bytes* output) override {
        return submit(Request::Verb::call, context, *input, output);
    }

    Reactor* Arrive(Context* context, const Bytes* input, Bytes* output) override {
        return submit(Request::Verb::arrive, context, *input, output);
    }

    Reactor* Read(Context* context, const Bytes* input, Bytes* output) override {
        return submit(Request::Verb::read, context, *input, output);
    }

    Reactor* MonitorArrive(Context* context, const Bytes* input, Bytes* output) override {
        return submit(Request::Verb::monitor_arrive, context, *input, output);
    }

    ServerStreams::Reactor* Requests(Context* context) override {
        return streams_.open(service_, *context, check_token(*context));
    }

    void end_streams() { streams_.end_all(); }

private:
    Reactor* submit(Request::Verb verb, Context* context, const Bytes& input, Bytes* output) {
        return serve(context, input, [&](Input& message) {
            auto request = prepared(decode_request(verb, message), service_, *context);
            return new WaitingCall(service_, std::move(request), output);
        });
    }

    template <class Body>
    Reactor* serve(Context* context, const Bytes& input, Body body) {
        Reactor* reactor = nullptr;
        auto status = check_token(*context);
        if (status.ok()) {
            status = read_message(input, [&](Input& message) { reactor = body(message); });
        }
        return status.ok() ? reactor : finish_now(context, status);
    }

    grpc::Status check_token(const Context& context) const {
        if (bearer_.empty()) return grpc::Status::OK;
        const auto found = context.client_metadata().find(token_header);
        if (found != context.client_metadata().end() &&
            secrets_match({found->second.data(), found->second.size()}, bearer_)) {
            return grpc::Status::OK;
        }
        return {grpc::UNAUTHENTICATED, "the token is missing or wrong"};
    }

    bool may_join(MemberId id, const Context& context) const {
        if (!options_.may_join) return true;
        std::string name;
        if (const auto peer = context.auth_context()) {
            const auto names = peer->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME);
            if (!names.empty()) name.assign(names.front().data(), names.front().size());
        }
        return detail::shield([&] { return options_.may_join(id, name); },
                              [](const char*) { return false; });
    }

    rpc::Service& service_;
    const GrpcServerOptions& options_;
    const std::string bearer_;
    ServerStreams streams_;
};

std::shared_ptr<grpc::ServerCredentials> credentials(const GrpcSecurity& security) {
    if (security.certificate.empty()) return grpc::InsecureServerCredentials();
    grpc::SslServerCredentialsOptions tls(
        security.trusted_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    tls.pem_root_certs = security.trusted_ca;
    tls.pem_key_cert_pairs.push_back({security.private_key, security.certificate});
    return grpc::SslServerCredentials(tls);
}

template <class Number>
void check_range(const char* field, Number value, std::int64_t least, std::int64_t most) {
    if (value >= static_cast<Number>(least) && value <= static_cast<Number>(most)) return;
    throw Error(Status::invalid_argument, std::string(field) + " is " + std::to_string(value) +
                                              ", but must be from " + std::to_string(least) +
                                              " to " + std::to_string(most));
}

GrpcServerOptions checked(GrpcServerOptions options) {
    check_server_security(options.host, options.security);
    check_range("port", options.port, 0, 65535);
    check_range("silence_limit in ms", options.silence_limit.count(), 100, 86'400'000);
    check_range("max_clients", options.max_clients,
                std::clamp(static_cast<std::int64_t>(options.coordinator.members.count()),
                           INT64_C(1), INT64_C(65536)),
                65536);
    check_range("max_message_bytes", options.max_message_bytes, 1 << 10, 1 << 30);
    const auto least_buffer = 4 * static_cast<std::int64_t>(options.max_message_bytes);
    if (options.max_buffer_bytes == 0)
        options.max_buffer_bytes = std::max<std::size_t>(256 << 20, least_buffer);
    check_range("max_buffer_bytes", options.max_buffer_bytes, least_buffer, INT64_C(1) << 40);
    check_range("handler_thread_count", options.handler_thread_count, 1, 1024);
    return options;
}

std::string listening_address(const GrpcServerOptions& options) {
    // Not left to the resolver, which could answer with an address that is not loopback.
    const std::string host = options.host == "localhost" ? "127.0.0.1" : options.host;
    const bool is_v6 = host.find(':') != std::string::npos;
    return (is_v6 ? "[" + host + "]" : host) + ":" + std::to_string(options.port);
}

}  // namespace
}  // namespace rpc

class GrpcServer::State {
public:
    explicit State(GrpcServerOptions options)
        : options_(rpc::checked(std::move(options))),
          service_(std::make_shared<rpc::Service>(options_)) {}

    ~State() {
        service_->close();
        for (auto& thread : threads_) {
            thread.join();
        }
        if (!server_) return;
        methods_->end_streams();
        // Cancels what is left at the deadline, and returns once every call is done.
        server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
    }

    rpc::Service& service() { return *service_; }

    int start() {
        const std::lock_guard lock(mutex_);
        if (server_) throw Error(Status::invalid_state, "the server has started already");
        if (threads_.empty()) threads_.emplace_back([this] { service_->watch_clients(); });
        while (threads_.size() <= options_.handler_thread_count) {
            threads_.emplace_back([this] {
                while (service_->run_handler(forever)) {
                }
            });
        }
        listen();
        return port_;
    }

    int port() {
        const std::lock_guard lock(mutex_);
        if (!server_) throw Error(Status::invalid_state, "the server has not started");
        return port_;
    }

private:
    void listen() {
        const std::string address = rpc::listening_address(options_);
        methods_.emplace(*service_, options_);
        grpc::ServerBuilder builder;
        builder.RegisterService(&*methods_);
        builder.AddListeningPort(address, rpc::credentials(options_.security), &port_);
        builder.SetMaxReceiveMessageSize(static_cast<int>(options_.max_message_bytes));
        // gRPC takes in a whole message before it looks at the size.
        builder.SetResourceQuota(grpc::ResourceQuota().Resize(options_.max_buffer_bytes));
        // By default a second server could bind the same port, and get half of the clients.
        builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
        // By default clients that ping more than once in five minutes are hung up on.
        builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
        // Frees the connections of hosts that have vanished; the default is two hours.
        builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
        // A small compressed message could expand far past the limit before it is measured.
        builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
        builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
        server_ = builder.BuildAndStart();
        if (server_) return;
        const bool has_tls = !options_.security.certificate.empty();
        throw Error(Status::system_error,
                    "cannot listen on " + address + ": it is in use or not this machine's" +
                        (has_tls ? ", or the certificates and key are not valid" : ""));
    }

    const GrpcServerOptions options_;
    const std::shared_ptr<rpc::Service> service_;
    std::mutex mutex_;
    std::vector<std::thread> threads_;
    std::optional<rpc::Methods> methods_;
    std::unique_ptr<grpc::Server> server_;
    int port_ = 0;
};

GrpcServer::GrpcServer(GrpcServerOptions options)
    : state_(std::make_unique<State>(std::move(options))) {}
GrpcServer::GrpcServer(GrpcServer&&) noexcept = default;
GrpcServer& GrpcServer::operator=(GrpcServer&&) noexcept = default;
GrpcServer::~GrpcServer() = default;

Coordinator<GrpcCall>& GrpcServer::coordinator() {
    return state_->service().coordinator;
}

Monitor& GrpcServer::monitor() {
    auto& monitor = state_->service().monitor;
    if (!monitor) throw Error(Status::invalid_state, "the server's options have no monitor");
    return *monitor;
}

int GrpcServer::start() {
    return state_->start();
}

void GrpcServer::save_port(const std::string& path) const {
    rpc::write_atomically(path, std::to_string(state_->port()) + "\n");
}

Result<std::uint64_t> GrpcServer::publish(const std::string& name, std::string value) {
    return state_->service().publish(name, std::move(value));
}

std::vector<MemberId> GrpcServer::missing() const {
    return state_->service().missing();
}

Status GrpcServer::evict(MemberId member) {
    return state_->service().evict(member);
}

void GrpcServer::close() {
    state_->service().close();
}

}  // namespace weir

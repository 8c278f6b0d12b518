#include "http_server.hpp"

#include <httplib.h>

#include <cerrno>
#include <ctime>
#include <system_error>

#include "protocol.hpp"

namespace server {
namespace {

using httplib::Request;
using httplib::Response;

void reply_error(Response& response, const ApiError& error) {
    response.status = error.kind().status;
    response.set_content(error_json(error), json_type);
    if (response.status == failure::queue_full.status) {
        response.set_header("Retry-After", "1");
        // An open connection holds a thread, which the next client needs to be refused quickly.
        response.set_header("Connection", "close");
    }
}

void reply_exception(const Request& /*request*/, Response& response,
                     const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const ApiError& error) {
        reply_error(response, error);
    } catch (const std::exception& error) {
        reply_error(response, {failure::internal, error.what()});
    }
}

/// Gives the errors that httplib finds by itself the same shape as the others.
void explain_status(const Request& request, Response& response) {
    if (!response.body.empty()) {
        return;
    }
    if (response.status == failure::unknown_url.status) {
        reply_error(response, {failure::unknown_url,
                               "there is no " + request.method + " " + request.path +
                                   "; try POST /v1/embeddings, GET /v1/models or GET /health"});
    } else {
        reply_error(response, {{response.status, "invalid_http"}, "cannot read the HTTP request"});
    }
}

/// httplib's own limit misses chunked and compressed bodies, so this counts what arrives.
std::string read_body(const Request& request, const Response& response,
                      const httplib::ContentReader& read, std::size_t limit) {
    if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
        return {};  // There is none, but httplib would wait for one.
    }
    if (request.is_multipart_form_data()) {
        const auto skip = [](auto&&...) { return true; };
        read(skip, skip);
        throw ApiError(failure::invalid_json, "the body must be JSON, not a multipart form");
    }
    std::string body;
    std::size_t size = 0;
    const bool complete = read([&](const char* data, std::size_t count) {
        size += count;
        if (size <= limit) {
            body.append(data, count);
        }
        // Reading on a while lets a client finish sending, which it must before it sees the 413.
        return size <= limit + (std::size_t{64} << 20U);
    });
    if (size > limit || response.status == failure::body_too_large.status) {
        throw ApiError(failure::body_too_large, "the body is larger than the limit of " +
                                                    std::to_string(limit) +
                                                    " bytes; send fewer texts at a time");
    }
    if (!complete) {
        throw ApiError(failure::invalid_request, "the body is cut short or badly encoded");
    }
    return body;
}

void add_routes(httplib::Server& http, Service& service, std::size_t max_body) {
    const std::time_t started = std::time(nullptr);
    http.Post("/v1/embeddings", [&service, max_body](const Request& request, Response& response,
                                                     const httplib::ContentReader& read) {
        const auto wanted = parse_embedding_request(read_body(request, response, read, max_body),
                                                    service.dimensions());
        const auto result = service.deployment(wanted.model).embed(wanted.texts);
        response.set_content(embeddings_json(wanted, result.embeddings, result.tokens), json_type);
    });
    http.Get("/v1/models", [&service, started](const Request&, Response& response) {
        response.set_content(model_list_json(service.names(), started), json_type);
    });
    http.Get("/v1/models/([^/]{1,200})",
             [&service, started](const Request& request, Response& response) {
                 const auto& name = service.deployment(request.matches[1]).name();
                 response.set_content(model_json(name, started), json_type);
             });
    http.Get("/health", [](const Request&, Response& response) {
        response.set_content(R"({"status":"ok"})", json_type);
    });
    http.Get("/stats", [&service](const Request&, Response& response) {
        response.set_content(stats_json(service.stats()), json_type);
    });
    http.set_exception_handler(reply_exception);
    http.set_error_handler(httplib::Server::Handler(explain_status));
}

/// Returns the server's URL.
std::string bind(httplib::Server& http, const Options& options) {
    // httplib's default is SO_REUSEPORT, with which a second server silently shares the port.
    const auto listening = std::make_shared<int>(-1);
    http.set_socket_options([listening](int socket) {
        const int on = 1;
        setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        *listening = socket;
    });
    auto port = static_cast<int>(options.port);
    if (port == 0) {
        port = http.bind_to_any_port(options.host);
    } else if (!http.bind_to_port(options.host, port)) {
        port = -1;
    }
    // httplib's backlog is 5, and a connection that overflows it stalls for a second.
    if (port < 0 || listen(*listening, SOMAXCONN) != 0) {
        const auto cause = *listening < 0 ? "unknown host" : std::generic_category().message(errno);
        throw std::runtime_error("cannot listen on " + options.host + " port " +
                                 std::to_string(options.port) + ": " + cause);
    }
    const bool ipv6 = options.host.find(':') != std::string::npos;
    return "http://" + (ipv6 ? "[" + options.host + "]" : options.host) + ":" +
           std::to_string(port);
}

}  // namespace

HttpServer::HttpServer(Service& service, const Options& options)
    : http_(std::make_unique<httplib::Server>()) {
    // A connection takes a thread. With more threads than the deployments admit requests, some
    // are always free to answer 429 and /health, and overload never waits unseen in a backlog.
    const std::size_t threads = service.names().size() * options.max_requests + 128;
    http_->new_task_queue = [threads] { return new httplib::ThreadPool(threads); };
    // An idle connection keeps its thread, and holds up a shutdown, for this many seconds.
    http_->set_keep_alive_timeout(2);
    http_->set_keep_alive_max_count(100'000);
    // Headers and body are two writes; with Nagle's algorithm the second waits 40 ms.
    http_->set_tcp_nodelay(true);
    http_->set_payload_max_length(options.max_body);
    add_routes(*http_, service, options.max_body);
    insight_.add_routes(*http_, service);

    url_ = bind(*http_, options);
    listener_ = std::thread([this] { http_->listen_after_bind(); });
    // Before that, stop() would do nothing.
    while (!http_->is_running()) {
        std::this_thread::yield();
    }
}

HttpServer::~HttpServer() {
    insight_.close();
    http_->stop();
    listener_.join();
}

}  // namespace server

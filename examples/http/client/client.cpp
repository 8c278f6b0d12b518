#include "http/client/client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <cstdint>
#include <stdexcept>

namespace http {

namespace asio = boost::asio;
namespace beast = boost::beast;

struct Client::Link {
    using Parser = beast::http::response_parser<beast::http::string_body>;

    Response exchange(beast::http::verb method, const std::string& target, std::string body,
                      Parser& parser) {
        beast::http::request<beast::http::string_body> request(method, target, 11, std::move(body));
        request.set(beast::http::field::host, "127.0.0.1");
        request.set(beast::http::field::content_type, json_type);
        if (!key.empty()) request.set(beast::http::field::authorization, "Bearer " + key);
        request.prepare_payload();
        beast::http::write(socket, request);

        // Asio's blocking calls have no timeout.
        pollfd reply{socket.native_handle(), POLLIN, 0};
        if (poll(&reply, 1, 600'000) == 0) throw std::runtime_error("no answer in ten minutes");
        parser.body_limit(UINT64_MAX);
        beast::http::read(socket, input, parser);
        auto& response = parser.get();
        return {std::move(response.body()), std::string(response[beast::http::field::content_type]),
                static_cast<int>(response.result_int())};
    }

    std::string key;
    asio::io_context context;
    asio::ip::tcp::socket socket{context};
    beast::flat_buffer input;
};

Client::Client(int port, std::string key) : link_(std::make_unique<Link>()) {
    link_->key = std::move(key);
    link_->socket.connect({asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port)});
    link_->socket.set_option(asio::ip::tcp::no_delay(true));
    // Beast reads only 512 bytes at a time into a buffer that has no room yet.
    link_->input.reserve(64 << 10);
}

Client::~Client() = default;

Response Client::get(const std::string& target) {
    Link::Parser parser;
    return link_->exchange(beast::http::verb::get, target, {}, parser);
}

Response Client::post(const std::string& target, std::string json) {
    Link::Parser parser;
    return link_->exchange(beast::http::verb::post, target, std::move(json), parser);
}

Response Client::stream(const std::string& target, std::string json, const OnEvent& on_event) {
    std::string unread;
    auto on_chunk = [&](std::uint64_t /*left*/, beast::string_view bytes, beast::error_code&) {
        constexpr std::string_view prefix = "data: ";
        unread.append(bytes.data(), bytes.size());
        for (std::size_t end = 0; (end = unread.find('\n')) != unread.npos;) {
            const std::string_view line(unread.data(), end);
            if (line.substr(0, prefix.size()) == prefix) on_event(line.substr(prefix.size()));
            unread.erase(0, end + 1);
        }
        return bytes.size();
    };
    Link::Parser parser;
    parser.on_chunk_body(on_chunk);
    return link_->exchange(beast::http::verb::post, target, std::move(json), parser);
}

void Client::hang_up() {
    shutdown(link_->socket.native_handle(), SHUT_RDWR);
}

}  // namespace http

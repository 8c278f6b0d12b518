#include "http/client/client.hpp"

#include <poll.h>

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
    Response exchange(beast::http::verb method, const std::string& target, std::string body) {
        beast::http::request<beast::http::string_body> request(method, target, 11, std::move(body));
        request.set(beast::http::field::host, "127.0.0.1");
        request.set(beast::http::field::content_type, json_type);
        request.prepare_payload();
        beast::http::write(socket, request);

        // Asio's blocking calls have no timeout.
        pollfd reply{socket.native_handle(), POLLIN, 0};
        if (poll(&reply, 1, 120'000) == 0) throw std::runtime_error("no answer in two minutes");
        beast::http::response_parser<beast::http::string_body> parser;
        parser.body_limit(UINT64_MAX);
        beast::http::read(socket, input, parser);
        auto& response = parser.get();
        return {std::move(response.body()), std::string(response[beast::http::field::content_type]),
                static_cast<int>(response.result_int())};
    }

    asio::io_context context;
    asio::ip::tcp::socket socket{context};
    beast::flat_buffer input;
};

Client::Client(int port) : link_(std::make_unique<Link>()) {
    link_->socket.connect({asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port)});
    link_->socket.set_option(asio::ip::tcp::no_delay(true));
    // Beast reads only 512 bytes at a time into a buffer that has no room yet.
    link_->input.reserve(64 << 10);
}

Client::~Client() = default;

Response Client::get(const std::string& target) {
    return link_->exchange(beast::http::verb::get, target, {});
}

Response Client::post(const std::string& target, std::string json) {
    return link_->exchange(beast::http::verb::post, target, std::move(json));
}

}  // namespace http

#include "http/internal/wire.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>
#include <climits>
#include <sstream>
#include <utility>

#include "http/api_error.hpp"
#include "http/internal/tenant.hpp"

namespace http {
namespace {

namespace beast = boost::beast;
using beast::http::field;

std::string_view view(beast::string_view text) {
    return {text.data(), text.size()};
}

ApiError body_too_large(std::size_t max_body) {
    return {failure::body_too_large, "the body is larger than the limit of " +
                                         std::to_string(max_body) + " bytes; send less at a time"};
}

/// Removes and returns what comes before the first `separator`.
std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view start = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), start.size() + 1));
    return start;
}

/// Decodes percent escapes. A + stands for `plus`, which in a query is a space.
std::string unescape(std::string_view text, char plus) {
    std::string plain;
    for (std::size_t at = 0; at < text.size(); ++at) {
        unsigned char byte = text[at] == '+' ? plus : text[at];
        const char* digits = text.data() + at + 1;
        if (text[at] == '%' && at + 2 < text.size()) {
            const bool is_escape = std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
            byte = is_escape ? byte : '%';
            at += is_escape ? 2 : 0;
        }
        plain += static_cast<char>(byte);
    }
    return plain;
}

void read_target(std::string_view target, Request& request) {
    request.path = unescape(take_until(target, '?'), '+');
    while (!target.empty()) {
        std::string_view pair = take_until(target, '&');
        std::string name = unescape(take_until(pair, '='), ' ');
        request.query.emplace(std::move(name), unescape(pair, ' '));
    }
}

std::string_view bearer_key(beast::string_view authorization) {
    const beast::string_view scheme = "Bearer ";
    if (!beast::iequals(authorization.substr(0, scheme.size()), scheme)) return {};
    // The parser has trimmed the value, so something follows the spaces.
    return view(authorization.substr(authorization.find_first_not_of(' ', scheme.size())));
}

std::string encode_head(int status, const std::string& headers, Framing framing) {
    std::ostringstream head;
    head << "HTTP/1.1 " << status << ' '
         << beast::http::obsolete_reason(static_cast<beast::http::status>(status)) << "\r\n"
         << headers << "Connection: " << (framing.keeps_alive ? "keep-alive" : "close") << "\r\n"
         << (status == failure::queue_full.status ? "Retry-After: 1\r\n" : "") << "\r\n";
    return head.str();
}

}  // namespace

struct RequestReader::Parser : beast::http::request_parser<beast::http::string_body> {};

RequestReader::RequestReader(std::size_t max_body)
    : parser_(std::make_unique<Parser>()), max_body_(max_body) {
    parser_->header_limit(max_head);
    parser_->body_limit(max_body);
}

RequestReader::~RequestReader() = default;

void RequestReader::read(std::string& input) {
    std::size_t used = 0;
    beast::error_code error;
    while (!error && used < input.size() && !parser_->is_done()) {
        const bool is_in_head = !parser_->is_header_done();
        const std::size_t count = parser_->put(boost::asio::buffer(input) + used, error);
        used += count;
        if (is_in_head) {
            head_bytes_ += count;
            has_expectation_ = parser_->is_header_done() && parser_->get().version() >= 11 &&
                               beast::iequals(parser_->get()[field::expect], "100-continue");
        }
    }
    input.erase(0, used);

    // Beast's own limit misses a head that arrives in pieces, and what lies between chunks.
    const bool is_incomplete = error == beast::http::error::need_more;
    const std::size_t unread = is_incomplete ? input.size() : 0;
    if (error == beast::http::error::header_limit || unread > max_head ||
        head_bytes_ + (parser_->is_header_done() ? 0 : unread) > max_head) {
        throw ApiError(failure::head_too_large, "the headers are larger than the limit of " +
                                                    std::to_string(max_head) + " bytes");
    }
    if (error == beast::http::error::body_limit) throw body_too_large(max_body_);
    if (parser_->is_done() && !parser_->chunked() &&
        parser_->get().count(field::transfer_encoding) != 0) {
        error = beast::http::error::bad_transfer_encoding;
    }
    if (error && !is_incomplete) {
        throw ApiError(failure::invalid_http, "cannot read the HTTP request: " + error.message());
    }
}

bool RequestReader::take_expectation() {
    return std::exchange(has_expectation_, false);
}

std::size_t RequestReader::body_bytes() const {
    return parser_->get().body().size();
}

bool RequestReader::is_done() const {
    return parser_->is_done();
}

Received RequestReader::take() {
    auto& message = parser_->get();
    Received received;
    received.request.method = view(message.method_string());
    read_target(view(message.target()), received.request);
    received.request.content_type = view(message[field::content_type]);
    received.request.body = std::move(message.body());
    received.request.tenant = tenant_of(bearer_key(message[field::authorization]));
    received.content_encoding = view(message[field::content_encoding]);
    received.framing = {message.keep_alive(), message.version() >= 11,
                        message.method() == beast::http::verb::head};
    return received;
}

void decompress(Received& received, std::size_t max_body) {
    const std::string& encoding = received.content_encoding;
    if (encoding.empty() || beast::iequals(encoding, "identity")) return;
    if (!beast::iequals(encoding, "gzip") && !beast::iequals(encoding, "deflate")) {
        throw ApiError(failure::unknown_encoding, "Content-Encoding is '" + encoding.substr(0, 40) +
                                                      "', but must be gzip or deflate");
    }
    const std::string packed = std::exchange(received.request.body, {});
    std::string& body = received.request.body;
    z_stream stream{};
    // With 32 added to the window's size, zlib reads both formats.
    if (inflateInit2(&stream, MAX_WBITS + 32) != Z_OK) throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = static_cast<uInt>(std::min<std::size_t>(packed.size(), UINT_MAX));
    int status = Z_OK;
    while (status == Z_OK) {
        std::array<char, 16 << 10> piece;
        stream.next_out = reinterpret_cast<Bytef*>(piece.data());
        stream.avail_out = piece.size();
        status = inflate(&stream, Z_NO_FLUSH);
        body.append(piece.data(), piece.size() - stream.avail_out);
        if (body.size() > max_body) throw body_too_large(max_body);
    }
    if (status != Z_STREAM_END || stream.avail_in != 0) {
        throw ApiError(failure::invalid_request, "the body is cut short or badly encoded");
    }
}

std::string encode_response(const Response& response, Framing framing) {
    const std::string head =
        encode_head(response.status,
                    "Content-Type: " + response.content_type +
                        "\r\nContent-Length: " + std::to_string(response.body.size()) + "\r\n",
                    framing);
    return framing.omits_body ? head : head + response.body;
}

std::string encode_stream_head(Framing framing) {
    // The last two keep caches and nginx from holding events back.
    const std::string headers =
        "Content-Type: text/event-stream; charset=utf-8\r\n"
        "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n";
    return encode_head(200, headers + (framing.has_chunks ? "Transfer-Encoding: chunked\r\n" : ""),
                       framing);
}

std::string encode_events(const std::string& events, bool is_last, Framing framing) {
    if (framing.omits_body) return {};
    if (!framing.has_chunks) return events;
    std::ostringstream chunks;
    if (!events.empty()) chunks << std::hex << events.size() << "\r\n" << events << "\r\n";
    if (is_last) chunks << "0\r\n\r\n";
    return chunks.str();
}

}  // namespace http

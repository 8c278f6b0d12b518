// HTTP/1.1 as bytes: requests from them, and replies to them. Nothing here touches a socket.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "http/message.hpp"

namespace http {

/// How a client wants its reply sent.
struct Framing {
    bool keeps_alive = false;
    /// HTTP/1.0 has no chunks, so a stream ends with its connection.
    bool has_chunks = true;
    bool omits_body = false;
};

/// A whole request, whose body is still as it was sent.
struct Received {
    Request request;
    std::string content_encoding;
    Framing framing;
};

/// Reads one request.
class RequestReader {
public:
    /// The most for the request line and the headers, and also for a chunk's header or the trailer.
    static constexpr std::size_t max_head = 32 << 10;

    explicit RequestReader(std::size_t max_body);
    ~RequestReader();

    /// Removes from `input` what belongs to the request and can be read yet. Throws an ApiError if
    /// that is not HTTP, or is too large.
    void read(std::string& input);

    /// True once, after the head of a request whose client waits for leave to send the body.
    bool take_expectation();
    [[nodiscard]] std::size_t body_bytes() const;
    [[nodiscard]] bool is_done() const;
    Received take();

private:
    struct Parser;
    std::unique_ptr<Parser> parser_;
    std::size_t max_body_;
    std::size_t head_bytes_ = 0;
    bool has_expectation_ = false;
};

/// Undoes the content encoding. Throws an ApiError if it cannot, or the body grows past `max_body`.
void decompress(Received& received, std::size_t max_body);

constexpr std::string_view continue_bytes = "HTTP/1.1 100 Continue\r\n\r\n";

std::string encode_response(const Response& response, Framing framing);
std::string encode_stream_head(Framing framing);
std::string encode_events(const std::string& events, bool is_last, Framing framing);

}  // namespace http

// Requests that arrive in pieces, which a test through a socket could not cut at will.
#include "http/internal/wire.hpp"

#include "harness.h"
#include "http/api_error.hpp"

namespace {

using http::RequestReader;

/// Gives the status with which the reader refuses `start` followed by `piece` without end.
int refusal_of(std::string start, const std::string& piece) {
    RequestReader reader(100);
    try {
        for (std::size_t sent = 0; sent < 2 * RequestReader::max_head; sent += piece.size()) {
            reader.read(start += piece);
        }
        return 0;
    } catch (const http::ApiError& error) {
        return error.response().status;
    }
}

void check_every_cut(const std::string& request, const std::string& body) {
    const std::string bytes = request + "GET /next";
    for (std::size_t first = 0; first < request.size(); ++first) {
        for (std::size_t second = first; second < request.size(); ++second) {
            RequestReader reader(100);
            std::string input;
            reader.read(input += bytes.substr(0, first));
            reader.read(input += bytes.substr(first, second - first));
            CHECK(!reader.is_done());
            reader.read(input += bytes.substr(second));
            CHECK(reader.is_done());
            CHECK_EQ(input, "GET /next");
            CHECK_EQ(reader.take().request.body, body);
        }
    }
}

}  // namespace

TEST(request_may_be_cut_anywhere) {
    check_every_cut("GET / HTTP/1.0\r\n\r\n", "");
    check_every_cut("POST /a HTTP/1.1\r\nHost: b\r\nContent-Length: 5\r\n\r\nhello", "hello");
    check_every_cut(
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        "2\r\nhe\r\n3;a=b\r\nllo\r\n0\r\nC: d\r\n\r\n",
        "hello");
}

TEST(nothing_grows_without_limit) {
    const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    CHECK_EQ(refusal_of("GET /", "aaaa"), 431);
    CHECK_EQ(refusal_of("GET / HTTP/1.1\r\n", "A: b\r\n"), 431);
    CHECK_EQ(refusal_of("GET / HTTP/1.1\r\nA: ", "bbbb"), 431);
    CHECK_EQ(refusal_of(chunked + "1;", "aaaa"), 431);
    CHECK_EQ(refusal_of(chunked + "0\r\n", "A: b\r\n"), 431);
    CHECK_EQ(refusal_of(chunked, "1\r\na\r\n"), 413);
}

TEST(target_is_decoded) {
    RequestReader reader(100);
    std::string input = "GET /a%2Fb+%zz%4?x=1+%2B%3d&flag&x=2&last=%41 HTTP/1.1\r\n\r\n";
    reader.read(input);
    const http::Request request = reader.take().request;
    CHECK_EQ(request.path, "/a/b+%zz%4");
    CHECK(request.query == decltype(request.query){{"x", "1 +="}, {"flag", ""}, {"last", "A"}});
}

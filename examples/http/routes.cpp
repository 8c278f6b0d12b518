#include "http/routes.hpp"

#include <string_view>

namespace http {
namespace {

bool matches(std::string_view pattern, std::string_view path) {
    if (pattern.back() != '*') return path == pattern;
    pattern.remove_suffix(1);
    return path.size() > pattern.size() && path.substr(0, pattern.size()) == pattern;
}

}  // namespace

void Routes::get(std::string path, Handler handler) {
    routes_.push_back({"HEAD", path, handler});
    routes_.push_back({"GET", std::move(path), std::move(handler)});
}

void Routes::post(std::string path, Handler handler) {
    routes_.push_back({"POST", std::move(path), std::move(handler)});
}

const Handler& Routes::find(const Request& request) const {
    for (const Route& route : routes_) {
        if (route.method == request.method && matches(route.path, request.path)) {
            return route.handler;
        }
    }
    throw ApiError(failure::unknown_url,
                   "there is no " + request.method + " " + request.path + "; try " + suggestions_);
}

}  // namespace http

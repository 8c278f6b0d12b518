#include "client/client.hpp"

#include <httplib.h>

#include <nlohmann/json.hpp>
#include <numeric>

namespace client {
namespace {

using nlohmann::json;

constexpr const char* model = "minilm";

json answer(const httplib::Result& result) {
    if (!result) {
        throw std::runtime_error("no answer from the server: " +
                                 httplib::to_string(result.error()));
    }
    json body = json::parse(result->body);
    if (result->status != 200) {
        throw Refused(body.at("error").at("message").get<std::string>());
    }
    return body;
}

}  // namespace

float similarity(const Embedding& a, const Embedding& b) {
    return a.size() == b.size() ? std::inner_product(a.begin(), a.end(), b.begin(), 0.0F) : 0;
}

Client::Client(const ServerProcess& server)
    : http_(std::make_unique<httplib::Client>("127.0.0.1", server.port())) {
    http_->set_keep_alive(true);
    http_->set_tcp_nodelay(true);
    http_->set_read_timeout(120);
}

Client::~Client() = default;

std::vector<Embedding> Client::embed(const std::vector<std::string>& texts) {
    const json request{{"model", model}, {"input", texts}};
    const json reply = answer(http_->Post("/v1/embeddings", request.dump(), "application/json"));
    std::vector<Embedding> embeddings;
    for (const json& item : reply.at("data")) {
        embeddings.push_back(item.at("embedding").get<Embedding>());
    }
    return embeddings;
}

std::map<std::size_t, std::size_t> Client::batch_sizes() {
    const json stats = answer(http_->Get("/stats"));
    std::map<std::size_t, std::size_t> sizes;
    for (const auto& entry : stats.at("deployments").at(model).at("batch_sizes").items()) {
        sizes[std::stoul(entry.key())] = entry.value().get<std::size_t>();
    }
    return sizes;
}

std::map<std::string, std::size_t> Client::memory_stats() {
    return answer(http_->Get("/stats")).at("memory").get<std::map<std::string, std::size_t>>();
}

}  // namespace client

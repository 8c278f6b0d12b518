#include "client/client.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

namespace client {
namespace {

using nlohmann::json;

constexpr const char* model = "minilm";

json answer(const http::Response& response) {
    json body = json::parse(response.body);
    if (response.status != 200) {
        throw Refused(body.at("error").at("message").get<std::string>());
    }
    return body;
}

}  // namespace

float similarity(const Embedding& a, const Embedding& b) {
    return a.size() == b.size() ? std::inner_product(a.begin(), a.end(), b.begin(), 0.0F) : 0;
}

std::vector<Embedding> Client::embed(const std::vector<std::string>& texts) {
    const json request{{"model", model}, {"input", texts}};
    const json reply = answer(http_.post("/v1/embeddings", request.dump()));
    std::vector<Embedding> embeddings;
    for (const json& item : reply.at("data")) {
        embeddings.push_back(item.at("embedding").get<Embedding>());
    }
    return embeddings;
}

std::map<std::size_t, std::size_t> Client::batch_sizes() {
    const json stats = answer(http_.get("/stats"));
    std::map<std::size_t, std::size_t> sizes;
    for (const auto& entry : stats.at("deployments").at(model).at("batch_sizes").items()) {
        sizes[std::stoul(entry.key())] = entry.value().get<std::size_t>();
    }
    return sizes;
}

std::map<std::string, std::size_t> Client::memory_stats() {
    return answer(http_.get("/stats")).at("memory").get<std::map<std::string, std::size_t>>();
}

}  // namespace client

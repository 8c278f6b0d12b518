// All of the layer's JSON is in this one file, so that the JSON library is compiled once.
#include "http/openai.hpp"

#include <algorithm>
#include <ctime>

#include "http/json.hpp"

namespace http {
namespace {

const char* error_type(int status) {
    if (status == failure::queue_full.status) return "rate_limit_error";
    return status < failure::internal.status ? "invalid_request_error" : "server_error";
}

Json model_object(const std::string& name, std::time_t created) {
    return {{"id", name}, {"object", "model"}, {"created", created}, {"owned_by", "weir"}};
}

}  // namespace

std::string to_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_object(const Request& request, std::size_t max_values, const ApiError& too_many) {
    if (request.content_type.rfind("multipart/form-data", 0) == 0) {
        throw ApiError(failure::invalid_json, "the body must be JSON, not a multipart form");
    }
    const auto count_value = [&](auto&&...) {
        if (max_values-- == 0) throw too_many;
        return true;
    };
    try {
        Json json = Json::parse(request.body, count_value);
        if (json.is_object()) return json;
        throw ApiError(failure::invalid_request,
                       std::string("the body must be a JSON object, not ") + json.type_name());
    } catch (const Json::exception& error) {
        std::string cause = error.what();
        cause = cause.substr(0, cause.find("; last read")).substr(cause.find("] ") + 2, 300);
        throw ApiError(failure::invalid_json, "the body is not valid JSON: " + cause);
    }
}

Response ApiError::response() const {
    const Json error{{"message", what()},
                     {"type", error_type(kind_.status)},
                     {"param", param_.empty() ? Json() : Json(param_)},
                     {"code", kind_.code}};
    return {to_text({{"error", error}}), json_type, kind_.status};
}

ApiError unknown_model(const std::string& name, const std::vector<std::string>& models) {
    std::string known;
    for (const std::string& model : models) {
        known += (known.empty() ? "" : ", ") + model;
    }
    return {failure::model_not_found,
            "there is no model '" + name.substr(0, 200) + "'; the models are " + known, "model"};
}

void add_model_routes(Routes& routes, const std::vector<std::string>& models) {
    const std::time_t started = std::time(nullptr);
    routes.get("/v1/models", [models, started](const Request&, const Reply& reply) {
        Json data = Json::array();
        for (const std::string& name : models) {
            data.push_back(model_object(name, started));
        }
        reply.send({to_text({{"object", "list"}, {"data", std::move(data)}})});
    });
    routes.get("/v1/models/*", [models, started](const Request& request, const Reply& reply) {
        const std::string name = request.path.substr(std::string_view("/v1/models/").size());
        if (std::count(models.begin(), models.end(), name) == 0) throw unknown_model(name, models);
        reply.send({to_text(model_object(name, started))});
    });
}

}  // namespace http

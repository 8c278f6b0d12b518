#include "routes.hpp"

#include "http/insight.hpp"
#include "http/openai.hpp"
#include "request.hpp"
#include "response.hpp"

namespace chat {
namespace {

using http::Reply;
using http::Request;

constexpr const char* page =
#include "page.html.inc"
    ;

constexpr http::Failure no_recording{409, "recording_unavailable"};

void add_recording_routes(http::Routes& routes, Generator& generator) {
    routes.post("/debug/recording/start", [&generator](const Request&, const Reply& reply) {
        if (generator.start_recording() != weir::Status::ok) {
            throw http::ApiError(no_recording, weir::last_error());
        }
        reply.send({R"({"status":"recording"})"});
    });
    routes.post("/debug/recording/stop", [&generator](const Request&, const Reply& reply) {
        try {
            reply.send({generator.stop_recording(), "application/jsonl"});
        } catch (const weir::Error& error) {
            throw http::ApiError(no_recording, error.what());
        }
    });
}

}  // namespace

http::Routes routes_of(const Model& model, const ChatTemplate& chat_template, Engine& engine) {
    http::Routes routes("POST /v1/chat/completions, POST /v1/completions or GET /v1/models");
    routes.post("/v1/chat/completions", [&](const Request& request, const Reply& reply) {
        engine.complete(read_chat_request(request, model, chat_template), reply);
    });
    routes.post("/v1/completions", [&](const Request& request, const Reply& reply) {
        engine.complete(read_text_request(request, model), reply);
    });
    routes.get("/debug/steps", [&engine](const Request&, const Reply& reply) {
        reply.send({steps_json(engine.step_log().read())});
    });
    add_recording_routes(routes, engine.generator());
    http::add_model_routes(routes, {model.name()});
    http::add_insight_routes(routes, page);
    return routes;
}

}  // namespace chat

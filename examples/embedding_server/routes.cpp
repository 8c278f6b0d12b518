#include "routes.hpp"

#include "http/insight.hpp"
#include "http/openai.hpp"
#include "protocol.hpp"

namespace server {

using http::Reply;
using http::Request;

constexpr const char* page =
#include "page.html.inc"
    ;

http::Routes routes_of(Service& service) {
    http::Routes routes("POST /v1/embeddings, GET /v1/models or GET /health");
    routes.post("/v1/embeddings", [&service](const Request& request, const Reply& reply) {
        EmbeddingRequest wanted = parse_embedding_request(request, service.dimensions());
        Deployment& deployment = service.deployment(wanted.model);
        deployment.embed(std::move(wanted), request.tenant, reply);
    });
    routes.get("/stats", [&service](const Request&, const Reply& reply) {
        reply.send({stats_json(service.stats())});
    });
    routes.get("/debug/batches", [&service](const Request&, const Reply& reply) {
        reply.send({timeline_json(service.timeline().read())});
    });
    http::add_model_routes(routes, service.names());
    http::add_insight_routes(routes, page);
    return routes;
}

}  // namespace server

// An embedding server on Weir. docs/embedding-server.md is its manual.
#include "http/program.hpp"
#include "options.hpp"
#include "routes.hpp"
#include "service.hpp"

int main(int argc, char** argv) {
    server::Options options;
    http::ServerOptions listening;
    const http::Program program{
        "embedding_server",
        "Serves sentence embeddings through OpenAI's API, in batches that Weir schedules.",
        server::flags_of(options)};
    return http::run_program(argc, argv, program, listening, [&](const http::Serve& serve) {
        // It outlives the serving, so the workers run until the last open request has its answer.
        server::Service service(server::completed(options));
        serve(server::routes_of(service));
    });
}

// A chat server on Weir's generator and llama.cpp. docs/chat-server.md is its manual.
#include "chat_template.hpp"
#include "engine.hpp"
#include "http/program.hpp"
#include "model.hpp"
#include "options.hpp"
#include "routes.hpp"

int main(int argc, char** argv) {
    chat::Options options;
    http::ServerOptions listening;
    // This is some 250,000 tokens. A prompt must be tokenised before it is known to be too long.
    listening.max_body = std::size_t{1} << 20U;
    const http::Program program{
        "chat_server",
        "Serves a language model through OpenAI's API, in steps that Weir schedules.",
        chat::flags_of(options)};
    return http::run_program(argc, argv, program, listening, [&](const http::Serve& serve) {
        const chat::Model model(chat::model_file(options), chat::model_name(options));
        const chat::ChatTemplate chat_template(model);
        // It outlives the serving, so it runs until the last open request has its answer.
        chat::Engine engine(model, options);
        serve(chat::routes_of(model, chat_template, engine));
    });
}

// Which of the server's parts answers which request.
#pragma once

#include "chat_template.hpp"
#include "engine.hpp"
#include "http/routes.hpp"
#include "model.hpp"

namespace chat {

/// The arguments must outlive the routes.
http::Routes routes_of(const Model& model, const ChatTemplate& chat_template, Engine& engine);

}  // namespace chat

// The routes of OpenAI's API that are the same for every kind of model.
#pragma once

#include <string>
#include <vector>

#include "http/api_error.hpp"
#include "http/routes.hpp"

namespace http {

/// Adds GET /v1/models and GET /v1/models/NAME.
void add_model_routes(Routes& routes, const std::vector<std::string>& models);

ApiError unknown_model(const std::string& name, const std::vector<std::string>& models);

}  // namespace http

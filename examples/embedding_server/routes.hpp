// The server's API.
#pragma once

#include "http/routes.hpp"
#include "service.hpp"

namespace server {

/// `service` must outlive the serving.
http::Routes routes_of(Service& service);

}  // namespace server

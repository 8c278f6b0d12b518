#pragma once

#include "harness/suite.hpp"

/// A barrier round of 4 clients over gRPC, against 4 empty gRPC calls.
bench::Case grpc_round();

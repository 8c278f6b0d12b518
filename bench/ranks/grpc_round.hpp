#pragma once

#include "harness/suite.hpp"

/// A barrier round of 4 clients over gRPC, against 4 empty gRPC calls.
bench::Case grpc_round();
/// The same round, against 4 empty messages and replies on open streams.
bench::Case grpc_round_floor();

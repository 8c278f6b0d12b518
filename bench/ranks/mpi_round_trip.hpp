#pragma once

#include "harness/suite.hpp"

/// 64 bytes to another rank and back.
bench::Case mpi_round_trip();

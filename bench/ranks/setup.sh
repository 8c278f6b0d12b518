# shellcheck shell=bash
# shellcheck source=adapters/mpi/setup.sh
source "$WEIR_ROOT/adapters/mpi/setup.sh"
# shellcheck source=adapters/grpc/setup.sh
source "$WEIR_ROOT/adapters/grpc/setup.sh"

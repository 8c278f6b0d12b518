# shellcheck shell=bash
# shellcheck source=adapters/mpi/setup.sh
source "$WEIR_ROOT/adapters/mpi/setup.sh"
